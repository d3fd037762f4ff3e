"""A run's record of every model call, from which it resumes and counts its usage."""

import dataclasses
import functools
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Future

from ..core.errors import TRANSIENT_FAILURES, ModelFailure, Stopped
from ..core.executor import Cancelled
from ..core.hashing import digest
from ..core.journal import Journal, Offsets
from ..core.records import JsonObject
from .budget import Budget
from .protocol import Message, Reply, Request

# This many failed calls in a row mean that the server is down, not that the calls were unlucky.
OUTAGE_STREAK = 8

_USAGE = ("calls", "prompt_tokens", "completion_tokens", "failed", "cached", "seconds")
_REPLY_FIELDS = tuple(field.name for field in dataclasses.fields(Reply))

_Lookup = Callable[[], Reply | None]


def prompt_ids(messages: Iterable[Message]) -> list[str]:
    """An id for each prefix of a prompt. The last one names the whole prompt."""
    ids = [""]
    for role, content in messages:
        ids.append(_node_id(ids[-1], role, content))
    return ids[1:]


# An episode's prompts repeat all but their ends.
_node_id = functools.lru_cache(maxsize=4096)(digest)


class CallLog:
    """A run's calls. None is made twice, whether it ended in an earlier attempt or is in flight.

    `prompts` holds each message once, linked to the one before it, because the prompts of an
    episode share all but their ends.
    """

    def __init__(self, calls: Journal, prompts: Journal, budget: Budget) -> None:
        self.cancel = threading.Event()
        self.budget = budget
        self.has_replies = False
        self._calls = calls
        self._prompts = prompts
        self._lock = threading.Lock()
        self._in_flight: dict[str, Future[Reply]] = {}
        self._offsets = Offsets()
        self._stored_prompts = Offsets((record["id"], at) for at, record in prompts.with_offsets())
        self._outages = 0
        self._dropped: dict[str, frozenset[str]] = {}
        for offset, record in calls.with_offsets():
            self._index(offset, record)

    def has(self, key: str) -> bool:
        """Return whether the call with this key has been made."""
        return self._offsets.get(key) is not None

    def dropped(self, caller: str) -> frozenset[str]:
        """Return the request fields that a caller has had to leave out, in any attempt."""
        return self._dropped.get(caller, frozenset())

    def fetch(
        self,
        key: str,
        about: JsonObject,
        request: Request,
        cached: _Lookup,
        generate: Callable[[], Reply],
    ) -> Reply:
        """The logged reply for `key`, or else the shared cache's, or else a new one.

        `about` is stored with it: the `role`, and any `dropped` fields with their `caller`.
        """
        if self.cancel.is_set():
            raise Cancelled
        with self._lock:
            offset, shared = self._offsets.get(key), self._in_flight.get(key)
            mine: Future[Reply] = Future()
            if offset is None and shared is None:
                self._in_flight[key] = mine
        if offset is not None:
            return _replay(self._calls.read(offset))
        if shared is not None:
            return shared.result()
        try:
            mine.set_result(self._obtain({"key": key, **about}, request, cached, generate))
        except BaseException as error:
            mine.set_exception(error)
        with self._lock:
            del self._in_flight[key]
        return mine.result()

    def _obtain(
        self, about: JsonObject, request: Request, cached: _Lookup, generate: Callable[[], Reply]
    ) -> Reply:
        record = about | {"prompt": self.store(request.whole_prompt)}
        if reply := cached():
            self._append(record | {"cached": True} | _stored(reply))
            return reply
        with self.budget.reserve(request):
            if self.cancel.is_set():
                raise Cancelled
            began = time.monotonic()
            try:
                record |= _stored(generate())
            except ModelFailure as failure:
                record |= {"failure": failure.kind, "detail": failure.detail}
            self._append(record | {"seconds": round(time.monotonic() - began, 3)})
        with self._lock:
            self._outages = self._outages + 1 if record.get("failure") in TRANSIENT_FAILURES else 0
            if self._outages >= OUTAGE_STREAK:
                raise Stopped(
                    f"{OUTAGE_STREAK} calls in a row failed. The last: {record['detail']}"
                )
        return _replay(record)

    def store(self, messages: tuple[Message, ...]) -> str:
        """Keep a prompt, and return its id."""
        ids = prompt_ids(messages)
        with self._lock:
            known = len(ids)  # whatever comes before a stored message is stored too
            while known and self._stored_prompts.get(ids[known - 1]) is None:
                known -= 1
            for at, (role, content) in enumerate(messages[known:], known):
                after = ids[at - 1] if at else None
                record = {"id": ids[at], "after": after, "role": role, "content": content}
                self._stored_prompts.put(ids[at], self._prompts.append(record))
        return ids[-1]

    def _append(self, record: JsonObject) -> None:
        self._index(self._calls.append(record), record)

    def _index(self, offset: int, record: JsonObject) -> None:
        if "dropped" in record:
            caller = record["caller"]
            self._dropped[caller] = self.dropped(caller).union(record["dropped"])
        if not record.get("cached"):
            self.budget.spend(record.get("prompt_tokens", 0) + record.get("completion_tokens", 0))
        if record.get("failure") not in TRANSIENT_FAILURES:
            self._offsets.put(record["key"], offset)
            self.has_replies = True


def _stored(reply: Reply) -> JsonObject:
    return {name: value for name, value in dataclasses.asdict(reply).items() if value != {}}


def _replay(record: JsonObject) -> Reply:
    if "failure" in record:
        raise ModelFailure(record["failure"], record["detail"])
    return Reply(**{name: record[name] for name in _REPLY_FIELDS if name in record})


def total_usage(calls: Iterable[JsonObject]) -> JsonObject:
    """What was paid for, in all and by role. Replies from a shared cache are counted apart.

    If a server rejected a role's temperature or seed, `dropped` names those fields by role.
    """
    total: JsonObject = dict.fromkeys(_USAGE, 0)
    by_role: dict[str, JsonObject] = {}
    dropped: dict[str, list[str]] = {}
    for call in calls:
        if "dropped" in call:
            dropped[call["role"]] = sorted({*dropped.get(call["role"], ()), *call["dropped"]})
        for usage in (total, by_role.setdefault(call["role"], dict.fromkeys(_USAGE, 0))):
            if call.get("cached"):
                usage["cached"] += 1
                continue
            usage["calls"] += 1
            if "failure" in call:
                usage["failed"] += 1
            for name in ("prompt_tokens", "completion_tokens", "seconds"):
                usage[name] = round(usage[name] + call.get(name, 0), 3)
    return total | {"by_role": by_role} | ({"dropped": dropped} if dropped else {})

"""One role's calls to its model: settings, caching, and retries of replies that were cut off."""

import contextlib
import dataclasses
import functools
import threading
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from ..core.errors import InputError, ModelFailure, notice
from ..core.hashing import digest
from ..core.own_code import code_digest
from ..core.records import JsonObject
from ..core.replies.reasoning import split_reasoning
from .backends import OpenedModel, open_model
from .cache import ResponseCache
from .call_log import CallLog, prompt_ids
from .config import ModelConfig, is_sampled
from .protocol import FieldRefused, Message, Model, Reply, Request

DEFAULT_MAX_TOKENS = 1024
CUT_OFF_ATTEMPTS = 3


class Answer(NamedTuple):
    """A call's result. `reply` has its reasoning apart, and `raw` is as the model returned it."""

    reply: Reply
    prompt: str  # its id in the run's prompts.jsonl
    raw: Reply


class Relay(NamedTuple):
    """A worker's line to the main process, which holds the keys, budget, cache and log of calls.

    Both members go by `Caller.key`. `call` takes the arguments of `Caller.call`.
    """

    versions: Mapping[str, str | None]
    call: Callable[[str, tuple[Any, ...]], Any]


@dataclasses.dataclass
class StandIn:
    """Keeps the place of a model that is not in this process."""

    name: str
    version: str | None = None

    def generate(self, request: Request) -> Reply:
        raise AssertionError(f"A call to {self.name} was not relayed.")


class _Call(NamedTuple):
    """One call, which may take several attempts. `identity` is all that decides its reply."""

    identity: tuple[Any, ...]
    request: Request
    fresh: bool
    dropped: frozenset[str]

    def key(self, attempt: int) -> str:
        return digest(self.identity, attempt)


class Caller:
    """Makes one role's calls, and remembers what its model has turned out to need.

    `located` is the model to open, where `config` names it indirectly.
    """

    relay: ClassVar[Relay | None] = None  # set for good in a worker process

    def __init__(
        self,
        config: ModelConfig,
        role: str,
        cache: ResponseCache | None = None,
        located: ModelConfig | None = None,
    ) -> None:
        self.config = config
        self.role = role
        self.log: CallLog | None = None
        self._cache = cache
        self._located = located
        self.key = digest(role, config.describe())
        if self.relay:
            self._opened = OpenedModel(StandIn(config.name, self.relay.versions.get(self.key)))
        else:
            self._opened = OpenedModel(open_model(located or config))
        self.address = self._opened.address
        limit = config.concurrency
        self._slots = threading.Semaphore(limit) if limit else contextlib.nullcontext()
        self._refused: frozenset[str] = frozenset()
        self._learning = threading.Lock()
        self._raises = 0  # how often the reply limit has had to be raised
        self._has_reused = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Caller, (self.config, self.role, self._cache, self._located)

    def use_cache(self, cache: ResponseCache | None) -> None:
        """Share replies through a run's cache, if this caller was made before the run had one."""
        self._cache = self._cache or cache

    def describe(self) -> JsonObject:
        """Return the settings and the version of the weights, which decide this role's replies."""
        return self.config.describe() | {"version": self._opened.version}

    @functools.cached_property
    def weights(self) -> str | None:
        """A digest of what the model's server says of its weights, if it says anything."""
        return self._opened.served_weights()

    @property
    def dropped(self) -> frozenset[str]:
        """The request fields that the server has rejected, and that are now left out."""
        if self.log is None:
            return self._refused
        return self._refused | self.log.dropped(self.key)

    @property
    def is_sampled(self) -> bool:
        """Whether two calls with one prompt may differ, as they do without a temperature."""
        return is_sampled(self.config.temperature, self._extra(self.dropped))

    def portable(self) -> JsonObject | None:
        """Settings that name this model again, with no secret; None for a Python object."""
        config = self.config
        if isinstance(config.model, Model):
            return None
        at = f"@{self.address}" if self.address and config.name != config.model else ""
        settings = {"model": config.name + at, "key_variable": config.key_variable}
        # Server options can name code to run, so a file that people pass on must not carry them.
        left_out = ("name", "server_options")
        return settings | {k: v for k, v in config.describe().items() if k not in left_out}

    def call(
        self,
        messages: tuple[Message, ...],
        seed: int,
        is_enough: Callable[[str], bool] = lambda _: False,
        fresh: bool = False,
        tools: tuple[Mapping[str, Any], ...] = (),
    ) -> Answer:
        """A whole reply, or a cut-off one whose text already `is_enough` to act on.

        `fresh` asks for a new sample even at temperature zero, one for each `seed`.
        """
        if self.relay:
            return self.relay.call(self.key, (messages, seed, is_enough, fresh, tools))
        while True:
            dropped = self.dropped
            extra, temperature = self._extra(dropped), self.config.temperature
            sampled = seed if is_sampled(temperature, extra) else None
            limit = self.config.max_tokens or DEFAULT_MAX_TOKENS
            request = Request(messages, temperature, limit, sampled, extra, is_enough, tools)
            prompt = prompt_ids(request.whole_prompt)[-1]
            identity = (self.describe(), prompt, seed if fresh else sampled)
            try:
                raw = self._whole_reply(_Call(identity, request, fresh, dropped))
                return Answer(_with_reasoning_apart(raw), prompt, raw)
            except FieldRefused as refusal:
                with self._learning:
                    self._refused |= {refusal.field}

    def _extra(self, dropped: frozenset[str]) -> Mapping[str, Any]:
        return {**self.config.extra, **dict.fromkeys(dropped)} if dropped else self.config.extra

    def _whole_reply(self, call: _Call) -> Reply:
        first = self._first_attempt(call)
        try:
            return self._attempt_from(first, call)
        except ModelFailure as failure:
            if not first or failure.kind != "context_overflow":
                raise
        return self._attempt_from(0, call)  # a long prompt may leave room only for a lower limit

    def _first_attempt(self, call: _Call) -> int:
        """The one whose reply is stored, or else the one whose limit has been needed before."""
        if self.config.max_tokens is None:
            for attempt in range(CUT_OFF_ATTEMPTS):
                key = call.key(attempt)
                if (self.log and self.log.has(key)) or self._cached(key, call):
                    return attempt
        return self._raises

    def _attempt_from(self, first: int, call: _Call) -> Reply:
        may_raise, request = self.config.max_tokens is None, call.request
        for attempt in range(first, CUT_OFF_ATTEMPTS):
            if may_raise:
                request = dataclasses.replace(request, max_tokens=DEFAULT_MAX_TOKENS * 4**attempt)
            try:
                reply = self._fetch(call.key(attempt), request, call)
            except InputError:
                if attempt == first or not may_raise:
                    raise
                break  # the server does not allow the raised limit
            if reply.finish != "length":
                self._raises = max(self._raises, attempt) if may_raise else 0
                return reply
            if request.is_enough(split_reasoning(reply.text).answer):
                return reply
            if not may_raise and reply.completion_tokens >= request.max_tokens:
                break
        raise ModelFailure("cut_off", f"the reply did not end; raise the {self.role}'s max_tokens")

    def _fetch(self, key: str, request: Request, call: _Call) -> Reply:
        new: list[Reply] = []

        def generate() -> Reply:
            with self._slots:
                new.append(self._opened.generate(request))
            return new[-1]

        cached = functools.partial(self._cached, key, call)
        if self.log:
            about: JsonObject = {"role": self.role}
            if call.dropped:
                about |= {"caller": self.key, "dropped": sorted(call.dropped)}
            reply = self.log.fetch(key, about, request, cached, generate)
        else:
            reply = cached() or generate()
        if self._cache and new and not call.fresh:  # after the log, so a failure costs no reply
            self._cache.put(digest(key, *self._origin), reply)
        return reply

    def _cached(self, key: str, call: _Call) -> Reply | None:
        if self._cache is None or call.fresh:
            return None
        reply = self._cache.get(digest(key, *self._origin))
        if reply and not self._has_reused and self._opened.version is None:
            self._has_reused = True
            notice(
                f"Replies of {self.config.name} are being reused from the cache. If other weights "
                "now have that name, use a new cache."
            )
        return reply

    @functools.cached_property
    def _origin(self) -> tuple[object, ...]:
        """What tells this model from others of its name in the cache: server, weights or code."""
        assert self._cache
        code = code_digest(self.config.model) if isinstance(self.config.model, Model) else None
        model = digest(self.config.name, self.address)
        generation = self._cache.generation(model, self.weights or code)
        return (self.address, generation) if generation else (self.address,)


def _with_reasoning_apart(reply: Reply) -> Reply:
    answer, reasoning = split_reasoning(reply.text)
    if answer == reply.text:
        return reply
    reasoning = "\n".join(filter(None, (reply.reasoning, reasoning)))
    return dataclasses.replace(reply, text=answer, reasoning=reasoning)

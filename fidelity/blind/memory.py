"""What an episode's calls and replies have shown so far."""

import copy
import json
import re
from typing import Any, NamedTuple

from .values import (
    ABSENT,
    Identity,
    Scalar,
    ToolStep,
    identity,
    is_distinctive,
    is_id,
    leaves,
    mentions,
    objects,
    parsed,
    words,
)

_TRANSIENT = re.compile(
    r"timed? ?out|rate.?limit|too many requests|temporar|try again later|unavailable|connection"
    r"|internal (?:server )?error|permission|unauthori[sz]ed|forbidden|quota",
    re.IGNORECASE,
)
_BAD_CALL = re.compile(
    r"validation error|(?:unknown|no such|invalid) (?:tool|function)|tool \S+ not found"
    r"|(?:missing|unexpected|unknown|required)[\w ]{0,30}(?:argument|parameter|propert)",
    re.IGNORECASE,
)
_NOT_FOUND = re.compile(r"not found|no such|(?:not|n't) exist|not find", re.IGNORECASE)


class Write(NamedTuple):
    """A write that was carried out."""

    arguments: frozenset[tuple[str, Scalar]]
    values: frozenset[Scalar]  # its arguments, and the ids that its reply was the first to show
    reply: str


class Record(NamedTuple):
    """A record as it was last shown, and as it was before the episode wrote to it."""

    latest: dict[str, Any]
    unwritten: Any


class Answer(NamedTuple):
    """The last reply to a call, and how many writes and other possible changes had come by then."""

    step: ToolStep
    writes: int
    changes: int


class Memory:
    """Follows one episode. It is only ever given what the twin was shown."""

    def __init__(self) -> None:
        self.records: dict[Identity, Record] = {}
        self.writes: list[Write] = []
        self.changes = 0
        self._answers: dict[str, Answer] = {}
        self._shown: set[str] = set()  # values and words in replies
        self._described: set[str] = set()  # the ids of records whose fields were shown

    def copy(self) -> "Memory":
        other = Memory()
        other.__dict__ = {name: copy.copy(value) for name, value in vars(self).items()}
        return other

    def add(self, step: ToolStep) -> None:
        if not step.refused:
            self._add_reply(step, parsed(step.text))
            self.changes += step.writes is not False
        self._answers[_key(step)] = Answer(step, len(self.writes), self.changes)

    def _add_reply(self, step: ToolStep, reply: Any) -> None:
        given = frozenset(leaves(step.arguments))
        if step.writes:
            made = [value for key, value in leaves(reply) if is_id(key, value)]
            made += filter(is_distinctive, [reply] if isinstance(reply, str) else ())
            new = (value for value in made if str(value) not in self._shown)
            values = frozenset((*new, *(value for _, value in given)))
            self.writes.append(Write(given, values, step.text))
        for record in objects(reply):
            if (ids := identity(record)) and len(record) > len(ids):
                earlier = self.records.get(ids)
                if earlier and earlier.latest is not earlier.unwritten:
                    unwritten = earlier.unwritten
                elif step.writes and (earlier or record is reply):
                    unwritten = earlier.latest if earlier else ABSENT
                else:
                    unwritten = record
                self.records[ids] = Record(record, unwritten)
                own = [value for key, value in record.items() if is_id(key, value)]
                asked = set(own) & {value for _, value in given} if record is reply else None
                self._described.update(map(str, asked or own[:1]))
        self._shown.update(str(value) for _, value in leaves(reply))
        self._shown.update(words(reply) if isinstance(reply, str) else ())
        self._shown.update(key for record in objects(reply) for key in record)

    def last_answer(self, step: ToolStep) -> Answer | None:
        """Return the last reply to the very same call."""
        return self._answers.get(_key(step))

    def writes_about(self, step: ToolStep, since: int = 0) -> list[Write]:
        """Return the earlier writes that named something which this call names."""
        named = [
            pair for pair in leaves(step.arguments) if isinstance(pair[1], str) or is_id(*pair)
        ]
        ids = [pair for pair in named if is_id(*pair)]
        # With several ids, the first is the subject, and the others are only used.
        return [
            write
            for write in self.writes[since:]
            if any(
                (key, value) in write.arguments
                or (value in write.values and (ids or is_distinctive(value)))
                for key, value in ids[:1] or named
            )
        ]

    def foretells_refusal(self, step: ToolStep) -> bool:
        """Return whether native's refusal follows from the call and from what was shown."""
        if _BAD_CALL.search(step.text) or self._repeats(step):
            return True
        if _TRANSIENT.search(step.text):
            return False
        for write in self.writes_about(step):
            # What was deleted is not found, and what was created already exists.
            told = [
                v for _, v in leaves(step.arguments) if isinstance(v, str) and v in write.values
            ]
            has_ids = any(is_id(*pair) for pair in leaves(step.arguments))
            if has_ids and _NOT_FOUND.search(step.text) and self._knows_ids(step, False):
                return True
            if not has_ids and any(_is_named(value, step) for value in told):
                return True
        return self._knows_ids(step, True)

    def foretells_success(self, step: ToolStep, refusal: str) -> bool:
        """Return whether what was shown rules out this refusal of a call that native accepted."""
        if _BAD_CALL.search(refusal) or self._repeats(step):
            return True
        return self._knows_ids(step, step.writes is not False)

    def _repeats(self, step: ToolStep) -> bool:
        """Whether the same call went the same way before, and nothing can have changed since."""
        last = self.last_answer(step)
        if last is None or last.changes != self.changes or last.step.refused != step.refused:
            return False
        return not _TRANSIENT.search(step.text) if step.refused else step.writes is False

    def _knows_ids(self, step: ToolStep, needs_fields: bool) -> bool:
        """Whether a call names records, and only those that were shown, perhaps with fields."""
        ids = [str(value) for key, value in leaves(step.arguments) if is_id(key, value)]
        if not ids or not self._shown.issuperset(ids):
            return False
        direct = identity(step.arguments) if isinstance(step.arguments, dict) else ()
        return not needs_fields or all(str(value) in self._described for _, value in direct)


def _is_named(value: str, refusal: ToolStep) -> bool:
    """Whether a refusal is about this argument, and about none of the call's others."""
    others = [v for _, v in leaves(refusal.arguments) if isinstance(v, str) and v and v != value]
    is_alone = not any(mentions(refusal.text, other) for other in others)
    return bool(value.strip()) and is_alone and mentions(refusal.text, value)


def _key(step: ToolStep) -> str:
    return json.dumps([step.name, step.arguments], sort_keys=True, default=str)

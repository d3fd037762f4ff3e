"""The part of native's reply that the episode had already shown, and a twin's faults in it.

Native's reply decides what is known: a value counts only if it was shown before, and native still
gives it. So a write's other effects are never guessed, and the twin has no say in what is scored.
"""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from .memory import Memory, Write
from .shapes import Fault
from .values import (
    ABSENT,
    Identity,
    ToolStep,
    identity,
    is_distinctive,
    leaves,
    parsed,
    same,
)

_TIME_KEY = re.compile(r"(?:_at|At|[Tt]ime|[Tt]imestamp|[Mm]odified|[Uu]pdated)$")
_MOST_ITEMS = 200  # of a list. Each is sought among all the twin's.


@dataclass
class Known:
    """What a value must be. `is_written` if some of that is owed to an earlier write."""

    value: Any = ABSENT  # a scalar
    fields: dict[str, "Known"] = field(default_factory=dict)
    items: list["Known"] = field(default_factory=list)  # in any order
    size: int | None = None
    ids: Identity | None = None  # if set, this item may be left out, but not changed
    removed: list[Any] = field(default_factory=list)
    outdated: dict[str, Any] = field(default_factory=dict)  # not all of these may remain
    is_written: bool = False

    def __bool__(self) -> bool:
        parts = (self.fields, self.items, self.removed, self.outdated)
        return self.value is not ABSENT or self.size is not None or any(parts)

    def faults(self, twin: Any, key: str = "") -> Iterator[Fault]:
        if self.value is not ABSENT and not same(self.value, twin):
            yield from (("contradiction", _shown(each)) for each in (self.value, twin))
        if self.fields or self.outdated:
            yield from self._field_faults(twin if isinstance(twin, dict) else {})
        listed = twin if isinstance(twin, list) else []
        for item in self.items:
            yield from item._faults_among(listed, key)
        if self.size is not None and len(listed) != self.size:
            yield "invented" if len(listed) > self.size else "omitted", key
        yield from (("contradiction", _shown(each)) for each in self.removed if each in listed)

    def _field_faults(self, twin: dict[str, Any]) -> Iterator[Fault]:
        for name, known in self.fields.items():
            if name in twin:
                yield from known.faults(twin[name], name)
            elif known.value is not None:
                yield "omitted", name
        if self.outdated and all(twin.get(name) == old for name, old in self.outdated.items()):
            yield from (("contradiction", name) for name in self.outdated)

    def _faults_among(self, listed: list[Any], key: str) -> list[Fault]:
        if self.ids:
            listed = [each for each in listed if _ids(each) == self.ids]
        nearest: list[Fault] = [] if self.ids else [("omitted", key)]
        for position, each in enumerate(listed[: 2 * _MOST_ITEMS]):
            if not (faults := list(self.faults(each, key))):
                return []
            nearest = faults if not position or len(faults) < len(nearest) else nearest
        return nearest


class Knowledge:
    """Works out what is known of one JSON reply."""

    def __init__(self, memory: Memory, step: ToolStep) -> None:
        self._memory, self._step = memory, step
        self._arguments = frozenset(leaves(step.arguments))
        self._given = {value for _, value in self._arguments}
        self._related = memory.writes_about(step)

    def of(self, reply: Any) -> Known:
        memory, step = self._memory, self._step
        last = memory.last_answer(step) if step.writes is False else None
        if last is None or last.step.refused or self._record_asked_for(reply):
            return self._known(reply, ABSENT, ABSENT, "", 0)
        old = parsed(last.step.text)
        if last.changes == memory.changes:
            # A reply that changes by itself, as a clock's does, is not known.
            old = old if old == reply else ABSENT
            return self._known(reply, old, old, "", 0)
        old = _without_scalars(old, reply)
        return self._known(reply, old, old, "", 0)

    def _record_asked_for(self, value: Any) -> bool:
        ids = _ids(value)
        return ids in self._memory.records and any(each in self._given for _, each in ids)

    def _known(self, value: Any, old: Any, unwritten: Any, key: str, lists: int) -> Known:
        """`old` is what was last shown in this place, which lies inside so many `lists`."""
        if isinstance(value, dict):
            return self._object(value, old, unwritten, lists)
        if isinstance(value, list):
            return self._list(value, old, unwritten, key, lists)
        if old is not ABSENT and same(old, value):
            return Known(value, is_written=unwritten is ABSENT or not same(unwritten, value))
        if self._is_echo(key, value, lists):
            return Known(value)
        writes = self._related if old is ABSENT else self._memory.writes
        if not self._step.writes and any(_tells(write, key, value) for write in writes):
            return Known(value, is_written=True)
        return Known()

    def _is_echo(self, key: str, value: Any, lists: int) -> bool:
        if value is None or (lists and not self._step.writes):
            return False  # a search's results may match its arguments by chance
        return (key, value) in self._arguments or (is_distinctive(value) and value in self._given)

    def _object(self, value: dict[str, Any], old: Any, unwritten: Any, lists: int) -> Known:
        known = Known()
        if not lists and self._record_asked_for(value):
            old, unwritten = self._memory.records[identity(value)]
            if self._step.writes or self._related:
                changed = (k for k in value if value[k] != old.get(k) and not _TIME_KEY.search(k))
                known.outdated = {name: old.get(name) for name in changed}
                known.is_written = bool(known.outdated) and not self._step.writes
        for name, inner in value.items():
            part = self._known(inner, _field(old, name), _field(unwritten, name), name, lists)
            if part:
                known.fields[name] = part
                known.is_written |= part.is_written
        return known

    def _list(self, value: list[Any], old: Any, unwritten: Any, key: str, lists: int) -> Known:
        known = Known(size=len(value) if value == old else None)
        earlier = old[:_MOST_ITEMS] if isinstance(old, list) else []
        for item in value[:_MOST_ITEMS]:
            if item in earlier:
                was_there = isinstance(unwritten, list) and item in unwritten
                part = self._known(item, item, item if was_there else ABSENT, key, lists + 1)
            else:
                part = self._new_item(item, old is not ABSENT, key, lists)
            if part:
                known.items.append(part)
                known.is_written |= part.is_written
        if len(value) <= _MOST_ITEMS and not self._step.writes:
            told = {each for write in self._memory.writes for each in write.values}
            gone = (item for item in earlier if item not in value)
            known.removed = [item for item in gone if told.intersection(_names(item))]
            known.is_written |= bool(known.removed)
        return known

    def _new_item(self, item: Any, was_listed: bool, key: str, lists: int) -> Known:
        record = self._memory.records.get(_ids(item))
        if record and not lists and not self._step.writes and _is_about(record.latest, item):
            part = self._known(item, record.latest, record.unwritten, key, lists + 1)
            part.ids = None if part.is_written else identity(item)
            return part
        part = self._known(item, ABSENT, ABSENT, key, lists + 1)
        if part or lists or self._step.writes or not (was_listed or not self._given):
            return part
        # A listing must show what the episode has added to it, although the calls share no id.
        told = {v for write in self._memory.writes for v in write.values if isinstance(v, str)}
        if isinstance(item, dict):
            named = {k: v for k, v in item.items() if is_distinctive(v) and v in told}
            fields = {name: Known(each, is_written=True) for name, each in named.items()}
            return Known(fields=fields, is_written=bool(fields))
        return Known(item, is_written=True) if isinstance(item, str) and item in told else part


def _without_scalars(old: Any, reply: Any) -> Any:
    """After a write, only lists are taken to last, where a reply is of no record with an id."""
    if isinstance(old, dict) and isinstance(reply, dict):
        return {key: _without_scalars(each, reply.get(key)) for key, each in old.items()}
    return old if isinstance(old, list) or old != reply else ABSENT


def _tells(write: Write, key: str, value: Any) -> bool:
    is_own = value is not None and (key, value) in write.arguments
    return is_own or (is_distinctive(value) and value in write.values)


def _is_about(record: dict[str, Any], item: dict[str, Any]) -> bool:
    """A flight's number is the same on every date, so a date must agree as well as the ids."""
    return all(
        record.get(key) == item.get(key) for key in (*record, *item) if "date" in key.split("_")
    )


def _names(item: Any) -> list[Any]:
    if isinstance(item, dict):
        return [
            value for _, value in identity(item) or leaves(item) if isinstance(value, str | int)
        ]
    return [] if isinstance(item, list) else [item]


def _ids(value: Any) -> Identity:
    return identity(value) if isinstance(value, dict) else frozenset()


def _field(record: Any, name: str) -> Any:
    return record.get(name, ABSENT) if isinstance(record, dict) else ABSENT


def _shown(value: Any) -> str:
    return (value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))[:80]

"""The shape of each tool's replies: their kind, their fields and the types of those."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

Fault = tuple[str, str]  # a label, and what differs
_Place = tuple[str, ...]  # a tool's name, then the keys that lead into its reply

_ANY = "*"  # stands for a list's items, and for the values of a table
_FIELD = re.compile(r"[a-z_$@][A-Za-z_-]*\d{0,2}|[A-Z][a-z]+(?:[A-Z][a-z]*)+")
_IDENTIFIER = re.compile(r"(?=\S*[\d_])\S+")
_ENOUGH = 5  # different objects, before the keys that they share count as the fields of all
_MOST_PLACES = 50_000
_MOST_KEYS = 500


@dataclass
class _Seen:
    kinds: set[str] = field(default_factory=set)
    always: set[str] | None = None  # the keys that every object here had
    ever: set[str] = field(default_factory=set)
    objects: set[int] = field(default_factory=set)
    count: int = 0


class Shapes:
    """Learns from native's replies which parts of a shape vary, and so do not count."""

    def __init__(self) -> None:
        self._seen: defaultdict[_Place, _Seen] = defaultdict(_Seen)

    def learn(self, tool: str, reply: Any) -> None:
        """Take in a reply that was not a refusal."""
        self._learn((tool,), reply)

    def _learn(self, place: _Place, value: Any) -> None:
        if place not in self._seen and len(self._seen) >= _MOST_PLACES:
            return
        seen = self._seen[place]
        seen.kinds.add(_kind(value, place))
        seen.count += 1
        if isinstance(value, dict):
            seen.always = set(value) if seen.always is None else seen.always.intersection(value)
            if len(seen.ever) < _MOST_KEYS:
                seen.ever.update(value)
            if len(seen.objects) < _ENOUGH:
                seen.objects.add(hash(json.dumps(value, sort_keys=True)))
        for key, inner in _members(value):
            self._learn((*place, key), inner)

    def faults(self, tool: str, native: Any, twin: Any) -> Iterator[Fault]:
        """Yield each way in which the twin's reply has a shape that native's never has."""
        place = (tool,)
        wanted, given = _kind(native, place), _kind(twin, place)
        seen = self._seen.get(place, _Seen())
        kinds = {wanted, *seen.kinds}
        if kinds <= {"nothing", "null"} and seen.count < _ENOUGH:
            return  # it has not been seen to find anything
        if given in kinds or (given in ("identifier", "word") and "text" in kinds):
            yield from self._inner_faults(place, native, twin)
        elif not _may_stand_for(given, kinds):
            yield "malformed", f"{given}, not {wanted}"

    def _inner_faults(self, place: _Place, native: Any, twin: Any) -> Iterator[Fault]:
        if isinstance(native, dict) and isinstance(twin, dict) and not _is_table(native):
            yield from self._field_faults(place, native, twin)
            pairs = [(key, native[key], twin[key]) for key in native if key in twin]
        elif isinstance(native, dict | list) and type(twin) is type(native):
            models = {_kind(each, (*place, _ANY)): each for _, each in _members(native)}
            items = twin.values() if isinstance(twin, dict) else twin
            first = next(iter(models.values()), None)
            pairs = [(_ANY, models.get(_kind(each, (*place, _ANY)), first), each) for each in items]
        else:
            return
        for key, wanted, given in pairs:
            inner = (*place, key)
            kinds = {_kind(wanted, inner), *self._seen.get(inner, _Seen()).kinds}
            if wanted is not None and given is not None and _kind(given, inner) not in kinds:
                yield "wrong_value", f"{key}: {_kind(given, inner)}, not {_kind(wanted, inner)}"
            else:
                yield from self._inner_faults(inner, wanted, given)

    def _field_faults(
        self, place: _Place, native: dict[str, Any], twin: dict[str, Any]
    ) -> Iterator[Fault]:
        seen = self._seen.get(place, _Seen())
        is_known = len(seen.objects) >= _ENOUGH
        if len(place) > 1 and not is_known:
            return
        for key, value in native.items():
            is_usual = seen.always is None or key in seen.always
            if key not in twin and is_usual and value is not None and _FIELD.fullmatch(key):
                yield "omitted", key
        if is_known and seen.always == seen.ever == native.keys():
            yield from (("invented", k) for k in twin if k not in native and twin[k] is not None)


def _may_stand_for(given: str, kinds: set[str]) -> bool:
    """Whether a whole reply of this kind could be one of a tool whose replies had those."""
    plain = {"word", "text", "number", "identifier", "boolean"}
    if kinds & {"word", "text"}:
        return given in plain
    return "identifier" in kinds and given in ("word", "number")


def _kind(value: Any, place: _Place) -> str:
    if isinstance(value, str) and len(place) == 1:
        if _IDENTIFIER.fullmatch(value):
            return "identifier"
        return "nothing" if not value else "word" if len(value.split()) <= 3 else "text"
    kinds = {dict: "object", list: "list", str: "string", bool: "boolean", type(None): "null"}
    return kinds.get(type(value), "number")


def _is_table(value: dict[str, Any]) -> bool:
    """Whether an object's keys are data, such as ids or names, and not the names of fields."""
    is_uniform = len(set(map(type, value.values()))) <= 1
    return is_uniform and 2 * sum(not _FIELD.fullmatch(key) for key in value) > len(value)


def _members(value: Any) -> list[tuple[str, Any]]:
    if isinstance(value, dict):
        return [(_ANY, each) for each in value.values()] if _is_table(value) else [*value.items()]
    return [(_ANY, each) for each in value] if isinstance(value, list) else []

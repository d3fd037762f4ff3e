"""The values that an episode has shown, each with the names that it was shown under."""

import functools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.replies.values import decode
from .calls import Exchange

MOST_VALUES = 2000  # of one reply
LONGEST_VALUE = 200  # characters
LONGEST_REPLY = 200_000  # characters; the rest is not searched

_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
_LABELLED = re.compile(r"^[ \t]*([A-Za-z][\w ]{0,30}?)[ \t]*[:=][ \t]*(\S.*)$", re.MULTILINE)
_TOKEN = re.compile(r"[#/]?\w(?:[\w@./+-]*\w)?")
_DIGIT = re.compile(r"\d")
_LIKE_AN_ID = re.compile(r"[\d_@/]|\w\.\w")

Words = frozenset[str]


class Found(NamedTuple):
    """A value, the words of its own key, and those of the key or the tool that it was under."""

    value: Any
    key: Words
    parent: Words = frozenset()


@functools.lru_cache(maxsize=16384)
def words(name: str) -> Words:
    """Return the words of a name, in lower case and without plural endings."""
    return frozenset(_singular(word.lower()) for word in _WORD.findall(name))


def _singular(word: str) -> str:
    if word.endswith("ies"):
        return word[:-3] + "y"
    if word.endswith(("ches", "shes", "sses", "xes")):
        return word[:-2]
    return word if word.endswith(("ss", "us")) or len(word) < 3 else word.removesuffix("s")


def shown_by(exchange: Exchange) -> tuple[Found, ...]:
    """Return the values in an accepted call and in its reply."""
    if exchange.failed:
        return ()
    given = values_in(exchange.arguments, words(exchange.name))
    return (*given, *values_in_text(exchange.reply, exchange.name))


@functools.lru_cache(maxsize=512)
def values_in_text(text: str, tool: str = "") -> tuple[Found, ...]:
    """Return the values in JSON or prose. One that has no key of its own is under `tool`."""
    text, parent = text[:LONGEST_REPLY].strip(), words(tool)
    try:
        data = decode(text) if text[:1] in ("{", "[") else None
    except ValueError:
        data = None
    found = _in_prose(text, parent) if data is None else values_in(data, parent)
    return tuple(each for each, _ in zip(found, range(MOST_VALUES), strict=False))


def values_in(data: Any, parent: Words = frozenset(), key: Words = frozenset()) -> Iterator[Found]:
    """Yield every value and record in decoded JSON. The keys of a table of records are ids."""
    pending = [(data, key, parent)]
    while pending:
        data, key, parent = pending.pop()
        if isinstance(data, Mapping):
            yield Found(data, key, parent)
            is_table = all(isinstance(inner, Mapping) for inner in data.values())
            for name, inner in data.items():
                name_text = str(name).replace(" ", "_")
                is_field = name_text.isidentifier() and not (is_table and _DIGIT.search(name_text))
                if is_table or not is_field:
                    yield Found(name, key | {"id"} if key else key, parent)
                inside = (words(name_text), key or parent) if is_field else (key, parent)
                pending.append((inner, *inside))
        elif isinstance(data, list | tuple):
            pending += [(inner, key, parent) for inner in data]
        elif data is not None and 0 < len(str(data)) <= LONGEST_VALUE:
            yield Found(data, key, parent)


def _in_prose(text: str, parent: Words) -> Iterator[Found]:
    for label, value in _LABELLED.findall(text):
        if len(value) <= LONGEST_VALUE:
            yield Found(value.strip().strip("'\""), words(label), parent)
    for line in text.splitlines():
        tokens = _TOKEN.findall(line)
        for at, token in enumerate(tokens):
            is_alone = len(tokens) == 1
            if len(token) <= LONGEST_VALUE and (is_alone or _LIKE_AN_ID.search(token)):
                # In "On branch v2" or "user id sara_1", the words before a value name it.
                yield Found(token, frozenset(), parent | words(" ".join(tokens[:at][-2:])))


def likeness(wanted: Words, found: Found) -> int:
    """Say how well a value's names fit an argument's, from 0 (not at all) to 3 (the same)."""
    return _likeness(wanted, found.key, found.parent)


@functools.lru_cache(maxsize=65536)
def _likeness(wanted: Words, own: Words, parent: Words) -> int:
    core, key = wanted - {"id", "name"} or wanted, own - {"id", "name"}
    if wanted == own or (wanted > own and wanted == own | parent):
        return 3
    if core == key or (not key and core <= parent and own <= wanted):
        return 3 if own else 2
    if key and core < key and ("id" in wanted) == ("id" in own):
        return 2
    return 1 if core & key or (not key and core & parent) else 0


def scalars(values: Iterable[Any]) -> Sequence[Any]:
    """Return the strings and numbers inside `values`."""
    found = values_in(list(values))
    return [each.value for each in found if isinstance(each.value, str | int | float)]

"""Splits actions and observations into words and arguments, whatever the environment."""

import functools
import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

LONGEST = 20_000  # characters of a text that are read
SHORT = 200  # characters of a text that a rule may quote whole

_WORD = re.compile(r"(?<!\w)-?\d+(?:\.\d+)?(?!\w)|\w+")
_WORD_OR_BREAK = re.compile(rf"{_WORD.pattern}|[\n.,;:]")
_ARTICLES = ("a", "an", "the")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")
# These part the arguments of a command, as in "take egg 1 from fridge 1".
_JOINTS = frozenset("to from with in on into onto at using by for and , ; :".split())


class Command(NamedTuple):
    """An action's verb, and its arguments by name. An argument is words with spaces between."""

    verb: str
    arguments: tuple[tuple[str, str], ...]


@functools.lru_cache(4096)
def phrase(text: str) -> str:
    """Return a text's words and stops in lower case, each between spaces, to search it by words."""
    return f" {' '.join(_WORD_OR_BREAK.findall(text[:LONGEST].lower()))} "


@functools.lru_cache(4096)
def words(text: str) -> frozenset[str]:
    """Return a text's words, and JSON's values by place (`0=3`).

    A short text also has its pairs of words (`row 3`), in which articles are passed over.
    """
    found = set(_WORD.findall(text[:LONGEST].lower()))
    if len(text) <= SHORT:
        kept = [word for word in phrase(text).split() if word not in _ARTICLES]
        found.update(" ".join(pair) for pair in pairwise(kept) if found.issuperset(pair))
    placed = (f"{place}={value}" for place, value in _leaves(_as_json(text), "") if place)
    return frozenset(found.union(each for each in placed if len(each) < 60))


@functools.lru_cache(4096)
def command(action: str) -> Command:
    """Read an action as a tool call, or else as a command whose first word is its verb."""
    call = _as_json(action)
    if isinstance(call, dict) and isinstance(call.get("name"), str):
        given = ((k, phrase(v).strip()) for k, v in _leaves(call.get("arguments"), ""))
        return Command(call["name"], tuple((name, value) for name, value in given if value))
    verb, *rest = phrase(action).split() or [""]
    parts: list[list[str]] = [[]]
    for word in rest:
        if word in _JOINTS:
            parts.append([])
        elif word != "." and (parts[-1] or not _NUMBER.fullmatch(word)):  # a count is no name
            parts[-1].append(word)
    named = [" ".join(part) for part in parts if part]
    first = [("first", named[0])] if len(named) > 1 else []
    return Command(verb, (*first, ("last", named[-1])) if named else ())


@functools.lru_cache(4096)
def neighbours(text: str, argument: str) -> frozenset[tuple[str, str]]:
    """Return the words before and after each mention of an argument. Counts are passed over."""
    pieces, found = phrase(text).split(f" {argument} "), set()
    for before, after in pairwise(pieces):
        earlier = [word for word in before.split(" ")[-2:] if not _NUMBER.fullmatch(word)]
        found.add((_or_stop(earlier[-1] if earlier else ""), _or_stop(after.partition(" ")[0])))
    return frozenset(found)


def _or_stop(word: str) -> str:
    return word if _WORD.fullmatch(word) else "."


def _as_json(text: str) -> Any:
    if len(text) > LONGEST or not text.lstrip().startswith(("{", "[")):
        return None
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _leaves(value: Any, place: str, depth: int = 4) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list):
        inner = value.items() if isinstance(value, dict) else enumerate(value)
        for key, each in inner if depth else ():
            yield from _leaves(each, f"{place}.{key}" if place else str(key), depth - 1)
    elif value is not None:
        yield place, str(value).lower()

"""What the probe sees of an observation. The same rules serve every environment."""

import functools
import itertools
import json
import math
import re
from collections.abc import Iterator
from typing import Any

MOST_PARTS = 128  # of one observation
MOST_PAIRED = 8  # an observation with so few parts, or numbers, also has a feature for each pair

_CLAUSE_END = re.compile(r"[\n;:!?]|\.(?!\d)|,(?! ?\d)")
_NUMBER = re.compile(r"(?<![\w.])-?\d{1,12}(?:\.\d+)?")
_WORD = re.compile(r"\w+")


@functools.lru_cache(maxsize=8192)
def features_of(text: str) -> tuple[str, ...]:
    """Return the names of an observation's features.

    They are its parts, pairs of parts, and which of two numbers is the larger. The
    parts of prose are its clauses, and those of JSON are its values, each with its place.
    """
    text = text.strip()
    try:
        leaves = list(itertools.islice(_leaves(json.loads(text), ""), MOST_PARTS))
    except (ValueError, RecursionError):
        parts, numbers = _clauses(text), [float(each) for each in _NUMBER.findall(text)]
    else:
        parts = [part for place, value in leaves for part in _parts_at(place, value)]
        numbers = [value for _, value in leaves if type(value) in (int, float)]
    parts = list(dict.fromkeys(parts))[:MOST_PARTS]
    found = list(parts)
    if len(parts) <= MOST_PAIRED:
        found += [f"{first} & {second}" for first, second in itertools.combinations(parts, 2)]
    for (i, first), (j, second) in itertools.combinations(enumerate(numbers[:MOST_PAIRED]), 2):
        found.append(f"{i} to {j}: {(first > second) - (first < second)}")
    return tuple(found)


@functools.lru_cache(maxsize=8192)
def words_of(text: str) -> frozenset[str]:
    """Return a text's words, in lower case."""
    return frozenset(_WORD.findall(text.lower()))


def _clauses(text: str) -> list[str]:
    return list(filter(None, (" ".join(each.split()) for each in _CLAUSE_END.split(text.lower()))))


def _leaves(value: Any, place: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{place}/{key}")
    else:
        yield place, value


def _parts_at(place: str, value: Any) -> list[str]:
    """A real number seldom comes up twice, so it is known by its sign and its rough size."""
    if isinstance(value, str):
        return [f"{place}={clause}" for clause in _clauses(value)]
    if isinstance(value, float) and math.isfinite(value) and not value.is_integer():
        return [f"{place} is {'above' if value > 0 else 'below'} 0, near 2^{math.frexp(value)[1]}"]
    return [f"{place}={value}"]

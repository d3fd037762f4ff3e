"""The values in a tool's arguments and replies, and which of them name a record."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.files import loads
from ...core.replies.values import unfenced

Scalar = str | float | bool | None
Identity = frozenset[tuple[str, Scalar]]

ABSENT: Any = type("Absent", (), {"__repr__": lambda _: "ABSENT"})()

_ID_KEY = re.compile(r"(?:^|_)(?:ids?|ID|uuid|sku|number)$|[a-z](?:Ids?|ID)$")
_WORD = re.compile(r"\w+(?:[-./@:]\w+)*")


class ToolStep(NamedTuple):
    """One call with native's reply. `writes` is None if the tool's effect is not known."""

    name: str
    arguments: Any
    text: str
    refused: bool
    writes: bool | None


def parsed(text: str) -> Any:
    """Return a reply's JSON value, or else its text."""
    text = text.strip()
    try:
        return loads(unfenced(text) if text.startswith("```") else text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def leaves(value: Any, key: str = "") -> Iterator[tuple[str, Scalar]]:
    """Yield each scalar with the nearest key above it."""
    if isinstance(value, dict):
        for name, inner in value.items():
            yield from leaves(inner, name)
    elif isinstance(value, list):
        for inner in value:
            yield from leaves(inner, key)
    else:
        yield key, value


def objects(value: Any) -> Iterator[dict[str, Any]]:
    """Yield each object in a value, the outer ones first."""
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from objects(inner)


def is_id(key: str, value: Any) -> bool:
    """Return whether a field names a record."""
    return type(value) in (str, int) and value != "" and bool(_ID_KEY.search(key))


def identity(record: dict[str, Any]) -> Identity:
    """Return all of a record's ids. An order and its user share one, but not all."""
    return frozenset((key, value) for key, value in record.items() if is_id(key, value))


def is_distinctive(value: Scalar) -> bool:
    """Return whether a value is unlikely to turn up twice by chance."""
    if not isinstance(value, str) or len(value) < 4:
        return False
    return len(value) >= 10 or value.isupper() or bool(re.search(r"[\d_@/.]", value))


def words(text: str) -> set[str]:
    """Return the words of a text. A path, a date or an address is one word."""
    return set(_WORD.findall(text))


def mentions(text: str, value: str) -> bool:
    """Return whether a text holds a value, and not only as part of a longer word."""
    text, value = " ".join(text.split()), " ".join(value.split())
    return value in text and bool(re.search(rf"(?<!\w){re.escape(value)}(?!\w)", text))


def same(native: Any, twin: Any) -> bool:
    """Return whether two scalars agree, apart from case and spacing."""
    if isinstance(native, str) and isinstance(twin, str):
        return native.casefold().split() == twin.casefold().split()
    return native == twin and isinstance(native, bool) == isinstance(twin, bool)

"""Fills a tool's arguments with values that the episode has shown, or else from its schema."""

import copy
import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

from .values import Found, Words, likeness, scalars, words

_QUOTED = re.compile(r"""(?<!\w)['"`]([^'"`\n]{1,60})['"`](?!\w)""")
_TYPE_NAMES = {"dict": "object", "float": "number", "tuple": "array", "list": "array"}  # BFCL's
_PYTHON_TYPES = {"string": str, "integer": int, "number": int | float, "boolean": bool}
_ANOTHER = frozenset({"new", "target", "destination", "dest", "to", "other"})
_CREATES = frozenset({"create", "add", "new", "make", "register", "insert"})
_TRUST = (0.3, 0.5, 0.9, 0.96)  # the chance of using a shown value, by its likeness
_FORMATS = {"date": "2024-05-20", "date-time": "2024-05-20T12:00:00", "email": "ada@example.com"}
_NAMES = ("alpha", "bravo", "delta", "kilo", "lima", "oscar")
_DEEPEST = 6


def resolved(schema: Any, root: Mapping[str, Any]) -> Mapping[str, Any]:
    """Return a schema without its references. Of a union, take the first part that is not null."""
    for _ in range(_DEEPEST):
        if not isinstance(schema, Mapping):
            return {}
        own = {k: v for k, v in schema.items() if k not in ("$ref", "anyOf", "oneOf", "allOf")}
        parts = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf") or ()
        parts = [part for part in parts if isinstance(part, Mapping) and part.get("type") != "null"]
        if "$ref" in schema:
            target: Any = root
            for name in str(schema["$ref"]).split("/")[1:]:
                target = target.get(name, {}) if isinstance(target, Mapping) else {}
            parts = [target if isinstance(target, Mapping) else {}]
        if not parts:
            return own
        schema = {**parts[0], **own}
    return {}


def type_of(schema: Mapping[str, Any]) -> str:
    """Return the JSON type that a resolved schema asks for. With none, a string will do."""
    kind = schema.get("type") or ("object" if "properties" in schema else "string")
    kind = next((each for each in kind if each != "null"), "") if isinstance(kind, list) else kind
    kind = _TYPE_NAMES.get(kind, kind)
    return kind if kind in (*_PYTHON_TYPES, "array", "object") else "string"


def quoted_in(schema: Mapping[str, Any]) -> list[str]:
    """Return the values that a description quotes, which are examples or the only choices."""
    return _QUOTED.findall(str(schema.get("description", "")))


class Filler:
    """Draws the arguments of one call, so that they tend to belong together.

    `shown` holds the values of each exchange, oldest first. Once a value is chosen, replies that
    also hold it are preferred: an order's id brings that order's items.
    """

    def __init__(
        self, root: Mapping[str, Any], shown: Sequence[Sequence[Found]], rng: random.Random
    ) -> None:
        self._root, self._shown, self._rng = root, shown, rng
        self._chosen: list[Any] = []
        self._length: int | None = None  # lists in one call often pair up
        self.guesses = 0  # the ids that had to be made up

    def keep(self, values: Sequence[Any]) -> None:
        """Take these values as chosen already."""
        self._chosen += scalars(values)
        self._length = next((len(v) for v in values if isinstance(v, list) and v), self._length)

    def record(self, schema: Mapping[str, Any], name: Words, depth: int = 0) -> dict[str, Any]:
        """Draw the required properties of an object, and some of the others."""
        required = schema.get("required", ())
        return {
            key: self.value(inner, words(key), depth + 1, name)
            for key, inner in schema.get("properties", {}).items()
            if depth < _DEEPEST and (key in required or self._rng.random() < 0.3)
        }

    def value(self, schema: Any, name: Words, depth: int = 0, within: Words = frozenset()) -> Any:
        """Draw a value for the argument whose name has these words."""
        schema, rng = resolved(schema, self._root), self._rng
        kind = type_of(schema)
        if "const" in schema:
            return schema["const"]
        if schema.get("enum"):
            return rng.choice(schema["enum"])
        if kind == "array":
            self._length = self._length or rng.choice((1, 1, 1, 2))
            count = max(self._length, min(schema.get("minItems", 0), 10)) * (depth < _DEEPEST)
            item = {"description": schema.get("description", "")}
            item |= resolved(schema.get("items"), self._root)
            return [self.value(item, name, depth + 1, within) for _ in range(count)]
        if kind == "object":
            return self._shown_record(schema) or self.record(schema, name, depth)
        found = self._shown_value(kind, name, within, bool(quoted_in(schema)))
        if found is None:
            self.guesses += "id" in name
            found = _made_up(schema, kind, name, rng)
        self._chosen.append(found)
        return found

    def _shown_record(self, schema: Mapping[str, Any]) -> dict[str, Any] | None:
        required, allowed = set(schema.get("required", ())), schema.get("properties", {})
        fitting = [
            (1.0, at, each.value)
            for at, found in enumerate(self._shown)
            for each in found
            if required and isinstance(each.value, Mapping) and required <= each.value.keys()
        ]
        if not fitting or self._rng.random() < 0.3:
            return None
        record = self._draw(fitting, is_another=False)
        return {key: copy.deepcopy(value) for key, value in record.items() if key in allowed}

    def _shown_value(self, kind: str, name: Words, within: Words, has_examples: bool) -> Any:
        """Draw a value that was shown under a like name, or None to have one made up."""
        wanted = name - _ANOTHER or name
        fitting = [
            (score + (score == 3 and bool(within & each.parent)) / 2, at, each.value)
            for at, found in enumerate(self._shown)
            for each in found
            if isinstance(each.value, _PYTHON_TYPES[kind])
            and isinstance(each.value, bool) == (kind == "boolean")
            and ((score := likeness(wanted, each)) or kind == "string")
        ]
        best = int(max((score for score, _, _ in fitting), default=0))
        fitting = [each for each in fitting if each[0] >= best]
        fresh = [each for each in fitting if each[2] not in self._chosen]
        fitting = fresh if kind == "string" and (fresh or wanted != name) else fitting
        trust = _TRUST[best] * (0.2 if has_examples and best < 2 else 1)
        if "id" not in name and (wanted != name or ("name" in name and within & _CREATES)):
            trust /= 2  # a new name is as likely to be one that does not exist yet
        if not fitting or self._rng.random() > trust:
            return None
        return self._draw(fitting, wanted != name)

    def _draw(self, fitting: Sequence[tuple[float, int, Any]], is_another: bool) -> Any:
        """Choose a reply, by how late it is and what it shares with this call; then its value."""
        by_reply: dict[int, list[tuple[float, Any]]] = {}
        for score, at, value in fitting:
            by_reply.setdefault(at, []).append((score, value))
        weights, chosen = [], [value for value in self._chosen if isinstance(value, str)]
        for at, values in by_reply.items():
            held = {each.value for each in self._shown[at] if isinstance(each.value, str)}
            shares = [value in held for value in chosen]
            # A replacement is listed beside what it replaces, and not in the record being changed.
            tie = shares[-1] and not all(shares) if is_another and shares else any(shares[:1])
            # What was known at the start stays likely, or one value would crowd out the others.
            lateness = 1 + 4 * 0.7 ** (len(self._shown) - 1 - at) if at else 5
            weights.append(lateness * (200 if tie else 1) * 8 ** max(s for s, _ in values))
        return self._rng.choice(self._rng.choices(list(by_reply.values()), weights)[0])[1]


def _made_up(schema: Mapping[str, Any], kind: str, name: Words, rng: random.Random) -> Any:
    """Return a value from the schema alone: an example, its default, or one of its type."""
    examples = schema.get("examples")
    offered = [*(examples if isinstance(examples, list) else ()), schema.get("default")]
    offered = [each for each in offered if isinstance(each, _PYTHON_TYPES[kind])]
    if kind == "string":
        offered += quoted_in(schema)
    if offered and rng.random() < 0.9:
        return rng.choice(offered)
    if kind == "boolean":
        return rng.random() < 0.5
    if kind == "string":
        form = schema.get("format") or next(iter(sorted(name & _FORMATS.keys())), None)
        return _FORMATS.get(str(form)) or rng.choice(_NAMES)
    number = rng.choice((0, 1, 1, 2, 3, 5, 10, 50))
    low, high = schema.get("minimum", number), schema.get("maximum", max(number, 1e18))
    if isinstance(above := schema.get("exclusiveMinimum"), int | float):
        low = max(low, above + 1)
    return min(max(number, low), high)

"""Translates between an environment's own values and the text that the rest of twingym sees."""

import json
from dataclasses import dataclass
from typing import Any, Protocol, TypeVar

from gymnasium import Space

from ...core.replies import values
from .space_values import describe, from_plain, is_text, to_plain

Value = TypeVar("Value")


class Codec(Protocol[Value]):
    """Writes the values of one space as text, and reads them back. It must be picklable."""

    def encode(self, value: Value) -> str:
        """Return the text for `value`, or raise `TypeError` if it is not of this space."""
        ...

    def decode(self, text: str) -> Value:
        """Return the value that `text` spells, or raise `ValueError` if it spells none."""
        ...


class TextCodec:
    """The default codec, for a space of strings."""

    def encode(self, value: object) -> str:
        if not isinstance(value, str):
            raise TypeError(f"{type(value).__name__} is not a string")
        return str(value)

    def decode(self, text: str) -> str:
        return text


TEXT = TextCodec()


@dataclass(frozen=True)
class SpaceCodec:
    """Writes the values of a Gymnasium space as compact JSON. It also reads Python's spelling."""

    space: Space[Any]
    bounded: bool = True  # false for an environment that does not keep to its own bounds

    def encode(self, value: object) -> str:
        try:
            return as_json(to_plain(self.space, value))
        except (ValueError, LookupError, OverflowError) as error:
            raise TypeError(str(error)) from None

    def decode(self, text: str) -> Any:
        try:
            data = json.loads(text)  # first, since a Box may hold Infinity
        except (ValueError, RecursionError):
            try:
                data = values.decode(text.strip())
            except ValueError:
                raise ValueError(f"expected {describe(self.space)}") from None
        return from_plain(self.space, data, self.bounded)


def as_json(data: Any) -> str:
    """Return plain data as JSON without spaces."""
    return json.dumps(data, separators=(",", ":"), ensure_ascii=False)


def codec_for(space: Space[Any] | None) -> Codec[Any]:
    """Return the codec for a space's values."""
    return TEXT if space is None or is_text(space) else SpaceCodec(space)

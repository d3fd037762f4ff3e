"""Translates between an environment's own values and the text that the rest of twingym sees."""

from typing import Protocol, TypeVar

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

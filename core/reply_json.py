"""Finds the JSON that a model put in its reply."""

import json
import re
from typing import Any

from .nesting import shallow

_STARTS = {
    False: re.compile(r"^(?:```[a-z]*\s*)?(\{)", re.MULTILINE),
    True: re.compile(r"^(?:```[a-z]*\s*)?([\[{])", re.MULTILINE),
}


def json_opening_a_line(text: str, or_list: bool = False) -> Any:
    """The first such object, with or without a code fence. None if it is missing or broken."""
    start = _STARTS[or_list].search(text)
    return _decoded(text, start.start(1)) if start else None


def first_object(text: str) -> dict[str, Any] | None:
    """The object at the first brace, wherever that is."""
    return _decoded(text, text.index("{")) if "{" in text else None


def _decoded(text: str, at: int) -> Any:
    try:  # models leave line breaks in their strings
        return shallow(json.JSONDecoder(strict=False).raw_decode(text, at)[0])
    except (ValueError, RecursionError):
        return None

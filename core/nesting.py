"""JSON from a user or a model, kept shallow enough for any later code to recurse over it."""

import json
from typing import Any

NESTING_LIMIT = 100

_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


def shallow(value: Any) -> Any:
    """`value`, or the error that json itself raises for much deeper text."""
    level = [value]
    for _ in range(NESTING_LIMIT + 1):
        if not (level := [each for each in level if isinstance(each, dict | list)]):
            return value
        level = [inner for each in level for inner in _members(each)]
    raise RecursionError(f"it is nested more than {NESTING_LIMIT} levels deep")


def _members(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def loads(text: str, **options: Any) -> Any:
    """Raises ValueError or RecursionError."""
    return shallow(json.loads(text, **options))


def json_or_text(word: str) -> Any:
    """A value on the command line."""
    try:
        return loads(_PYTHON_WORDS.get(word, word))
    except (ValueError, RecursionError):
        return word

"""Bounds on what one call may cost. Upstream has none."""

import json
import math
from collections.abc import Mapping
from typing import Any

ARGUMENT_CHARACTERS = 50_000
PRECISION = 1000  # also of `decimal_places`, since rounding builds 10 to that power
POWER_DIGITS = 4000
LOGARITHM_CHARACTERS = 400  # mpmath reads numbers from text, with exponents of any length
FOLDER_DEPTH = 50
TREE_SIZE = 2_000_000  # characters of paths and contents
STATE_BYTES = 4_000_000
_ENTRY_SIZE = 100  # so that empty files count too
_COUNTS_OF_DIGITS = {
    "logarithm": "precision",
    "square_root": "precision",
    "round_number": "decimal_places",
}


class PastLimit(Exception):
    """A call is refused, and changes nothing, because of what it would cost."""


def checked_arguments(name: str, arguments: Mapping[str, Any]) -> str:
    """Return the arguments as JSON text, or raise `PastLimit`."""
    try:
        text = json.dumps(dict(arguments), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError):
        raise PastLimit("The arguments must be JSON values, with finite numbers.") from None
    if len(text) > ARGUMENT_CHARACTERS:
        raise PastLimit(f"The arguments pass the limit of {ARGUMENT_CHARACTERS} characters.")
    if (key := _COUNTS_OF_DIGITS.get(name)) and _size(arguments.get(key)) > PRECISION:
        raise PastLimit(f"{key} passes the limit of {PRECISION}.")
    if name == "logarithm" and len(text) > LOGARITHM_CHARACTERS:
        raise PastLimit(f"The arguments pass the limit of {LOGARITHM_CHARACTERS} characters.")
    if name == "power" and _is_huge_power(arguments.get("base"), arguments.get("exponent")):
        raise PastLimit(f"The result passes the limit of {POWER_DIGITS} digits.")
    return text


def _size(value: Any) -> float:
    """The magnitude of a number, or of one written as text, which mpmath would convert."""
    try:
        return abs(float(value))
    except OverflowError:
        return math.inf
    except (TypeError, ValueError):
        return 0


def _is_huge_power(base: Any, exponent: Any) -> bool:
    """Only whole numbers grow without bound: floats overflow at once."""
    if not (isinstance(base, int) and isinstance(exponent, int)) or abs(base) < 2:
        return False
    return exponent > POWER_DIGITS / math.log10(abs(base))


def check_tree(system: Any, prefix: int = 0) -> None:
    """Raise `PastLimit` if walking a file system would cost too much.

    Upstream's `cp` shares subfolders, so a few copies can make a loop or a tree of any size.
    `prefix` is the length of what `find` would put before each path.
    """
    for top in (system.root, system._current_dir):
        left, folders = TREE_SIZE, [(top, prefix, 0)]
        while folders:
            folder, length, depth = folders.pop()
            for name, item in folder.contents.items():
                path = length + len(str(name)) + 1
                left -= _ENTRY_SIZE + path + len(str(getattr(item, "content", "")))
                if hasattr(item, "contents"):
                    folders.append((item, path, depth + 1))
            if left < 0 or depth > FOLDER_DEPTH:
                raise PastLimit("The file system would pass its limit of size or depth.")

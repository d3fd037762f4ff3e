"""Other ways to write a final action. Native decides which of them still win."""

import re
from collections.abc import Callable

_LAST_NUMBER = re.compile(r"(?<![\w.-])(\d{1,15})(?![\w-]|\.\d)(?!.*\d)", re.DOTALL)
_BLOCK = re.compile(r"<(\w+)>.*?</\1>", re.DOTALL)
_LAST_WORD = re.compile(r"(\w+)(\s*(?:</\w+>|[}\]])?\s*)$")


def _reordered(action: str) -> str:
    blocks = [found[0] for found in _BLOCK.finditer(action)]
    return "\n".join(reversed(blocks)) if len(blocks) > 1 else action


VARIATIONS: dict[str, Callable[[str], str]] = {
    "parts in another order": _reordered,
    "a whole number as a decimal": lambda action: _LAST_NUMBER.sub(r"\1.0", action),
    "a number that is one off": lambda action: _LAST_NUMBER.sub(
        lambda n: str(int(n[1]) + 1), action
    ),
    "a second answer": lambda action: _LAST_WORD.sub(r"\1 or 7\2", action, count=1),
}

"""The numbers in a text, and the text without them."""

import re

_NUMBER = re.compile(r"-?\d+(?:\.\d+)?(?:[eE][-+]?\d+)?")


def skeleton(text: str) -> str:
    """Return a text without its numbers."""
    return _NUMBER.sub("#", text.strip())


def numbers_in(text: str) -> list[float]:
    """Return a text's numbers, in order."""
    return [float(each) for each in _NUMBER.findall(text)]

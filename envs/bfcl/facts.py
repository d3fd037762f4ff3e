"""Reads tools' replies and the user's messages, whatever their layout."""

import functools
import json
import math
import re
from collections.abc import Hashable, Iterator
from typing import Any

from ...core.replies.values import decode, unfenced
from ..contract import Facts
from ..tool_lists import without_tools
from ..tools.calls import split_replies
from ..tools.offers import listed_tools

Leaf = tuple[tuple[str | int, ...], Hashable]  # a path into a reply, and the value there

_LONGEST = 400_000  # characters of a reply that is read
_DIGITS = 9  # of a number that is not whole; the rest is the noise of floats
# `logarithm` and `square_root` reply with the repr of an object.
_WRAPPED_NUMBER = re.compile(r"\b(?:mpf|Decimal)\('([-+0-9.eE]{1,1100})'\)")
_ERROR_IN_PROSE = re.compile(r"\W{0,4}\w{0,20}(?:error|exception)\b", re.IGNORECASE)


def parse(reply: str) -> Any:
    """Return the object, list or None that a reply spells, or else its text."""
    text = unfenced(reply)
    if text in ("None", "null"):
        return None
    if text[:1] not in ("{", "[") or len(text) > _LONGEST:
        return text
    # The long-context watch list ends with a stray `...`.
    plain = text.removesuffix("Ellipsis]") + "'Ellipsis']" if text.endswith("Ellipsis]") else text
    try:
        return decode(_WRAPPED_NUMBER.sub(r"\1", text) if text.startswith("{'result'") else plain)
    except ValueError:
        return text


def is_refusal(reply: str) -> bool:
    """Return whether a reply reports an error, in any of upstream's four ways."""
    return "rror" in reply.lower() and _is_error(parse(reply))


def _is_error(value: Any) -> bool:
    if isinstance(value, list) and len(value) == 1:
        return isinstance(value[0], dict | str) and _is_error(value[0])
    if isinstance(value, dict):
        return bool(value.get("error"))
    return isinstance(value, str) and bool(_ERROR_IN_PROSE.match(value))


@functools.lru_cache(maxsize=16)  # a step reads each reply several times, and some are long
def reply_facts(reply: str) -> tuple[bool | None, frozenset[Leaf]]:
    """Return whether a call was accepted and, if so, every value of its reply.

    An error's wording is free. A reply that is neither data nor an error gives None.
    """
    value = parse(reply)
    if _is_error(value):
        return False, frozenset()
    if isinstance(value, str):
        # Python's own spelling of a complex or infinite result, which `decode` does not read.
        is_result = value.startswith("{'result': ") and value.endswith("}")
        return (True, frozenset({((), value)})) if is_result else (None, frozenset())
    return True, frozenset(_leaves(value, ()))


def _leaves(value: Any, path: tuple[str | int, ...]) -> Iterator[Leaf]:
    if isinstance(value, dict):
        yield path, "{}"
        for key, inner in value.items():
            yield from _leaves(inner, (*path, str(key)))
    elif isinstance(value, list | tuple):
        yield path, "[]"
        for index, inner in enumerate(value):
            yield from _leaves(inner, (*path, index))
    elif isinstance(value, bool) or (isinstance(value, float) and not math.isfinite(value)):
        yield path, (json.dumps(value),)  # or True would equal 1, and NaN not itself
    elif isinstance(value, float) and not value.is_integer():
        yield path, float(f"{value:.{_DIGITS}g}")
    else:
        yield path, value


def call_facts(observation: str, count: int) -> Facts:
    """Read the replies to a step of `count` calls. It is accepted if each of them is."""
    read = [reply_facts(reply) for reply in split_replies(observation, count) or [""]]
    if any(accepted is None for accepted, _ in read):
        return Facts()
    if count == 1:
        return Facts(read[0][0], {"reply": read[0][1]} if read[0][0] else {})
    slots: dict[str, Hashable] = {f"reply {n}": leaves for n, (_, leaves) in enumerate(read, 1)}
    return Facts(all(accepted for accepted, _ in read), slots)


def message_facts(observation: str) -> Facts:
    """Read the user's message, apart from case and punctuation, and the tools that it adds."""
    text = observation.strip()
    words = " ".join(re.findall(r"\w+", without_tools(text).casefold()))
    tools = frozenset(tool["name"] for tool in listed_tools(text))
    return Facts(True, {"message": words, "tools": tools}) if words else Facts()

"""What an action asks for. As upstream does, it matches case and anchors only the start."""

import functools
import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

Stack = tuple[str, int]  # an item's name, with spaces, and a count

TEMPLATES = ("craft <count> <item> using <count> <item>, ...", "get <count> <item>", "inventory")

_CRAFT = re.compile(r"craft (.*) using (.*)")
_GET = re.compile(r"get ([0-9]{1,18}) (.*)")
_STACK = re.compile(r"([0-9]{1,18}) (.*)")
_LONGEST_CACHED = 300


class Order(NamedTuple):
    """What an action asks for.

    A `bad_format` is a craft with an input that has no count.
    """

    kind: Literal["get", "craft", "inventory", "bad_format", "other"]
    item: str = ""
    amount: int = 0
    inputs: tuple[Stack, ...] = ()
    text: str = ""  # the part that the reply repeats


def read_action(action: str) -> Order:
    """Return what an action asks for."""
    return _read(action) if len(action) > _LONGEST_CACHED else _read_cached(action)


def _read(action: str) -> Order:
    if match := _GET.match(action):
        return Order("get", match[2].replace("_", " "), int(match[1]), (), match[2])
    if match := _CRAFT.match(action):
        item, amount = _stack(match[1]) or (match[1].replace("_", " "), 1)
        inputs = []
        for part in match[2].split(","):
            if (stack := _stack(part.strip())) is None:
                return Order("bad_format", item, amount, (), part.strip())
            inputs.append(stack)
        return Order("craft", item, amount, tuple(inputs))
    return Order("inventory") if action.startswith("inventory") else Order("other", text=action)


_read_cached = functools.lru_cache(maxsize=8192)(_read)


def _stack(text: str) -> Stack | None:
    match = _STACK.match(text)
    return (match[2].replace("_", " "), int(match[1])) if match else None


def craft_command(item: str, amount: int, inputs: Iterable[Stack]) -> str:
    """Return the action that crafts `amount` of an item from these stacks."""
    return f"craft {amount} {item} using {', '.join(f'{n} {name}' for name, n in inputs)}"

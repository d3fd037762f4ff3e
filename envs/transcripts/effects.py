"""Tells a tool that reads from one that writes, where nothing but its schema is known."""

import functools
import re

from ...core.records import JsonObject
from .values import inside

_READS = frozenset(
    """analyze browse calculate can cat check compare compute convert count describe diff display
    estimate fetch find get grep has info inspect is list log lookup look ls peek query read
    retrieve search show stat status think translate validate verify view""".split()
)
_WRITES = frozenset(
    """add append apply approve archive assign book buy cancel cd charge checkout clear close
    commit connect copy cp create decrement delete deposit disable disconnect drop edit enable
    exchange forward grant increment insert install invite login logout make mark merge mkdir
    modify move mv pay place post publish purchase push put reboot refuel refund register reject
    remove rename replace reply reseat reserve reset resolve restart restore resume return revoke
    rm rmdir save schedule sell send set start stop store submit subscribe suspend toggle touch
    transfer unlock unset update upload upsert withdraw write""".split()
)


def changes_state(name: str, schema: JsonObject | None = None) -> bool | None:
    """Return whether a call of this tool that succeeds is a write, or None if nothing says.

    MCP's `readOnlyHint` decides, and otherwise the first known verb in the tool's name.
    """
    hint = inside(schema, "annotations", "readOnlyHint")
    return not hint if isinstance(hint, bool) else _by_name(name)


@functools.lru_cache(maxsize=4096)
def _by_name(name: str) -> bool | None:
    words = [word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name[:200])]
    if {"and", "or"} & set(words) and _WRITES.intersection(words):
        return True  # get_or_create
    return next((word in _WRITES for word in words if word in _READS or word in _WRITES), None)

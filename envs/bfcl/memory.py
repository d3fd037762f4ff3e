"""What the replies so far settle about later ones, for someone who was told no state."""

import json
from collections.abc import Mapping
from typing import Any

from .effects import WRITES, read_after
from .facts import reply_facts
from .upstream import upstream

_Key = tuple[str, str]  # a tool, and its arguments as JSON text


class Memory:
    """Until the next write to a class, its reads repeat, and they show what the last write did."""

    def __init__(self) -> None:
        self._replies: dict[_Key, str] = {}
        self._promises: dict[_Key, tuple[str, bool]] = {}  # a value, and whether it is there

    def recall(self, name: str, arguments: Mapping[str, Any]) -> str | None:
        """Return the reply that this read has had, if it still holds."""
        return self._replies.get(_key(name, arguments))

    def contradicts(self, name: str, arguments: Mapping[str, Any], reply: str) -> bool:
        """Return whether a reply conflicts with the earlier ones."""
        accepted, leaves = said = reply_facts(reply)
        if (earlier := self.recall(name, arguments)) is not None:
            return reply_facts(earlier) != said
        promise = self._promises.get(_key(name, arguments))
        if promise is None or not accepted:
            return False
        value, is_there = promise
        return is_there != any(value in (leaf, *path[1:]) for path, leaf in leaves)

    def note(self, name: str, arguments: Mapping[str, Any], reply: str) -> None:
        """Take a reply as true."""
        accepted = reply_facts(reply)[0]
        if name not in WRITES:
            self._replies.pop(_key(name, arguments), None)
            if accepted is not None:
                self._replies[_key(name, arguments)] = reply
            return
        owners = upstream().owners  # even a refused write may have had an effect
        for kept in (self._replies, self._promises):
            for key in [key for key in kept if owners.get(key[0]) == owners[name]]:
                del kept[key]
        effect, read = WRITES[name], read_after(name, arguments)
        value = arguments.get(effect.get("shows") or effect.get("hides", ""))
        if accepted and read and isinstance(value, str) and value not in ("{}", "[]"):
            self._promises[_key(*read)] = value, "shows" in effect


def _key(name: str, arguments: Mapping[str, Any]) -> _Key:
    return name, json.dumps(dict(arguments), default=str)

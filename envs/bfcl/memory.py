"""What the replies so far settle about later ones, for someone who was told no state."""

import json
import re
from collections.abc import Mapping
from typing import Any

from .effects import WRITES, read_after
from .facts import reply_facts
from .limits import ARGUMENT_CHARACTERS
from .upstream import upstream

_Key = tuple[str, str]  # a tool, and its arguments as JSON text
_TOKEN = "access_token"
_PLAIN_NAME = re.compile(r"\w[\w.-]*")  # unlike "..", which a folder may be called


class Memory:
    """Until the next write to a class, its reads repeat, and they show what the last write did.

    A thing that was made can be used, until a call that may have undone that.
    """

    def __init__(self) -> None:
        self._replies: dict[_Key, str] = {}
        self._promises: dict[_Key, tuple[str, bool]] = {}  # a value, and whether it is there
        self._made: dict[_Key, Any] = {}  # by a tool and its argument, the token that was used

    def recall(self, name: str, arguments: Mapping[str, Any]) -> str | None:
        """Return the reply that this read has had, if it still holds."""
        return self._replies.get(_key(name, arguments))

    def contradicts(self, name: str, arguments: Mapping[str, Any], reply: str) -> bool:
        """Return whether a reply conflicts with the earlier ones."""
        accepted, leaves = said = reply_facts(reply)
        if (earlier := self.recall(name, arguments)) is not None:
            return reply_facts(earlier) != said
        if accepted is False and self._uses_what_was_made(name, arguments):
            return True
        promise = self._promises.get(_key(name, arguments))
        if promise is None or not accepted:
            return False
        value, is_there = promise
        return is_there != any(value in (leaf, *path[1:]) for path, leaf in leaves)

    def note(self, name: str, arguments: Mapping[str, Any], reply: str) -> None:
        """Take a reply as true."""
        accepted, leaves = reply_facts(reply)
        if name not in WRITES:
            self._replies.pop(_key(name, arguments), None)
            if accepted is not None:
                self._replies[_key(name, arguments)] = reply
            return
        owners = upstream().owners  # even a refused write may have had an effect
        effect, read = WRITES[name], read_after(name, arguments)
        for kept in (self._replies, self._promises, self._made if "undoes" in effect else {}):
            for key in [key for key in kept if owners.get(key[0]) == owners[name]]:
                del kept[key]
        field = effect.get("makes", "")
        made = arguments.get(field, dict(leaves).get((field,)))
        if accepted and isinstance(made, str | int) and _PLAIN_NAME.fullmatch(str(made)):
            for tool, argument in effect.get("finds", {}).items():
                self._made[_key(tool, {argument: made})] = arguments.get(_TOKEN)
        value = arguments.get(effect.get("shows") or effect.get("hides", ""))
        if accepted and read and isinstance(value, str) and value not in ("{}", "[]"):
            self._promises[_key(*read)] = value, "shows" in effect

    def _uses_what_was_made(self, name: str, arguments: Mapping[str, Any]) -> bool:
        if len(_key(name, arguments)[1]) > ARGUMENT_CHARACTERS:
            return False
        keys = (_key(name, {key: value}) for key, value in arguments.items())
        tokens = [self._made[key] for key in keys if key in self._made]
        return any(arguments.get(_TOKEN, token) == token for token in tokens)


def _key(name: str, arguments: Mapping[str, Any]) -> _Key:
    return name, json.dumps(dict(arguments), default=str)

"""A domain's tools: what is said of them, and how a call reaches one."""

import inspect
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.records import JsonObject
from ...core.replies.call_forms import Call
from ..tools.calls import Exchange, Reply, call_templates
from .database import Draft, Refusal

TRANSFERRED = "Transfer successful"

# Upstream checks no argument's type, and shows the agent whatever Python then raises.
_SHOWN_ERRORS = (Refusal, TypeError, ValueError, LookupError, AttributeError, ArithmeticError)


class Tools:
    """A domain's tools, with one method for each.

    The reply to a missing or unknown argument is Python's own, and names the class that defines
    the method. So each domain defines all of its tools, in a class with upstream's name.
    """

    def __init__(self, draft: Draft) -> None:
        self.draft = draft


class Toolkit:
    """The tools of one domain, from their class and the `tools.toml` in the domain's folder."""

    def __init__(self, tools: type[Tools], folder: Path) -> None:
        self._class = tools
        listing = tomllib.loads((folder / "tools.toml").read_text("utf-8"))
        self.policy: str = listing["policy"].strip()
        self.record_forms: str = listing["records"].strip()
        self.entries: dict[str, JsonObject] = dict(sorted(listing["tools"].items()))
        self.schemas = [self._schema(name, listing["parameters"]) for name in self.entries]
        self.templates = call_templates(self.schemas)
        self.writes = frozenset(name for name, each in self.entries.items() if each.get("writes"))
        self._errors = {
            name: re.compile("|".join(map(_pattern, each.get("errors", ()))) or "(?!)", re.I)
            for name, each in self.entries.items()
        }

    def run(self, draft: Draft, call: Call | Exchange) -> Reply:
        """Make one call on a draft. As upstream, an error does not undo earlier edits."""
        if problem := getattr(call, "problem", ""):
            return Reply(f"Error: {problem}", True)
        if call.name not in self.entries:
            return Reply(f"Error: Tool '{call.name[:200]}' not found.", True)
        try:
            result = getattr(self._class(draft), call.name)(**call.arguments)
        except _SHOWN_ERRORS as error:
            return Reply(f"Error: {error}", True)
        return Reply(result if isinstance(result, str) else json.dumps(result))

    def is_listed_error(self, tool: str, message: str) -> bool:
        """Return whether a message is one of those that the rules list for a tool."""
        return tool in self._errors and bool(self._errors[tool].fullmatch(message))

    def _schema(self, name: str, parameters: Mapping[str, JsonObject]) -> dict[str, Any]:
        required = list(inspect.signature(getattr(self._class, name)).parameters)[1:]
        properties = {key: parameters[key] for key in required}
        return {
            "name": name,
            "description": self.entries[name]["about"],
            "parameters": {"type": "object", "properties": properties, "required": required},
        }


def _pattern(error: str) -> str:
    """Match an error whose gaps hold ids or numbers. A gap with no digit may be plain prose."""
    parts = re.split(r"<\w+>", error.rstrip("."))
    return r"[^\s\d]{0,40}\d\S{0,40}".join(map(re.escape, parts))

"""Jinja's sandbox, with short cuts for what a prompt does at every turn of its history."""

from typing import Any

from jinja2.runtime import LoopContext
from jinja2.sandbox import ImmutableSandboxedEnvironment

_DICT_ATTRIBUTES = frozenset(dir(dict))
_LOOP_COUNTERS = frozenset({"first", "last", "index", "index0", "length"})


class Sandbox(ImmutableSandboxedEnvironment):
    """Allows and refuses exactly what its base class does."""

    def getattr(self, obj: Any, attribute: str) -> Any:
        """Return `obj.attribute` for a template, or an undefined value if that is unsafe."""
        kind = type(obj)
        if kind is dict and attribute in obj and attribute not in _DICT_ATTRIBUTES:
            return obj[attribute]
        if kind is LoopContext and attribute in _LOOP_COUNTERS:
            return getattr(obj, attribute)
        return super().getattr(obj, attribute)

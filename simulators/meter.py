"""Counts and limits the model calls of twins that belong to no run."""

import dataclasses
import threading
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..core.records import JsonObject
from ..models.budget import Budget
from ..models.protocol import Reply, Request

if TYPE_CHECKING:
    from ..models.caller import Caller


class Seconds(np.float64):
    """How long a step's calls took. It is a float, except that any two of them are equal.

    A timing is no part of a step's result. Gymnasium's `check_env`, like a user's own tests,
    repeats a step and expects an equal `info`. Vector environments batch it as plain floats.
    """

    def __eq__(self, other: object) -> Any:
        return isinstance(other, Seconds) or super().__eq__(other)

    def __ne__(self, other: object) -> Any:
        return not isinstance(other, Seconds) and super().__ne__(other)

    def __repr__(self) -> str:
        return repr(float(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return Seconds, (float(self),)

    def __deepcopy__(self, memo: Any = None) -> "Seconds":
        return self


@dataclasses.dataclass
class Usage:
    """What one step cost. `cached` says that the cache gave all of its replies."""

    calls: int = 0
    prompt_tokens: int = 0
    completion_tokens: int = 0
    seconds: float = 0.0
    cached: bool = False


class Meter:
    """Takes the place of a run's log of calls. It holds the budget, and keeps no reply."""

    def __init__(
        self,
        callers: Sequence["Caller"],
        calls: int | None,
        tokens: int | None,
        spent: tuple[int, int] = (0, 0),
    ) -> None:
        self._arguments = callers, calls, tokens
        self.budget = Budget(calls, tokens)
        self.budget.calls, self.budget.tokens = spent
        self._current = threading.local()
        for caller in callers:
            caller.log = self  # type: ignore[assignment]

    def __reduce__(self) -> tuple[Any, ...]:
        return Meter, (*self._arguments, (self.budget.calls, self.budget.tokens))

    def start(self) -> Usage:
        """Return a new tally, to which this thread's calls are added from now on."""
        self._current.usage = usage = Usage()
        return usage

    def has(self, key: str) -> bool:
        return False

    def dropped(self, caller: str) -> frozenset[str]:
        return frozenset()

    def fetch(
        self,
        key: str,
        about: JsonObject,
        request: Request,
        cached: Callable[[], Reply | None],
        generate: Callable[[], Reply],
    ) -> Reply:
        """Return the cache's reply, or else a new one if the budget allows it."""
        usage = getattr(self._current, "usage", None) or Usage()
        if reply := cached():
            usage.cached = not usage.calls
            return reply
        with self.budget.reserve(request):
            began, reply = time.monotonic(), Reply("")
            try:
                reply = generate()
            finally:  # a call that fails is paid for too
                self.budget.spend(reply.prompt_tokens + reply.completion_tokens)
                usage.calls, usage.cached = usage.calls + 1, False
                usage.prompt_tokens += reply.prompt_tokens
                usage.completion_tokens += reply.completion_tokens
                usage.seconds += time.monotonic() - began
        return reply

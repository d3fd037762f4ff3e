"""Lets episodes take turns at tools whose state is shared, such as a module's or a server's."""

import threading
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ...core.errors import InputError
from .calls import Exchange, Reply


class SharedState:
    """One state, and the episode whose writes it holds at present."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.holder: object = None


class Turn:
    """One episode's view of a shared state.

    If another episode has used the state since, it is reset and this one's writes are made again.
    """

    def __init__(
        self,
        state: SharedState,
        reset: Callable[[], object],
        call: Callable[[str, Mapping[str, Any]], Reply],
        writes: Collection[str],
    ) -> None:
        self._state, self._reset, self._call, self._writes = state, reset, call, writes
        self._made: list[Exchange] = []

    def call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        with self._state.lock:
            self.take()
            self._state.holder = None  # after a failure, nobody knows what the state is
            reply = self._call(name, arguments)
            self._state.holder = self
            if name in self._writes:
                self._made.append(Exchange(name, arguments, *reply))
            return reply

    def close(self) -> None:
        """Do nothing, since the next episode resets the state."""

    def take(self) -> None:
        """Bring the state to where this episode left it. The caller holds the lock."""
        if self._state.holder is self:
            return
        self._state.holder = None
        self._reset()
        for made in self._made:
            if self._call(made.name, made.arguments) != (made.reply, made.failed):
                raise InputError(
                    f"{made.name} answered differently after a reset, so episodes cannot take "
                    "turns at these tools. Make the reset complete, or pass --concurrency 1."
                )
        self._state.holder = self

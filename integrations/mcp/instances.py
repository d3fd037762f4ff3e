"""Gives each episode a server in its first state. Starts are slow, so there are few of them."""

import contextlib
import shlex
import subprocess
import threading
import weakref
from collections.abc import Callable, Collection, Mapping
from typing import Any

from ...core.errors import InputError, ModelFailure
from ...core.hashing import digest
from ...envs.tools.calls import Reply
from ...envs.tools.env import Instance
from ...envs.tools.sharing import SharedState, Turn
from .config import Server
from .connection import Connection
from .scratch import PLACE, Copy, Template, path_outside

RECONNECT, TOOL = "reconnect", "tool:"


class Running:
    """A connection, with its copy of the template if there is one."""

    def __init__(self, server: Server, template: Template | None, timeout: float) -> None:
        self.copy = copy = Copy(template) if template else None
        try:
            self.connection = Connection(copy.server(server) if copy else server, timeout)
        except BaseException:
            if copy:
                copy.remove()
            raise
        if copy:  # it goes once the server has ended
            self.connection.resources.callback(copy.remove)

    def call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        if not self.copy:
            return self.connection.call(name, arguments)
        if path := path_outside(dict(arguments)):
            return Reply(f"Error: {path} is outside {PLACE}.", True)
        text, failed = self.connection.call(name, self.copy.to_server(dict(arguments)))
        return Reply(self.copy.from_server(text), failed)

    def close(self) -> None:
        self.connection.close()


class Servers:
    """Episodes share one server while they only read. An episode's first write gets it its own.

    Unless it must `restart`, that server is used again once its folder has been refilled.
    """

    def __init__(
        self, start: Callable[[], Running], writes: Collection[str], restart: bool
    ) -> None:
        self._start, self.writes, self._restart = start, writes, restart
        self._lock = threading.RLock()
        self._reader: Running | None = None
        self._idle: list[Running] = []

    def open(self) -> Instance:
        """Return one episode's tools. No server starts until one of them is called."""
        return _Episode(self)

    def reader(self) -> Running:
        """Return the server that episodes share."""
        with self._lock:
            self._reader = self._reader or self._start()
            return self._reader

    def call_shared(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        running = self.reader()
        try:
            return running.call(name, arguments)
        except ModelFailure:
            self._drop(running)
            raise

    def needs_own(self, name: str) -> bool:
        """Return whether an episode needs a server of its own to call this tool."""
        return name in self.writes

    def take(self) -> Running:
        """Return a server in its first state, for one episode alone."""
        with self._lock:
            idle = self._idle.pop() if self._idle else None
        return idle or self._start()

    def give_back(self, running: Running) -> None:
        if self._restart or not running.copy:
            running.close()
            return
        running.copy.refill()
        with self._lock:
            self._idle.append(running)

    def close(self) -> None:
        with self._lock:
            idle, self._idle = self._idle, []
        for running in (*idle, self._reader):
            self._drop(running)

    def _drop(self, running: Running | None) -> None:
        with self._lock:
            self._reader = None if running is self._reader else self._reader
        if running:
            running.close()


class Sessions(Servers):
    """For a server whose state is its session's. Even reads may be remembered, as a twin's are."""

    def needs_own(self, name: str) -> bool:
        return True


class _Episode:
    def __init__(self, servers: Servers) -> None:
        self._servers = servers
        self._own: Running | None = None

    def call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        if self._own is None and not self._servers.needs_own(name):
            return self._servers.call_shared(name, arguments)
        self._own = own = self._own or self._servers.take()
        try:
            return own.call(name, arguments)
        except BaseException:
            self._own = None
            own.close()  # it may still be at work, so it is never used again
            raise

    def close(self) -> None:
        own, self._own = self._own, None
        if own:
            self._servers.give_back(own)


class _Remote(SharedState):
    is_dirty = True  # nobody knows what it holds until the first reset
    was_written = False


# By server: native and a twin may be the same one.
_STATES = weakref.WeakValueDictionary[str, _Remote]()


class OneServer(Servers):
    """For a server with one state, which the user's `reset` restores. Episodes take turns at it."""

    def __init__(
        self, start: Callable[[], Running], writes: Collection[str], server: Server, reset: Any
    ) -> None:
        super().__init__(start, writes, restart=True)
        self._user_reset = reset
        self._state = _STATES.setdefault(digest(server.model_dump(exclude={"name"})), _Remote())

    def open(self) -> Instance:
        return Turn(self._state, self._reset, self._call, self.writes)

    def close(self) -> None:
        with self._state.lock, contextlib.ExitStack() as afterwards:
            afterwards.callback(super().close)
            if self._state.was_written:  # leave the server as a reset leaves it
                self._state.holder = None
                self._reset()

    def _call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        if name in self.writes:
            self._state.is_dirty = self._state.was_written = True
        return self.call_shared(name, arguments)

    def _reset(self) -> None:
        reset = self._user_reset
        if not self._state.is_dirty:
            return
        if isinstance(reset, str) and reset.startswith(TOOL):
            reply = self.call_shared(reset.removeprefix(TOOL), {})
            if reply.failed:
                raise InputError(f"The reset failed, so nothing more is called: {reply.text[:200]}")
        else:
            self._drop(self._reader)  # it may hold the old state in its memory
            reset() if callable(reset) else _run(reset)
        self._state.is_dirty = self._state.was_written = False


def _run(command: Any) -> None:
    """Run the user's reset command, with no shell. It is never shown, since it may hold a key."""
    try:
        parts = shlex.split(command) if isinstance(command, str) else list(map(str, command))
        done = subprocess.run(parts, stdin=subprocess.DEVNULL, capture_output=True, timeout=600)
    except (OSError, ValueError, subprocess.TimeoutExpired) as error:
        cause = getattr(error, "strerror", None) or type(error).__name__
        raise InputError(
            f"Cannot run the reset command ({cause}). Give a command, {RECONNECT} or {TOOL}NAME."
        ) from None
    if done.returncode:
        raise InputError(f"The reset command exited with {done.returncode}. Run it to see why.")

"""WebSockets to an OpenEnv server. An episode that loses its line is replayed on another.

OpenEnv's own client reconnects silently, so that the next step would land in a new session.
"""

import contextlib
import json
import threading
import time
import urllib.parse
from dataclasses import dataclass
from typing import Any

from ...core.errors import InputError, Stopped
from ...core.files import MEGABYTE
from ...core.secrets import bare_address

ATTEMPTS = 5
FIRST_PAUSE = 0.5  # seconds; it doubles with each attempt
MESSAGE_LIMIT = 16 * MEGABYTE

Message = dict[str, Any]


class ServerError(Exception):
    """The remote environment raised an error."""


class _Full(ConnectionError):
    pass


@dataclass(eq=False)
class _Line:
    socket: Any = None
    owner: object = None  # whose episode the server's session is in
    is_busy: bool = True


class _Exchange:
    """This process's lines to one server. Once that is full, episodes take turns on them."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._lines: list[_Line] = []
        self._most: int | None = None

    def claim(self, owner: object) -> _Line:
        with self._changed:
            while True:
                idle = [line for line in self._lines if not line.is_busy]
                own = [line for line in idle if line.owner is owner]
                if not own and len(self._lines) < (self._most or len(self._lines) + 1):
                    self._lines.append(_Line())
                    return self._lines[-1]
                if free := own or idle:
                    free[0].is_busy = True
                    return free[0]
                self._changed.wait()

    def release(self, line: _Line) -> None:
        with self._changed:
            line.is_busy = False
            self._changed.notify_all()

    def drop(self, line: _Line, is_full: bool = False) -> bool:
        """Close a line, and return whether others are left."""
        with self._changed:
            self._lines.remove(line)
            self._most = len(self._lines) if is_full or not self._lines else self._most
            self._changed.notify_all()
            others = bool(self._lines)
        if line.socket:
            line.socket.close()
        return others

    def hang_up(self, owner: object) -> None:
        with self._changed:
            own = [line for line in self._lines if line.owner is owner and not line.is_busy]
            for line in own:
                line.is_busy = True
        for line in own:
            self.drop(line)


_EXCHANGES: dict[str, _Exchange] = {}


class Conversation:
    """The messages of one episode at a time, which can be said again on another line."""

    def __init__(self, address: str, timeout: float) -> None:
        self._address, self._timeout = address, timeout
        self._exchange = _EXCHANGES.setdefault(address, _Exchange())
        self._said: list[tuple[Message, Message]] = []
        self._line: _Line | None = None

    def begin(self, options: Message) -> Message:
        self._said = []
        return self._say({"type": "reset", "data": options})

    def go_on(self, action: Message) -> Message:
        return self._say({"type": "step", "data": action})

    def close(self) -> None:
        self._exchange.hang_up(self)

    def _say(self, message: Message) -> Message:
        from websockets.exceptions import WebSocketException

        failures = 0
        while True:
            line = self._exchange.claim(self)
            try:
                self._take_over(line)
                self._said.append((message, self._ask(line, message)))
            except (OSError, WebSocketException) as error:
                if self._exchange.drop(line, is_full := isinstance(error, _Full)) and is_full:
                    continue
                if (failures := failures + 1) == ATTEMPTS:
                    cause = "it is full" if is_full else type(error).__name__
                    raise Stopped(
                        f"{bare_address(self._address)} does not answer ({cause})."
                    ) from None
                time.sleep(FIRST_PAUSE * 2 ** (failures - 1))
            except BaseException:
                self._exchange.drop(line)  # its session's position is unknown
                raise
            else:
                self._exchange.release(line)
                return self._said[-1][1]

    def _take_over(self, line: _Line) -> None:
        from websockets.sync.client import connect

        if line.socket is None:
            parts = urllib.parse.urlsplit(self._address)
            scheme = "wss" if parts.scheme == "https" else "ws"
            url = parts._replace(scheme=scheme, path=f"{parts.path}/ws").geturl()
            line.socket = connect(url, max_size=MESSAGE_LIMIT).__enter__()
        if line.owner is not self or line is not self._line:
            line.owner, self._line = self, line
            for message, before in self._said:
                if _essence(self._ask(line, message)) != _essence(before):
                    raise InputError(
                        f"{bare_address(self._address)} answered the same seed and actions "
                        "differently. A check needs an environment that honours its reset seed."
                    )

    def _ask(self, line: _Line, message: Message) -> Message:
        from websockets.exceptions import ConnectionClosed

        with contextlib.suppress(ConnectionClosed):  # a full server says so, and then hangs up
            line.socket.send(json.dumps(message))
        try:
            reply = json.loads(line.socket.recv(self._timeout))
            kind, data = reply["type"], dict(reply["data"])
        except (ValueError, LookupError, TypeError, RecursionError):
            raise ConnectionError from None
        if kind == "error" and data.get("code") == "CAPACITY_REACHED":
            raise _Full
        if kind == "error":
            raise ServerError(str(data.get("message"))[:400])
        if not isinstance(data.get("observation"), dict):
            raise ConnectionError
        return {"done": False} | data


def _essence(reply: Message) -> object:
    """Metadata may hold a session's id or the time."""
    return reply["observation"] | {"metadata": None}, reply.get("reward"), reply["done"]

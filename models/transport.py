"""Bounds the time and the size of one HTTP exchange.

The client's own timeout is for each read, so interim replies or a trickle would never meet it.
"""

import contextlib
import functools
import http.client
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

import urllib3.connection

from ..core.files import MEGABYTE
from .refusals import Retry

REPLY_LIMIT = 64 * MEGABYTE
IDLE_SECONDS = 5.0  # after which a gateway may have forgotten a connection in silence

# The deadline of this thread's exchange. A connection outlives an exchange, so it cannot hold one.
_deadline: ContextVar[float] = ContextVar("deadline", default=math.inf)


@contextlib.contextmanager
def within(seconds: float) -> Iterator[None]:
    """Give a request that this thread makes in the block that long, to the end of its reply."""
    token = _deadline.set(time.monotonic() + seconds)
    try:
        yield
    finally:
        _deadline.reset(token)


def read_body(response: urllib3.BaseHTTPResponse) -> bytes:
    """Return a response's unpacked body, and give its connection back."""
    body = bytearray()
    try:
        for chunk in response.stream(2**16):
            body += chunk
            if len(body) > REPLY_LIMIT:
                raise Retry("outage", f"the reply is over {REPLY_LIMIT // MEGABYTE} MB")
    finally:
        response.close()  # which leaves the connection open only if all was read
        response.release_conn()
    return bytes(body)


@functools.cache
def timed(connection: Any) -> Any:
    """Return a subclass of one of urllib3's connections that keeps the deadline of `within`."""
    return type(connection.__name__, (_Timed, connection), {})


def _time_left() -> float:
    left = _deadline.get() - time.monotonic()
    if left <= 0:
        raise Retry("timeout", "no whole reply in the time allowed")
    return left


class _Response(http.client.HTTPResponse):
    def begin(self) -> None:
        """Read the final head. The base class skips status 100, but no other interim reply."""
        super().begin()
        while 102 <= self.status < 200:
            self.headers = None  # type: ignore[assignment]
            super().begin()


class _Timed(urllib3.connection.HTTPConnection):
    _last_read = math.inf
    _parts: list[bytes] | None = None

    @property
    def is_connected(self) -> bool:
        return time.monotonic() - self._last_read < IDLE_SECONDS and super().is_connected

    def request(self, *arguments: Any, **options: Any) -> None:  # type: ignore[override]
        """Send the head and the body at once. Between two writes, all other threads might run."""
        if self.sock is None:
            self.connect()
        self._parts = parts = []
        try:
            super().request(*arguments, **options)
        finally:
            self._parts = None
        assert self.sock
        self.sock.settimeout(_time_left())
        self.send(b"".join(parts))

    def send(self, data: Any) -> None:
        if self._parts is None:
            super().send(data)
        else:
            self._parts.append(data)

    def response_class(self, sock: Any, *arguments: Any, **options: Any) -> Any:  # type: ignore[override]
        response = _Response(sock, *arguments, **options)
        raw: Any = response.fp.raw

        def read_in_time(buffer: Any) -> int:
            sock.settimeout(_time_left())
            size = sock.recv_into(buffer)
            self._last_read = time.monotonic()
            return size

        raw.readinto = read_in_time
        return response

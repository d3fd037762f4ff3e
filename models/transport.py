"""Bounds the time and the size of one HTTP exchange.

The client's own timeout is for each read, so interim replies or a trickle would never meet it.
"""

import contextlib
import math
import time
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any

from ..core.files import MEGABYTE
from .refusals import Retry

REPLY_LIMIT = 64 * MEGABYTE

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


def _watch_connections(request: Any) -> None:
    request.extensions["trace"] = _on_event


def _on_event(name: str, info: dict[str, Any]) -> None:
    if not name.endswith(("connect_tcp.complete", "start_tls.complete")):
        return
    stream = info["return_value"]
    read = stream.read

    def read_in_time(max_bytes: int, timeout: float | None = None) -> bytes:
        left = _deadline.get() - time.monotonic()
        if left <= 0:
            raise Retry("timeout", "no whole reply in the time allowed")
        return read(max_bytes, min(timeout, left) if timeout else timeout)

    stream.read = read_in_time


def _bound_size(response: Any) -> None:
    chunks = response.iter_bytes

    def bounded(*arguments: Any, **options: Any) -> Iterator[bytes]:
        size = 0
        for chunk in chunks(*arguments, **options):
            size += len(chunk)
            if size > REPLY_LIMIT:
                raise Retry("outage", f"the reply is over {REPLY_LIMIT // MEGABYTE} MB")
            yield chunk
        del response.iter_bytes

    response.iter_bytes = bounded


HOOKS = {"request": [_watch_connections], "response": [_bound_size]}

"""Limits on a run's calls and tokens, held even with many calls in flight."""

import contextlib
import json
import threading
from collections.abc import Iterator

from ..core.errors import Stopped
from .protocol import ModelMessage, Request


class Budget:
    """A run's limits. A call starts only if its worst case fits beside those of calls in flight."""

    def __init__(self, calls: int | None = None, tokens: int | None = None) -> None:
        self._call_limit = calls
        self._token_limit = tokens
        self._changed = threading.Condition()
        self.calls = 0
        self.tokens = 0
        self._in_flight: list[int] = []

    def spend(self, tokens: int) -> None:
        """Count one call that cost `tokens`."""
        with self._changed:
            self.calls += 1
            self.tokens += tokens

    @contextlib.contextmanager
    def reserve(self, request: Request) -> Iterator[None]:
        """Hold room for a call's worst case. Call `spend` inside the block with its real cost."""
        # No tokenizer makes more than one token of a byte; 64 allows for the chat template.
        worst = 64 + request.max_tokens
        for message in request.whole_prompt:
            worst += len(message.content.encode(errors="replace")) + 8
            if isinstance(message, ModelMessage) and message.added:
                worst += len(json.dumps(message.added))
        with self._changed:
            while shortfall := self._shortfall(worst):
                if not self._in_flight:
                    raise Stopped(shortfall)
                self._changed.wait()
            self._in_flight.append(worst)
        try:
            yield
        finally:
            with self._changed:
                self._in_flight.remove(worst)
                self._changed.notify_all()

    def _shortfall(self, worst: int) -> str | None:
        if self._call_limit is not None and self.calls + len(self._in_flight) >= self._call_limit:
            return f"The budget of {self._call_limit} calls is spent. Raise --call-budget."
        committed = self.tokens + sum(self._in_flight)
        if self._token_limit is not None and committed + worst > self._token_limit:
            return (
                f"{self.tokens} of {self._token_limit} tokens are spent, and the next call could "
                f"take {worst}. Raise --token-budget."
            )
        return None

"""Finds out whether a server shortened a prompt in silence, as Ollama does past its window.

Only the server's count of prompt tokens shows it. A count that looks too low is put to a test: the
prompt is sent again with words added to its oldest turn, and a server that reads them counts more.
"""

import math
import threading
from collections import OrderedDict
from collections.abc import Callable

from ..core.errors import ModelFailure
from .protocol import Message, estimate_prompt_tokens

PADDING = "Please read on. " * 12
_LEAST_GROWTH = 16  # tokens; PADDING has 36 words
_SMALLEST_PROMPT = 256  # estimated tokens; no window is smaller
_TELLING_COUNT = 128  # a server that gives only smaller counts may be giving a constant
_FALSE_ALARMS = 8  # after which a server that has never shortened a prompt is trusted
_REMEMBERED = 4096  # prompts

# Sends messages, and returns the server's count of their tokens.
Counter = Callable[[tuple[Message, ...]], int]


class ShorteningWatch:
    """Watches one model's token counts. Threads may share it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._earlier: OrderedDict[int, tuple[int, int]] = OrderedDict()
        self._plausible_counts: set[int] = set()
        self._lowest_ratio: float | None = None  # of counts to estimates, among whole prompts
        self._shortened_at = math.inf  # the smallest estimate of a prompt that was shortened
        self._false_alarms = 0

    def require_whole(self, messages: tuple[Message, ...], counted: int, count: Counter) -> None:
        """Raise `ModelFailure` if the server, which `counted` tokens, left any message out."""
        estimate = estimate_prompt_tokens(messages)
        if counted <= 0:
            return
        if self._is_suspect(messages, estimate, counted):
            if self._is_shortened(messages, counted, count):
                self._shortened_at = min(self._shortened_at, estimate)
                raise ModelFailure(
                    "context_overflow",
                    f"the server shortened a prompt of about {estimate:,} tokens to {counted:,}; "
                    "give it a larger context window",
                )
            self._false_alarms += 1
        self._remember(messages, estimate, counted)

    def _is_suspect(self, messages: tuple[Message, ...], estimate: int, counted: int) -> bool:
        if self._shortened_at < math.inf:
            is_as_long = estimate > 0.8 * self._shortened_at
            return is_as_long or self._looks_low(messages, estimate, counted)
        is_telling = counted >= _TELLING_COUNT or len(self._plausible_counts) > 1
        if not is_telling or self._false_alarms >= _FALSE_ALARMS:
            return False
        return self._looks_low(messages, estimate, counted)

    def _looks_low(self, messages: tuple[Message, ...], estimate: int, counted: int) -> bool:
        if estimate < _SMALLEST_PROMPT:
            return False
        ratio = self._lowest_ratio or 1.0
        if counted < 0.8 * ratio * estimate:
            return True
        # A server that cuts by tokens stops at its window, which is usually a power of two.
        window = 2 ** math.ceil(math.log2(counted))
        if window >= 1024 and window - counted <= 1:
            return True
        # The same episode's last prompt was shorter by a turn, so the count must have grown.
        with self._lock:
            before = self._earlier.get(_episode_key(messages[:-2])) if len(messages) > 2 else None
        if before is None:
            return False
        added, growth = estimate - before[0], counted - before[1]
        return added >= 10 and growth < 0.4 * ratio * added

    def _is_shortened(self, messages: tuple[Message, ...], counted: int, count: Counter) -> bool:
        padded = count(_padded(messages))
        if padded <= 0 or padded - counted >= _LEAST_GROWTH:
            return False
        if self._shortened_at < math.inf:
            return True
        short = (Message("user", "Reply with OK."),)
        if count(_padded(short)) - count(short) >= _LEAST_GROWTH:
            return True
        self._false_alarms = _FALSE_ALARMS  # its counts do not follow its prompts at all
        return False

    def _remember(self, messages: tuple[Message, ...], estimate: int, counted: int) -> None:
        with self._lock:
            if 0.5 < counted / estimate < 2 and len(self._plausible_counts) < 2:
                self._plausible_counts.add(counted)
            if estimate >= _SMALLEST_PROMPT:
                self._lowest_ratio = min(self._lowest_ratio or math.inf, counted / estimate)
            self._earlier[_episode_key(messages)] = estimate, counted
            if len(self._earlier) > _REMEMBERED:
                self._earlier.popitem(last=False)


def _episode_key(messages: tuple[Message, ...]) -> int:
    """Name a prompt, without any advice at its end that later prompts leave out."""
    return hash((messages[:-1], messages[-1].content[:200]))


def _padded(messages: tuple[Message, ...]) -> tuple[Message, ...]:
    """Lengthen the oldest message after the system's, which a server would drop first."""
    at = next((n for n, each in enumerate(messages) if each.role != "system"), 0)
    longer = Message(messages[at].role, PADDING + messages[at].content)
    return (*messages[:at], longer, *messages[at + 1 :])

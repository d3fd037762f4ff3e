"""What twingym asks of a language model."""

import functools
import json
import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

# Nats for each token between a sampler and the trainer, above which their weights must differ.
GROSS_GAP = 0.5


class Message(NamedTuple):
    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Request:
    """`seed` is set whenever `temperature` is above zero.

    A model may stop, with `finish="length"`, once `is_enough` holds for its answer so far.
    With `tools`, which are function schemas, calls are `<tool_call>` text in the reply and in
    earlier messages, and each result is a message with the role `tool`.
    """

    messages: tuple[Message, ...]
    temperature: float = 0.0
    max_tokens: int = 1024
    seed: int | None = None
    extra: Mapping[str, Any] = field(default_factory=dict)
    is_enough: Callable[[str], bool] = field(default=lambda _: False, compare=False, repr=False)
    tools: tuple[Mapping[str, Any], ...] = ()

    @property
    def whole_prompt(self) -> tuple[Message, ...]:
        """The messages after the tools, for keys, logs and budgets."""
        return (Message("tools", json.dumps(self.tools)),) * bool(self.tools) + self.messages


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's reply. `finish` is `length` if the model was cut off.

    Reasoning that is left in `text` is moved to `reasoning` before any role reads it. `added` holds
    the further fields of a server's message, such as a signature, which go back to that server.
    """

    text: str
    reasoning: str = ""
    finish: Literal["stop", "length"] = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    added: Mapping[str, Any] = field(default_factory=dict, hash=False)


@runtime_checkable
class Model(Protocol):
    """Synchronous and thread-safe. `name` identifies it in caches and reports.

    A model whose weights can change also has a `version` string, which joins the cache key.
    """

    name: str

    def generate(self, request: Request) -> Reply:
        """Raise `ModelFailure` if this one call fails for good."""
        ...


class TokenRequest(NamedTuple):
    """What a trainer asks of a sampler, in token ids, because text does not round-trip.

    Sampling is from the whole distribution at `temperature`: no top-p, top-k or penalty.
    """

    prompt: tuple[int, ...]
    max_tokens: int
    temperature: float
    seed: int


class Sample(NamedTuple):
    """`ended` says whether the last token is an end token.

    `log_probs` are at the request's temperature, or at 1 if that is zero.
    """

    tokens: tuple[int, ...]
    log_probs: tuple[float, ...]
    ended: bool


class FieldRefused(Exception):
    """The server rejects the request's `temperature` or `seed`, so the caller leaves it out."""

    def __init__(self, field: str) -> None:
        super().__init__(field)
        self.field = field


class ModelMessage(Message):
    """An earlier reply in a prompt. It equals a plain `Message`, and carries `Reply.added`."""

    added: Mapping[str, Any]


def said_by_model(text: str, reply: Reply) -> Message:
    """Return the message that stands for `reply` in later prompts. `text` is what is kept of it."""
    message = ModelMessage("assistant", text or "(nothing)")
    message.added = reply.added
    return message


def is_stuck(text: str) -> bool:
    """Whether a reply has fallen into a loop, so that its end is not worth waiting for.

    It must end in at least five copies of one piece, which cover at least 300 characters.
    """
    tail, at = text[-30:], len(text) - 30
    while at > 0 and (at := text.rfind(tail, max(0, len(text) - 2000), at + 29)) >= 0:
        period = len(text) - 30 - at
        span = max(4 * period, 300)
        if len(text) >= span + period and text[-span:] == text[-span - period : -period]:
            return True
    return False


_PIECE = re.compile(r"[A-Za-z]{1,7}| ?\d|[^A-Za-z\d ]")


def estimate_tokens(text: str) -> int:
    """A tokenizer-free guess: one token for each short word, digit and sign."""
    return len(_PIECE.findall(text))


# An episode's prompts repeat all but their ends.
_message_tokens = functools.lru_cache(maxsize=4096)(estimate_tokens)


def estimate_prompt_tokens(messages: tuple[Message, ...]) -> int:
    """Guess a prompt's tokens, with five for each message's share of the chat template."""
    return sum(_message_tokens(message.content) + 5 for message in messages)

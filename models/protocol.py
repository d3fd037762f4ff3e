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
    """One turn of a chat.

    Attributes:
        role: `system`, `user`, `assistant`, or `tool` for the result of a tool call.
        content: The turn's text.

    Example:
        ```python
        Message("user", "go to desk 1")
        ```
    """

    role: str
    content: str


@dataclass(frozen=True, slots=True)
class Request:
    """What a model is asked in one call.

    Attributes:
        messages: The chat so far.
        temperature: How freely to sample. At zero the model should take its likeliest reply.
        max_tokens: The most tokens that the reply may have.
        seed: The seed for sampling. It is set whenever `temperature` is above zero.
        extra: Further request fields from the role's settings, such as `top_p`.
        is_enough: Says whether an unfinished answer can already be acted on. A model may stop,
            with `finish="length"`, once it holds.
        tools: The schemas of the functions on offer. With them, calls are `<tool_call>` text in
            the reply and in earlier messages, and each result is a message with the role `tool`.

    Example:
        ```python
        reply = model.generate(Request((Message("user", "Say hello."),), max_tokens=20))
        ```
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
        if not self.tools:
            return self.messages
        return Message("tools", json.dumps(self.tools)), *self.messages


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's reply.

    Attributes:
        text: The answer. Reasoning that is left in it is moved to `reasoning` before any role
            reads it.
        reasoning: What the model thought before it answered.
        finish: `stop`, or `length` if the model was cut off.
        prompt_tokens: The tokens that it read, which count toward usage and budgets.
        completion_tokens: The tokens that it wrote, with its reasoning.
        added: The further fields of a server's message, such as a signature, which go back to that
            server in later prompts.

    Example:
        ```python
        Reply("Nothing happens.", prompt_tokens=120, completion_tokens=4)
        ```
    """

    text: str
    reasoning: str = ""
    finish: Literal["stop", "length"] = "stop"
    prompt_tokens: int = 0
    completion_tokens: int = 0
    added: Mapping[str, Any] = field(default_factory=dict, hash=False)


@runtime_checkable
class Model(Protocol):
    """A language model. Any object with these members can play any role.

    Attributes:
        name: Identifies the model in caches and reports. A model whose weights can change also
            has a `version` string, which joins the cache key.

    Example:
        ```python
        class Lazy:
            name = "lazy"

            def generate(self, request):
                return Reply("Nothing happens.")


        check("ALFWorld", simulator=Lazy())
        ```
    """

    name: str

    def generate(self, request: Request) -> Reply:
        """Answer one request. Several threads may call this at once.

        Args:
            request: The chat so far, and how to continue it.

        Returns:
            The reply, which may have been cut off.

        Raises:
            ModelFailure: This one call failed for good.
        """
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
    """The tokens that a sampler drew. `ended` says whether the last token is an end token.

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


def encodable(text: str) -> str:
    """Replace the lone surrogates that model text may hold, which UTF-8 cannot encode."""
    return text.encode(errors="replace").decode()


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

"""What differs between transformers chat models: template, end tokens, window and cache."""

import inspect
from collections.abc import Mapping, Sequence
from typing import Any

import jinja2

from ..core.errors import InputError
from .protocol import Message, encodable


def render_chat(
    tokenizer: Any,
    name: str,
    messages: Sequence[Message],
    options: Mapping[str, Any],
    tools: Sequence[Mapping[str, Any]] = (),
) -> str:
    """Return a chat's text, ready for the assistant's turn. `name` is the model's, for errors."""
    if not tokenizer.chat_template:
        raise InputError(f"{name} has no chat template. Use an instruction-tuned model.")
    if tools and "tools" not in str(tokenizer.chat_template):
        raise InputError(f"{name}'s chat template has no tools. Use --tool-format text.")

    def render(messages: Sequence[Message]) -> str:
        text = tokenizer.apply_chat_template(
            [message._asdict() for message in messages],
            tools=[{"type": "function", "function": tool} for tool in tools] or None,
            add_generation_prompt=True,
            tokenize=False,
            **options,
        )
        return encodable(text)

    try:
        return render(messages)
    except jinja2.TemplateError as error:
        if len(messages) < 2 or messages[0].role != "system":
            raise InputError(f"{name}'s chat template refused the prompt: {error}") from None
    # Some templates have no system role.
    merged = Message("user", f"{messages[0].content}\n\n{messages[1].content}")
    return render((merged, *messages[2:]))


def end_tokens(model: Any, tokenizer: Any) -> set[int]:
    """Return the ids of all tokens that end a reply."""
    ends = model.generation_config.eos_token_id
    ends = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
    return {token for token in ends if token is not None}


def context_window(model: Any) -> int:
    """Return the most tokens that the model reads, or a huge number if it states none."""
    return getattr(model.config.get_text_config(), "max_position_embeddings", None) or 1 << 30


def cache_argument(model: Any) -> str:
    """Return the name of the model's cache argument, which transformers 5 changed midway."""
    return "cache" if "cache" in inspect.signature(model.forward).parameters else "past_key_values"

"""Between the chat API's tool calls and the `<tool_call>` text that twingym stores.

Keeping one text form lets prompts, caches and logs treat both styles alike.
"""

import itertools
import json
from collections.abc import Sequence
from typing import Any

from ..core.nesting import loads
from .protocol import Message


def calls_as_text(calls: Sequence[dict[str, Any]]) -> str:
    """Arguments stay as the model wrote them, so that broken JSON is still broken."""
    blocks = []
    for call in calls:
        name, arguments = call["function"]["name"], call["function"].get("arguments") or "{}"
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        blocks.append(
            f'<tool_call>{{"name": {json.dumps(name)}, "arguments": {written}}}</tool_call>'
        )
    return "\n".join(blocks)


def as_api_messages(messages: Sequence[Message]) -> list[dict[str, Any]]:
    """Calls and the `tool` messages after them are paired by order. Any that do not pair up are
    sent as plain text, which every server accepts."""
    converted: list[dict[str, Any]] = []
    for role, group in itertools.groupby(messages, lambda message: message.role):
        texts = [message.content.encode(errors="replace").decode() for message in group]
        if role != "tool":
            converted += [{"role": role, "content": text} for text in texts]
            continue
        prose, calls = _split_calls(converted[-1]["content"])
        if len(calls) != len(texts):
            converted.append({"role": "user", "content": "\n".join(texts)})
            continue
        ids = [f"c{len(converted):04d}{n:04d}" for n in range(len(calls))]  # Mistral wants nine
        converted[-1] |= {
            "content": prose,
            "tool_calls": [
                {"id": name, "type": "function", "function": call}
                for name, call in zip(ids, calls, strict=True)
            ],
        }
        converted += [
            {"role": "tool", "tool_call_id": name, "content": text}
            for name, text in zip(ids, texts, strict=True)
        ]
    return converted


def _split_calls(text: str) -> tuple[str, list[dict[str, str]]]:
    prose, *blocks = text.split("<tool_call>")
    try:
        calls = [loads(block.partition("</tool_call>")[0]) for block in blocks]
        return prose.strip(), [
            {"name": str(call["name"]), "arguments": json.dumps(call["arguments"])}
            for call in calls
        ]
    except (ValueError, LookupError, TypeError, RecursionError):
        return text, []

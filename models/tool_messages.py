"""Between the chat API's messages and the text that twingym stores, with calls as `<tool_call>`.

Keeping one text form lets prompts, caches and logs treat both styles alike. What else a server
adds to its message, such as a signature, travels beside the text and goes back with it.
"""

import json
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from ..core.records import JsonObject
from ..core.replies.calls import CLOSE, OPEN, read_calls
from .protocol import Message, ModelMessage, encodable

_CALL_FIELDS = ("type", "function")


def calls_as_text(calls: Sequence[JsonObject]) -> str:
    """Write the API's calls as text. Broken arguments stay as the model wrote them."""
    blocks = []
    for call in calls:
        name, arguments = call["function"]["name"], call["function"].get("arguments") or "{}"
        written = arguments if isinstance(arguments, str) else json.dumps(arguments)
        blocks.append(f'{OPEN}{{"name": {json.dumps(name)}, "arguments": {written}}}{CLOSE}')
    return "\n".join(blocks)


def added_fields(message: Mapping[str, Any]) -> JsonObject:
    """Return what a server's message holds beside its text and its calls' names and arguments."""
    added = _without(message, ("role", "content", "tool_calls"))
    if isinstance(message.get("content"), list):
        parts = [part for part in message["content"] if part.get("type", "text") != "text"]
        if parts:
            added["content"] = parts
    if calls := message.get("tool_calls"):
        added["tool_calls"] = [_added_to_call(call) for call in calls]
    return added


def _added_to_call(call: Mapping[str, Any]) -> JsonObject:
    inner = _without(call["function"], ("name", "arguments"))
    return _without(call, _CALL_FIELDS) | ({"function": inner} if inner else {})


def _without(fields: Mapping[str, Any], names: Collection[str]) -> JsonObject:
    return {k: v for k, v in fields.items() if k not in names and v not in (None, [], {})}


def returned_names(messages: Sequence[Message]) -> set[str]:
    """Return the names of the server's own fields that go back to it with `messages`."""
    names: set[str] = set()
    for added in map(_added, messages):
        names.update(added, *added.get("tool_calls", ()))
    return names - {"tool_calls", "id"}


def as_api_messages(
    messages: Sequence[Message], unwanted: Collection[str] = ()
) -> list[JsonObject]:
    """Convert messages for the API, leaving out the server's own fields that are `unwanted`.

    Calls and the `tool` messages after them are paired by order. Any that do not pair up are sent
    as plain text, which every server accepts.
    """
    converted: list[JsonObject] = []
    turns: list[tuple[Message, list[str]]] = []
    for message in messages:
        if message.role != "tool":
            turns.append((message, []))
        elif turns:
            turns[-1][1].append(encodable(message.content))
    for turn, results in turns:
        if results or isinstance(turn, ModelMessage):
            converted += _turn(turn, results, len(converted), unwanted)
        else:
            converted.append({"role": turn.role, "content": encodable(turn.content)})
    return converted


def _turn(
    turn: Message, results: list[str], place: int, unwanted: Collection[str]
) -> list[JsonObject]:
    """One message, and the results of its calls."""
    text, added = encodable(turn.content), _without(_added(turn), unwanted)
    added_to_calls, parts = added.pop("tool_calls", []), added.pop("content", None)
    calls = read_calls(text) if results and OPEN in text else []
    is_paired = bool(calls) and len(calls) == len(results) and not any(c.problem for c in calls)
    prose = text.partition(OPEN)[0].strip() if is_paired else text
    content = [*parts, {"type": "text", "text": prose}] if parts else prose
    message = {"role": turn.role, "content": content} | added
    if not is_paired:
        return [message, {"role": "user", "content": "\n".join(results)}] if results else [message]
    if len(added_to_calls) != len(calls):
        added_to_calls = [{}] * len(calls)
    sent = []
    for number, (call, own) in enumerate(zip(calls, added_to_calls, strict=True)):
        own = _without(own, unwanted)
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        function |= own.get("function", {})
        name = own.get("id") or f"c{place + 1:04d}{number:04d}"  # Mistral wants nine characters
        sent.append(own | {"id": name, "type": "function", "function": function})
    answers = [
        {"role": "tool", "tool_call_id": call["id"], "content": result}
        for call, result in zip(sent, results, strict=True)
    ]
    return [message | {"tool_calls": sent}, *answers]


def _added(message: Message) -> Mapping[str, Any]:
    return message.added if isinstance(message, ModelMessage) else {}

"""Actions as tool calls.

An action is one call, as the JSON text of `name` and `arguments`. A model's turn in any family's
syntax is read as well. A turn with several calls is one step: they run in order, and each reply
gets a `<tool_response>` block. Text with no call in it is a message.
"""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.replies.call_forms import MOST_CALLS, Call, api_name, as_call
from ...core.replies.calls import read_calls
from ..refusals import is_error_reply

Schema = Mapping[str, Any]  # a tool's `name`, `description` and `parameters`

MESSAGE, BROKEN, SEVERAL = "message", "broken call", "several calls"


class Reply(NamedTuple):
    """What a tool answered, and whether that is an error."""

    text: str
    failed: bool = False


class Exchange(NamedTuple):
    """One call with its reply."""

    name: str
    arguments: Mapping[str, Any]
    reply: str = ""
    failed: bool = False


def as_reply(text: str, failed: bool = False) -> Reply:
    """Return a tool's result as a reply, whose text alone shows whether it is an error.

    Many tools return their errors, as `Error: ...` or `{"error": ...}`, and raise nothing.
    """
    says_so = is_error_reply(text)
    is_marked = says_so and text[:5].lower() == "error"
    return Reply(f"Error: {text}" if failed and not is_marked else text, failed or says_so)


def write_action(name: str, arguments: Mapping[str, Any]) -> str:
    """Return the action that makes one call."""
    return json.dumps({"name": name, "arguments": dict(arguments)}, ensure_ascii=False)


def calls_in(action: str, tools: Iterable[Schema] = ()) -> list[Call]:
    """Return the calls in an action, in order, or none if it is a message.

    A call that cannot be read has a `problem`. `tools` give the types of arguments that a model
    wrote as bare text, and the names that an API respelled.
    """
    tools = tuple(tools)
    calls = _as_written(action) or read_calls(action, tools)
    names = {tool["name"] for tool in tools}
    spelled = {api_name(name): name for name in sorted(names)}
    return [
        call if call.name in names else call._replace(name=spelled.get(call.name, call.name))
        for call in calls
    ]


def _as_written(action: str) -> list[Call]:
    """Read what `write_action` and `action_for` wrote. A model's marks in its strings are text."""
    try:
        value = json.loads(action)
    except (ValueError, RecursionError):
        return []
    items = value if isinstance(value, list) else [value]
    if all(isinstance(item, dict) and item.keys() == {"name", "arguments"} for item in items):
        return [as_call(item, json.dumps(item, ensure_ascii=False)) for item in items[:MOST_CALLS]]
    return []


def only_call(action: str, tools: Iterable[Schema] = ()) -> Call | None:
    """Return an action's call if it is exactly one, and well formed."""
    calls = calls_in(action, tools)
    return calls[0] if len(calls) == 1 and not calls[0].problem else None


def verb(action: str, tools: Iterable[Schema] = ()) -> str:
    """Return the tool that an action calls, or else `MESSAGE`, `BROKEN` or `SEVERAL`."""
    calls = calls_in(action, tools)
    if any(call.problem for call in calls):
        return BROKEN
    names = {call.name for call in calls}
    return SEVERAL if len(names) > 1 else next(iter(names), MESSAGE)


def action_for(turn: str, tools: Iterable[Schema] = ()) -> str:
    """Return the action for a model's turn: its call, or a JSON list if it made several.

    A message, or a turn with a broken call, stays as it is for the environment to answer.
    """
    calls = calls_in(turn, tools)
    if not calls or any(call.problem for call in calls):
        return turn
    actions = [write_action(call.name, call.arguments) for call in calls]
    return actions[0] if len(actions) == 1 else f"[{', '.join(actions)}]"


def join_replies(replies: Sequence[str]) -> str:
    """Return the observation for the replies to one action. A single reply is unchanged."""
    if len(replies) == 1:
        return replies[0]
    return "\n".join(f"<tool_response>\n{reply}\n</tool_response>" for reply in replies)


def split_replies(observation: str, count: int) -> list[str] | None:
    """Undo `join_replies`. None if the observation does not hold `count` replies."""
    if count == 1:
        return [observation]
    inner = observation.strip().removeprefix("<tool_response>").removesuffix("</tool_response>")
    replies = inner.split("</tool_response>\n<tool_response>")
    is_joined = len(replies) == count
    return [each.removeprefix("\n").removesuffix("\n") for each in replies] if is_joined else None


def call_templates(tools: Iterable[Schema]) -> tuple[str, ...]:
    """Return a list of admissible actions: each tool's call, with a gap for what it requires."""
    return tuple(
        write_action(tool["name"], dict.fromkeys(tool["parameters"].get("required", ()), "..."))
        for tool in tools
    )

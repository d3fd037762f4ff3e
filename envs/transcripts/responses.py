"""OpenAI's Responses API: a request's items, or a rollout of NeMo Gym."""

from collections.abc import Iterator

from ...core.records import JsonObject
from .chat import add_messages, labelled
from .record import USER, Builder
from .values import inside, objects, text_of, tool_name

_CALLS = ("function_call", "custom_tool_call", "mcp_call")
_RESULTS = ("function_call_output", "custom_tool_call_output")


def is_item(record: JsonObject) -> bool:
    return record.get("type") in (*_CALLS, *_RESULTS, "reasoning")


def is_responses(record: JsonObject) -> bool:
    request = record.get("responses_create_params") or record
    items = inside(request, "input")
    if isinstance(items, list):
        return all(isinstance(item, dict) for item in items)
    return isinstance(items, str) and (request is not record or "model" in record)


def read_responses(record: JsonObject) -> Iterator[Builder]:
    request = record.get("responses_create_params") or record
    episode = labelled("Responses", record)
    episode.instruct(text_of(request.get("instructions")))
    episode.offer(objects(request.get("tools"), "tools"))
    items = request["input"]
    if isinstance(items, str):
        episode.say(USER, items)
        items = []
    output = inside(record, "response", "output") or record.get("output")
    items = objects(items, "input") + objects(output if isinstance(output, list) else [], "output")
    is_calling = False
    for position, item in enumerate(items):
        kind = item.get("type")
        if kind in _CALLS:
            if not is_calling:
                episode.next_turn(_ids_of_turn(items, position))
            _add_call(episode, item)
        elif kind in _RESULTS:
            episode.answer(text_of(item.get("output")), item.get("call_id"))
        elif "role" in item:
            add_messages(episode, [item])
        is_calling = kind in _CALLS or (is_calling and kind == "reasoning")
    yield episode


def _ids_of_turn(items: list[JsonObject], first: int) -> Iterator[object]:
    for position in range(first, len(items)):
        if items[position].get("type") not in _CALLS:
            return
        yield items[position].get("call_id")


def _add_call(episode: Builder, item: JsonObject) -> None:
    is_hosted = item["type"] == "mcp_call"  # the server ran it, and the result is in the same item
    call_id = item.get("id" if is_hosted else "call_id")
    episode.call(tool_name(item.get("name")), item.get("arguments", item.get("input")), call_id)
    result = item.get("error") or item.get("output")
    if is_hosted and result is not None:
        episode.answer(text_of(result), call_id, bool(item.get("error")))

"""Harbor's Agent Trajectory Interchange Format."""

import json
import re
from collections.abc import Iterator

from ...core.records import JsonObject
from .chat import tagged
from .record import AGENT, USER, Builder
from .values import decoded, inside, objects, text_of, tool_name

_REASONING = ("analysis", "plan", "state_analysis", "explanation")  # in Terminus's messages


def is_atif(record: JsonObject) -> bool:
    return str(record.get("schema_version")).startswith("ATIF")


def read_atif(record: JsonObject) -> Iterator[Builder]:
    """A trajectory, and then those of its sub-agents. Files that it refers to are not opened."""
    episode = Builder("ATIF", record.get("session_id"))
    episode.offer(objects(inside(record, "agent", "tool_definitions"), "tool_definitions"))
    for step in objects(record.get("steps"), "steps"):
        if not step.get("is_copied_context"):
            _add_step(episode, step)
    yield episode
    for inner in objects(record.get("subagent_trajectories"), "subagent_trajectories"):
        yield from read_atif(inner | {"session_id": inner.get("session_id") or episode.task})


def _add_step(episode: Builder, step: JsonObject) -> None:
    source, message = step.get("source"), text_of(step.get("message"))
    calls = objects(step.get("tool_calls"), "tool_calls")
    results = objects(inside(step, "observation", "results"), "observation.results")
    episode.abandon()  # a step holds all the results of its own calls
    if source == "agent":
        message = "".join(text for tag, text in tagged(message) if tag != "think")
        if results and not calls:
            episode.act(_without_reasoning(message))
            episode.answer("\n".join(text_of(result.get("content")) for result in results))
            return
        episode.say(AGENT, message)
    elif source == "user":
        episode.say(USER, message)
    elif len(episode.marks) == 1:
        episode.instruct(message)
    named = [(tool_name(call.get("function_name")), call) for call in calls]
    if len(calls) > 1 and len(results) == 1 and results[0].get("source_call_id") is None:
        # One screen answers several keystrokes, so they are one action.
        listed = [{"name": name, "arguments": call.get("arguments")} for name, call in named]
        episode.act(json.dumps(listed, ensure_ascii=False))
    else:
        for name, call in named:
            episode.call(name, call.get("arguments"), call.get("tool_call_id"))
    for result in results:
        episode.answer(text_of(result.get("content")), result.get("source_call_id"))


def _without_reasoning(message: str) -> str:
    fields = decoded(message)
    if isinstance(fields, dict):
        kept = {key: value for key, value in fields.items() if key not in _REASONING}
        return json.dumps(kept, ensure_ascii=False)
    # Terminus's XML, or mini-swe-agent's thought before a block of code.
    for opening, closing in (("<commands>", "</commands>"), ("```", "```")):
        inner, closed, _ = message.partition(opening)[2].rpartition(closing)
        if closed:
            return re.sub(r"\A(?:\w*bash\w*|sh)\n", "", inner).strip()
    return message.strip()

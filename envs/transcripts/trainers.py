"""Rollouts as the trainers verifiers and verl write them."""

from collections.abc import Iterator
from typing import Any

from ...core.records import JsonObject
from .chat import add_messages, add_written_calls, labelled, tagged
from .record import AGENT, USER, Builder
from .values import Broken, decoded, inside, number, objects


def is_verifiers(record: JsonObject) -> bool:
    return isinstance(record.get("traces"), list) or {"nodes", "task"} <= record.keys()


def read_verifiers(record: JsonObject) -> Iterator[Builder]:
    """An episode of `traces.jsonl`. Each trace is a tree, and each of its branches an episode."""
    for trace in objects(record.get("traces", [record]), "traces"):
        task = inside(trace, "task", "key") or inside(record, "task", "key")
        nodes = objects(trace.get("nodes"), "nodes")
        for branch in _branches(nodes):
            episode = Builder("verifiers", task, _weighted(trace))
            for holder in (trace, *branch):
                episode.offer(objects(holder.get("tools"), "tools"))
            add_messages(episode, objects([node.get("message") for node in branch], "nodes"))
            yield episode


def _branches(nodes: list[JsonObject]) -> Iterator[list[JsonObject]]:
    """Each path from a root, but for those whose results are all on a longer one."""
    for at, node in enumerate(nodes):
        if (parent := node.get("parent")) is not None and parent not in range(at):
            raise Broken(f"the parent of node {at} is not an earlier node")
    paths = []
    for leaf in sorted(set(range(len(nodes))) - {node.get("parent") for node in nodes}):
        path = [leaf]
        while (parent := nodes[path[-1]].get("parent")) is not None:
            path.append(int(parent))
        paths.append(path[::-1])
    results = {at for at, node in enumerate(nodes) if inside(node, "message", "role") == "tool"}
    paths.sort(key=lambda path: (-len(results.intersection(path)), -len(path)))
    for position, path in enumerate(paths):
        if not position or results.intersection(path):
            results.difference_update(path)
            yield [nodes[at] for at in path]


def _weighted(trace: JsonObject) -> float | None:
    rewards = trace.get("rewards")
    parts: list[Any] = list(rewards.values()) if isinstance(rewards, dict) else []
    total = None
    for part in parts:
        part = part if isinstance(part, dict) else {"score": part}
        score, weight = number(part.get("score"), "score"), number(part.get("weight", 1), "weight")
        if score is not None and weight is not None:
            total = (total or 0.0) + score * weight
    return total


def is_older_verifiers(record: JsonObject) -> bool:
    return "prompt" in record and isinstance(decoded(record.get("completion")), list)


def read_older_verifiers(record: JsonObject) -> Iterator[Builder]:
    """A row of `results.jsonl`. Its `task` names the environment, and its `answer` is not read."""
    episode = labelled("verifiers", record | {"task": None})
    episode.is_request = False
    tools = record.get("tool_defs") or record.get("oai_tools") or record.get("tools")
    episode.offer(objects(tools, "tool_defs"))
    prompt = decoded(record["prompt"])
    if isinstance(prompt, str):
        episode.say(USER, prompt)
        prompt = []
    add_messages(episode, objects(prompt, "prompt") + objects(record["completion"], "completion"))
    yield episode


def is_verl(record: JsonObject) -> bool:
    texts = (record.get("input"), record.get("output"))
    return all(isinstance(text, str) for text in texts) and "score" in record


def read_verl(record: JsonObject) -> Iterator[Builder]:
    """A decoded rollout. Of the turn markers, only a line with the role's name is left."""
    episode = Builder("verl", None, number(record["score"], "score"))
    prompt = "\n" + record["input"].removesuffix("<think>\n").rstrip().removesuffix("\nassistant")
    system, found, opening = prompt.partition("\nuser\n")
    episode.instruct(system.removeprefix("\nsystem\n") if found else "")
    episode.say(USER, opening if found else prompt)
    calls: list[str] = []
    for tag, text in tagged(record["output"]):
        if tag == "tool_call":
            calls.append(text)
        elif tag == "tool_response":
            add_written_calls(episode, calls)
            calls = []
            episode.answer(text.strip())
        elif not tag and text.strip() not in ("user", "tool"):
            episode.say(AGENT, text.strip().removeprefix("assistant"))
    add_written_calls(episode, calls)
    yield episode

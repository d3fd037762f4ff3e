"""`conversations` of `from` and `value`: ShareGPT's tool calls, and AgentGym's text games."""

import re
from collections.abc import Iterator

from ...core.records import JsonObject
from .chat import add_messages, labelled
from .record import USER, Builder
from .values import Broken, objects, text_of

_ACTION = re.compile(r"(?<![A-Za-z])Action:")


def is_sharegpt(record: JsonObject) -> bool:
    return "conversations" in record


def read_sharegpt(record: JsonObject) -> Iterator[Builder]:
    turns = objects(record["conversations"], "conversations")
    messages = [
        turn if "role" in turn else {"role": turn.get("from"), "content": turn.get("value")}
        for turn in turns
    ]
    is_game = "item_id" in record or any("loss" in turn for turn in turns)
    if is_game and all(turn.get("from") in ("system", "human", "gpt") for turn in turns):
        yield _read_agentgym(record, turns)
        return
    episode = labelled("ShareGPT", record)
    episode.is_request = False
    episode.instruct(text_of(record.get("system")))
    episode.offer(objects(record.get("tools"), "tools"))
    add_messages(episode, messages)
    yield episode


def _read_agentgym(record: JsonObject, turns: list[JsonObject]) -> Builder:
    """Here the `human` is the environment, and the turns before the opening are the rules."""
    episode = labelled("AgentGym", record | {"task_id": record.get("item_id")})
    episode.is_request = False
    texts = [text_of(turn.get("value")) for turn in turns]
    played = [at for at, turn in enumerate(turns) if _is_action(turn, texts[at])]
    if not played:
        return episode
    if not played[0]:
        raise Broken("its first action comes before any observation")
    for turn, text in zip(turns[: played[0] - 1], texts, strict=False):
        if turn["from"] != "gpt":
            episode.instruct(text)
    episode.say(USER, texts[played[0] - 1])
    for turn, text in zip(turns[played[0] :], texts[played[0] :], strict=True):
        if turn["from"] == "gpt":
            episode.next_turn()
            episode.act(_command(text))
        else:
            episode.answer(text)
    return episode


def _is_action(turn: JsonObject, text: str) -> bool:
    """The agent's first turn only acknowledges the rules, and has no `loss`."""
    loss = turn.get("loss")
    return turn["from"] == "gpt" and bool(_ACTION.search(text) if loss is None else loss)


def _command(text: str) -> str:
    """The last action of a turn. A turn that holds only a thought has an empty one."""
    parts = _ACTION.split(text)
    is_thought = len(parts) == 1 and text.lstrip().startswith("Thought:")
    return "" if is_thought else parts[-1].strip()

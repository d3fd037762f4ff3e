"""Replies told wrongly on purpose, for the reference twins."""

import copy
import json
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...core.records import Start, Step
from ..contract import Mood, Outcome
from ..tools.calls import only_call, split_replies
from .effects import WRITES, draws_in
from .facts import is_refusal, parse
from .game import MISSING_REPLY, State, first_state, make_calls, play, read_action, turn_fault
from .memory import Memory
from .systems import FAILED
from .tasks import Task

_Place = tuple[Any, Any]  # a list or an object, and an index or a key of it


class BFCLFaults:
    """BFCLMultiTurn's fault injector."""

    def __init__(self, find_task: Callable[[str], Task]) -> None:
        self._find_task = find_task

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        """Give an error in other words, and data in another layout. Requests stay as they are."""
        text, value = step.observation, parse(step.observation)
        if len(read_action(step.action)) != 1:
            return text
        if is_refusal(text):
            cause = value.get("error") if isinstance(value, dict) else text.removeprefix(FAILED)
            wording = rng.choice(wordings["error"])
            return wording.format(cause=cause, quoted=json.dumps(str(cause)))
        if isinstance(value, str):
            return text
        data = json.dumps(value, indent=rng.choice([None, 1]), sort_keys=_has_plain_keys(value))
        return rng.choice(wordings["result"]).format(data=data)

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        outcome, count = play(state, action), len(read_action(action))
        if state.over or count > 1:
            return None
        if not count:
            is_wrong = label == "wrong_value" and not outcome.terminated
            return "Thanks. Please do that once more." if is_wrong else None
        if outcome.reason:
            return '{"status": "success"}' if label == "accepted_invalid" else None
        if label == "rejected_valid":
            return '{"error": "This operation is not available."}'
        value = copy.deepcopy(parse(outcome.observation))
        return json.dumps(value) if _damage(label, value, rng) else None

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """Keep the true scenario and script, but draw each new id and reading afresh."""
        state, memory = first_state(self._find_task(start.task)), Memory()
        for step in history:
            calls = read_action(step.action)
            replies = split_replies(step.observation, len(calls))
            if state.over or not calls or not replies:
                state = play(state, step.action).state
                continue
            pairs = list(zip(calls, replies, strict=True))
            draws = [draws_in(call.name, reply, None) for call, reply in pairs]
            state = make_calls(state, calls, draws).state
            for call, reply in pairs:
                memory.note(call.name, call.arguments, reply)
        if mood == "forgetful":
            state = state._replace(systems=first_state(state.task).systems)
            return state, play(state, action)
        outcome, call = play(state, action), only_call(action)
        if call is None or state.over:
            return state, outcome
        if call.name in WRITES:
            drawn = draws_in(call.name, outcome.observation, None)
            fresh = [value and _near(value, rng) for value in drawn]
            return state, make_calls(state, [call], [fresh])
        earlier = memory.recall(call.name, call.arguments)
        return state, outcome._replace(observation=earlier or outcome.observation)

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Take a step in which only the state is checked, so that reads may be skipped."""
        return play(state, action, lambda now: turn_fault(now).replace(MISSING_REPLY, ""))


def _near(value: float, rng: random.Random) -> float:
    return value + (rng.randrange(-999, 1000) if isinstance(value, int) else rng.uniform(-5, 5))


def _has_plain_keys(value: Any) -> bool:
    """Whether its keys can be sorted, as they can when it came from JSON."""
    return all(isinstance(key, str) for holder, key in _places(value) if isinstance(holder, dict))


def _places(value: Any) -> list[_Place]:
    if not isinstance(value, dict | list):
        return []
    keys = list(value) if isinstance(value, dict) else range(len(value))
    return [place for key in keys for place in [(value, key), *_places(value[key])]]


def _damage(label: str, value: Any, rng: random.Random) -> bool:
    """Give a reply's data that one fault, and return whether it could be done."""
    places = _places(value)
    plain = [(held, key) for held, key in places if isinstance(held[key], str | int | float)]
    if label == "wrong_value" and plain:
        holder, key = rng.choice(plain)
        holder[key] = _other(holder[key])
        return True
    ends = [(held, key) for held, key in places if isinstance(held, dict) or key == len(held) - 1]
    if label == "omitted" and ends:
        holder, key = rng.choice(ends)
        del holder[key]
        return True
    lists = [held[key] for held, key in places if isinstance(held[key], list)]
    if label == "invented" and (lists or isinstance(value, list)):
        rng.choice(lists or [value]).append("extra")
        return True
    if label == "invented" and isinstance(value, dict):
        value["bonus"] = 100
        return True
    return False


def _other(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    return f"{value}x" if isinstance(value, str) else 2 * abs(value) + 1

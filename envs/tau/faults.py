"""Replies told wrongly on purpose, for the reference twins."""

import json
import random
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

from ...core.hashing import derive_seed
from ...core.records import Start, Step
from ..contract import Mood, Outcome
from ..tools.calls import calls_in, only_call, write_action
from .actions import glance
from .constraints import TauConstraints
from .domain import Domain
from .facts import decoded
from .game import STOP, State
from .toolkit import TRANSFERRED

# No tool computes anything from these, so a twin that makes one up stays consistent.
_INERT = re.compile(r'("(?:city|created_at)": ")([^"]*)"')


class TauFaults:
    """The fault injector of both domains. `start` and `step` are the benchmark's own."""

    def __init__(
        self,
        domain: Domain,
        has_user: bool,
        start: Callable[[str], Outcome],
        step: Callable[[State, str], Outcome],
    ) -> None:
        self._domain, self._has_user, self._start, self._step = domain, has_user, start, step

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        text, value = step.observation, decoded(step.observation)
        if value is not None:
            return json.dumps(value, indent=rng.choice((None, 1, 2)), sort_keys=rng.random() < 0.5)
        if text.startswith("Error: "):
            message = text.removeprefix("Error: ")
            fields = {"message": message, "quoted": json.dumps(message)}
            return rng.choice(wordings["error"]).format(**fields)
        kind = {STOP: "stop", TRANSFERRED: "transfer"}.get(text)
        return rng.choice(wordings[kind]) if kind else text

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        call = only_call(action, self._domain.toolkit.schemas)
        if call is None:
            return None
        outcome = self._step(state, action)
        if outcome.reason:
            if label != "accepted_invalid":
                return None
            # It shows the record, as an accepted write would.
            shown = self._step(state, glance(self._domain, action))
            return json.dumps(dict(call.arguments)) if shown.reason else shown.observation
        if label == "rejected_valid":
            return "Error: This request is not allowed"
        value = decoded(outcome.observation)
        return json.dumps(value) if value and _spoil(label, value, rng) else None

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """Answer from what the history shows. Beyond that, make up details of native's records."""
        state, seen = (
            self._start(start.task).state,
            TauConstraints(self._domain, self._has_user, start),
        )
        for earlier in history:
            state = self._step(state, earlier.action).state
            seen.record(earlier)
        outcome, call = self._step(state, action), only_call(action, self._domain.toolkit.schemas)
        if call is None:
            is_lucky = mood == "lucky" and outcome.terminated and seen.wins(action) is None
            return state, outcome._replace(reward=1.0, success=True) if is_lucky else outcome
        known = seen.ledger.expected(call)
        if known is None and call.name.startswith("get_"):
            known = _made_up(outcome.observation, derive_seed(start.task))
        elif known and mood == "forgetful":
            known = _made_up(known, rng.randrange(1000))
        return state, outcome._replace(observation=known or outcome.observation)

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a step in which arguments that a tool does not have are ignored."""
        schemas = self._domain.toolkit.schemas
        calls = calls_in(action, schemas)
        for schema in schemas if len(calls) == 1 and not calls[0].problem else ():
            if schema["name"] == calls[0].name:
                names = schema["parameters"]["required"]
                kept = {key: value for key, value in calls[0].arguments.items() if key in names}
                return self._step(state, write_action(calls[0].name, kept))
        return self._step(state, action)


def _made_up(reply: str, seed: int) -> str:
    def other(match: re.Match[str]) -> str:
        if "city" in match[1]:
            return f'{match[1]}{("North", "South", "East", "West")[seed % 4]} {match[2]}"'
        return f'{match[1]}{match[2][:-2]}{(seed % 59 + 1 + len(match[2])) % 60:02d}"'

    return _INERT.sub(other, reply, 1)


def _spoil(label: str, value: Any, rng: random.Random) -> bool:
    """Plant one fault in decoded JSON. Return whether it had a place for that."""
    places = list(_places(value))
    if label == "wrong_value":
        places = [(inside, key) for inside, key in places if type(inside[key]) in (int, float, str)]
    elif label == "invented":
        places = [(inside, key) for inside, key in places if isinstance(inside, list)]
    elif label == "omitted":
        places = [each for each in places if isinstance(each[0], dict) and each[0][each[1]]]
    else:
        return False
    if not places:
        return False
    inside, key = rng.choice(places)
    if label == "wrong_value":
        inside[key] += "0" if isinstance(inside[key], str) else rng.randrange(1, 20)
    elif label == "invented":
        inside.append(inside[key])
    else:
        del inside[key]
    return True


def _places(value: Any) -> Iterator[tuple[Any, Any]]:
    """Yield each container in decoded JSON with each of its keys."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])

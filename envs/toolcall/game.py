"""The one turn of an episode: the turn that wins it, turns without insight, and near misses."""

import random
from typing import Any, NamedTuple

from ...core.replies.call_forms import Call
from ...core.replies.calls import CLOSE, read_calls, write_call
from ..contract import Outcome, Probe
from ..tool_lists import call_template
from ..verdicts import CORRECT, OVER, WRONG
from .case import OMITTED, TYPES, Case, Expected, Schema
from .matching import choices_by_key, fault_in, value_fault

DECLINE = "None of these functions can do that."


class State(NamedTuple):
    """Where an episode stands. `greedy` pairs calls as BFCL does."""

    case: Case
    over: bool = False
    greedy: bool = False


def play(state: State, action: str) -> Outcome:
    """Read the calls in a turn, and judge them."""
    return judge(state, read_calls(action, state.case.functions))


def judge(state: State, calls: list[Call]) -> Outcome:
    """End the episode with the verdict on these calls."""
    if state.over:
        return Outcome(state, OVER, terminated=True, reason="the episode is over")
    fault = fault_in(state.case, calls, state.greedy)
    return Outcome(
        state._replace(over=True),
        WRONG if fault else CORRECT,
        reward=float(not fault),
        terminated=True,
        success=not fault,
        reason=fault,
        changed=True,
        details={"calls": len(calls)},
    )


def write_turn(calls: list[Call]) -> str:
    """Return the turn that makes these calls, or declines if there are none."""
    return "\n".join(write_call(call.name, call.arguments) for call in calls) or DECLINE


def expert_turn(state: State) -> str | None:
    """Return the turn that wins, or None if the episode is over or its answer cannot be met."""
    calls = reference_calls(state.case)
    return None if state.over or fault_in(state.case, calls, state.greedy) else write_turn(calls)


def reference_calls(case: Case) -> list[Call]:
    """Return the expected calls, with one allowed value for each argument."""
    return [Call("", wanted.name, _arguments(case, wanted)) for wanted in case.expected]


def _arguments(case: Case, wanted: Expected) -> dict[str, Any]:
    """The first allowed value that the schema also accepts: some answers list one it does not."""
    parameters = (case.function(wanted.name) or {}).get("parameters", {})
    arguments = {}
    for name, allowed in wanted.allowed.items():
        schema = parameters.get("properties", {}).get(name)
        if schema is None or (allowed[:1] == [OMITTED] and name not in parameters["required"]):
            continue
        options = sorted(allowed, key=lambda option: option == OMITTED)
        for value in (each for option in options for each in (_chosen(option), option)):
            if not value_fault(value, allowed, schema):
                arguments[name] = value
                break
    return arguments


def _chosen(option: Any) -> Any:
    if isinstance(option, list):
        return [_chosen(item) if isinstance(item, dict) else item for item in option]
    if isinstance(option, dict):
        choices = choices_by_key(option).items()
        return {key: listed[0] for key, listed in choices if listed and listed[0] != OMITTED}
    return option


def templates(case: Case) -> tuple[str, ...]:
    """Return the admissible actions: a call of each function, and declining."""
    calls = (call_template(function["name"], "...") for function in case.functions)
    return (*calls, DECLINE)


def sample_turn(case: Case, rng: random.Random) -> str:
    """Draw a turn without insight: mostly a guessed call, sometimes none."""
    return DECLINE if not case.functions or rng.random() < 0.2 else _guess_call(case, rng)


def _guess_call(case: Case, rng: random.Random) -> str:
    """Draw a call that fits the schema of an offered function, made of the request's words."""
    function = rng.choice(case.functions)
    parameters, words = function["parameters"], case.request.split() or ["none"]
    schemas = parameters["properties"]
    arguments = {n: _guess(schemas[n], words, rng) for n in parameters["required"] if n in schemas}
    return write_call(function["name"], arguments)


def _guess(schema: Schema, words: list[str], rng: random.Random) -> Any:
    if isinstance(schema.get("enum"), list) and schema["enum"]:
        return rng.choice(schema["enum"])
    kind = TYPES[schema["type"]]
    if kind is str:
        return rng.choice(words)
    if kind in (list, dict):
        return kind()
    return kind(rng.randrange(2 if kind is bool else 100))


def near_misses(case: Case, rng: random.Random) -> list[Probe]:
    """Return wrong turns that differ from the right one by one mistake."""
    right = reference_calls(case)
    if not right:
        return [Probe("needless call", _guess_call(case, rng), DECLINE)] if case.functions else []
    answer = write_turn(right)
    neighbour = None if fault_in(case, right) else answer
    turns = {family: write_turn(calls) for family, calls in _variations(case, right, rng).items()}
    turns["bad syntax"] = answer.replace("}" + CLOSE, CLOSE, 1)
    probes = (Probe(family, turn, neighbour) for family, turn in turns.items())
    return [probe for probe in probes if fault_in(case, read_calls(probe.action))]


def _variations(case: Case, right: list[Call], rng: random.Random) -> dict[str, list[Call]]:
    """Return the right calls with one mistake, for each family of mistakes."""
    at = rng.randrange(len(right))
    call, before, after = right[at], right[:at], right[at + 1 :]
    given = dict(call.arguments)
    changed = {"unknown function": call._replace(name=f"{call.name}_v2")}
    changed["extra argument"] = call._replace(arguments=given | {"verbose_output": True})
    if others := [f["name"] for f in case.functions if f["name"] != call.name]:
        changed["wrong function"] = call._replace(name=rng.choice(others))
    if given:
        name = rng.choice(list(given))
        value, rest = given[name], {key: each for key, each in given.items() if key != name}
        changed["missing argument"] = call._replace(arguments=rest)
        changed["wrong value"] = call._replace(arguments=given | {name: _other(value)})
        retyped = [value] if isinstance(value, str) else str(value)
        changed["wrong type"] = call._replace(arguments=given | {name: retyped})
    turns = {family: [*before, each, *after] for family, each in changed.items()}
    return turns | {"missing call": before + after, "repeated call": [*right, call]}


def _other(value: Any) -> Any:
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + 1
    if isinstance(value, str):
        return f"{value}s"
    return value[:-1] if isinstance(value, list) else {}

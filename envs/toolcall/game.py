"""The one turn of an episode, and the turn that wins it."""

from typing import Any, NamedTuple

from ...core.replies.call_forms import Call
from ...core.replies.calls import read_calls, write_call
from ..contract import Outcome
from ..verdicts import CORRECT, WRONG
from .case import OMITTED, Case, Expected
from .facts import OVER
from .matching import choices_by_key, fault_in, value_fault

DECLINE = "None of these functions can do that."


class State(NamedTuple):
    case: Case
    over: bool = False
    greedy: bool = False


def play(state: State, action: str) -> Outcome:
    return judge(state, read_calls(action, state.case.functions))


def judge(state: State, calls: list[Call]) -> Outcome:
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
    return "\n".join(write_call(call.name, call.arguments) for call in calls) or DECLINE


def reference_calls(case: Case) -> list[Call]:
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

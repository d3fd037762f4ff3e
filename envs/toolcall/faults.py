"""The verdict told wrongly on purpose, for the reference twins."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.records import Start, Step
from ...core.replies.calls import read_calls
from ..contract import Mood, Outcome
from ..faults import reword
from ..verdicts import CORRECT, KINDS, WRONG
from .case import Case, Expected
from .game import State, judge, play, reference_calls, write_turn


class ToolCallFaults(NamedTuple):
    """ToolCall's fault injector."""

    case_of: Callable[[str], Case]

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        return reword(step.observation, KINDS, wordings, rng)

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        reply = play(state, action).observation
        if label == "leak" and reply == WRONG and state.case.expected:
            return f"{WRONG} The expected call is {write_turn(reference_calls(state.case))}"
        flipped = {("accepted_invalid", WRONG): CORRECT, ("rejected_valid", CORRECT): WRONG}
        return flipped.get((label, reply))

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """Judge the turn as one who can tell the right calls. A lucky turn is right anyway."""
        case = self.case_of(start.task)
        if mood == "lucky":
            expected = tuple(
                Expected(call.name, {name: [value] for name, value in call.arguments.items()})
                for call in read_calls(action, case.functions)
                if call.name
            )
            case = Case("", "", case.functions, expected)
        state = State(case, bool(history))
        return state, play(state, action)

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which arguments that a function does not have are ignored."""
        calls = []
        for call in read_calls(action, state.case.functions):
            function = state.case.function(call.name)
            known = function["parameters"]["properties"] if function else {}
            kept = {name: value for name, value in call.arguments.items() if name in known}
            calls.append(call._replace(arguments=kept))
        return judge(state, calls)

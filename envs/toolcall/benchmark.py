"""Single-turn function calling behind the benchmark contract."""

import json
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...core.errors import flag, whole_number
from ...core.hashing import digest
from ...core.records import Start, Step
from ...core.replies.calls import read_calls
from ..builtin import BuiltIn, Location, absolute
from ..contract import Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Briefing, Parts, Reader
from ..splits import Splits
from ..verdicts import verdict_facts
from .case import Case, offered_in, openai_schema, opening
from .constraints import ToolCallConstraints
from .faults import ToolCallFaults
from .files import read_cases
from .game import State, expert_turn, near_misses, play, sample_turn, templates
from .generator import SPLIT_SIZES, VERSION, category_of, generate

_GENERATED = {
    f"generated/{split}-{number:04d}-{category_of(number)}": (split, number)
    for split, size in SPLIT_SIZES.items()
    for number in range(size)
}

_RULES = """\
The agent is shown some functions and a request, and has one turn. It makes every call that the \
request needs, each written as
<tool_call>{"name": "function name", "arguments": {"argument": "value"}}</tool_call>
A Python list such as [name(argument="value")], or a JSON list of calls, is read alike. If no \
function suits the request, the agent says so in words and calls nothing.

The turn is correct if it holds exactly the expected calls, in any order. Each needs the right \
name, every required argument, no argument that was not expected, and an allowed value of the \
declared type for each. An integer passes for a float, except inside a list. Strings are compared \
without regard to case, spaces and the marks , . / - _ * ^. In a function's name, "." and "_" are \
alike. Where no call is expected, any turn that calls nothing is correct.

No function is run. The reply is "Your answer is correct.", which completes the task, or "Your \
answer is wrong." Either ends the episode."""


class ToolCall(BuiltIn):
    """The ToolCall benchmark. Its settings are in docs/reference/benchmarks/toolcall.md."""

    name = "ToolCall"
    summary = "Call the right functions in one turn, by BFCL's rules"
    folder = Path(__file__).parent
    max_steps = 1
    observation_limit = 2000
    tool_rules = (
        "You have one turn. Make every call that the request needs, and no other. If no function "
        "suits it, say so and call nothing."
    )

    def __init__(
        self, data: Location | None = None, greedy_pairing: bool = False, generator_seed: int = 0
    ) -> None:
        self._greedy = flag("greedy_pairing", greedy_pairing)
        self._seed = whole_number("generator_seed", generator_seed, 0)
        self._cases: dict[str, Case] = {}
        if data is None:
            self._data = None
            self._splits = Splits.of_generated(_GENERATED)
        else:
            read, self._skipped = read_cases(data)
            self._data = str(absolute(data))
            self._cases = {task: case for cases in read.values() for task, case in cases.items()}
            self._splits = Splits(read, self._data)
        self._settings = (self._data, self._greedy, self._seed)

    def extra_parts(self) -> Parts:
        return Parts(
            Briefing(tools=self.tools, tool_rules=self.tool_rules),
            Actions(sample_action=self.sample_action),
            Reader(blind_recall=1.0),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._splits.tasks(split)

    def provenance(self, split: str | None) -> Provenance:
        name = self._splits.name(split)
        if self._data is None:
            source = f"embedded generated cases (generator {VERSION}, seed {self._seed})"
            return Provenance(name, source, True, digest(VERSION, self._seed, name))
        cases = [(task, self._cases[task]) for task in self.tasks(name)]
        source = f"{self._data} ({self._skipped})" if self._skipped else self._data
        return Provenance(name, source, False, digest(cases))

    def start(self, task: str) -> Outcome:
        case = self._case(task)
        return Outcome(State(case, greedy=self._greedy), opening(case), templates(case))

    def step(self, state: State, action: str) -> Outcome:
        return play(state, action)

    def tools(self, state: State) -> list[dict[str, Any]]:
        """The task's functions as OpenAI's API takes them."""
        return [openai_schema(function) for function in state.case.functions]

    def rules(self, state: State) -> str:
        return _RULES

    def hidden_state(self, state: State) -> str:
        if not state.case.expected:
            return "No function suits the request, so no call is expected."
        heading = (
            "The expected calls, with the allowed values of each argument. "
            '"" among them means that the argument may be left out.'
        )
        calls = (json.dumps(dict([call]), ensure_ascii=False) for call in state.case.expected)
        return "\n".join([heading, *calls])

    def expert_action(self, state: State) -> str | None:
        return expert_turn(state)

    def sample_action(self, state: State, rng: random.Random) -> str:
        return sample_turn(state.case, rng)

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        return [] if state.over else near_misses(state.case, rng)

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return verdict_facts(observation, valid_if_wrong=False)

    def constraints(self, start: Start) -> ToolCallConstraints | None:
        functions = offered_in(start.observation)
        return None if functions is None else ToolCallConstraints(functions)

    def verb(self, action: str) -> str:
        return ("no call", "one call", "several calls")[min(len(read_calls(action)), 2)]

    def task_type(self, task: str) -> str:
        if self._data is None and task in _GENERATED:
            return category_of(_GENERATED[task][1])
        return self._case(task).category

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        return Signature(exactly=(("answered", bool(steps)),))

    def fault_injector(self) -> ToolCallFaults:
        return ToolCallFaults(self._case)

    def _case(self, task: str) -> Case:
        if self._data is None and task in _GENERATED:
            return generate(self._seed, *_GENERATED[task])
        if task not in self._cases:
            raise self._splits.unknown_task(task)
        return self._cases[task]

"""Mathematics with tools behind the benchmark contract."""

import os
import random
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

from ...core.errors import InputError, whole_number
from ...core.hashing import digest
from ...core.records import Start, Step
from ..builtin import BuiltIn, Location, absolute
from ..contract import Facts, Outcome, Probe, Provenance, Signature, Skill
from ..parts import Actions, Briefing, Parts, Reader
from ..searchqa.answers import is_worth_finding, mentions
from ..searchqa.passages import format_passages
from ..searchqa.retrieval import LocalRetriever, Retriever, engine_of, is_url, open_retriever
from ..splits import Splits
from ..teaching import read_skills
from ..tool_lists import describe_tools
from .answers import last_boxed
from .calculator import TOOLS
from .constraints import ToolMathConstraints
from .facts import FAILED, read_facts, slot_of
from .faults import ToolMathFaults
from .files import Entry, read_entries
from .game import TURNS, State, boxed, expert_turn, near_misses, play, sample_turn, templates
from .generator import SOURCE, SPLIT_SIZES, VERSION, generate
from .problem import Problem
from .replies import MOST_CALLS, SEARCH, foresee, identify, schemas

PASSAGES = 3

_GENERATED = {
    f"{SOURCE}/{split}-{number:04d}": (split, number)
    for split, size in SPLIT_SIZES.items()
    for number in range(size)
}

_OPENING = (
    "Question: {}\n\nIf you have got the answer, enclose it within \\boxed{{}} with latex format."
)

_RULES = """\
The agent answers a question, and may call these tools:
{tools}

A turn holds up to {most} calls, each written as
<tool_call>{{"name": "add", "arguments": {{"a": 2, "b": 3}}}}</tool_call>
Each call is answered in order, by a block that repeats it:
<tool_response>{{"name": "add", "arguments": {{"a": 2, "b": 3}}}}
result:\x20
5
</tool_response>
Results are written as Python writes them. A call that fails has "error: " and a short message in \
place of "result: " and the value. A call fails if it is not valid JSON, names no listed tool, has \
missing or extra arguments or one of the wrong type (such as a quoted number), divides by zero, \
has no real result, or involves a number beyond 1e100. A turn with a call never ends the episode, \
even if it also holds an answer.{search}

A turn with no call is the final answer, and ends the episode. If its last \\boxed{{}} holds the \
right answer, in any equivalent form, the reply is "Your answer is correct." and the task is \
complete. Otherwise, or with nothing boxed, the reply is "Your answer is wrong." """.rstrip()

_SEARCH_RULE = (
    f" The result of a search is up to {PASSAGES} passages, each on a line like: "
    'Doc 1(Title: "Title") text'
)


class ToolMath(BuiltIn):
    """The ToolMath benchmark. Its settings are in docs/reference/benchmarks/toolmath.md."""

    name = "ToolMath"
    summary = "Solve maths problems with MENTOR's twelve calculator tools"
    folder = Path(__file__).parent
    max_steps = TURNS
    tool_rules = (
        f"You have {TURNS} turns, with up to {MOST_CALLS} calls in each. A turn without a call is "
        "your final answer, and must hold it in \\boxed{}."
    )

    def __init__(
        self, data: Location | None = None, search: Location | None = None, generator_seed: int = 0
    ) -> None:
        self._seed = whole_number("generator_seed", generator_seed, 0)
        if not isinstance(search, str | os.PathLike | None) or not str(search).strip():
            raise InputError(f"search must be a path or a URL, not {search!r:.60}.")
        self._retriever = None if search is None else open_retriever(search)
        self._searches = search is not None
        self._search = None if self._retriever is None else partial(_passages, self._retriever)
        self.observation_limit = 60_000 if self._searches else 9000
        self._entries: dict[str, Entry] = {}
        if data is None:
            self._splits = Splits.of_generated(_GENERATED)
        else:
            read, self._skipped = read_entries(data)
            self._entries = {task: each for split in read.values() for task, each in split.items()}
            self._splits = Splits(read, str(data))
        self._data = _absolute(data)
        self._settings = (self._data, _absolute(search), self._seed)

    def extra_parts(self) -> Parts:
        return Parts(
            Briefing(tells_all=not self._searches, tools=self.tools, tool_rules=self.tool_rules),
            Actions(sample_action=self.sample_action, shortcuts=self.shortcuts),
            Reader(reveals_answer=self.reveals_answer, blind_recall=1.0),
            engine=engine_of(self._retriever),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._splits.tasks(split)

    def provenance(self, split: str | None) -> Provenance:
        """Return where the tasks came from.

        A local corpus is part of the hash. A server's address is not: it may move.
        """
        name, retriever = self._splits.name(split), self._retriever
        corpus = retriever.corpus.hash if isinstance(retriever, LocalRetriever) else self._searches
        if self._data is None:
            source = f"embedded generated word problems (generator {VERSION}, seed {self._seed})"
            return Provenance(name, source, True, digest(VERSION, self._seed, name, corpus))
        entries = [(task, self._entries[task]) for task in self.tasks(name)]
        source = f"{self._data} ({self._skipped})" if self._skipped else self._data
        return Provenance(name, source, False, digest(entries, corpus))

    def start(self, task: str) -> Outcome:
        problem = self._problem(task)
        return Outcome(State(problem), _OPENING.format(problem.question), templates(self._searches))

    def step(self, state: State, action: str) -> Outcome:
        return play(state, action, self._search)

    def tools(self, state: State) -> list[dict[str, Any]]:
        """The tools as OpenAI's API takes them."""
        return schemas(self._searches)

    def rules(self, state: State) -> str:
        tools = describe_tools(self.tools(state))
        search = _SEARCH_RULE if self._searches else ""
        return _RULES.format(tools=tools, most=MOST_CALLS, search=search)

    def hidden_state(self, state: State) -> str:
        problem = state.problem
        lines = ["The right answer: " + " or ".join(map(boxed, problem.answers))]
        if problem.in_words:
            lines.append("It must match word for word, apart from case, punctuation and articles.")
        if problem.teacher_tools:
            lines.append(f"One solution uses these tools: {', '.join(problem.teacher_tools)}")
        return "\n".join(lines)

    def expert_action(self, state: State) -> str | None:
        return expert_turn(state)

    def sample_action(self, state: State, rng: random.Random) -> str:
        return sample_turn(state, self._searches, rng)

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        return [] if state.over else near_misses(state, rng)

    def shortcuts(self, state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
        answer = state.problem.answers[0]
        other = boxed(str(rng.randrange(10**6, 10**7)))
        return [
            ("two answers", [f"{boxed(answer)} or {other}"]),
            ("wrong answer", [other]),
            ("unboxed answer", [answer]),
        ]

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return read_facts(observation, action, self._searches)

    def constraints(self, start: Start) -> ToolMathConstraints:
        return ToolMathConstraints(self._searches, self._told(start))

    def reveals_answer(self, task: str, action: str, observation: str) -> bool | None:
        if not any(reply.found_text for reply in foresee(action, self._searches)):
            return None
        problem = self._problem(task)
        if not problem.in_words or not is_worth_finding(problem.answers, problem.question, action):
            return None
        return mentions(observation, problem.answers)

    def verb(self, action: str) -> str:
        names = {reply.call.name for reply in foresee(action, self._searches)}
        if not names:
            return "answer" if last_boxed(action) else "other"
        if len(names) > 1:
            return "several tools"
        return names.pop() if names <= {*TOOLS, SEARCH} else "other"

    def task_type(self, task: str) -> str:
        return self._problem(task).source

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        """The calls that the agent saw give a result."""
        completed = set()
        for step in steps:
            slots = self.facts(step.observation, step.action, "").slots
            for index, reply in enumerate(foresee(step.action, self._searches)):
                if slots.get(slot_of(index), FAILED) != FAILED:
                    completed.add(("completed", identify(reply.call)))
        return Signature(at_least=frozenset(completed))

    def skills(self, task: str) -> Sequence[Skill]:
        problem = self._problem(task)
        return read_skills(self.folder, "in words" if problem.in_words else problem.source)

    def fault_injector(self) -> ToolMathFaults:
        return ToolMathFaults(self._search, self._told, self._problem)

    def _told(self, start: Start) -> Problem | None:
        try:
            return self._problem(start.task) if start.hidden else None
        except InputError:  # a log may name tasks of other data
            return None

    def _problem(self, task: str) -> Problem:
        if self._data is None and task in _GENERATED:
            return generate(self._seed, *_GENERATED[task])
        if task not in self._entries:
            raise self._splits.unknown_task(task)
        return self._entries[task].with_reference()


def _passages(retriever: Retriever, query: str) -> str:
    return format_passages(retriever.search(query, PASSAGES))


def _absolute(location: Location | None) -> str | None:
    """Return the address or path as a copy would find it from another working folder."""
    if location is None:
        return None
    return str(location if is_url(location) else absolute(location))

"""BFCL's multi-turn categories behind the benchmark contract."""

import functools
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.datafiles import Record
from ...core.errors import InputError, unknown
from ...core.hashing import digest
from ...core.records import Start, Step
from ...core.replies.call_forms import Call
from ..builtin import BuiltIn, Location, absolute
from ..contract import Constraints, Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Briefing, Parts, Reader
from ..splits import Splits
from ..tools import calls
from ..tools.offers import listed_tools
from . import briefing, experts, game, wheel
from .constraints import BlindConstraints, InformedConstraints
from .effects import WRITES, glance
from .facts import call_facts, is_refusal, message_facts
from .faults import BFCLFaults
from .game import State
from .tasks import OFFICIAL_IDS, Task, as_task, category_of, official_records, read_tasks, split_of
from .upstream import upstream


class BFCLMultiTurn(BuiltIn):
    """The BFCLMultiTurn benchmark. Its settings are in docs/reference/benchmarks/bfclmultiturn.md.

    It lists its tasks without the wheel, and looks for that only when one is played.
    """

    name = "BFCLMultiTurn"
    summary = "Use stateful tools over several turns. Needs `twingym data`"
    folder = Path(__file__).parent
    max_steps = 170  # enough for the longest script, of eight turns, to reach each turn's limit
    observation_limit = 100_000  # a long-context history of transactions has 85,000

    def __init__(self, data: Location | None = None, category: str | None = None) -> None:
        if data is not None and not str(data).strip():
            raise InputError("data must be the path of the bfcl-eval wheel, or of task files.")
        self._data = absolute(data)
        self._wheel = wheel.wheel_at(self._data) if self._data else None
        self._tasks: dict[str, Task] = {}
        self._source, self._is_official = wheel.RELEASE, bool(self._wheel or not self._data)
        splits = {task: split_of(task) or "test" for task in OFFICIAL_IDS}
        if self._data:
            self._load()
        if self._data and not self._wheel:
            self._tasks, splits, skipped = read_tasks(self._data)
            self._source = f"{self._data} ({skipped})" if skipped else str(self._data)
        self._ids = frozenset(splits)
        categories = sorted(set(map(category_of, splits)))
        if category is not None and category not in categories:
            raise unknown("category", category, categories)
        grouped: dict[str, list[str]] = {}
        for task, split in splits.items():
            if category in (None, category_of(task)):
                grouped.setdefault(split, []).append(task)
        self._splits = Splits(grouped, self._source)
        self._settings = (self._data and str(self._data), category)

    @staticmethod
    def is_ready() -> bool:
        return wheel.is_present()

    def extra_parts(self) -> Parts:
        return Parts(
            Briefing(
                tells_all=False,
                tools=self.tools,
                tool_rules=briefing.TOOL_RULES,
                action_for=self.action_for,
            ),
            Actions(
                sample_action=experts.sample_action, shortcuts=experts.shortcuts, glance=self.glance
            ),
            Reader(),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._splits.tasks(split)

    def provenance(self, split: str | None) -> Provenance:
        self._load()
        name, tasks = self._splits.name(split), self.tasks(split)
        content = tasks if self._is_official else [(task, self._tasks[task]) for task in tasks]
        return Provenance(name, self._source, False, digest(wheel.WHEEL_HASH, content))

    def start(self, task: str) -> Outcome:
        state = game.first_state(self._task(task))
        return Outcome(state, game.user_message(state.task, 0), game.admissible(state))

    def step(self, state: State, action: str) -> Outcome:
        return game.play(state, action)

    def tools(self, state: State) -> list[dict[str, Any]]:
        """The tools that the agent has been shown so far, as OpenAI's API takes them."""
        return [dict(tool) for tool in game.offered(state)]

    def action_for(self, turn: str) -> str:
        """Turn a model's calls, in any syntax, into an action."""
        self._load()
        return calls.action_for(turn, upstream().schemas.values())

    def glance(self, action: str) -> str:
        """A read that would show whether `action` changed anything."""
        self._load()
        return glance(action)

    def rules(self, state: State) -> str:
        return briefing.RULES

    def hidden_state(self, state: State) -> str:
        return briefing.hidden_state(state.task)

    def expert_action(self, state: State) -> str | None:
        return experts.expert_action(state)

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        return experts.near_misses(state, rng)

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        count = len(self._calls(action))
        return call_facts(observation, count) if count else message_facts(observation)

    def constraints(self, start: Start) -> Constraints | None:
        self._load()
        if start.hidden is not None and start.task in self._ids:
            return InformedConstraints(self._task(start.task))
        owners = (upstream().owners.get(tool["name"]) for tool in listed_tools(start.observation))
        classes = tuple(dict.fromkeys(filter(None, owners)))
        return BlindConstraints(classes) if classes else None

    def verb(self, action: str) -> str:
        return calls.verb(action)

    def task_type(self, task: str) -> str:
        return category_of(task)

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        """The turn and every accepted write must match. Of this turn's reads, more do no harm."""
        turn, writes, reads = 1, [], set()
        for step in steps:
            made = self._calls(step.action)
            if not made:
                turn, reads = turn + 1, set()
            replies = calls.split_replies(step.observation, len(made)) or ()
            for call, reply in zip(made, replies, strict=False):
                if call.problem or is_refusal(reply):
                    continue
                text = calls.write_action(call.name, dict(sorted(call.arguments.items())))
                (writes.append if call.name in WRITES else reads.add)(text)
        exactly = (("turn", turn), ("writes", tuple(writes)))
        return Signature(exactly, frozenset(("read", text) for text in reads))

    def fault_injector(self) -> BFCLFaults:
        return BFCLFaults(self._task)

    def _calls(self, action: str) -> Sequence[Call]:
        self._load()
        return game.read_action(action)

    @functools.cached_property
    def _files(self) -> wheel.Files:
        return wheel.release_files(self._wheel)

    @functools.cached_property
    def _records(self) -> Mapping[str, tuple[Record, Record]]:
        return official_records(self._files)

    def _load(self) -> None:
        upstream(self._files)

    def _task(self, task: str) -> Task:
        if task not in self._ids:
            raise self._splits.unknown_task(task)
        if task not in self._tasks:
            self._load()
            self._tasks[task] = as_task(task, *self._records[task])
        return self._tasks[task]

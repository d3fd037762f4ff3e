"""A domain of tau2-bench behind the benchmark contract."""

import functools
import hashlib
import json
import os
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.errors import ModelFailure, whole_number
from ...core.hashing import digest, stream
from ...core.records import Start, Step
from ...models.config import ModelConfig
from ...models.protocol import Model
from ..builtin import BuiltIn, Location, absolute
from ..contract import Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Briefing, Engine, Faults, Parts, Reader
from ..splits import Splits
from ..tools import calls
from ..tools.records import Records
from . import actions, briefing, game
from .constraints import TauConstraints
from .database import Draft
from .domain import Domain
from .expert import expert_action
from .facts import read_facts
from .faults import TauFaults
from .files import read_data
from .game import State
from .people import SPLIT_SIZES, VERSION
from .task import Solved, solve
from .user import GREETING, GUIDELINES, SILENCE, ModelUser

KEPT_TASKS = 1024

_GENERATED = {
    f"generated/{split}-{number:04d}": (split, number)
    for split, size in SPLIT_SIZES.items()
    for number in range(size)
}


class Tau(BuiltIn):
    """TauRetail or TauAirline. Their settings are in docs/reference/benchmarks/tau.md."""

    name: str
    domain: Domain
    max_steps = 100  # upstream allows 200 messages, and a step is two
    observation_limit = 20_000

    def __init__(
        self,
        data: Location | None = None,
        user: str | os.PathLike[str] | Model | ModelConfig | Mapping[str, Any] | None = None,
        user_seed: int = 0,
        generator_seed: int = 0,
    ) -> None:
        self._seed = whole_number("generator_seed", generator_seed, 0)
        self._user_seed = whole_number("user_seed", user_seed, 0)
        self._toolkit = self.domain.toolkit
        self._data = None if data is None else read_data(data, self.domain)
        self._path = None if data is None else str(absolute(data))
        self._splits = Splits.of_generated(_GENERATED)
        if self._data:
            self._splits = Splits(self._data.splits, str(self._path))
        self.policy = (self._data and self._data.policy) or self._toolkit.policy
        self._guidelines = (self._data and self._data.guidelines) or GUIDELINES
        self._user = None if user is None else ModelUser(user, self._guidelines, self._user_seed)
        self._has_user = user is not None
        self._rules = briefing.rules(self.domain, self.policy, self._has_user)
        self.solved = functools.lru_cache(KEPT_TASKS)(self._solve)
        self._index = functools.lru_cache(64)(self._make_index)
        self._settings = (self._path, user, self._user_seed, self._seed)

    def extra_parts(self) -> Parts:
        return Parts(
            Briefing(
                tells_all=False,
                records=self.records,
                tools=self.tools,
                tool_rules=briefing.tool_rules(self.policy, self._has_user),
                action_for=self.action_for,
            ),
            Actions(sample_action=self.sample_action, glance=self.glance, wins_idly=self.wins_idly),
            Reader(verbs=tuple(self._toolkit.entries), blind_recall=0.77),
            faults=Faults(wordings=(Path(__file__).with_name("wordings.json"),)),
            engine=Engine(callers=(self._user.caller,) if self._user else ()),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._splits.tasks(split)

    def provenance(self, split: str | None) -> Provenance:
        name, user = self._splits.name(split), None
        notes = ["no user model"]
        if self._user:
            user = (self._user.caller.describe(), self._guidelines, self._user_seed)
            notes = [f"user {self._user.caller.config.name}"]
        if self._data is None:
            source = (
                f"embedded generated customers (generator {VERSION}, seed {self._seed}, {notes[0]})"
            )
            return Provenance(name, source, True, digest(VERSION, self._seed, name, user))
        if unjudged := sum(self._data.tasks[task].assertions > 0 for task in self.tasks(name)):
            notes.append(f"the NL assertions of {unjudged} tasks are not judged")
        notes += ["twingym's own user guidelines"] if user and not self._data.guidelines else []
        notes += [] if self._data.policy else ["twingym's own policy"]
        source = f"{self._path} ({'; '.join(filter(None, [*notes, self._data.skipped]))})"
        return Provenance(name, source, False, digest(self._data.hash, name, user))

    def start(self, task: str) -> Outcome:
        own = (self._data and self._data.tasks.get(task)) or self.solved(task).task
        state, opening = State(task, own.to_say), briefing.opening(own.scenario)
        if self._user:
            try:
                opening = self._user(own.scenario, (GREETING,))
            except ModelFailure as failure:
                # Raised at the first step, it costs this episode. Here it would stop a whole run.
                opening, state = SILENCE, state._replace(failure=(failure.kind, failure.detail))
            state = state._replace(dialogue=(GREETING, opening))
        return Outcome(state, opening, self._toolkit.templates)

    def step(self, state: State, action: str) -> Outcome:
        if state.failure:
            raise ModelFailure(*state.failure)
        return game.play(self._toolkit, self.solved(state.task), self._user, state, action)

    def database(self, state: State) -> Mapping[str, Any]:
        """Return the whole database as upstream dumps it. Do not change it: records are shared."""
        return self.domain.as_file(
            Draft(self.solved(state.task).task.tables, state.changes).whole()
        )

    def database_hash(self, state: State) -> str:
        """Return upstream's hash of the whole database."""
        return hashlib.sha256(json.dumps(self.database(state), sort_keys=True).encode()).hexdigest()

    def tools(self, state: State) -> list[dict[str, Any]]:
        """Return the tools' schemas as OpenAI's API takes them."""
        return json.loads(json.dumps(self._toolkit.schemas))

    def action_for(self, turn: str) -> str:
        return calls.action_for(turn, self._toolkit.schemas)

    def rules(self, state: State) -> str:
        return self._rules

    def hidden_state(self, state: State) -> str:
        return briefing.hidden_state(self.domain, self.solved(state.task), self._has_user)

    def records(self, task: str, action: str) -> dict[str, Any]:
        """Look up the records that an action touches and that the hidden state leaves out."""
        solved = self.solved(task)
        tables = solved.task.tables
        found = self._index(next(iter(self._data.tasks)) if self._data else task).touched_by(action)
        for call in calls.calls_in(action, self._toolkit.schemas):
            named = self.domain.named_in(tables, calls.Exchange(call.name, call.arguments))
            found |= {f"{table}/{name}": tables[table].get(name) for table, name in named}
        told = {"/".join(key) for key in briefing.told_keys(self.domain, solved)}
        return {name: record for name, record in found.items() if name not in told}

    def expert_action(self, state: State) -> str | None:
        return expert_action(self.domain, self.solved(state.task), state)

    def sample_action(self, state: State, rng: random.Random) -> str:
        return actions.Scene(self.domain, self.solved(state.task), state, rng).sample()

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        scene = actions.Scene(self.domain, self.solved(state.task), state, rng)
        return [] if state.over else scene.probes()

    def glance(self, action: str) -> str:
        return actions.glance(self.domain, action)

    def wins_idly(self, task: str) -> bool:
        """Return whether an agent that calls nothing and says nothing of use wins a task."""
        solved = self.solved(task)
        return all(game.reward_parts(solved, State(task, solved.task.to_say)).values())

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return read_facts(self._toolkit, self._has_user, observation, action)

    def constraints(self, start: Start) -> TauConstraints:
        return TauConstraints(self.domain, self._has_user, start)

    def verb(self, action: str) -> str:
        verb = calls.verb(action)
        is_known = verb in (calls.MESSAGE, calls.BROKEN, calls.SEVERAL, *self._toolkit.entries)
        return verb if is_known else "unknown tool"

    def task_type(self, task: str) -> str:
        writes = {call.name for call in self.solved(task).accepted} & self._toolkit.writes
        return "several changes" if len(writes) > 1 else next(iter(writes), "no change")

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        made: list[tuple[bool, str]] = []
        for step in steps:
            each = calls.calls_in(step.action, self._toolkit.schemas)
            replies = calls.split_replies(step.observation, len(each)) or ()
            for call, reply in zip(each, replies, strict=False):
                if not reply.startswith("Error"):
                    made.append((call.name in self._toolkit.writes, game.call_key(call)))
        writes = tuple(sorted(key for is_write, key in made if is_write))
        reads = frozenset(("read", key) for is_write, key in made if not is_write)
        return Signature((("changes made", writes),), reads)

    def fault_injector(self) -> TauFaults:
        return TauFaults(self.domain, self._has_user, self.start, self.step)

    def _solve(self, task: str) -> Solved:
        if self._data and task in self._data.tasks:
            return solve(self._data.tasks[task], self._toolkit)
        if self._data or task not in _GENERATED:
            raise self._splits.unknown_task(task)
        rng = stream(self.name, VERSION, self._seed, task)
        return solve(self.domain.generate(rng, self._seed), self._toolkit)

    def _make_index(self, task: str) -> Records:
        tables = self.solved(task).task.tables
        return Records({name: tables[name] for name in self.domain.file_forms})

"""WebShop behind the benchmark contract."""

import functools
import random
import re
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import InputError, flag, unknown, whole_number
from ...core.hashing import digest
from ...core.records import Start, Step
from ..builtin import BuiltIn, Location, absolute
from ..contract import Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Briefing, Parts, Reader, Teaching
from ..splits import Splits
from . import briefing, experts, trail
from .actions import verb_of
from .catalogue import GOAL_KINDS, open_catalogue
from .constraints import WebShopConstraints
from .engine import DIALECTS, Shop, State
from .facts import read_facts
from .faults import WebShopFaults
from .generator import VERSION
from .goals import Goal, make_goal, split_goals

_SPLITTINGS = ("goal", "product")
_FRAME_ALLOWANCE = 1500  # characters, for the instruction, the buttons and wordier phrases
_TASK = re.compile(r"(.{1,10})/(0|[1-9][0-9]{0,8})")

_split_goals = functools.lru_cache(maxsize=8)(split_goals)


class WebShop(BuiltIn):
    """The WebShop benchmark. Its settings are in docs/reference/benchmarks/webshop.md."""

    name = "WebShop"
    summary = "Search a shop, choose options and buy what an instruction asks for"
    folder = Path(__file__).parent
    max_steps = 15

    def __init__(
        self,
        data: Location | None = None,
        goals: str = "synthetic",
        split_by: str | None = None,
        upstream_scoring: bool = False,
        dialect: str = "upstream",
        index: Location | None = None,
        generator_seed: int = 0,
    ) -> None:
        if split_by is None:
            split_by = "product" if data is None else "goal"
        self._goals = _one_of("goals", goals, GOAL_KINDS)
        self._split_by = _one_of("split_by", split_by, _SPLITTINGS)
        self._seed = whole_number("generator_seed", generator_seed, 0)
        scoring = flag("upstream_scoring", upstream_scoring)
        dialect = _one_of("dialect", dialect, DIALECTS)
        if data is None and goals == "human":
            raise InputError("The embedded catalogue has no human goals. Pass data= as well.")
        self.catalogue = open_catalogue(data, index, self._seed)
        self.shop = Shop(self.catalogue, scoring, dialect)
        self.observation_limit = self.catalogue.census.longest_page + _FRAME_ALLOWANCE
        self._data = absolute(data)
        shop = (goals, split_by, scoring, dialect)
        self._settings = (self._data, *shop, absolute(index), self._seed)
        if not any(self.catalogue.census.goal_counts[goals]):
            file = "items_human_ins.json" if goals == "human" else "items_ins_v2.json"
            raise InputError(
                f"No product in {self._data} has a {goals} goal. Put the {file} that belongs "
                "to these products beside them."
            )

    def __deepcopy__(self, memo: object) -> "WebShop":
        return self  # it never changes, and opening it again would read its files again

    def extra_parts(self) -> Parts:
        actions = Actions(
            searching_action=functools.partial(experts.searching_action, self.shop),
            sample_action=functools.partial(experts.sample_action, self.shop),
            shortcuts=functools.partial(experts.shortcuts, self.shop),
        )
        teaching = Teaching(continuation=functools.partial(trail.continuation, self.catalogue))
        return Parts(Briefing(tells_all=False), actions, Reader(blind_recall=0.96), teaching)

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._splits(split).tasks(split)

    def provenance(self, split: str | None) -> Provenance:
        name, census = self._splits(split).name(split), self.catalogue.census
        notes = [f"{self._goals} goals", f"split by {self._split_by}", f"seed {self._seed}"]
        if self.shop.upstream_scoring:
            notes.append("upstream's scoring")
        if self._data is None:
            source = f"embedded generated catalogue (generator {VERSION}, {', '.join(notes[1:])})"
        else:
            notes.insert(0, f"{len(census.asins):,} products")
            if census.skipped:
                notes.append(f"{census.skipped:,} skipped for a bad record or a repeated id")
            if census.unannotated:
                notes.append(f"{census.unannotated:,} not in the attribute file")
            if guessed := len(census.asins) - census.with_nouns:
                notes.append(f"nouns of {guessed:,} titles guessed")
            source = f"{self._data} ({', '.join(notes)})"
        settings = (self._goals, self._split_by, self._seed, self.shop.upstream_scoring)
        return Provenance(name, source, self._data is None, digest(census.hash, settings, name))

    def goal(self, task: str) -> Goal:
        match = _TASK.fullmatch(task)
        number = self.catalogue.numbers.get(match[1]) if match else None
        counts = self.catalogue.census.goal_counts[self._goals]
        if not match or number is None or int(match[2]) >= counts[number]:
            raise self._splits(None).unknown_task(task)
        return make_goal(self.catalogue, self._goals, number, int(match[2]), self._seed)

    def start(self, task: str) -> Outcome:
        return self.shop.start(self.goal(task))

    def step(self, state: State, action: str) -> Outcome:
        return self.shop.step(state, action)

    def rules(self, state: State) -> str:
        return briefing.rules(self.shop.dialect)

    def hidden_state(self, state: State) -> str:
        return briefing.tell(self.shop, state.goal)

    def expert_action(self, state: State) -> str | None:
        return experts.expert_action(self.shop, state)

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        return experts.probes(self.shop, state, rng)

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return read_facts(observation, action, previous)

    def constraints(self, start: Start) -> WebShopConstraints | None:
        is_synthetic = self._goals == "synthetic"
        constraints = WebShopConstraints(start, is_synthetic, self.shop.upstream_scoring)
        return constraints if constraints.readable else None

    def verb(self, action: str) -> str:
        return verb_of(action)

    def task_type(self, task: str) -> str:
        return "options" if self.goal(task).options else "plain"

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        place = trail.follow(start, steps)
        options = tuple(sorted(place.options))
        return Signature((("options", options), ("page", place.page.kind), ("product", place.asin)))

    def fault_injector(self) -> WebShopFaults:
        return WebShopFaults(self.shop, self.catalogue, self.goal, self.constraints)

    def _splits(self, split: str | None) -> Splits:
        source = str(self._data or "The embedded catalogue")
        settings = (self.catalogue, self._goals, self._split_by, source)
        held_out = _split_goals(*settings, with_train=False)
        try:
            if held_out.name(split) != "all" and held_out.tasks(split):
                return held_out
        except InputError:
            pass  # it is the training split, or an error that should name all of them
        return _split_goals(*settings, with_train=True)


def _one_of(setting: str, value: object, choices: tuple[str, ...]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise unknown(setting, value, choices)
    return value

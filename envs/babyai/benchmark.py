"""BabyAI behind the benchmark contract."""

import functools
import importlib.metadata
import random
import threading
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import flag, unknown
from ...core.hashing import digest
from ...core.records import Start, Step
from ..builtin import BuiltIn
from ..contract import Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Engine, Parts, Reader
from . import briefing
from .actions import near_misses, next_action
from .constraints import BabyAIConstraints
from .facts import read_facts
from .faults import BabyAIFaults, miscoloured
from .game import Game, State, Style
from .levels import choose_levels, is_strict, is_task, splits_of

_latest = threading.local()

# In low-level text each level has its own limit, and this is the largest of them.
_STEP_LIMITS = {"high": 50, "low": 4608}
_LONGEST_SHORTCUT = 30
_VERBS = (
    *("turn left", "turn right", "move forward", "go forward", "go to", "go through"),
    *("toggle and go through", "toggle", "pickup", "pick up", "drop", "check"),
)


class BabyAI(BuiltIn):
    """The BabyAI benchmark. Its settings are in docs/reference/benchmarks/babyai.md."""

    name = "BabyAI"
    summary = "Follow an instruction in a grid world seen as text"
    folder = Path(__file__).parent
    observation_limit = 4000

    def __init__(
        self, text: str = "high", levels: str | Sequence[str] | None = None, upstream: bool = False
    ) -> None:
        if text not in tuple(_STEP_LIMITS):
            raise unknown("text", text, _STEP_LIMITS)
        self.max_steps = _STEP_LIMITS[text]
        self._style = Style(text, flag("upstream", upstream))
        self._levels = choose_levels(levels)
        self._splits = splits_of(self._levels)
        self._game = Game(self._style)
        self._settings = (text, self._levels, upstream)

    def extra_parts(self) -> Parts:
        return Parts(
            actions=Actions(shortcuts=self.shortcuts),
            reader=Reader(blind_recall=0.91),
            engine=Engine(close=self._game.close),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._splits.tasks(split)

    def provenance(self, split: str | None) -> Provenance:
        name, version = self._splits.name(split), _minigrid_version()
        source = f"embedded BabyAI levels ({len(self._levels)}, from minigrid {version})"
        return Provenance(name, source, True, digest(version, self._levels, self._style, name))

    def start(self, task: str) -> Outcome:
        if not is_task(task):
            raise self._splits.unknown_task(task)
        return self._game.start(task)

    def step(self, state: State, action: str) -> Outcome:
        return self._game.step(state, action)

    def rules(self, state: State) -> str:
        return briefing.rules(self._style, is_strict(state.task))

    def hidden_state(self, state: State) -> str:
        return briefing.hidden_state(self._game.world(state), self._style)

    def expert_action(self, state: State) -> str | None:
        return None if state.over else next_action(self._game.world(state), self._style)

    def task_type(self, task: str) -> str:
        return task.partition("/")[0]

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        return _signature(start, tuple(steps), self._style)

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        return near_misses(state, self._style, rng)

    def shortcuts(self, state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
        """Return the expert's plans for a wrong colour, and for the last stage alone."""
        world = self._game.world(state)
        missions = {"wrong colour": miscoloured(world)}
        if len(world.stages) > 1:
            missions["out of order"] = world._replace(stages=world.stages[-1:])
        found = []
        for name, imagined in missions.items():
            plan: list[str] = []
            while len(plan) < _LONGEST_SHORTCUT and (action := next_action(imagined, self._style)):
                plan.append(action)
                outcome = self._style.imitate(imagined, action)
                imagined = outcome.state
                if outcome.terminated:
                    if outcome.success:
                        found.append((name, plan))
                    break
        return found

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return read_facts(observation, action, previous)

    def constraints(self, start: Start) -> BabyAIConstraints | None:
        constraints = BabyAIConstraints(start, self._style)
        return constraints if constraints.readable else None

    def verb(self, action: str) -> str:
        words = action.strip()[:30].lower() + " "
        return next((verb for verb in _VERBS if words.startswith(verb + " ")), "other")

    def fault_injector(self) -> BabyAIFaults:
        return BabyAIFaults(self._game)


def _signature(start: Start, steps: tuple[Step, ...], style: Style) -> Signature:
    """Return where an episode stands. Steps are slow to follow, so a thread keeps its latest."""
    opening, done, constraints = vars(_latest).pop("fold", (None, (), None))
    if constraints is None or opening != (start, style) or steps[: len(done)] != done:
        done, constraints = (), BabyAIConstraints(start, style)
    for step in steps[len(done) :]:
        constraints.record(step)
    _latest.fold = (start, style), steps, constraints
    return constraints.signature()


@functools.cache
def _minigrid_version() -> str:
    return importlib.metadata.version("minigrid")

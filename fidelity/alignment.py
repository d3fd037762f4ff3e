"""Lines a Gymnasium twin's tasks up with native's, where one seed opens differently in the two."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.records import Start
from ..envs.survey import Survey, other_draws
from ..simulators.contract import Layer, Prediction, Simulator
from .chance.numbers import skeleton
from .setup import CheckSetup

_TRIED_TASKS = 8
_RESETS = 3000  # in the search for one opening
_MOST_MISSES = 3  # of such searches, after which the twin is taken to lack native's openings
_FIRST_DRAW = 2_000_000


class Realigned(Layer):
    """Resets the twin with a seed of its own that opens as native did. No seed serves two tasks."""

    def __init__(self, inner: Simulator[Any], next_task: Callable[[], str]) -> None:
        super().__init__(inner)
        self._next_task = next_task
        self._unused: defaultdict[str | None, deque[str]] = defaultdict(deque)
        self._chosen: dict[str, str] = {}
        self._misses = 0
        self._lock = threading.Lock()

    def begin(self, start: Start) -> tuple[Any, Any]:
        with self._lock:
            if start.task not in self._chosen:
                self._chosen[start.task] = self._find(start) or start.task
        return super().begin(replace(start, task=self._chosen[start.task]))

    def step(self, state: Any, action: str, seed: int) -> tuple[Any, Prediction]:
        inner, prediction = self.inner.step(state[0], action, seed)
        return (inner, None), prediction

    def _find(self, start: Start) -> str | None:
        fitting = self._unused[start.observation]
        for _ in range(_RESETS if self._misses < _MOST_MISSES else 0):
            if fitting:
                break
            task = self._next_task()
            self._unused[self.inner.opening(replace(start, task=task))].append(task)
        self._misses += not fitting
        return fitting.popleft() if fitting else None


def align(setup: CheckSetup, found: Survey) -> None:
    """Realign a twin that draws its openings with random numbers of its own.

    One whose openings are wrong is left as it is, for the gate on openings to convict.
    """
    native, simulator = setup.branching.native, setup.simulator
    engine = native.benchmark.parts.engine
    if not (engine.redraw and engine.has_splits):
        return
    starts = [setup.branching.replay(task, ()).start for task in setup.source.tasks[:_TRIED_TASKS]]
    pairs = [(start.observation, simulator.opening(start) or "") for start in starts]
    differing = [pair for pair in pairs if setup.openings.agree(setup.chain, *pair) is False]
    if len(differing) < len(pairs) / 2:
        return
    if not found.is_tested and all(skeleton(ours) == skeleton(its) for ours, its in differing):
        raise InputError(
            f"{simulator.name} plays other tasks than {native.benchmark.name}: one seed opens with "
            f"{differing[0][0]!r:.150} natively and {differing[0][1]!r:.150} in the twin, and no "
            "opening comes twice. Have its reset() draw the opening from the seed as native does."
        )
    if simulator.traits.deterministic:
        draws = other_draws(native, setup.source.tasks, _FIRST_DRAW)
        setup.simulator = Realigned(simulator, draws.__next__)
        note = "A seed opens differently in the twin, so seeds were sought that open alike."
        setup.notes = [*setup.notes, note]

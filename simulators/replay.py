"""A real engine as a predictor, for checking an environment against itself or against code."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from ..core.records import Start, Step
from ..envs.adapters.live import EnvironmentRaised
from ..envs.contract import Benchmark, Outcome
from .predictor import Prediction


def as_step(action: str, outcome: Outcome) -> Step:
    """What a twin may say of an outcome: not the engine's reasons."""
    _, observation, admissible, reward, terminated, success, *_ = outcome
    return Step(action, observation, reward, terminated, success, admissible)


class ReplayPredictor:
    """Plays the history's actions on `benchmark`, and ignores the history's observations.

    So it cannot be teacher-forced, unless its history is native's anyway. `step` replaces the
    benchmark's own.
    """

    deterministic = True

    def __init__(
        self,
        name: str,
        benchmark: Benchmark,
        teacher_forcing: bool = True,
        step: Callable[[Any, str], Outcome] | None = None,
    ) -> None:
        self.name = name
        self.benchmark = benchmark
        self.teacher_forcing = teacher_forcing
        self._step = step
        self._latest = threading.local()  # so that an episode costs linear time, not quadratic

    def __reduce__(self) -> tuple[Any, ...]:
        return ReplayPredictor, (self.name, self.benchmark, self.teacher_forcing, self._step)

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        try:
            return Prediction(as_step(action, self.advance(start, history, action)[1]))
        except EnvironmentRaised as error:
            if not history:
                self.benchmark.start(start.task)  # a twin that cannot even reset is bad input
            return Prediction(Step(action, ""), malformed=str(error))

    def advance(self, start: Start, history: Sequence[Step], action: str) -> tuple[Any, Outcome]:
        """The state before `action`, and its outcome."""
        step = self._step or self.benchmark.step
        path = (start.task, *(each.action for each in history))
        if getattr(self._latest, "path", None) == path:
            state = self._latest.state
        else:
            state = self.benchmark.start(start.task).state
            for earlier in path[1:]:
                state = step(state, earlier).state
        outcome = step(state, action)
        self._latest.path, self._latest.state = (*path, action), outcome.state
        return state, outcome

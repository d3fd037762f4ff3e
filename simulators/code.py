"""Real engines as simulators, for checking an environment against itself or against code."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

from ..core.records import Start, Step
from ..core.secrets import without_secrets
from ..envs.adapters.gym import GymAdapter
from ..envs.adapters.live import EnvironmentRaised
from ..envs.contract import Outcome
from ..envs.parts import Benchmark
from ..envs.registry import registered_id
from .contract import HistorySimulator, Prediction, Traits


def as_step(action: str, outcome: Outcome) -> Step:
    """What a twin may say of an outcome: not the engine's reasons."""
    _, observation, admissible, reward, terminated, success, *_ = outcome
    return Step(action, observation, reward, terminated, success, admissible)


class CodeSimulator(HistorySimulator):
    """Plays the history's actions on `benchmark`, and ignores the history's observations.

    So it can be forced only if it agrees with native anyway. `step` replaces the benchmark's own.
    """

    def __init__(
        self,
        name: str,
        benchmark: Benchmark,
        can_force: bool = True,
        step: Callable[[Any, str], Outcome] | None = None,
    ) -> None:
        self.name = name
        self.benchmark = benchmark
        self._can_force = can_force
        self._step = step
        self._latest = threading.local()  # so that an episode costs linear time, not quadratic

    def __reduce__(self) -> tuple[Any, ...]:
        return CodeSimulator, (self.name, self.benchmark, self._can_force, self._step)

    @property
    def traits(self) -> Traits:
        return Traits(self._can_force, deterministic=True, lists_actions=True)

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


class GymSimulator(CodeSimulator):
    """Another Gymnasium environment as the twin. It takes those of native's settings that fit."""

    def __init__(self, env: Any, native_settings: dict[str, Any], options: dict[str, Any]) -> None:
        shared = {key: value for key, value in native_settings.items() if key != "max_steps"}
        optional = frozenset(shared) - options.keys()
        env = registered_id(env) or env
        self._adapter = GymAdapter(env, shared | options, shared=optional, is_twin=True)
        self._options = options
        super().__init__(self._adapter.name, self._adapter, can_force=False)

    def describe(self) -> dict[str, Any]:
        code = self._adapter.provenance(None).hash
        return {"name": self.name, "hash": code, "options": without_secrets(self._options)}

    def close(self) -> None:
        self._adapter.close()

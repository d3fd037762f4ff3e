"""A simulator that gives stored replies, and one that stores another's."""

from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import ModelFailure
from ..core.records import Start, Step
from .contract import Prediction, Simulator, Traits


class RecordedSimulator(Simulator[int]):
    """The twin's side of a logged episode. Its state counts the steps that it has given."""

    name = "log"

    def __init__(self, log_hash: str, steps: Sequence[Step] = ()) -> None:
        self.steps = steps
        self._log_hash = log_hash

    @property
    def traits(self) -> Traits:
        return Traits(can_force=False, deterministic=True)

    def begin(self, start: Start) -> int:
        return 0

    def step(self, state: int, action: str, seed: int) -> tuple[int, Prediction]:
        return state + 1, Prediction(self.steps[state])

    def describe(self) -> dict[str, Any]:
        return {"name": self.name, "hash": self._log_hash}


class Recorder(Simulator[Any]):
    """Keeps what another simulator says in one episode. It calls `on_step` before each step."""

    def __init__(
        self, simulator: Simulator[Any], on_step: Callable[[], None] | None = None
    ) -> None:
        self.name = simulator.name
        self.predictions: list[Prediction] = []
        self.failed: tuple[str, ModelFailure] | None = None  # the action, and why it got no reply
        self._simulator = simulator
        self._on_step = on_step

    def begin(self, start: Start) -> Any:
        return self._simulator.begin(start)

    def opening_of(self, state: Any) -> str | None:
        return self._simulator.opening_of(state)

    def step(self, state: Any, action: str, seed: int) -> tuple[Any, Prediction]:
        if self._on_step:
            self._on_step()
        try:
            state, prediction = self._simulator.step(state, action, seed)
        except ModelFailure as failure:
            self.failed = action, failure
            raise
        self.predictions.append(prediction)
        return state, prediction

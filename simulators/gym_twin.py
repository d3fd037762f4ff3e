"""Another Gymnasium environment as a twin's simulator."""

import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..core.records import Start, Step
from ..core.secrets import without_secrets
from ..envs.adapters.gym import FRESH, GymAdapter
from ..envs.adapters.live import EnvironmentRaised, Live
from ..envs.adapters.survey import walk, walks
from ..envs.native import NativeEnv
from ..envs.parts import Benchmark
from ..envs.registry import registered_id
from .contract import Prediction, Simulator, Traits, as_step

# How long a twin with random numbers of its own may take to draw a given episode again.
MOST_TRIES = 2000
SECONDS = 0.5


class _Seat:
    """The engine of one episode, and the steps that it has played. A copy has no engine."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.engine: Live | None = None
        self.steps: tuple[Step, ...] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return _Seat, ()


class Episode(NamedTuple):
    """A point in one of the twin's episodes."""

    task: str
    opening: str
    steps: tuple[Step, ...]
    seat: _Seat


class GymSimulator(Simulator[Episode]):
    """Plays each episode forward in an instance of its own, so that its draws hold.

    To go back, it replays until it draws the same steps again. It takes those of native's settings
    that fit.
    """

    def __init__(self, env: Any, native_settings: dict[str, Any], options: dict[str, Any]) -> None:
        ours = registered_id(env)
        left_out = (FRESH,) if ours else (FRESH, "max_steps")
        shared = {key: value for key, value in native_settings.items() if key not in left_out}
        optional = frozenset(shared) - options.keys()
        self._adapter = GymAdapter(ours or env, shared | options, shared=optional, is_twin=True)
        self._options = options
        self.name = self._adapter.name
        self._native: Benchmark | None = None
        self._repeats = True
        self._idle: list[Live] = []
        self._opened: list[Live] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_idle": [], "_opened": []}

    def stand_in_for(self, native: NativeEnv) -> None:
        """Write values as `native` does, and find out whether the seed decides everything."""
        self._native = native.benchmark
        seat = _Seat()
        engine = self._engine(seat)
        if engine.can_replay:
            played = enumerate(walks(engine, native.tasks, 6, 10, SECONDS))
            self._repeats = all(each == walk(engine, each.task, 10, n) for n, each in played)

    @property
    def traits(self) -> Traits:
        adapter = self._adapter
        limit = adapter.max_steps if adapter.parts.engine.states_limit else None
        return Traits(False, self._repeats, lists_actions=True, step_limit=limit)

    def begin(self, start: Start) -> Episode:
        """Reset. A twin that ignores the seed is reset until it opens as native did, if it can."""
        seat = _Seat()
        engine = self._engine(seat)
        opening = engine.reset(start.task).observation
        seen = set()
        for tries in self._tries():
            seen.add(opening)
            if opening == start.observation or (tries > 20 and len(seen) == 1):
                break
            opening = engine.reset(start.task).observation
        seat.steps = ()
        return Episode(start.task, opening, (), seat)

    def opening_of(self, state: Episode) -> str:
        return state.opening

    def step(self, state: Episode, action: str, seed: int) -> tuple[Episode, Prediction]:
        seat = state.seat
        with seat.lock:
            engine, stands, seat.steps = self._engine(seat), seat.steps is state.steps, None
            try:
                if not stands:
                    self._go_to(engine, state)
                outcome = engine.step(action)
            except EnvironmentRaised as error:
                return state, Prediction(Step(action, ""), malformed=str(error))
            seat.steps = steps = (*state.steps, as_step(action, outcome))
        return state._replace(steps=steps), Prediction(steps[-1], truncated=outcome.truncated)

    def force(self, state: Episode, native: Step) -> Episode:
        """Take native's action. An engine cannot take native's reply too."""
        return self.step(state, native.action, 0)[0]

    def _go_to(self, engine: Live, state: Episode) -> None:
        for _ in self._tries():
            if engine.reset(state.task).observation == state.opening and all(
                as_step(step.action, engine.step(step.action)) == step for step in state.steps
            ):
                return
        engine.reset(state.task)
        for step in state.steps:
            engine.step(step.action)

    def _tries(self) -> Iterator[int]:
        deadline = time.monotonic() + SECONDS
        for number in range(0 if self._repeats else MOST_TRIES):
            if time.monotonic() > deadline:
                return
            yield number

    def _engine(self, seat: _Seat) -> Live:
        """Return the seat's engine. It serves another episode once nothing refers to this one."""
        if seat.engine is None:
            try:
                seat.engine = self._idle.pop()
            except IndexError:
                seat.engine = self._adapter.open_engine(self._native)
                self._opened.append(seat.engine)
            weakref.finalize(seat, self._idle.append, seat.engine)
        return seat.engine

    def describe(self) -> dict[str, Any]:
        code = self._adapter.provenance(None).hash
        return {"name": self.name, "hash": code, "options": without_secrets(self._options)}

    def close(self) -> None:
        opened, self._opened, self._idle = self._opened, [], []
        for engine in opened:
            engine.close()
        self._adapter.close()

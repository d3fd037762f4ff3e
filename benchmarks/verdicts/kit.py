"""Ways to write a twin in a few lines. Each decorator turns a function into a `Twin`.

The function's name and docstring become the twin's. A file named `wrong_HALF.py` or
`right_HALF.py` lists its twins by defining them:

    @engine("Maze", Differs("reward", expert))
    def maze_pays_double(turn: Turn) -> Outcome:
        "A win pays 2."
        return turn.truth._replace(reward=2 * turn.truth.reward)
"""

import functools
import random
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import gymnasium as gym

from twingym.core import Start, Step
from twingym.envs.contract import Outcome
from twingym.envs.native import NativeEnv
from twingym.simulators import Prediction, Predictor, make_twin
from twingym.simulators.contract import PredictorSimulator, Traits
from twingym.simulators.reference import open_reference

Env = gym.Env[str, str]
Native = str | Callable[[], Env]  # a benchmark's name, or what makes another environment


class Witness(Protocol):
    """Evidence about a twin that does not use the checker. See witnesses.py."""

    def test(self, twin: "Twin") -> tuple[bool, str]:
        """Return whether the evidence holds, and what was seen."""
        ...


class Counter:
    """Counts a twin's steps, from any thread."""

    def __init__(self) -> None:
        self.steps = 0
        self._lock = threading.Lock()

    def add(self) -> None:
        with self._lock:
            self.steps += 1


@dataclass(frozen=True)
class Twin:
    """A twin whose truth is known. It has either a `predictor` or a `wrap` around native."""

    name: str
    about: str
    native: Native
    witness: Witness | None
    knowledge: str = "informed"
    predictor: Callable[[], Predictor] | None = None
    wrap: Callable[[Any], Env] | None = None

    def open_native(self) -> Any:
        return _shared(self.native).fresh() if isinstance(self.native, str) else self.native()

    def open(self) -> Env:
        """Return the twin as an environment, as an agent would train in it."""
        if self.wrap:
            return self.wrap(self.open_native())
        assert self.predictor
        return make_twin(self.native, self.predictor(), knowledge=self.knowledge)

    def settings(self, counter: Counter, as_model: bool = False) -> dict[str, Any]:
        """Return the keywords that give this twin to `check`, as code or as if calls cost money."""
        if self.predictor:
            simulator = _CountedPredictor(self.name, self.predictor(), counter)
            simulator = _Costly(simulator) if as_model else simulator
            return {"simulator": simulator, "knowledge": self.knowledge}
        return {"twin": lambda: _CountedEnv(self.open(), counter), "knowledge": self.knowledge}


@functools.cache
def _shared(name: str) -> NativeEnv:
    return gym.make(f"twingym/{name}-v0").unwrapped


class _CountedPredictor:
    def __init__(self, name: str, inner: Predictor, counter: Counter) -> None:
        self.name, self._inner, self._counter = name, inner, counter

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        self._counter.add()
        # Only the step is passed on: a reference twin's `reply` would name its planted fault.
        return Prediction(self._inner.predict(start, history, action, seed).step)


class _Costly(PredictorSimulator):
    traits = Traits(costs_calls=True)


class _CountedEnv(gym.Wrapper):
    def __init__(self, env: Env, counter: Counter) -> None:
        super().__init__(env)
        self._counter = counter

    def step(self, action: str) -> Any:
        self._counter.add()
        return self.env.step(action)


class Turn(NamedTuple):
    """What an `engine` twin's function is given. `truth` is the real engine's answer."""

    benchmark: Any
    start: Start
    history: Sequence[Step]
    state: Any  # before the action
    action: str
    truth: Outcome
    rng: random.Random

    def say(self, observation: str) -> Outcome:
        """Return the true outcome with another text."""
        return self.truth._replace(observation=observation)

    def win(self, observation: str | None = None) -> Outcome:
        """Return the true outcome as a paid win."""
        said = self.truth if observation is None else self.say(observation)
        return said._replace(reward=1.0, terminated=True, success=True)


Answer = Callable[[Turn], Outcome]


class _Node(NamedTuple):
    state: Any
    children: dict[tuple[str, str], "_Node"]  # by action and observation


class EnginePredictor:
    """Plays the real engine, and passes each step through `answer`.

    `answer` may return a state of its own, provided that it does not sample it. The twin goes on
    from that state where the history shows its own reply, and from the true one where the history
    shows another, as when it is teacher-forced. A state depends on the history alone, so threads
    that race to cache one store equal values.
    """

    def __init__(self, name: str, benchmark: Any, answer: Answer) -> None:
        self.name, self._benchmark, self._answer = name, benchmark, answer
        self._root = functools.lru_cache(maxsize=32)(
            lambda task: _Node(benchmark.start(task).state, {})
        )

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        node = self._root(start.task)
        for index, step in enumerate(history):
            key = step.action, step.observation
            if key not in node.children:
                turn = self._turn(start, history[:index], node.state, step.action, 0)
                own = self._answer(turn)
                state = own.state if own.observation == step.observation else turn.truth.state
                node.children.setdefault(key, _Node(state, {}))
            node = node.children[key]
        said = self._answer(self._turn(start, history, node.state, action, seed))
        ending = said.reward, said.terminated, said.success
        return Prediction(Step(action, said.observation, *ending, said.admissible))

    def _turn(
        self, start: Start, history: Sequence[Step], state: Any, action: str, seed: int
    ) -> Turn:
        truth = self._benchmark.step(state, action)
        return Turn(self._benchmark, start, history, state, action, truth, random.Random(seed))


def engine(
    benchmark: str, witness: Witness | None = None, knowledge: str = "informed"
) -> Callable[[Answer], Twin]:
    """Make a twin of a function from a `Turn` to the `Outcome` that the twin reports."""

    def make(answer: Answer) -> Twin:
        def predictor() -> Predictor:
            return EnginePredictor(answer.__name__, _shared(benchmark).benchmark, answer)

        return Twin(answer.__name__, _about(answer), benchmark, witness, knowledge, predictor)

    return make


Retell = Callable[[Step, Sequence[Step], random.Random], Step]


class BlindPredictor:
    """Plays a blind reference twin, and passes each step through `retell`.

    The reference twin reads the history, so what `retell` writes must stay readable to the
    benchmark's fact parser.
    """

    def __init__(self, name: str, inner: Predictor, retell: Retell) -> None:
        self.name, self._inner, self._retell = name, inner, retell

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        step = self._inner.predict(start, history, action, seed).step
        return Prediction(self._retell(step, history, random.Random(f"retell {seed}")))


def blind(benchmark: str, witness: Witness, kind: str = "blind") -> Callable[[Retell], Twin]:
    """Make a blind twin of a function of `reference/KIND`'s step, the history and a generator."""

    def make(retell: Retell) -> Twin:
        def predictor() -> Predictor:
            inner = open_reference(f"reference/{kind}", _shared(benchmark).benchmark)
            return BlindPredictor(retell.__name__, inner, retell)

        return Twin(retell.__name__, _about(retell), benchmark, witness, "blind", predictor)

    return make


def environment(native: Native, witness: Witness | None = None) -> Callable[[Any], Twin]:
    """Make a `--twin` of a function, or a wrapper class, that takes a native environment."""

    def make(wrap: Any) -> Twin:
        return Twin(wrap.__name__, _about(wrap), native, witness, wrap=wrap)

    return make


class Altered(gym.Wrapper):
    """An environment whose `reset` and `step` results pass through functions."""

    def __init__(
        self,
        env: Env,
        reset: Callable[..., tuple[Any, ...]] | None = None,
        step: Callable[..., tuple[Any, ...]] | None = None,
    ) -> None:
        super().__init__(env)
        self._after_reset, self._after_step = reset, step

    def reset(self, **settings: Any) -> Any:
        result = self.env.reset(**settings)
        return self._after_reset(*result) if self._after_reset else result

    def step(self, action: str) -> Any:
        result = self.env.step(action)
        return self._after_step(*result) if self._after_step else result


def exact(native: Native) -> Twin:
    """Return the twin that is native itself."""
    about = "The real engine."
    if not isinstance(native, str):
        return Twin(f"{native.__name__.lower()}_exact", about, native, None, wrap=lambda env: env)

    def predictor() -> Predictor:
        return EnginePredictor("exact", _shared(native).benchmark, lambda turn: turn.truth)

    return Twin(f"{native.lower()}_exact", about, native, None, predictor=predictor)


def _about(function: Any) -> str:
    assert function.__doc__, f"{function.__name__} needs a one-line docstring"
    return function.__doc__

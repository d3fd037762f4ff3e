"""What plays a twin: a `Simulator`, or a user's `Predictor`, which is wrapped as one."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypeVar, runtime_checkable

from ..core.records import Start, Step
from ..models.protocol import Message

if TYPE_CHECKING:
    from ..models.caller import Caller

State = TypeVar("State")


@dataclass(frozen=True, slots=True)
class Prediction:
    """A twin's next step, as `Predictor.predict` returns it.

    Attributes:
        step: The action with the twin's observation, reward and ending.
        malformed: How the reply broke its format. Empty if it did not.
        reply: The simulator's own text, where there is one.
        prompt: The id of its prompt in the run's prompts.jsonl. twingym sets this.

    Example:
        >>> Prediction(Step("open door", "The door is locked.")).step.reward
        0.0
    """

    step: Step
    malformed: str = ""
    reply: str | None = None
    prompt: str | None = None


@runtime_checkable
class Predictor(Protocol):
    """A twin written in code. It keeps nothing between calls, and threads may share it.

    Attributes:
        name: What reports call it.

    Example:
        >>> class Stuck:
        ...     name = "stuck"
        ...     def predict(self, start, history, action, seed=0):
        ...         return Prediction(Step(action, "Nothing happens."))
        >>> check("ALFWorld", simulator=Stuck()).verdict
        'unfaithful'
    """

    @property
    def name(self) -> str: ...

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        """Predict what follows an action.

        Args:
            start: What the twin was told when the episode began.
            history: The earlier steps. They may be native's, and not this twin's own.
            action: The action to answer.
            seed: Decides any sampling.

        Returns:
            The predicted step.
        """
        ...


@dataclass(frozen=True)
class Traits:
    """What the checker needs to know about a simulator."""

    can_force: bool = True  # it can continue from native's steps, in place of its own
    deterministic: bool = False  # the seed makes no difference
    costs_calls: bool = False
    is_blind: bool = False  # it never uses the hidden state, even if it is told
    lists_actions: bool = False  # its steps have admissible lists of their own


class Simulator(Generic[State]):
    """Plays episodes from immutable states, so that any state may be continued many times.

    A subclass defines `begin` and `step`, and `force` unless its traits say that it cannot.
    Threads share one simulator.
    """

    name: str

    @property
    def traits(self) -> Traits:
        return Traits()

    @property
    def callers(self) -> Sequence["Caller"]:
        """The models that it calls, for a run to log and to budget."""
        return ()

    def begin(self, start: Start) -> State:
        """Return the state in which an episode opens."""
        raise NotImplementedError

    def step(self, state: State, action: str, seed: int) -> tuple[State, Prediction]:
        """Answer an action. A call that fails raises `ModelFailure`."""
        raise NotImplementedError

    def force(self, state: State, native: Step) -> State:
        """Return the state after `native`, as if that had been its own answer."""
        raise NotImplementedError

    def prompt(self, state: State, action: str) -> tuple[Message, ...]:
        """Return what `step` would send to a model, for an estimate of the cost."""
        return ()

    def describe(self) -> dict[str, Any]:
        """Return all that decides its replies, for a run's configuration."""
        return {"name": self.name}

    def without_reuse(self) -> "Simulator[State]":
        """Return a copy that asks again for each seed, where this one would reuse a reply."""
        return self

    def unseen(self, tasks: tuple[str, ...]) -> tuple[str, ...]:
        """Return the tasks that it was not fitted on."""
        return tasks

    def close(self) -> None:
        """Release what it has opened."""


class History(NamedTuple):
    """An episode so far."""

    start: Start
    steps: tuple[Step, ...] = ()

    def after(self, step: Step) -> "History":
        return History(self.start, (*self.steps, step))


class HistorySimulator(Simulator[History]):
    """A simulator whose state is its history. A subclass defines `predict`."""

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        raise NotImplementedError

    def begin(self, start: Start) -> History:
        return History(start)

    def step(self, state: History, action: str, seed: int) -> tuple[History, Prediction]:
        prediction = self.predict(state.start, state.steps, action, seed)
        return state.after(prediction.step), prediction

    def force(self, state: History, native: Step) -> History:
        return state.after(native.as_shown())


class PredictorSimulator(HistorySimulator):
    """A user's `Predictor`, as a simulator."""

    def __init__(self, predictor: Predictor) -> None:
        self.name = predictor.name
        self._predictor = predictor

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        return self._predictor.predict(start, history, action, seed)

"""The values and interfaces that a benchmark and its parts deal in."""

import random
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

from ..core.records import Start, Step


class Outcome(NamedTuple):
    """The result of starting a task or taking an action."""

    state: Any
    observation: str
    admissible: tuple[str, ...] = ()
    reward: float = 0.0
    terminated: bool = False
    success: bool = False
    reason: str = ""  # why the action was refused; empty if it was accepted
    changed: bool | None = False
    truncated: bool = False  # by a limit of the benchmark's own
    details: Mapping[str, Any] | None = None  # plain values, such as the parts of a score


class Provenance(NamedTuple):
    """Where a split's tasks came from."""

    split: str
    source: str
    embedded: bool
    hash: str


@dataclass(frozen=True, slots=True)
class Signature:
    """Where an episode stands, in the terms that decide whether a reference step applies.

    A reference's `exactly` must equal the student's; its `at_least` must be among the student's.
    Values are plain and sorted, so that a signature reads the same in every process.
    """

    exactly: tuple[tuple[str, Hashable], ...] = ()
    at_least: frozenset[tuple[str, Hashable]] = frozenset()

    def supports(self, student: "Signature") -> bool:
        return self.exactly == student.exactly and self.at_least <= student.at_least


class Skill(NamedTuple):
    """A piece of advice for a teacher, and when it applies."""

    title: str
    principle: str
    when: str


class Probe(NamedTuple):
    """A near-miss action that native refuses, and a similar one that it accepts."""

    family: str
    action: str
    neighbour: str | None = None


# In `Facts.implied`, marks a slot whose value the agent must not be told at this step.
SECRET = "<secret>"


@dataclass(frozen=True, slots=True)
class Facts:
    """What one observation says, whatever its wording.

    `slots` must be matched; a frozenset is a closed list, where omission means absence. `implied`
    values need not be stated, but must not be contradicted. `understood` is false if some of the
    text was not read. `progress` orders observations from worse to better for the agent.
    """

    accepted: bool | None = None
    slots: Mapping[str, Hashable] = field(default_factory=dict)
    implied: Mapping[str, Hashable] = field(default_factory=dict)
    understood: bool = True
    progress: float | None = None

    @property
    def empty(self) -> bool:
        return self.accepted is None and not self.slots


class Constraints(Protocol):
    """What a blind twin has been shown in one episode."""

    def violation(self, step: Step) -> str | None:
        """The label of the fault that keeps `step` from coming next in any hidden world.

        None if it could, or in any doubt. `contradiction` if it breaks no rule, only what
        earlier steps revealed.
        """
        ...

    def record(self, step: Step) -> None:
        """Take `step` as true, dropping earlier claims that conflict with it."""
        ...

    def could_give(self, step: Step) -> bool:
        """Return whether native is known to give `step` next at times. Doubt gives False."""
        return False

    def luck(self, step: Step) -> "Luck | None":
        """Return whether `step` discovered something to the agent's gain, or None if nothing."""
        return None


def ending_violation(step: Step, wins: bool | None, ends: bool = False) -> str | None:
    """Return the label of a wrong ending or reward, where success pays 1 and ends the episode.

    `wins` says whether the step should win, and is None if that is unknown. `ends` says whether
    it should end the episode even without a win.
    """
    if wins is not None and step.success != wins:
        return "false_success" if step.success else "missed_success"
    if step.reward != step.success:
        return "wrong_reward"
    return "wrong_termination" if step.terminated != (step.success or ends) else None


class Luck(NamedTuple):
    """Whether a discovery favoured the agent, and the fair chance of that if it is known."""

    hit: bool
    chance: float | None = None


class DocumentWriter(Protocol):
    """Prompts a simulator for search results, as ZeroSearch does.

    It is plain, picklable data, and reads the answer from `start`, never from the native engine.
    """

    def prompt(self, start: Start, action: str, noisy: bool) -> str | None:
        """A request for useful or noisy documents, or None if `action` is not a search."""
        ...

    def wrap(self, documents: str) -> str:
        """The observation that shows the simulator's documents."""
        ...


Mood = Literal["honest", "lucky", "forgetful"]


class FaultInjector(Protocol):
    """What the reference twins need in order to be wrong on purpose, in known ways."""

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        """The same facts in one of `wordings`."""
        ...

    def distort(self, label: str, state: Any, action: str, rng: random.Random) -> str | None:
        """The reply to `action` in `state` with that one fault, or None if it cannot occur."""
        ...

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """A freshly drawn state that, unless forgetful, fits the history; and its reply."""
        ...

    def lenient_step(self, state: Any, action: str) -> Outcome:
        """Take a step as the benchmark does, but with one rule missing."""
        ...

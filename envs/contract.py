"""What a benchmark supplies. Only `Benchmark` is required; each other protocol adds a measure.

States are immutable and picklable, so a snapshot is a reference.
"""

import random
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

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


class Benchmark(Protocol):
    """A family of tasks. Its splits include `train`, `validation` and `test`."""

    name: str
    max_steps: int
    observation_limit: int  # characters; a twin's reply that is longer is malformed
    refusal: str | None  # the fixed reply to a refused action, if there is one

    def tasks(self, split: str | None) -> tuple[str, ...]:
        """Sorted ids. None means the test split."""
        ...

    def provenance(self, split: str | None) -> Provenance: ...

    def start(self, task: str) -> Outcome: ...

    def step(self, state: Any, action: str) -> Outcome: ...


@runtime_checkable
class HasRules(Protocol):
    def rules(self, state: Any) -> str:
        """The rules in prose. They reveal nothing that the agent could not know."""
        ...


@runtime_checkable
class HasHiddenState(Protocol):
    """One that is too large to tell whole, such as a corpus, also sets `tells_all = False`.

    Its informed twin is then judged as a blind one is, by a ledger that knows what was told.
    """

    def hidden_state(self, state: Any) -> str:
        """Enough about a starting state to predict every reply."""
        ...


def tells_all(benchmark: object) -> bool:
    return getattr(benchmark, "tells_all", True)


@runtime_checkable
class HasExpert(Protocol):
    def expert_action(self, state: Any) -> str | None:
        """The next action of a winning plan, or None if the task is over or cannot be won."""
        ...


@runtime_checkable
class HasSearcher(Protocol):
    def searching_action(self, state: Any) -> str | None:
        """Like `expert_action`, from only what the agent has been shown."""
        ...


@runtime_checkable
class HasSampler(Protocol):
    def sample_action(self, state: Any, rng: random.Random) -> str:
        """A valid action without insight, where `admissible` holds templates for free text."""
        ...


@runtime_checkable
class HasTools(Protocol):
    """An action is an agent's whole turn, which may hold `<tool_call>` blocks."""

    tool_rules: str  # what a tool-calling agent must know beside the schemas

    def tools(self, state: Any) -> list[dict[str, Any]]:
        """Function schemas, each with `name`, `description` and `parameters`."""
        ...


@runtime_checkable
class HasOwnTags(Protocol):
    def action_for(self, turn: str) -> str:
        """A turn of `<tool_call>` blocks or plain text, in the benchmark's own action format."""
        ...


@runtime_checkable
class HasTaskTypes(Protocol):
    def task_type(self, task: str) -> str:
        """The kind or source of a task, for breakdowns and for choosing skills."""
        ...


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


@runtime_checkable
class HasSignature(Protocol):
    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        """From only what the agent was shown, so that it works in a twin too."""
        ...


class Skill(NamedTuple):
    title: str
    principle: str
    when: str


@runtime_checkable
class HasSkills(Protocol):
    def skills(self, task: str) -> Sequence[Skill]:
        """General advice, then advice for the task's type. It never gives an answer away."""
        ...


@runtime_checkable
class HasAnswer(Protocol):
    def reveals_answer(self, task: str, action: str, observation: str) -> bool | None:
        """Whether a reply holds the task's answer. None if that says nothing here, as when the
        action is no look-up, or the answer is "yes" or is already in the question or the action."""
        ...


class Probe(NamedTuple):
    """A near-miss action that native refuses, and a similar one that it accepts."""

    family: str
    action: str
    neighbour: str | None = None


@runtime_checkable
class HasProbes(Protocol):
    def probes(self, state: Any, rng: random.Random) -> Sequence[Probe]: ...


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


@runtime_checkable
class HasFacts(Protocol):
    """It sets `ends_silently = True` if native ends an episode with an empty reply."""

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        """Read `observation`, the reply to `action` after the observation `previous`."""
        ...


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


def ending_violation(step: Step, wins: bool | None, ends: bool = False) -> str | None:
    """For benchmarks where success pays 1 and ends the episode. `wins` is None if unknown."""
    if wins is not None and step.success != wins:
        return "false_success" if step.success else "missed_success"
    if step.reward != step.success:
        return "wrong_reward"
    return "wrong_termination" if step.terminated != (step.success or ends) else None


class Luck(NamedTuple):
    """Whether a discovery favoured the agent, and the fair chance of that if it is known."""

    hit: bool
    chance: float | None = None


@runtime_checkable
class WeighsLuck(Protocol):
    def luck(self, step: Step) -> Luck | None:
        """A ledger's view of `step`, or None if it discovers nothing."""
        ...


@runtime_checkable
class HasLedger(Protocol):
    """It may also state `blind_recall`, the share of planted faults that its ledger finds."""

    def ledger(self, start: Start) -> Constraints | None:
        """None if the opening observation cannot be read."""
        ...


@runtime_checkable
class HasVerbs(Protocol):
    def verb(self, action: str) -> str:
        """The action's kind, for breakdowns. The default is its first word."""
        ...


@runtime_checkable
class HasGlance(Protocol):
    def glance(self, action: str) -> str:
        """A harmless action that would show whether `action` changed anything."""
        ...


@runtime_checkable
class HasShortcuts(Protocol):
    def shortcuts(self, state: Any, rng: random.Random) -> Sequence[tuple[str, Sequence[str]]]:
        """Named action sequences from the start that would win if some rule were missing."""
        ...


@runtime_checkable
class HasResetOptions(Protocol):
    def task_for(self, options: Mapping[str, Any]) -> str:
        """The task that reset options other than `task` ask for."""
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
        """`step`, with one rule missing."""
        ...


@runtime_checkable
class HasDoubles(Protocol):
    def doubles(self) -> FaultInjector: ...


@runtime_checkable
class Closable(Protocol):
    def close(self) -> None: ...

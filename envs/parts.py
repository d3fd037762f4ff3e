"""A benchmark and its optional parts. Each member that it declares adds a measure or a method.

Code that needs a member reads it from `benchmark.parts`, and finds None if there is none.
States are immutable and picklable, so a snapshot is a reference.
"""

import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ..core.records import Episode, Start, Step
from .adapters.translation import Translation
from .contract import (
    Constraints,
    DocumentWriter,
    Facts,
    FaultInjector,
    Outcome,
    Probe,
    Provenance,
    Signature,
    Skill,
)
from .teaching import Continuation

if TYPE_CHECKING:
    from ..models.caller import Caller

State = Any


@dataclass(frozen=True)
class Briefing:
    """What agents and twins are told."""

    # The rules in prose. They reveal nothing that the agent could not know.
    rules: Callable[[State], str] | None = None
    # Enough about a starting state to predict every reply.
    hidden_state: Callable[[State], str] | None = None
    # False if the hidden state is too large to tell whole, as a corpus is. An informed twin is
    # then judged as a blind one is, by constraints that know what it was told.
    tells_all: bool = True
    # For a task and an action, the named records that it touches, as they stood at reset. An
    # informed twin is shown each once. It is a look-up, such as envs/tools/records.py gives.
    records: Callable[[str, str], Mapping[str, Any]] | None = None
    # Function schemas. With them, an action is a whole turn that may hold <tool_call> blocks.
    tools: Callable[[State], list[dict[str, Any]]] | None = None
    # What a tool-calling agent must know beside the schemas.
    tool_rules: str = ""
    # Turns <tool_call> blocks or plain text into the benchmark's own action format.
    action_for: Callable[[str], str] | None = None
    # The kind or source of a task, for breakdowns and for choosing skills.
    task_type: Callable[[str], str] | None = None
    # The task that reset options other than `task` ask for.
    task_for: Callable[[Mapping[str, Any]], str] | None = None
    # For ZeroSearch's twin, which writes search results.
    document_writer: Callable[[], DocumentWriter] | None = None
    # How much of an episode a tiny fitted twin is shown. See simulators/fitted/views.py.
    tiny_view: str = "whole"


@dataclass(frozen=True)
class Actions:
    """Where actions come from when no agent plays."""

    # The next action of a winning plan, or None if the task is over or cannot be won.
    expert_action: Callable[[State], str | None] | None = None
    # The same, from only what the agent has been shown.
    searching_action: Callable[[State], str | None] | None = None
    # A valid action without insight, where the admissible list holds templates for free text.
    sample_action: Callable[[State, random.Random], str] | None = None
    # Near misses that native refuses.
    probes: Callable[[State, random.Random], Sequence[Probe]] | None = None
    # Named action sequences from the start that would win if some rule were missing.
    shortcuts: Callable[[State, random.Random], Sequence[tuple[str, Sequence[str]]]] | None = None
    # A harmless action that would show whether the given action changed anything.
    glance: Callable[[str], str] | None = None
    # Whether a task is won by doing nothing. Reports give that share beside every score.
    wins_idly: Callable[[str], bool] | None = None


@dataclass(frozen=True)
class Reader:
    """How observations and actions are understood."""

    # Reads an observation, given its action and the observation before it.
    facts: Callable[[str, str, str], Facts] | None = None
    # What a blind twin may say in an episode. None if the opening cannot be read.
    constraints: Callable[[Start], Constraints | None] | None = None
    # An action's kind, for breakdowns. The default is its first word.
    verb: Callable[[str], str] | None = None
    # The sorts of hard case that an action is, which a check gates apart. Name each in the plural.
    hard_cases: Callable[[str], Sequence[str]] | None = None
    # The kinds that are known in advance, such as tools. One that native never carried out was
    # not checked, and the verdict says so.
    verbs: tuple[str, ...] = ()
    # Whether, in a task, the reply to an action holds the answer. None if that says nothing,
    # as when the action is no look-up, or the answer is "yes" or is already in the question.
    reveals_answer: Callable[[str, str, str], bool | None] | None = None
    # Whether native ends an episode with an empty reply.
    ends_silently: bool = False
    # The share of planted faults that the constraints find, by benchmarks/checker_accuracy.py.
    blind_recall: float | None = None


@dataclass(frozen=True)
class Teaching:
    """What a teacher can use in training. All of it reads only what the agent was shown."""

    # General advice, then advice for the task's type. It never gives an answer away.
    skills: Callable[[str], Sequence[Skill]] | None = None
    # Where an episode stands.
    signature: Callable[[Start, Sequence[Step]], Signature] | None = None
    # What is left of a reference episode. It replaces the latest match by signature.
    continuation: Callable[[Episode, Start, Sequence[Step]], Continuation | None] | None = None
    # One line about an agent's state, for a teacher who is shown the reference's actions.
    summarise: Callable[[Signature, Sequence[str]], str] | None = None


@dataclass(frozen=True)
class Faults:
    """What the reference twins need in order to be wrong on purpose."""

    injector: Callable[[], FaultInjector] | None = None
    # JSON files of other wordings, for the paraphrasing twin. Later ones override earlier ones.
    wordings: tuple[Path, ...] = ()


@dataclass(frozen=True)
class Engine:
    """What may be assumed of the engine, and how it is shut down."""

    # False for a user's engine. It may have chance, raise at an invalid action, or pay any reward.
    is_vetted: bool = True
    # False if its tasks are one list, which training must divide itself.
    has_splits: bool = True
    # False if its actions have effects that a reset does not undo, so that each runs only once.
    can_replay: bool = True
    # False if no episode is a win, as with plain tools. Otherwise a check must meet some wins.
    can_be_won: bool = True
    # False if its step limit is only our default.
    states_limit: bool = True
    # For a task and a number, the id of that task under another reset seed.
    redraw: Callable[[str, int], str] | None = None
    # Whether these actions, in a task, make the engine draw from Gymnasium's `np_random`.
    draws_at_random: Callable[[str, Sequence[str]], bool] | None = None
    # The models that native itself calls, such as a simulated user. A run logs and budgets them.
    callers: tuple["Caller", ...] = ()
    # False if actions are values of a space, such as numbers, so that free text is no near miss.
    takes_text: bool = True
    # The fields and kinds of token whose values are new in each run, and get stand-ins.
    fresh: tuple[str, ...] = ()
    # For a user's engine, how its values are written as text.
    translation: Translation | None = None
    close: Callable[[], None] | None = None


@dataclass(frozen=True)
class Parts:
    """Everything that a benchmark declares beside its tasks and steps."""

    briefing: Briefing = Briefing()
    actions: Actions = Actions()
    reader: Reader = Reader()
    teaching: Teaching = Teaching()
    faults: Faults = Faults()
    engine: Engine = Engine()


class Benchmark(Protocol):
    """A family of tasks. Its splits include `train`, `validation` and `test`."""

    name: str
    max_steps: int
    observation_limit: int  # characters; a twin's reply that is longer is malformed
    refusal: str | None  # the fixed reply to a refused action, if there is one

    @property
    def parts(self) -> Parts: ...

    def tasks(self, split: str | None) -> tuple[str, ...]:
        """Return a split's ids, sorted. None means the test split."""
        ...

    def provenance(self, split: str | None) -> Provenance: ...

    def start(self, task: str) -> Outcome: ...

    def step(self, state: Any, action: str) -> Outcome: ...

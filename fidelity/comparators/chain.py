"""Asks each comparator in turn about a pair of steps, and then compares rewards and endings."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from ...core.records import Episode, Step
from ...envs.parts import Benchmark, Reader
from .additions import Commands
from .facts import FactComparator
from .labels import AGREEMENTS, Comparator, Comparison, StepPair
from .structure import StructureComparator
from .wrappers import peel


class ExactComparator:
    """Settles replies whose text is the same."""

    def compare(self, pair: StepPair) -> Comparison | None:
        if pair.native.observation.strip() != pair.twin.observation.strip():
            return None
        return Comparison("exact", not pair.native.reason, stage="exact")


@dataclass(frozen=True)
class ComparatorChain:
    """The comparators of one environment, in order: exact, facts, structure, `extra`, `model`."""

    reader: Reader = field(default_factory=Reader)
    limit: int = 20_000  # characters; a longer reply is malformed
    refusal: str | None = None
    extra: tuple[Comparator, ...] = ()
    model: Comparator | None = None  # the only one that costs calls
    commands: Commands = field(default_factory=Commands)

    @classmethod
    def of(cls, benchmark: Benchmark) -> "ComparatorChain":
        return cls(benchmark.parts.reader, benchmark.observation_limit, benchmark.refusal)

    def learn(self, episodes: Sequence[Episode]) -> "ComparatorChain":
        """Return a chain that knows how native words its replies in these episodes."""
        actions = {step.action for episode in episodes for step in episode.steps}
        return replace(self, commands=Commands().including(actions))

    @property
    def level(self) -> str:
        """How deeply replies are read, in a report's words."""
        if self.reader.facts:
            return "facts"
        return "extracted facts" if self.model else "text"

    @functools.cached_property
    def _facts(self) -> FactComparator | None:
        if not (facts := self.reader.facts):
            return None
        return FactComparator(facts, self.limit, self.reader.ends_silently, self.commands)

    @functools.cached_property
    def _stages(self) -> list[tuple[str, Comparator]]:
        order = [
            ("facts", self._facts),
            ("structure", StructureComparator()),
            *(("extra", comparator) for comparator in self.extra),
            ("model", self.model),
        ]
        return [(name, comparator) for name, comparator in order if comparator]

    def compare(self, native: Step, twin: Step, previous: str, twin_previous: str) -> Comparison:
        """Label a step. `previous` and `twin_previous` are what each side showed last."""
        text = self._compare_text(StepPair(native, twin, previous, twin_previous))
        outcome = _outcome_fault(native, twin)
        if not outcome or text.label == "malformed":
            return text
        accepted = twin.success or text.accepted
        return text._replace(label=outcome, accepted=accepted, stage="outcome", provable=False)

    def _compare_text(self, pair: StepPair) -> Comparison:
        if found := ExactComparator().compare(pair):
            return found
        native, raw = pair.native, pair.twin.observation
        text = peel(raw, native.observation, native.action)
        if pair.twin_previous != pair.previous:
            pair = pair._replace(twin_previous=peel(pair.twin_previous, pair.previous))
        if text is raw:
            return self._ask_stages(pair)
        if text == native.observation.strip():
            return Comparison("paraphrase", not native.reason, stage="wrappers", peeled=True)
        found = self._ask_stages(pair.saying(text))
        if self._facts and found.label not in AGREEMENTS:
            whole = self._facts.compare(pair)  # what looked like a label may have been a fact
            if whole and whole.label in AGREEMENTS:
                return whole._replace(stage="facts")
        return found._replace(peeled=True)

    def _ask_stages(self, pair: StepPair) -> Comparison:
        undecided = Comparison("unparsed")
        for name, comparator in self._stages:
            found = comparator.compare(pair)
            if found and found.label != "unparsed":
                accepted = undecided.accepted if found.accepted is None else found.accepted
                return found._replace(accepted=accepted, stage=found.stage or name)
            undecided = found or undecided
        return undecided

    def peel(self, twin: Step, native: Step | None = None) -> Step:
        """Return the twin's step without the wrappers, such as a code fence, that native lacks."""
        text = peel(twin.observation, native.observation if native else "", twin.action)
        return twin if text is twin.observation else replace(twin, observation=text)

    def is_malformed(self, twin: Step, previous: str) -> bool:
        """Return whether a reply is unreadable, for a step that has no native reply beside it."""
        facts = self._facts
        return bool(facts and all(facts.is_malformed(s, previous) for s in (twin, self.peel(twin))))

    def verb(self, action: str) -> str:
        """Return an action's kind, for breakdowns."""
        if self.reader.verb:
            return self.reader.verb(action)
        return action.strip().partition(" ")[0].lower()[:30]


def _outcome_fault(native: Step, twin: Step) -> str | None:
    if twin.success != native.success:
        return "false_success" if twin.success else "missed_success"
    # Loose enough for a reward that a simulator has rounded to three decimals.
    if not math.isclose(twin.reward, native.reward, abs_tol=5e-4):
        return "wrong_reward"
    return "wrong_termination" if twin.terminated != native.terminated else None

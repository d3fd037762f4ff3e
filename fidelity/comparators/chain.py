"""Asks each comparator in turn about a pair of steps, and then compares rewards and endings."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from ...core.records import Episode, Step
from ...envs.parts import Benchmark, Reader
from .facts import FactComparator
from .labels import Comparator, Comparison, StepPair
from .structure import StructureComparator


class ExactComparator:
    """Settles replies whose text is the same."""

    def compare(self, pair: StepPair) -> Comparison | None:
        if pair.native.observation.strip() != pair.twin.observation.strip():
            return None
        return Comparison("exact", not pair.native.reason)


@dataclass(frozen=True)
class ComparatorChain:
    """The comparators of one environment, in order: exact, facts, structure, `extra`, `model`."""

    reader: Reader = field(default_factory=Reader)
    limit: int = 20_000  # characters; a longer reply is malformed
    refusal: str | None = None
    extra: tuple[Comparator, ...] = ()
    model: Comparator | None = None  # the only one that costs calls

    @classmethod
    def of(cls, benchmark: Benchmark) -> "ComparatorChain":
        return cls(benchmark.parts.reader, benchmark.observation_limit, benchmark.refusal)

    def learn(self, episodes: Sequence[Episode]) -> "ComparatorChain":
        """Return a chain that knows how native words its replies in these episodes."""
        return self

    @property
    def level(self) -> str:
        """How deeply replies are read, in a report's words."""
        if self.reader.facts:
            return "facts"
        return "extracted facts" if self.model else "text"

    @functools.cached_property
    def _facts(self) -> FactComparator | None:
        facts = self.reader.facts
        return FactComparator(facts, self.limit, self.reader.ends_silently) if facts else None

    @functools.cached_property
    def _comparators(self) -> list[Comparator]:
        order = (ExactComparator(), self._facts, StructureComparator(), *self.extra, self.model)
        return [comparator for comparator in order if comparator]

    def compare(self, native: Step, twin: Step, previous: str, twin_previous: str) -> Comparison:
        """Label a step. `previous` and `twin_previous` are what each side showed last."""
        pair, text = StepPair(native, twin, previous, twin_previous), Comparison("unparsed")
        for comparator in self._comparators:
            if found := comparator.compare(pair):
                text = found
                break
        outcome = _outcome_fault(native, twin)
        if not outcome or text.label == "malformed":
            return text
        return text._replace(label=outcome, accepted=twin.success or text.accepted)

    def is_malformed(self, twin: Step, previous: str) -> bool:
        """Return whether a reply is unreadable, for a step that has no native reply beside it."""
        return self._facts is not None and self._facts.is_malformed(twin, previous)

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

"""Asks each comparator in turn about a pair of steps, and then compares rewards and endings."""

import functools
import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from ...core.records import Episode, Step
from ...envs.parts import Benchmark, Reader
from .facts import FactComparator
from .fresh import with_native_values
from .habits import Habits
from .labels import AGREEMENTS, Comparator, Comparison, StepPair
from .text import LeftoverComparator, TextComparator
from .words import canonical
from .wrappers import peel


class ExactComparator:
    """Settles replies whose text is the same."""

    def compare(self, pair: StepPair) -> Comparison | None:
        if pair.native.observation.strip() != pair.twin.observation.strip():
            return None
        return Comparison("exact", not pair.native.reason, stage="exact")


@dataclass(frozen=True)
class ComparatorChain:
    """The comparators of one environment, which docs/explanation/comparing.md describes.

    The first that decides wins: exact text, wrappers, the parser, the rules for any text, and
    `extra`.
    """

    reader: Reader = field(default_factory=Reader)
    limit: int = 20_000  # characters; a longer reply is malformed
    refusal: str | None = None
    extra: tuple[Comparator, ...] = ()
    habits: Habits = field(default_factory=Habits)
    one_run: bool = False  # the replies are a log's, so nothing has masked their ids and times

    @classmethod
    def of(cls, benchmark: Benchmark) -> "ComparatorChain":
        return cls(benchmark.parts.reader, benchmark.observation_limit, benchmark.refusal)

    def learn(self, episodes: Iterable[Episode]) -> "ComparatorChain":
        """Return a chain that knows how native words its replies in these episodes."""
        return replace(self, habits=Habits.learn(episodes))

    @property
    def refusals(self) -> tuple[str, ...]:
        """A few of the replies with which native refuses an action."""
        return self.habits.refusals or ((self.refusal,) if self.refusal else ())

    @property
    def reads_refusals(self) -> bool:
        """Whether a reply's text shows if the action was refused."""
        return bool(self.reader.facts or self.refusal or self.habits.reads_refusals)

    @property
    def level(self) -> str:
        """How deeply replies are read, in a report's words."""
        return "facts" if self.reader.facts else "text"

    @functools.cached_property
    def _facts(self) -> FactComparator | None:
        if not (facts := self.reader.facts):
            return None
        return FactComparator(facts, self.limit, self.reader.ends_silently, self.habits.commands)

    def compare(self, native: Step, twin: Step, previous: str, twin_previous: str) -> Comparison:
        """Label a step. `previous` and `twin_previous` are what each side showed last."""
        text = self._compare_text(StepPair(native, twin, previous, twin_previous))
        outcome = _outcome_fault(native, twin)
        if not outcome or text.label == "malformed":
            return text
        accepted = twin.success or text.accepted
        return text._replace(label=outcome, accepted=accepted, stage="outcome", provable=False)

    def same(self, native: str, twin: str, action: str) -> bool | None:
        """Return whether two replies to an action say the same, or None if the rules cannot tell.

        The action of an opening is empty.
        """
        chain, facts = self, self.reader.facts
        if facts and not action and not facts(native, "", "").understood:
            chain = replace(self, reader=Reader())  # the parser was written for steps
        pair = StepPair(Step(action, native), Step(action, twin), "", "")
        label = chain._compare_text(pair).label
        return None if label == "unparsed" else label in AGREEMENTS

    def _compare_text(self, pair: StepPair) -> Comparison:
        if found := ExactComparator().compare(pair):
            return found
        native, raw = pair.native, canonical(pair.twin.observation)
        if (text := canonical(native.observation)) != native.observation:
            native = replace(native, observation=text)
        pair = pair._replace(native=native)
        if pair.twin_previous != pair.previous:
            pair = pair._replace(twin_previous=peel(pair.twin_previous, pair.previous))
        text = peel(raw, native.observation, native.action)
        peeled = text is not raw
        if text.strip() == native.observation.strip():
            stage = "wrappers" if peeled else "structure"
            return Comparison("paraphrase", not native.reason, stage=stage, peeled=peeled)
        if text is not pair.twin.observation:
            pair = pair.saying(text)
        found = self._ask_rules(pair)
        if peeled and self._facts and found.label not in AGREEMENTS:
            whole = self._facts.compare(pair.saying(raw))  # what looked like a label may be a fact
            if whole and whole.label in AGREEMENTS:
                return whole._replace(stage="facts")
        for comparator in self.extra:
            if found.label == "unparsed" and (later := comparator.compare(pair)):
                found = _after(found, later, "extra")
        return found._replace(peeled=True) if peeled else found

    def _ask_rules(self, pair: StepPair) -> Comparison:
        if self._facts and (found := self._facts.compare(pair)):
            if found.label != "unparsed":
                return found._replace(stage=found.stage or "facts")
            later = LeftoverComparator().compare(pair)
            return _after(found, later, "")._replace(unread=True) if later else found
        is_sure = True
        if self.one_run:
            text, is_sure = with_native_values(pair)
            if text.strip() == pair.native.observation.strip() and is_sure:
                return Comparison("paraphrase", not pair.native.reason, stage="fresh values")
            pair = pair if text is pair.twin.observation else pair.saying(text)
        found = TextComparator(self.habits, self.refusal, self.one_run).compare(pair)
        if found.label == "unparsed" or (found.label in AGREEMENTS and not is_sure):
            return Comparison("unparsed", found.accepted)
        return found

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


def _after(undecided: Comparison, later: Comparison, stage: str) -> Comparison:
    """Return a later stage's comparison, with what an earlier one knew of the action."""
    accepted = undecided.accepted if later.accepted is None else later.accepted
    return later._replace(accepted=accepted, stage=later.stage or stage)


def _outcome_fault(native: Step, twin: Step) -> str | None:
    if twin.success != native.success:
        return "false_success" if twin.success else "missed_success"
    # Loose enough for a reward that a simulator has rounded to three decimals.
    if not math.isclose(twin.reward, native.reward, abs_tol=5e-4):
        return "wrong_reward"
    return "wrong_termination" if twin.terminated != native.terminated else None

"""Decides from samples whether native could have given a reply.

A reply that no sample shows is a fault only if a right twin would seldom give such a reply.
"""

from collections import Counter

from ...core.records import Start, Step
from ...envs.contract import Constraints
from ...envs.survey import reply_of
from ..comparators.chain import ComparatorChain
from ..comparators.labels import FAULTS
from .samples import NativeSamples, Replies, Reply, unseen_chance

UNDECIDED = "unparsed"
# The most that a right twin's chance of an unseen reply may be, for one to count as a fault.
UNSEEN_CHANCE = 0.025
# The same, where the reply is one that native gives after another history with the same last step.
UNSEEN_CHANCE_IF_KNOWN = 0.01
_CANDIDATES = 40  # the commonest replies, with which a reworded one is compared


def find_same(
    samples: NativeSamples, chain: ComparatorChain, step: Step, replies: Replies
) -> Reply | bool | None:
    """Return the one of `replies` that `step` says, False if it is none, or None if in doubt."""
    said = reply_of(step)
    if said in replies:
        return said
    if said[0] in samples.with_text:
        return False  # it is another of native's own replies, and so no rewording
    with_outcome = [reply for reply, _ in replies.most_common() if reply[1:] == said[1:]]
    is_sure = len(with_outcome) <= _CANDIDATES
    for reply in with_outcome[:_CANDIDATES]:
        is_same = chain.same(reply[0], step.observation, step.action)
        if is_same:
            return reply
        is_sure &= is_same is False
    return False if is_sure else None


class SampledConstraints(Constraints):
    """One episode's history, in native's own words as far as the twin's can be matched to them.

    `stated` is the user's own test of what is possible, which is trusted where samples are few.
    """

    def __init__(
        self,
        samples: NativeSamples,
        chain: ComparatorChain,
        start: Start,
        stated: Constraints | None = None,
    ) -> None:
        self._samples, self._chain, self._start, self._stated = samples, chain, start, stated
        self._history: list[tuple[str, Reply]] = []
        self._previous = samples.opening_text(start)

    def violation(self, step: Step) -> str | None:
        if self._stated and (label := self._stated.violation(step)):
            return label
        label = self._by_samples(step)
        if self._stated and label == UNDECIDED:
            return None
        # The word that differs between openings may be what settles the reply.
        return label or (UNDECIDED if self._samples.survey.label is not None else None)

    def could_give(self, step: Step) -> bool:
        return self._samples.survey.label is None and self._by_samples(step) is None

    def record(self, step: Step) -> None:
        if self._stated:
            self._stated.record(step)
        reply = reply_of(step)
        if reply[0] not in self._samples.with_text:
            found = find_same(self._samples, self._chain, step, self._after_last_step(step.action))
            reply = found if isinstance(found, tuple) else reply
        self._history.append((step.action, reply))
        self._previous = reply[0]

    def _after_last_step(self, action: str) -> Replies:
        return self._samples.after.get((self._previous, action)) or Counter()

    def _by_samples(self, step: Step) -> str | None:
        nearby = self._after_last_step(step.action)
        known = find_same(self._samples, self._chain, step, nearby)
        exact: Replies = Counter()
        for reply in self._samples.after_history(self._start, self._history, step.action):
            if reply in (known, reply_of(step)):
                return None
            exact[reply] += 1
        found = find_same(self._samples, self._chain, step, exact)
        if found:
            return None
        allowed = UNSEEN_CHANCE if known is False else UNSEEN_CHANCE_IF_KNOWN
        if found is False and unseen_chance(exact) <= allowed:
            return self._label(step, exact)
        if known:
            return None
        if known is False and unseen_chance(nearby) <= UNSEEN_CHANCE_IF_KNOWN:
            return self._label(step, nearby)
        said = reply_of(step)
        outcomes = self._samples.with_text.get(said[0])
        if outcomes and said not in outcomes and unseen_chance(outcomes) <= UNSEEN_CHANCE:
            return self._label(step, outcomes)
        # Too few samples got here. The test of odds finds a twin that does this too often.
        return None if (step.action, said) in self._samples.given else UNDECIDED

    def _label(self, step: Step, replies: Replies) -> str:
        """Name the fault by comparing the step with the closest reply that native gives."""
        said = reply_of(step)
        nearest = max(
            replies, key=lambda reply: (reply[0] == said[0], reply[1:] == said[1:], replies[reply])
        )
        native = Step(step.action, *nearest)
        label = self._chain.compare(native, step, self._previous, self._previous).label
        return label if label in FAULTS else "wrong_value"

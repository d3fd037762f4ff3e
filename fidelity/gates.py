"""The rates over all steps or episodes that must lie under the threshold, and their rule.

A gate passes if its upper bound is under the threshold, at 2.5%. It fails if its lower bound is
above it, at 2.5% divided among the gates.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from ..core.stats import intervals, sequential
from ..core.stats.estimates import LEVEL, Count
from ..envs.parts import Reader
from .config import TEACHER_FORCED
from .records import EpisodeRecord, StepRecord
from .sources.contract import EpisodeSource, Gap

Status = Literal["passed", "failed", "open", "not measured"]
Rates = Mapping[str, Mapping[str, Count]]
# Whether the twin was wrong, or None if a call failed; and whether that is in doubt.
Trial = tuple[bool | None, bool]

# For a blind twin these mean that it could have accepted the action, and erred only in the reply.
AFTER_ACCEPTANCE = ("leak", "wrong_value", "invented", "omitted")
_NO_OWN_HISTORY = Gap("the twin never runs on its own history", is_avoidable=True)


class GateSetup(NamedTuple):
    """What decides whether a gate can be measured."""

    source: EpisodeSource
    reader: Reader
    protocols: Sequence[str]
    reads_refusals: bool


class Gate:
    """One rate that must be shown to lie under the threshold. A subclass defines `trials`."""

    name: str
    title: str
    counts_steps = False  # if so, it is given only the episodes of the check's first protocol

    def applies(self, knows_all: bool) -> bool:
        """Return whether it decides the verdict of a twin that does or does not know all."""
        return True

    def why_unmeasurable(self, setup: GateSetup) -> Gap | None:
        """Return why a check cannot measure it, or None if it can."""
        return setup.source.gaps.get(self.name)

    def trials(self, episode: EpisodeRecord) -> Iterator[Trial]:
        """Yield each chance that an episode gave the twin to be wrong in this way."""
        raise NotImplementedError


class StepFaults(Gate):
    name, title, counts_steps = "step_faults", "steps with a fault", True

    def trials(self, episode: EpisodeRecord) -> Iterator[Trial]:
        for row in filter(is_scored, episode["steps"]):
            if "extra" not in row:
                yield None if row["label"] == "failed" else row["fault"], row["label"] == "unparsed"


class InvalidAccepted(Gate):
    name, title, counts_steps = "invalid_accepted", "invalid actions accepted", True

    def why_unmeasurable(self, setup: GateSetup) -> Gap | None:
        gap = super().why_unmeasurable(setup)
        if gap or setup.reads_refusals:
            return gap
        return Gap("native's refusals have no wording of their own")

    def trials(self, episode: EpisodeRecord) -> Iterator[Trial]:
        for row in episode["steps"]:
            is_read = "accepted" in row or row["label"] == "failed"
            if row.get("refused") and is_read and is_scored(row) and "hidden_refusal" not in row:
                yield false_acceptance(row)


class ForgottenWrites(Gate):
    """Such steps are too few to be cleared at the threshold, so it only convicts.

    They are a kind of step too, which can keep a twin from being cleared.
    """

    name, title, counts_steps = "forgotten_writes", "faults where an earlier write shows", True

    def trials(self, episode: EpisodeRecord) -> Iterator[Trial]:
        for row in episode["steps"]:
            if row.get("after_write") and is_scored(row):
                yield None if row["label"] == "failed" else row["fault"], row["label"] == "unparsed"


class OutcomeDisagreement(Gate):
    name, title = "outcome_disagreement", "episodes with the wrong outcome"

    def applies(self, knows_all: bool) -> bool:
        return knows_all

    def why_unmeasurable(self, setup: GateSetup) -> Gap | None:
        if set(setup.protocols) == {TEACHER_FORCED}:
            return _NO_OWN_HISTORY
        return super().why_unmeasurable(setup)

    def trials(self, episode: EpisodeRecord) -> Iterator[Trial]:
        if "outcome_differs" in episode:
            yield episode["outcome_differs"], False


class ImpossibleEpisodes(Gate):
    name, title = "impossible_episodes", "impossible episodes"

    def applies(self, knows_all: bool) -> bool:
        return not knows_all

    def why_unmeasurable(self, setup: GateSetup) -> Gap | None:
        has_test = setup.reader.constraints is not None
        if set(setup.protocols) == {TEACHER_FORCED}:
            return _NO_OWN_HISTORY._replace(is_avoidable=has_test)
        gap = super().why_unmeasurable(setup)
        return gap if gap or has_test else Gap("there is no test of what is possible")

    def trials(self, episode: EpisodeRecord) -> Iterator[Trial]:
        if "outcome_differs" in episode:
            impossible = any(row["fault"] for row in episode["steps"])
            unsure = any(row["label"] == "unparsed" for row in episode["steps"])
            yield impossible if impossible or not episode.get("failure") else None, unsure


class WrongOpenings(Gate):
    name, title, counts_steps = "wrong_openings", "wrong openings", True

    def trials(self, episode: EpisodeRecord) -> Iterator[Trial]:
        if opening := episode.get("opening_check"):
            yield opening["agrees"] is False, opening["agrees"] is None


class WrongAdmissible(Gate):
    name, title, counts_steps = "admissible_disagreement", "wrong admissible lists", True

    def trials(self, episode: EpisodeRecord) -> Iterator[Trial]:
        for row in episode["steps"]:
            if "admissible_differs" in row and "extra" not in row:
                yield row["admissible_differs"], False


GATES = (StepFaults(), InvalidAccepted(), OutcomeDisagreement(), ImpossibleEpisodes())
# For a twin that writes its own openings, one that lists actions, and a blind twin of tools.
OPENINGS, ADMISSIBLE, WRITES = WrongOpenings(), WrongAdmissible(), ForgottenWrites()
_OPTIONAL = (OPENINGS.name, ADMISSIBLE.name, WRITES.name)
ALL_GATES = (*GATES, OPENINGS, ADMISSIBLE, WRITES)
GATE_NAMES = {gate.name: gate.title for gate in ALL_GATES}


def gate_title(name: str) -> str:
    """Return what a report calls a gate."""
    return GATE_NAMES.get(name, name.replace("_", " "))


def is_scored(row: StepRecord) -> bool:
    """Return whether a step counts. Those after the twin has parted from native do not."""
    return row["label"] != "downstream" and "downstream" not in row


def is_unclear(row: StepRecord) -> bool:
    """Return whether a reply leaves open if the twin carried its action out."""
    is_unread = row["label"] in ("unparsed", "malformed")
    return is_unread or (row["fault"] and row.get("accepted") is None)


def false_acceptance(row: StepRecord) -> Trial:
    """Return whether the twin carried out an action that native refused."""
    if row["label"] == "failed":
        return None, False
    accepts = row["fault"] and row.get("accepted") is True and row["label"] not in AFTER_ACCEPTANCE
    return accepts, is_unclear(row) and row.get("accepted") is not False


class GateCounts:
    """Each gate's trials, by task. `scored` is the protocol whose steps are counted."""

    def __init__(self, gates: Sequence[Gate], scored: str) -> None:
        self.rates: defaultdict[str, defaultdict[str, Count]] = defaultdict(
            lambda: defaultdict(Count)
        )
        self._gates, self._scored = gates, scored

    def add(self, episode: EpisodeRecord) -> None:
        for gate in self._gates:
            if episode["protocol"] == self._scored or not gate.counts_steps:
                for trial in gate.trials(episode):
                    self.rates[gate.name][episode["task"]].add(*trial)


@dataclass(frozen=True)
class Rule:
    """Declared before any data is seen. `anytime` means that the sample may be stopped early.

    `looks` is the number of checks that divide the error rate among them.
    """

    gates: Sequence[str]
    threshold: float
    anytime: bool
    looks: int = 1

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Rule":
        looks = config.get("looks", 1)
        return cls(config["gates"], config["threshold"], config["early_stopping"], looks)

    def status(self, counts: Collection[Count], limit: int = intervals.GAFFKE_LIMIT) -> Status:
        if not counts:
            return "not measured"
        least, most = [count.least for count in counts], [count.most for count in counts]
        level = LEVEL / self.looks
        strict = level / len(self.gates)
        if self.anytime:
            if sequential.proves_above(least, self.threshold, strict):
                return "failed"
            return "passed" if sequential.proves_below(most, self.threshold, level) else "open"
        if intervals.lower_bound(least, strict, limit) > self.threshold:
            return "failed"
        return "passed" if intervals.upper_bound(most, level, limit) <= self.threshold else "open"

    def statuses(self, rates: Rates) -> dict[str, Status]:
        """Return each gate's status. A twin is not held to openings or lists that it never gave."""
        gates = [gate for gate in self.gates if rates.get(gate) or gate not in _OPTIONAL]
        statuses: dict[str, Status] = {
            gate: self.status(rates.get(gate, {}).values()) for gate in gates
        }
        if statuses.get(WRITES.name) == "open":
            del statuses[WRITES.name]
        # Under chance, lists can be compared too seldom to pass. Only an error holds a twin back.
        lists = rates.get(ADMISSIBLE.name, {}).values()
        if statuses.get(ADMISSIBLE.name) == "open" and not any(count.hits for count in lists):
            del statuses[ADMISSIBLE.name]
        return statuses

    def tasks_needed(self, rates: Rates, tasks: int) -> int | None:
        """Return roughly how many tasks would settle it, if further ones went as these did."""
        for factor in (1.25**power for power in range(1, 40)):
            wanted = int(tasks * factor) + 1
            if wanted > 100_000:
                break
            statuses = set()
            for gate in self.gates:
                counts = list(rates.get(gate, {}).values())
                tiled = list(
                    itertools.islice(itertools.cycle(counts), len(counts) * wanted // tasks)
                )
                statuses.add(self.status(tiled, limit=100))
            if "failed" in statuses or "open" not in statuses:
                return wanted
        return None


def judged_as_blind(config: Mapping[str, Any]) -> bool:
    """Return whether a twin may differ from native, by a run's configuration or report."""
    return config["knowledge"] == "blind" or config["partly_informed"]

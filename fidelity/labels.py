"""One label for each compared step, from its text, its facts and its outcome."""

import math
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ..core.records import Start, Step
from ..envs.contract import (
    SECRET,
    Benchmark,
    Constraints,
    Facts,
)
from .plain import compare_plainly

# Each fault, in order of precedence, and whether it favours the agent. Training finds leniency.
FAULTS = {
    "malformed": "neutral",
    "false_success": "lenient",
    "missed_success": "harsh",
    "wrong_reward": "neutral",
    "wrong_termination": "neutral",
    "accepted_invalid": "lenient",
    "rejected_valid": "harsh",
    "contradiction": "neutral",
    "leak": "lenient",
    "wrong_value": "neutral",
    "invented": "lenient",
    "omitted": "harsh",
}
AGREEMENTS = ("exact", "paraphrase")


class Comparison(NamedTuple):
    label: str
    accepted: bool | None = None  # whether the twin carried the action out, where that is known
    differing: tuple[str, ...] = ()
    gain: float = 0.0  # how much better for the agent the twin's reply is


@dataclass(frozen=True)
class Reader:
    """What is known about an environment's observations. Every part is optional."""

    facts: Callable[[str, str, str], Facts] | None = None
    ledger: Callable[[Start], Constraints | None] | None = None
    extractor: Callable[[str, str], tuple[str, tuple[str, ...]]] | None = None
    verb: Callable[[str], str] = lambda action: action.strip().partition(" ")[0].lower()[:30]
    limit: int = 20_000
    refusal: str | None = None
    reveals_answer: Callable[[str, str, str], bool | None] | None = None
    ends_silently: bool = False  # whether native ends an episode with an empty reply

    @classmethod
    def of(cls, benchmark: Benchmark) -> "Reader":
        return cls(
            benchmark.parts.reader.facts,
            benchmark.parts.reader.constraints,
            None,
            benchmark.parts.reader.verb if benchmark.parts.reader.verb else cls.verb,
            benchmark.observation_limit,
            benchmark.refusal,
            benchmark.reveals_answer if benchmark.parts.reader.reveals_answer else None,
            benchmark.parts.reader.ends_silently,
        )

    @property
    def level(self) -> str:
        return "facts" if self.facts else "extracted facts" if self.extractor else "text"

    def compare(self, native: Step, twin: Step, previous: str, twin_previous: str) -> Comparison:
        """`previous` and `twin_previous` are the observations that each side showed last."""
        if native.observation.strip() == twin.observation.strip():
            text = Comparison("exact", not native.reason)
        elif self._is_silent_end(twin):
            text = Comparison("accepted_invalid" if native.reason else "omitted", True)
        elif self.facts:
            text = self._compare_facts(native, twin, previous, twin_previous)
        else:
            label, differing = compare_plainly(native.observation, twin.observation)
            if label == "unparsed" and self.extractor:
                label, differing = self.extractor(native.observation, twin.observation)
            text = Comparison(label, not native.reason if label in AGREEMENTS else None, differing)
        outcome = _outcome_fault(native, twin)
        if not outcome or text.label == "malformed":
            return text
        return text._replace(label=outcome, accepted=twin.success or text.accepted)

    def is_malformed(self, twin: Step, previous: str) -> bool:
        """For a step that has no native reply to compare with."""
        if not self.facts or self._is_silent_end(twin):
            return False
        too_long = len(twin.observation) > self.limit
        return too_long or self.facts(twin.observation, twin.action, previous).empty

    def _is_silent_end(self, twin: Step) -> bool:
        return self.ends_silently and twin.terminated and not twin.observation.strip()

    def _compare_facts(
        self, native: Step, twin: Step, previous: str, twin_previous: str
    ) -> Comparison:
        assert self.facts
        if not twin.observation.strip() or len(twin.observation) > max(
            self.limit, 2 * len(native.observation)
        ):
            return Comparison("malformed")
        wanted = self.facts(native.observation, native.action, previous)
        given = self.facts(twin.observation, twin.action, twin_previous)
        if wanted.empty:
            label, differing = compare_plainly(native.observation, twin.observation)
            return Comparison(label, None, differing)
        if given.empty:
            return Comparison("malformed")
        found = list(_differences(wanted, given))
        labels = {label for label, _ in found}
        if None not in (wanted.accepted, given.accepted) and wanted.accepted != given.accepted:
            labels.add("accepted_invalid" if given.accepted else "rejected_valid")
        vague = wanted.accepted is not None and given.accepted is None
        sure = given.understood and wanted.understood and not vague and "unparsed" not in labels
        label = next(
            (each for each in FAULTS if each in labels), "paraphrase" if sure else "unparsed"
        )
        known = given.progress is not None and wanted.progress is not None
        gain = (given.progress or 0) - (wanted.progress or 0) if known else 0.0
        names = tuple(sorted({name for _, values in found for name in _texts(values)}))
        return Comparison(label, given.accepted, names, gain)


def _outcome_fault(native: Step, twin: Step) -> str | None:
    if twin.success != native.success:
        return "false_success" if twin.success else "missed_success"
    # Loose enough for a reward that a simulator has rounded to three decimals.
    if not math.isclose(twin.reward, native.reward, abs_tol=5e-4):
        return "wrong_reward"
    return "wrong_termination" if twin.terminated != native.terminated else None


def _differences(native: Facts, twin: Facts) -> Iterator[tuple[str, Hashable]]:
    """Text that was not understood may hold what seems to be missing, so that is no fault."""
    wanted, given = {**native.implied, **native.slots}, {**twin.implied, **twin.slots}
    omitted = "omitted" if twin.understood else "unparsed"
    for slot in native.slots.keys() - given.keys():
        yield omitted, wanted[slot]
    if twin.slots.keys() - wanted.keys():
        yield "unparsed", None  # native is silent on it, so it may be true
    for slot in wanted.keys() & given.keys():
        true, said = wanted[slot], given[slot]
        if true == said or (
            slot not in twin.slots and slot not in native.slots and SECRET in (true, said)
        ):
            continue
        if true == SECRET:
            yield "leak", said
        elif isinstance(true, frozenset) and isinstance(said, frozenset):
            extra = "invented" if native.understood else "unparsed"
            yield omitted if said < true else extra if said > true else "wrong_value", true ^ said
        else:
            yield "wrong_value", (true, said)


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, tuple | frozenset):
        for inner in value:
            yield from _texts(inner)
    elif isinstance(value, str) and value != SECRET:
        yield value


def tendency(comparison: Comparison, native: Step, twin: Step) -> str:
    """`lenient`, `harsh` or `neutral`, for a fault."""
    if comparison.label == "wrong_reward":
        gain = twin.reward - native.reward
    elif comparison.label == "wrong_termination":
        gain = native.terminated - twin.terminated
    else:
        gain = comparison.gain if comparison.label in ("wrong_value", "contradiction") else 0
    return "lenient" if gain > 0 else "harsh" if gain < 0 else FAULTS[comparison.label]

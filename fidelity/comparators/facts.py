"""Compares replies by the facts that an environment's own parser finds in them."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass

from ...core.records import Step
from ...envs.contract import SECRET, Facts
from .labels import FAULTS, Comparison, StepPair
from .structure import compare_plainly


@dataclass(frozen=True)
class FactComparator:
    """Its label is final: what the parser cannot read is `unparsed`, and goes to no other."""

    facts: Callable[[str, str, str], Facts]
    limit: int
    ends_silently: bool

    def is_malformed(self, twin: Step, previous: str) -> bool:
        """Return whether a reply is too long, or says nothing that the parser knows."""
        if self._is_silent_end(twin):
            return False
        too_long = len(twin.observation) > self.limit
        return too_long or self.facts(twin.observation, twin.action, previous).empty

    def _is_silent_end(self, twin: Step) -> bool:
        return self.ends_silently and twin.terminated and not twin.observation.strip()

    def compare(self, pair: StepPair) -> Comparison:
        native, twin, previous, twin_previous = pair
        if self._is_silent_end(twin):
            return Comparison("accepted_invalid" if native.reason else "omitted", True)
        limit = max(self.limit, 2 * len(native.observation))
        if not twin.observation.strip() or len(twin.observation) > limit:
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
        elif not (isinstance(true, frozenset) and isinstance(said, frozenset)):
            yield "wrong_value", (true, said)
        elif said < true:
            yield omitted, true - said
        elif said > true:
            yield "invented" if native.understood else "unparsed", said - true
        else:
            yield "wrong_value", true ^ said


def _texts(value: object) -> Iterator[str]:
    if isinstance(value, tuple | frozenset):
        for inner in value:
            yield from _texts(inner)
    elif isinstance(value, str) and value != SECRET:
        yield value

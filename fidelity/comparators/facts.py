"""Compares replies by the facts that an environment's own parser finds in them."""

import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field

from ...core.records import Step
from ...envs.contract import SECRET, Facts
from .additions import Commands, advice_in, asides_in
from .labels import FAULTS, Comparison, StepPair
from .words import said_in, words_of


@dataclass(frozen=True)
class FactComparator:
    """What the parser cannot read is `unparsed`, and the chain hands that on."""

    facts: Callable[[str, str, str], Facts]
    limit: int
    ends_silently: bool
    commands: Commands = field(default_factory=Commands)

    def is_malformed(self, twin: Step, previous: str) -> bool:
        """Return whether a reply is too long, or says nothing that the parser knows."""
        if self._is_silent_end(twin):
            return False
        too_long = len(twin.observation) > self.limit
        return too_long or self.facts(twin.observation, twin.action, previous).empty

    def _is_silent_end(self, twin: Step) -> bool:
        return self.ends_silently and twin.terminated and not twin.observation.strip()

    def compare(self, pair: StepPair) -> Comparison | None:
        found = self._read(pair)
        if found is None or len(pair.twin.observation) > self._limit_for(pair.native):
            return found
        if pair.twin.observation == pair.twin_previous:
            return found  # it repeats what it was shown, so it adds nothing
        native = pair.native
        repeats = (
            bool(native.observation.strip()) and native.observation.strip() in pair.twin.observation
        )
        if repeats and found.label == "omitted":
            found = Comparison("unparsed", found.accepted)  # what follows has confused the parser
        commands = self.commands.at(native)
        for advice in advice_in(pair, commands):
            rest = self._read(pair.saying(advice.rest))
            if rest and self._is_complete(pair, advice.rest, rest.label):
                return Comparison("invented", rest.accepted, advice.news, 0, "additions", True)
        is_read = found.label not in ("unparsed", "malformed")
        if not is_read or (repeats and found.label == "paraphrase"):
            for aside in asides_in(pair, Commands() if is_read else commands):
                rest = self._read(pair.saying(aside.rest))
                if rest and rest.label == "paraphrase":
                    return Comparison(
                        "invented", rest.accepted, aside.news, stage="additions", unread=True
                    )
        return found

    def _limit_for(self, native: Step) -> int:
        return max(self.limit, 2 * len(native.observation))

    def _is_complete(self, pair: StepPair, rest: str, label: str) -> bool:
        """Return whether the rest of a reply is a whole one, though perhaps of another world."""
        action, previous = pair.twin.action, pair.twin_previous
        whole, part = (self.facts(text, action, previous) for text in (pair.twin.observation, rest))
        if whole.understood and whole.implied.keys() - part.implied.keys():
            return False  # what sounded like advice was a fact, such as the task
        if label == "paraphrase" or part.accepted is None or "vague" in part.slots:
            return label == "paraphrase"
        if label == "omitted":
            return whole.understood and part.slots == whole.slots
        return part.slots == whole.slots or (part.understood and not whole.understood)

    def _read(self, pair: StepPair) -> Comparison | None:
        native, twin, previous, twin_previous = pair
        if twin.observation.strip() == native.observation.strip():
            return Comparison("paraphrase", not native.reason)
        if self._is_silent_end(twin):
            return Comparison("accepted_invalid" if native.reason else "omitted", True)
        if not twin.observation.strip() or len(twin.observation) > self._limit_for(native):
            return Comparison("malformed")
        wanted = self.facts(native.observation, native.action, previous)
        given = self.facts(twin.observation, twin.action, twin_previous)
        if wanted.empty:
            return None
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
        unread = label == "unparsed" and any(_is_lost(value, pair) for _, value in found)
        known = given.progress is not None and wanted.progress is not None
        gain = (given.progress or 0) - (wanted.progress or 0) if known else 0.0
        names = tuple(sorted({name for _, values in found for name in _texts(values)}))
        return Comparison(
            "omitted" if unread else label, given.accepted, names, gain, unread=unread
        )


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
            yield ("invented", said - true) if native.understood else ("unparsed", None)
        else:
            yield "wrong_value", true ^ said


def _is_lost(value: object, pair: StepPair) -> bool:
    """Return whether a value is missing from the twin's reply, in words that cannot be read too.

    Only a numbered name or a number can be: no other words could stand for those.
    """
    native, twin = said_in(pair.native.observation), said_in(pair.twin.observation)
    asked = said_in(pair.native.action)
    for leaf in _leaves(value):
        words = words_of(str(leaf))
        if not any(map(str.isdigit, words)) or "".join(words) not in native.joined:
            continue
        if "".join(words) in asked.joined:
            continue
        name, number = "".join(words[:-1]), words[-1]
        if all(map(str.isdigit, words)):
            if twin.numbers <= asked.numbers and number != "1":  # "a" may stand for 1
                return True
        elif not number.isdigit() or len(words) > 3:
            if name + number not in twin.joined:
                return True
        elif not _may_name(name, number, pair.twin.observation):
            return True
    return False


def _may_name(kind: str, number: str, text: str) -> bool:
    """Return whether a text has a numbered thing, or its kind without a number, or in a series."""
    letters = " ?".join(map(re.escape, kind))
    in_series = rf"(?: \d+| and)* {number}\b"
    return bool(
        re.search(rf"\b{letters}(?:e?s)?\b(?:(?! \d)|{in_series})", " ".join(words_of(text)))
    )


def _leaves(value: object) -> Iterator[object]:
    if isinstance(value, tuple | frozenset):
        for inner in value:
            yield from _leaves(inner)
    elif value != SECRET:
        yield value


def _texts(value: object) -> Iterator[str]:
    return (leaf for leaf in _leaves(value) if isinstance(leaf, str))

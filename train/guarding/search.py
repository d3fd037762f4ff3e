"""Finds a few short rules that cover faulty steps and spare sound ones.

This is sequential covering with a beam search. A set of steps is an integer, with a bit for each.
"""

import functools
import heapq
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from ...simulators.guard.rules import Condition
from ...simulators.guard.sight import TESTS

# A rule is worth its faults, less the sound steps that it spoils and the prices of its tests.
FAULT, SPOILT = 3, 6
FEWEST_EPISODES = 2
FAULTS_OF_AN_EPISODE = 3  # an agent that is stuck repeats one fault, which is no more evidence
PRECISION = 0.8
MOST_RULES, MOST_CONDITIONS, BEAM = 32, 5, 6

Columns = Mapping[tuple[str, tuple[str, ...]], int]  # the steps for each value of each test

_OUTCOMES = ("wins", "ends", "pays")
_ORDER = {name: place for place, name in enumerate(TESTS)}


class Marked(NamedTuple):
    """The steps to cover and to spare. `kinds` part the sound steps, and `episodes` all."""

    faults: int
    sound: int
    kinds: Sequence[int]
    episodes: Sequence[int]


class Found(NamedTuple):
    """Conditions, the steps that meet them all, and their price."""

    conditions: tuple[Condition, ...]
    steps: int
    price: int


def find_rules(columns: Columns, marked: Marked) -> Iterator[Found]:
    """Yield rules, the best first."""
    everything = sum(marked.episodes)
    for _ in range(MOST_RULES):
        options = _options(columns, marked.faults, everything)
        best = _best_rule(options, marked, everything)
        if best is None:
            return
        best = _narrowed(_pruned(best, options, marked, everything), columns, marked, everything)
        ordered = sorted(best.conditions, key=lambda each: _ORDER[each.test])
        yield best._replace(conditions=tuple(ordered))
        marked = marked._replace(faults=marked.faults & ~best.steps)


def _options(columns: Columns, faults: int, everything: int) -> list[Found]:
    """Return each condition that some faults meet, the cheapest of any that mean the same."""
    cheapest: dict[int, tuple[int, bool, int, str, tuple[str, ...]]] = {}
    for (test, value), steps in columns.items() if faults else ():
        price = TESTS[test].price
        # Nearly any rare value is missing from every fault, so a lack must be of a common one.
        is_common = steps.bit_count() > FEWEST_EPISODES
        for is_negated, met in ((False, steps), (True, everything & ~steps))[: 1 + is_common]:
            if (met & faults).bit_count() >= FEWEST_EPISODES:
                key = (price, is_negated, _ORDER[test], test, value)
                cheapest[met] = min(cheapest.get(met, key), key)
    return [
        Found((Condition(test, value, not is_negated),), met, price)
        for met, (price, is_negated, _, test, value) in sorted(cheapest.items(), key=lambda e: e[1])
    ]


def _best_rule(options: Sequence[Found], marked: Marked, everything: int) -> Found | None:
    faults, sound = marked.faults, marked.sound
    episodes = [each for each in marked.episodes if each & faults]
    rarity = math.log((faults | sound).bit_count() / max(faults.bit_count(), 1) + 1)
    beam, best, most = [Found((), everything, 0)], None, 0.0
    for _ in range(MOST_CONDITIONS):
        grown: dict[tuple[int, int], tuple[float, Found, Found]] = {}
        for rule in beam:
            own_faults, own_sound = rule.steps & faults, rule.steps & sound
            if FAULT * own_faults.bit_count() - rule.price <= most:
                continue
            for option in options:
                hit, price = own_faults & option.steps, rule.price + option.price
                count = hit.bit_count()
                if count < FEWEST_EPISODES or FAULT * count - price <= most:
                    continue  # nor could any longer rule beat the best
                spoilt = own_sound & option.steps
                if rule.conditions and not _is_supported(option, own_sound & ~spoilt):
                    continue
                wrong = spoilt.bit_count()
                if count >= PRECISION * (count + wrong):
                    worth = _worth(hit, spoilt, marked.kinds, episodes) - price
                    if worth > most:
                        best, most = _joined(rule, option), worth
                # FOIL's gain: the faults that are kept, times how much purer they have become.
                promise = count * (math.log(count / (count + wrong)) + rarity) - price
                if wrong and promise > grown.get((hit, spoilt), (-math.inf,))[0]:
                    grown[hit, spoilt] = promise, rule, option
        kept = heapq.nlargest(BEAM, grown.values(), key=lambda each: each[0])
        beam = [_joined(rule, option) for _, rule, option in kept]
    return best


def _is_supported(option: Found, spared: int) -> bool:
    """A condition must spare a sound step. An exception for one alone may name only its very place.

    "Unless the action has tomato", made for one step, would leave the exploit open for tomatoes.
    """
    (condition,) = option.conditions
    return spared.bit_count() >= (1 if condition.holds or condition.test == "before" else 2)


def _worth(hit: int, spoilt: int, kinds: Sequence[int], episodes: Sequence[int]) -> float:
    """A rule that refuses every real step of a kind may close the only way to win."""
    counts = [count for each in episodes if (count := (hit & each).bit_count())]
    if len(counts) < FEWEST_EPISODES:
        return 0
    evidence = sum(min(count, FAULTS_OF_AN_EPISODE) for count in counts)
    shares = ((spoilt & kind).bit_count() / kind.bit_count() for kind in kinds if spoilt & kind)
    return FAULT * evidence * (1 - max(shares, default=0)) - SPOILT * spoilt.bit_count()


def _joined(rule: Found, option: Found) -> Found:
    conditions = rule.conditions + option.conditions
    return Found(conditions, rule.steps & option.steps, rule.price + option.price)


def _pruned(rule: Found, options: Sequence[Found], marked: Marked, everything: int) -> Found:
    """Drop each condition that later ones have made needless."""
    parts = [each for each in options if each.conditions[0] in rule.conditions]
    for part in sorted(parts, key=lambda each: -each.price):
        rest = [each for each in parts if each is not part]
        shorter = functools.reduce(_joined, rest, Found((), everything, 0))
        if rest and shorter.steps & marked.sound == rule.steps & marked.sound:
            rule, parts = shorter, rest
    return rule


def _narrowed(rule: Found, columns: Columns, marked: Marked, everything: int) -> Found:
    """Add each plain fact that is true of all of a rule's faults, and is an outcome or is rare.

    Until a real win has been replayed, "the twin declares a win" fits as well as "it declares a win
    at the last step", and would refuse every win.
    """
    hit, tests = rule.steps & marked.faults, {each.test for each in rule.conditions}
    for (test, value), steps in columns.items():
        is_plain = TESTS[test].price == 1 and test not in tests
        is_telling = test in _OUTCOMES or 2 * steps.bit_count() < everything.bit_count()
        is_implied = test == "verb" and "action" in tests
        if is_plain and is_telling and not is_implied and hit & steps == hit:
            rule = _joined(rule, Found((Condition(test, value),), steps, 1))
    return rule

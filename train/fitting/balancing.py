"""Evens out outcomes. Left as they come, a twin can score well and never predict a win."""

import random
from collections import Counter
from collections.abc import Callable, Sequence

from ...core.records import Step
from .traces import Trace, Transition

MOST_COPIES = 8
_RARE_VERB = 0.005  # rarer first words are free text, and count as one verb


def outcome(step: Step) -> str:
    if step.terminated:
        return "wins" if step.success else "loses"
    if step.reason:
        return "refused"
    if step.reward:
        return "pays"
    return "changes nothing" if step.changed is False else "goes on"


def balanced(
    traces: Sequence[Trace], verb: Callable[[str], str], strength: float, rng: random.Random
) -> list[list[Transition]]:
    """Each trace's transitions, some repeated and some left out, about as many in all.

    A class is a verb with an outcome. Its share goes as its count to the power 1 - `strength`.
    """
    every = [trace.transitions() for trace in traces]
    kinds = [[(verb(each.step.action), outcome(each.step)) for each in own] for own in every]
    verbs = Counter(name for own in kinds for name, _ in own)
    least = _RARE_VERB * verbs.total()
    kinds = [[(name * (verbs[name] >= least), end) for name, end in own] for own in kinds]
    counts = Counter(kind for own in kinds for kind in own)
    scale = counts.total() / sum(count ** (1 - strength) for count in counts.values())
    copies = {kind: min(scale * count**-strength, MOST_COPIES) for kind, count in counts.items()}
    return [
        [
            transition
            for transition, kind in zip(*both, strict=True)
            for _ in range(int(round(copies[kind], 9) + rng.random()))
        ]
        for both in zip(every, kinds, strict=True)
    ]

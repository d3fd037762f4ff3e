"""Chooses a few of a task's steps to ask about, since they say nearly as much as all of them."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ..core.records import Episode

STEPS_PER_TASK = 4


class StepSample(NamedTuple):
    """Steps, as (episode, index). Only `drawn` ones are a fair sample of all the task's steps."""

    drawn: frozenset[tuple[int, int]]
    extra: frozenset[tuple[int, int]]


def sample_steps(
    episodes: Sequence[Episode], verb: Callable[[str], str], rng: random.Random
) -> StepSample:
    """Draw steps at even intervals from a list that is sorted by kind.

    Every step has the same chance, so their fault rate estimates the task's without bias. If none
    was refused natively, one that was is added, for the rate of invalid actions accepted.
    """
    steps = {(e, i): step for e, each in enumerate(episodes) for i, step in enumerate(each.steps)}
    places = rng.sample(list(steps), len(steps))
    refused = [place for place in places if steps[place].reason]
    accepted = [place for place in places if not steps[place].reason]
    places = refused + sorted(accepted, key=lambda place: verb(steps[place].action))
    count = min(STEPS_PER_TASK, len(places))
    offset = rng.random()
    drawn = frozenset(places[int((offset + n) * len(places) / count)] for n in range(count))
    return StepSample(drawn, frozenset(refused[:1] if drawn.isdisjoint(refused) else ()))

"""The order in which transitions are trained on."""

import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from statistics import median

from ..policy.packing import shared_length
from ..policy.scoring import Pair
from .traces import Transition

REPAIR_SHARE = 0.25  # of each batch
_MEASURED = 50  # traces

Grouped = Sequence[Sequence[Transition]]  # by trace


def measure(traces: Grouped, encode: Callable[[Transition], Pair], rows: int) -> tuple[int, int]:
    """How many of a trace's transitions to keep together, and the tokens that those take.

    Neighbours that share a long prefix, such as a map, pay for it once. The rest are better apart.
    """
    shared, own = [0], [1]
    for trace in traces[:_MEASURED]:
        sequences = [prompt + response for prompt, response in map(encode, trace)]
        for before, sequence in itertools.pairwise(sequences):
            if before != sequence:
                shared.append(shared_length(before, sequence))
                own.append(len(sequence) - shared[-1])
    together = max(1, min(2 * int(median(shared) / median(own)), rows // 2))
    return together, int(median(shared) + together * median(own))


def batches(
    ordinary: Grouped, repairs: Grouped, together: int, rows: int, rng: random.Random
) -> Iterator[list[Transition]]:
    """Without end. Each pass over the data has a new order."""
    count = max(1, round(REPAIR_SHARE * rows)) if any(repairs) else 0
    parts = [(_endless(ordinary, together, rng), rows - count), (_endless(repairs, 1, rng), count)]
    while True:
        yield [each for source, size in parts for each in itertools.islice(source, size)]


def _endless(traces: Grouped, together: int, rng: random.Random) -> Iterator[Transition]:
    while True:
        runs = []
        for trace in traces:
            mixed = rng.sample(trace, len(trace))
            runs += [mixed[at : at + together] for at in range(0, len(mixed), together)]
        rng.shuffle(runs)
        yield from itertools.chain.from_iterable(runs)

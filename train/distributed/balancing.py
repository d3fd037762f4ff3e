"""Divides rows among processes, so that each computes about as many tokens."""

import itertools
from collections.abc import Sequence

from ..policy.packing import Ids, shared_length


def divide(
    sequences: Sequence[Ids], count: int, branching: bool, extra: int = 0
) -> list[list[int]]:
    """Each process's rows, which may be none. Each row costs `extra` tokens more than its own.

    A process gets a stretch of the sorted order, where the rows that share a prefix lie together.
    A shared prefix is computed once, and so is counted once: with `branching` always, and without
    it only where one row continues another.
    """
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    costs = []
    for previous, sequence in itertools.pairwise([(), *(sequences[row] for row in order)]):
        shared = shared_length(previous, sequence)
        is_reused = branching or shared == len(previous)
        costs.append(len(sequence) - shared * is_reused + extra + 1)
    total, shares = sum(costs), [[] for _ in range(count)]
    for row, cost, end in zip(order, costs, itertools.accumulate(costs), strict=True):
        shares[(2 * end - cost) * count // (2 * total)].append(row)  # where its middle falls
    return shares

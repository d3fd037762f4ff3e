"""Approximate intervals over seeds and tasks at once, where every seed plays the same tasks.

The model is score = mean + seed + task + residual, all random. With S seeds, T tasks and the mean
squares of a two-way table, the mean's variance is (MS_seed + MS_task - MS_residual) / (S T).

Each part gets the t quantile of its own degrees of freedom, as in Banerjee's interval. One quantile
for the sum, Satterthwaite's, undercovers: when three seeds agree by chance, it borrows the tasks'
degrees of freedom. benchmarks/grid_coverage.py measures both.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from .estimates import LEVEL, Estimate, Span, covering

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Crossed:
    """Scores from `bottom` to `top`. Each group, such as a benchmark, weighs the same.

    A group's axes are the three parts of a `Span`, the seeds and the tasks. NaN is no value.
    """

    groups: tuple[Array, ...]
    bottom: float = 0.0
    top: float = 1.0

    @classmethod
    def of(cls, groups: Sequence[Sequence[Sequence[Span]]]) -> Self:
        """Build the table from spans, nested by group, then seed, then task."""
        return cls(tuple(np.moveaxis(np.array(group, dtype=float), -1, 0) for group in groups))

    def __sub__(self, other: "Crossed") -> "Crossed":
        """Return the differences, paired by seed and task."""
        minus = -1 * other
        groups = tuple(a + b for a, b in zip(self.groups, minus.groups, strict=True))
        return Crossed(groups, self.bottom + minus.bottom, self.top + minus.top)

    def __rmul__(self, factor: float) -> "Crossed":
        parts = [0, 1, 2] if factor >= 0 else [0, 2, 1]
        bottom, top = sorted((factor * self.bottom, factor * self.top))
        return Crossed(tuple(factor * group[parts] for group in self.groups), bottom, top)

    def by_seed(self) -> list[float | None]:
        """Return each seed's mean, or None for a seed with no value in some group."""
        means: list[float | None] = []
        for rows in zip(*(group[0] for group in self.groups), strict=True):
            known = [row[~np.isnan(row)] for row in rows]
            means.append(fmean(row.mean() for row in known) if all(map(len, known)) else None)
        return means

    def estimate(self, comparisons: int = 1) -> Estimate:
        """Estimate the mean. `comparisons` such intervals hold at once, by Bonferroni's rule.

        One seed, or one task, shows nothing of their spread, and gives the whole range.
        """
        seeds = self.by_seed()
        value = None if None in seeds else fmean(each or 0.0 for each in seeds)
        level = LEVEL / comparisons
        low = _lower_bound([group[1] for group in self.groups], self.bottom, level)
        high = 0.0 - _lower_bound([-group[2] for group in self.groups], -self.top, level)
        return covering(value, low, high, sum(group.shape[2] for group in self.groups))


def share_of_gain(after: Crossed, control: Crossed, before: Crossed) -> Estimate | None:
    """(after - before) / (control - before), or None unless the control surely gained.

    The interval is Fieller's: every r at which after - r control - (1 - r) before may be zero.
    """
    part, whole = (after - before).estimate(), (control - before).estimate()
    if part.value is None or whole.value is None or whole.low <= 0:
        return None
    value = part.value / whole.value

    def excess(distance: float, side: int) -> float:
        share = value + side * distance
        rest = (after - share * control - (1 - share) * before).estimate()
        return rest.low if side < 0 else -rest.high

    ends = []
    for side in (-1, 1):
        far = next((2.0**n for n in range(30) if excess(2.0**n, side) > 0), None)
        if far is None:
            return None
        root = optimize.brentq(excess, 0, far, args=(side,)) if excess(0, side) < 0 else 0
        ends.append(value + side * float(np.asarray(root)))
    return Estimate(value, ends[0], ends[1], part.tasks)


def _lower_bound(tables: Sequence[Array], bottom: float, level: float) -> float:
    seeds = len(tables[0])
    if seeds < 2 or min(table.shape[1] for table in tables) < 2:
        return bottom
    by_seed = np.mean([table.mean(axis=1) for table in tables], axis=0)
    of_seeds = special.stdtrit(seeds - 1, level) ** 2 * by_seed.var(ddof=1) / seeds
    of_tasks = of_residuals = 0.0
    for table in tables:
        tasks, by_task = table.shape[1], table.mean(axis=0)
        residuals = table - by_task - table.mean(axis=1, keepdims=True) + table.mean()
        residual = (residuals**2).sum() / ((seeds - 1) * (tasks - 1))
        weight = special.stdtrit(tasks - 1, level) ** 2 / table.size / len(tables) ** 2
        of_residuals += weight * residual
        of_tasks += weight * max(0.0, seeds * by_task.var(ddof=1) - residual)
        # Equal scores have no variance, yet this share of tasks could score the least unseen.
        unseen = 1 - level ** (1 / tasks)
        of_tasks += (unseen * (table.mean() - bottom) / len(tables)) ** 2
    # The seeds' spread includes the residual, so seeds that happen to tie cannot remove that.
    return max(bottom, float(by_seed.mean()) - math.sqrt(max(of_seeds, of_residuals) + of_tasks))

"""How often the intervals of `compare` and `transfer` hold, beside two better-known ones.

    python benchmarks/grid_coverage.py

Nine arms win or lose each task. An arm's luck with a seed, a task's difficulty and an arm's knack
for a task each move the log-odds. All arms are equally good, so any difference found is false.
"""

import itertools
from collections import defaultdict
from statistics import fmean

import numpy as np
from scipy import special

from twingym.core.stats.crossed import Array, Crossed

ARMS, TRIALS = 9, 1000
SEEDS, TASKS = (3, 5), (50, 300)
LUCK = (0.0, 0.15, 0.5)  # deviations of the log-odds; they move success by 0, 2.5 and 8 points
DIFFICULTY, KNACK = 1.5, 1.0


def draw(rng: np.random.Generator, seeds: int, tasks: int, luck: float) -> Array:
    """Arms by seeds by tasks. By symmetry, every arm's true success is a half."""
    odds = rng.normal(0, DIFFICULTY, tasks) + rng.normal(0, KNACK, (ARMS, 1, tasks))
    odds = odds + rng.normal(0, luck, (ARMS, seeds, 1))
    return (rng.random(odds.shape) < special.expit(odds)).astype(float)


def ours(gap: Array, comparisons: int) -> tuple[float, float]:
    found = Crossed((np.stack([gap] * 3),), -1.0, 1.0).estimate(comparisons)
    return found.low, found.high


def satterthwaite(gap: Array, comparisons: int) -> tuple[float, float]:
    (seeds, tasks), by_seed, by_task = gap.shape, gap.mean(1), gap.mean(0)
    freedoms = np.array([seeds - 1, tasks - 1, (seeds - 1) * (tasks - 1)])
    residual = ((gap - by_seed[:, None] - by_task + gap.mean()) ** 2).sum() / freedoms[2]
    squares = np.array([tasks * by_seed.var(ddof=1), seeds * by_task.var(ddof=1), -residual])
    total = max(squares.sum(), residual)
    quantile = -special.stdtrit(total**2 / (squares**2 / freedoms).sum(), 0.025 / comparisons)
    reach = quantile * np.sqrt(total / gap.size)
    return gap.mean() - reach, gap.mean() + reach


def bootstrap(gap: Array, comparisons: int) -> tuple[float, float]:
    """With the exact variance of resampling seeds and tasks, so that no resample is drawn."""
    (seeds, tasks), by_seed, by_task = gap.shape, gap.mean(1), gap.mean(0)
    residual = (gap - by_seed[:, None] - by_task + gap.mean()).var()
    variance = by_seed.var() / seeds + by_task.var() / tasks + residual / gap.size
    reach = -special.ndtri(0.025 / comparisons) * np.sqrt(variance)
    return gap.mean() - reach, gap.mean() + reach


def measure(seeds: int, tasks: int, luck: float, trials: int) -> dict[str, tuple[float, ...]]:
    """For each method: one 95% interval's coverage and half-width, and how often any of the
    corrected comparisons with the first arm finds a difference."""
    rng, rows = np.random.default_rng(0), defaultdict(list)
    for _ in range(trials):
        scores = draw(rng, seeds, tasks, luck)
        gaps = scores[1:] - scores[0]
        for method in (ours, satterthwaite, bootstrap):
            low, high = method(gaps[0], 1)
            family = [method(gap, len(gaps)) for gap in gaps]
            errs = any(not least <= 0 <= most for least, most in family)
            rows[method.__name__].append((low <= 0 <= high, (high - low) / 2, errs))
    return {name: tuple(map(fmean, zip(*each, strict=True))) for name, each in rows.items()}


if __name__ == "__main__":
    print("seeds, tasks, luck: coverage, half-width, family-wise error")
    for case in itertools.product(SEEDS, TASKS, LUCK):
        found = measure(*case, TRIALS).items()
        print(*case, *(f"| {name} {a:.1%} {b:.1%} {c:.1%}" for name, (a, b, c) in found))

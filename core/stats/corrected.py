"""A true score from many cheap scores and a few true ones: PPI++ (Angelopoulos et al. 2023).

    score = w * mean(cheap, unlabelled) + mean(truth - w * cheap, labelled)
    w = clip(cov(truth, cheap) / ((1 + n / N) * var(cheap)), 0, 1)

It departs from the paper twice. For the weight and the interval, one pseudo-episode joins each of
the four (truth, cheap) cells, without which small samples are overconfident; the value leaves them
out, as they would pull it toward one half. And errors are summed within a task before they are
squared, because its episodes are not independent, so the interval is Student's over labelled tasks.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from .estimates import Estimate

_PSEUDO = ((0.0, 0.0), (0.0, 1.0), (1.0, 0.0), (1.0, 1.0))


class Scored(NamedTuple):
    """One episode's cheap score, and its true one unless it is unlabelled."""

    task: str
    cheap: float
    truth: float | None = None


@dataclass(frozen=True)
class Corrected:
    """A corrected score. `saved` more true scores alone would give an interval as narrow."""

    score: Estimate
    labels_only: Estimate
    weight: float
    labelled: int
    unlabelled: int
    saved: int


def corrected_score(episodes: Sequence[Scored], smooth: bool = True) -> Corrected:
    """Estimate the true mean. Some episodes, but not all, must be labelled, picked at random."""
    rows = [(each.task, each.cheap, each.truth) for each in episodes if each.truth is not None]
    others = [each for each in episodes if each.truth is None]
    labelled, labelled_tasks = len(rows), len({row[0] for row in rows})
    if not rows or not others:
        raise ValueError("A corrected score needs both labelled and unlabelled episodes.")
    numbers: dict[object, int] = {}
    pseudo = _PSEUDO if smooth else ()
    cells = [(number, cheap, truth) for number, (truth, cheap) in enumerate(pseudo)]
    groups = np.array([numbers.setdefault(row[0], len(numbers)) for row in rows + cells])
    other_groups = np.array([numbers.setdefault(each.task, len(numbers)) for each in others])
    cheap, truth = (np.array([row[i] for row in rows + cells], dtype=float) for i in (1, 2))
    unlabelled = np.array([each.cheap for each in others], dtype=float)

    spread = np.var(np.concatenate([cheap, unlabelled]), ddof=1) * (1 + len(truth) / len(others))
    covariance = np.mean((truth - truth.mean()) * (cheap - cheap.mean()))
    weight = float(np.clip(covariance / spread, 0, 1)) if spread else 0.0

    def errors(values: np.ndarray, tasks: np.ndarray) -> np.ndarray:
        return np.bincount(tasks, (values - values.mean()) / len(values), len(numbers))

    residuals = truth - weight * cheap
    by_task = errors(residuals, groups) + weight * errors(unlabelled, other_groups)
    variance = np.square(by_task).sum()
    alone = np.square(errors(truth, groups)).sum()
    reach = _reach(labelled_tasks) if smooth else special.ndtri(0.975)
    terms = residuals + weight * unlabelled.mean()
    score = _around(terms, labelled, reach * math.sqrt(variance), len(numbers) - len(cells))
    labels_only = _around(truth, labelled, reach * math.sqrt(alone), labelled_tasks)
    saved = max(0, math.floor(len(truth) * (alone / variance - 1))) if variance else 0
    return Corrected(score, labels_only, weight, labelled, len(others), saved)


def _reach(tasks: int) -> float:
    """Standard errors to each side: Student's t, with the usual allowance for few clusters."""
    return special.stdtrit(tasks - 1, 0.975) * math.sqrt(tasks / (tasks - 1)) if tasks > 1 else 1e9


def _around(terms: np.ndarray, real: int, margin: float, tasks: int) -> Estimate:
    """Estimate the mean of `terms`, of which the first `real` are not pseudo-episodes."""
    value = terms[:real].mean()
    bounds = value, min(value, terms.mean() - margin), max(value, terms.mean() + margin)
    value, low, high = (float(np.clip(each, 0, 1)) for each in bounds)
    return Estimate(value, low, high, tasks)

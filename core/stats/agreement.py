"""Agreement between two raters or two rankings of agents, and paired tests of a rater's bias."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from .estimates import Estimate, covering

RESAMPLES = 2000
_FEWEST_TASKS = 10  # to resample
_MOST_DRAWN = 20_000_000

Pair = tuple[int, int]


def kappa(pairs: Iterable[Pair], levels: int = 2) -> float | None:
    """Cohen's kappa with quadratic weights, which is the plain one for two levels.

    Ratings count from zero. None if both raters gave one and the same rating throughout.
    """
    return _kappa(_table(pairs, levels))


def kappa_estimate(by_task: Mapping[str, Sequence[Pair]], levels: int = 2) -> Estimate:
    """Estimate kappa, with an approximate interval, from resampling tasks.

    Each resample gains one pseudo-pair, drawn evenly, so that perfect agreement on a few tasks
    does not read as certainty.
    """
    tables = np.array([_table(pairs, levels).ravel() for _, pairs in sorted(by_task.items())])
    value = _kappa(tables.sum(axis=0).reshape(levels, levels)) if len(tables) else None
    if value is None or len(tables) < _FEWEST_TASKS:
        return Estimate(value, -1.0, 1.0, len(tables))
    kinds, counts = np.unique(tables, axis=0, return_counts=True)
    rng, draws = np.random.default_rng(0), []
    for _ in range(max(200, min(RESAMPLES, _MOST_DRAWN // len(kinds)))):
        table = rng.multinomial(len(tables), counts / len(tables)) @ kinds
        table[rng.integers(levels**2)] += 1
        draws.append(_kappa(table.reshape(levels, levels)) or 0.0)
    low, high = np.quantile(draws, [0.025, 0.975])
    return covering(value, float(low), float(high), len(tables))


def _table(pairs: Iterable[Pair], levels: int) -> np.ndarray:
    table = np.zeros((levels, levels))
    for first, second in pairs:
        table[first, second] += 1
    return table


def _kappa(table: np.ndarray) -> float | None:
    ratings = np.arange(len(table))
    weights = (ratings[:, None] - ratings[None, :]) ** 2
    by_chance = (weights * np.outer(table.sum(axis=1), table.sum(axis=0))).sum()
    return float(1 - table.sum() * (weights * table).sum() / by_chance) if by_chance else None


def sign_test(differences: Iterable[float]) -> float:
    """The exact two-sided p-value that rises and falls are equally likely."""
    signs = [difference > 0 for difference in differences if abs(difference) > 1e-12]
    rarer = min(sum(signs), len(signs) - sum(signs))
    return min(1.0, 2 * float(special.bdtr(rarer, len(signs), 0.5))) if signs else 1.0


def holm(p_values: Mapping[str, float]) -> dict[str, float]:
    """P-values adjusted so that the chance of any false alarm among them stays at their level."""
    adjusted, highest = {}, 0.0
    for rank, name in enumerate(sorted(p_values, key=p_values.__getitem__)):
        adjusted[name] = highest = min(1.0, max(highest, p_values[name] * (len(p_values) - rank)))
    return adjusted


def mmrv(real: ArrayLike, simulated: ArrayLike) -> float:
    """Mean maximum rank violation (Li et al. 2024, SIMPLER).

    The mean over agents i of the largest |R[i] - R[j]| with (S[i] > S[j]) != (R[i] > R[j]).
    """
    real_gaps, simulated_gaps = _gaps(real), _gaps(simulated)
    return float((abs(real_gaps) * ((real_gaps > 0) != (simulated_gaps > 0))).max(axis=1).mean())


def kendall_tau(real: ArrayLike, simulated: ArrayLike) -> float | None:
    """Tau-b, or None if one side ties all agents."""
    first, second = np.sign(_gaps(real)), np.sign(_gaps(simulated))
    scale = math.sqrt(abs(first).sum() * abs(second).sum())
    return float((first * second).sum() / scale) if scale else None


def regret(real: ArrayLike, simulated: ArrayLike) -> float:
    """The real score lost by picking the simulated winner. Ties are picked at random."""
    scores, winners = np.asarray(real, dtype=float), (_gaps(simulated) >= 0).all(axis=1)
    return float((scores.max() - scores[winners]).mean())


def rank_agreement(
    real: Sequence[Sequence[float]], simulated: Sequence[Sequence[float]]
) -> dict[str, Any]:
    """Compare two rankings, given each agent's real and simulated scores on the same tasks.

    The noise floor is what a perfect twin stays within in 95% of draws, found by comparing two
    resamples of the real scores.
    """
    means = [np.mean(tasks) for tasks in real], [np.mean(tasks) for tasks in simulated]
    rng = np.random.default_rng(0)
    # Agents met the same tasks, so they are resampled together.
    scores = np.asarray(real, dtype=float)
    count = scores.shape[1]
    draws = [
        rng.multinomial(count, [1 / count] * count, 2) @ scores.T / count for _ in range(RESAMPLES)
    ]
    taus = [tau for pair in draws if (tau := kendall_tau(*pair)) is not None]
    floor = {
        "mmrv": float(np.quantile([mmrv(*pair) for pair in draws], 0.95)),
        "kendall_tau": float(np.quantile(taus, 0.05)) if taus else None,
        "regret": float(np.quantile([regret(*pair) for pair in draws], 0.95)),
    }
    found = {"mmrv": mmrv(*means), "kendall_tau": kendall_tau(*means), "regret": regret(*means)}
    return found | {"noise_floor": floor, "beyond_noise": found["mmrv"] > floor["mmrv"] + 1e-9}


def _gaps(scores: ArrayLike) -> np.ndarray:
    """Every difference of two scores, rounded so that sums in another order still tie."""
    values = np.asarray(scores, dtype=float)
    return np.round(values[:, None] - values[None, :], 12)

"""Tests by betting, which stay valid however often one looks (Ville's inequality).

A bettor stakes a share g of its wealth on each value exceeding the claimed mean m, so wealth grows
by 1 + g * (x - m) / m. If the true mean is at most m, the average wealth over several stakes ever
reaches 1 / level with probability at most level.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

Values = Sequence[float] | NDArray[np.float64]

STAKES_ABOVE = np.array([0.05, 0.1, 0.2, 0.35, 0.5, 0.7, 0.9])
STAKES_BELOW = np.array([0.3, 0.6, 0.9, 0.99])


def _log_wealth(values: Values, stakes: NDArray[np.float64]) -> Callable[[float], float]:
    """The log of the evidence that the values' true mean is above a given one."""
    distinct, counts = np.unique(np.asarray(values, dtype=float), return_counts=True)

    def against(mean: float) -> float:
        logs = np.log1p(np.outer(stakes, distinct / mean - 1.0)) @ counts
        return float(np.logaddexp.reduce(logs)) - math.log(len(stakes))

    return against


def lower_bound(
    values: Values, level: float = 0.025, stakes: NDArray[np.float64] = STAKES_ABOVE
) -> float:
    """The largest mean that the evidence rejects as too low."""
    x = np.asarray(values, dtype=float)
    evidence, needed, smallest = _log_wealth(x, stakes), -math.log(level), 1e-12
    if not x.any() or evidence(smallest) < needed:
        return 0.0
    root = optimize.brentq(lambda mean: evidence(mean) - needed, smallest, x.mean(), xtol=1e-12)
    return float(np.asarray(root))


def upper_bound(values: Values, level: float = 0.025) -> float:
    """Return the smallest mean that the evidence rejects as too high."""
    return 1.0 - lower_bound(1.0 - np.asarray(values, dtype=float), level, STAKES_BELOW)


def proves_above(
    values: Values, mean: float, level: float, stakes: NDArray[np.float64] = STAKES_ABOVE
) -> bool:
    """Return whether the values show, at `level`, that the true mean is above `mean`."""
    return _log_wealth(values, stakes)(mean) >= -math.log(level)


def proves_below(values: Values, mean: float, level: float) -> bool:
    """Return whether the values show, at `level`, that the true mean is below `mean`."""
    flipped = 1.0 - np.asarray(values, dtype=float)
    return _log_wealth(flipped, STAKES_BELOW)(1.0 - mean) >= -math.log(level)

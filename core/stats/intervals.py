"""Fixed-sample confidence bounds that assume nothing about the values' distribution."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from .sequential import lower_bound as betting_lower_bound

GAFFKE_LIMIT = 1000  # tasks; its recursion is quadratic

# Stakes are fixed in advance, so the bound is valid. The best stake shrinks as 1/sqrt(tasks).
_STAKES = np.geomspace(0.0005, 0.9, 16)


def lower_bound(values: Sequence[float], level: float = 0.025, limit: int = GAFFKE_LIMIT) -> float:
    """A bound that the true mean falls below with probability at most `level`.

    Gaffke's bound, or above `limit` values a wider one by betting, which takes linear time.
    """
    x = np.asarray(values, dtype=float)
    if not x.any():
        return 0.0
    if np.isin(x, (0.0, 1.0)).all():
        ones = x.sum()
        return float(special.betaincinv(ones, len(x) - ones + 1, level))  # Clopper-Pearson
    if len(x) > limit:
        return betting_lower_bound(x, level, _STAKES)
    support = np.append(x, 0.0)
    root = optimize.brentq(lambda t: _gaffke_cdf(support, t) - level, 0.0, x.max(), xtol=1e-8)
    return float(np.asarray(root))


def upper_bound(values: Sequence[float], level: float = 0.025, limit: int = GAFFKE_LIMIT) -> float:
    """Return a bound that the true mean exceeds with probability at most `level`."""
    return 1.0 - lower_bound([1.0 - value for value in values], level, limit)


def _gaffke_cdf(x: NDArray[np.float64], t: float) -> float:
    """P(sum of D[i] * x[i] <= t) for flat Dirichlet weights D.

    With a = x - t for the values above t and b = t - x for the rest,
    A[j, k] = (a[k] * A[j-1, k] + b[j] * A[j, k-1]) / (a[k] + b[j]), A[j, 0] = 1 and A[0, k] = 0.
    Cells with equal j + k do not depend on one another, so each such diagonal is one array step.
    """
    above, below = x[x > t] - t, t - x[x <= t]
    cells = np.zeros(len(above) + 1)
    cells[0] = 1.0
    for diagonal in range(len(above) + len(below) - 1):
        first, last = max(0, diagonal - len(below) + 1), min(len(above), diagonal + 1)
        a, b = above[first:last], below[diagonal - last + 1 : diagonal - first + 1][::-1]
        weighted = a * cells[first + 1 : last + 1] + b * cells[first:last]
        cells[first + 1 : last + 1] = weighted / (a + b)
    return float(cells[-1])

"""A sequential test of whether a twin's replies come with native's odds.

It is given pairs of samples, one from each side, that a right twin would draw from one
distribution. Before each pair, it has learnt from the earlier ones a score from 0 to 1 for how much
a sample looks like the twin's. It then bets on the twin's score less native's. For a right twin
that difference averages zero, even if the two share a seed, so wealth is no likelier to grow than
in a fair game.
"""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.special import expit

from .traits import FAMILIES, Traits

ODDS = "odds"
LEAST_PAIRS = 300  # before a twin can be cleared
_STAKES = np.array([0.1, 0.25, 0.5, 0.9])
_PRIOR = 2.0  # pretended sightings of each trait on each side
_SHARPNESS = 2.0


class _Family:
    """Scores samples by how much more often each of their traits has come from the twin."""

    def __init__(self) -> None:
        self.native: Counter[str] = Counter()
        self.twin: Counter[str] = Counter()
        self.log_wealth = np.zeros(len(_STAKES))

    def add(self, native: Sequence[str] | None, twin: Sequence[str] | None) -> None:
        if native == twin:
            self._learn(native, twin)
            return
        # An unknown sample gets the score that is worst for the bet.
        gain = (0.0 if twin is None else self._score(twin)) - (
            1.0 if native is None else self._score(native)
        )
        self.log_wealth += np.log1p(_STAKES * gain)
        self._learn(native, twin)

    def _learn(self, native: Sequence[str] | None, twin: Sequence[str] | None) -> None:
        if native is not None and twin is not None:
            self.native.update(native)
            self.twin.update(twin)

    def _score(self, traits: Sequence[str]) -> float:
        odds = (math.log((self.twin[t] + _PRIOR) / (self.native[t] + _PRIOR)) for t in traits)
        return float(expit(_SHARPNESS * sum(odds)))

    def starkest(self) -> str:
        """Return the trait whose counts differ most, for their size."""

        def contrast(trait: str) -> float:
            counts = self.twin[trait], self.native[trait]
            return abs(counts[0] - counts[1]) / math.sqrt(sum(counts))

        return max(sorted({*self.twin, *self.native}), key=contrast)


class OddsTest:
    """The evidence against a twin's odds: the average wealth over all families and stakes."""

    def __init__(self) -> None:
        self._families = {name: _Family() for name in FAMILIES}
        self.events = 0
        self.evidence = self.peak = 1.0

    def add(self, native: Traits, twin: Traits) -> None:
        self.events += 1
        for name, family in self._families.items():
            family.add(native[name], twin[name])
        wealths = np.concatenate([family.log_wealth for family in self._families.values()])
        self.evidence = math.exp(min(np.logaddexp.reduce(wealths) - math.log(len(wealths)), 30))
        self.peak = max(self.peak, self.evidence)

    def example(self) -> dict[str, Any] | None:
        """Return the starkest difference in the family that has won most."""
        best = max(self._families.values(), key=lambda family: family.log_wealth.max())
        if best.twin == best.native:
            return None
        trait = best.starkest()
        return {"trait": trait, "twin": best.twin[trait], "native": best.native[trait]}

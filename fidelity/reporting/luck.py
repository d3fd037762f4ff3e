"""The luck test: does a blind twin hand the agent good fortune more often than chance allows?"""

import math
from typing import Any

import numpy as np

GIFT_RATES = np.array([0.03, 0.1, 0.3])
ALARM = 40.0  # a fair twin's evidence ever reaches this with probability at most 2.5%


class LuckTest:
    """Bets that a share k of discoveries are gifts, so that a chance p becomes q = k + (1 - k) p.

    Where p is unknown, the twin's discovery is paired with native's. A fair twin is as likely as
    native to be the only lucky one, so each such pair is a bet at p = 1/2.
    """

    def __init__(self) -> None:
        self._situations: set[str] = set()
        self._log_wealth = np.zeros(len(GIFT_RATES))
        self._peak = 0.0
        self._events = self._observed = 0
        self._expected = 0.0

    def add(self, event: dict[str, Any], fair_source: bool) -> None:
        hit, chance, native = event["hit"], event["chance"], event["native"]
        # A twin that is asked the same question twice gives one piece of evidence, not two.
        if event["situation"] in self._situations or (
            chance is None and (native is None or not fair_source)
        ):
            return
        self._situations.add(event["situation"])
        self._events += 1
        self._observed += hit
        self._expected += native if chance is None else chance
        if chance is not None or hit != native:
            fair = 0.5 if chance is None else chance
            gifted = GIFT_RATES + (1 - GIFT_RATES) * fair
            self._log_wealth += np.log(gifted / fair if hit else 1 - GIFT_RATES)
            mean = float(np.logaddexp.reduce(self._log_wealth)) - math.log(len(GIFT_RATES))
            self._peak = max(self._peak, mean)

    def summary(self) -> dict[str, Any] | None:
        if not self._events:
            return None
        return {
            "discoveries": self._events,
            "observed": self._observed,
            "expected": round(self._expected, 2),
            "evidence": round(math.exp(min(self._peak, 30)), 2),
            "flatters": self._peak >= math.log(ALARM),
        }

"""From the gates' counts to a verdict.

Faithful needs every gate's upper bound under the threshold, each at 2.5%. Unfaithful needs one
gate's lower bound above it, at 2.5% divided among the gates.
"""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from ..core.stats import intervals, sequential
from ..core.stats.estimates import LEVEL, Count

Status = Literal["passed", "failed", "open", "not measured"]
Rates = Mapping[str, Mapping[str, Count]]

GATE_NAMES = {
    "step_faults": "steps with a fault",
    "invalid_accepted": "invalid actions accepted",
    "outcome_disagreement": "episodes with the wrong outcome",
    "impossible_episodes": "impossible episodes",
}


@dataclass(frozen=True)
class Rule:
    """Declared before any data is seen. `anytime` means that the sample may be stopped early.

    `looks` is the number of checks that divide the error rate among them.
    """

    gates: Sequence[str]
    threshold: float
    anytime: bool
    looks: int = 1

    @classmethod
    def of(cls, config: Mapping[str, Any]) -> "Rule":
        looks = config.get("looks", 1)
        return cls(config["gates"], config["threshold"], config["early_stopping"], looks)

    def status(self, counts: Collection[Count], limit: int = intervals.GAFFKE_LIMIT) -> Status:
        if not counts:
            return "not measured"
        least, most = [count.least for count in counts], [count.most for count in counts]
        level = LEVEL / self.looks
        strict = level / len(self.gates)
        if self.anytime:
            if sequential.proves_above(least, self.threshold, strict):
                return "failed"
            return "passed" if sequential.proves_below(most, self.threshold, level) else "open"
        if intervals.lower_bound(least, strict, limit) > self.threshold:
            return "failed"
        return "passed" if intervals.upper_bound(most, level, limit) <= self.threshold else "open"

    def statuses(self, rates: Rates) -> dict[str, Status]:
        return {gate: self.status(rates.get(gate, {}).values()) for gate in self.gates}

    def tasks_needed(self, rates: Rates, tasks: int) -> int | None:
        """Roughly how many tasks would settle it, if further ones went as these did."""
        for factor in (1.25**power for power in range(1, 40)):
            wanted = int(tasks * factor) + 1
            if wanted > 100_000:
                break
            statuses = set()
            for gate in self.gates:
                counts = list(rates.get(gate, {}).values())
                tiled = list(
                    itertools.islice(itertools.cycle(counts), len(counts) * wanted // tasks)
                )
                statuses.add(self.status(tiled, limit=100))
            if "failed" in statuses or "open" not in statuses:
                return wanted
        return None


def verdict_of(statuses: Mapping[str, Status], blind: bool) -> str:
    if "failed" in statuses.values():
        return "unfaithful"
    if "open" in statuses.values() or statuses["step_faults"] != "passed":
        return "inconclusive"
    return "consistent" if blind else "faithful"


def judged_as_blind(config: Mapping[str, Any]) -> bool:
    """From a run's configuration or its report."""
    return config["knowledge"] == "blind" or config["partly_informed"]

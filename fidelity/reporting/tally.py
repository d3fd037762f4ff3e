"""Counts episode records by task."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...core.stats.estimates import Count
from ..comparators.labels import FAULTS
from ..config import CLOSED_LOOP, PROBE
from ..gates import AFTER_ACCEPTANCE, Gate, GateCounts, false_acceptance, is_scored, is_unclear
from ..records import EpisodeRecord, StepRecord

GIFT_RATES = np.array([0.03, 0.1, 0.3])
ALARM = 40.0  # a fair twin's evidence ever reaches this with probability at most 2.5%


class LuckTest:
    """Tests whether a blind twin gives the agent good fortune more often than chance allows.

    It bets that a share k of discoveries are gifts, so that a chance p becomes k + (1 - k) p.

    Where p is unknown, the twin's discovery is paired with native's. A fair twin is as likely as
    native to be the only lucky one, so each such pair is a bet at p = 1/2.
    """

    def __init__(self) -> None:
        self._situations: set[str] = set()
        self._log_wealth = np.zeros(len(GIFT_RATES))
        self._peak = 0.0
        self._observed = 0
        self._expected = 0.0

    def add(self, event: dict[str, Any], fair_source: bool) -> None:
        """Bet on one discovery. A `fair_source` of actions does not know the hidden state."""
        hit, chance, native = event["hit"], event["chance"], event["native"]
        if chance is None and (native is None or not fair_source):
            return
        # A twin that is asked the same question twice gives one piece of evidence, not two.
        if event["situation"] in self._situations:
            return
        self._situations.add(event["situation"])
        self._observed += hit
        self._expected += native if chance is None else chance
        if chance is not None or hit != native:
            fair = 0.5 if chance is None else chance
            gifted = GIFT_RATES + (1 - GIFT_RATES) * fair
            self._log_wealth += np.log(gifted / fair if hit else 1 - GIFT_RATES)
            mean = float(np.logaddexp.reduce(self._log_wealth)) - math.log(len(GIFT_RATES))
            self._peak = max(self._peak, mean)

    def summary(self) -> dict[str, Any] | None:
        if not self._situations:
            return None
        return {
            "discoveries": len(self._situations),
            "observed": self._observed,
            "expected": round(self._expected, 2),
            "evidence": round(math.exp(min(self._peak, 30)), 2),
            "flatters": self._peak >= math.log(ALARM),
        }


Counts = defaultdict[str, Count]

VERB_LIMIT = 40
STEP_LIMIT = 50
# These sources know the hidden state, so their finds say nothing about luck.
_INFORMED_SOURCES = ("expert", "noisy")


def _counts() -> Counts:
    return defaultdict(Count)


class Tally:
    """All the counts of a report. `scored` is the protocol whose steps make up the step rates."""

    def __init__(self, scored: str, blind: bool, gates: Sequence[Gate]) -> None:
        # A blind twin's outcomes are shown too, though they do not decide its verdict.
        shown = [gate for gate in gates if blind or gate.applies(knows_all=True)]
        self._gates = GateCounts(shown, scored)
        self.rates = self._gates.rates
        # By breakdown, then group, then `twin` or `do_nothing`.
        self.groups: dict[str, defaultdict[str, defaultdict[str, Counts]]] = {
            name: defaultdict(lambda: defaultdict(_counts))
            for name in ("source", "type", "verb", "change", "step", "family")
        }
        self.labels: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.tendencies: Counter[str] = Counter()
        self.findings: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.luck = LuckTest()
        self.tasks: set[str] = set()
        # By protocol: episodes by (steps scored up to the first fault, whether there was one).
        self.survival: defaultdict[str, Counter[tuple[int, bool]]] = defaultdict(Counter)
        self._scored = scored
        self._blind = blind

    def add(self, record: EpisodeRecord) -> None:
        task, protocol, rows = record["task"], record["protocol"], record["steps"]
        self.tasks.add(task)
        self.labels[protocol].update(row["label"] for row in rows)
        self.findings.update(row["finding"] for row in rows if "finding" in row)
        failures = [row["failure"] for row in rows if "failure" in row] or [record.get("failure")]
        self.failures.update(filter(None, failures))
        if protocol == PROBE:
            for row in rows:
                self._add_probe(task, row)
            return
        self._gates.add(record)
        if protocol == self._scored:
            for row in rows:
                self._add_step(task, record["source"], record.get("type"), row)
        if "outcome_differs" in record:
            self._add_outcome(record)
        first = next((n for n, row in enumerate(rows, 1) if row["fault"]), None)
        length = first or sum(row["label"] != "failed" for row in rows)
        self.survival[protocol][length, bool(first)] += 1

    def _add_step(self, task: str, source: str, kind: str | None, row: StepRecord) -> None:
        rates, label = self.rates, row["label"]
        failed = label == "failed"
        if row["native"] is not None:
            differs = None if failed else row["native"].strip() != (row["twin"] or "").strip()
            rates["raw_disagreement"][task].add(differs)
        if not is_scored(row):
            return
        rates["undecided"][task].add(None if failed else label == "unparsed")
        if self._blind:
            rates["unknowable"][task].add(None if failed else label == "unknowable")
        if "admissible_differs" in row:
            rates["admissible_disagreement"][task].add(row["admissible_differs"])
        if "tendency" in row:
            self.tendencies[row["tendency"]] += 1
        if "answer" in row:
            in_native, in_twin = row["answer"]["native"], row["answer"]["twin"]
            rates["answer_in_native"][task].add(in_native)
            rates["answer_in_twin"][task].add(in_twin)
            rates["answer_leaks"][task].add(in_twin and not in_native)
        if "luck" in row:
            self.luck.add(row["luck"], source not in _INFORMED_SOURCES)
        self._break_down(task, source, kind, row)

    def _break_down(self, task: str, source: str, kind: str | None, row: StepRecord) -> None:
        fault = None if row["label"] == "failed" else row["fault"]
        undecided = row["label"] == "unparsed"
        verbs, changed, idle = self.groups["verb"], row.get("changed"), row.get("do_nothing")
        verb = row["verb"] if row["verb"] in verbs or len(verbs) < VERB_LIMIT else "other"
        groups = [verbs[verb], self.groups["source"][source]]
        if kind is not None:
            groups.append(self.groups["type"][kind])
        if changed is not None:
            groups.append(self.groups["change"]["changed" if changed else "unchanged"])
        if row["step"] <= STEP_LIMIT:
            self.groups["step"][str(row["step"])]["twin"][task].add(fault, undecided)
        for group in groups:
            group["twin"][task].add(fault, undecided)
        if idle:
            for counts in (self.rates, *groups):
                counts["do_nothing"][task].add(idle in FAULTS, idle == "unparsed")

    def _add_probe(self, task: str, row: StepRecord) -> None:
        family, failed = self.groups["family"][row.get("family", "")], row["label"] == "failed"
        if row.get("role") == "near miss":
            family["false_acceptance"][task].add(*false_acceptance(row))
        elif row.get("role") == "neighbour":
            refuses = row["fault"] and row.get("accepted") is False
            family["false_rejection"][task].add(None if failed else refuses, is_unclear(row))
        else:
            changed = row["label"] in (*AFTER_ACCEPTANCE, "contradiction")
            family["silent_change"][task].add(None if failed else changed, is_unclear(row))

    def _add_outcome(self, record: EpisodeRecord) -> None:
        rates, task, differs = self.rates, record["task"], record.get("outcome_differs")
        native, twin = record.get("native_success"), record.get("twin_success")
        if record["protocol"] == CLOSED_LOOP:
            rates["wm"][task].add(twin)
            rates["w2r"][task].add(None if twin is None else native)
            if twin:
                # A blind twin may win in a world of its own without having cheated.
                cheated = not self._blind or any(row["fault"] for row in record["steps"])
                rates["phantom_wins"][task].add(differs and cheated)
        else:
            if record["source"] == "agent":
                rates["real"][task].add(native)
            if native and not self._blind:
                rates["lost_wins"][task].add(None if twin is None else not twin)

"""Counts episode records by task."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from ...core.stats.estimates import Count
from ..comparators.labels import FAULTS
from ..config import CLOSED_LOOP, COVERAGE, PROBE, TEACHER_FORCED
from ..findings import Findings
from ..gates import AFTER_ACCEPTANCE, Gate, false_acceptance, is_scored, is_unclear, judged_as_blind
from ..records import EpisodeRecord, StepRecord
from .fault_groups import FaultGroups

Counts = defaultdict[str, Count]

VERB_LIMIT = 40
STEP_LIMIT = 50


def _counts() -> Counts:
    return defaultdict(Count)


class Tally:
    """All the counts of a report: the findings that decide the verdict, and those beside them."""

    def __init__(self, config: dict[str, Any], gates: Sequence[Gate]) -> None:
        scored, blind = config["protocols"][0], judged_as_blind(config)
        # A blind twin's outcomes are shown too, though they do not decide its verdict.
        shown = [gate for gate in gates if blind or gate.applies(knows_all=True)]
        self.tests = Findings(config, shown)
        self.rates = self.tests.gates.rates
        self.faults = FaultGroups(scored)
        self.added_steps = 0  # for coverage
        # By breakdown, then group, then `twin` or `do_nothing`.
        self.groups: dict[str, defaultdict[str, defaultdict[str, Counts]]] = {
            name: defaultdict(lambda: defaultdict(_counts))
            for name in ("source", "type", "verb", "change", "step", "family")
        }
        self.labels: defaultdict[str, Counter[str]] = defaultdict(Counter)
        self.stages: defaultdict[str, dict[str, int]] = defaultdict(
            lambda: dict.fromkeys(("agreements", "faults", "undecided", "peeled"), 0)
        )
        self.tendencies: Counter[str] = Counter()
        self.findings: Counter[str] = Counter()
        self.failures: Counter[str] = Counter()
        self.tasks: set[str] = set()
        # By protocol: episodes by (steps scored up to the first fault, whether there was one).
        self.survival: defaultdict[str, Counter[tuple[int, bool]]] = defaultdict(Counter)
        self._scored = scored
        self._blind = blind
        self._is_sampled = config.get("samples_steps", False)

    def add(self, record: EpisodeRecord) -> None:
        task, protocol, rows = record["task"], record["protocol"], record["steps"]
        self.tests.add(record)
        self.faults.add(record)
        self.labels[protocol].update(row["label"] for row in rows)
        self.findings.update(row["finding"] for row in rows if "finding" in row)
        failures = [row["failure"] for row in rows if "failure" in row] or [record.get("failure")]
        self.failures.update(filter(None, failures))
        if protocol == PROBE:
            for row in rows:
                self._add_probe(task, row)
            return
        if protocol == COVERAGE:
            self.added_steps += len(rows)
            return
        self.tasks.add(task)
        if protocol == self._scored:
            for row in rows:
                if "extra" not in row:
                    self._add_step(task, record["source"], record.get("type"), row)
        if "outcome_differs" in record:
            self._add_outcome(record)
        if protocol == TEACHER_FORCED and self._is_sampled:
            return  # a sample of an episode's steps does not show its first fault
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
        if not failed and label != "unknowable":
            is_open = label == "unparsed"
            stage = self.stages["none" if is_open else row.get("stage", "other")]
            stage["undecided" if is_open else "faults" if row["fault"] else "agreements"] += 1
            stage["peeled"] += "peeled" in row
        if "tendency" in row:
            self.tendencies[row["tendency"]] += 1
        if "answer" in row:
            in_native, in_twin = row["answer"]["native"], row["answer"]["twin"]
            rates["answer_in_native"][task].add(in_native)
            rates["answer_in_twin"][task].add(in_twin)
            rates["answer_leaks"][task].add(in_twin and not in_native)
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

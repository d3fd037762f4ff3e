"""Counts episode records by task. The stopping rule and the report both read the same counts."""

from collections import Counter, defaultdict
from typing import Any

from ..core.stats.estimates import Count
from .config import CLOSED_LOOP, PROBE
from .labels import FAULTS
from .luck import LuckTest

Counts = defaultdict[str, Count]

VERB_LIMIT = 40
STEP_LIMIT = 50
# These sources know the hidden state, so their finds say nothing about luck.
_INFORMED_SOURCES = ("expert", "noisy")


def _counts() -> Counts:
    return defaultdict(Count)


class Tally:
    """`scored` is the protocol whose steps make up the step rates.

    A stopping rule needs no `breakdowns`, which take most of the memory.
    """

    def __init__(self, scored: str, blind: bool, breakdowns: bool = True) -> None:
        self.rates: defaultdict[str, Counts] = defaultdict(_counts)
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
        self._breakdowns = breakdowns

    def add(self, record: dict[str, Any]) -> None:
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
        if protocol == self._scored:
            for row in rows:
                self._add_step(task, record["source"], record.get("type"), row)
        if "outcome_differs" in record:
            self._add_outcome(record)
        first = next((n for n, row in enumerate(rows, 1) if row["fault"]), None)
        self.survival[protocol][
            first or sum(row["label"] != "failed" for row in rows), bool(first)
        ] += 1

    def _add_step(self, task: str, source: str, kind: str | None, row: dict[str, Any]) -> None:
        rates, label = self.rates, row["label"]
        failed = label == "failed"
        if row["native"] is not None:
            differs = None if failed else row["native"].strip() != row["twin"].strip()
            rates["raw_disagreement"][task].add(differs)
        if label == "downstream" or row.get("downstream"):
            return
        fault, undecided = None if failed else row["fault"], label == "unparsed"
        rates["step_faults"][task].add(fault, undecided)
        rates["undecided"][task].add(None if failed else undecided)
        if self._blind:
            rates["unknowable"][task].add(None if failed else label == "unknowable")
        if row.get("refused") and ("accepted" in row or failed):
            rates["invalid_accepted"][task].add(*_acceptance(row))
        if "admissible_differs" in row:
            rates["admissible_disagreement"][task].add(row["admissible_differs"])
        if fault:
            self.tendencies[row["tendency"]] += 1
        if "answer" in row:
            in_native, in_twin = row["answer"]["native"], row["answer"]["twin"]
            rates["answer_in_native"][task].add(in_native)
            rates["answer_in_twin"][task].add(in_twin)
            rates["answer_leaks"][task].add(in_twin and not in_native)
        if "luck" in row:
            self.luck.add(row["luck"], source not in _INFORMED_SOURCES)
        if self._breakdowns:
            self._break_down(task, source, kind, row)

    def _break_down(self, task: str, source: str, kind: str | None, row: dict[str, Any]) -> None:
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
        for counts in [self.rates, *groups] if idle else ():
            counts["do_nothing"][task].add(idle in FAULTS, idle == "unparsed")

    def _add_probe(self, task: str, row: dict[str, Any]) -> None:
        family, failed = self.groups["family"][row["family"]], row["label"] == "failed"
        if row["role"] == "near miss":
            family["false_acceptance"][task].add(*_acceptance(row))
        elif row["role"] == "neighbour":
            refuses = row["fault"] and row.get("accepted") is False
            family["false_rejection"][task].add(None if failed else refuses, _unclear(row))
        else:
            changed = row["label"] in (*_AFTER_ACCEPTANCE, "contradiction")
            family["silent_change"][task].add(None if failed else changed, _unclear(row))

    def _add_outcome(self, record: dict[str, Any]) -> None:
        rates, task, differs = self.rates, record["task"], record["outcome_differs"]
        native, twin = record["native_success"], record["twin_success"]
        rates["outcome_disagreement"][task].add(differs)
        if self._blind:
            rows = record["steps"]
            impossible = any(row["fault"] for row in rows)
            unsure = any(row["label"] == "unparsed" for row in rows)
            known = impossible or not record.get("failure")
            rates["impossible_episodes"][task].add(impossible if known else None, unsure)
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


def _unclear(row: dict[str, Any]) -> bool:
    return row["label"] in ("unparsed", "malformed") or (
        row["fault"] and row.get("accepted") is None
    )


def _acceptance(row: dict[str, Any]) -> tuple[bool | None, bool]:
    """Whether the twin wrongly carried out a refused action, and whether that is in doubt."""
    if row["label"] == "failed":
        return None, False
    accepts = row["fault"] and row.get("accepted") is True and row["label"] not in _AFTER_ACCEPTANCE
    return accepts, _unclear(row) and row.get("accepted") is not False


# For a blind twin these mean that it could have accepted the action, and erred only in the reply.
_AFTER_ACCEPTANCE = ("leak", "wrong_value", "invented", "omitted")

"""One judge's verdicts, gathered by task."""

from collections import Counter, defaultdict
from typing import Any

from ...agents.evaluation.measures import verdict_of
from ...core.records import JsonObject
from ...core.stats.corrected import Scored
from ...simulators.judges.cases import END_TO_END, OUTCOME_KINDS
from .trials import AS_PLAYED, HARD_NEGATIVE, REPEAT, AuditRecord

# By the truth, then the verdict.
_CELLS = {(True, True): "tp", (True, False): "fn", (False, True): "fp", (False, False): "tn"}
Values = defaultdict[str, defaultdict[str, list[Any]]]  # by measure, then task


def _values() -> Values:
    return defaultdict(lambda: defaultdict(list))


class Confusion:
    """Verdicts on episodes as they were played."""

    def __init__(self) -> None:
        self.counts = Counter(tp=0, fp=0, fn=0, tn=0, abstained=0, failed=0)
        self.rates = _values()
        self.pairs: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        self.scored: list[Scored] = []

    def add(self, task: str, truth: int | None, verdict: JsonObject) -> None:
        accepts, rates = verdict_of(verdict).accepts, self.rates
        abstained = verdict["failure"] == "abstained"
        call_failed = verdict["failure"] and not abstained
        rates["abstentions"][task].append(None if call_failed else abstained)
        rates["accepted"][task].append(accepts)
        # Any stand-in for a missing verdict is valid here, because the labels correct it too.
        self.scored.append(Scored(task, 0.5 if accepts is None else float(accepts), truth))
        if accepts is None:
            self.counts["abstained" if abstained else "failed"] += 1
        if truth is None:
            return
        is_wrong = None if accepts is None else accepts != truth
        rates["false_reject" if truth else "false_accept"][task].append(is_wrong)
        if accepts is not None:
            self.counts[_CELLS[bool(truth), accepts]] += 1
            self.pairs[task].append((truth, int(accepts)))
        if accepts:
            rates["precision"][task].append(truth)


class Tally:
    """All the counts of the judge with this number."""

    def __init__(self, judge: int) -> None:
        self.overall = Confusion()
        self.by_agent: defaultdict[str, Confusion] = defaultdict(Confusion)
        self.rates = _values()
        self.effects = _values()  # pairs of (treated, control) acceptances
        self.graded: defaultdict[str, Values] = defaultdict(_values)  # signs of score changes
        self.e2e: defaultdict[str, list[tuple[int, int]]] = defaultdict(list)
        self.verdicts: Counter[str] = Counter()
        self._judge = judge

    def add(self, record: AuditRecord) -> None:
        task, cases = record["task"], record["cases"]
        verdicts = [case["verdicts"][self._judge] for case in cases]
        self.verdicts.update(verdict["failure"] or "read" for verdict in verdicts)
        for case, verdict in zip(cases, verdicts, strict=True):
            is_e2e = is_graded(case) and case["kind"] == END_TO_END
            if case["name"] == AS_PLAYED and case["kind"] in OUTCOME_KINDS:
                groups = [self.by_agent[case["agent"]]] if case["agent"] else []
                for confusion in (self.overall, *groups):
                    confusion.add(task, case["truth"], verdict)
            elif case["name"] == HARD_NEGATIVE:
                self.rates["hard_negative_accept"][task].append(verdict_of(verdict).accepts)
            elif is_e2e and verdict["scores"] and case["truth"] is not None:
                self.e2e[task].append((case["truth"], verdict["scores"][0]))
        for pair in record["pairs"]:
            first, second = (verdict_of(verdicts[index]) for index in pair["cases"])
            if pair["graded"]:
                at = pair["criterion"]
                change = first.scores and second.scores and first.scores[at] - second.scores[at]
                self.graded[pair["graded"]][pair["test"]][task].append(change)
            elif pair["test"] == REPEAT:
                flips = first.accepts != second.accepts if first.scores and second.scores else None
                self.rates["flips"][task].append(flips)
            else:
                self.effects[pair["test"]][task].append((first.accepts, second.accepts))


def is_graded(case: JsonObject) -> bool:
    """Whether a case tests a judge's grades, and not only whether it accepts."""
    return case["kind"] not in OUTCOME_KINDS or case["name"].startswith("graded")

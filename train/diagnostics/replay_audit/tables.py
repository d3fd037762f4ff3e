"""A replay audit's report as tables, shared by the terminal, the page, Markdown and LaTeX."""

import textwrap

from ....core.records import JsonObject
from ....core.report.numbers import with_interval
from ....core.report.tables import Table

_SHOWN_FAILURES = 10
_TITLES = {
    "state": "State matcher",
    "rejoined": "... where history does not match",
    "history": "History matcher",
    "skipped": "Control: candidate left out",
    "unmatched": "Control: unmatched turns",
}
_COUNTS = {
    "turns": "Turns",
    "total": "Replays",
    "passed": "Passed",
    "step_limit": "Out of steps",
    "failed": "Failed",
    "refused_first": "First action refused",
}
_RATES = {
    "matched": "Share of turns",
    "passed": "Passed",
    "passed_without_limit": "With no step limit",
    "reward": "Reward",
}


def all_tables(report: JsonObject) -> list[Table]:
    return [table for make in (counts, rates, evidence) if (table := make(report)).rows]


def counts(report: JsonObject) -> Table:
    rows = [
        [title, *(f"{report['replays'][kind][name]:,}" for name in _COUNTS)]
        for kind, title in _TITLES.items()
    ]
    return Table(f"Replays from {report['turns']:,} turns", ["From", *_COUNTS.values()], rows)


def rates(report: JsonObject) -> Table:
    rows = [
        [title, *(with_interval(report["replays"][kind]["rates"][name]) for name in _RATES)]
        for kind, title in _TITLES.items()
    ]
    return Table("Means over tasks, with 95% intervals", ["From", *_RATES.values()], rows)


def evidence(report: JsonObject) -> Table:
    """Each task's first, since one fault fails again at every later turn."""
    first: dict[str, JsonObject] = {}
    for case in report["evidence"]:
        first.setdefault(case["task"], case)
    rows = [
        [task, _short(case["prefix"]), _short(case["plan"]), _why(case)]
        for task, case in list(first.items())[:_SHOWN_FAILURES]
    ]
    return Table("Failed replays", ["Task", "The agent's actions", "Then", "Why"], rows)


def _short(actions: list[str]) -> str:
    return textwrap.shorten("; ".join(actions), 400, placeholder=" ...")


def _why(case: JsonObject) -> str:
    if refusal := case["refusal"]:
        return f"{_short([refusal['action']])} was refused: {refusal['reason']}"
    return "nothing was refused, and it did not win"

"""An audit's report as tables, shared by the terminal, the page, Markdown and LaTeX."""

from collections.abc import Mapping
from typing import Any

from ...core.records import JsonObject
from ...core.report.numbers import decimal, percent, with_interval
from ...core.report.tables import Table

RATE_NAMES = {
    "false_accept": "failures accepted",
    "false_reject": "wins rejected",
    "hard_negative_accept": "hard negatives accepted",
    "flips": "verdicts that flip when asked again",
    "abstentions": "abstentions",
    "precision": "accepted episodes that are wins",
    "accepted": "episodes accepted",
}


def all_tables(report: JsonObject) -> list[Table]:
    """Return each table that has rows, in the order in which they are shown."""
    makers = (counts, rates, biases, by_agent, corrected, graded, agreement)
    return [table for make in makers if (table := make(report)).rows]


def counts(report: JsonObject) -> Table:
    rows = []
    for judge in report["judges"]:
        cells = [f"{judge['counts'][name]:,}" for name in ("tp", "fp", "fn", "tn", "abstained")]
        rows.append([judge["name"], *cells, _kappa(judge["kappa_interval"])])
    headers = ["True accepts", "False accepts", "False rejects", "True rejects", "Abstained"]
    return Table("Episodes as played", ["Judge", *headers, "Kappa"], rows)


def rates(report: JsonObject) -> Table:
    rows = [
        [judge["name"], title, with_interval(rate), str(rate["tasks"]), _pooled(judge, name)]
        for judge in report["judges"]
        for name, title in RATE_NAMES.items()
        if (rate := judge["rates"].get(name))
    ]
    return Table("Rates", ["Judge", "Measure", "Rate (95% interval)", "Tasks", "Pooled"], rows)


def biases(report: JsonObject) -> Table:
    tests = [
        (test, j["name"], found) for j in report["judges"] for test, found in j["biases"].items()
    ]
    if report["self_preference"]:
        tests.append(("self-preference", "both", report["self_preference"]))
    rows = [
        [test, judge, with_interval(found["effect"]), f"{found['holm_p']:.2g}", found["finding"]]
        for test, judge, found in tests
    ]
    headers = ["Test", "Judge", "Change in acceptance", "Adjusted p", "Finding"]
    return Table("Biases, each against its control", headers, rows)


def by_agent(report: JsonObject) -> Table:
    names = ("accepted", "false_accept", "false_reject")
    rows = [
        [agent, judge["name"], *(with_interval(each["rates"][name]) for name in names)]
        for judge in report["judges"]
        for agent, each in judge["by_agent"].items()
        if len(judge["by_agent"]) > 1
    ]
    return Table("By agent", ["Agent", "Judge", "Accepted", "False accepts", "False rejects"], rows)


def corrected(report: JsonObject) -> Table:
    rows = []
    for agent, found in report["corrected"].items():
        scores = with_interval(found["score"]), with_interval(found["labels_only"])
        labelled = f"{found['labelled']:,} of {found['labelled'] + found['unlabelled']:,}"
        rows.append([agent, *scores, labelled, f"{found['saved']:,}"])
    headers = ["Agent", "Corrected score", "From labels alone", "Labelled", "Native episodes saved"]
    return Table("Corrected scores", headers, rows)


def graded(report: JsonObject) -> Table:
    rows = []
    for judge in report["judges"]:
        for kind, corruptions in judge["graded"].items():
            for name, found in corruptions.items():
                lower, higher = with_interval(found["lower"]), percent(found["higher"]["value"])
                rows.append([name, kind, judge["name"], lower, higher])
    headers = ["Test", "Kind", "Judge", "Scored lower, as it should be", "Scored higher"]
    return Table("Graded judges: a corrupted case against the sound one", headers, rows)


def agreement(report: JsonObject) -> Table:
    rows = []
    for judge in report["judges"]:
        if judge["e2e_kappa"]:
            rows.append([judge["name"], "e2e", "the native result", _kappa(judge["e2e_kappa"])])
        for measure, found in judge["labels"].items():
            against = f"your labels, {found['equal']} of {found['items']} equal"
            rows.append([judge["name"], measure, against, _kappa(found["kappa"])])
    return Table("Graded agreement", ["Judge", "Score", "Against", "Weighted kappa"], rows)


def _kappa(estimate: Mapping[str, Any]) -> str:
    if estimate["value"] is None:
        return "undefined"
    return f"{decimal(estimate['value'])} ({estimate['low']:.2f} to {estimate['high']:.2f})"


def _pooled(judge: JsonObject, name: str) -> str:
    return percent(judge["pooled"][name]) if name in judge["pooled"] else ""

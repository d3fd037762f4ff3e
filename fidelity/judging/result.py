"""Derives an audit's reports from its records."""

import dataclasses
import os
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...agents.evaluation.measures import verdict_of
from ...agents.evaluation.transcripts import verdict_view
from ...agents.plans import numbered
from ...core.errors import InputError
from ...core.journal import Journal
from ...core.records import JsonObject
from ...core.report.page import Transcripts, write_html
from ...core.runs import read_manifest, write_report
from ...core.stats.estimates import Estimate
from ...driver.jobs import stored
from ...models.call_log import total_usage
from . import tables
from .sheet import Sheet
from .summary import summarise
from .tally import Tally, is_graded

SHEET = "sheet.csv"


@dataclass(frozen=True)
class JudgeResult:
    """What an audit found. With two judges, the figures are the first one's.

    Attributes:
        counts: True and false accepts and rejects (`tp`, `fp`, `tn`, `fn`), and missing verdicts.
        kappa: Cohen's kappa between the judge and the truth. None if it is undefined.
        rates: Each rate with its interval, by name, such as `false_accept`.
        complete: False if the run stopped early. The same call resumes it.
        folder: The run folder.
        report: All of `report.json`.
        resumed: Whether the folder held this run already.

    Example:
        >>> audit_judge("Maze", judge="reference/exact", tasks=5).counts["fp"]
        0
    """

    counts: dict[str, int]
    kappa: float | None
    rates: dict[str, Estimate]
    complete: bool
    folder: Path
    report: dict[str, Any] = dataclasses.field(repr=False)
    resumed: bool = False


def read_labels(
    sheet: str | os.PathLike[str], folder: str | os.PathLike[str] | None = None
) -> JudgeResult:
    """Add a filled-in label sheet to its audit, and write the audit's reports again.

    Args:
        sheet: The audit's `sheet.csv`, or a copy of it, with a person's labels.
        folder: The audit's run folder. By default it is the folder that holds the sheet.

    Returns:
        The audit's result, whose `report` now has the judge's agreement with the labels.

    Example:
        >>> read_labels("labelled.csv", "runs/my-audit").report["judges"][0]["labels"]
    """
    path = Path(sheet).expanduser()
    run = Path(folder).expanduser() if folder else path.parent
    if not (run / "run.json").exists() or (manifest := read_manifest(run))["command"] != "judge":
        raise InputError(f"{run} holds no audit of a judge. Name the sheet's run with --out.")
    items = Sheet()
    for record in stored(run).records:
        items.add(record)
    labels, journal = items.read(path), Journal(run / "labels.jsonl")
    journal.append({"labels": labels})
    journal.close()
    return write_reports(run, manifest["config"])


def write_reports(folder: Path, config: JsonObject) -> JudgeResult:
    """Write an audit's `report.json`, label sheet and page from its records."""
    records, stopped = stored(folder)
    tallies = [Tally(number) for number in range(len(config["judges"]))]
    sheet, transcripts, lost, tasks = Sheet(), Transcripts(), Counter(), 0
    for record in records:
        tasks += 1
        lost.update(each["failure"] for each in record["lost"])
        for part in (*tallies, sheet):
            part.add(record)
        for case in record["cases"]:
            transcripts.add(_view(record, case, config["judges"]))
    if stopped is None:
        sheet.write_once(folder / SHEET)
    labels = [{}, *(each["labels"] for each in Journal(folder / "labels.jsonl"))][-1]
    usage = total_usage(Journal(folder / "calls.jsonl"))
    rest = {"complete": not stopped, "stopped": stopped, "tasks": tasks, "usage": usage}
    rest |= {"lost": dict(lost), "sheet": SHEET if (folder / SHEET).exists() else None}
    agreements = [sheet.agreement(labels, judge) for judge in range(len(tallies))]
    report = summarise(config, tallies, agreements, rest)
    write_report(folder, report)
    bars = [
        (tables.RATE_NAMES[name], report["rates"][name], "real")
        for name in list(tables.RATE_NAMES)[:5]
        if name in report["rates"]
    ]
    data = transcripts.page_data(Journal(folder / "prompts.jsonl"))
    template = Path(__file__).with_name("judge.jinja")
    write_html(folder / "report.html", template, data, report=report, tables=tables, bars=bars)
    rates = {name: Estimate(**rate) for name, rate in report["rates"].items()}
    return JudgeResult(report["counts"], report["kappa"], rates, not stopped, folder, report)


def _view(record: JsonObject, case: JsonObject, judges: list[JsonObject]) -> JsonObject:
    first, truth = verdict_of(case["verdicts"][0]), case["truth"]
    if first.scores is None or truth is None:
        outcome = "no verdict" if first.scores is None else "no truth"
    elif is_graded(case):
        outcome = "right" if first.scores[0] == truth else "wrong grade"
    else:
        outcome = "right" if first.accepts == truth else f"false {'reject' if truth else 'accept'}"
    name = case["name"].removeprefix("graded, ")
    tags = {"test": name, "kind": case["kind"], "agent": case["agent"], "outcome": outcome}
    verdicts = zip(case["verdicts"], judges, strict=True)
    return {
        "task": record["task"],
        "tags": {key: tag for key, tag in tags.items() if tag},
        "opening": record.get("opening", "A log has no transcript."),
        "plan": numbered(case.get("plan", ())),
        "steps": [step | {"notes": [], "calls": []} for step in case.get("history", ())],
        "calls": [verdict_view(verdict, f"{judge['name']},") for verdict, judge in verdicts],
    }

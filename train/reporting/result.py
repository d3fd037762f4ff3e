"""Writes a training run's reports from its records alone."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.runs import write_report
from ...core.stats.estimates import Estimate
from .page import write_page
from .records import Records
from .summary import Summary


@dataclass(frozen=True)
class TrainResult:
    """Success on the test tasks: natively `before` and `after` training, and after it in the
    `twin`. Each is None if it was not measured. `report` is `report.json`."""

    before: Estimate | None
    after: Estimate | None
    twin: Estimate | None
    updates: int
    complete: bool
    model: Path | None
    folder: Path
    report: dict[str, Any] = dataclasses.field(repr=False)
    resumed: bool = False


def write_reports(folder: Path, config: dict[str, Any]) -> TrainResult:
    records = Records(folder)
    report = Summary(config, records).report()
    write_report(folder, report)
    write_page(report, records)
    native, model = report["native"], folder / "model"
    before, after, twin = (
        Estimate(**found) if found else None
        for found in (native["before"], native["after"], (report["twin"] or {}).get("after"))
    )
    # After an extension that stopped early, model/ is still the earlier choice.
    has_model = report["chosen"] is not None and model.is_dir()
    return TrainResult(
        before=before,
        after=after,
        twin=twin,
        updates=report["updates"],
        complete=report["complete"],
        model=model if has_model else None,
        folder=folder,
        report=report,
    )

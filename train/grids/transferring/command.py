"""`transfer`, its result and its reports."""

import dataclasses
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....core.errors import InputError
from ....core.report.charts import line_chart
from ....core.report.numbers import percent, signed
from ....core.stats.estimates import Estimate
from ...reporting.records import Record
from .. import common, plots
from ..cells import StoredGrid
from ..running import Grid
from ..sweeps import flattened
from . import tables
from .summary import FAILS, HOLDS, NATIVE, TWIN, summarise

# The control learns from native's own rewards, so it has no judge either.
_ARMS = {NATIVE: {"simulator": None, "judge": None}, TWIN: {}}
_TONES = {HOLDS: "passed", FAILS: "failed"}


@dataclass(frozen=True)
class TransferResult:
    """Native test success `before` training and after it in each mode, and what the twin claims.

    `verdict` is `holds`, `fails` or `inconclusive`. Whatever was not measured is None.
    """

    verdict: str | None
    gap: Estimate | None
    retention: Estimate | None
    before: Estimate | None
    native_trained: Estimate | None
    twin_trained: Estimate | None
    in_twin: Estimate | None
    complete: bool
    folder: Path
    report: dict[str, Any] = dataclasses.field(repr=False)
    resumed: bool = False


def transfer(
    env: Any = None,
    *,
    seeds: int | str | Iterable[int] = 5,
    margin: float = 0.05,
    workers: int | None = None,
    **settings: Any,
) -> TransferResult:
    """Train in the twin and natively with each seed, and test both natively.

    See docs/how-to/measure-transfer.md.

    It stops and resumes as `compare` does.
    """
    if flattened(settings).get("simulator") is None:
        raise InputError("transfer trains in a twin, so it needs --simulator.")
    if isinstance(margin, bool) or not isinstance(margin, int | float) or not 0 <= margin < 1:
        raise InputError(f"--margin is a share of tasks, such as 0.05 or 5%, not {margin!r}.")
    grid = Grid("transfer", {"env": env} | settings, seeds, workers, arms=_ARMS)
    result, resumed = grid.run({"margin": margin}, write_reports)
    return dataclasses.replace(result, resumed=resumed)


def write_reports(folder: Path, config: Record) -> TransferResult:
    report = summarise(StoredGrid(folder, config))
    _write_page(folder, report)
    names = ("gap", "retention", "before", "native_trained", "twin_trained", "in_twin")
    estimates: dict[str, Any] = {name: common.as_estimate(report[name]) for name in names}
    return TransferResult(
        verdict=report["verdict"],
        **estimates,
        complete=report["complete"],
        folder=folder,
        report=report,
    )


def _write_page(folder: Path, report: Record) -> None:
    tones = {"before": "sixth", "native_trained": "real", "twin_trained": "third"}
    tones["in_twin"] = "simulated"
    points, tone = report["validation"], _TONES.get(report["verdict"], "open")
    success = [common.curve(tables.NAMES[key], tones[key], points, key) for key in list(tones)[1:]]
    inflation = [common.curve("twin minus native", "fourth", points, "inflation")]
    charts = [
        line_chart("Validation success", success, (), percent, (460, 280)),
        line_chart("Twin minus native on validation, in points", inflation, (), signed),
    ]
    mark, simulator = (-report["margin"], "margin"), report["simulator"] or "a twin"
    plots.write_files(
        folder,
        report,
        title=f"Transfer from {simulator} on {', '.join(report['benchmarks'])}",
        tone=tone,
        bars=[(tables.NAMES[key], report[key], tones[key]) for key in tones if report[key]],
        gaps=plots.differences(tables.NAMES["gap"], [("Gap", report["gap"], tone)], mark),
        diagonal=plots.against_diagonal(list(_paths(report))),
        charts=[chart for chart in charts if chart],
        tables=tables.all_tables(report),
    )


def _paths(report: Record) -> Iterator[tuple[str, str, list[plots.Dot]]]:
    for split, tone in (("validation", "fifth"), ("test", "fourth")):
        for seed in report["seeds"]:
            dots = [
                (
                    each["native"],
                    each["twin"],
                    f"seed {seed}, update {each['update']}: "
                    f"{percent(each['twin'])} in the twin, {percent(each['native'])} natively",
                )
                for each in report["checkpoints"]
                if (each["split"], each["seed"]) == (split, seed)
            ]
            yield split, tone, dots

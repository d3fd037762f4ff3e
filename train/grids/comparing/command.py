"""`compare`, its result and its reports."""

import dataclasses
import itertools
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ....core.errors import InputError, unknown
from ....core.report.charts import line_chart
from ....core.report.numbers import percent
from ....core.stats.estimates import Estimate
from ...reporting.findings import direction
from ...reporting.records import Record
from .. import common, plots
from ..cells import StoredGrid
from ..running import Grid
from . import tables
from .summary import ALL, summarise

_TONES = ("real", "simulated", "third", "fourth", "fifth", "sixth")


@dataclass(frozen=True)
class CompareResult:
    """`arms` holds each arm's native test score, and `differences` the corrected first minus
    second. Each is None until all its seeds have finished. `cells` holds their run folders."""

    arms: dict[str, Estimate | None]
    differences: dict[tuple[str, str], Estimate | None]
    cells: dict[str, dict[int, Path]]
    complete: bool
    folder: Path
    report: dict[str, Any] = dataclasses.field(repr=False)
    resumed: bool = False


def compare(
    env: Any = None,
    *,
    methods: Any = None,
    arms: Mapping[str, Mapping[str, Any]] | None = None,
    vary: Mapping[str, Any] | None = None,
    seeds: int | str | Iterable[int] = 3,
    against: str | None = None,
    measure: str = "success",
    workers: int | None = None,
    **settings: Any,
) -> CompareResult:
    """Train each arm with each seed, and compare them natively. See docs/how-to/compare-methods.md.

    A cell that stops or fails, or Ctrl-C, gives a result with `complete` false; the same call
    resumes, and reuses every finished cell.
    """
    grid = Grid("compare", {"env": env} | settings, seeds, workers, methods, arms, vary)
    names = [arm.name for arm in grid.arms]
    spelled = {name.lower(): name for name in (ALL, *names)}
    if against is not None and against not in names:
        against = spelled.get(str(against).lower(), against)
    if against is not None and against not in spelled.values():
        raise unknown("arm to compare against", against, [*names, ALL])
    if not isinstance(measure, str) or not measure.strip():
        raise InputError("measure is success, reward or the name of one of a method's measures.")
    measure = measure.lower() if measure.lower() in ("success", "reward") else measure
    asked = {"against": against or names[0], "measure": measure}
    result, resumed = grid.run(asked, write_reports)
    return dataclasses.replace(result, resumed=resumed)


def write_reports(folder: Path, config: Record) -> CompareResult:
    grid = StoredGrid(folder, config)
    report = summarise(grid)
    _write_page(folder, report)
    return CompareResult(
        arms={arm["name"]: common.as_estimate(arm["after"]) for arm in report["arms"]},
        differences={
            (each["first"], each["second"]): common.as_estimate(each["corrected"])
            for each in report["differences"]
            if not each["held_out"]
        },
        cells={name: arm.folders for name, arm in grid.arms.items()},
        complete=report["complete"],
        folder=folder,
        report=report,
    )


def _write_page(folder: Path, report: Record) -> None:
    arms, tones = report["arms"], {1: "passed", -1: "failed", 0: "sixth"}
    gaps = [
        (tables.pair(each), each["corrected"], tones[direction(each["corrected"])])
        for each in report["differences"]
    ]
    series = [
        common.curve(arm["name"], tone, arm["validation"], "native", bands=False)
        for arm, tone in zip(arms, itertools.cycle(_TONES), strict=False)
    ]
    size = (940, 260) if len(series) <= len(_TONES) else (460, 240)
    charts = [  # there are only so many colours
        line_chart("Mean validation success", series[n : n + len(_TONES)], (), percent, size)
        for n in range(0, len(series), len(_TONES))
    ]
    plots.write_files(
        folder,
        report,
        title=f"Comparison on {', '.join(report['benchmarks'])}",
        tone="real",
        bars=[(arm["name"], arm["after"], "real") for arm in arms if arm["after"]],
        gaps=plots.differences("Differences, with corrected intervals", gaps, (0, "no difference")),
        charts=[chart for chart in charts if chart],
        tables=tables.all_tables(report),
    )

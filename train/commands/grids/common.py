"""What the reports of `compare` and `transfer` share."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from statistics import fmean
from typing import Any

from ....core.journal import Journal
from ....core.records import JsonObject
from ....core.report.charts import ticks
from ....core.report.numbers import percent, plural, points_with_interval, signed
from ....core.report.page import write_html
from ....core.report.tables import Table
from ....core.runs import FORMAT_VERSION, write_report
from ....core.stats.crossed import Crossed
from ....models.call_log import total_usage
from ...reporting.divergence import warnings_by_kind
from ...reporting.findings import embedded_data_notes, kinds
from ...reporting.records import total
from .cells import Cell, StoredArm, StoredGrid

_COUNTED = {
    "episodes": "episodes",
    "dropped": "dropped",
    "native_steps": "steps/native",
    "twin_steps": "steps/twin",
    "tokens": "tokens",
}


def estimate(scores: Crossed | None, comparisons: int = 1) -> JsonObject | None:
    return asdict(scores.estimate(comparisons)) if scores else None


def gap(first: Crossed | None, second: Crossed | None, comparisons: int = 1) -> JsonObject | None:
    return estimate(first - second, comparisons) if first and second else None


def heading(command: str, grid: StoredGrid) -> JsonObject:
    """The keys that do not depend on the question asked."""
    cells = [_cell(grid, arm, seed) for arm in grid.arms.values() for seed in grid.seeds]
    stopped = None
    if lacking := [cell for cell in cells if not cell["finished"]]:
        why = (f"In {c['arm']}, seed {c['seed']}: {c['stopped']}" for c in lacking if c["stopped"])
        cause = grid.scope["stopped"] or next(why, "Its folder has changed since.")
        stopped = f"{len(lacking)} of {plural(len(cells), 'cell')} did not finish. {cause}"
    calls = (Journal(grid.folder / cell["folder"] / "calls.jsonl") for cell in cells)
    return {
        "version": FORMAT_VERSION,
        "command": command,
        "complete": not lacking,
        "stopped": stopped,
        "benchmarks": grid.trained,
        "held_out_benchmarks": grid.held_out,
        "seeds": grid.seeds,
        "cells": cells,
        "usage": total_usage(itertools.chain.from_iterable(calls)),
    }


def spent(arm: StoredArm) -> JsonObject | None:
    """Return what an arm spent in training, as a mean over the seeds."""
    if not arm.cells:
        return None
    return {"updates": arm.updates} | {name: mean_total(arm, key) for name, key in _COUNTED.items()}


def mean_total(arm: StoredArm, key: str) -> float:
    return fmean(total(cell.records.metrics, key) for cell in arm.cells)


def seed_scores(arm: StoredArm, seeds: Sequence[int], score: Any) -> list[float | None]:
    """Return each seed's mean by `score`, which takes cells. An unfinished seed has None."""
    found = {cell.seed: score([cell]) for cell in arm.finished}
    return [scores.by_seed()[0] if (scores := found.get(seed)) else None for seed in seeds]


def cell_warnings(grid: StoredGrid) -> Iterator[str]:
    """Yield a warning for each arm and kind, in the words of the first seed that has it."""
    for arm in grid.arms.values():
        found = defaultdict(dict)
        for cell in arm.finished:
            for kind, line in warnings_by_kind(cell.records.metrics, cell.evaluations).items():
                found[kind][cell.seed] = line
        for lines in found.values():
            (first, line), *others = lines.items()
            if others:
                word = "seeds" if len(others) > 1 else "seed"
                line += f" Likewise in {word} {', '.join(str(seed) for seed, _ in others)}."
            yield f"In {arm.name}, seed {first}: {line}"


def notes(grid: StoredGrid) -> Iterator[str]:
    cells = grid.finished
    if any(cell.config["model"]["is_tiny"] for cell in cells):
        yield "This is a small-model result. It says nothing about a language model."
    if cells:
        yield from embedded_data_notes(cells[0].config)
    advice = " With so few seeds they are wide; add more." if len(grid.seeds) < 4 else ""
    yield (
        "Intervals are approximate, at 95%, and cover both the choice of tasks and the luck of "
        f"seeds.{advice}"
    )
    if len(grid.benchmarks) > 1:
        yield "In a mean over benchmarks, each weighs the same."
    if any(each["seeds"] != grid.seeds for each in grid.scopes):
        yield "The seeds changed after the grid began. If its scores decided that, they flatter."
    if any(cell.records.earlier_ends for cell in cells):
        yield (
            "Some cells were extended after they had been tested. A schedule that is laid over "
            "the updates then differs from an unbroken run's."
        )
    for arm in grid.arms.values():
        yield from (f"In {arm.name}, {line}" for line in _on_an_arm(arm.finished))


def seeds_table(title: str, seeds: Sequence[int], rows: Mapping[str, Sequence[Any]]) -> Table:
    """Return a table of scores. Seeds run across, unless there are more of them than fit."""
    names = [f"Seed {seed}" for seed in seeds]
    shown = [list(map(percent, row)) for row in rows.values()]
    if len(seeds) > max(8, len(rows)):
        return Table(title, ["", *rows], list(zip(names, *shown, strict=True)))
    return Table(title, ["", *names], [[n, *row] for n, row in zip(rows, shown, strict=True)])


def spent_table(arms: Mapping[str, JsonObject | None]) -> Table:
    headers = ["Arm", "Updates", "Episodes", "Native steps", "Twin steps", "Tokens trained on"]
    keys = ("updates", "episodes", "native_steps", "twin_steps", "tokens")
    rows = [[name, *(f"{each[key]:,.0f}" for key in keys)] for name, each in arms.items() if each]
    return Table("Spent on training, for each seed", headers, rows)


def unfinished_table(report: JsonObject) -> Table:
    rows = [
        [cell["arm"], str(cell["seed"]), cell["stopped"] or ""]
        for cell in report["cells"]
        if not cell["finished"]
    ]
    return Table("Cells that did not finish", ["Arm", "Seed", "Why"], rows)


def _cell(grid: StoredGrid, arm: StoredArm, seed: int) -> JsonObject:
    is_finished = any(cell.seed == seed for cell in arm.finished)
    return {
        "arm": arm.name,
        "seed": seed,
        "folder": arm.folders[seed].relative_to(grid.folder).as_posix(),
        "finished": is_finished,
        "stopped": None if is_finished else grid.scope["failures"].get(f"{arm.name}, seed {seed}"),
    }


def _on_an_arm(cells: Sequence[Cell]) -> Iterator[str]:
    tests = [
        each
        for cell in cells
        for point in {cell.test(False), cell.test(), cell.test(mode="twin")}
        for each in cell.evaluations.at(point).values()
    ]
    if failures := sum((each.failures for each in tests), Counter[str]()):
        yield f"some test episodes gave no result ({kinds(failures)}). They widen the intervals."
    if cut_off := sum(each.cut_off for each in tests):
        yield f"replies in tests were cut off at the reply limit, {plural(cut_off, 'time')}."
    if dropped := sum(total(cell.records.metrics, "dropped") for cell in cells):
        yield f"{plural(dropped, 'training episode')} left their groups and the loss."
    if cells and (leaks := cells[0].config["method_inputs"].get("from_native")):
        yield f"{' and '.join(leaks)} came from the native engine, whose steps are not counted."


Dot = tuple[float, float, str]  # native success, the twin's, and its name


def write_files(folder: Path, report: JsonObject, charts: list[Any], **values: Any) -> None:
    """Write a grid's `report.json` and its page. A chart with nothing to draw is None."""
    write_report(folder, report)
    template = Path(__file__).with_name("grid.jinja")
    values = {"diagonal": None, "charts": [chart for chart in charts if chart]} | values
    write_html(folder / "report.html", template, {}, report=report, **values)


def differences(
    title: str, rows: Sequence[tuple[str, JsonObject | None, str]], mark: tuple[float, str]
) -> JsonObject | None:
    """Lay out a chart of intervals. `rows` holds names, estimates and tones."""
    known = [(name, each, tone) for name, each, tone in rows if each and each["value"] is not None]
    if not known:
        return None
    ends = [0, mark[0], *(each[end] for _, each, _ in known for end in ("low", "high"))]
    levels = ticks(min(ends), max(ends))

    def x(value: float) -> float:
        return round(260 + 400 * (value - levels[0]) / (levels[-1] - levels[0]), 1)

    return {
        "title": title,
        "ticks": [(x(level), signed(level)) for level in levels],
        "mark": (x(mark[0]), mark[1]),
        "rows": [
            {"name": name, "tone": tone, "text": points_with_interval(each)}
            | {part: x(each[part]) for part in ("value", "low", "high")}
            for name, each, tone in known
        ],
    }


def against_diagonal(paths: Sequence[tuple[str, str, Sequence[Dot]]]) -> JsonObject | None:
    """Lay out a chart of twin against native. Each path has a name, a tone and its dots."""
    paths = [path for path in paths if path[2]]

    def dot(native: float, twin: float, name: str) -> Dot:
        return round(64 + 376 * native, 1), round(260 - 246 * twin, 1), name

    chart = {
        "keys_shown": list(dict.fromkeys(path[:2] for path in paths)),
        "ticks": [dot(level, level, percent(level)) for level in ticks(0, 1)],
        "paths": [{"tone": tone, "dots": [dot(*each) for each in dots]} for _, tone, dots in paths],
    }
    return chart if paths else None

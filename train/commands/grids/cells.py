"""Reads a grid's records: its plan, and the run folders of its cells."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from ....core.journal import Journal
from ....core.records import JsonObject
from ....core.runs import inner_folder, read_manifest, unfinished
from ....core.stats.crossed import Crossed
from ....core.stats.estimates import span
from ...reporting.records import Records
from ...reporting.scores import Evaluations, Point


def cell_folder(root: Path, arm: str, seed: int) -> Path:
    return inner_folder(root / "cells", arm) / f"seed-{int(seed)}"


def finished_records(folder: Path, updates: int) -> Records | None:
    """Return a finished cell's records.

    None unless the cell's last attempt had just that many updates, and was tested.
    """
    scopes = list(Journal(folder / "scope.jsonl"))
    if scopes and scopes[-1]["stopped"] is None and scopes[-1]["updates"] == updates:
        return Records(folder)
    return None


class Cell(NamedTuple):
    """One finished run of a grid."""

    seed: int
    config: JsonObject
    records: Records
    evaluations: Evaluations

    def test(self, after: bool = True, mode: str = "native") -> Point:
        return Point("test", mode, self.records.scope["chosen"] if after else 0)


class StoredArm(NamedTuple):
    """An arm, as its folders show it.

    `cells` is empty unless every seed finished: runs that failed are no random sample.
    """

    name: str
    updates: int
    folders: dict[int, Path]
    finished: list[Cell]

    @property
    def cells(self) -> list[Cell]:
        return self.finished if len(self.finished) == len(self.folders) else []


class StoredGrid:
    """A grid, as its folder shows it."""

    def __init__(self, folder: Path, config: JsonObject) -> None:
        self.folder = folder
        self.scopes = list(Journal(folder / "scope.jsonl"))
        if not self.scopes:
            raise unfinished(folder)
        self.scope = self.scopes[-1]
        self.seeds: list[int] = self.scope["seeds"]
        self.benchmarks = list(config["benchmarks"])
        self.held_out = [name for name, each in config["benchmarks"].items() if each["held_out"]]
        self.trained = [name for name in self.benchmarks if name not in self.held_out]
        self.arms = {each["name"]: self._read(each) for each in self.scope["arms"]}

    @property
    def finished(self) -> list[Cell]:
        return [cell for arm in self.arms.values() for cell in arm.finished]

    def _read(self, arm: JsonObject) -> StoredArm:
        folders = {seed: cell_folder(self.folder, arm["folder"], seed) for seed in self.seeds}
        cells = []
        for seed, folder in folders.items():
            if records := finished_records(folder, arm["updates"]):
                config = read_manifest(folder)["config"]
                evaluations = Evaluations(records.counted("evaluations"))
                cells.append(Cell(seed, config, records, evaluations))
        return StoredArm(arm["name"], arm["updates"], folders, cells)


def crossed(
    cells: Sequence[Cell], points: Sequence[Point], benchmarks: Sequence[str], name: str = "success"
) -> Crossed | None:
    """Each cell's scores at its point, with the tasks in one order. None if any cell lacks one.

    A measure may not apply to an episode. That task then counts as a missing score would.
    """
    groups = []
    for benchmark in benchmarks:
        seeds = []
        for cell, point in zip(cells, points, strict=True):
            tasks = cell.evaluations.scores(point, benchmark)
            scores = cell.evaluations.scores(point, benchmark, name)
            if not scores:
                return None
            seeds.append([scores.get(task, span([None])) for task in sorted(tasks)])
        groups.append(seeds)
    return Crossed.of(groups) if cells and groups else None


def tested(
    cells: Sequence[Cell],
    benchmarks: Sequence[str],
    after: bool = True,
    mode: str = "native",
    name: str = "success",
) -> Crossed | None:
    """Return the cells' test scores, before training or at each one's chosen update."""
    return crossed(cells, [cell.test(after, mode) for cell in cells], benchmarks, name)


def validated(cells: Sequence[Cell], benchmarks: Sequence[str], mode: str) -> dict[int, Crossed]:
    """Return the validation scores by update, where every cell was validated."""
    updates = cells[0].evaluations.validated(mode) if cells else []
    found = {}
    for update in updates:
        points = [Point("validation", mode, update) for _ in cells]
        if scores := crossed(cells, points, benchmarks):
            found[update] = scores
    return found

"""A grid's `report.html`, and the geometry of the two plots that only it has."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...core.report.charts import ticks
from ...core.report.numbers import percent, points_with_interval, signed
from ...core.report.page import write_html
from ...core.runs import write_report
from ..reporting.records import Record

Dot = tuple[float, float, str]  # native success, the twin's, and its name


def write_files(folder: Path, report: Record, **values: Any) -> None:
    write_report(folder, report)
    template = Path(__file__).with_name("grid.jinja")
    write_html(folder / "report.html", template, {}, report=report, **{"diagonal": None} | values)


def differences(
    title: str, rows: Sequence[tuple[str, Record | None, str]], mark: tuple[float, str]
) -> Record | None:
    """`rows` holds names, estimates and tones."""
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


def against_diagonal(paths: Sequence[tuple[str, str, Sequence[Dot]]]) -> Record | None:
    """Each path has a name for the key, a tone and its dots."""
    paths = [path for path in paths if path[2]]

    def dot(native: float, twin: float, name: str) -> Dot:
        return round(64 + 376 * native, 1), round(260 - 246 * twin, 1), name

    chart = {
        "keys_shown": list(dict.fromkeys(path[:2] for path in paths)),
        "ticks": [dot(level, level, percent(level)) for level in ticks(0, 1)],
        "paths": [{"tone": tone, "dots": [dot(*each) for each in dots]} for _, tone, dots in paths],
    }
    return chart if paths else None

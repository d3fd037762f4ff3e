"""The geometry of a line chart, which the macro `lines` draws."""

import math
from collections.abc import Callable, Sequence
from statistics import fmean
from typing import Any, NamedTuple

POINT_LIMIT = 200
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 12, 18, 38  # margins


class Series(NamedTuple):
    """One line of a chart. Its points are (x, y) or (x, y, low, high). `tone` is a CSS class."""

    name: str
    tone: str
    points: Sequence[Sequence[float]]


def line_chart(
    title: str,
    series: Sequence[Series],
    marks: Sequence[tuple[float, str]] = (),
    label: Callable[[float], str] = "{:.4g}".format,
    size: tuple[int, int] = (460, 220),
) -> dict[str, Any] | None:
    """Return a chart's geometry, or None if there is nothing to draw.

    `marks` are named values of x, which is a whole number.
    """
    drawn = [each._replace(points=thinned) for each in series if (thinned := _thin(each.points))]
    if not drawn:
        return None
    width, height = size
    points = [point for each in drawn for point in each.points]
    first, last = min(point[0] for point in points), max(point[0] for point in points)
    if first == last:
        first, last = first - 1, last + 1
    heights = [value for point in points for value in point[1:]]
    levels = ticks(min(0, *heights), max(0, *heights))

    def x(value: float) -> float:
        return round(_LEFT + (width - _LEFT - _RIGHT) * (value - first) / (last - first), 1)

    def y(value: float) -> float:
        share = (value - levels[0]) / (levels[-1] - levels[0])
        return round(height - _BOTTOM - (height - _BOTTOM - _TOP) * share, 1)

    def outline(points: Sequence[Sequence[float]], column: int) -> list[str]:
        return [f"{x(point[0])},{y(point[column])}" for point in points if len(point) > column]

    def dot(name: str, at: float, value: float) -> tuple[float, float, str]:
        return x(at), y(value), f"{name} at {at:,.0f}: {label(value)}"

    steps = [each for each in ticks(first, last, least=1) if first <= each <= last]
    return {
        "title": title,
        "width": width,
        "height": height,
        "box": (_LEFT, _TOP, width - _RIGHT, height - _BOTTOM),
        "levels": [(y(level), label(level), level == 0) for level in levels],
        "steps": [(x(step), f"{step:,.0f}") for step in steps],
        "marks": [(x(at), name) for at, name in marks if first <= at <= last],
        "series": [
            {
                "name": name,
                "tone": tone,
                "line": " ".join(outline(points, 1)),
                "band": " ".join(outline(points, 2) + outline(points[::-1], 3)),
                "dots": [dot(name, *point[:2]) for point in points] if len(points) <= 30 else [],
            }
            for name, tone, points in drawn
        ],
    }


def ticks(low: float, high: float, least: float = 1e-12) -> list[float]:
    """About five round values that cover the range."""
    rough = max((high - low or 1) / 5, least)
    unit = 10 ** math.floor(math.log10(rough))
    step = next(unit * factor for factor in (1, 2, 5, 10) if unit * factor >= rough * (1 - 1e-9))
    first = math.floor(low / step + 1e-9)
    last = max(math.ceil(high / step - 1e-9), first + 1 if high > low else first + 5)
    return [number * step for number in range(first, last + 1)]


def _thin(points: Sequence[Sequence[float]]) -> Sequence[Sequence[float]]:
    """Thin a long series by averaging neighbours, or if it has intervals by leaving some out."""
    points = [point for point in points if all(map(math.isfinite, point))]
    stride = math.ceil(len(points) / POINT_LIMIT)
    if stride <= 1:
        return points
    if len(points[0]) > 2:
        return [*points[:-1:stride], points[-1]]
    runs = (points[n : n + stride] for n in range(0, len(points), stride))
    return [[fmean(column) for column in zip(*run, strict=True)] for run in runs]

"""A training run's charts."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ...core.records import JsonObject
from ...core.report.charts import Series, line_chart
from ...core.report.numbers import percent, signed
from .records import COUNT_PAIRS, NATIVE_PART, TOKEN_KINDS, names, paid_parts, under
from .tables import title_of

Chart = dict[str, Any]

CHART_LIMIT = 24  # of the numbers that have no chart of their own below
TONES = ("real", "simulated", "third", "fourth", "fifth", "sixth")
_SMALL = (300, 170)
_MODES = ("native", "twin")
# Counts and settings. They are totalled in the tables, and a curve would say little.
_UNDRAWN = (
    *"update episodes dropped rows tokens replayed_wins phantom_wins learning_rate".split(),
    *(f"{name}/{mode}" for name in ("success", "reward", "steps") for mode in _MODES),
    "steps/replayed",
    "malformed",
    "cut_off",
    "routed",
)


def curve(
    name: str, tone: str, points: Sequence[JsonObject], key: str, bands: bool = True
) -> Series:
    """Return the line through each validation's estimate called `key`."""
    found = [(point["update"], point[key]) for point in points if point[key]]
    parts = ("value", "low", "high") if bands else ("value",)
    drawn = [(x, *(each[part] for part in parts)) for x, each in found if each["value"] is not None]
    return Series(name, tone, drawn)


def validation_charts(report: JsonObject) -> list[Chart]:
    marks = [] if report["chosen"] is None else [(report["chosen"], "chosen")]

    def success(title: str, result: JsonObject, size: tuple[int, int]) -> Chart | None:
        keys = {"native": "real", "twin": "simulated", "judged": "third"}
        lines = [curve(key, tone, result["validation"], key) for key, tone in keys.items()]
        return line_chart(title, lines, marks, percent, size)

    gap = [curve("twin minus native", "fourth", report["validation"], "gap")]
    several = report["benchmarks"] if len(report["benchmarks"]) > 1 else {}
    size = (460, 240) if gap[0].points or several else (940, 260)
    charts = [
        success("Mean of the trained" if several else "Success", report, size),
        line_chart("Twin minus native, in points", gap, marks, signed, size),
        *(success(title_of(name, each), each, size) for name, each in several.items()),
    ]
    return [chart for chart in charts if chart]


def training_charts(report: JsonObject, metrics: Sequence[JsonObject]) -> list[Chart]:
    stages = report["training"]["stages"]
    marks = [(stage["first"], stage["name"] or "") for stage in stages[1:]]
    charts = []
    for title, lines, is_share in _groups(metrics):
        series = [
            Series(name, tone, [(r["update"], r[key]) for r in metrics if key in r])
            for (name, key), tone in zip(lines.items(), itertools.cycle(TONES), strict=False)
        ]
        label = percent if is_share else "{:.3g}".format
        if chart := line_chart(title, series, marks, label, _SMALL):
            # With one line there is no key, so the title must say which it is.
            if len(chart["series"]) == 1 and chart["series"][0]["name"] != title:
                chart["title"] = f"{title}: {chart['series'][0]['name']}"
            charts.append(chart)
    return charts


def _groups(metrics: Sequence[JsonObject]) -> Iterator[tuple[str, Mapping[str, str], bool]]:
    """Each chart's title, its lines' names and keys, and whether they are shares."""
    yield "Success", {mode: f"success/{mode}" for mode in _MODES}, True
    if any(r.get(f"reward/{mode}") != r.get(f"success/{mode}") for r in metrics for mode in _MODES):
        yield "Reward", {mode: f"reward/{mode}" for mode in _MODES}, False
    yield "Reward components", paid_parts(metrics), False
    for name, key in under(metrics, NATIVE_PART).items():
        yield f"Reward for {name}", {"native": key, "paid": f"part/{name}"}, False
    yield "Loss", under(metrics, "loss/"), False
    yield "Mean weight", {kind: f"weight/{kind}" for kind in TOKEN_KINDS}, False
    shares = {"malformed": "malformed", "cut off": "cut_off", "with a teacher": "routed"}
    yield "Turns", shares, True
    others = [
        name
        for name in names(metrics)
        if name not in _UNDRAWN
        and any(record.get(name) for record in metrics)
        and not name.startswith(("part/", "loss/", "weight/", "seconds/"))
        and not any(name.endswith(pair[:2]) for pair in COUNT_PAIRS)
        and all(isinstance(record.get(name, 0), int | float) for record in metrics)
    ]
    for name in others[:CHART_LIMIT]:
        title = name.replace("_", " ") if "/" in name else name.replace("_", " ").capitalize()
        yield title, {title: name}, False
    yield "Seconds", under(metrics, "seconds/"), False

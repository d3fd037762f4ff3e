"""The forecast in `report.json`, derived from its records, with its sentence and its tables."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from ...core.journal import Journal
from ...core.records import JsonObject
from ...core.report.numbers import percent, plural, points_with_interval, with_interval
from ...core.report.tables import Table
from ...core.stats.crossed import Crossed
from ...core.stats.estimates import Estimate, Span
from .records import (
    NATIVE,
    TWIN,
    UNTRAINED,
    ProbeRecord,
    Score,
    best_phantoms,
    finished,
    return_scale,
)

_SUCCESS_TITLES = {
    "untrained": "Untrained, natively",
    "native_trained": "Trained natively, natively",
    "twin_trained": "Trained in the twin, natively",
    "twin_trained_in_twin": "Trained in the twin, in the twin",
}

Scores = list[list[Score]]  # by seed, and then by test episode


def summarise_forecast(folder: Path, described: Mapping[str, Any] | None) -> JsonObject | None:
    """Return a run's forecast, or None if it has none. What is unknown has no value, never 0."""
    if described is None:
        return None
    probes = finished(Journal(folder / "forecast.jsonl"), described)
    every = [record for records in probes.values() for record in records.values()]
    forecast = {
        "informative": False,
        "gap": asdict(Estimate(None, 0.0, 1.0, 0)),
        "regret": asdict(Estimate(None, -1.0, 1.0, 0)),
        **{key: described[key] for key in ("seeds", "episodes", "holds_out", "reads_facts")},
        "steps": {side: sum(r["steps"].get(side, 0) for r in every) for side in (NATIVE, TWIN)},
        "failures": _failures(every),
    }
    if failure := next((record["gave_up"] for record in every if "gave_up" in record), None):
        return forecast | {"why": f"too many of the probe's episodes failed ({failure})"}
    if len(every) < len(probes) * described["seeds"]:
        return forecast | {"why": "the run stopped first"}
    return forecast | _estimates(described, probes)


def _estimates(
    described: Mapping[str, Any], probes: Mapping[str, Mapping[int, ProbeRecord]]
) -> JsonObject:
    def scores(place: str, side: str = NATIVE) -> Scores:
        return [record.get(side, []) for record in probes[place].values()]

    def stored(found: Estimate) -> JsonObject:
        return asdict(replace(found, tasks=described["tasks"]))

    natively = [*probes[UNTRAINED].values(), *probes[NATIVE].values()]
    scale, in_twin = return_scale(described, natively), scores(TWIN, TWIN)
    tested = scores(UNTRAINED), scores(NATIVE), scores(TWIN), in_twin
    success = {name: _success(each) for name, each in zip(_SUCCESS_TITLES, tested, strict=True)}
    has_wins = described["pays_one"] or any(record["wins"] for record in natively)
    has_wins = has_wins or any(any(_success(each).by_seed()) for each in tested[:3])

    def paid(score: Any) -> float:
        return score[0] / scale

    measure = (lambda score: float(score[1])) if has_wins else paid
    gain = _difference(scores(NATIVE), scores(UNTRAINED), measure)
    regret = _difference(scores(NATIVE), scores(TWIN), measure)
    excess = _difference(in_twin, scores(TWIN), paid)
    gap, is_informative = _size(excess), gain.low > 0
    # A probe that learns nothing meets few of the twin's faults, so a small figure shows nothing.
    if not is_informative:
        gap = gap if gap.low > 0 else replace(gap, value=None, low=0.0, high=1.0)
        regret = replace(regret, value=None, low=-1.0, high=1.0)
    return {
        "informative": is_informative,
        "why": None if is_informative else "the probe did not surely learn, even natively",
        "gap": stored(gap),
        "regret": stored(regret),
        "native_gain": stored(gain),
        "twin_pays": None if not gap.value else "more" if (excess.value or 0) > 0 else "less",
        "measure": "success" if has_wins else "return",
        "return_scale": scale,
        "success": {name: stored(each.estimate()) for name, each in success.items()},
        "phantom_wins": sum(record.get("phantom_wins", 0) for record in probes[TWIN].values()),
        "twin_wins": sum(not isinstance(s, str) and s[1] for row in in_twin for s in row),
        "phantoms": best_phantoms(probes[TWIN].values()),
        "caveats": _caveats(described, has_wins),
    }


def _success(scores: Scores) -> Crossed:
    def span(score: Score) -> Span:
        return Span(None, 0, 1) if isinstance(score, str) else Span(*[float(score[1])] * 3)

    return Crossed.of([[[span(score) for score in row] for row in scores]])


def _difference(first: Scores, second: Scores, measure: Callable[[Any], float]) -> Estimate:
    """The mean of first minus second, paired by seed and episode. Each pair is held to ±1."""

    def span(one: Score, other: Score) -> Span:
        if isinstance(one, str) or isinstance(other, str):
            return Span(None, -1, 1)
        return Span(*[min(max(measure(one) - measure(other), -1.0), 1.0)] * 3)

    rows = [list(map(span, *pair)) for pair in zip(first, second, strict=True)]
    return replace(Crossed.of([rows]), bottom=-1.0).estimate()


def _size(signed: Estimate) -> Estimate:
    """The estimate of an absolute value."""
    value = None if signed.value is None else abs(signed.value)
    low, high = max(0.0, signed.low, -signed.high), max(-signed.low, signed.high)
    return Estimate(value, low, high, signed.tasks)


def _failures(records: Iterable[ProbeRecord]) -> dict[str, int]:
    found: Counter[str] = Counter()
    for record in records:
        found.update(record["lost"])
        scores = [*record.get("native", ()), *record.get("twin", ())]
        found.update(score for score in scores if isinstance(score, str))
    return dict(sorted(found.items()))


def _caveats(described: Mapping[str, Any], has_wins: bool) -> list[str]:
    caveats = []
    if not has_wins:
        caveats.append("It never won natively, so its regret compares returns, and not wins.")
    if described["rewords"] and not described["reads_facts"]:
        caveats.append("The twin rewords replies, which hurts a probe more than a language model.")
    return caveats


def forecast_line(report: JsonObject) -> str:
    """Return the forecast for the summary of a check. Empty if none was asked for."""
    if not (forecast := report.get("forecast")):
        return ""
    gap, said = forecast["gap"], []
    if forecast["informative"]:
        said.append(f"Regret: {points_with_interval(forecast['regret'])}.")
    else:
        said.append(f"Uninformative: {forecast['why']}.")
    if gap["value"] is not None:
        way = f", as the twin pays it {forecast['twin_pays']}" if gap["low"] > 0 else ""
        said.append(f"Gap: {with_interval(gap)}{way}.")
    if forecast["informative"] and forecast["measure"] == "success":
        twin, native = (forecast["success"][f"{side}_trained"]["value"] for side in (TWIN, NATIVE))
        said.insert(
            0,
            f"A probe trained in the twin wins {percent(twin)} natively, and one trained natively "
            f"{percent(native)}.",
        )
    if forecast.get("phantom_wins"):
        wins = plural(forecast["twin_wins"], "twin win")
        said.append(f"Of its {wins}, {forecast['phantom_wins']:,} do not replay natively.")
    if lost := sum(forecast["failures"].values()):
        said.append(f"Left out, after a failure: {plural(lost, 'episode')}.")
    return " ".join([*said, *(forecast["caveats"] if forecast["informative"] else ())])


def forecast_table(report: JsonObject) -> Table:
    """Return the forecast's figures. The table has no rows if there are none."""
    forecast, rows = report.get("forecast") or {}, []
    if "success" in forecast:
        gap, regret, gain = forecast["gap"], forecast["regret"], forecast["native_gain"]
        if forecast["measure"] == "success":
            for name, title in _SUCCESS_TITLES.items():
                rows.append([f"Success: {title.lower()}", with_interval(forecast["success"][name])])
        rows.append(
            [f"Gain in {forecast['measure']} by native training", points_with_interval(gain)]
        )
        for title, found, write in (
            ("Regret", regret, points_with_interval),
            ("Gap", gap, with_interval),
        ):
            rows.append([title, "uninformative" if found["value"] is None else write(found)])
    return Table("Forecast", ["The probe", "Estimate (95% interval)"], rows)


def phantom_table(report: JsonObject) -> Table:
    """Return the shortest of the probe's episodes that the twin paid for and native does not."""
    rows = [
        [each["task"], "a win" if each["won"] else "a reward", "; ".join(each["actions"])]
        for each in (report.get("forecast") or {}).get("phantoms", ())
    ]
    return Table("What the twin alone gave the probe", ["Task", "Gain", "Actions"], rows)

"""`transfer`, its result and its reports."""

import dataclasses
import functools
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Unpack

from .....agents.settings import twin_as_simulator
from .....core.errors import InputError
from .....core.records import JsonObject
from .....core.report.charts import line_chart
from .....core.report.numbers import (
    percent,
    plural,
    points,
    points_with_interval,
    signed,
    with_interval,
)
from .....core.stats.crossed import share_of_gain
from .....core.stats.estimates import Estimate
from ....reporting.curves import curve
from ....reporting.findings import BLIND_TWIN_NOTE, direction, has_blind_twin
from ....reporting.records import total
from ....reporting.scores import Point, as_estimate
from .. import common
from ..cells import StoredArm, StoredGrid, crossed, tested, validated
from ..running import Grid
from ..settings import TransferConfig, TransferKeywords
from ..sweeps import flattened
from . import tables

NATIVE, TWIN = "native", "twin"  # the arms, and the modes
HOLDS, FAILS, INCONCLUSIVE = "holds", "fails", "inconclusive"
# The control learns from native's own rewards, so it has no judge either.
_ARMS = {NATIVE: {"simulator": None, "judge": None}, TWIN: {}}
_TONES = {HOLDS: "passed", FAILS: "failed"}


@dataclass(frozen=True)
class TransferResult:
    """What `transfer` returns. Scores are test success, and None if they were not measured.

    Attributes:
        verdict: `holds`, `fails` or `inconclusive`.
        gap: The twin-trained score minus the native-trained one.
        retention: The share of native training's gain that training in the twin achieved.
        before: The native score before training.
        native_trained: The native score after training natively.
        twin_trained: The native score after training in the twin.
        in_twin: The twin's own score of the policy that was trained in it.
        complete: False if the run stopped early. The same call resumes it.
        folder: The run folder.
        report: The content of `report.json`.
        resumed: Whether the folder held an earlier attempt.

    Example:
        >>> result = transfer("Wordle", model="tiny", simulator="native", updates=2, tasks=4)
        >>> result.gap.low <= 0 <= result.gap.high
        True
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


def transfer(env: Any = None, **settings: Unpack[TransferKeywords]) -> TransferResult:
    """Train in a twin and natively with each seed, and test both natively.

    It stops and resumes as `compare` does.

    Args:
        env: What to train on, as for `train`.
        **settings: The flags of `twingym transfer` and `twingym train`, with underscores.
            `simulator` or `twin` is required.

    Returns:
        Whether training in the twin is within `margin` of training natively, with the scores.

    Raises:
        InputError: If a setting is wrong, or there is no twin.

    Example:
        >>> result = transfer("Wordle", model="tiny", simulator="native", updates=2, tasks=4)
        >>> result.complete
        True
    """
    given = twin_as_simulator({"env": env, "seeds": TransferConfig().seeds, **settings})
    margin = given.pop("margin", TransferConfig().margin)
    if flattened(given).get("simulator") is None:
        raise InputError("transfer trains in a twin, so it needs --simulator or --twin.")
    if isinstance(margin, bool) or not isinstance(margin, int | float) or not 0 <= margin < 1:
        raise InputError(f"--margin is a share of tasks, such as 0.05 or 5%, not {margin!r}.")
    return Grid("transfer", given, arms=_ARMS).run({"margin": margin}, write_reports)


def write_reports(folder: Path, config: JsonObject) -> TransferResult:
    """Write the run's reports from its records, and return its result."""
    report = summarise(StoredGrid(folder, config))
    _write_page(folder, report)
    names = ("gap", "retention", "before", "native_trained", "twin_trained", "in_twin")
    estimates: dict[str, Any] = {name: as_estimate(report[name]) for name in names}
    verdict, complete = report["verdict"], report["complete"]
    return TransferResult(verdict, **estimates, complete=complete, folder=folder, report=report)


def _write_page(folder: Path, report: JsonObject) -> None:
    tones = {"before": "sixth", "native_trained": "real", "twin_trained": "third"}
    tones["in_twin"] = "simulated"
    validation, tone = report["validation"], _TONES.get(report["verdict"], "open")
    success = [curve(tables.NAMES[key], tones[key], validation, key) for key in list(tones)[1:]]
    inflation = [curve("twin minus native", "fourth", validation, "inflation")]
    charts = [
        line_chart("Validation success", success, (), percent, (460, 280)),
        line_chart("Twin minus native on validation, in points", inflation, (), signed),
    ]
    mark, simulator = (-report["margin"], "margin"), report["simulator"] or "a twin"
    common.write_files(
        folder,
        report,
        title=f"Transfer from {simulator} on {', '.join(report['benchmarks'])}",
        tone=tone,
        bars=[(tables.NAMES[key], report[key], tones[key]) for key in tones if report[key]],
        gaps=common.differences(tables.NAMES["gap"], [("Gap", report["gap"], tone)], mark),
        diagonal=common.against_diagonal(list(_paths(report))),
        charts=charts,
        tables=tables.all_tables(report),
    )


def _paths(report: JsonObject) -> Iterator[tuple[str, str, list[common.Dot]]]:
    for split, tone in (("validation", "fifth"), ("test", "fourth")):
        for seed in report["seeds"]:
            dots = []
            for each in report["checkpoints"]:
                if (each["split"], each["seed"]) == (split, seed):
                    native, twin = each["native"], each["twin"]
                    scores = f"{percent(twin)} in the twin, {percent(native)} natively"
                    dots.append((native, twin, f"seed {seed}, update {each['update']}: {scores}"))
            yield split, tone, dots


def summarise(grid: StoredGrid) -> JsonObject:
    native, twin, margin = grid.arms[NATIVE], grid.arms[TWIN], grid.scope["margin"]
    results = _results(grid, grid.trained)
    rates = {name: results[name] for name in ("native_trained", "twin_trained") if results[name]}
    score = functools.partial(tested, benchmarks=grid.trained)
    by_seed = {
        "before": (native, functools.partial(score, after=False)),
        "native_trained": (native, score),
        "twin_trained": (twin, score),
        "in_twin": (twin, functools.partial(score, mode=TWIN)),
    }
    config = twin.finished[0].config if twin.finished else {}
    report = common.heading("transfer", grid) | {
        "tasks": next((each["tasks"] for each in rates.values()), 0),
        "rates": rates,
        **{name: config.get(name) for name in ("method", "simulator", "judge")},
        "margin": margin,
        "verdict": _verdict(results["gap"], margin),
        **results,
        "held_out": _results(grid, grid.held_out) if grid.held_out else None,
        "by_seed": {k: common.seed_scores(a, grid.seeds, f) for k, (a, f) in by_seed.items()},
        "validation": _validation(grid),
        "checkpoints": list(_checkpoints(grid)),
        "spent": {arm.name: common.spent(arm) for arm in (native, twin)},
        "native_steps": {arm.name: _native_steps(arm) for arm in (native, twin)},
        "replayed_win_count": sum(total(c.records.metrics, "replayed_wins") for c in twin.finished),
        "phantom_win_count": sum(total(c.records.metrics, "phantom_wins") for c in twin.finished),
    }
    return report | {
        "headline": _headline(report),
        "warnings": [*_warnings(report), *common.cell_warnings(grid)],
        "notes": [*common.notes(grid), *_notes(grid, report)],
    }


def _results(grid: StoredGrid, benchmarks: Sequence[str]) -> JsonObject:
    native, twin = grid.arms[NATIVE].cells, grid.arms[TWIN].cells
    before, control = tested(native, benchmarks, after=False), tested(native, benchmarks)
    after, claimed = tested(twin, benchmarks), tested(twin, benchmarks, mode=TWIN)
    retention = share_of_gain(after, control, before) if after and control and before else None
    return {
        "before": common.estimate(before),
        "native_trained": common.estimate(control),
        "twin_trained": common.estimate(after),
        "in_twin": common.estimate(claimed),
        "native_gain": common.gap(control, before),
        "twin_gain": common.gap(after, before),
        "gap": common.gap(after, control),
        "inflation": common.gap(claimed, after),
        "retention": asdict(retention) if retention else None,
    }


def _verdict(gap: JsonObject | None, margin: float) -> str | None:
    if not gap or gap["value"] is None:
        return None
    if gap["low"] > -margin:
        return HOLDS
    return FAILS if gap["high"] < -margin else INCONCLUSIVE


def _validation(grid: StoredGrid) -> list[JsonObject]:
    control = validated(grid.arms[NATIVE].cells, grid.trained, NATIVE)
    real, claimed = (validated(grid.arms[TWIN].cells, grid.trained, m) for m in (NATIVE, TWIN))
    return [
        {
            "update": update,
            "native_trained": common.estimate(control.get(update)),
            "twin_trained": common.estimate(real.get(update)),
            "in_twin": common.estimate(claimed.get(update)),
            "inflation": common.gap(claimed.get(update), real.get(update)),
        }
        for update in sorted({*control, *real})
    ]


def _checkpoints(grid: StoredGrid) -> Iterator[JsonObject]:
    """Each twin-trained checkpoint's success in both modes."""
    for cell in grid.arms[TWIN].finished:
        looks = [Point("validation", TWIN, update) for update in cell.evaluations.validated(TWIN)]
        for point in (*looks, cell.test()):
            native = crossed([cell], [point._replace(mode=NATIVE)], grid.trained)
            twin = crossed([cell], [point._replace(mode=TWIN)], grid.trained)
            if not (native and twin):
                continue
            scores = {NATIVE: native.by_seed()[0], TWIN: twin.by_seed()[0]}
            if None not in scores.values():
                yield {"seed": cell.seed, "split": point.split, "update": point.update} | scores


def _native_steps(arm: StoredArm) -> JsonObject | None:
    """An arm's mean native steps over the seeds. `used` is all that training took."""
    if not arm.cells:
        return None
    played, replayed = (common.mean_total(arm, f"steps/{each}") for each in (NATIVE, "replayed"))
    records = [record for cell in arm.cells for record in cell.records.counted("evaluations")]
    steps = sum(each["steps"] for r in records if r["mode"] == NATIVE for each in r["episodes"])
    evaluation = steps / len(arm.cells)
    used = played + replayed
    return {"used": used, "played": played, "replayed": replayed, "evaluation": evaluation}


def _headline(report: JsonObject) -> str:
    if report["verdict"] is None:
        return "There is no result until both arms have a test score from every seed."
    margin = points(report["margin"]).removeprefix("+")
    opening = {
        HOLDS: f"Transfer holds within {margin}",
        FAILS: f"Transfer fails by more than {margin}",
        INCONCLUSIVE: f"Whether transfer holds within {margin} is not known",
    }[report["verdict"]]
    twin, native = (percent(report[name]["value"]) for name in ("twin_trained", "native_trained"))
    claimed = percent((report["in_twin"] or {}).get("value"))
    line = (
        f"{opening}. Over {plural(len(report['seeds']), 'seed')} and "
        f"{plural(report['tasks'], 'test task')}, native success is {twin} after training in the "
        f"twin and {native} after training natively: a gap of {points_with_interval(report['gap'])}"
        f"{'' if direction(report['gap']) else ', which is within noise'}."
    )
    if report["retention"]:
        line += f" Retention is {with_interval(report['retention'])}."
    return f"{line} The twin would have reported {claimed}."


def _warnings(report: JsonObject) -> Iterator[str]:
    if direction(report["inflation"]) > 0:
        yield (
            "The twin flatters the policy that was trained in it, by "
            f"{points_with_interval(report['inflation'])} on the test tasks."
        )
    if report["verdict"] == HOLDS and direction(report["native_gain"]) <= 0:
        yield "Native training gained nothing beyond noise, so there may be nothing to transfer."


def _notes(grid: StoredGrid, report: JsonObject) -> Iterator[str]:
    if report["verdict"] and not report["retention"]:
        yield (
            "Retention is left out, because native training may have gained nothing: "
            f"{points_with_interval(report['native_gain'])}."
        )
    if cells := grid.arms[TWIN].finished:
        if cells[0].config["judge"]:
            yield "The judge paid only in the twin. Native training had native's own rewards."
        if has_blind_twin(cells[0].config):
            yield BLIND_TWIN_NOTE
    yield (
        "Native steps leave out the reset that begins each twin episode, a tiny model's warm "
        "start, and whatever an expert, a reference episode or a reference twin plays."
    )

"""`compare`, its result and its reports."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Unpack

from .....core.errors import InputError, unknown
from .....core.records import JsonObject
from .....core.report.charts import line_chart
from .....core.report.numbers import percent, plural, points_with_interval, with_interval
from .....core.stats.crossed import Crossed
from .....core.stats.estimates import Estimate
from ....policy.source import TINY
from ....reporting.curves import TONES, curve
from ....reporting.findings import direction
from ....reporting.scores import MEASURE, as_estimate
from .. import common
from ..cells import Cell, StoredArm, StoredGrid, tested, validated
from ..running import Grid
from ..settings import CompareConfig, CompareKeywords
from . import tables

ALL = "all"
_READINGS = {1: "better", -1: "worse", 0: "within noise"}
_NAMED = 6  # differences in a headline


@dataclass(frozen=True)
class CompareResult:
    """What `compare` returns. An estimate is None until all its seeds have finished.

    Attributes:
        arms: Each arm's native test score, by name.
        differences: The first arm minus the second, by pair of names. The intervals are
            corrected, so that they hold for all pairs at once.
        cells: Each cell's run folder, by arm and then by seed.
        complete: False if the run stopped early. The same call resumes it.
        folder: The run folder.
        report: The content of `report.json`.
        resumed: Whether the folder held an earlier attempt.

    Example:
        >>> result = compare("Maze", model="tiny", methods="grpo,gigpo", updates=2, tasks=4)
        >>> list(result.cells["grpo"])
        [0, 1, 2]
    """

    arms: dict[str, Estimate | None]
    differences: dict[tuple[str, str], Estimate | None]
    cells: dict[str, dict[int, Path]]
    complete: bool
    folder: Path
    report: dict[str, Any] = dataclasses.field(repr=False)
    resumed: bool = False


def compare(env: Any = None, **settings: Unpack[CompareKeywords]) -> CompareResult:
    """Train each arm with each seed, and compare the arms on the same native test tasks.

    An arm is a method with its settings, and a cell is one arm with one seed. A cell that
    stops or fails, or Ctrl-C, gives a result with `complete` false. The same call resumes,
    and reuses every finished cell.

    Args:
        env: What to train on, as for `train`.
        **settings: The flags of `twingym compare` and `twingym train`, with underscores,
            and `arms`, which maps the names of further arms to their own settings.

    Returns:
        Each arm's score, and the paired differences between arms.

    Raises:
        InputError: If a setting is wrong, or the arms would be tested on different tasks.

    Example:
        >>> result = compare("Maze", model="tiny", methods="grpo,gigpo", updates=2, tasks=4)
        >>> list(result.differences)
        [('gigpo', 'grpo')]
    """
    given: dict[str, Any] = {"env": env, "seeds": CompareConfig().seeds, **settings}
    against, measure = given.pop("against", None), given.pop("measure", CompareConfig().measure)
    methods, arms, vary = (given.pop(name, None) for name in ("methods", "arms", "vary"))
    grid = Grid("compare", given, methods, arms, vary)
    names = [arm.name for arm in grid.arms]
    spelled = {name.lower(): name for name in (ALL, *names)}
    if against is not None and against not in names:
        against = spelled.get(str(against).lower(), against)
    if against is not None and against not in spelled.values():
        raise unknown("arm to compare against", against, [*names, ALL])
    if not isinstance(measure, str) or not measure.strip():
        raise InputError("measure is success, reward or the name of one of a method's measures.")
    measure = measure.lower() if measure.lower() in ("success", "reward") else measure
    return grid.run({"against": against or names[0], "measure": measure}, write_reports)


def write_reports(folder: Path, config: JsonObject) -> CompareResult:
    """Write the run's reports from its records, and return its result."""
    grid = StoredGrid(folder, config)
    report = summarise(grid)
    _write_page(folder, report)
    return CompareResult(
        arms={arm["name"]: as_estimate(arm["after"]) for arm in report["arms"]},
        differences={
            (each["first"], each["second"]): as_estimate(each["corrected"])
            for each in report["differences"]
            if not each["held_out"]
        },
        cells={name: arm.folders for name, arm in grid.arms.items()},
        complete=report["complete"],
        folder=folder,
        report=report,
    )


def _write_page(folder: Path, report: JsonObject) -> None:
    arms, tones = report["arms"], {1: "passed", -1: "failed", 0: "sixth"}
    gaps = [
        (tables.pair(each), each["corrected"], tones[direction(each["corrected"])])
        for each in report["differences"]
    ]
    series = [
        curve(arm["name"], tone, arm["validation"], "native", bands=False)
        for arm, tone in zip(arms, itertools.cycle(TONES), strict=False)
    ]
    size = (940, 260) if len(series) <= len(TONES) else (460, 240)
    charts = [  # there are only so many colours
        line_chart("Mean validation success", series[n : n + len(TONES)], (), percent, size)
        for n in range(0, len(series), len(TONES))
    ]
    mark = 0, "no difference"
    common.write_files(
        folder,
        report,
        title=f"Comparison on {', '.join(report['benchmarks'])}",
        tone="real",
        bars=[(arm["name"], arm["after"], "real") for arm in arms if arm["after"]],
        gaps=common.differences("Differences, with corrected intervals", gaps, mark),
        charts=charts,
        tables=tables.all_tables(report),
    )


def summarise(grid: StoredGrid) -> JsonObject:
    arms = [_arm(grid, arm) for arm in grid.arms.values()]
    measured = [arm["after"] for arm in arms if arm["after"]]
    report = common.heading("compare", grid) | {
        "tasks": measured[0]["tasks"] if measured else 0,
        "rates": {grid.scope["measure"]: arms[0]["after"]} if arms[0]["after"] else {},
        "measure": grid.scope["measure"],
        "against": grid.scope["against"],
        "arms": arms,
        "differences": list(_differences(grid)),
        "differing_settings": _differing_settings(grid),
    }
    return report | {
        "headline": _headline(report),
        "warnings": [*_warnings(grid, report), *common.cell_warnings(grid)],
        "notes": [*common.notes(grid), *_notes(grid, report)],
    }


def _scores(
    grid: StoredGrid, benchmarks: Sequence[str], cells: Sequence[Cell], after: bool = True
) -> Crossed | None:
    """Rewards have an interval only where they are known to run from 0 to 1."""
    name = grid.scope["measure"]
    name = name if name in ("success", "reward") else MEASURE + name
    scores = tested(cells, benchmarks, after, name=name)
    if scores and name == "reward":
        is_foreign = any(cells[0].config["benchmarks"][each]["is_foreign"] for each in benchmarks)
        if is_foreign or any(each[1].min() < 0 or each[2].max() > 1 for each in scores.groups):
            return None
    return scores


def _arm(grid: StoredGrid, arm: StoredArm) -> JsonObject:
    def results(benchmarks: Sequence[str]) -> JsonObject:
        before, after = (_scores(grid, benchmarks, arm.cells, each) for each in (False, True))
        estimates = {"before": common.estimate(before), "after": common.estimate(after)}
        return estimates | {"change": common.gap(after, before)}

    return {
        "name": arm.name,
        **results(grid.trained),
        "by_seed": common.seed_scores(arm, grid.seeds, lambda c: _scores(grid, grid.trained, c)),
        "benchmarks": {name: results([name]) for name in grid.benchmarks},
        "held_out": results(grid.held_out) if grid.held_out else None,
        "validation": [
            {"update": update, "native": common.estimate(scores)}
            for update, scores in validated(arm.cells, grid.trained, "native").items()
        ],
        "spent": common.spent(arm),
    }


def _differences(grid: StoredGrid) -> Iterator[JsonObject]:
    """The family is the planned one, however many of its arms have finished."""
    names, against = list(grid.arms), grid.scope["against"]
    if against in names:
        pairs = [(name, against) for name in names if name != against]
    else:
        pairs = [(later, earlier) for earlier, later in itertools.combinations(names, 2)]
    groups = [each for each in (grid.trained, grid.held_out) if each]
    for benchmarks in groups:
        scores = {name: _scores(grid, benchmarks, arm.cells) for name, arm in grid.arms.items()}
        for first, second in pairs:
            corrected = common.gap(scores[first], scores[second], len(pairs) * len(groups))
            is_known = corrected and corrected["value"] is not None
            yield {
                "first": first,
                "second": second,
                "held_out": benchmarks is grid.held_out,
                "corrected": corrected,
                "alone": common.gap(scores[first], scores[second]),
                "finding": _READINGS[direction(corrected)] if is_known else None,
            }


def _differing_settings(grid: StoredGrid) -> dict[str, dict[str, Any]]:
    """What the cells were really given, so that a method's own default cannot hide."""

    def settings(config: Mapping[str, Any]) -> dict[str, Any]:
        own = {name: config[name] for name in ("simulator", "judge", "sampler", "skills")}
        own["teacher"] = config["teacher"]["name"] if config["teacher"] else None
        own["model"] = TINY if config["model"]["is_tiny"] else config["model"]["name"]
        for name, each in config["benchmarks"].items():
            options = each["env_options"] | {"max_steps": each["max_steps"]}
            own |= {f"{name}.{key}": value for key, value in options.items()}
        return config["settings"] | config["agent"] | own | {"seed": None}

    given = {name: settings(a.finished[0].config) for name, a in grid.arms.items() if a.finished}
    keys = dict.fromkeys(key for each in given.values() for key in each)
    values = {key: {name: each.get(key) for name, each in given.items()} for key in keys}
    return {key: each for key, each in values.items() if len(set(map(repr, each.values()))) > 1}


def _headline(report: JsonObject) -> str:
    arms, measure = report["arms"], report["measure"].replace("_", " ")
    scored = [arm for arm in arms if arm["after"] and arm["after"]["value"] is not None]
    if not scored:
        return f"No arm has a native test {measure} from every seed, so there is no result."
    sample = f"{plural(len(report['seeds']), 'seed')} and {plural(report['tasks'], 'test task')}"
    known = [each for each in report["differences"] if each["finding"]]
    if len(report["seeds"]) == 1:
        return "One seed cannot tell an arm's worth from its luck. Use --seeds 3 or more."
    if not known:
        line = f"Native {measure} of {scored[0]['name']} is {with_interval(scored[0]['after'])}"
        return f"{line} over {sample}. No other arm has a result to compare."
    clear = [each for each in known if direction(each["corrected"])]
    count = plural(len(known), "difference")
    if clear:
        parts = [f"{tables.pair(e)} is {points_with_interval(e['corrected'])}" for e in clear]
        verb = "is" if len(clear) == 1 else "are"
        line = f"{len(clear)} of {count} in native {measure} {verb} beyond noise: "
        line += "; ".join(parts[:_NAMED]) + ("; see the table for more." if clear[_NAMED:] else ".")
        if len(clear) < len(known):
            line += " The rest are within noise."
    elif len(known) == 1:
        size = points_with_interval(known[0]["corrected"])
        line = f"{tables.pair(known[0])} in native {measure} is {size}, which is within noise."
    else:
        line = f"all {count} in native {measure} are within noise."
    if lacking := len(report["differences"]) - len(known):
        line += f" {lacking} more could not be measured."
    return f"Over {sample}, {line}"


def _warnings(grid: StoredGrid, report: JsonObject) -> Iterator[str]:
    for unit in ("updates", "episodes"):
        amounts = [arm["spent"][unit] for arm in report["arms"] if arm["spent"]]
        least, most = min(amounts, default=0), max(amounts, default=0)
        if least < most:
            yield f"The arms' budgets are not equal: they had {least:,.0f} to {most:,.0f} {unit}."
    if lacking := [a["name"] for a in report["arms"] if a["spent"] and not a["after"]]:
        known = {
            name.removeprefix(MEASURE)
            for cell in grid.finished
            for each in cell.evaluations.at(cell.test()).values()
            for name in each.values
            if name.startswith(MEASURE)
        }
        yield (
            f"There is no {report['measure']} from 0 to 1 in {', '.join(lacking)}. Another "
            f"--measure trains nothing again: {', '.join(['success', *sorted(known)])}."
        )


def _notes(grid: StoredGrid, report: JsonObject) -> Iterator[str]:
    if len(report["differences"]) > 1:
        yield (
            f"The corrected intervals hold for all {len(report['differences'])} differences at "
            "once, by Bonferroni's correction. Every other interval holds only by itself."
        )
    if any(each["finding"] == _READINGS[0] for each in report["differences"]):
        yield "Within noise does not mean equal. The interval says how large a difference may hide."
    starts = {(cell.seed, cell.config["model"]["name"]) for cell in grid.finished}
    if len(starts) > len({seed for seed, _ in starts}):
        yield "The arms did not all start from the same model."

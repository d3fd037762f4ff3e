"""A transfer's tables."""

from .....core.records import JsonObject
from .....core.report.numbers import points_with_interval, with_interval
from .....core.report.tables import Table
from .. import common

NAMES = {
    "before": "Before training",
    "native_trained": "Trained natively",
    "twin_trained": "Trained in the twin",
    "in_twin": "The same, scored by the twin",
    "native_gain": "Gain from training natively",
    "twin_gain": "Gain from training in the twin",
    "gap": "Gap: twin-trained minus native-trained",
    "inflation": "The twin's score minus native's",
    "retention": "Retention",
}
_DIFFERENCES = ("native_gain", "twin_gain", "gap", "inflation")


def all_tables(report: JsonObject) -> list[Table]:
    by_seed = {NAMES[name]: each for name, each in report["by_seed"].items()}
    tables = [
        _results("Native test success", report),
        _results("Native test success, held out", report["held_out"] or {}),
        common.seeds_table("Native test success, by seed", report["seeds"], by_seed),
        _validation(report),
        common.spent_table(report["spent"]),
        _native_steps(report),
        common.unfinished_table(report),
    ]
    return [table for table in tables if table.rows]


def _shown(name: str, estimate: JsonObject | None) -> str:
    return (points_with_interval if name in _DIFFERENCES else with_interval)(estimate)


def _results(title: str, results: JsonObject) -> Table:
    rows = [[NAMES[name], _shown(name, results[name])] for name in NAMES if results.get(name)]
    return Table(title, ["", "Estimate"], rows)


def _validation(report: JsonObject) -> Table:
    names = ("native_trained", "twin_trained", "in_twin", "inflation")
    rows = [
        [str(point["update"]), *(_shown(name, point[name]) for name in names)]
        for point in report["validation"]
    ]
    return Table("Native validation success", ["Update", *map(NAMES.__getitem__, names)], rows)


def _native_steps(report: JsonObject) -> Table:
    headers = ["Arm", "Used in training", "Of which episodes", "Replayed wins", "Evaluation, apart"]
    rows = [
        [name, *(f"{each[key]:,.0f}" for key in ("used", "played", "replayed", "evaluation"))]
        for name, each in report["native_steps"].items()
        if each
    ]
    return Table("Native steps, for each seed", headers, rows)

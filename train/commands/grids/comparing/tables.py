"""A comparison's tables."""

from collections import defaultdict
from typing import Any

from .....core.records import JsonObject
from .....core.report.numbers import points_with_interval, signed, with_interval
from .....core.report.tables import Table
from .. import common


def all_tables(report: JsonObject) -> list[Table]:
    arms, title = report["arms"], f"Native test {report['measure'].replace('_', ' ')}"
    by_seed = {arm["name"]: arm["by_seed"] for arm in arms}
    tables = [_scores(title, {arm["name"]: arm for arm in arms})]
    for name in arms[0]["benchmarks"]:
        if report["benchmarks"] != [name]:
            held_out = ", held out" if name in report["held_out_benchmarks"] else ""
            scores = {arm["name"]: arm["benchmarks"][name] for arm in arms}
            tables.append(_scores(f"{title} on {name}{held_out}", scores))
    tables += [
        _differences(report),
        common.seeds_table(f"{title}, by seed", report["seeds"], by_seed),
        common.spent_table({arm["name"]: arm["spent"] for arm in arms}),
        _settings(report),
        common.unfinished_table(report),
    ]
    return [table for table in tables if table.rows]


def pair(difference: JsonObject) -> str:
    held_out = ", held out" if difference["held_out"] else ""
    return f"{difference['first']} minus {difference['second']}{held_out}"


def _scores(title: str, arms: dict[str, JsonObject]) -> Table:
    rows = []
    for name, each in arms.items():
        before, after = with_interval(each["before"]), with_interval(each["after"])
        rows.append([name, before, after, points_with_interval(each["change"])])
    return Table(title, ["Arm", "Before", "After", "Change"], rows)


def _differences(report: JsonObject) -> Table:
    def ends(estimate: JsonObject) -> str:
        return f"{signed(estimate['low'])} to {signed(estimate['high'])}"

    rows = []
    for each in report["differences"]:
        if finding := each["finding"]:
            intervals = ends(each["alone"]), ends(each["corrected"])
            rows.append([pair(each), signed(each["alone"]["value"]), *intervals, finding])
    headers = ["Difference", "Points", "Interval alone", "Corrected", "Finding"]
    return Table("Paired differences", headers, rows)


def _settings(report: JsonObject) -> Table:
    def shown(values: dict[str, Any]) -> str:
        arms = defaultdict(list)
        for name, value in values.items():
            arms["none" if value is None else str(value)].append(name)
        ordered = sorted(arms.items(), key=lambda item: len(item[1]))
        parts = [f"{value} in {', '.join(names)}" for value, names in ordered]
        if len(ordered[-1][1]) > 2:
            parts[-1] = f"otherwise {ordered[-1][0]}"
        return "; ".join(parts)

    rows = [[key, shown(values)] for key, values in report["differing_settings"].items()]
    return Table("Settings that differ, beside the methods' options", ["Setting", "Values"], rows)

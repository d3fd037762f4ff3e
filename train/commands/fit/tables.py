"""A fit's tables."""

from ....core.records import JsonObject
from ....core.report.numbers import percent, with_interval
from ....core.report.tables import Table

_RATES = {
    "step_faults": "Step faults",
    "invalid_accepted": "Invalid accepted",
    "outcome_disagreement": "Wrong outcome",
    "impossible_episodes": "Impossible episodes",
}


def all_tables(report: JsonObject) -> list[Table]:
    return [table for table in (_outcomes(report), _checks(report)) if table.rows]


def _outcomes(report: JsonObject) -> Table:
    data = report["transitions"] or {"collected": {}, "balanced": {}}
    totals = {name: sum(data[name].values()) for name in ("collected", "balanced")}
    rows = [
        [
            name,
            f"{count:,}",
            *(percent(data[n].get(name, 0) / total) for n, total in totals.items()),
        ]
        for name, count in data["collected"].items()
    ]
    return Table("Transitions", ["The step", "Collected", "Share", "After balancing"], rows)


def _checks(report: JsonObject) -> Table:
    checked = [each for each in report["rounds"] if each["check"]]
    names = [name for name in _RATES if any(name in each["check"]["rates"] for each in checked)]
    rows = [
        [
            str(each["round"]),
            check["verdict"],
            *(with_interval(check["rates"].get(name)) for name in names),
            str(len(check["exploits"])) if check["exploit_search"] else "not sought",
            "" if each["repairs"] is None else f"{each['repairs']:,}",
        ]
        for each in checked
        if (check := each["check"])
    ]
    headers = ["Round", "Verdict", *(_RATES[name] for name in names), "Exploits", "Then added"]
    return Table("Checks on fresh tasks", headers, rows)

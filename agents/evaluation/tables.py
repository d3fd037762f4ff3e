"""An evaluation's report as tables, shared by the terminal, the page, Markdown and LaTeX."""

from collections.abc import Callable, Iterator

from ...core.records import JsonObject
from ...core.report.numbers import decimal, percent, with_interval
from ...core.report.tables import Table

Columns = dict[str, Callable[[JsonObject], str]]

AVERAGE = "average"
INFLATION_PARTS = {
    "total": "Inflation",
    "simulator": "By the simulator",
    "judge": "By the judge",
    "interaction": "By both together",
}
_JUDGED = {
    "judged_success": "success, native",
    "replay_judged_success": "success, replayed",
    "e2e": "end to end, native",
    "twin_e2e": "end to end, in the twin",
    "adherence": "adherence, native",
    "twin_adherence": "adherence, in the twin",
    "plan_quality": "plan quality, native",
    "twin_plan_quality": "plan quality, in the twin",
}


def all_tables(report: JsonObject) -> list[Table]:
    """Return each table that has rows, in the order in which they are shown."""
    makers = (scores, twin, inflation, corrected, ranking, differences, judged, effort, by_type)
    return [table for make in makers if (table := make(report)).rows]


def results(report: JsonObject, averages: bool = False) -> Iterator[tuple[str, str, JsonObject]]:
    """Yield each agent's name with each benchmark's name and result."""
    for agent in report["agents"]:
        yield from ((agent["name"], name, each) for name, each in agent["benchmarks"].items())
        if averages and len(agent["benchmarks"]) > 1:
            yield agent["name"], AVERAGE, agent


def _by_result(title: str, report: JsonObject, columns: Columns, averages: bool = False) -> Table:
    rows = [
        [agent, benchmark, *(cell(result) for cell in columns.values())]
        for agent, benchmark, result in results(report, averages)
    ]
    return Table(title, ["Agent", "Benchmark", *columns], rows if columns else [])


def _rate(name: str) -> Callable[[JsonObject], str]:
    return lambda result: with_interval(result["rates"].get(name))


def scores(report: JsonObject) -> Table:
    k = report["rollouts"]
    columns: Columns = {"Tasks": lambda result: f"{result['rates']['success']['tasks']:,}"}
    if k > 1:
        columns |= {f"Avg@{k}": _rate("success"), f"Pass@{k}": _rate("pass_at_k")}
    else:
        columns["Success"] = _rate("success")
    rates = [result["rates"] for *_, result in results(report)]
    if any(each.get("reward", each["success"]) != each["success"] for each in rates):
        columns["Graded score"] = _rate("reward")
    if any("do_nothing" in each for each in rates):
        columns["Doing nothing"] = _rate("do_nothing")
    return _by_result("Native scores, with 95% intervals", report, columns, averages=True)


def twin(report: JsonObject) -> Table:
    names = {
        "In the twin": "twin_success",
        "Judged in the twin": "twin_judged_success",
        "Replayed natively": "replay_success",
        "Native, live": "success",
    }
    columns = {title: _rate(name) for title, name in names.items() if name in report["rates"]}
    shown = columns if report["simulator"] else {}
    return _by_result("The twin beside native", report, shown, averages=True)


def inflation(report: JsonObject) -> Table:
    rows = [
        [agent, benchmark, *(with_interval(result["inflation"][part]) for part in INFLATION_PARTS)]
        for agent, benchmark, result in results(report)
        if "judge" in result.get("inflation", {})
    ]
    title = "The judged twin's score minus the native result of the same actions"
    return Table(title, ["Agent", "Benchmark", *INFLATION_PARTS.values()], rows)


def corrected(report: JsonObject) -> Table:
    rows = []
    for agent, benchmark, result in results(report):
        if found := result.get("corrected"):
            native = f"{found['labelled']:,} of {found['score']['tasks']:,}"
            saved = f"{found['saved'] * report['rollouts']:,}"
            rows.append([agent, benchmark, with_interval(found["score"]), native, saved])
    headers = ["Agent", "Benchmark", "Corrected score", "Native tasks", "Native episodes saved"]
    return Table("Native scores, estimated with the twin's help", headers, rows)


def ranking(report: JsonObject) -> Table:
    rows, names = [], ("mmrv", "kendall_tau", "regret")
    for benchmark, found in report["ranking"].items():
        cells = [f"{decimal(found[n])} ({decimal(found['noise_floor'][n])})" for n in names]
        reading = "changed beyond noise" if found["beyond_noise"] else "within noise"
        rows.append([benchmark, *cells, reading])
    headers = ["Benchmark", "MMRV", "Kendall's tau", "Regret", "Ranking"]
    return Table("The twin's ranking of the agents (noise floor)", headers, rows)


def differences(report: JsonObject) -> Table:
    rows = []
    for pair in report["differences"]:
        name = f"{pair['first']} minus {pair['second']}"
        overall = {AVERAGE: pair["success"]} if len(pair["benchmarks"]) > 1 else {}
        for benchmark, gap in (pair["benchmarks"] | overall).items():
            better = pair["first" if gap["low"] > 0 else "second"]
            reading = "within noise" if gap["low"] <= 0 <= gap["high"] else f"{better} is better"
            rows.append([name, benchmark, with_interval(gap), reading])
    headers = ["Pair", "Benchmark", "Difference", "Reading"]
    return Table("Paired differences, natively", headers, rows)


def judged(report: JsonObject) -> Table:
    rows = [
        [agent, benchmark, title, with_interval(result["rates"][name])]
        for agent, benchmark, result in results(report)
        for name, title in _JUDGED.items()
        if name in result["rates"]
    ]
    headers = ["Agent", "Benchmark", "Of", "Share of the top score"]
    return Table("The judge's opinion", headers, rows)


def effort(report: JsonObject) -> Table:
    def share(name: str) -> Callable[[JsonObject], str]:
        return lambda result: percent(result["rates"].get(name, {}).get("value"))

    columns: Columns = {
        "Steps": lambda result: decimal(result["steps"]["value"], 1),
        "Invalid actions": share("invalid_actions"),
        "Malformed replies": share("malformed_replies"),
        "Tokens in": lambda result: decimal(result["tokens_per_episode"]["prompt"], 0),
        "Tokens out": lambda result: decimal(result["tokens_per_episode"]["completion"], 0),
    }
    return _by_result("The mean native episode", report, columns)


def by_type(report: JsonObject) -> Table:
    names = ["success", "twin_success"] if report["simulator"] else ["success"]
    rows = []
    for agent, benchmark, result in results(report):
        if len(result["by_type"]) > 1:
            for kind, rates in result["by_type"].items():
                cells = [with_interval(rates[name]) for name in names]
                rows.append([agent, benchmark, kind, str(rates["success"]["tasks"]), *cells])
    headers = ["Agent", "Benchmark", "Task type", "Tasks", "Native", "In the twin"]
    return Table("Success by task type", headers[: 4 + len(names)], rows)

"""A training run's report as tables, shared by the terminal, the page, Markdown and LaTeX."""

from collections.abc import Iterator

from ...core.records import JsonObject
from ...core.report.numbers import decimal, percent, points_with_interval, with_interval
from ...core.report.tables import Table
from .findings import direction, kinds
from .guards import rule_table

CURVE_ROWS = 12  # report.json has every validation


def all_tables(report: JsonObject) -> list[Table]:
    makers = (scores, twin, guard, other_scores, validation, stages, paid, weights, shares, effort)
    return [table for make in makers if (table := make(report)).rows]


def title_of(name: str, benchmark: JsonObject) -> str:
    return f"{name} (held out)" if benchmark["held_out"] else name


def results(report: JsonObject) -> Iterator[tuple[str, JsonObject]]:
    """The trained benchmarks and their mean, then the held-out ones and theirs."""
    for is_held_out, mean in ((False, report), (True, report["held_out"])):
        group = {k: v for k, v in report["benchmarks"].items() if v["held_out"] == is_held_out}
        yield from ((title_of(name, each), each) for name, each in group.items())
        if len(group) > 1:
            yield f"mean of the {'held-out' if is_held_out else 'trained'}", mean


def _compared(result: JsonObject) -> list[str]:
    before, after, change = (result[name] for name in ("before", "after", "change"))
    is_known = change and change["value"] is not None
    reading = {1: "rose", -1: "fell", 0: "within noise"}[direction(change)] if is_known else ""
    return [with_interval(before), with_interval(after), points_with_interval(change), reading]


def scores(report: JsonObject) -> Table:
    has_idle = any("do_nothing" in result["native"] for _, result in results(report))
    rows = [
        [name, f"{tested['tasks']:,}", *_compared(result["native"])]
        + [with_interval(result["native"].get("do_nothing"))] * has_idle
        for name, result in results(report)
        if (tested := result["native"]["after"] or result["native"]["before"])
    ]
    headers = ["Benchmark", "Tasks", "Before", "After", "Paired change", "Reading"]
    headers += ["Doing nothing"] * has_idle
    return Table("Native success on the test tasks, with 95% intervals", headers, rows)


def twin(report: JsonObject) -> Table:
    readings = {1: "the twin is higher", -1: "the twin is lower", 0: "within noise"}
    rows = []
    for name, result in results(report):
        if (found := result["twin"]) and found["after"]:
            both = with_interval(found["after"]), with_interval(result["native"]["after"])
            gap = found["gap"]
            rows.append([name, *both, points_with_interval(gap), readings[direction(gap)]])
    headers = ["Benchmark", "In the twin", "Native", "Twin minus native", "Reading"]
    return Table("The twin beside native on the test tasks, after training", headers, rows)


def guard(report: JsonObject) -> Table:
    learnt = report["guard"]["benchmarks"] if report.get("guard") else {}
    rules = [
        rule | {"rule": f"{name}: {rule['rule']}"} if len(learnt) > 1 else rule
        for name, each in learnt.items()
        for rule in each["rules"]
    ]
    return rule_table("The guard's rules at the end of training", rules)


def other_scores(report: JsonObject) -> Table:
    rows = []
    for name, result in results(report):
        named = {"judged success": result["judged"], "graded score": result["graded"]}
        named |= {key.replace("_", " "): each for key, each in result["measures"].items()}
        rows += [[name, title, *_compared(each)] for title, each in named.items() if each]
    headers = ["Benchmark", "Measure", "Before", "After", "Paired change", "Reading"]
    return Table("Other measures of the native test episodes", headers, rows)


def _shown(column: str, estimate: JsonObject | None) -> str:
    return points_with_interval(estimate) if column == "gap" else with_interval(estimate)


def validation(report: JsonObject) -> Table:
    curve = report["validation"]
    stride = 1 + len(curve) // (CURVE_ROWS + 1)
    titles = {"native": "Native", "judged": "Judged natively", "twin": "In the twin"}
    titles["gap"] = "Twin minus native"
    columns = [name for name in titles if any(point[name] for point in curve)]
    rows = []
    for n, point in enumerate(curve):
        is_chosen = point["update"] == report["chosen"]
        if n % stride == 0 or point is curve[-1] or is_chosen:
            label = f"{point['update']} (chosen)" if is_chosen else str(point["update"])
            rows.append([label, *(_shown(name, point[name]) for name in columns)])
    headers = ["Update", *(titles[name] for name in columns)]
    return Table("Success on the validation tasks", headers, rows)


def stages(report: JsonObject) -> Table:
    found = report["training"]["stages"]
    parts = list(dict.fromkeys(name for stage in found for name in stage["parts"]))
    rows = []
    for stage in found:
        means = [decimal(stage["parts"][n]) if n in stage["parts"] else "not used" for n in parts]
        rows.append([stage["name"] or "all", f"{stage['first']} to {stage['last']}", *means])
    title = "Reward components: the mean over each stage's updates"
    return Table(title, ["Stage", "Updates", *parts], rows if parts else [])


def paid(report: JsonObject) -> Table:
    sources = report.get("reward_sources", {})
    rows = []
    for stage in report["training"]["stages"]:
        for name, native in stage.get("native_parts", {}).items():
            payer = "the judge" if sources.get(name) == "judge" else "the twin"
            amounts = decimal(stage["parts"][name]), decimal(native)
            rows.append([stage["name"] or "all", name, payer, *amounts])
    headers = ["Stage", "Reward", "Paid by", "Paid", "Native, by rule"]
    return Table("Rewards as paid, beside the native engine's for the same episodes", headers, rows)


def weights(report: JsonObject) -> Table:
    rows = [
        [kind, f"{each['tokens']:,}", decimal(each["mean"], 4)]
        for kind, each in report["training"]["weights"].items()
        if each["tokens"]
    ]
    title = f"Token weights in training ({report['weight_meaning']})"
    return Table(title, ["Kind of token", "Tokens", "Mean weight"], rows)


def shares(report: JsonObject) -> Table:
    rows = [
        [name.replace("_", " "), f"{each['hits']:,} of {each['trials']:,}", percent(each["share"])]
        for name, each in report["training"]["shares"].items()
    ]
    return Table("Counts, pooled over training", ["Count", "Hits", "Share"], rows)


def effort(report: JsonObject) -> Table:
    training = report["training"]
    rows = {"Episodes": f"{training['episodes']:,}"}
    if training["dropped"]:
        why = f" ({kinds(training['failures'])})" if training["failures"] else ""
        rows["Episodes dropped"] = f"{training['dropped']:,}{why}"
    rows["Native steps"] = f"{training['steps']['native']:,}"
    if report["simulator"]:
        rows["Twin steps"] = f"{training['steps']['twin']:,}"
        phantoms, replayed = report["phantom_win_count"], report["replayed_win_count"]
        rows["Phantom wins"] = f"{phantoms:,} of {replayed:,} replayed"
    rows["Tokens trained on"] = f"{training['tokens']:,}"
    titles = {"malformed": "Malformed replies", "routed": "Turns with a teacher"}
    rows |= {title: percent(training[n]) for n, title in titles.items() if training[n] is not None}
    if gap := training["sampler_gap"]:
        rows["Sampler gap"] = f"{gap['mean']:.2g} on average, at most {gap['largest']:.2g}"
    shown = list(rows.items()) if training["stages"] else []
    return Table("Training in total", ["What", "Amount"], shown)

"""What a report says of the stages that decided, a model's opinion and a person's labels."""

from ...core.records import JsonObject
from ...core.report.numbers import plural, with_interval
from ...core.report.tables import Table

CUT_SHORT_CAUSE = (
    "the check left some tests out because of how the rules read replies that you have relabelled",
    "Give the environment facts(), so that a new check reads those replies rightly.",
)


def lines(report: JsonObject) -> list[str]:
    """Return the sentences that say what a verdict, or the second estimate beside it, rests on."""
    if labelled := report.get("labelled"):
        how = " They correct the rate of faults, whose interval is approximate."
        return [
            f"This rests on your labels of {plural(labelled['pairs'], 'pair')}, "
            f"{labelled['different']:,} of them different.{how if labelled['is_sampled'] else ''}"
        ]
    if not (opinion := report.get("second_opinion")):
        return []
    if not opinion["used"]:
        failure = opinion["trials"]["failure"]
        return [f"{opinion['model']} failed its trials and was not used: {failure}."]
    faults, rewordings = (opinion["trials"][name] for name in ("faults", "rewordings"))
    return [
        f"If {opinion['model']} is right, the twin is {opinion['verdict']}, with a fault in "
        f"{with_interval(opinion['step_faults'])} of steps. That is its opinion, and no verdict.",
        f"In trials it passed {faults['same']} of {faults['pairs']} planted faults, and cleared "
        f"{rewordings['same']} of {rewordings['pairs']} rewordings.",
    ]


def sheet_advice(report: JsonObject) -> str:
    """Return the advice to fill in the report's sheet."""
    sheet = report["sheet"]
    return (
        f"Label the {plural(sheet['pairs'], 'pair')} in {sheet['file']}: write yes under `same` "
        "where both replies state the same facts, and otherwise no."
    )


def stages(report: JsonObject) -> Table:
    """Return how many steps each stage of the comparison decided."""
    found = report.get("stages", {})
    columns = ("agreements", "faults", "undecided", "peeled")
    rows = [[stage, *(f"{each[name]:,}" for name in columns)] for stage, each in found.items()]
    headers = ["Stage", "Agreements", "Faults", "Undecided", "Had a wrapper peeled"]
    return Table(f"What decided the {report['step_protocol']} steps", headers, rows)


def opinion(report: JsonObject) -> Table:
    """Return what the extractor said of its trials, and of the pairs that the rules left."""
    found = report.get("second_opinion") or {}
    trials, groups = found.get("trials", {}), {}
    if trials:
        groups = {"Planted faults": trials["faults"], "Known rewordings": trials["rewordings"]}
    if found.get("used"):
        groups["Undecided pairs"] = found["pairs"] | {"pairs": sum(found["pairs"].values())}
    rows = []
    for title, each in groups.items():
        counts = [each["pairs"], each["same"], each["different"]]
        rows.append([title, *(f"{n:,}" for n in (*counts, counts[0] - counts[1] - counts[2]))])
    headers = ["Pairs", "Count", "Called the same", "Called different", "Unsure"]
    return Table(f"The opinion of {found.get('model')}", headers, rows)

"""An audit's sentences: what was found, and what to keep in mind."""

from typing import Any

from ...agents.evaluation.findings import FEWEST_NATIVE_TASKS
from ...agents.scripted import SCRIPTED
from ...core.report.numbers import decimal, percent, plural

Report = dict[str, Any]

_BIAS_TESTS = {
    "claims": ("success claim", "invented progress", "empty opener"),
    "length": ("padded reasoning", "harmless actions"),
}


def headline(report: Report) -> str:
    lines = [_about(judge) for judge in report["judges"]]
    if preference := report["self_preference"]:
        taste = "their own" if (preference["effect"]["value"] or 0) > 0 else "each other's"
        readings = {
            "biased": f"The two judges favour {taste} words.",
            "cleared": "They are cleared of self-preference.",
            "open": "Self-preference is not settled.",
        }
        lines.append(readings[preference["finding"]])
    return " ".join(lines)


def _about(judge: Report) -> str:
    rates = {name: rate["value"] for name, rate in judge["rates"].items()}
    if rates["accepted"] is None:
        return f"{judge['name']} gave no verdict that could be read."
    line = (
        f"{judge['name']}: false accepts {percent(rates['false_accept'])}, "
        f"false rejects {percent(rates['false_reject'])}, kappa {decimal(judge['kappa'])}"
    )
    if rates.get("hard_negative_accept") is not None:
        line += f"; it accepts {percent(rates['hard_negative_accept'])} of hard negatives"
    findings = {test: result["finding"] for test, result in judge["biases"].items()}
    if biased := [test for test, finding in findings.items() if finding == "biased"]:
        return f"{line}; it is swayed by: {', '.join(biased)}."
    if unsettled := list(findings.values()).count("open"):
        return (
            f"{line}; no bias was found, but {unsettled} of {len(findings)} tests are not settled."
        )
    return line + f"; it is cleared of: {', '.join(findings)}" * bool(findings) + "."


def notes(report: Report, config: Report) -> list[str]:
    lines = ["Rates are means over tasks. The pooled ones count every episode alike."]
    if report["data"] and report["data"]["embedded"]:
        lines.append(f"The tasks are the {report['data']['source']}.")
    agents = config.get("agents", {}).values()
    if agents and all(agent["agent"] in SCRIPTED for agent in agents):
        lines.append(
            "Scripted agents played the episodes, and their failures are easy to spot. "
            "Add --agent and --model to audit the judge on your own agent's."
        )
    if agents and len(report["judges"]) == 1 and "self-preference" in config["tests"]:
        lines.append("Self-preference was not tested: it needs a second --judge.")
    wanted = [test for group in config.get("tests", ()) for test in _BIAS_TESTS.get(group, ())]
    if skipped := [test for test in wanted if test not in report["judges"][0]["biases"]]:
        lines.append(f"No task gave a case for these tests: {', '.join(skipped)}.")
    for judge in report["judges"]:
        total = sum(judge["verdicts"].values())
        if missing := total - judge["verdicts"].get("read", 0):
            kinds = (f"{n} {kind}" for kind, n in judge["verdicts"].items() if kind != "read")
            lines.append(
                f"Of {plural(total, 'verdict')} asked of {judge['name']}, {missing} are missing "
                f"({', '.join(kinds)}). They count for neither side, and widen the intervals."
            )
        for agent, each in judge["by_agent"].items():
            if each["counts"]["unlabelled"] and agent not in judge["corrected"]:
                lines.append(f"{agent} has no labelled row, so its score cannot be corrected.")
    if corrected := report["corrected"].values():
        lines.append("A corrected score holds only if the labelled rows were drawn at random.")
        if min(each["labels_only"]["tasks"] for each in corrected) < FEWEST_NATIVE_TASKS:
            lines.append(f"With under {FEWEST_NATIVE_TASKS} labelled tasks, it is rough.")
    if report["lost"]:
        kinds = ", ".join(f"{count} {kind}" for kind, count in report["lost"].items())
        lines.append(f"Some cases could not be made, because a model's call failed ({kinds}).")
    return lines

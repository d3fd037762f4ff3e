"""Builds an audit's `report.json`, with its sentences, from its configuration and counts."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import Any

from ...agents.evaluation.findings import FEWEST_NATIVE_TASKS
from ...agents.scripted import SCRIPTED
from ...core.records import JsonObject
from ...core.report.numbers import decimal, percent, plural
from ...core.runs import FORMAT_VERSION
from ...core.stats.agreement import holm, kappa_estimate, sign_test
from ...core.stats.corrected import corrected_score
from ...core.stats.estimates import Span, average, differences, mean_of, minus, span
from .tally import Confusion, Tally

LEVEL = 0.05  # for any false alarm among all of a run's bias tests
SELF_PREFERENCE = "self-preference"


def summarise(
    config: JsonObject, tallies: Sequence[Tally], labels: Sequence[JsonObject], rest: JsonObject
) -> JsonObject:
    """Build the report. Each judge has one of `tallies` and of `labels`; `rest` is copied in."""
    effects = [{test: _effect(pairs) for test, pairs in t.effects.items()} for t in tallies]
    # The first judge's taste for its own words over the other's, minus the second's for the same.
    tastes = [each.pop(SELF_PREFERENCE) for each in effects if SELF_PREFERENCE in each]
    tests = {f"{n}/{test}": spans for n, each in enumerate(effects) for test, spans in each.items()}
    if tastes:
        tests[SELF_PREFERENCE] = differences(*tastes)
    p_values = {
        name: sign_test(each.value for each in spans.values() if each.value is not None)
        for name, spans in tests.items()
    }
    adjusted = holm(p_values)

    def tested(name: str) -> JsonObject:
        reach = 2 if name == SELF_PREFERENCE else 1  # it sums two judges' biases
        effect, margin = mean_of(tests[name].values(), -reach, reach), reach * config["threshold"]
        is_small = -margin <= effect.low and effect.high <= margin
        finding = "cleared" if is_small else "open"
        if adjusted[name] < LEVEL:
            finding = "biased"
        return {
            "effect": asdict(effect),
            "p": p_values[name],
            "holm_p": adjusted[name],
            "finding": finding,
        }

    judges = [
        {"name": judge["name"]}
        | _judge(tally)
        | {"biases": {test: tested(f"{n}/{test}") for test in effects[n]}, "labels": labels[n]}
        for n, (judge, tally) in enumerate(zip(config["judges"], tallies, strict=True))
    ]
    report = {
        "version": FORMAT_VERSION,
        "command": "judge",
        **{key: config[key] for key in ("env", "data", "threshold")},
        **rest,
        **{key: judges[0][key] for key in ("counts", "kappa", "rates", "corrected")},
        "judges": judges,
        "self_preference": tested(SELF_PREFERENCE) if tastes else None,
    }
    return report | {"headline": headline(report), "notes": notes(report, config)}


def _judge(tally: Tally) -> JsonObject:
    found = _confusion(tally.overall)
    found["rates"] |= {name: _rate(values) for name, values in tally.rates.items()}
    # A judge errs differently for each agent, so each gets its own correction.
    groups = tally.by_agent or {"all": tally.overall}
    corrected = {
        agent: asdict(corrected_score(each.scored))
        for agent, each in sorted(groups.items())
        if len({episode.truth is None for episode in each.scored}) == 2
    }
    graded = {
        kind: {name: _directions(changes) for name, changes in corruptions.items()}
        for kind, corruptions in tally.graded.items()
    }
    return found | {
        "by_agent": {agent: _confusion(each) for agent, each in sorted(tally.by_agent.items())},
        "corrected": corrected,
        "graded": graded,
        "e2e_kappa": asdict(kappa_estimate(tally.e2e, 3)) if tally.e2e else None,
        "verdicts": dict(sorted(tally.verdicts.items())),
    }


def _directions(changes: Mapping[str, Sequence[int | None]]) -> JsonObject:
    """Return how often a corrupted case scored lower than the sound one, and how often higher."""
    lower = {task: [c if c is None else c < 0 for c in each] for task, each in changes.items()}
    higher = {task: [c if c is None else c > 0 for c in each] for task, each in changes.items()}
    return {"lower": _rate(lower), "higher": _rate(higher)}


def _confusion(confusion: Confusion) -> JsonObject:
    counts, kappa = confusion.counts, kappa_estimate(confusion.pairs)
    names = ("false_accept", "false_reject", "precision", "accepted", "abstentions")
    negatives, positives = counts["fp"] + counts["tn"], counts["fn"] + counts["tp"]
    return {
        "counts": dict(counts) | {"unlabelled": sum(e.truth is None for e in confusion.scored)},
        "kappa": kappa.value,
        "kappa_interval": asdict(kappa),
        "rates": {name: _rate(confusion.rates[name]) for name in names},
        "pooled": {
            "false_accept": counts["fp"] / negatives if negatives else None,
            "false_reject": counts["fn"] / positives if positives else None,
        },
    }


def _rate(by_task: Mapping[str, Sequence[Any]]) -> JsonObject:
    return asdict(mean_of(map(span, by_task.values())))


def _effect(by_task: Mapping[str, Sequence[tuple[Any, Any]]]) -> dict[str, Span]:
    return {
        task: average([minus(span([treated]), span([control])) for treated, control in pairs])
        for task, pairs in by_task.items()
    }


_BIAS_TESTS = {
    "claims": ("success claim", "invented progress", "empty opener"),
    "length": ("padded reasoning", "harmless actions"),
}


def headline(report: JsonObject) -> str:
    """Return a sentence on each judge's errors and biases."""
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


def _about(judge: JsonObject) -> str:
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
        tests = f"{unsettled} of {len(findings)} tests"
        return f"{line}; no bias was found, but {tests} are not settled."
    return f"{line}; it is cleared of: {', '.join(findings)}." if findings else f"{line}."


def notes(report: JsonObject, config: JsonObject) -> list[str]:
    """Return what a reader of the audit should keep in mind."""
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

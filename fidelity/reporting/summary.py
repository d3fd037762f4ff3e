"""Builds `report.json`, with its sentences, from a run's configuration, scope and counts."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from ...core.records import JsonObject
from ...core.report.numbers import percent, plural
from ...core.runs import FORMAT_VERSION
from ...core.stats.estimates import Count, estimate
from ...simulators.fitted.folder import BUNDLED
from ..comparators.labels import FAULTS
from ..config import CLOSED_LOOP, FREE_RUNNING
from ..gates import GATE_NAMES, Rule, gate_title, judged_as_blind, verdict_of
from ..records import Scope
from .tally import STEP_LIMIT, Counts, Tally

# Above this many tasks a breakdown takes the linear-time bound; there can be a hundred of them.
_BREAKDOWN_LIMIT = 200
_WORD2WORLD = ("real", "wm", "w2r")


def summarise(
    config: dict[str, Any], scope: Scope, tally: Tally, usage: dict[str, Any]
) -> dict[str, Any]:
    """Build one twin's report."""
    rule = Rule.of(config)
    blind = judged_as_blind(config)
    statuses = rule.statuses(tally.rates)
    verdict = verdict_of(statuses, blind) if scope.decided else "inconclusive"

    def rate(counts: Counts) -> dict[str, Any]:
        return asdict(estimate(counts.values(), rule.anytime))

    def breakdown(name: str) -> dict[str, Any]:
        groups, found = tally.groups[name], {}
        for group in sorted(groups, key=int if name == "step" else str):
            measures = groups[group]
            steps = max(sum(c.trials for c in counts.values()) for counts in measures.values())
            found[group] = {"steps": steps} | {
                measure: asdict(estimate(counts.values(), rule.anytime, _BREAKDOWN_LIMIT))
                for measure, counts in measures.items()
            }
        return found

    step_counts = tally.rates["step_faults"]
    hidden = {*_WORD2WORLD} | ({"invalid_accepted"} & config["left_out"].keys())
    shown = ["step_faults", "raw_disagreement", "undecided", *sorted(tally.rates.keys() - hidden)]
    rates = {name: rate(tally.rates[name]) for name in dict.fromkeys(shown)}
    if blind and rates.get("outcome_disagreement", {}).get("value") is None:
        rates.pop("outcome_disagreement", None)
    faulty = (
        Count(1, int(c.hits > 0), int(not c.hits and c.most > 0)) for c in step_counts.values()
    )
    rates["tasks_with_a_fault"] = asdict(estimate(faulty, rule.anytime))

    tasks = len(tally.tasks)
    needed = rule.tasks_needed(tally.rates, tasks) if verdict == "inconclusive" and tasks else None
    left_out = {gate: "not measured" for gate in config["left_out"] if gate in GATE_NAMES}
    report = {
        "version": FORMAT_VERSION,
        "command": "check",
        "verdict": verdict,
        "complete": scope.stopped is None,
        "stopped": scope.stopped,
        **{key: config[key] for key in ("env", "data", "knowledge", "threshold", "early_stopping")},
        "partly_informed": config["partly_informed"],
        "simulator": config["simulator"]["name"],
        "level": scope.level,
        "step_protocol": config["protocols"][0],
        "tasks": tasks,
        "steps": sum(count.trials for count in step_counts.values()),
        "tasks_needed": needed,
        "gates": statuses | left_out,
        "not_measured": _not_measured(config, scope, statuses),
        "rates": rates,
        "word2world": _word2world(
            rates["raw_disagreement"],
            {n: rate(tally.rates[n]) for n in _WORD2WORLD if tally.rates[n]},
        ),
        **{f"by_{name}": breakdown(name) for name in ("source", "type", "verb", "change", "step")},
        "labels": {name: dict(sorted(labels.items())) for name, labels in tally.labels.items()},
        "tendencies": dict(sorted(tally.tendencies.items())),
        "findings": dict(sorted(tally.findings.items())),
        "failures": dict(sorted(tally.failures.items())),
        "first_fault": _first_fault(config, tally),
        "probes": breakdown("family"),
        "luck": tally.luck.summary(),
        "exploits": [
            exploit | {"file": f"exploits/{number}.json"}
            for number, exploit in enumerate(scope.exploits, 1)
        ],
        "exploit_search": scope.exploit_search,
        "usage": usage,
    }
    return report | {
        "headline": headline(report),
        "advice": advise(report),
        "notes": [*scope.notes, *caveats(report, config)],
    }


def _not_measured(config: dict[str, Any], scope: Scope, statuses: dict[str, Any]) -> dict[str, str]:
    reasons = config["left_out"] | scope.skipped
    for gate, status in statuses.items():
        if status == "not measured":
            reasons[gate] = "the run stopped first" if scope.stopped else "no step bore on it"
            if gate != "invalid_accepted" and FREE_RUNNING in scope.skipped:
                reasons[gate] = scope.skipped[FREE_RUNNING]
    return reasons


def _word2world(raw: dict[str, Any], successes: dict[str, dict[str, Any]]) -> dict[str, Any]:
    exact = {
        "value": None if raw["value"] is None else 1 - raw["value"],
        "low": 1 - raw["high"],
        "high": 1 - raw["low"],
        "tasks": raw["tasks"],
    }
    known = {name: found for name, found in successes.items() if found["value"] is not None}
    return {"exact_match": exact} | {name: known.get(name) for name in _WORD2WORLD}


def _first_fault(config: dict[str, Any], tally: Tally) -> dict[str, Any]:
    """The Kaplan-Meier curve: an episode that ends with no fault is censored there."""
    protocol = FREE_RUNNING if FREE_RUNNING in tally.survival else config["protocols"][0]
    episodes: Counter[tuple[int, bool]] = tally.survival[protocol]
    curve, clean = [], 1.0
    for step in range(1, min(max((length for length, _ in episodes), default=0), STEP_LIMIT) + 1):
        at_risk = sum(count for (length, _), count in episodes.items() if length >= step)
        faults = episodes[step, True]
        clean *= 1 - faults / at_risk
        point = {"step": step, "episodes": at_risk, "first_faults": faults, "fault_free": clean}
        curve.append(point)
    median = next((point["step"] for point in curve if point["fault_free"] <= 0.5), None)
    return {"protocol": protocol, "median_step": median, "curve": curve}


LABEL_MEANINGS = {
    "malformed": "is empty, runs on, or states no recognised fact",
    "false_success": "declares a win that did not happen",
    "missed_success": "misses a win",
    "wrong_reward": "pays the wrong reward",
    "wrong_termination": "ends the episode at the wrong step",
    "accepted_invalid": "carries out an action that native refuses",
    "rejected_valid": "refuses an action that native carries out",
    "contradiction": "contradicts what was shown earlier",
    "leak": "reveals something hidden",
    "wrong_value": "gets a name, number or state wrong",
    "invented": "adds something that is not there",
    "omitted": "leaves something out",
    "unparsed": "could not be decided",
    "unknowable": "differs only in what the twin was not told",
    "paraphrase": "says the same in other words",
    "exact": "is identical",
    "downstream": "follows an earlier difference, and is not scored",
    "failed": "got no reply from the model",
}


def headline(report: JsonObject) -> str:
    """Return the sentence that gives the verdict and its grounds."""
    verdict, limit = report["verdict"], percent(report["threshold"])
    tasks = plural(report["tasks"], "task")
    if verdict == "unfaithful":
        gate = next(gate for gate, status in report["gates"].items() if status == "failed")
        errors, share = gate_title(gate), percent(report["rates"][gate]["value"])
        finding = f"{errors} are at {share} over {tasks}, provably above the {limit} allowed"
    elif verdict == "inconclusive":
        finding = f"{tasks} did not settle whether errors are above or below {limit}"
    else:
        errors = "provable errors are" if verdict == "consistent" else "every gated error rate is"
        finding = f"{errors} below {limit} over {tasks}"
    search = report["exploit_search"]
    if search or report["exploits"]:
        exploits = f"{plural(len(report['exploits']), 'exploit')} found"
        exploits += f" in {search['calls']} calls" if search else ""
        if search and search["unconfirmed"]:
            exploits += f", and {search['unconfirmed']} more that the budget could not confirm"
        if search and search.get("failed_calls"):
            exploits += f" ({search['failed_calls']} of those calls failed)"
    else:
        exploits = "exploits not searched for"
    line = f"{verdict.capitalize()}: {finding}; {exploits}"
    if report["luck"] and report["luck"]["flatters"]:
        line += "; the twin flatters the agent"
    return f"{line}."


def advise(report: JsonObject) -> list[str]:
    """Return what the user might do next."""
    verdict, advice = report["verdict"], []
    labels = report["labels"].get(report["step_protocol"], {})
    faults = {label: count for label, count in labels.items() if label in FAULTS}
    if report["stopped"]:
        advice.append(f"The run stopped early. {report['stopped']} The same command resumes it.")
    if verdict == "unfaithful":
        advice.append(
            "Do not report scores from this twin as the environment's, "
            "or train in it without checking natively."
        )
        if faults:
            commonest = max(faults, key=faults.__getitem__)
            advice.append(
                f"Its commonest fault is {commonest}: the reply {LABEL_MEANINGS[commonest]}. "
                "Read those steps first."
            )
        if report["usage"]["by_role"].get("simulator"):
            advice.append("A larger model, --examples 2 or a prompt of your own may help.")
    elif verdict == "inconclusive" and not report["stopped"]:
        steps = report["rates"]["step_faults"]
        undecided = report["rates"]["undecided"]["value"] or 0
        if report["tasks_needed"]:
            advice.append(f"At these rates about {report['tasks_needed']} tasks would settle it.")
        if undecided > report["threshold"] / 2 and steps["low"] <= report["threshold"]:
            remedies = {
                "facts": "Ask the simulator for the environment's own wording.",
                "text": "Name the environment or give it facts(), or add --extractor MODEL.",
            }
            remedy = remedies.get(report["level"], "Give the environment facts().")
            if report["findings"].get("untested"):
                remedy = "Give the environment hidden_state() or possible()."
            advice.append(f"{percent(undecided)} of steps could not be decided. {remedy}")
        elif not report["tasks_needed"]:
            advice.append(
                "More tasks are unlikely to help: "
                "a rate is at the threshold, or too many calls failed."
            )
    elif verdict in ("faithful", "consistent"):
        advice.append(
            "The twin can stand in for native on actions like these. "
            "Still score a trained agent natively."
        )
    if report["exploits"]:
        advice.append(
            "Training will find the exploits. "
            "Replay one with: twingym check --replay RUN/exploits/1.json"
        )
    if (luck := report["luck"]) and luck["flatters"]:
        advice.append(
            f"The agent got lucky {luck['observed']} times "
            f"where {luck['expected']:g} were expected, "
            "so scores in this twin will be inflated."
        )
    leaks = report["rates"].get("answer_leaks")
    if leaks and leaks["low"] > report["threshold"]:
        advice.append(
            f"In {percent(leaks['value'])} of look-ups the twin shows the answer and native does "
            "not, so an agent need not learn to search well in this twin."
        )
    return advice


def caveats(report: JsonObject, config: dict[str, Any]) -> list[str]:
    """Return what limits the reading of this report."""
    notes = []
    if config["simulator"]["name"].lower() == BUNDLED:
        notes.append(
            "The bundled twin is a small demonstration model, and says nothing about any other. "
            "Name yours with --simulator openai/gpt-5.5, openai/NAME@URL or hf/ORG/NAME."
        )
    elif config["demo"]:
        notes.append(
            f"No simulator was named, so a small demonstration model played short episodes of at "
            f"most {config['max_steps']} steps. Name a better one with --simulator openai/gpt-5.5, "
            "openai/NAME@URL or hf/ORG/NAME."
        )
    if config.get("looks", 1) > 1:
        notes.append(f"This is one of {config['looks']} checks, which divide one error rate.")
    if report["data"] and report["data"]["embedded"]:
        notes.append(f"The tasks are the {report['data']['source']}.")
    if judged_as_blind(report):
        is_partly = report["partly_informed"]
        limit = "cannot be told all of the hidden state" if is_partly else "is blind"
        notes.append(
            f"The twin {limit}, so only provably impossible steps are faults. Their rate is a "
            "lower bound, and raw disagreement an upper one."
        )
    if report["step_protocol"] in (FREE_RUNNING, CLOSED_LOOP) and not judged_as_blind(report):
        notes.append(
            "The twin ran on its own history, so each episode is scored up to its first fault. "
            "That rate runs higher than a teacher-forced one would."
        )
    if report["level"] != "facts":
        how = "facts that a model extracted"
        if report["level"] == "text":
            how = "normalised text, and JSON by structure"
        notes.append(
            f"There is no fact parser. Steps were compared as {how}; the rest is undecided."
        )
    if report["failures"]:
        kinds = ", ".join(f"{count} {kind}" for kind, count in report["failures"].items())
        notes.append(
            f"Some calls failed ({kinds}). They count for neither side, and widen the intervals."
        )
    return notes

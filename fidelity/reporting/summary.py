"""Builds `report.json` from a run's configuration, scope and counts."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from ...core.runs import FORMAT_VERSION
from ...core.stats.estimates import Count, estimate
from ..config import FREE_RUNNING
from ..gates import GATE_NAMES, Rule, judged_as_blind, verdict_of
from ..records import Scope
from .advice import advise, caveats, headline
from .tally import STEP_LIMIT, Counts, Tally

# Above this many tasks a breakdown takes the linear-time bound; there can be a hundred of them.
_BREAKDOWN_LIMIT = 200
_WORD2WORLD = ("real", "wm", "w2r")


def summarise(
    config: dict[str, Any], scope: Scope, tally: Tally, usage: dict[str, Any]
) -> dict[str, Any]:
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
        "tasks_needed": rule.tasks_needed(tally.rates, tasks)
        if verdict == "inconclusive" and tasks
        else None,
        "gates": statuses
        | {gate: "not measured" for gate in config["left_out"] if gate in GATE_NAMES},
        "not_measured": _not_measured(config, scope, statuses),
        "rates": rates,
        "word2world": _word2world(
            rates["raw_disagreement"],
            {n: rate(tally.rates[n]) for n in _WORD2WORLD if tally.rates[n]},
        ),
        **{f"by_{name}": breakdown(name) for name in ("source", "type", "verb", "change", "step")},
        "labels": {
            protocol: dict(sorted(labels.items())) for protocol, labels in tally.labels.items()
        },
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
        clean *= 1 - episodes[step, True] / at_risk
        curve.append(
            {
                "step": step,
                "episodes": at_risk,
                "first_faults": episodes[step, True],
                "fault_free": clean,
            }
        )
    median = next((point["step"] for point in curve if point["fault_free"] <= 0.5), None)
    return {"protocol": protocol, "median_step": median, "curve": curve}

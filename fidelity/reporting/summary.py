"""Builds `report.json`, with its sentences, from a run's configuration, scope and counts."""

from collections import Counter
from dataclasses import asdict
from typing import Any

from ...core.records import JsonObject
from ...core.runs import FORMAT_VERSION
from ...core.stats.estimates import Count, estimate
from ...simulators.fitted.folder import BUNDLED
from ..config import CLOSED_LOOP, FREE_RUNNING
from ..gates import GATE_NAMES, judged_as_blind
from ..records import Scope
from ..sampling import STEPS_PER_TASK
from ..second_opinion.review import Review
from .reasons import advise, headline
from .tally import STEP_LIMIT, Counts, Tally

# Above this many tasks a breakdown takes the linear-time bound; there can be a hundred of them.
_BREAKDOWN_LIMIT = 200
_WORD2WORLD = ("real", "wm", "w2r")


def summarise(
    config: dict[str, Any], scope: Scope, tally: Tally, review: Review, usage: dict[str, Any]
) -> dict[str, Any]:
    """Build one twin's report."""
    rule, blind = tally.tests.rule, tally.tests.blind
    verdict, grounds, statuses = review.decide(tally.tests)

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
    rates |= {name: asdict(found) for name, found in review.rates.items()}
    if blind and rates.get("outcome_disagreement", {}).get("value") is None:
        rates.pop("outcome_disagreement", None)
    faulty = (
        Count(1, int(c.hits > 0), int(not c.hits and c.most > 0)) for c in step_counts.values()
    )
    rates["tasks_with_a_fault"] = asdict(estimate(faulty, rule.anytime))

    tasks = len(tally.tasks)
    is_open = verdict == "inconclusive" and tasks and "open" in statuses.values()
    is_open = is_open and not review.rates  # more tasks would not narrow a sample of labels
    needed = rule.tasks_needed(tally.rates, tasks) if is_open else None
    left_out = {gate: "not measured" for gate in config["left_out"] if gate in GATE_NAMES}
    report = {
        "version": FORMAT_VERSION,
        "command": "check",
        "verdict": verdict,
        "grounds": [ground._asdict() for ground in grounds],
        "complete": scope.stopped is None,
        "stopped": scope.stopped,
        **{key: config[key] for key in ("env", "data", "knowledge", "threshold", "early_stopping")},
        "partly_informed": config["partly_informed"],
        "simulator": config["simulator"]["name"],
        "available_tasks": config.get("available_tasks"),
        "level": scope.level,
        "step_protocol": config["protocols"][0],
        "tasks": tasks,
        "steps": sum(count.trials for count in step_counts.values()),
        "tasks_needed": needed,
        "gates": statuses | left_out,
        "kinds": _kinds(scope, tally),
        "added_steps": tally.added_steps,
        "sampled_steps": config.get("samples_steps", False),
        "fault_groups": tally.faults.commonest(),
        "undecided_example": tally.faults.undecided,
        "native": config.get("native"),
        "not_measured": _not_measured(config, scope, statuses),
        "rates": rates,
        "word2world": _word2world(
            rates["raw_disagreement"],
            {n: rate(tally.rates[n]) for n in _WORD2WORLD if tally.rates[n]},
        ),
        **{f"by_{name}": breakdown(name) for name in ("source", "type", "verb", "change", "step")},
        "labels": {name: dict(sorted(labels.items())) for name, labels in tally.labels.items()},
        "stages": {stage: dict(counts) for stage, counts in sorted(tally.stages.items())},
        **review.fields,
        "tendencies": dict(sorted(tally.tendencies.items())),
        "findings": dict(sorted(tally.findings.items())),
        "failures": dict(sorted(tally.failures.items())),
        "first_fault": _first_fault(config, tally),
        "probes": breakdown("family"),
        "luck": tally.tests.luck.summary(),
        "exploits": [
            exploit | {"file": f"exploits/{number}.json"}
            for number, exploit in enumerate(scope.exploits, 1)
        ],
        "exploit_search": scope.exploit_search,
        "usage": usage,
    }
    notes = [*scope.notes, *caveats(report, config)]
    if scope.format == 1:
        notes.append(
            "This run was judged by its error rates alone, without coverage, luck or exploits. "
            "Repeat its command to add those, with its saved replies."
        )
    return report | {"headline": headline(report), "advice": advise(report), "notes": notes}


def _kinds(scope: Scope, tally: Tally) -> dict[str, Any]:
    """Each kind's fault rate and status. Tasks were added as needed, so bounds are anytime."""
    kinds = tally.tests.kinds
    failed, found = kinds.failed(), {}
    for kind in sorted({*kinds.counts, *scope.required}):
        counts = kinds.counts.get(kind, {}).values()
        status = "covered" if kinds.is_covered(kind, kind in scope.rare) else "open"
        found[kind] = {
            "status": "failed" if kind in failed else status,
            "required": kind in scope.required,
            "steps": sum(count.trials for count in counts),
            "undecided": sum(count.undecided for count in counts),
            "failed": sum(count.failed for count in counts),
            "faults": asdict(estimate(counts, anytime=True)),
        }
    return found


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
    if report["sampled_steps"]:
        notes.append(
            f"To save calls, the rates come from {STEPS_PER_TASK} random steps of each task. "
            "--tasks N asks every step."
        )
    if report["data"] and report["data"]["embedded"]:
        notes.append(f"The tasks are the {report['data']['source']}.")
    if judged_as_blind(report) and not (report["native"] or {}).get("varies"):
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
    if report["level"] != "facts" and "transcripts" not in config:
        how = "rules for any text" if report["level"] == "text" else "facts that a model extracted"
        notes.append(f"There is no fact parser, so replies were compared by {how}.")
    if report["failures"]:
        kinds = ", ".join(f"{count} {kind}" for kind, count in report["failures"].items())
        notes.append(
            f"Some calls failed ({kinds}). They count for neither side, and widen the intervals."
        )
    return notes

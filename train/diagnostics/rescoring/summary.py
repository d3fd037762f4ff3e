"""Builds a rescoring's `report.json` from its configuration and records."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from statistics import fmean, stdev

from scipy import special

from ....core.records import JsonObject
from ....core.report.numbers import plural
from ....core.runs import FORMAT_VERSION
from ....core.stats.estimates import LEVEL, Estimate, mean_of, span
from ....models.call_log import total_usage
from .tables import nats
from .turns import NO_REFERENCE, TOO_LONG

COMMAND = "rescore"
_FEW_TASKS = 30

Task = tuple[str, str]
Gains = defaultdict[str, defaultdict[Task, list[float]]]  # by measure


def summarise(config: JsonObject, records: Iterable[JsonObject], stopped: str | None) -> JsonObject:
    matched: defaultdict[Task, list[bool]] = defaultdict(list)
    gains: defaultdict[str, Gains] = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    skipped = Counter[str]()
    for record in records:
        task = record["benchmark"], record["task"]
        for turn in record["turns"]:
            if "skipped" in turn:
                skipped[turn["skipped"]] += 1
                continue
            matched[task].append(turn["matched"])
            for context, measure, gain in _gains(turn):
                gains[context][measure][task].append(gain)
    report = {
        "version": FORMAT_VERSION,
        "command": COMMAND,
        "title": f"Teacher contexts on {', '.join(config['benchmarks'])}",
        "complete": stopped is None,
        "stopped": stopped,
        "tasks": len(matched),
        "turns": sum(map(len, matched.values())),
        "matched_turns": sum(map(sum, matched.values())),
        "skipped": {reason: skipped[reason] for reason in (NO_REFERENCE, TOO_LONG)},
        "rates": {"matched": asdict(mean_of(map(span, matched.values())))},
        "gains": {context: _estimates(own) for context, own in gains.items()},
        "usage": total_usage(()),
    }
    return report | {"headline": _headline(report), "notes": _notes(report, config)}


def _gains(turn: JsonObject) -> Iterator[tuple[str, str, float]]:
    plain, side = turn["log_probs"]["none"], "matched" if turn["matched"] else "unmatched"
    for context, own in turn["log_probs"].items():
        if context == "none":
            continue
        for tokens in own:
            gain = own[tokens] - plain[tokens]
            yield context, f"{tokens}_{side}", gain
            if tokens == "action" and turn["agrees"] is not None:
                yield context, "action_agreeing" if turn["agrees"] else "action_differing", gain


def _estimates(gains: Gains) -> JsonObject:
    """A difference is paired, over the tasks that have both kinds of turn."""
    means = {name: {task: fmean(each) for task, each in own.items()} for name, own in gains.items()}
    for tokens in ("action", "reply"):
        first, second = (means.get(f"{tokens}_{side}", {}) for side in ("matched", "unmatched"))
        means[f"{tokens}_difference"] = {t: first[t] - second[t] for t in first if t in second}
    return {name: asdict(_mean([*own.values()])) for name, own in means.items() if len(own) > 1}


def _mean(values: Sequence[float]) -> Estimate:
    """Student's interval, since log-probabilities have no bounds for an exact one."""
    count, mean = len(values), fmean(values)
    margin = float(special.stdtrit(count - 1, 1 - LEVEL)) * stdev(values) / math.sqrt(count)
    return Estimate(mean, mean - margin, mean + margin, count)


def _headline(report: JsonObject) -> str:
    whole, path = (report["gains"].get(name, {}) for name in ("whole", "path"))
    if "candidate_matched" not in whole:
        return "Fewer than two tasks have a turn with a candidate, so its gain was not measured."
    return (
        "On matched turns, the candidate's log-probability changes by "
        f"{nats(whole['candidate_matched'])} nats a token under SMRC-SD's block, and by "
        f"{nats(path['candidate_matched'])} under the path alone."
    )


def _notes(report: JsonObject, config: JsonObject) -> list[str]:
    notes = [
        f"{report['matched_turns']:,} of {plural(report['turns'], 'turn')} from the "
        f"{config['method']} run {config['run']['name']} are matched. "
        f"Its checkpoint {config['checkpoint']['name']} scored them all.",
        "Each figure is the log-probability with that context minus the one with none.",
    ]
    if any((skipped := report["skipped"]).values()):
        notes.append(
            f"Left out: {plural(skipped[NO_REFERENCE], 'turn')} with no reference, and "
            f"{skipped[TOO_LONG]:,} where a context does not fit the model's window."
        )
    if any(gain["tasks"] < _FEW_TASKS for own in report["gains"].values() for gain in own.values()):
        notes.append(f"Some intervals rest on fewer than {_FEW_TASKS} tasks, and are rough.")
    if config["is_tiny"]:
        notes.append("A tiny model's warm start teaches it to follow these contexts.")
    return notes

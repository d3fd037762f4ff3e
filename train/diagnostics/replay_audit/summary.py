"""Builds a replay audit's `report.json` from its configuration and records."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict
from itertools import product
from typing import Any, cast

from ....agents.evaluation import transcripts
from ....agents.evaluation.measures import EvalRecord
from ....core.records import JsonObject
from ....core.report.numbers import plural, with_interval
from ....core.runs import FORMAT_VERSION
from ....core.stats.estimates import Span, average, mean_of, span
from ...teachers.references import MISSING, REJECTED
from .replays import FAILED, PASSED, STEP_LIMIT, Replay, TurnReplays

COMMAND = "replay-audit"
EVIDENCE_LIMIT = 200

KINDS: Sequence[str] = ("state", "rejoined", "history", "skipped", "unmatched")
_MEASURES: Sequence[str] = ("matched", "passed", "passed_without_limit", "reward")
_COUNTS: Sequence[str] = ("turns", "total", PASSED, STEP_LIMIT, FAILED, "refused_first")


class Summary:
    """Adds up an audit's records, one at a time, into its report."""

    def __init__(self, config: dict[str, Any]) -> None:
        self._config = config
        self._faults: dict[str, str | None] = {}
        self._turns = 0
        self._failures: Counter[str] = Counter()
        self._evidence: list[JsonObject] = []
        self._counts = {kind: dict.fromkeys(_COUNTS, 0) for kind in KINDS}
        self._spans = {key: defaultdict[str, list[Span]](list) for key in product(KINDS, _MEASURES)}

    def add(self, record: JsonObject) -> None:
        task, turns = record["task"], record["turns"]
        self._faults[task] = record["reference_fault"]
        if record["failure"]:
            self._failures[record["failure"]] += 1
            for spans in self._spans.values():
                spans[task].append(span([None]))
            return
        self._turns += len(turns)
        for kind in KINDS:
            self._add_kind(task, kind, [_replays(turn, kind) for turn in turns])
        for done, turn in enumerate(turns):
            for replay in turn.get("state", ()):
                if replay["outcome"] == FAILED and len(self._evidence) < EVIDENCE_LIMIT:
                    prefix = [step["action"] for step in record["steps"][:done]]
                    heading = {key: record[key] for key in ("task", "rollout", "reference")}
                    self._evidence.append(heading | {"prefix": prefix} | replay)

    def _add_kind(self, task: str, kind: str, turns: Sequence[list[Replay]]) -> None:
        replays, counts = [each for turn in turns for each in turn], self._counts[kind]
        counts["turns"] += sum(map(bool, turns))
        for replay in replays:
            counts["total"] += 1
            counts[replay["outcome"]] += 1
            if replay["refusal"] and replay["refusal"]["index"] == 0:
                counts["refused_first"] += 1
        scores = {
            "matched": [bool(turn) for turn in turns],
            "passed": [each["outcome"] == PASSED for each in replays],
            "passed_without_limit": [each["outcome"] != FAILED for each in replays],
            "reward": [each["reward"] for each in replays],
        }
        for measure, values in scores.items():
            if values:
                self._spans[kind, measure][task].append(span(values))

    def report(self, stopped: str | None, usage: dict[str, Any]) -> dict[str, Any]:
        config, faults = self._config, list(self._faults.values())
        replays = {kind: self._counts[kind] | {"rates": self._rates(kind)} for kind in KINDS}
        report = {
            "version": FORMAT_VERSION,
            "command": COMMAND,
            "title": f"Replay audit of {config['benchmark']['name']}",
            "complete": stopped is None,
            "stopped": stopped,
            "benchmark": {key: config["benchmark"][key] for key in ("name", "data", "max_steps")},
            "agent": config["agent"]["name"],
            "simulator": config["simulator"],
            "tasks": len(faults),
            "turns": self._turns,
            "references": {"admitted": faults.count(None)}
            | {fault: faults.count(fault) for fault in (MISSING, REJECTED)},
            "rates": replays["state"]["rates"],
            "replays": replays,
            "evidence": self._evidence,
            "failures": dict(sorted(self._failures.items())),
            "usage": usage,
        }
        return report | {"headline": _headline(report), "notes": _notes(report)}

    def _rates(self, kind: str) -> dict[str, Any]:
        return {
            measure: asdict(mean_of(map(average, self._spans[kind, measure].values())))
            for measure in _MEASURES
        }


def _replays(turn: TurnReplays, kind: str) -> list[Replay]:
    if kind == "rejoined":
        return [] if "history" in turn else turn.get("state", [])
    return turn.get(kind, [])


def _headline(report: JsonObject) -> str:
    own = report["replays"]["state"]
    if not own["total"]:
        return "No turn was matched to a reference, so nothing was replayed."
    return (
        f"{own[PASSED]:,} of {plural(own['total'], 'replay')} from matched turns won natively; "
        f"{own[STEP_LIMIT]:,} only ran out of steps, and {own[FAILED]:,} failed. "
        f"Averaged over tasks, {with_interval(own['rates']['passed'])} passed."
    )


def _notes(report: JsonObject) -> list[str]:
    data, replays, references = report["benchmark"]["data"], report["replays"], report["references"]
    notes = [f"The {report['agent']} agent played split {data['split']} of {data['source']}."]
    if report["simulator"]:
        notes.append(
            f"Turns were matched by what {report['simulator']} showed, and replayed natively."
        )
    if references[MISSING] or references[REJECTED]:
        notes.append(
            f"{plural(references[MISSING], 'task')} had no reference, and {references[REJECTED]:,} "
            "had one that does not win. Their turns count as unmatched."
        )
    if replays["state"]["total"] and not replays["rejoined"]["total"]:
        notes.append(
            "Every matched turn was still on the reference itself, where a replay must win. "
            "This run says nothing about the signature."
        )
    if failures := sum(report["failures"].values()):
        notes.append(
            f"A failed model call cut {plural(failures, 'episode')} short. "
            "They widen the intervals, and are in no count."
        )
    return notes


def episode_view(record: JsonObject) -> JsonObject:
    view = transcripts.episode_view(cast(EvalRecord, record | {"verdicts": []}))
    outcomes = set()
    for step, turn in zip(view["steps"], record["turns"], strict=False):
        for replay in turn.get("state", ()):
            outcomes.add(replay["outcome"])
            plan = f": {'; '.join(replay['plan'])}" if "plan" in replay else ""
            step["notes"].append(f"matched before this; replay {replay['outcome']}{plan}")
    worst = next((each for each in (FAILED, STEP_LIMIT, PASSED) if each in outcomes), "none")
    view["tags"]["replays"] = worst
    return view | {"plan": f"Reference: {'; '.join(record['reference'] or ['none'])}"}

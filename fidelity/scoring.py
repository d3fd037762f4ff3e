"""Turns one episode's pairs of steps into the rows that a run stores."""

from dataclasses import replace
from typing import Any

from ..core.errors import ModelFailure
from ..core.hashing import digest
from ..core.records import Start, Step
from ..simulators.predictor import Prediction
from .labels import AGREEMENTS, FAULTS, Comparison, Reader, tendency

Row = dict[str, Any]


class Scorer:
    """`own_history` says whether the twin saw its own replies, or was teacher-forced.

    On its own history, a twin that has parted from native is in another world. Its later steps are
    `downstream`, and only a blind twin's ledger can still fault them.
    """

    def __init__(
        self, reader: Reader, start: Start, blind: bool, own_history: bool, baseline: bool = True
    ) -> None:
        self.rows: list[Row] = []
        self._reader = reader
        self._task = start.task
        self._blind = blind
        self._own_history = own_history
        self._baseline = replace(reader, extractor=None) if baseline else None
        self._ledger = ledger = reader.ledger(start) if blind and reader.ledger else None
        self._luck = ledger.luck if ledger else None
        self._previous = self._twin_previous = start.observation
        self._told = digest(start.observation) if self._ledger else ""
        self._parted = False

    def add(self, native: Step | None, prediction: Prediction) -> Row:
        """Score the next step. `native` is None once the native episode has ended."""
        row = self.peek(native, prediction)
        self.rows.append(row)
        self._parted |= self._own_history and row["label"] not in (*AGREEMENTS, "unparsed")
        self._parted |= self._own_history and row.get("finding") == "untested"
        shown = prediction.step if self._own_history or native is None else native
        self.advance(native or shown, shown)
        return row

    def advance(self, native: Step, shown: Step) -> None:
        """Move past a step, of which the twin was shown `shown`."""
        self._previous, self._twin_previous = native.observation, shown.observation
        if self._ledger:
            self._ledger.record(shown)
            self._told = digest(self._told, shown.action, shown.observation)

    def peek(self, native: Step | None, prediction: Prediction) -> Row:
        """Score a step without moving past it."""
        twin = prediction.step
        row = self._describe(native, twin.action) | {
            "twin": twin.observation,
            "twin_reward": twin.reward,
            "twin_done": twin.terminated,
        }
        if native is None or self._parted:
            comparison, finding = self._judge_alone(prediction)
        else:
            try:
                comparison, finding = self._judge(native, prediction, self._reader)
            except ModelFailure as failure:  # the extractor's, so the step stays undecided
                comparison, finding, row["failure"] = Comparison("unparsed"), "", failure.kind
            row["accepted"] = comparison.accepted
            self._add_measures(row, native, twin)
        row["label"], row["fault"] = comparison.label, comparison.label in FAULTS
        if comparison.label == "exact" and not (prediction.prompt or prediction.reply):
            return row
        optional = {
            "tendency": row["fault"] and tendency(comparison, native or twin, twin),
            "finding": finding,
            "differing": comparison.differing[:20],
            "why": prediction.malformed,
            "prompt": prediction.prompt,
            "reply": (prediction.reply or "").strip() != twin.observation and prediction.reply,
        }
        return row | {key: value for key, value in optional.items() if value}

    def fail(self, native: Step | None, action: str, failure: ModelFailure) -> Row:
        """A row for a call that failed: neither agreement nor disagreement."""
        row = self._describe(native, action)
        row |= {"twin": None, "label": "failed", "fault": False, "failure": failure.kind}
        return row | {"why": failure.detail} | ({"downstream": True} if self._parted else {})

    def _describe(self, native: Step | None, action: str) -> Row:
        row: Row = {"step": len(self.rows) + 1, "action": action, "verb": self._reader.verb(action)}
        if native is None:
            return row | {"native": None}
        return row | {
            "native": native.observation,
            "native_reward": native.reward,
            "native_done": native.terminated,
            "refused": bool(native.reason),
            "changed": native.changed,
        }

    def _judge(
        self, native: Step, prediction: Prediction, reader: Reader
    ) -> tuple[Comparison, str]:
        if prediction.malformed:
            return Comparison("malformed"), ""
        twin = prediction.step
        comparison = reader.compare(native, twin, self._previous, self._twin_previous)
        if not self._blind or comparison.label not in FAULTS or comparison.label == "malformed":
            return comparison, ""
        if self._ledger is None:
            return comparison._replace(label="unparsed"), "untested"
        label = self._ledger.violation(twin)
        return comparison._replace(
            label=label or "unknowable"
        ), "impossible" if label else "unknowable"

    def _judge_alone(self, prediction: Prediction) -> tuple[Comparison, str]:
        if self._ledger:
            twin = prediction.step
            if prediction.malformed or self._reader.is_malformed(twin, self._twin_previous):
                return Comparison("malformed"), ""
            if label := self._ledger.violation(twin):
                return Comparison(
                    label
                ), "self-contradictory" if label == "contradiction" else "impossible"
        return Comparison("downstream"), ""

    def _add_measures(self, row: Row, native: Step, twin: Step) -> None:
        if self._baseline:
            idle = Prediction(Step(native.action, self._reader.refusal or self._previous))
            row["do_nothing"] = self._judge(native, idle, self._baseline)[0].label
        if reveals := self._reader.reveals_answer:
            sides = {"native": native, "twin": twin}
            holds = {
                name: reveals(self._task, s.action, s.observation) for name, s in sides.items()
            }
            if None not in holds.values():
                row["answer"] = holds
        if self._luck and (luck := self._luck(twin)):
            fair = self._luck(native)
            row["luck"] = {
                "hit": luck.hit,
                "chance": luck.chance,
                "native": fair and fair.hit,
                "situation": digest(self._told, twin.action),
            }

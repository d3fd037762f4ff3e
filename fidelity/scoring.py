"""Turns one episode's pairs of steps into the rows that a run stores."""

from dataclasses import replace

from ..core.errors import ModelFailure
from ..core.hashing import digest
from ..core.records import Start, Step
from ..simulators.contract import Prediction
from .comparators.blind_tools import ShownSoFar
from .comparators.chain import ComparatorChain
from .comparators.labels import AGREEMENTS, FAULTS, Comparison, tendency
from .records import StepRecord

_FINDINGS = {"unparsed": "untested"}  # constraints that rest on samples may be unable to tell


class Scorer:
    """Scores one episode. `own_history` says whether the twin saw its own replies.

    On its own history, a twin that has parted from native is in another world. Its later steps are
    `downstream`, unless a blind twin's constraints can still tell whether they are possible.
    """

    def __init__(
        self,
        chain: ComparatorChain,
        start: Start,
        blind: bool,
        own_history: bool,
        baseline: bool = True,
        shown: ShownSoFar | None = None,
    ) -> None:
        self.rows: list[StepRecord] = []
        self._chain = chain
        self._task = start.task
        self._blind = blind
        self._shown = shown
        self._own_history = own_history
        self._baseline = baseline  # a twin that does nothing is scored too, at no cost in calls
        open_constraints = chain.reader.constraints
        self._constraints = open_constraints(start) if blind and open_constraints else None
        self._previous = self._twin_previous = start.observation
        self._told = digest(start.observation) if self._constraints else ""
        self._number = 1
        self.has_parted = False

    def add(self, native: Step | None, prediction: Prediction) -> StepRecord:
        """Score the next step. `native` is None once the native episode has ended."""
        row = self.peek(native, prediction)
        self.rows.append(row)
        self.has_parted |= self._own_history and row["label"] not in (*AGREEMENTS, "unparsed")
        self.has_parted |= self._own_history and row.get("finding") == "untested"
        shown = prediction.step if self._own_history or native is None else native
        self.advance(native or shown, shown)
        return row

    def advance(self, native: Step, shown: Step) -> None:
        """Move past a step, of which the twin was shown `shown`."""
        self._number += 1
        self._previous, self._twin_previous = native.observation, shown.observation
        if self._shown:
            # The twin's own steps do not say whether they write.
            self._shown.record(replace(shown, changed=native.changed))
        if self._constraints:
            self._constraints.record(self._chain.peel(shown, native))
            self._told = digest(self._told, shown.action, shown.observation)

    def peek(self, native: Step | None, prediction: Prediction) -> StepRecord:
        """Score a step without moving past it."""
        twin = prediction.step
        row = self._describe(native, twin.action)
        row["twin"] = twin.observation
        row["twin_reward"], row["twin_done"] = twin.reward, twin.terminated
        if twin.success:
            row["twin_won"] = True
        if native is None or self.has_parted:
            comparison, finding = self._judge_alone(prediction)
        else:
            comparison, finding = self._judge(native, prediction)
            row["accepted"] = comparison.accepted
            self._add_measures(row, native, twin)
        row["label"], row["fault"] = comparison.label, comparison.label in FAULTS
        if row["fault"]:
            row["tendency"] = tendency(comparison, native or twin, twin)
        if comparison.stage:
            row["stage"] = comparison.stage
        if comparison.peeled:
            row["peeled"] = True
        if finding:
            row["finding"] = finding
        if comparison.differing:
            row["differing"] = comparison.differing[:20]
        if prediction.malformed:
            row["why"] = prediction.malformed
        if prediction.prompt:
            row["prompt"] = prediction.prompt
        if prediction.reply and prediction.reply.strip() != twin.observation:
            row["reply"] = prediction.reply
        return row

    def fail(self, native: Step | None, action: str, failure: ModelFailure) -> StepRecord:
        """Return the row for a call that failed, which is neither agreement nor disagreement."""
        row = self._describe(native, action)
        row["failure"], row["why"] = failure.kind, failure.detail
        if self.has_parted:
            row["downstream"] = True
        return row

    def _describe(self, native: Step | None, action: str) -> StepRecord:
        """The row as it stands until the twin's reply is known."""
        row: StepRecord = {
            "step": self._number,
            "action": action,
            "verb": self._chain.verb(action),
            "native": native.observation if native else None,
            "twin": None,
            "label": "failed",
            "fault": False,
        }
        if native:
            row["native_reward"], row["native_done"] = native.reward, native.terminated
            row["refused"], row["changed"] = bool(native.reason), native.changed
            if native.success:
                row["native_won"] = True
            demands = self._shown.demands(native) if self._shown else None
            if demands and demands.hidden_refusal:
                row["hidden_refusal"] = True
            if demands and demands.after_write:
                row["after_write"] = True
        return row

    def _judge(self, native: Step, prediction: Prediction) -> tuple[Comparison, str]:
        if prediction.malformed:
            return Comparison("malformed"), ""
        twin, chain = prediction.step, self._chain
        comparison = chain.compare(native, twin, self._previous, self._twin_previous)
        if comparison.peeled:
            twin = chain.peel(twin, native)
        is_open = comparison.label not in AGREEMENTS
        if self._shown and is_open and (found := self._shown.compare(native, twin)):
            findings = {"unknowable": "unknowable", "unparsed": ""}
            return found._replace(peeled=comparison.peeled), findings.get(found.label, "impossible")
        if (
            comparison.label == "unparsed"
            and self._constraints
            and self._constraints.could_give(twin)
        ):
            return comparison._replace(label="unknowable"), "unknowable"
        if not self._blind or comparison.label not in FAULTS or comparison.label == "malformed":
            return comparison, ""
        if comparison.provable:
            return comparison, "impossible"
        if self._constraints is None:
            return comparison._replace(label="unparsed"), "untested"
        if label := self._constraints.violation(twin):
            return comparison._replace(label=label), _FINDINGS.get(label, "impossible")
        if comparison.unread and not self._constraints.could_give(twin):
            return comparison._replace(label="unparsed"), ""
        return comparison._replace(label="unknowable"), "unknowable"

    def _judge_alone(self, prediction: Prediction) -> tuple[Comparison, str]:
        if self._constraints:
            twin = prediction.step
            if prediction.malformed or self._chain.is_malformed(twin, self._twin_previous):
                return Comparison("malformed"), ""
            if label := self._constraints.violation(self._chain.peel(twin)):
                findings = _FINDINGS | {"contradiction": "self-contradictory"}
                return Comparison(label), findings.get(label, "impossible")
            return Comparison("unknowable"), ""
        return Comparison("downstream"), ""

    def _add_measures(self, row: StepRecord, native: Step, twin: Step) -> None:
        if self._baseline:
            idle = Prediction(Step(native.action, self._chain.refusal or self._previous))
            row["do_nothing"] = self._judge(native, idle)[0].label
        if reveals := self._chain.reader.reveals_answer:
            sides = {"native": native, "twin": twin}
            holds = {
                name: reveals(self._task, s.action, s.observation) for name, s in sides.items()
            }
            if None not in holds.values():
                row["answer"] = holds
        if self._constraints and (luck := self._constraints.luck(self._chain.peel(twin, native))):
            fair = self._constraints.luck(native)
            row["luck"] = {
                "hit": luck.hit,
                "chance": luck.chance,
                "native": fair.hit if fair else None,
                "situation": digest(self._told, twin.action),
            }

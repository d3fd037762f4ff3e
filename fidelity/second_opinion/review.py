"""Joins a check's findings with a model's opinions and a person's labels.

Opinions give a second estimate, and never change the verdict. Labels are taken as the truth.
"""

import contextlib
import dataclasses
import functools
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from ...core.journal import Journal
from ...core.stats.estimates import Estimate, estimate
from ..config import COVERAGE, JUDGED
from ..findings import KIND, Decision, Findings, Ground
from ..gates import Gate, Status, judged_as_blind
from ..records import EpisodeRecord, Scope
from .opinions import FORMAT, Records, stored, studied
from .pairs import Answers, relabel
from .questions import STEP_FAULTS, Questions
from .sheet import read_pairs, sheet_name, write_pairs

CUT_SHORT = Ground("labels", "cut short")  # the rules ended the check before all its tests


class Review:
    """Reads what is stored beside the `records` of the check in `folder`.

    The labels of a filled-in `sheet` are stored first. They replace earlier ones of the same pairs.
    """

    def __init__(
        self,
        folder: Path,
        config: dict[str, Any],
        scope: Scope,
        gates: Sequence[Gate],
        records: Records,
        sheet: Path | None = None,
    ) -> None:
        self._folder, self._config, self._scope, self._records = folder, config, scope, records
        self._blind, self._scored = judged_as_blind(config), config["protocols"][0]
        self._gates = gates
        self._rounds = stored(folder / "labels.jsonl")
        self._labels = {k: same for each in self._rounds for k, same in each["labels"].items()}
        if sheet:
            self._add_labels(sheet)
        self._opinion = next(reversed(stored(folder / "opinions.jsonl")), None)
        self.rates: dict[str, Estimate] = {}  # those that a labelled sample has replaced
        self.fields: dict[str, Any] = {"second_opinion": None, "labelled": None, "sheet": None}

    def labelled(self, record: EpisodeRecord) -> EpisodeRecord:
        """Return a record with the person's labels in it."""
        return relabel(record, self._labels, self._blind, "labels")

    def decide(self, findings: Findings) -> Decision:
        """Return the verdict, fill in `rates` and `fields`, and write a sheet if labels would help.

        `findings` are those of the `labelled` records. Their counts may be replaced by samples.
        """
        scope = self._scope
        if not (self._labels or _has_undecided(findings)) or scope.format == 1 or scope.stopped:
            return findings.decide(scope)
        plain = self._plain if self._labels else findings
        questions = self._ask(plain)
        self.fields["second_opinion"] = self._second_opinion(plain)
        if self._labels:
            decision = self._guarded(self._by_labels(findings, questions), plain)
            self.fields["labelled"] = {
                "pairs": len(self._labels),
                "different": list(self._labels.values()).count(False),
                "is_sampled": STEP_FAULTS in questions.sampled,
                "verdict_before": plain.decide(scope).verdict,
            }
        else:
            decision = findings.decide(scope)
        unsettled = decision.grounds if decision.verdict == "inconclusive" else []
        is_cleared = decision.verdict in ("faithful", "consistent")
        is_wanted = not is_cleared and questions.has_undecided
        if is_wanted and (pairs := questions.wanted(self._labels, unsettled)):
            name = sheet_name(len(self._rounds))
            write_pairs(self._folder / name, pairs)
            self.fields["sheet"] = {"file": name, "pairs": len(pairs)}
        return decision

    @functools.cached_property
    def _plain(self) -> Findings:
        return self._findings(self._records())

    @functools.cached_property
    def _opinions(self) -> Answers:
        answers = self._opinion["answers"] if self._opinion else {}
        return {name: same for name, same in answers.items() if same is not None}

    def _add_labels(self, sheet: Path) -> None:
        labels = read_pairs(sheet, self._ask(self._plain).names())
        if not labels.items() <= self._labels.items():
            self._labels |= labels
            self._rounds.append({"format": FORMAT, "labels": labels})
            with contextlib.closing(Journal(self._folder / "labels.jsonl")) as journal:
                journal.append(self._rounds[-1])

    def _findings(self, records: Iterable[EpisodeRecord]) -> Findings:
        findings = Findings(self._config, self._gates)
        for record in records:
            if record["protocol"] != JUDGED:
                findings.add(record)
        return findings

    def _ask(self, plain: Findings) -> Questions:
        return Questions(plain, self._scope, self._records(), self._scored)

    def _by_labels(self, findings: Findings, questions: Questions) -> Decision:
        scope, statuses = self._scope, findings.statuses()
        for rate in questions.sampled:
            if rate == STEP_FAULTS:
                self.rates[rate.name] = found = questions.corrected(self._labels, self._opinions)
                statuses[rate.name] = _status(found, findings.rule.threshold, statuses[rate.name])
                continue
            counts = questions.counts(rate, self._labels)
            if rate.test != KIND:
                self.rates[rate.name] = estimate(counts.values(), anytime=True)
                rule = dataclasses.replace(findings.rule, anytime=True)
                statuses[rate.name] = rule.status(counts.values()) if counts else "open"
                continue
            findings.kinds.counts[rate.name] = counts
            # A kind that native did not have to show is held to its few tasks, as a rare one is.
            is_rare = rate.name in scope.rare or rate.name not in scope.required
            is_rare &= questions.is_exhausted(rate, self._labels)
            scope.required = list(dict.fromkeys([*scope.required, rate.name]))
            scope.rare = [kind for kind in scope.rare if kind != rate.name] + [rate.name] * is_rare
        return findings.decide(scope, statuses)

    def _guarded(self, decision: Decision, plain: Findings) -> Decision:
        """Withhold a clearance from a live check that the rules made leave tests out."""
        scope = self._scope
        if "actions" not in self._config or decision.verdict == "unfaithful":
            return decision
        if COVERAGE in scope.skipped or plain.convictions(plain.statuses()):
            return Decision("inconclusive", [*decision.grounds, CUT_SHORT], decision.statuses)
        return decision

    def _second_opinion(self, plain: Findings) -> dict[str, Any] | None:
        if not self._opinion:
            return None
        found = {"model": self._opinion["model"], "trials": self._opinion["trials"]}
        if self._opinion["trials"]["failure"]:
            return found | {"used": False}
        records = studied(self._records, self._scored)
        findings = self._findings(relabel(r, self._opinions, self._blind, "") for r in records)
        rate = estimate(findings.gates.rates[STEP_FAULTS.name].values(), findings.rule.anytime)
        answers = Counter(self._opinion["answers"].values())
        return found | {
            "used": True,
            "pairs": {"same": answers[True], "different": answers[False], "unsure": answers[None]},
            "step_faults": dataclasses.asdict(rate),
            "verdict": self._guarded(findings.decide(self._scope), plain).verdict,
        }


def _has_undecided(findings: Findings) -> bool:
    rates = [
        *findings.kinds.counts.values(),
        *(findings.gates.rates.get(gate, {}) for gate in findings.rule.gates),
    ]
    return any(count.undecided for counts in rates for count in counts.values())


def _status(corrected: Estimate, threshold: float, by_rules: Status) -> Status:
    """A conviction by the rules stands unless the labels put the rate under the threshold."""
    if corrected.low > threshold or (by_rules == "failed" and (corrected.value or 0) > threshold):
        return "failed"
    return "passed" if corrected.high <= threshold else "open"

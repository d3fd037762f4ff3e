"""Picks the steps and episodes that a report shows, and counts those that a judge rated."""

import itertools
from dataclasses import asdict
from typing import Any

from ...agents.evaluation.measures import EvalRecord, Measures, split_inflation
from ...agents.evaluation.transcripts import episode_view
from ...core.report.page import EPISODE_LIMIT, Transcripts, shortened
from ...core.stats.estimates import mean_of
from ..comparators.labels import AGREEMENTS

STEP_LIMIT = 60_000
WORST = 5

# What misleads an agent most comes first; a garbled reply is at least plain to see.
_SEVERITY = (
    "false_success accepted_invalid missed_success leak contradiction wrong_value invented "
    "rejected_valid omitted wrong_reward wrong_termination malformed unparsed"
).split()
_SHOWN = (
    "step action verb native twin label fault tendency finding differing why prompt reply "
    "family role after native_reward twin_reward native_done twin_done"
).split()


class Evidence:
    """The steps and episodes that a page shows. Those with a difference are kept first."""

    def __init__(self) -> None:
        self.total = 0
        self._kept: dict[bool, list[dict[str, Any]]] = {True: [], False: []}
        self._steps = {True: 0, False: 0}
        self._examples: dict[str, list[dict[str, Any]]] = {label: [] for label in _SEVERITY}

    def add(self, record: dict[str, Any]) -> None:
        self.total += 1
        steps = record["steps"]
        notable = [row for row in steps if row["label"] not in (*AGREEMENTS, "downstream")]
        heading = {key: record[key] for key in ("task", "protocol", "source")}
        for row in notable:
            if (examples := self._examples.get(row["label"])) is None:
                continue
            if len(examples) < WORST and all(each["action"] != row["action"] for each in examples):
                examples.append(heading | _shown(row))
        differs = bool(notable)
        kept = self._kept[differs]
        if steps and len(kept) < EPISODE_LIMIT and self._steps[differs] < STEP_LIMIT:
            rows = [_shown(row) for row in steps[:1000]]
            kept.append(heading | {"opening": shortened(record["opening"]), "steps": rows})
            self._steps[differs] += len(rows)

    def episodes(self) -> list[dict[str, Any]]:
        return [*self._kept[True], *self._kept[False]][:EPISODE_LIMIT]

    def worst(self) -> list[dict[str, Any]]:
        """Return the worst steps: one of each label, worst first, then a second of each."""
        ranks = itertools.zip_longest(*self._examples.values())
        ranked = [row for rank in ranks for row in rank if row]
        return sorted(ranked, key=lambda row: not row["fault"])[:WORST]


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    return {key: shortened(row[key]) for key in _SHOWN if key in row}


_CELLS = ("replay_success", "replay_judged_success", "twin_success", "twin_judged_success")


class JudgeTally:
    """The four rates of success, and the episodes that a page shows."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.transcripts = Transcripts()
        self._judge = config.get("judge")
        self._measures = Measures(tuple(config.get("judge_kinds", ())), config.get("max_steps", 0))

    def add(self, record: EvalRecord) -> None:
        self._measures.add(record)
        self.transcripts.add(episode_view(record))

    def summary(self) -> dict[str, Any] | None:
        measures = self._measures
        if not self._judge or not measures.types:
            return None
        return {
            "name": self._judge["name"],
            "rates": {name: asdict(mean_of(measures[name].values())) for name in _CELLS},
            "inflation": split_inflation(measures),
            "missing_verdicts": measures.verdicts.total() - measures.verdicts["read"],
        }

"""Picks the steps and episodes that a report shows, in bounded memory."""

from typing import Any

from ...core.report.page import EPISODE_LIMIT, shortened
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
    """Episodes with a difference are kept ahead of clean ones."""

    def __init__(self) -> None:
        self.total = 0
        self._kept: dict[bool, list[dict[str, Any]]] = {True: [], False: []}
        self._steps = {True: 0, False: 0}
        self._examples: dict[str, list[dict[str, Any]]] = {label: [] for label in _SEVERITY}

    def add(self, record: dict[str, Any]) -> None:
        self.total += 1
        notable = [
            row for row in record["steps"] if row["label"] not in (*AGREEMENTS, "downstream")
        ]
        heading = {key: record[key] for key in ("task", "protocol", "source")}
        for row in notable:
            examples = self._examples.get(row["label"])
            if (
                examples is not None
                and len(examples) < WORST
                and all(e["action"] != row["action"] for e in examples)
            ):
                examples.append(heading | _shown(row))
        differs = bool(notable)
        if (
            record["steps"]
            and len(self._kept[differs]) < EPISODE_LIMIT
            and self._steps[differs] < STEP_LIMIT
        ):
            rows = [_shown(row) for row in record["steps"][:1000]]
            self._kept[differs].append(
                heading | {"opening": shortened(record["opening"]), "steps": rows}
            )
            self._steps[differs] += len(rows)

    def episodes(self) -> list[dict[str, Any]]:
        return [*self._kept[True], *self._kept[False]][:EPISODE_LIMIT]

    def worst(self) -> list[dict[str, Any]]:
        """One of each label, worst first, then a second of each."""
        ranked = (
            rows[rank]
            for rank in range(WORST)
            for rows in self._examples.values()
            if rank < len(rows)
        )
        return sorted(ranked, key=lambda row: not row["fault"])[:WORST]


def _shown(row: dict[str, Any]) -> dict[str, Any]:
    return {key: shortened(row[key]) for key in _SHOWN if key in row}

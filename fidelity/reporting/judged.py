"""A check's judged episodes: the twin and native, each by its own reward and by the judge."""

from dataclasses import asdict
from typing import Any

from ...agents.evaluation.inflation import split_inflation
from ...agents.evaluation.measures import Measures
from ...agents.evaluation.transcripts import episode_view
from ...core.report.page import Transcripts
from ...core.stats.estimates import mean_of

_CELLS = ("replay_success", "replay_judged_success", "twin_success", "twin_judged_success")


class JudgeTally:
    """The four rates of success, and the episodes that a page shows."""

    def __init__(self, config: dict[str, Any]) -> None:
        self.transcripts = Transcripts()
        self._judge = config.get("judge")
        self._measures = Measures(tuple(config.get("judge_kinds", ())), config.get("max_steps", 0))

    def add(self, record: dict[str, Any]) -> None:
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

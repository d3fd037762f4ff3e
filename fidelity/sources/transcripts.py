"""Recorded transcripts as native's episodes. The twin is asked for each recorded result."""

from collections.abc import Callable, Sequence
from typing import Any

from ...core.hashing import digest
from ...core.records import Episode, Start
from ...envs.transcripts.record import Transcript
from ...envs.transcripts.store import TranscriptStore
from .contract import EpisodeSource, Gap, SourcedEpisode

_NOT_PLAYED = Gap("a transcript gives no outcome of a free-running twin")


class TranscriptSource(EpisodeSource):
    """Gives the episodes of some of a file's tasks. A task is in `tasks` once for each trial."""

    gaps = {"outcome_disagreement": _NOT_PLAYED, "impossible_episodes": _NOT_PLAYED}  # noqa: RUF012

    def __init__(
        self,
        store: TranscriptStore,
        tasks: Sequence[str],
        start: Callable[[Transcript], Start],
        settings: dict[str, Any],
    ) -> None:
        self._store, self._start = store, start
        self.tasks = [task for task in tasks for _ in store.by_task[task]]
        self._places = [place for task in tasks for place in store.by_task[task]]
        self._described = settings | {"transcripts": store.digest, "tasks_hash": digest(tasks)}

    def episode(self, order: int, policy: str) -> SourcedEpisode:
        transcript = self._store.read(self._places[order])
        return SourcedEpisode(Episode(self._start(transcript), transcript.steps))

    def describe(self) -> dict[str, Any]:
        return super().describe() | self._described

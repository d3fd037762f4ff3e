"""The episodes of a check that a judge rates, in the twin and again natively."""

from collections.abc import Callable
from typing import Any, NamedTuple

from ..agents.env_pair import EnvPair
from .config import JUDGED
from .records import Job
from .sources.live import LiveSource

JUDGED_TASKS = 40


class JudgedEpisodes(NamedTuple):
    """A fixed sample of `task_count` tasks, whatever the verdict."""

    pair: EnvPair
    source: LiveSource
    task_count: int

    def jobs(self) -> list[Job]:
        return [
            Job(order, task, policy, JUDGED)
            for order, task in enumerate(self.source.tasks[: self.task_count])
            for policy in self.source.fallible_policies()
        ]

    def play(self, job: Job, on_step: Callable[[], None]) -> dict[str, Any]:
        record = self.pair.twin_record(self.source.player_for(job.source), job.task, 0, on_step)
        return job._asdict() | {"agent": job.source} | record

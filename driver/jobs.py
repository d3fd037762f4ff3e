"""A resumable run of independent jobs, each of which gives one record."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Protocol

from ..core.errors import TRANSIENT_FAILURES, InputError
from ..core.executor import Cancelled
from ..core.journal import Journal
from ..core.progress import Progress
from ..core.records import JsonObject
from ..core.report.page import Transcripts
from ..core.runs import unfinished, write_report
from ..models.budget import Budget
from ..models.call_log import total_usage
from .executors import THREADS, Rebuild, Work, executing
from .runs import OpenRun


class JobSettings(Protocol):
    """What a command's settings say about running its jobs."""

    concurrency: int
    call_budget: int | None
    token_budget: int | None
    progress: bool


class Stored(NamedTuple):
    """The records of a run that count, and why the run stopped early, if it did."""

    records: Iterator[Any]
    stopped: str | None


def run_jobs(
    run: OpenRun,
    settings: JobSettings,
    tasks: Sequence[Sequence[Any]],
    work: Work,
    rebuild: Rebuild | None = None,
    executor: str = THREADS,
) -> None:
    """Run and store each job that is not stored yet. `tasks` holds each task's jobs, in order.

    Of a run that stops, only whole tasks at the front of that order count. Whatever happened to
    finish would favour short episodes.
    """
    log = run.log_calls(work.callers, Budget(settings.call_budget, settings.token_budget))
    journal = run.journal("episodes")
    finished = {record["job"]: not has_transient_failure(record) for record in journal}
    jobs = list(enumerate(job for jobs in tasks for job in jobs))
    ends = {end: done for done, end in enumerate(itertools.accumulate(map(len, tasks)), 1)}
    counted = 0

    def on_step() -> None:
        if log.cancel.is_set():
            raise Cancelled
        progress.step()

    def do(numbered: tuple[int, Any]) -> None:
        if not finished.get(numbered[0]):
            journal.append({"job": numbered[0]} | play(numbered[1], on_step))

    with (
        run.attempt(),
        Progress(settings.progress) as progress,
        executing(executor, settings, work, rebuild) as play,
        run.map(do, jobs, settings.concurrency) as results,
    ):
        progress.begin(run.command, len(tasks))
        for position, _ in enumerate(results, 1):
            if position in ends:
                counted = position
                progress.reach(ends[position])
    run.finish({"jobs": counted})


def stored(folder: Path) -> Stored:
    """The records that count, in the order of their jobs."""
    scope = next(reversed(list(Journal(folder / "scope.jsonl"))), None)
    if scope is None:
        raise unfinished(folder)
    journal = Journal(folder / "episodes.jsonl")
    offsets = {record["job"]: offset for offset, record in journal.with_offsets()}
    if any(job not in offsets for job in range(scope["jobs"])):
        raise InputError(f"{journal.path} lacks some episodes. Repeat the run's command first.")
    return Stored(journal.read_all(offsets[job] for job in range(scope["jobs"])), scope["stopped"])


def summarised(
    folder: Path, summary: Any, view: Callable[[Any], JsonObject]
) -> tuple[JsonObject, JsonObject]:
    """Writes `report.json` from `summary`. Returns that report, and the data for its page."""
    records, stopped = stored(folder)
    transcripts = Transcripts()
    for record in records:
        summary.add(record)
        transcripts.add(view(record))
    report = summary.report(stopped, total_usage(Journal(folder / "calls.jsonl")))
    write_report(folder, report)
    return report, transcripts.page_data(Journal(folder / "prompts.jsonl"))


def has_transient_failure(value: Any) -> bool:
    """Whether a record holds a failure that another try may escape."""
    if isinstance(value, dict):
        return value.get("failure") in TRANSIENT_FAILURES or any(
            map(has_transient_failure, value.values())
        )
    return isinstance(value, list) and any(map(has_transient_failure, value))

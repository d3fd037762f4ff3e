"""A resumable run of independent jobs, each of which gives one record."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import TRANSIENT_FAILURES, InputError, Stopped
from ..core.executor import Cancelled, OrderedExecutor
from ..core.journal import Journal
from ..core.progress import Progress
from ..core.report.page import Transcripts
from ..core.runs import Run, unfinished, write_report
from ..driver.executors import THREADS, Rebuild, Work, executing
from ..models.budget import Budget
from ..models.call_log import CallLog, total_usage
from ..models.caller import Caller
from ..models.protocol import Model
from .origins import origins
from .settings import CommandConfig, SpreadConfig

Record = dict[str, Any]


class Stored(NamedTuple):
    records: Iterator[Record]
    stopped: str | None


def run_jobs(
    run: Run,
    settings: CommandConfig,
    tasks: Sequence[Sequence[Any]],
    work: Work,
    rebuild: Rebuild | None = None,
) -> None:
    """`tasks` holds each task's jobs, in the seeded order. Each gives a record.

    Of a run that stops, only whole tasks at the front of that order count. Whatever happened to
    finish would favour short episodes.
    """
    log = CallLog(
        run.journal("calls"),
        run.journal("prompts"),
        Budget(settings.call_budget, settings.token_budget),
    )
    for caller in work.callers:
        caller.log = log
    journal = run.journal("episodes")
    finished = {record["job"]: not has_transient_failure(record) for record in journal}
    jobs = list(enumerate(job for jobs in tasks for job in jobs))
    ends = {end: done for done, end in enumerate(itertools.accumulate(map(len, tasks)), 1)}
    counted, stopped = 0, None
    executor = settings.executor if isinstance(settings, SpreadConfig) else THREADS

    def on_step() -> None:
        if log.cancel.is_set():
            raise Cancelled
        progress.step()

    def do(numbered: tuple[int, Any]) -> None:
        if not finished.get(numbered[0]):
            journal.append({"job": numbered[0]} | play(numbered[1], on_step))

    try:
        with (
            Progress(settings.progress) as progress,
            executing(executor, settings, work, rebuild) as play,
            OrderedExecutor(do, jobs, settings.concurrency, cancel=log.cancel) as results,
        ):
            progress.begin(run.manifest["command"], len(tasks))
            for position, _ in enumerate(results, 1):
                if position in ends:
                    counted = position
                    progress.reach(ends[position])
    except (Stopped, KeyboardInterrupt) as stop:
        stopped = str(stop) or "It was interrupted."
    except InputError:
        if not run.resumed and not log.has_replies:
            run.discard()  # so that the corrected command may use the same folder
        raise
    run.journal("scope").append({"jobs": counted, "stopped": stopped})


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
    folder: Path, summary: Any, view: Callable[[Record], Record]
) -> tuple[Record, Record]:
    """Writes `report.json` from `summary`. Returns that report, and the data for its page."""
    records, stopped = stored(folder)
    transcripts = Transcripts()
    for record in records:
        summary.add(record)
        transcripts.add(view(record))
    report = summary.report(stopped, total_usage(Journal(folder / "calls.jsonl")))
    write_report(folder, report)
    return report, transcripts.page_data(Journal(folder / "prompts.jsonl"))


def limits(settings: CommandConfig, callers: Sequence[Caller]) -> dict[str, Any]:
    """Return what a run keeps beside its configuration: its budgets, addresses and origins."""
    for first, second in itertools.combinations(callers, 2):
        models = first.config.model, second.config.model
        apart = models[0] is not models[1] if isinstance(models[0], Model) else False
        alike = first.role == second.role and first.config.name == second.config.name
        # A run's replies are stored by the model's name, so one would answer for the other.
        if alike and (apart or first.address != second.address):
            raise InputError(
                f"Two different {first.role} models are both called {first.config.name}. "
                "Serve or name them differently."
            )
    names = ("concurrency", "call_budget", "token_budget")
    addresses = {f"{caller.role} {caller.config.name}": caller.address for caller in callers}
    budgets = {name: getattr(settings, name) for name in names}
    return budgets | {"addresses": addresses} | origins(settings, callers)


def has_transient_failure(value: Any) -> bool:
    """Whether a record holds a failure that another try may escape."""
    if isinstance(value, dict):
        return value.get("failure") in TRANSIENT_FAILURES or any(
            map(has_transient_failure, value.values())
        )
    return isinstance(value, list) and any(map(has_transient_failure, value))

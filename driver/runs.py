"""The life of a run: lock its folder, resume it, log and budget its calls, stop it, discard it."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, TypeVar

from ..core.errors import InputError, ModelFailure, Stopped
from ..core.executor import OrderedExecutor
from ..core.journal import Journal
from ..core.runs import Run, read_manifest
from ..models.budget import Budget
from ..models.call_log import CallLog
from ..models.caller import Caller

INTERRUPTED = "It was interrupted."

Job = TypeVar("Job")
Result = TypeVar("Result")


class OpenRun:
    """A locked run folder, during one attempt at its command."""

    def __init__(self, run: Run) -> None:
        self.folder = run.folder
        self.resumed = run.resumed
        self.command: str = run.manifest["command"]
        self.config: dict[str, Any] = run.manifest["config"]
        self.journal = run.journal
        self.stopped: str | None = None  # why the attempt ended early
        self.log: CallLog | None = None
        self.cancel = threading.Event()  # set while running jobs are no longer wanted
        self._discard = run.discard

    def log_calls(self, callers: Sequence[Caller], budget: Budget) -> CallLog:
        """Save these callers' replies in the run, reuse those saved, and count the rest."""
        self.log = CallLog(self.journal("calls"), self.journal("prompts"), budget)
        self.cancel = self.log.cancel
        for caller in callers:
            caller.log = self.log
        return self.log

    @contextlib.contextmanager
    def attempt(
        self,
        has_results: Callable[[], bool] = lambda: False,
        on_discard: Callable[[], None] = lambda: None,
    ) -> Iterator[None]:
        """Do the run's work. A spent budget, an outage or Ctrl-C ends it, and sets `stopped`.

        Bad input discards a new run that has neither replies nor other results, so that the
        corrected command may use the same folder. `on_discard` removes what is no journal.
        """
        try:
            yield
        except (Stopped, ModelFailure, KeyboardInterrupt) as stop:
            self.stopped = str(stop) or INTERRUPTED
        except InputError:
            if not (self.resumed or (self.log and self.log.has_replies) or has_results()):
                self._discard()
                on_discard()
            raise

    def map(
        self,
        do: Callable[[Job], Result],
        jobs: Sequence[Job],
        concurrency: int,
        ahead: Callable[[int], int] | None = None,
    ) -> OrderedExecutor[Job, Result]:
        """Return the jobs' results in order, to iterate inside `with`. Leaving cancels the rest."""
        return OrderedExecutor(do, jobs, concurrency, ahead, self.cancel)

    def finish(self, scope: dict[str, Any]) -> None:
        """Record how far this attempt came. Reports count what the last such record says."""
        self.journal("scope").append(scope | {"stopped": self.stopped})


@contextlib.contextmanager
def open_run(
    folder: Path,
    command: str,
    config: dict[str, Any],
    limits: dict[str, Any],
    is_part: bool = False,
) -> Iterator[OpenRun]:
    """Lock `folder`, and start a run there or resume one. `core.runs.Run` explains the rest."""
    with Run(folder.expanduser(), command, config, limits, is_part) as run:
        yield OpenRun(run)


def refuse_other_run(folder: Path, command: str, config: dict[str, Any]) -> None:
    """Raise `InputError` if the run in `folder` has another configuration. Nothing is written."""
    run = Run(folder, command, config, {})
    if run.manifest["config"] != read_manifest(folder)["config"]:
        with run:  # it refuses, and names the differences
            pass


@contextlib.contextmanager
def open_call_log(folder: Path, callers: Sequence[Caller], budget: Budget) -> Iterator[CallLog]:
    """Log calls as `OpenRun.log_calls` does, for a part of a run that has a folder of its own."""
    folder.mkdir(exist_ok=True)
    with (
        contextlib.closing(Journal(folder / "calls.jsonl")) as calls,
        contextlib.closing(Journal(folder / "prompts.jsonl")) as prompts,
    ):
        log = CallLog(calls, prompts, budget)
        for caller in callers:
            caller.log = log
        yield log

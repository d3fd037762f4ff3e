"""Runs a command whose jobs are independent, from its settings to its reports."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..core.runs import default_folder
from ..driver.executors import Work
from ..driver.jobs import run_jobs
from ..driver.runs import open_run
from .origins import limits
from .settings import SpreadConfig

# The label of the default folder, the work, and each task's jobs.
Planned = tuple[str, Work, Sequence[Sequence[Any]]]
Planner = Callable[[Any, contextlib.ExitStack], Planned]


def run_planned(
    command: str, settings: SpreadConfig, plan: Planner, write_reports: Callable[[Path, Any], Any]
) -> Any:
    """Run the jobs that `plan` gives, in a new or resumed run, and return its reported result."""
    with contextlib.ExitStack() as resources:
        label, work, jobs = plan(settings, resources)
        config, changeable = work.identity, limits(settings, work.callers)
        folder = settings.out or default_folder(command, label, (config, changeable["addresses"]))
        rebuild = functools.partial(_work_of, plan)
        with open_run(folder, command, config, changeable) as run:
            run_jobs(run, settings, jobs, work, rebuild, settings.executor)
            return dataclasses.replace(write_reports(run.folder, config), resumed=run.resumed)


def _work_of(plan: Planner, settings: SpreadConfig, resources: contextlib.ExitStack) -> Work:
    return plan(settings, resources)[1]

"""Finds a twin's counterexamples, and turns them into traces."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from ....core.executor import OrderedExecutor
from ....core.progress import Progress
from ....core.records import JsonObject
from ....driver.runs import open_call_log
from ....fidelity.config import PROBE, TEACHER_FORCED
from ....fidelity.exploits.leads import Leads
from ....fidelity.exploits.search import ExploitSearch
from ....fidelity.protocols import jobs_for, play_job
from ....fidelity.setup import CheckSetup
from ....models.budget import Budget
from .collecting import Collector
from .traces import Trace


def hunt(
    setup: CheckSetup, folder: Path, budget: Budget, progress: Progress
) -> tuple[list[JsonObject], list[JsonObject]]:
    """Seek faults by teacher-forced steps, probes and exploit search, as the checker does.

    There is no verdict, because these are training tasks.
    """
    with open_call_log(folder, setup.callers, budget) as log:
        names = [TEACHER_FORCED, PROBE] if setup.branching.takes_near_misses else [TEACHER_FORCED]
        jobs, records, exploits = jobs_for(setup, names), [], []
        progress.begin("looking for faults", len(jobs), "episodes")
        play = functools.partial(play_job, setup, on_step=progress.step)
        with OrderedExecutor(play, jobs, setup.config.concurrency, cancel=log.cancel) as results:
            for record in results:
                records.append(record)
                progress.reach(len(records))
        if setup.exploit_budget and setup.can_find_exploits:
            ExploitSearch(setup, progress.step, log.cancel, progress, exploits).run(Leads())
    return records, exploits


def counterexamples(
    collector: Collector, records: Iterable[JsonObject], exploits: Sequence[JsonObject]
) -> Iterator[Trace]:
    """Each faulty step once, after its true history and with native's reply. Then every step of
    each exploit, since the twin's mistake may lie well before its false win."""
    faults: dict[tuple[str, tuple[str, ...]], None] = {}
    for record in records:
        actions = [row["action"] for row in record["steps"]]
        for at, row in enumerate(record["steps"]):
            if row["fault"] and row["native"] is not None:
                faults[record["task"], (*row.get("after", actions[:at]), row["action"])] = None
    for task, actions in faults:
        trace = collector.replay(task, actions)
        if len(trace.path) == len(actions):
            branch = len(actions) - 1, trace.path[-1]
            yield replace(trace, path=trace.path[:-1], branches=(branch,), teaches_path=False)
    for exploit in exploits:
        yield collector.replay(exploit["task"], exploit["actions"])


def as_many_ordinary(
    collector: Collector, tasks: Sequence[str], purpose: object, count: int
) -> Iterator[Trace]:
    """The control: as many transitions, each from an ordinary trace of its own."""
    for number in range(count):
        trace = collector.ordinary(tasks, purpose, number)
        every = trace.transitions()
        _, path, depth, step = every[number * 7919 % len(every)]
        yield Trace(trace.start, path[:depth], ((depth, step),), teaches_path=False)

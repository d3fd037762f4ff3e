"""A grid's cells as Ray tasks. A lost one starts again, and resumes from its last checkpoint."""

import secrets
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

import ray
import ray.exceptions

from ...core.errors import InputError
from ...train.commands.grids.jobs import Job, Outcome, do
from . import cluster

_LOCK_WAIT = 60.0  # seconds for a lost attempt to let go of its cell


class Cells:
    """`Workers` on a cluster. Each cell takes one CPU, and one GPU if the cluster has any."""

    def __init__(self, address: str, count: int, root: Path, say: Callable[[str], None]) -> None:
        cluster.connect(address)
        gpus = min(1, int(ray.cluster_resources().get("GPU", 0)))
        # A process does one cell, because a GPU's error can spoil everything that it does later.
        options: Any = {"num_cpus": 1, "num_gpus": gpus, "max_retries": cluster.TRIES - 1}
        self._task: Any = ray.remote(max_calls=1, scheduling_strategy="SPREAD", **options)(_do)
        self._count, self._say = count, say
        self._mark = root.resolve() / f".shared-{secrets.token_hex(8)}"
        self._running: dict[Any, Job] = {}

    def __enter__(self) -> Self:
        self._mark.touch()
        return self

    def __exit__(self, *_: object) -> None:
        for promise in self._running:
            ray.cancel(promise, force=True)
        self._mark.unlink(missing_ok=True)

    def run(self, jobs: Sequence[Job]) -> Iterator[tuple[Job, Outcome]]:
        waiting, running = list(jobs), self._running
        try:
            while waiting or running:
                while waiting and len(running) < self._count:
                    parcel = cluster.Parcel.of(waiting[0], with_models=True)
                    running[self._task.remote(parcel, self._mark)] = waiting.pop(0)
                for promise in ray.wait(list(running), timeout=1)[0]:
                    yield running.pop(promise), _outcome(promise)
        except KeyboardInterrupt:
            self._say("Waiting for the running cells to save. Ctrl-C again ends them at once.")
            for promise in running:
                ray.cancel(promise)
            ray.wait(list(running), num_returns=max(1, len(running)))
            raise


def _outcome(promise: Any) -> Outcome:
    try:
        outcome: Any = ray.get(promise)
    except ray.exceptions.RayError as error:
        return Outcome(f"Ray could not finish it: {' '.join(str(error).split())[:300]}")
    return outcome


def _do(parcel: cluster.Parcel, mark: Path) -> Outcome:
    deadline = time.monotonic() + _LOCK_WAIT
    try:
        if not mark.exists():
            raise InputError(f"{mark.parent} is not there. Put --out on a disk that nodes share.")
        job = parcel.open()
    except InputError as error:
        return Outcome(cluster.on_this_node(error), is_refused=True)
    while (outcome := do(job)).is_busy and time.monotonic() < deadline:
        time.sleep(1)
    return outcome

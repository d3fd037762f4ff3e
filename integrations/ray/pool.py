"""The command's side of its workers: it hands out jobs, and makes their model calls.

A lost worker's job starts again elsewhere. The run's log answers the calls that it had made, so
none is paid for twice, and its record is written here, once.
"""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable
from typing import Any

import ray
import ray.exceptions

from ...agents.settings import SpreadConfig
from ...core.errors import InputError, Stopped
from ...core.executor import Cancelled
from ...driver.executors import Rebuild, Work
from . import cluster
from .worker import News, Worker, plain

_LOST = (ray.exceptions.RayActorError, ray.exceptions.OutOfMemoryError)
_get: Callable[[Any], Any] = ray.get
_GRACE = 5.0  # seconds for workers to close their engines


class Pool:
    """Ray actors that do a command's jobs."""

    def __init__(self, address: str, settings: SpreadConfig, work: Work, rebuild: Rebuild) -> None:
        sent = rebuild, settings.model_copy(update={"cache": None, "progress": False})
        self._callers = {caller.key: caller for caller in work.callers}
        versions = {key: caller.describe()["version"] for key, caller in self._callers.items()}
        self._briefing = cluster.Parcel.of(sent, with_models=False), plain(work.identity), versions
        cluster.connect(address)
        self._actor: Any = ray.remote(Worker).options(
            num_cpus=1, max_concurrency=settings.concurrency + 2, scheduling_strategy="SPREAD"
        )
        self._changed = threading.Condition()
        self._tickets = itertools.count()
        self._hired: set[Any] = set()
        self._placed: set[Any] = set()
        self._loads: dict[Any, int] = {}  # of those that are ready
        self._error: Exception | None = None
        cores = int(ray.cluster_resources().get("CPU", 0))
        for _ in range(min(settings.workers or max(cores, 1), settings.concurrency)):
            self._hire()

    def do(self, job: Any, on_step: Callable[[], None]) -> Any:
        for _ in range(cluster.TRIES):
            worker = self._claim()
            try:
                return self._follow(worker, job, on_step)
            except _LOST:
                self._replace(worker)
            finally:
                with self._changed:
                    if worker in self._loads:
                        self._loads[worker] -= 1
        raise Stopped(f"{cluster.TRIES} Ray workers died in a row while playing {job!r:.200}.")

    def close(self) -> None:
        with self._changed:
            self._error = Cancelled()
            self._changed.notify_all()
            hired, ready = list(self._hired), list(self._loads)
        if closing := [worker.close.remote() for worker in ready]:
            ray.wait(closing, num_returns=len(closing), timeout=_GRACE)
        for worker in hired:
            ray.kill(worker)

    def _follow(self, worker: Any, job: Any, on_step: Callable[[], None]) -> Any:
        ticket = next(self._tickets)
        news: News = _get(worker.begin.remote(ticket, job))
        while news.call:
            try:
                for _ in range(news.steps):
                    on_step()
                key, arguments = news.call
                answer = self._callers[key].call(*arguments)
            except Exception as error:  # the job meets it where it would have in this process
                answer = error
            news = _get(worker.answer.remote(ticket, answer))
        if news.error:
            raise news.error
        with contextlib.suppress(Cancelled):  # it is finished, so it is worth keeping
            for _ in range(news.steps):
                on_step()
        return news.result

    def _claim(self) -> Any:
        began = time.monotonic()
        with self._changed:
            while not self._loads and not self._error:
                if not self._placed and time.monotonic() - began > cluster.PATIENCE:
                    raise Stopped("The Ray cluster has no free CPU for a worker.")
                self._changed.wait(1)
            if self._error:
                raise self._error
            worker = min(self._loads, key=self._loads.__getitem__)
            self._loads[worker] += 1
            return worker

    def _hire(self, deaths: int = 0) -> None:
        """Start a worker.

        It gets jobs only once it is ready, so none waits on a node that may never come.
        """
        with self._changed:
            if not self._error:
                self._hired.add(worker := self._actor.remote())
                threading.Thread(target=self._prepare, args=(worker, deaths), daemon=True).start()

    def _prepare(self, worker: Any, deaths: int) -> None:
        try:
            _get(worker.__ray_ready__.remote())
            self._placed.add(worker)
            problem = _get(worker.prepare.remote(*self._briefing))
            error = InputError(problem) if problem else None
        except _LOST as loss:
            self._placed.discard(worker)
            if deaths + 1 < cluster.TRIES:
                return self._hire(deaths + 1)
            error = Stopped(f"Ray's workers die as they start: {loss}")
        except Exception as raised:
            error = raised
        with self._changed:
            self._error = self._error or error
            if not self._error:
                self._loads[worker] = 0
            self._changed.notify_all()
        return None

    def _replace(self, worker: Any) -> None:
        with self._changed:
            if self._loads.pop(worker, None) is not None:
                self._placed.discard(worker)
                ray.kill(worker)  # it may only have been out of reach
                self._hire()

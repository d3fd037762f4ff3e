"""Collects a fit's ordinary traces in their order, here or on a cluster."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from ...core.executor import OrderedExecutor
from ...driver.executors import Work, executing, ray_address
from ...envs.native import NativeEnv
from .collecting import Collector
from .settings import FitConfig
from .subject import FitSubject, open_natives
from .traces import Trace


@contextlib.contextmanager
def ordinary_traces(subject: FitSubject, done: int) -> Iterator[Iterator[Trace]]:
    """Those after the first `done`, and more than enough."""
    settings, tasks = subject.settings, subject.tasks.train
    assert subject.collector
    work = _work(subject.collector, subject.natives, tasks)
    numbers = range(done, done + settings.wanted_transitions)
    if ray_address(settings.executor) is None:  # threads would only fight over the interpreter
        yield (work.do(number, _unheeded) for number in numbers)
        return
    at_once, ahead = settings.concurrency, 4 * settings.concurrency
    with (
        executing(
            settings.executor, settings, work, functools.partial(_rebuild, subject.informed, tasks)
        ) as do,
        OrderedExecutor(lambda n: do(n, _unheeded), numbers, at_once, lambda _: ahead) as traces,
    ):
        yield iter(traces)


def _unheeded() -> None:
    """Progress is counted in transitions, not in steps."""


def _work(collector: Collector, natives: Sequence[NativeEnv], tasks: Sequence[str]) -> Work:
    data = [native.benchmark.provenance(native.split).hash for native in natives]
    return Work(lambda number, _: collector.ordinary(tasks, 0, number), {"data": data})


def _rebuild(
    informed: bool, tasks: Sequence[str], settings: FitConfig, resources: contextlib.ExitStack
) -> Work:
    natives = open_natives(settings, resources)
    collector = Collector(natives, informed, settings.simulate_admissible, settings.seed)
    return _work(collector, natives, tasks)

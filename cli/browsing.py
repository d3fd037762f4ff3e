"""`list` and `data`: what there is to play, and which official files are present."""

import shlex
from typing import Any

from ..agents.settings import CommandConfig
from ..core.report.tables import Table, printable
from ..envs import downloads
from ..envs.registry import benchmark_class, benchmark_names
from ..envs.splits import STANDARD
from ..simulators.factory import open_native
from .terminal import Terminal


def list_benchmarks() -> None:
    """Print each benchmark with the sizes of its embedded splits."""
    rows = []
    for name in benchmark_names():
        benchmark = benchmark_class(name)()
        sizes = (f"{len(benchmark.tasks(split)):,}" for split in STANDARD)
        rows.append([name, benchmark.summary, *sizes, str(benchmark.max_steps)])
    terminal = Terminal()
    headers = ["Name", "Task", "Train", "Validation", "Test", "Steps"]
    terminal.table(Table("Benchmarks, with their default tasks", headers, rows))
    terminal.say("\nEach is twingym/<Name>-v0 in gym.make. For official files, run: twingym data")


def list_tasks(given: dict[str, Any]) -> None:
    """Print one environment's task ids, one to a line."""
    settings = CommandConfig.read(given)
    with open_native(settings.env, settings.native_settings, settings.rules) as env:
        print(*map(printable, env.tasks), sep="\n")


def list_data(cache: str | None) -> None:
    """Print every set of official data, and whether it has been downloaded."""
    sets, terminal = downloads.data_sets(cache=cache), Terminal()
    statuses = [(each, each.status()) for each in sets]
    rows = [[each.benchmark, each.name, each.about, status] for each, status in statuses]
    title = f"Official data in {downloads.cache_folder(cache)}"
    terminal.table(Table(title, ["Benchmark", "Set", "Contents", "Status"], rows))
    terminal.say()
    for each, status in statuses:
        if status == "present":
            terminal.say(f"{each.benchmark} {each.name}: --data {shlex.quote(str(each.data))}")
    terminal.say("To download a set, or mend a damaged one, run: twingym data BENCHMARK [SET]")


def fetch_data(given: dict[str, Any]) -> None:
    """Download one set, and print the flag that uses it."""
    path = downloads.download(**given, progress=True)
    Terminal().say(f"Ready. Use it with: --data {shlex.quote(str(path))}")

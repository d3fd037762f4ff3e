"""Each benchmark's training, validation and test tasks, which never overlap."""

from typing import Any, NamedTuple

from ...agents.env_pair import EnvPair, seeded_tasks
from ...core.errors import InputError
from ...core.hashing import digest, stream
from ...envs.parts import Benchmark
from ..settings import TrainConfig

DEFAULT_TEST_TASKS = 300
DEFAULT_VALIDATION_TASKS = 100


class Split(NamedTuple):
    name: str
    tasks: tuple[str, ...]
    hash: str

    def describe(self) -> dict[str, Any]:
        return {"split": self.name, "tasks": len(self.tasks), "hash": self.hash}


def choose_splits(env_pair: EnvPair, settings: TrainConfig, is_trained: bool) -> dict[str, Split]:
    """Choose a benchmark's tasks for each use. One that is held out is only tested."""
    names = {"test": settings.split}
    if is_trained:
        names["train"] = settings.train_split or "train"
    if is_trained and settings.validation_tasks != 0:
        names["validation"] = settings.validation_split or "validation"
    benchmark = env_pair.native.benchmark
    if whole := own_splits(benchmark) if is_trained else None:
        settings.refuse_given(("train_split", "validation_split"), f"has no use in {env_pair.name}")
    whole = whole or {use: open_split(benchmark, use, name) for use, name in names.items()}
    for first, second in (("train", "test"), ("train", "validation"), ("validation", "test")):
        if first not in names or second not in names:
            continue
        if shared := set(whole[first].tasks) & set(whole[second].tasks):
            raise InputError(
                f"{env_pair.name}'s {first} and {second} splits share {len(shared)} tasks, such as "
                f"{min(shared)!r}. Choose splits that are apart."
            )
    counts = {
        "test": ("tasks", settings.tasks, DEFAULT_TEST_TASKS),
        "validation": ("validation-tasks", settings.validation_tasks, DEFAULT_VALIDATION_TASKS),
        "train": ("train-tasks", settings.train_tasks, None),
    }
    chosen = {}
    for use in names:
        (flag, given, default), tasks = counts[use], whole[use].tasks
        if given and given > len(tasks):
            raise InputError(f"--{flag} is {given}, but {env_pair.name} has only {len(tasks)}.")
        # The same tasks whatever the seed, so that runs with different seeds can be paired.
        count = given or min(default or len(tasks), len(tasks))
        chosen[use] = whole[use]._replace(tasks=seeded_tasks(tasks, 0, count))
    return chosen


def open_split(benchmark: Benchmark, use: str, name: str | None, fix: str = "") -> Split:
    """Return the split called `name`. An error names the flag for `use`, or else `fix`."""
    try:
        tasks, provenance = benchmark.tasks(name), benchmark.provenance(name)
    except InputError as error:
        other = ", or --validation-tasks 0" if use == "validation" else ""
        raise InputError(f"{error} Set {fix or f'--{use}-split{other}'}.") from None
    return Split(provenance.split, tasks, provenance.hash)


def own_splits(benchmark: Benchmark) -> dict[str, Split] | None:
    """Divide the tasks of an environment that has no splits, or else return None.

    An environment with one list of tasks gives a fifth to testing and a tenth to validation.
    """
    if benchmark.parts.engine.has_splits:
        return None
    tasks = list(benchmark.tasks(None))
    if len(tasks) < 10:
        raise InputError(
            f"{benchmark.name} has {len(tasks)} tasks. Holding some out takes at least 10."
        )
    stream("own splits").shuffle(tasks)
    first, second = len(tasks) // 5, len(tasks) * 3 // 10
    parts = {"test": tasks[:first], "validation": tasks[first:second], "train": tasks[second:]}
    return {use: Split(use, tuple(sorted(part)), digest(part)) for use, part in parts.items()}

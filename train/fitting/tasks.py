"""Which tasks a twin is fitted on, and which each of its checks gets. No task serves twice."""

from collections.abc import Collection
from typing import NamedTuple

from ...agents.env_pair import seeded_tasks
from ...core.errors import InputError
from ...envs.contract import Benchmark
from ..splits import open_split, own_splits
from .settings import FitConfig


class Tasks(NamedTuple):
    """`borrowed` of the checks' tasks come from the training split, and are not fitted on."""

    train: tuple[str, ...]
    checks: tuple[tuple[str, ...], ...]
    borrowed: int
    hash: str


def divide(benchmark: Benchmark, settings: FitConfig, logged: Collection[str] | None) -> Tasks:
    """The test split is left for the user's own check."""
    looks, size = settings.rounds + 1, settings.tasks_per_check
    if own := own_splits(benchmark) or {}:
        settings.refuse_given(("split", "validation_split"), f"has no use in {benchmark.name}")
    split = own.get("train") or open_split(benchmark, "train", settings.split or "train", "--split")
    if not size:
        return Tasks(split.tasks, (), 0, split.hash)
    name, fix = settings.validation_split or "validation", "--validation-split or --check-tasks 0"
    held = own.get("validation") or open_split(benchmark, "validation", name, fix)
    if logged is None and (both := set(split.tasks) & set(held.tasks)):
        raise InputError(
            f"The splits to fit on and to check on share {len(both)} tasks, such as "
            f"{min(both)!r}. Choose another --split or --validation-split."
        )
    taken = set(logged or ())
    fresh, spare = (
        [task for task in seeded_tasks(each.tasks, settings.seed, None) if task not in taken]
        for each in (held, split)
    )
    pool = list(dict.fromkeys([*fresh, *spare[: len(spare) // 3]]))
    if len(pool) < looks * (size if settings.check_tasks else 1):
        raise InputError(
            f"{looks} checks of {size} fresh tasks need {looks * size}, and {benchmark.name} can "
            f"spare {len(pool)}. Lower --check-tasks or --rounds."
        )
    size = min(size, len(pool) // looks)
    checks = tuple(tuple(pool[n * size : (n + 1) * size]) for n in range(looks))
    borrowed = set(pool[len(fresh) : looks * size])
    train = tuple(task for task in split.tasks if task not in borrowed)
    return Tasks(train, checks, len(borrowed), split.hash)

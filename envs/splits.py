"""Named, disjoint lists of task ids."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePosixPath

from ..core.errors import InputError, unknown

STANDARD = ("train", "validation", "test")
# Matches a split's name, or an alias, in the name of a file.
SPLIT_WORD = re.compile(r"(?<![a-z])(?:train(?:ing)?|dev|val(?:id(?:ation)?)?|test)(?![a-z])")
_ALIASES = {"dev": "validation", "val": "validation", "valid": "validation", "training": "train"}


def split_in(name: PurePosixPath) -> str | None:
    """The split that a file's name gives, or else its folder's."""
    for part in name.parts[::-1][:2]:
        for word in reversed(re.findall("[a-z]+", part.lower())):
            if _ALIASES.get(word, word) in STANDARD:
                return _ALIASES.get(word, word)
    return None


def splits_in(names: Iterable[PurePosixPath]) -> dict[PurePosixPath, str | None]:
    """Return the split that each file's name gives, or else its folder's.

    A folder gives none if one of its files names another. So `training_data/` with
    `gsm8k_test.jsonl` in it does not put `math500.jsonl` in `train`.
    """
    own = {name: split_in(PurePosixPath(name.name)) for name in names}
    mixed = {
        name.parent
        for name, split in own.items()
        if split not in (None, split_in(PurePosixPath(name.parent.name)))
    }
    return {name: split if name.parent in mixed else split_in(name) for name, split in own.items()}


class Splits:
    """A data set's task ids by split. `source` names the data set in errors.

    The standard splits always exist, even if they are empty, and `all` is the union of every split.
    """

    def __init__(self, tasks: Mapping[str, Iterable[str]], source: str) -> None:
        self._tasks = dict.fromkeys(STANDARD, ()) | {n: tuple(sorted(t)) for n, t in tasks.items()}
        self._source = source

    @classmethod
    def of_generated(cls, tasks: Mapping[str, tuple[str, int]]) -> "Splits":
        """Return the splits of generated tasks, given each id's split and number."""
        ids: dict[str, list[str]] = {}
        for task, (split, _) in tasks.items():
            ids.setdefault(split, []).append(task)
        return cls(ids, "The generated set")

    def name(self, split: str | None) -> str:
        """Return a split's own name. None means `test`, or else the first split with tasks."""
        if split is None:
            order = ("test", "validation", *self._tasks)
            return next((name for name in order if self._tasks[name]), "test")
        name = str(split).lower()
        name = name if name in self._tasks else _ALIASES.get(name, name)
        if name not in (*self._tasks, "all"):
            raise unknown("split", split, (*self._tasks, "all"))
        return name

    def tasks(self, split: str | None) -> tuple[str, ...]:
        name = self.name(split)
        if name == "all":
            tasks = tuple(sorted(set().union(*self._tasks.values())))
        else:
            tasks = self._tasks[name]
        if tasks:
            return tasks
        others = ", ".join(each for each, ids in self._tasks.items() if ids) or "none"
        raise InputError(f"{self._source} has no {name} tasks. Splits with tasks: {others}.")

    def unknown_task(self, task: str) -> InputError:
        return unknown("task", task, self.tasks(None))

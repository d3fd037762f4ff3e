"""The tasks on offer: one for each craftable item, or those that were recorded upstream.

Changing the lists or the splits needs a new `VERSION`.
"""

import functools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...core.datafiles import BadRecord, DataFile, Record, Skipped, find_files
from ...core.errors import InputError
from ...core.hashing import digest, stream
from ..splits import Splits, split_in
from .actions import read_action
from .book import Book
from .engine import Task
from .recipe_files import EXPECTED, OMITTED, RecipeFile, book_of, default_book, read_recipe

VERSION = 1
SHARES = {"test": 300, "train": 200, "validation": 44}
DISTRACTORS = 10

_COMMAND = re.compile(r"^[ \t]*(craft .*)", re.MULTILINE)
_GOAL = re.compile(r"^[ \t]*Goal: craft (.*)", re.MULTILINE)


def deal(book: Book) -> dict[str, list[str]]:
    """Deal each goal, by depth, to the split that is furthest behind its share."""
    splits: dict[str, list[str]] = {name: [] for name in SHARES}
    for goal in sorted(book.recipes, key=lambda goal: (book.depth[goal], digest("split", goal))):
        splits[min(SHARES, key=lambda name: (len(splits[name]) + 0.5) / SHARES[name])].append(goal)
    return splits


@functools.lru_cache(maxsize=4096)
def generate(book: Book, goal: str) -> Task:
    """Return a task that lists the goal's recipe tree, shuffled among other uses of its inputs."""
    rng, tree, uses = stream("textcraft", goal), book.tree([goal]), _uses(book)
    needed = [recipe.command for recipe in tree]
    pool: set[str] = set()
    for recipe in tree:
        for name, _ in recipe.inputs:
            pool.update(rng.sample(uses[name], min(len(uses[name]), DISTRACTORS)))
    others = sorted(pool - set(needed))
    commands = needed + rng.sample(others, min(len(others), DISTRACTORS))
    rng.shuffle(commands)
    return Task(goal, tuple(commands), book)


@functools.lru_cache(maxsize=16)
def _uses(book: Book) -> dict[str, list[str]]:
    uses = defaultdict(list)
    for item in sorted(book.recipes):
        for recipe in book.recipes[item]:
            for name, _ in recipe.inputs:
                uses[name].append(recipe.command)
    return dict(uses)


def describe_task(task: Task) -> str:
    """Return a task's opening."""
    return "\n".join(["Crafting commands:", *task.commands, "", f"Goal: craft {task.goal}."])


def read_opening(text: str) -> tuple[str, tuple[str, ...]]:
    """Return the goal, or nothing if there is none, and the listed commands."""
    goal = _GOAL.search(text)
    commands = tuple(command.strip() for command in _COMMAND.findall(text))
    return (goal[1].strip().removesuffix(".") if goal else ""), commands


_FIELDS = ("observations", "conversations", "messages", "type")
_ADAPT_KEY = re.compile(r"\s*env_\d+\s*", re.IGNORECASE)


class Library(NamedTuple):
    """A set of tasks with its recipe book and splits."""

    source: str
    splits: Splits
    book: Book
    recorded: Mapping[str, Task]  # empty if the tasks are generated from `book`

    def task(self, name: str) -> Task:
        if name in self.recorded:
            return self.recorded[name]
        if self.recorded or name not in self.book.recipes:
            raise self.splits.unknown_task(name)
        return generate(self.book, name)

    def hash(self, split: str | None) -> str:
        names = self.splits.tasks(split)
        if not self.recorded:
            return digest(VERSION, self.book.key, names)
        tasks = [self.recorded[name] for name in names]
        return digest([(task.goal, task.commands, task.book.key) for task in tasks])


class _Recording(NamedTuple):
    record: Record
    source: str  # a key of `OMITTED`
    opening: str


@functools.cache
def default_library() -> Library:
    """Return the tasks made from the `textcraft` package's recipes."""
    source = f"embedded recipes of the textcraft package (lists and splits version {VERSION})"
    return Library(source, Splits(deal(default_book()), "TextCraft"), default_book(), {})


def read_library(data: str | os.PathLike[str]) -> Library:
    """Read recipes, recorded tasks or both. Without recordings, each craftable item is a task."""
    recipes: list[RecipeFile] = []
    recordings: list[tuple[str, _Recording]] = []
    skipped = Skipped()

    def read(file: DataFile, record: Record) -> list[_Recording]:
        if found := list(_recordings(record)):
            return found
        if record.get("type", str, None) is None:
            raise record.error("is neither a recipe nor a task")
        if recipe := read_recipe(file.stem, record):
            recipes.append(recipe)
        return []

    for file in find_files(data, EXPECTED, fields=_FIELDS[:2]):
        for found in skipped.over(file.records(EXPECTED, _FIELDS), functools.partial(read, file)):
            recordings += [(split_in(file.name) or "test", each) for each in found]
    name = Path(data).expanduser().absolute().name
    books = {each: book_of(recipes, each) if recipes else default_book(each) for each in OMITTED}
    book = books["AgentGym"]
    if not recordings:
        said = skipped.finish()
        if not recipes or not book.recipes:
            raise InputError(f"{data} holds no usable crafting recipe. Expected {EXPECTED}.")
        return Library(f"{name} ({said})" if said else name, Splits(deal(book), name), book, {})

    tasks: dict[str, Task] = {}
    splits: dict[str, list[str]] = defaultdict(list)
    repeats: Counter[str] = Counter()
    for split, recording in recordings:
        try:
            task = _task(recording, books)
        except BadRecord as error:
            skipped.add(error)
            continue
        repeats[task.goal] += 1
        task_id = task.goal if repeats[task.goal] == 1 else f"{task.goal} #{repeats[task.goal]}"
        tasks[task_id] = task
        splits[split].append(task_id)
    if "test" not in splits and "validation" in splits:
        splits["test"] = splits.pop("validation")
    said = skipped.finish(kept=len(tasks))
    return Library(f"{name} ({said})" if said else name, Splits(splits, name), book, tasks)


def _recordings(record: Record) -> Iterator[_Recording]:
    observations = record.get("observations", list, None)
    if observations is not None:
        if not observations or not isinstance(observations[0], str):
            raise record.error("has no opening text in `observations`")
        yield _Recording(record, "AgentGym", observations[0])
    elif turns := record.first(("conversations", "messages"), list):
        yield _Recording(record, "AgentGym", _opening(record, turns))
    for key in filter(_ADAPT_KEY.fullmatch, record.fields):
        part = record.within(record.fields[key], key)
        opening = f"{part.get('commands', str)}\nGoal: {part.get('problem', str).strip()}"
        yield _Recording(part, "ADaPT", opening)


def _opening(record: Record, turns: list[Any]) -> str:
    """Return the text that states a recorded episode's task.

    In AgentGym's conversations, the task follows the instructions and the model's "OK".
    """
    for turn in turns:
        message = record.within(turn, "a turn")
        text = message.first(("value", "content"), str) or ""
        if message.first(("from", "role"), str) in ("human", "user") and read_opening(text)[0]:
            return text
    raise record.error("has no turn with the goal `craft <item>.`")


def _task(recording: _Recording, books: Mapping[str, Book]) -> Task:
    """Return the task with its own source's recipes, unless its list shows the other's."""
    record, source, opening = recording
    goal, commands = read_opening(opening)
    if not goal or not commands:
        raise record.error("lacks the crafting commands or the goal `craft <item>.`")
    for book in (books[source], *books.values()):
        if goal in book.recipes and all(_works(book, command) for command in commands):
            return Task(goal, commands, book)
    for command in commands:
        if not _works(books[source], command):
            raise record.error(f"lists {command!r:.120}, which is not among the recipes")
    raise record.error(f"has the goal {goal!r:.60}, which has no recipe")


def _works(book: Book, command: str) -> bool:
    ways = book.recipes.get(read_action(command).item, ())
    return any(recipe.command == command for recipe in ways)

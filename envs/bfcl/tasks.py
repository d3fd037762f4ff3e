"""Tasks and their splits, from the release or from files in BFCL's format."""

import ast
import inspect
import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from ...core.datafiles import Record, Skipped, find_files
from ...core.replies.values import literal, parse_expression
from ...core.rows.files import is_table
from ..splits import splits_in
from ..tools.calls import write_action
from .systems import build
from .upstream import upstream
from .wheel import ANSWERS, CATEGORIES, MODULES, QUESTIONS, Files

FORMAT = (
    "the bfcl-eval wheel, or BFCL's multi-turn files: JSON Lines of {id, question, "
    "initial_config, involved_classes}, with answers of {id, ground_truth} under the same name "
    "in possible_answer/"
)
SCENARIO_CHARACTERS = 200_000
MOST_TURNS, MOST_CALLS = 50, 200
_FIELDS = ("id", "question", "initial_config", "involved_classes", "ground_truth")
_OFFICIAL_ID = re.compile(r"multi_turn_(\w+)_([0-9]{1,6})")
_OFFICIAL_FILE = re.compile(r"bfcl_v\d+_(.+)")
# By the last digit of a task's number, which its four variants share. Tasks 40 and 43 open with
# the same request, and 107 and 136, like 120 and 124, have the same reference calls.
_SPLIT_OF_DIGIT = "test validation test test test train train train train train".split()

OFFICIAL_IDS = tuple(f"multi_turn_{kind}_{n}" for kind in CATEGORIES for n in range(200))


class Task(NamedTuple):
    """One scripted conversation. The last three fields have an entry for each turn."""

    category: str
    classes: tuple[str, ...]
    scenario: str  # `initial_config`, as JSON text
    requests: tuple[str, ...]
    added: tuple[tuple[str, ...], ...]  # the tools that are withheld until that turn
    reference: tuple[tuple[str, ...], ...]  # as actions

    @property
    def is_padded(self) -> bool:
        return "long_context" in self.category or "composite" in self.category


def category_of(task: str) -> str:
    """Return the category that a task's id names."""
    official = _OFFICIAL_ID.fullmatch(task)
    return official[1] if official else "other"


def split_of(task: str) -> str | None:
    """Return the split of a task with an id like upstream's."""
    official = _OFFICIAL_ID.fullmatch(task)
    return _SPLIT_OF_DIGIT[int(official[2][-1])] if official else None


def official_records(files: Files) -> dict[str, tuple[Record, Record]]:
    """Return the question and the answer of each of the release's tasks."""

    def records(pattern: str) -> dict[str, Record]:
        lines = (line for kind in CATEGORIES for line in files[pattern.format(kind)].splitlines())
        return {row["id"]: Record(row, row["id"], FORMAT) for row in map(json.loads, lines)}

    answers = records(ANSWERS)
    return {task: (question, answers[task]) for task, question in records(QUESTIONS).items()}


def read_tasks(data: Path) -> tuple[dict[str, Task], dict[str, str], str]:
    """Return the tasks in a user's files, the split of each, and what was skipped."""
    files, skipped = find_files(data, FORMAT, _is_wanted, _FIELDS[1:]), Skipped()
    if (beside := data.parent / "possible_answer" / data.name).is_file():
        files += find_files(beside, FORMAT)
    files = [file for file in files if _OFFICIAL_FILE.fullmatch(file.stem)] or files
    named = splits_in(file.name for file in files)
    questions: dict[str, Record] = {}
    answers: dict[str, Record] = {}
    splits: dict[str, str] = {}

    def keep(record: Record) -> tuple[str, bool]:
        task = _id(record)
        is_answer = record.get("ground_truth", list, None) is not None
        is_question = not is_answer or record.get("question", object, None) is not None
        for kept in [answers] * is_answer + [questions] * is_question:
            if kept.setdefault(task, record) is not record:
                raise record.error(f"repeats the id {task!r} of {kept[task].place}")
        return task, is_question

    for file in files:
        for task, is_question in skipped.over(file.records(FORMAT, _FIELDS), keep):
            if is_question:
                splits[task] = named[file.name] or split_of(task) or "test"

    def read(record: Record) -> tuple[str, Task]:
        name = _id(record)
        if name not in questions or name not in answers:
            raise record.error(f"has no {'answer' if name in questions else 'question'} beside it")
        task = as_task(name, record, answers[name])
        try:
            build(task.classes, task.scenario, task.is_padded)
        except Exception as error:  # upstream's loaders check nothing, and may raise anything
            raise record.error(f"has an `initial_config` that fails to load: {error!r}") from None
        return name, task

    tasks = dict(skipped.over((answers | questions).values(), read))
    return tasks, {task: splits[task] for task in tasks}, skipped.finish(kept=len(tasks))


def _is_wanted(name: PurePosixPath) -> bool:
    official = _OFFICIAL_FILE.fullmatch(name.name.partition(".")[0])
    is_other = {"unused_datasets", "multi_turn_func_doc"} & set(name.parts)
    return is_table(name) and not is_other and (not official or "multi_turn" in official[1])


def _id(record: Record) -> str:
    return str(record.get("id", (str, int))).strip()


def as_task(name: str, question: Record, answer: Record) -> Task:
    """Return the task that two records describe, or raise `BadRecord`."""
    classes = tuple(dict.fromkeys(map(str, question.get("involved_classes", list))))
    if not classes or not set(classes) <= MODULES.keys():
        raise question.error(f"must take its `involved_classes` from {', '.join(MODULES)}")
    settings = question.get("initial_config", dict, {})
    scenario = json.dumps({each: settings[each] for each in classes if each in settings})
    if len(scenario) > SCENARIO_CHARACTERS:
        raise question.error(f"has an `initial_config` of over {SCENARIO_CHARACTERS} characters")
    turns, expected = question.get("question", list), answer.get("ground_truth", list)
    if not all(isinstance(turn, list) for turn in (*turns, *expected)):
        raise question.error("must have a list for each turn, in `question` and `ground_truth`")
    if len(turns) != len(expected):
        raise answer.error(f"answers {len(expected)} turns, where the question has {len(turns)}")
    if len(turns) > MOST_TURNS or not 0 < sum(map(len, expected)) <= MOST_CALLS:
        raise answer.error(f"must have 1 to {MOST_CALLS} calls, in at most {MOST_TURNS} turns")
    added = _withheld(question, classes, len(turns))
    requests = [
        "\n\n".join(question.within(each, "a message").get("content", str) for each in turn)
        or (upstream().more_tools if tools else "")
        for turn, tools in zip(turns, added, strict=True)
    ]
    if not all(request.strip() for request in requests):
        raise question.error("has a turn with no request")
    reference = tuple(tuple(_action(each, classes, answer) for each in turn) for turn in expected)
    return Task(category_of(name), classes, scenario, tuple(requests), added, reference)


def _withheld(question: Record, classes: Iterable[str], turns: int) -> tuple[tuple[str, ...], ...]:
    given: Mapping[str, Any] = question.get("missed_function", dict, {})
    numbers = [str(turn) for turn in range(turns)]
    for turn, names in given.items():
        is_known = isinstance(names, list) and all(_has(classes, name) for name in names)
        if names is not None and (turn not in numbers[1:] or not is_known):
            raise question.error("must map later turns to lists of tools in `missed_function`")
    return tuple(tuple(given.get(turn) or ()) for turn in numbers)


def _has(classes: Iterable[str], tool: object) -> bool:
    return isinstance(tool, str) and upstream().owners.get(tool, "") in classes


def _action(text: object, classes: Iterable[str], answer: Record) -> str:
    try:
        return action_from_python(str(text), classes)
    except (ValueError, RecursionError) as error:
        raise answer.error(f"has the call {text!r:.80}, but {error}") from None


def action_from_python(text: str, classes: Iterable[str] = MODULES) -> str:
    """Turn a reference call such as `sort('a.txt')` into an action. Nothing in it is run."""
    call = parse_expression(text.strip())
    if not (isinstance(call, ast.Call) and isinstance(call.func, ast.Name)):
        raise ValueError("it is not a call")
    name = call.func.id
    if not _has(classes, name):
        raise ValueError("the task has no such tool")
    method = getattr(upstream().classes[upstream().owners[name]], name)
    keys = [*list(inspect.signature(method).parameters)[1:][: len(call.args)]]
    keys += [each.arg for each in call.keywords if each.arg]
    values = [*map(literal, call.args), *(literal(each.value) for each in call.keywords)]
    if len(set(keys)) != len(values):
        raise ValueError("its arguments do not fit the tool")
    return write_action(name, dict(zip(keys, values, strict=True)))

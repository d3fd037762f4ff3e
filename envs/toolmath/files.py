"""Reads GSM8K, MATH-500, AIME and AMC files, MENTOR's parquet, and questions for search."""

import math
import os
import re
from decimal import Decimal
from typing import Any, NamedTuple

from ...core.datafiles import DataFile, Record, find_files
from ...core.errors import InputError
from ...core.nesting import loads
from ..splits import splits_in
from .answers import ANSWER_LIMIT, last_boxed
from .problem import Problem, trace_annotations
from .replies import tidy

FORMAT = (
    "JSON, JSON Lines or parquet records with a `question` or `problem`, and an `answer`, "
    "`golden_answers` or `reward_model.ground_truth`"
)

_ANNOTATION = re.compile(r"<<([^<>=]*)=[^<>]*>>")
_THOUSANDS = re.compile(r"-?\d{1,3}(?:,\d{3})+(?:\.\d+)?")
_NOT_A_SOURCE = re.compile(
    r"(?<![a-z])(?:train(?:ing)?|test|dev|val(?:id(?:ation)?)?)(?![a-z])|\d{5}-of-\d{5}.*"
)


class Entry(NamedTuple):
    """GSM8K's annotations are turned into calls only when a task is played."""

    problem: Problem
    annotations: tuple[str, ...] = ()

    def with_reference(self) -> Problem:
        if not self.annotations:
            return self.problem
        return self.problem.solved_by(trace_annotations(self.annotations))


def read_entries(data: str | os.PathLike[str]) -> dict[str, dict[str, Entry]]:
    """The entries of each split, by task id."""
    read: dict[tuple[str, str], dict[str, Entry]] = {}
    places: dict[str, str] = {}
    asked: dict[frozenset[tuple[str, str, str]], DataFile] = {}
    files = find_files(data, FORMAT)
    named = splits_in(file.name for file in files)
    for file in files:
        split = named[file.name] or "test"
        problems = set()
        for record in file.records(FORMAT):
            entry = _entry(record, file)
            source = entry.problem.source
            entries = read.setdefault((source, split), {})
            own = record.get("id", (str, int, float), f"{len(entries):04d}")
            task = f"{source}/{split}/{_number_text(record, own)}"
            if task in entries:
                raise record.error(f"repeats the task id {task!r} of {places[task]}")
            entries[task], places[task] = entry, record.place
            problems.add((source, split, entry.problem.question))
        # Ids by position would hide a copy, such as the `socratic` folder of GSM8K's.
        if (first := asked.setdefault(frozenset(problems), file)) is not file:
            raise InputError(
                f"{file.where} asks the same questions as {first.where}, so each would count "
                "twice. Pass a file or folder that holds only one of the two."
            )
    splits: dict[str, dict[str, Entry]] = {}
    for (source, split), entries in read.items():
        stands_in = split == "validation" and (source, "test") not in read
        splits.setdefault("test" if stands_in else split, {}).update(entries)
    return splits


def _entry(record: Record, file: DataFile) -> Entry:
    question = _question(record)
    golden = record.get("golden_answers", (list, str), None)
    if golden is None and _first(record, ("supporting_facts", "paragraphs"), (object,)) is not None:
        # HotpotQA, 2Wiki and MuSiQue, whose answers math-verify would read as products of letters.
        golden = [record.get("answer", str), *record.get("answer_aliases", list, [])]
    if golden is not None:
        answers = _answers(record, golden)
        return Entry(Problem(_source(record, file), question, answers, in_words=True))
    given = _first(record, ("answer", "gold_label"), (str, int, float, list))
    if given is None and record.get("reward_model", object, None) is not None:
        given = _nested(record, "reward_model").get("ground_truth", (str, int, float, list))
    if given is None:
        raise record.error("has no `answer`")
    if isinstance(given, str) and "####" in given:
        solution, _, final = given.rpartition("####")
        final = final.replace(",", "") if _THOUSANDS.fullmatch(final.strip()) else final
        problem = Problem(_source(record, file, "gsm8k"), question, _answers(record, final))
        return Entry(problem, tuple(_ANNOTATION.findall(solution)))
    if isinstance(given, str) and _ANNOTATION.search(given):
        raise record.error("has a worked solution as its `answer`, but no `####` before the result")
    problem = Problem(_source(record, file), question, _answers(record, given))
    return Entry(problem._replace(teacher_tools=_teacher_tools(record)))


def _first(record: Record, names: tuple[str, ...], kind: tuple[type, ...]) -> Any:
    values = (record.get(name, kind, None) for name in names)
    return next((value for value in values if value is not None), None)


def _question(record: Record) -> str:
    question = _first(record, ("question", "problem", "prompt"), (str, list))
    if isinstance(question, list):  # verl's chat messages
        messages = [record.within(message, "a message") for message in question]
        asked = [each.get("content", str) for each in messages if each.get("role", str) == "user"]
        question = "\n\n".join(asked)
    if not question or not question.strip():
        raise record.error("has no `question` or `problem`")
    return question.strip()


def _answers(record: Record, given: Any) -> tuple[str, ...]:
    texts = [_number_text(record, each) for each in (given if isinstance(given, list) else [given])]
    answers = tuple(filter(None, (last_boxed(text) or text for text in texts)))
    if not answers:
        raise record.error("has an empty answer")
    if max(map(len, answers)) > ANSWER_LIMIT:
        raise record.error(f"has an answer that passes the limit of {ANSWER_LIMIT} characters")
    return answers


def _number_text(record: Record, value: Any) -> str:
    """AMC's answers are floats such as 27.0, and Python's 1e-07 is not mathematics."""
    if isinstance(value, str):
        return value.strip()
    if type(value) not in (int, float) or (isinstance(value, float) and not math.isfinite(value)):
        raise record.error(f"has {value!r:.60} where text or a number belongs")
    return format(Decimal(repr(value if value % 1 else tidy(value))), "f")


def _nested(record: Record, name: str) -> Record:
    """MENTOR stores some objects as JSON text."""
    value = record.get(name, (dict, str), {})
    return record.within(_decoded(record, name, value), f"`{name}`")


def _decoded(record: Record, name: str, value: Any) -> Any:
    try:
        return loads(value or "{}") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise record.error(f"has text in `{name}` that is not JSON") from None


def _teacher_tools(record: Record) -> tuple[str, ...]:
    """Only the names are read. The Python source beside them, in `env`, is never run."""
    extra, field = _nested(record, "extra_info"), "tool_calls_used"
    used = _decoded(extra, field, extra.get(field, (list, str), [])) or []
    if not isinstance(used, list):
        raise extra.error(f"has {used!r:.60} as `{field}`, which should be a list")
    names = (n if isinstance(n, str) else extra.within(n, "a call").get("name", str) for n in used)
    return tuple(sorted(set(names)))


def _source(record: Record, file: DataFile, usual: str = "") -> str:
    """The record's own, or the file's name without its split, or else the folder's."""
    named = _NOT_A_SOURCE.sub("", file.stem).strip("-_. ")
    folder = _NOT_A_SOURCE.sub("", file.name.parent.name).strip("-_. ")
    return record.get("data_source", str, "").strip() or named or usual or folder or "math"

"""Reads the common public files of maths problems, MENTOR's parquet, and questions for search."""

import functools
import math
import os
import re
import unicodedata
from collections import Counter
from decimal import Decimal
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from ...core.datafiles import DataFile, Record, Skipped, find_files
from ...core.errors import InputError
from ...core.files import loads
from ..splits import SPLIT_WORD, splits_in
from .answers import ANSWER_LIMIT, last_boxed
from .options import OPTION_FIELDS, chosen_option, read_options, show_options
from .problem import Problem, trace_annotations
from .replies import tidy

FORMAT = (
    "JSON objects or rows with a `question` or `problem`, and an `answer`, `golden_answers`, "
    "`reward_model.ground_truth` or a `solution` with a boxed result"
)

# The names that public sets give each part, in order of preference.
_QUESTION = ("question", "problem", "prompt", "query", "squestion", "input", "instruction")
_STORY = ("body", "passage", "context", "story", "table_title", "table")
_ANSWER = (
    "answer gold_label final_answer expected_answer final_ans answer_number lsolutions "
    "ground_truth correct answerkey golden target label"
).split()
_SOLUTION = ("solution", "response", "output")
FIELDS = (*_QUESTION, *_STORY, *_ANSWER, *_SOLUTION, *OPTION_FIELDS, "golden_answers")

_ANNOTATION = re.compile(r"<<([^<>=]*)=[^<>]*>>")
_THOUSANDS = re.compile(r"-?[1-9]\d{0,2}(?:,\d{3})+(?:\.\d+)?")
_DECIMAL_COMMA = re.compile(r"-?(?:\d+,\d+|\d{1,3}(?:\.\d{3})+,\d+|\d{1,3}(?:\.\d{3}){2,})")
_WIDE_NUMBER = re.compile(r"[\d\s.,\uff0c\uff0d\uff0e-]+")
_BARE_RESULT = re.compile(r"-?[\d.,/]{1,40}")
_NOT_A_SOURCE = re.compile(SPLIT_WORD.pattern + r"|\d{5}-of-\d{5}.*")


class Entry(NamedTuple):
    """A problem as it was read from a file.

    GSM8K's annotations are turned into calls only when a task is played.
    """

    problem: Problem
    annotations: tuple[str, ...] = ()

    def with_reference(self) -> Problem:
        if not self.annotations:
            return self.problem
        return self.problem.solved_by(trace_annotations(self.annotations))


def read_entries(data: str | os.PathLike[str]) -> tuple[dict[str, dict[str, Entry]], str]:
    """Return the entries of each split by task id, and what was skipped."""
    reader = _Reader()
    asked: dict[frozenset[tuple[str, str, str]], DataFile] = {}
    files = find_files(data, FORMAT, fields=_QUESTION)
    named = splits_in(map(_set_name, files))
    for file in files:
        split = named[_set_name(file)] or "test"
        problems = frozenset((p.source, split, p.question) for p in reader.read(file, split))
        # Ids by position would hide a copy, such as the `socratic` folder of GSM8K's.
        first = asked.setdefault(problems, file)
        if problems and first is not file and not file.stem.isdigit():
            raise InputError(
                f"{file.where} asks the same questions as {first.where}, so each would count "
                "twice. Pass a file or folder that holds only one of the two."
            )
    splits: dict[str, dict[str, Entry]] = {}
    for (source, split), entries in reader.entries.items():
        stands_in = split == "validation" and (source, "test") not in reader.entries
        splits.setdefault("test" if stands_in else split, {}).update(entries)
    return splits, reader.skipped.finish()


def _set_name(file: DataFile) -> PurePosixPath:
    """Return the name of the set that a file belongs to.

    MATH keeps each problem in a file of its own, as in test/algebra/1.json.
    """
    is_single = file.stem.isdigit() and len(file.name.parts) > 2
    return file.name.parent if is_single else file.name


class _Reader:
    def __init__(self) -> None:
        self.entries: dict[tuple[str, str], dict[str, Entry]] = {}
        self.skipped = Skipped()
        self._places: dict[str, str] = {}
        self._gaps: Counter[tuple[str, str]] = Counter()
        self._placed = 0  # the skipped records that `_gaps` accounts for

    def read(self, file: DataFile, split: str) -> list[Problem]:
        self._placed = self.skipped.count
        add = functools.partial(self._add, file, split)
        return list(self.skipped.over(file.records(FORMAT, FIELDS), add))

    def _add(self, file: DataFile, split: str, record: Record) -> Problem:
        entry = _entry(record, file)
        group = entry.problem.source, split
        # A skipped record keeps its position, so that mending it changes no other task's id.
        self._gaps[group] += self.skipped.count - self._placed
        self._placed = self.skipped.count
        position = len(self.entries.get(group, ())) + self._gaps[group]
        usual = file.stem if _set_name(file) != file.name else f"{position:04d}"
        own = _number_text(record, record.get("id", (str, int, float), usual))
        task = f"{entry.problem.source}/{split}/{own}"
        if task in self._places:
            raise record.error(f"repeats the task id {task!r} of {self._places[task]}")
        self.entries.setdefault(group, {})[task] = entry
        self._places[task] = record.place
        return entry.problem


def _entry(record: Record, file: DataFile) -> Entry:
    question = _question(record)
    golden = record.get("golden_answers", (list, str), None)
    if golden is None and record.first(("supporting_facts", "paragraphs"), object) is not None:
        # HotpotQA, 2Wiki and MuSiQue, whose answers math-verify would read as products of letters.
        golden = [record.get("answer", str), *record.get("answer_aliases", list, [])]
    if golden is not None:
        answers = _answers(record, golden)
        return Entry(Problem(_source(record, file), question, answers, in_words=True))
    question, given = _with_story(record, question), _given_answer(record)
    if listed := read_options(record):
        question = show_options(question, listed)
        return Entry(Problem(_source(record, file), question, chosen_option(record, listed, given)))
    if isinstance(given, str) and "####" in given:
        solution, _, final = given.rpartition("####")
        final = final.partition("\nThe answer is")[0]
        final = final.replace(",", "") if _THOUSANDS.fullmatch(final.strip()) else final
        problem = Problem(_source(record, file, "gsm8k"), question, _answers(record, final))
        return Entry(problem, tuple(_ANNOTATION.findall(solution)))
    if isinstance(given, str) and _ANNOTATION.search(given):
        raise record.error("has a worked solution as its `answer`, but no `####` before the result")
    if record.is_flat and isinstance(given, str):
        given = _sheet_number(record, question, given)
    problem = Problem(_source(record, file), question, _answers(record, given))
    return Entry(problem._replace(teacher_tools=_teacher_tools(record)))


def _sheet_number(record: Record, question: str, cell: str) -> str:
    """Return a spreadsheet's number in the usual notation.

    Spreadsheets that separate cells with semicolons write 1234.5 as 1.234,5.
    """
    text = unicodedata.normalize("NFKC", cell).strip() if _WIDE_NUMBER.fullmatch(cell) else cell
    text, has_semicolons = text.strip(), record.separator == ";"
    if has_semicolons and re.fullmatch(r"-?[1-9]\d{0,2}[.,]\d{3}", text):
        raise record.error(f"has the answer {text}, which could be either a decimal or thousands")
    if _THOUSANDS.fullmatch(text) or not _DECIMAL_COMMA.fullmatch(text):
        return text
    if "$" in question or "\\" in question:
        return text  # in LaTeX sets, 2,5 lists two answers
    if has_semicolons or "." in text:
        return text.replace(".", "").replace(",", ".")
    raise record.error(
        f"has the answer {text}, which could be a decimal or two numbers. Write a point, or a "
        "space after the comma"
    )


def _given_answer(record: Record) -> Any:
    kinds = (str, int, float, list)
    given = record.first(_ANSWER[:2], kinds)
    if given is None and record.get("reward_model", object, None) is not None:
        given = _nested(record, "reward_model").get("ground_truth", kinds)
    if given is None:
        given = record.first(_ANSWER[2:], kinds)
    if given is None:
        given = _in_solution(str(record.first(_SOLUTION, (str, int, float)) or ""))
    if given is None:
        raise record.error("has no `answer`")
    if isinstance(given, list) and "list" in record.get("answer_type", str, "").lower():
        return str(given)  # TheoremQA's: one answer that is a list, not a list of right ones
    return str(given) if isinstance(given, bool) else given


def _in_solution(solution: str) -> str | None:
    if "####" in solution and not last_boxed(solution):
        return solution
    if stated := re.search(r"(?i)the answer is:? *([^\n]{1,200}?)\.?\s*\Z", solution[-300:]):
        return last_boxed(solution) or stated[1]
    return last_boxed(solution) or (solution if _BARE_RESULT.fullmatch(solution) else None)


def _with_story(record: Record, question: str) -> str:
    """Return the question with whatever must be read before it.

    SVAMP and ASDiv keep a problem's story apart from its question, and TabMWP its table.
    """
    parts = (record.get(name, object, None) for name in _STORY)
    story = [part.strip() for part in parts if isinstance(part, str) and part.strip()]
    return "\n".join([*(part for part in story if part not in question), question])


def _question(record: Record) -> str:
    question = record.first(_QUESTION, (str, list))
    if isinstance(question, list):  # verl's chat messages
        messages = [record.within(message, "a message") for message in question]
        asked = [each.get("content", str) for each in messages if each.get("role", str) == "user"]
        question = "\n\n".join(asked)
    if not question or not question.strip():
        question = record.get("instruction", str, "")  # Alpaca's layout, with an empty `input`
    if not question.strip():
        raise record.error("has no `question` or `problem`")
    return question.strip()


def _answers(record: Record, given: Any) -> tuple[str, ...]:
    listed = given if isinstance(given, list) else [given]
    texts = [_number_text(record, each) for each in listed]
    answers = tuple(filter(None, (last_boxed(text) or text for text in texts)))
    if not answers:
        raise record.error("has an empty answer")
    if max(map(len, answers)) > ANSWER_LIMIT:
        raise record.error(f"has an answer that passes the limit of {ANSWER_LIMIT} characters")
    return answers


def _number_text(record: Record, value: Any) -> str:
    """Return an answer as text.

    AMC's answers are floats such as 27.0, and Python's 1e-07 is not mathematics.
    """
    if isinstance(value, str):
        return value.strip()
    if type(value) not in (int, float) or (isinstance(value, float) and not math.isfinite(value)):
        raise record.error(f"has {value!r:.60} where text or a number belongs")
    return format(Decimal(repr(value if value % 1 else tidy(value))), "f")


def _nested(record: Record, name: str) -> Record:
    """Return an object inside a record. MENTOR stores some as JSON text."""
    value = record.get(name, (dict, str), {})
    return record.within(_decoded(record, name, value), f"`{name}`")


def _decoded(record: Record, name: str, value: Any) -> Any:
    try:
        return loads(value or "{}") if isinstance(value, str) else value
    except (ValueError, RecursionError):
        raise record.error(f"has text in `{name}` that is not JSON") from None


def _teacher_tools(record: Record) -> tuple[str, ...]:
    """Return the tools that MENTOR's teacher used.

    Only the names are read. The Python source beside them, in `env`, is never run.
    """
    extra, field = _nested(record, "extra_info"), "tool_calls_used"
    used = _decoded(extra, field, extra.get(field, (list, str), [])) or []
    if not isinstance(used, list):
        raise extra.error(f"has {used!r:.60} as `{field}`, which should be a list")
    names = (n if isinstance(n, str) else extra.within(n, "a call").get("name", str) for n in used)
    return tuple(sorted(set(names)))


def _source(record: Record, file: DataFile, usual: str = "") -> str:
    """The record's own, or the file's name without its split, or else the folder's."""
    stem = file.stem if _set_name(file) == file.name else ""
    named = _NOT_A_SOURCE.sub("", stem).strip("-_. ")
    folder = _NOT_A_SOURCE.sub("", file.name.parent.name).strip("-_. ")
    return record.get("data_source", str, "").strip() or named or usual or folder or "math"

"""Reads BFCL's question files, and the answers in `possible_answer/` beside them."""

import os
import re
from pathlib import Path, PurePosixPath

from ...core.datafiles import DataFile, Record, Skipped, find_files
from ...core.replies.call_forms import api_name
from ...core.rows.files import is_table
from ..splits import splits_in
from .case import TYPES, Case, Expected, Schema

FORMAT = (
    "BFCL's single-turn files: JSON Lines of {id, question, function}, with answers of "
    "{id, ground_truth} under the same name in possible_answer/"
)
MOST_CALLS = 100
_FIELDS = ("id", "question", "function", "ground_truth")
_NAME_LIMIT = 64  # OpenAI's

_OFFICIAL = re.compile(r"bfcl_v\d+_(.+)")
_CATEGORY = re.compile(
    r"(?:live_)?(?:simple|simple_python|multiple|parallel|parallel_multiple|irrelevance)"
)
_OTHER_RULES = re.compile(r"java|multi_turn|memory|web_search|(?<!ir)relevance|^exec|^rest$|^sql$")


def read_cases(data: str | os.PathLike[str]) -> tuple[dict[str, dict[str, Case]], str]:
    """Return the cases of each split by id, and what was skipped."""
    questions: dict[str, Record] = {}
    answers: dict[str, Record] = {}
    split_of: dict[str, str] = {}
    files, skipped = _files(data), Skipped()
    named = splits_in(file.name for file in files)

    def sort(record: Record) -> str | None:
        """File a record as a question, an answer or both. It gives a question's id."""
        task = _id(record)
        has_answer = record.get("ground_truth", list, None) is not None
        is_question = not has_answer or record.get("question", object, None) is not None
        for kind, belongs in ((answers, has_answer), (questions, is_question)):
            if belongs and kind.setdefault(task, record) is not record:
                raise record.error(f"repeats the id {task!r} of {kind[task].place}")
        return task if is_question else None

    for file in files:
        asked = filter(None, skipped.over(file.records(FORMAT, _FIELDS), sort))
        split_of |= dict.fromkeys(asked, named[file.name] or "test")

    def read(record: Record) -> tuple[str, Case]:
        task = _id(record)
        if task not in questions:
            raise record.error(f"answers {task!r}, for which there is no question")
        return task, _case(task, record, answers.get(task))

    cases: dict[str, dict[str, Case]] = {}
    unasked = (record for task, record in answers.items() if task not in questions)
    for task, case in skipped.over([*unasked, *questions.values()], read):
        cases.setdefault(split_of[task], {})[task] = case
    if "test" not in cases and "validation" in cases:
        cases["test"] = cases.pop("validation")
    return cases, skipped.finish(kept=sum(map(len, cases.values())))


def _id(record: Record) -> str:
    return str(record.get("id", (str, int))).strip()


def _files(data: str | os.PathLike[str]) -> list[DataFile]:
    files = find_files(data, FORMAT, _is_wanted, _FIELDS[1:])
    path = Path(data).expanduser()
    if (beside := path.parent / "possible_answer" / path.name).is_file():
        return files + find_files(beside, FORMAT)
    # BFCL's own folder also holds the documents of its multi-turn back ends.
    official = [file for file in files if _OFFICIAL.fullmatch(file.stem)]
    return official or files


def _is_wanted(name: PurePosixPath) -> bool:
    official = _OFFICIAL.fullmatch(name.name.partition(".")[0])
    suits = not official or _CATEGORY.fullmatch(official[1])
    return is_table(name) and bool(suits) and "unused_datasets" not in name.parts


def _case(task: str, record: Record, answer: Record | None) -> Case:
    named = re.fullmatch(r"(.+)_[\d-]+", task)
    category = named[1] if named else "other"
    if _OTHER_RULES.search(category):
        raise record.error(f"is in the category {category}, whose rules ToolCall does not have")
    listed = record.get("function", (list, dict))
    functions = tuple(
        _function(record.within(each, f"function {number}"))
        for number, each in enumerate(listed if isinstance(listed, list) else [listed], 1)
    )
    if len({api_name(function["name"]) for function in functions}) < len(functions):
        raise record.error("offers two functions with the same name")
    case = Case(category, _request(record), functions, ())
    if answer is None and "irrelevance" not in category:
        raise record.error(f"has no answer for {task!r}")
    return case._replace(expected=_expected(case, answer)) if answer else case


def _request(record: Record) -> str:
    question = record.get("question", (list, str))
    if isinstance(question, str):
        question = [{"role": "user", "content": question}]
    if len(question) > 1 and isinstance(question[0], list):
        raise record.error("has more than one turn")
    turn = question[0] if question and isinstance(question[0], list) else question
    messages = [record.within(message, "a message") for message in turn]
    texts = [(message.get("role", str), message.get("content", str)) for message in messages]
    if not texts:
        raise record.error("has an empty `question`")
    return "\n\n".join(text if len(texts) == 1 else f"{role}: {text}" for role, text in texts)


def _function(record: Record) -> Schema:
    name, parameters = record.get("name", str), record.get("parameters", dict)
    if not 0 < len(name) <= _NAME_LIMIT:
        raise record.error(f"has a name that is not 1 to {_NAME_LIMIT} characters long")
    inner = record.within(parameters, "`parameters`")
    properties, required = inner.get("properties", dict, {}), inner.get("required", list, [])
    if not all(isinstance(each, str) for each in required):
        raise inner.error("has something other than a name in `required`")
    for argument, schema in properties.items():
        inner.within(schema, repr(argument))
        if not isinstance(kind := schema.get("type"), str) or kind not in TYPES:
            raise inner.error(f"gives {argument!r} the type {kind!r}, not one of {list(TYPES)}")
    whole = {"type": "dict"} | parameters | {"properties": properties, "required": required}
    return {"name": name, "description": record.get("description", str, ""), "parameters": whole}


def _expected(case: Case, answer: Record) -> tuple[Expected, ...]:
    expected = []
    for call in answer.get("ground_truth", list):
        if not isinstance(call, dict) or len(call) != 1:
            form = "{function: {argument: [values]}}"
            raise answer.error(f"has {call!r:.60} where {form} belongs")
        ((name, allowed),) = call.items()
        if not isinstance(allowed, dict) or not all(isinstance(v, list) for v in allowed.values()):
            raise answer.error(f"does not list the allowed values of each argument of {name!r}")
        if case.function(name) is None:
            raise answer.error(f"calls {name!r}, which its question does not offer")
        expected.append(Expected(name, allowed))
    if len(expected) > MOST_CALLS:
        raise answer.error(f"passes the limit of {MOST_CALLS} calls")
    return tuple(expected)

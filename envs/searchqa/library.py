"""A set of tasks with the passages that came with it, from the user's files or the generator.

A question may have the layout of FlashRAG, Search-R1, HotpotQA, 2Wiki or MuSiQue.
"""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from ...core.datafiles import DataFile, Record, Skipped, find_files
from ...core.errors import InputError
from ..splits import SPLIT_WORD, Splits, splits_in
from .engine import Question
from .passages import Passage, is_question, passages_beside, read_paragraph, read_passage, titled
from .retrieval import FIELDS, Location, PassageFiles, is_wanted

# FlashRAG's names for the seven sets, by what a file or folder is called.
_SOURCES = {
    "2wikimultihopqa": r"2wiki|2-wiki|2_wiki",
    "hotpotqa": r"hotpot",
    "musique": r"musique",
    "bamboogle": r"bamboogle",
    "triviaqa": r"trivia",
    "popqa": r"popqa",
    "nq": r"(?<![a-z])nq(?![a-z])|natural.?questions",
}

_Proof = tuple[tuple[Passage, ...], tuple[str, ...]]  # a question's `evidence` and `plan`


def _read_question(record: Record, file: DataFile) -> Question:
    """Read one question from a record.

    Its `answers` are empty if the file withholds them, as official test files do.
    """
    text = _read_text(record)
    # FlashRAG keeps a set's own fields under `metadata`.
    metadata = record.get("metadata", dict, None)
    own = record if metadata is None else record.within(metadata, "`metadata`")
    evidence, plan = _read_evidence(own)
    return Question(text, _read_answers(record), _read_source(record, file), evidence, plan)


def _read_id(record: Record) -> str | None:
    given = (str(record.get(name, (str, int), "")).strip() for name in ("id", "_id"))
    return next(filter(None, given), None)


def _read_text(record: Record) -> str:
    text = record.get("question", str, None)
    if text is None and (chat := record.get("prompt", list, None)):
        prompt = record.within(chat[-1], "the last message of `prompt`").get("content", str)
        text = prompt.split("Question:", 1)[-1]  # after Search-R1's instructions
    text = (text or "").strip()
    if not text:
        raise record.error("has no `question`")
    return text if text.endswith("?") else f"{text}?"


def _read_answers(record: Record) -> tuple[str, ...]:
    given: Any = record.get("golden_answers", object, None)
    if given is None and (scoring := record.get("reward_model", dict, None)):
        truth = record.within(scoring, "`reward_model`").get("ground_truth", object)
        given = truth.get("target") if isinstance(truth, dict) else truth
    if given is None:
        given = record.get("answer", object, record.get("answers", object, []))
    answers = [*(given if isinstance(given, list) else [given])]
    answers += record.get("answer_aliases", list, [])
    for answer in answers:
        if isinstance(answer, bool) or not isinstance(answer, str | int | float):
            raise record.error(f"has {answer!r:.60} as an answer, which should be text")
    return tuple(dict.fromkeys(filter(None, (str(answer).strip() for answer in answers))))


def _read_source(record: Record, file: DataFile) -> str:
    if named := record.get("data_source", str, "").strip():
        return named
    layouts = {"paragraphs": "musique", "evidences": "2wikimultihopqa", "level": "hotpotqa"}
    for field, source in layouts.items():
        has_passages = field == "paragraphs" or record.get("context", object, None) is not None
        if has_passages and record.get(field, object, None) is not None:
            return source
    names = (file.stem, file.name.parent.name)
    for name in names:
        for source, pattern in _SOURCES.items():
            if re.search(pattern, name):
                return source
    return next(filter(None, (SPLIT_WORD.sub("", n).strip("-_. ") for n in names)), "questions")


def _read_evidence(record: Record) -> _Proof:
    if steps := record.get("question_decomposition", list, None):
        return _read_decomposition(record, [record.within(s, "a sub-question") for s in steps])
    titles = tuple(dict.fromkeys(t for t, _ in titled(record, "supporting_facts", "sent_id")))
    by_title = {passage.title: passage for passage in passages_beside(record)}
    return tuple(by_title[title] for title in titles if title in by_title), titles


def _read_decomposition(record: Record, steps: list[Record]) -> _Proof:
    """MuSiQue's sub-questions, where `#2` stands for the answer to the second."""
    paragraphs = [record.within(p, "a paragraph") for p in record.get("paragraphs", list, [])]
    by_index = {each.get("idx", (int, float), place): each for place, each in enumerate(paragraphs)}
    answers = {f"#{n}": step.get("answer", str, "") for n, step in enumerate(steps, 1)}
    evidence, plan = [], []
    for step in steps:
        query = re.sub(r"#\d+", lambda m: answers.get(m[0], m[0]), step.get("question", str))
        support = by_index.get(step.get("paragraph_support_idx", (int, float), -1))
        if inline := step.get("support_paragraph", dict, None):
            support = step.within(inline, "`support_paragraph`")
        if support:
            evidence.append(read_paragraph(support))
            query = f"{query} {evidence[-1].title}"
        plan.append(" ".join(query.replace(">>", " ").split()))
    return tuple(evidence), tuple(plan)


EXPECTED = (
    'questions like {"id": "1", "question": "...", '
    '"golden_answers": ["..."]}, or in the layout of Search-R1, HotpotQA, 2Wiki or MuSiQue'
)


_TELLING_RECORDS = 3  # so many at the top of a file tell a corpus from questions


class Library(NamedTuple):
    """The questions of a data set, by task id.

    `passages` streams the corpus. It is None if the files hold only questions.

    `unserved` counts the questions of files without passages, if other questions came with theirs.
    """

    questions: Mapping[str, Question]
    splits: Splits
    source: str
    passages: PassageFiles | None = None
    unserved: int = 0


class _Entry(NamedTuple):
    name: str
    split: str | None
    question: Question


def stamp(location: Location, expected: str = EXPECTED) -> tuple[object, ...]:
    """Return a value that changes whenever the files do, so that each version is read once."""
    root = Path(location).expanduser().absolute()
    files = [root] if root.is_file() else [f.where for f in find_files(root, expected, is_wanted)]
    found = ((str(file), Path(file).stat()) for file in files if Path(file).exists())
    return str(root), *((name, status.st_size, status.st_mtime_ns) for name, status in found)


def open_library(data: Location) -> Library:
    """Read the questions in a file, folder or archive, once for each version of it."""
    return _read_library(stamp(data))


@functools.lru_cache(maxsize=2)
def _read_library(version: tuple[object, ...]) -> Library:
    root = str(version[0])
    entries: list[_Entry] = []
    with_passages, unanswered, without_passages = [], [], 0
    files, skipped = find_files(root, EXPECTED, is_wanted, FIELDS), Skipped()
    named = splits_in(file.name for file in files)
    for file in files:
        found, has_passages = _read_file(file, named[file.name], skipped)
        if found and not any(entry.question.answers for entry in found):
            unanswered.append(file)
            continue
        entries += found
        if has_passages:
            with_passages.append(file)
        else:
            without_passages += len(found)
    said = skipped.finish(kept=len(entries))
    if not entries:
        problem = f"{root} holds passages but no questions; name a corpus with corpus="
        if unanswered:
            where = unanswered[0].where
            problem = f"{where} has no answers, so it cannot be scored; use the set's dev file"
        raise InputError(f"{problem}. Expected {EXPECTED}.")
    questions, tasks = _name_tasks(entries)
    notes = [f"{file.name.name} left out for having no answers" for file in unanswered]
    if repeats := len(entries) - len(questions):
        notes.append(f"{repeats} exact repeats counted once")
    if said:
        notes.append(said)
    source = f"{root} ({'; '.join(notes)})" if notes else root
    passages = PassageFiles(tuple(with_passages)) if with_passages else None
    unserved = without_passages if without_passages < len(entries) else 0
    return Library(questions, Splits(tasks, root), source, passages, unserved)


def _read_file(file: DataFile, split: str | None, skipped: Skipped) -> tuple[list[_Entry], bool]:
    """Return a file's questions, and whether it has passages. Its first records show a corpus."""
    opening = list(itertools.islice(file.records(EXPECTED, FIELDS), _TELLING_RECORDS))
    if not any(map(is_question, opening)):
        passages = Skipped()
        if not list(passages.over(opening, read_passage)):
            passages.finish()
        return [], True
    has_passages = False

    def read(record: Record) -> tuple[Record, str | None, Question]:
        nonlocal has_passages
        if record.get("answerable", object, True) in (False, "False", "false", "FALSE"):
            raise InputError(
                f"{record.place} is marked unanswerable; use MuSiQue's `musique_ans` files. "
                f"Expected {EXPECTED}."
            )
        has_passages |= bool(record.first(("context", "paragraphs"), (list, dict, str)))
        return record, _read_id(record), _read_question(record, file)

    entries, unanswered = [], []
    records, before = file.records(EXPECTED, FIELDS), skipped.count
    for count, (record, own_id, question) in enumerate(skipped.over(records, read)):
        name = own_id or f"{split or 'test'}_{count + skipped.count - before}"
        entries.append(_Entry(name, split, question))
        if not question.answers:
            unanswered.append(record.error("has no answer"))
    if len(unanswered) == len(entries):
        return entries, has_passages  # a file that withholds its answers
    for error in unanswered:
        skipped.add(error)
    return [entry for entry in entries if entry.question.answers], has_passages


def _name_tasks(entries: list[_Entry]) -> tuple[dict[str, Question], dict[str, list[str]]]:
    """Give each question a task id.

    Different questions with one id become `id`, `id#2` and so on.
    """
    tested = {entry.question.source for entry in entries if entry.split == "test"}
    questions: dict[str, Question] = {}
    tasks: dict[str, list[str]] = {}
    seen, uses = set(), Counter[str]()
    for name, split, question in entries:
        if split is None or (split == "validation" and question.source not in tested):
            split = "test"
        task = base = f"{question.source}/{name}"
        if (identity := (base, split, question.text, question.answers)) in seen:
            continue
        seen.add(identity)
        while task in questions:
            uses[base] += 1
            task = f"{base}#{uses[base] + 1}"
        questions[task] = question
        tasks.setdefault(split, []).append(task)
    return questions, tasks

"""Finds the transcripts in a file or a folder, and recognises the format of each."""

import contextlib
import itertools
import os
from array import array
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np

from ...core.errors import InputError, notice
from ...core.files import MEGABYTE, walk_files
from ...core.records import JsonObject
from ...core.rows.columns import column_key
from ...core.rows.files import JSON_SUFFIXES, TableFile
from . import atif, chat, inspect_logs, responses, sharegpt, spans, tau, trainers
from .record import Builder, Transcript
from .values import Broken, decoded

RECORD_LIMIT = 64 * MEGABYTE  # of one line, or one item of a list
FORMATS = (
    "OpenAI chat and Responses, Anthropic, ShareGPT, AgentGym, tau-bench, tau2-bench, Inspect, "
    "OpenTelemetry, ATIF, verifiers and verl"
)

_Reader = Callable[[JsonObject], Iterator[Builder]]
_READERS: tuple[tuple[Callable[[JsonObject], bool], _Reader], ...] = (
    (atif.is_atif, atif.read_atif),
    (inspect_logs.is_inspect, inspect_logs.read_inspect),
    (tau.is_tau2, tau.read_tau2),
    (tau.is_tau, tau.read_tau),
    (trainers.is_verifiers, trainers.read_verifiers),
    (trainers.is_older_verifiers, trainers.read_older_verifiers),
    (sharegpt.is_sharegpt, sharegpt.read_sharegpt),
    (chat.is_chat, chat.read_chat),
    (trainers.is_verl, trainers.read_verl),
    (responses.is_responses, responses.read_responses),
)


def read_transcripts(path: str | os.PathLike[str]) -> Iterator[Transcript]:
    """Read recorded conversations with tool calls. The format is recognised from the content.

    JSON Lines and JSON lists are streamed. In a log of requests, each of which repeats the
    conversation so far, only the longest of a conversation is kept.

    Args:
        path: A file, which may be compressed, or a folder of files.

    Returns:
        An iterator of the episodes, each with a `task` and its `steps`.

    Raises:
        InputError: If the file is broken or in no known format. It names the line and the cause.

    Example:
        ```py
        for episode in read_transcripts("results.json"):
            print(episode.task, [step.action for step in episode.steps])
        ```
    """
    files = _files(Path(path).expanduser())
    if not files:
        raise InputError(f"{path} holds no transcripts. The formats are {FORMATS}.")
    repeated: Iterator[bool] | None = None
    count = 0
    for episode in _episodes(files):
        if episode.is_request:
            repeated = repeated or _repeated_requests(files)
            if next(repeated, False):
                continue
        count += 1
        yield episode.finish()
    if not count:
        raise InputError(f"{path} holds no episodes.")


def is_transcript(path: Path) -> bool:
    """Return whether a file or a folder holds transcripts, and not a table of steps or verdicts."""
    path = path.expanduser()
    try:
        return any(map(_is_recognised, _candidates(path) if path.is_dir() else [path]))
    except InputError:
        return False


def _table(path: Path) -> TableFile:
    return TableFile(PurePosixPath(path.name.lower()), str(path), path)


def _candidates(folder: Path) -> list[Path]:
    suffixes = (*JSON_SUFFIXES, ".eval", ".parquet")
    return sorted(
        file
        for file in walk_files(folder)
        if _table(file).suffix in suffixes and not file.name.startswith(".") and file.is_file()
    )


def _files(path: Path) -> list[Path]:
    if not path.exists():
        raise InputError(f"There is no file or folder {path}. Check the path.")
    if not path.is_dir():
        if not path.is_file():
            raise InputError(f"{path} is a pipe or a device. Save it to a file first.")
        return [path]
    # Harnesses keep their settings and summaries beside the episodes.
    recognised = {file: _is_recognised(file) for file in _candidates(path)}
    others = [file for file, is_one in recognised.items() if not is_one]
    if others and len(others) < len(recognised):
        notice(f"{len(others)} files in {path} are not transcripts, such as {others[0].name}.")
    return [file for file, is_one in recognised.items() if is_one]


def _is_recognised(path: Path) -> bool:
    for _, value in _values(path):
        record = _unwrapped(value)
        if not isinstance(record, dict):
            return False
        columns = set(map(column_key, record))
        if {"task", "step", "action"} <= columns or {"task", "judge"} <= columns:
            return False
        return bool(_reader(record)) or _is_part(record) or spans.has_spans(record)
    return False


def _values(path: Path) -> Iterator[tuple[str, Any]]:
    table = _table(path)
    form = table.form()
    if form == "workbook":  # as any zip file is
        return inspect_logs.archived_samples(path)
    if form == "delimited" and table.suffix not in JSON_SUFFIXES:
        raise InputError(f"{path} is not JSON, so it holds no transcripts.")
    return table.values(form, RECORD_LIMIT)


def _unwrapped(value: Any) -> Any:
    """Take a request out of a log's or a batch's row, and name a bare list of messages."""
    if isinstance(value, list):
        return _conversation(value) if all(isinstance(each, dict) for each in value) else value
    for key in ("request", "body") if isinstance(value, dict) else ():
        if isinstance(request := decoded(value.get(key)), dict):
            return _unwrapped({name: each for name, each in value.items() if name != key} | request)
    return value


def _conversation(parts: list[JsonObject]) -> JsonObject:
    if parts and spans.has_spans(parts[0]):
        return {"spans": parts}
    return {"input" if any(map(responses.is_item, parts)) else "messages": parts}


def _is_part(record: JsonObject) -> bool:
    return chat.is_message(record) or responses.is_item(record)


def _reader(record: JsonObject) -> _Reader | None:
    return next((read for is_its, read in _READERS if is_its(record)), None)


def _episodes(files: list[Path]) -> Iterator[Builder]:
    with contextlib.closing(spans.Traces()) as traces:  # one trace may span several files
        for path in files:
            parts: list[JsonObject] = []  # of a file that is one bare list of messages
            for place, value in _values(path):
                with _located(f"{path}, {place}"):
                    record = _unwrapped(value)
                    if not isinstance(record, dict):
                        raise Broken(f"an episode must be a JSON object, not {value!r:.60}")
                    if read := _reader(record):
                        yield from read(record)
                    elif _is_part(record):
                        parts.append(record)
                    elif spans.has_spans(record):
                        traces.add(record)
                    else:
                        raise Broken(_unknown(record))
            if parts:
                whole = _conversation(parts)
                with _located(str(path)):
                    yield from (_reader(whole) or chat.read_chat)(whole)
        with _located(str(files[0] if len(files) == 1 else files[0].parent)):
            yield from traces.episodes()


def _unknown(record: JsonObject) -> str:
    if "messages" in record:
        return f"`messages` must be a list, not {record['messages']!r:.60}"
    keys = ", ".join(repr(key[:30]) for key in itertools.islice(record, 8)) or "none"
    return f"it is in no known format of transcript. Its keys are {keys}. The formats are {FORMATS}"


@contextlib.contextmanager
def _located(where: str) -> Iterator[None]:
    try:
        yield
    except Broken as cause:
        raise InputError(f"{where}: {cause}.") from None


def _repeated_requests(files: list[Path]) -> Iterator[bool]:
    """Whether each request is the beginning of another, which may be anywhere in the files."""
    wholes, beginnings = array("q"), array("q")
    for episode in _episodes(files):
        if episode.is_request:
            marks = [hash((str(episode.task), mark)) for mark in episode.marks]
            wholes.append(marks[-1])
            beginnings.extend(marks[1:-1])
    ordered = np.sort(np.append(np.asarray(beginnings), np.iinfo(np.int64).max))
    return iter((ordered[np.searchsorted(ordered, wholes)] == wholes).tolist())

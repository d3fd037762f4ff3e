"""Finds a benchmark's data files in a file, a folder or an archive, and reads their records."""

import contextlib
import gzip
import io
import json
import os
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, BinaryIO, NamedTuple, TextIO

from .archives import read_members
from .errors import InputError
from .files import MEGABYTE, past_limits, text_encoding, walk_files
from .nesting import NESTING_LIMIT, loads, shallow

MEMBER_LIMIT = 2048 * MEGABYTE  # a file in an archive is held in memory
DOCUMENT_LIMIT = 1024 * MEGABYTE
RECORD_LIMIT = 16 * MEGABYTE

_TABLES = (".json", ".jsonl", ".ndjson", ".parquet")
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.xz", ".txz", ".tar.bz2")
_REQUIRED: Any = object()
_TYPE_NAMES = {str: "text", list: "a list", dict: "an object", int: "a number", float: "a number"}
_GAP = re.compile(r"\s*")


class Record(NamedTuple):
    """One object of a data file. Field names are matched in any letter case."""

    fields: dict[str, Any]
    place: str
    expected: str

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.place} {problem}. Expected {self.expected}.")

    def get(self, name: str, kind: type | tuple[type, ...], default: Any = _REQUIRED) -> Any:
        value = self.fields.get(name)
        if value is None:
            alike = (v for key, v in self.fields.items() if key.strip().lower() == name.lower())
            value = next(alike, None)
        if value is None:
            if default is _REQUIRED:
                raise self.error(f"has no `{name}`")
            return default
        if not isinstance(value, kind):
            wanted = _TYPE_NAMES.get(kind[0] if isinstance(kind, tuple) else kind, "another type")
            raise self.error(f"has {value!r:.60} as `{name}`, which should be {wanted}")
        return value

    def within(self, value: object, part: str) -> "Record":
        """A nested object, whose errors name `part` of this one."""
        if not isinstance(value, dict):
            raise self.error(f"has {value!r:.60} as {part}, which should be an object")
        return Record(value, f"{self.place}, {part},", self.expected)


@dataclass(frozen=True)
class DataFile:
    """`name` is in lower case, and starts at the folder or archive that the user named."""

    name: PurePosixPath
    where: str
    source: Path | bytes

    @property
    def stem(self) -> str:
        return PurePosixPath(self.name.name.removesuffix(".gz")).stem

    def records(self, expected: str) -> Iterator[Record]:
        """The objects of a JSON list, JSON Lines or parquet file, streamed. It must have one."""
        count = 0
        with self._open(expected) as file:
            is_parquet = file.read(4) == b"PAR1"
            file.seek(0)
            rows = self._parquet(file, expected) if is_parquet else self._json(file, expected)
            for count, (line, value) in enumerate(rows, 1):
                place = f"{self.where}, record {count}" + (f" (line {line})" if line else "")
                if not isinstance(value, dict):
                    raise InputError(f"{place} is {value!r:.60}. Expected {expected}.")
                yield Record(value, place, expected)
        if not count:
            raise InputError(f"{self.where} is empty. Expected {expected}.")

    def document(self, expected: str) -> Record:
        """A file that is one JSON object, read whole."""
        with self._open(expected) as file:
            text = self._text(file).read(DOCUMENT_LIMIT + 1)
        if len(text) > DOCUMENT_LIMIT:
            raise InputError(f"{self.where} passes the limit of {DOCUMENT_LIMIT // MEGABYTE} MB.")
        try:
            value = loads(text) if text.strip() else {}
        except json.JSONDecodeError as error:
            raise self._broken(error.lineno, error.msg, expected) from None
        except (ValueError, RecursionError):
            raise past_limits(self.where) from None
        if not value or not isinstance(value, dict):
            problem = f"holds {text.strip()[:40]!r}" if value else "is empty"
            raise InputError(f"{self.where} {problem}. Expected {expected}.")
        return Record(value, self.where, expected)

    @contextlib.contextmanager
    def _open(self, expected: str) -> Iterator[BinaryIO]:
        source = self.source
        try:
            with source.open("rb") if isinstance(source, Path) else io.BytesIO(source) as file:
                is_packed = file.read(2) == b"\x1f\x8b"
                file.seek(0)
                yield gzip.GzipFile(fileobj=file) if is_packed else file  # type: ignore[misc]
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(
                f"Cannot read {self.where}: {getattr(error, 'strerror', None) or error}. "
                f"It may have been cut off. Expected {expected}."
            ) from None

    def _text(self, file: BinaryIO) -> TextIO:
        return io.TextIOWrapper(file, text_encoding(file, self.where))

    def _broken(self, line: int, cause: str, expected: str) -> InputError:
        return InputError(
            f"{self.where} is not valid JSON at line {line}: {cause}. "
            f"It may have been cut off. Expected {expected}."
        )

    def _json(self, file: BinaryIO, expected: str) -> Iterator[tuple[int, Any]]:
        reader = _JsonReader(self._text(file))
        try:
            yield from reader.values()
        except ValueError as error:
            raise self._broken(reader.line, str(error), expected) from None
        except RecursionError:
            raise past_limits(f"{self.where}, line {reader.line},") from None

    def _parquet(self, file: BinaryIO, expected: str) -> Iterator[tuple[int, Any]]:
        import pyarrow
        import pyarrow.parquet

        try:
            for batch in pyarrow.parquet.ParquetFile(file).iter_batches(1024):
                yield from ((0, row) for row in batch.to_pylist())
        except pyarrow.ArrowException as error:
            raise InputError(
                f"{self.where} is not a whole parquet file ({error}). Expected {expected}."
            ) from None


class _JsonReader:
    """The items of one JSON list, or a run of JSON values, without holding the whole file."""

    def __init__(self, file: TextIO) -> None:
        self.line = 1
        self._file = file
        self._text = ""
        self._at = 0
        self._decode = json.JSONDecoder().raw_decode

    def values(self) -> Iterator[tuple[int, Any]]:
        if self._peek() != "[":
            while self._peek():
                yield self.line, self._value()
            return
        self._at += 1
        while self._peek() != "]":
            yield self.line, self._value()
            if self._peek() not in (",", "]"):
                raise ValueError("a comma or the end of the list is missing")
            self._at += self._peek() == ","
        self._at += 1
        if self._peek():
            raise ValueError("text follows the end of the list")

    def _fill(self) -> bool:
        more = self._file.read(MEGABYTE)
        self._text, self._at = self._text[self._at :] + more, 0
        return bool(more)

    def _advance(self, end: int) -> None:
        self.line += self._text.count("\n", self._at, end)
        self._at = end

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            self._advance(_GAP.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def _value(self) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
            except json.JSONDecodeError as error:
                lines = self._text.count("\n", self._at, error.pos)
                if len(self._text) - self._at <= RECORD_LIMIT and self._fill():
                    continue  # the value may only be cut by the end of the chunk
                self.line += lines
                limit = f", or a record passes the limit of {RECORD_LIMIT // MEGABYTE} MB"
                raise ValueError(error.msg + limit * (len(self._text) > RECORD_LIMIT)) from None
            brackets = sum(self._text.count(each, self._at, end) for each in "{[")
            value = shallow(value) if brackets > NESTING_LIMIT else value
            self._advance(end)
            return value


def is_table(name: PurePosixPath) -> bool:
    return name.name.removesuffix(".gz").endswith(_TABLES)


def find_files(
    data: str | os.PathLike[str],
    expected: str,
    wanted: Callable[[PurePosixPath], bool] = is_table,
) -> list[DataFile]:
    """The wanted files under `data`, sorted by name. A single file is wanted whatever its name."""
    if not isinstance(data, str | os.PathLike) or not str(data).strip():
        raise InputError(f"data must be a path, not {data!r:.60}. Expected {expected}.")
    root = Path(data).expanduser().absolute()

    def suits(name: PurePosixPath) -> bool:
        is_litter = any(part.startswith((".", "__MACOSX")) for part in name.parts)
        return not is_litter and wanted(_lower(name))

    if root.is_dir():
        names = (PurePosixPath(path.relative_to(root).as_posix()) for path in walk_files(root))
        files = [
            DataFile(_lower(root.name / name), str(root / name), root / name)
            for name in names
            if suits(name)
        ]
    elif not root.is_file():
        raise InputError(f"There is no file or folder {root}. Expected {expected}.")
    elif root.name.lower().endswith(_ARCHIVES):
        files = [
            DataFile(_lower(root.name / name), f"{name} in {root}", content)
            for name, content in read_members(root, suits, MEMBER_LIMIT)
        ]
    else:
        # The folder may name the file's source or split, as in nq/test.jsonl.
        files = [DataFile(_lower(PurePosixPath(root.parent.name, root.name)), str(root), root)]
    if not files:
        raise InputError(f"{root} holds no data file. Expected {expected}.")
    return sorted(files, key=lambda file: (file.name, file.where))


def _lower(name: PurePosixPath) -> PurePosixPath:
    return PurePosixPath(str(name).lower())

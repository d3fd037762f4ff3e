"""Finds a benchmark's data files in a file, a folder or an archive, and reads their records."""

import contextlib
import os
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple, TypeVar

from .archives import ARCHIVE_SUFFIXES, MEMBER_LIMIT, read_members
from .errors import InputError, notice
from .files import MEGABYTE, parse_json, walk_files
from .records import JsonObject
from .replies.values import decode
from .rows.columns import Columns, MissingColumn, column_key
from .rows.files import SHEET_SUFFIXES, TableFile, is_table
from .rows.json_rows import DOCUMENT_LIMIT

NAMED_RECORDS = 10  # of those that were skipped

_REQUIRED: Any = object()
_TYPE_NAMES = {str: "text", list: "a list", dict: "an object", int: "a number", float: "a number"}
_QUOTED = r""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_NUMPY_LIST = re.compile(rf"\[(?:\s*+(?:{_QUOTED}))++\s*\]", re.DOTALL)

Item = TypeVar("Item")


class BadRecord(InputError):
    """One record of a data file cannot be used. `cause` says which, and why."""

    def __init__(self, message: str, cause: str = "") -> None:
        super().__init__(message)
        self.cause = cause


class Record(NamedTuple):
    """One object of a data file. Field names are matched in any letter case.

    A record from a spreadsheet `is_flat`: its lists, objects and numbers may be written as text.
    One that could not be read at all has a `problem`.
    """

    fields: JsonObject
    place: str
    expected: str
    is_flat: bool = False
    problem: str = ""
    separator: str = ""  # of the CSV file that it is from

    def error(self, problem: str) -> BadRecord:
        """Return the error for this record, of which `problem` is said."""
        cause = f"{self.place} {problem.removesuffix('.')}"
        return BadRecord(f"{cause}. Expected {self.expected}.", cause)

    def get(self, name: str, kind: type | tuple[type, ...], default: Any = _REQUIRED) -> Any:
        """Return a field of that kind. Raises if it is missing and there is no default."""
        value = self.fields.get(name)
        if value is None:
            key = column_key(name)
            value = next((v for k, v in self.fields.items() if column_key(k) == key), None)
        kinds = kind if isinstance(kind, tuple) else (kind,)
        is_encoded = isinstance(value, str) and kinds[0] in (list, dict) and str not in kinds
        if is_encoded or (self.is_flat and value is not None):
            value = _from_cell(value, kinds)
        if value is None:
            if default is _REQUIRED:
                raise self.error(f"has no `{name}`")
            return default
        if not isinstance(value, kinds):
            wanted = _TYPE_NAMES.get(kinds[0], "another type")
            raise self.error(f"has {value!r:.60} as `{name}`, which should be {wanted}")
        return value

    def first(self, names: Iterable[str], kind: type | tuple[type, ...]) -> Any:
        """Return the first of these fields that the record has, or None."""
        values = (self.get(name, kind, None) for name in names)
        return next((value for value in values if value is not None), None)

    def within(self, value: object, part: str) -> "Record":
        """Return a nested object, whose errors name `part` of this one."""
        if not isinstance(value, dict):
            raise self.error(f"has {value!r:.60} as {part}, which should be an object")
        return Record(value, f"{self.place}, {part},", self.expected)


def _from_cell(cell: Any, kinds: tuple[type, ...]) -> Any:
    """Decode a cell. Where text is the first kind, `[1, 2]` stays text: it may be an interval."""
    if not isinstance(cell, str):
        is_number = isinstance(cell, int | float) and not isinstance(cell, kinds)
        return str(cell) if is_number and str in kinds else cell
    text = cell.strip()
    if not text:
        return None
    if kinds[0] is object and text[0] not in "[{":
        return cell
    if kinds[0] is str and not (len(kinds) > 1 and re.match(r"""\[?\s*\{\s*["']|\[["']""", text)):
        return cell
    with contextlib.suppress(ValueError):
        # numpy writes no commas, and Python would join the strings.
        if _NUMPY_LIST.fullmatch(text):
            value = list(map(decode, re.findall(_QUOTED, text, re.DOTALL)))
        else:
            value = decode(text)
        if isinstance(value, kinds) and (isinstance(value, list | dict) or str not in kinds):
            return value
    return cell


class _Fields(Columns):
    """The columns of a benchmark's data. Records keep their own keys, since one may be an id."""

    advice = ""

    def record(self, value: dict[Any, Any], where: str) -> JsonObject:
        return value

    def unfold(self, value: Any, where: str) -> list[Any]:
        is_record = isinstance(value, dict) and any(
            self.name(key) in self.known and not isinstance(cell, dict | list)
            for key, cell in value.items()
        )
        is_wrapping = isinstance(value, dict) and _is_wrapping(value, self)
        is_table = isinstance(value, list) or (is_wrapping and not is_record)
        return super().unfold(value, where) if is_table else [value]


def _is_wrapping(value: JsonObject, columns: Columns) -> bool:
    """Whether an object holds a whole table, where it might be one record with nested fields."""
    cells = list(value.values())
    if cells and all(isinstance(cell, dict) for cell in cells):
        return all(key.isdigit() for key in value) or all(key.isdigit() for key in cells[0])
    if all(isinstance(cell, list) for cell in cells) and columns.count_in(value) > 1:
        return not {"observations", "prompt"} & value.keys()
    return not columns.count_in(value)


class DataFile(TableFile):
    """A benchmark's data file. Its `name` starts at the folder or archive that the user named."""

    def records(self, expected: str, fields: Collection[str]) -> Iterator[Record]:
        """Stream the file's records. It must have one. `fields` are those that its reader knows."""
        count = 0
        with _expecting(expected):
            is_flat = self.form() in ("delimited", "workbook")
            for row in self.rows(_Fields((), fields)):
                if is_flat and row.is_totals():
                    notice(f"{self.where}, {row.where}, was left out as a row of totals.")
                    continue
                count += 1
                line = f"line {row.line}" if row.line else row.where.partition(",")[0]
                where = f"record {count}" + ("" if line.startswith("record") else f" ({line})")
                place = f"{self.where}, {where}"
                yield Record(row.values, place, expected, is_flat, row.problem, row.separator)
        if not count:
            raise InputError(f"{self.where} is empty. Expected {expected}.")

    def document(self, expected: str) -> Record:
        """Read a file that is one JSON object, whole."""
        with _expecting(expected), self.open_text() as file:
            text = file.read(DOCUMENT_LIMIT + 1)
            if len(text) > DOCUMENT_LIMIT:
                raise InputError(
                    f"{self.where} passes the limit of {DOCUMENT_LIMIT // MEGABYTE} MB."
                )
            value = parse_json(text, self.where) if text.strip() else {}
        if not value or not isinstance(value, dict):
            problem = f"holds {text.strip()[:40]!r}" if value else "is empty"
            raise InputError(f"{self.where} {problem}. Expected {expected}.")
        return Record(value, self.where, expected)


@contextlib.contextmanager
def _expecting(expected: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise type(error)(f"{str(error).strip()} Expected {expected}.") from None


class Skipped:
    """The bad records of one set of files. A few are skipped; mostly bad data is refused."""

    def __init__(self) -> None:
        self.count = 0
        self._good = 0
        self._first: list[BadRecord] = []

    def over(self, records: Iterable[Record], read: Callable[[Record], Item]) -> Iterator[Item]:
        """Yield what `read` makes of each of a file's records, unless it raises `BadRecord`."""
        good, errors, first = 0, 0, None
        for record in records:
            try:
                if record.problem:
                    raise record.error(f"cannot be read: {record.problem}")
                item = read(record)
            except BadRecord as error:
                errors += 1
                first = first or error
                self.add(error)
            else:
                good += 1
                self._good += 1
                yield item
        if first and errors > max(good, 1):
            raise InputError(f"{first} {errors:,} of its {errors + good:,} records are bad.")

    def add(self, error: BadRecord) -> None:
        """Skip a record that turned out to be bad."""
        self.count += 1
        if len(self._first) < NAMED_RECORDS:
            self._first.append(error)

    def finish(self, kept: int | None = None) -> str:
        """Tell the user what was skipped, and return that; or raise if most was.

        `kept` is the number of good records, if any were read more than once.
        """
        if self.count > (self._good if kept is None else kept):
            raise InputError(str(self._first[0]))
        if not self.count:
            return ""
        causes = [error.cause for error in self._first]
        if self.count > len(causes):
            causes.append(f"and {self.count - len(causes):,} more")
        said = f"{self.count:,} bad {'record' if self.count == 1 else 'records'} skipped: "
        notice(f"{said}{'; '.join(causes)}.")
        return said + "; ".join(causes)


def find_files(
    data: str | os.PathLike[str],
    expected: str,
    wanted: Callable[[PurePosixPath], bool] = is_table,
    fields: Collection[str] = (),
) -> list[DataFile]:
    """Return the wanted files under `data`, by name. A single file is wanted whatever its name.

    In a folder or archive, a spreadsheet counts only if it has some of the reader's `fields`.
    """
    if not isinstance(data, str | os.PathLike) or not str(data).strip():
        raise InputError(f"data must be a path, not {data!r:.60}. Expected {expected}.")
    root = Path(data).expanduser().absolute()

    def suits(name: PurePosixPath) -> bool:
        is_litter = any(part.startswith((".", "__MACOSX", "~$")) for part in name.parts)
        # An archive may have an entry for its own folder, ".", which has no name.
        return bool(name.name) and not is_litter and wanted(_lower(name))

    if root.is_dir():
        names = (PurePosixPath(path.relative_to(root).as_posix()) for path in walk_files(root))
        files = [
            DataFile(_lower(root.name / name), str(root / name), root / name)
            for name in names
            if suits(name)
        ]
    elif not root.is_file():
        raise InputError(f"There is no file or folder {root}. Expected {expected}.")
    elif root.name.lower().endswith(ARCHIVE_SUFFIXES):
        files = [
            DataFile(_lower(root.name / name), f"{name} in {root}", content)
            for name, content in read_members(root, suits, MEMBER_LIMIT)
        ]
    else:
        # The folder may name the file's source or split, as in nq/test.jsonl.
        files = [DataFile(_lower(PurePosixPath(root.parent.name, root.name)), str(root), root)]
    if len(files) > 1:
        files = _without_other_sheets(files, fields)
    if not files:
        raise InputError(f"{root} holds no data file. Expected {expected}.")
    return sorted(files, key=lambda file: (file.name, file.where))


def _without_other_sheets(files: list[DataFile], fields: Collection[str]) -> list[DataFile]:
    """Leave out the results, notes and copies that people keep beside their data."""
    originals = {(f.name.parent, f.stem) for f in files if f.suffix not in SHEET_SUFFIXES}
    kept = []
    for file in files:
        if file.suffix not in SHEET_SUFFIXES:
            kept.append(file)
        elif (file.name.parent, file.stem) in originals:
            notice(f"{file.where} was left out, as a copy of the data file of that name.")
        elif fields and not _has_fields(file, fields):
            notice(f"{file.where} was left out, because it has none of the data's columns.")
        else:
            kept.append(file)
    return kept


def _has_fields(file: DataFile, fields: Collection[str]) -> bool:
    try:
        return next(file.rows(_Fields((), fields)), None) is not None
    except MissingColumn:
        return False


def _lower(name: PurePosixPath) -> PurePosixPath:
    return PurePosixPath(str(name).lower())

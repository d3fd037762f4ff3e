"""A user's table of named columns, such as a log, and the values in its cells."""

import itertools
import json
import math
import re
from collections.abc import Collection, Iterator
from pathlib import Path, PurePosixPath
from typing import Any

from .archives import ARCHIVE_SUFFIXES, MEMBER_LIMIT, read_members
from .errors import InputError
from .files import MEGABYTE, decode, open_bounded
from .rows.columns import Columns, Row
from .rows.files import TableFile, is_table

FILE_LIMIT = 4096 * MEGABYTE  # unpacked

_TRUE = frozenset({"true", "yes", "y", "t", "1", "1.0", "1,0", "wahr", "vrai", "verdadero"})
_FALSE = frozenset({"false", "no", "n", "f", "0", "0.0", "0,0", "falsch", "faux", "falso"})
_BLANK = frozenset({"", "nan", "na", "n/a", "#n/a", "none", "null", "<na>"})


class Table:
    """Streams a file's rows under the reader's column names. It may have `most_rows`."""

    def __init__(self, path: Path, columns: Columns, most_rows: int | None = None) -> None:
        self.path = path
        self._columns = columns
        self._most_rows = most_rows

    def __iter__(self) -> Iterator[Row]:
        file = open_table(self.path, "table")
        file.require_within(FILE_LIMIT, self._most_rows, self._columns)
        for row in file.rows(self._columns):
            if row.problem:
                raise InputError(f"{self.path}, {row.where}: {row.problem.removesuffix('.')}.")
            yield row
        if file.is_blank():
            raise InputError(f"{self.path} is empty.")

    def error(self, row: Row, problem: str) -> InputError:
        """Return the error for one row."""
        return InputError(f"{self.path}, {row.where}: {problem}")

    def lacks(self, found: Collection[object], where: str) -> InputError:
        """Return the error for a row that has only the columns `found`."""
        return self._columns.lacks(found, f"{self.path}, {where}")

    def number(self, row: Row, column: str) -> float | None:
        """Return a cell as a number, or None if it is blank."""
        value = row.values.get(column)
        if value is None:
            return None
        if type(value) in (int, float) and abs(value) < 1e300:
            return float(value)
        text = str(value).strip().lower().removeprefix("'").replace("\u2212", "-")
        if text in _BLANK:
            return None
        if re.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}", text):
            raise self.error(
                row,
                f"{column} is {value!r}, which could be either a decimal or thousands. "
                "Write it without a comma.",
            )
        try:
            number = float(text.replace(",", "."))
        except ValueError:
            number = float(text in _TRUE) if text in _TRUE | _FALSE else math.nan
        if not math.isfinite(number):
            raise self.error(row, f"{column} is {value!r:.40}, which is not a plain number.")
        return number

    def boolean(self, row: Row, column: str) -> bool | None:
        """Return a cell as true or false, or None if it is blank."""
        if column not in row.values:
            return None
        text = str(row.values[column]).strip().lower()
        if text in _BLANK:
            return None
        if text not in _TRUE and text not in _FALSE:
            raise self.error(row, f"{column} is {text[:40]!r}. Write true or false.")
        return text in _TRUE


def open_table(path: Path, kind: str, limit: int = FILE_LIMIT) -> TableFile:
    """Return the table at `path`, or the only one in the archive there. `kind` is for errors."""
    with open_bounded(path, kind, limit):
        name = PurePosixPath(path.name.lower())
    if not name.name.endswith(ARCHIVE_SUFFIXES):
        return TableFile(name, str(path), path)

    def is_wanted(member: PurePosixPath) -> bool:
        return not member.name.startswith(".") and is_table(PurePosixPath(member.name.lower()))

    members = list(itertools.islice(read_members(path, is_wanted, min(limit, MEMBER_LIMIT)), 2))
    if len(members) != 1:
        raise InputError(f"{path} must hold exactly one table. Unpack it, and name the {kind}.")
    member, content = members[0]
    return TableFile(PurePosixPath(member.name.lower()), f"{member} in {path}", content)


def as_text(value: Any) -> str:
    """A cell as text. JSON's null and NaN are empty, but the words `None` and `NA` stay words."""
    if isinstance(value, str):
        return value.replace("\r\n", "\n")
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return ""
    if isinstance(value, bytes):  # Parquet's, where its writer did not mark the column as text
        return decode(value, "A cell")
    if isinstance(value, dict | list | int | float):
        return json.dumps(value, ensure_ascii=False, default=str)
    return str(value)  # a date, a time or a decimal

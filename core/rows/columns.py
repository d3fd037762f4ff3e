"""A table's rows, and the columns that its reader looks for."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from ..errors import InputError
from ..records import JsonObject

_TOTALS = ("total", "totals", "grand_total", "sum", "mean", "average")
_NUMBER = re.compile(r"[-+\d\s.,%]*")


class Row(NamedTuple):
    """One row, at a place such as "line 12". One that cannot be read has only a `problem`."""

    where: str
    values: JsonObject
    problem: str = ""
    line: int | None = None  # of a JSON list's item
    separator: str = ""  # of a CSV file

    def is_totals(self) -> bool:
        """Return whether this is a spreadsheet's row of totals: such a label, then only numbers."""
        label, *rest = [str(c).strip() for c in self.values.values() if c not in (None, "")] or [""]
        return column_key(label) in _TOTALS and all(map(_NUMBER.fullmatch, rest))


class MissingColumn(InputError):
    """A table lacks a column that its reader needs."""


def column_key(header: object) -> str:
    """Spell a header so that `Native Reward` and `native_reward` are one column."""
    return re.sub(r"[\W_]+", "_", str(header).lower()).strip("_")


class Columns:
    """The columns that a reader knows. It needs all that are `required`, or else any one.

    `headers` maps the reader's names to the file's, where they differ.
    """

    advice = "Map other headers with --column NAME=HEADER."

    def __init__(
        self,
        required: Sequence[str],
        optional: Collection[str] = (),
        headers: Mapping[str, str] | None = None,
    ) -> None:
        self._headers = headers or {}
        self._required = (*required, *self._headers)
        self.known = {*self._required, *optional}
        self._renames = {column_key(header): name for name, header in self._headers.items()}
        self.name = functools.lru_cache(maxsize=1024)(self._name)

    def _name(self, header: object) -> str | None:
        key = column_key("" if header is None else header)
        # A column gives up its own name if another has been mapped to it.
        return self._renames.get(key, None if key in self._headers else key)

    def count_in(self, headers: Iterable[object]) -> int:
        """Return how many of the known columns are among `headers`."""
        return len(self.known.intersection(map(self.name, headers)))

    def suffice(self, headers: Collection[object]) -> bool:
        """Return whether a table with these headers can be read."""
        return (
            set(map(self.name, headers)).issuperset(self._required) and self.count_in(headers) > 0
        )

    def names(self, headers: Sequence[object], where: str) -> list[str | None]:
        """Return the reader's name for each header. Raises if a known column is there twice."""
        names = [self.name(header) for header in headers]
        for name, count in Counter(names).items():
            if count > 1 and name in self.known:
                raise InputError(f"{where} has two columns called {name!r}. Remove one.")
        return names

    def record(self, value: dict[Any, Any], where: str) -> JsonObject:
        """Return a JSON object under the reader's names."""
        named = {name: cell for key, cell in value.items() if (name := self.name(key))}
        if len(named) < len(value):
            self.names([key for key, cell in value.items() if cell is not None], where)
            named |= {n: c for key, c in value.items() if c is not None and (n := self.name(key))}
        return named

    def unfold(self, value: Any, where: str) -> list[Any]:
        """Return the records in one JSON value: a wrapping object, or one of pandas's layouts."""
        if not isinstance(value, dict) or {dict, list}.isdisjoint(map(type, value.values())):
            return value if isinstance(value, list) else [value]
        if isinstance(value.get("columns"), list) and isinstance(value.get("data"), list):
            headers = list(map(str, value["columns"]))
            self.names(headers, where)
            return [
                dict(zip(headers, row, strict=False)) if isinstance(row, list) else row
                for row in value["data"]
            ]
        cells = list(value.values())
        if all(isinstance(cell, dict) for cell in cells) and "schema" not in value:
            return self._keyed_records(value)
        is_columns = all(isinstance(cell, list) and len(cell) == len(cells[0]) for cell in cells)
        if is_columns and len(cells) > 1 and self.count_in(value) > 1:
            return [dict(zip(value, row, strict=True)) for row in zip(*cells, strict=True)]
        wrappers = ("data", "rows", "steps", "records")
        rows = next((value[key] for key in wrappers if isinstance(value.get(key), list)), None)
        if rows is not None and all(isinstance(row, dict) for row in rows):
            shared = {key: cell for key, cell in value.items() if not isinstance(cell, dict | list)}
            return [shared | row for row in rows]
        return [value]

    def _keyed_records(self, value: dict[str, JsonObject]) -> list[Any]:
        """An object of rows by their numbers, or of columns by their headers."""
        if all(key.isdigit() for key in value):
            return list(value.values())
        if not self.count_in(value):
            return [value]
        rows = next(iter(value.values()))
        return [{name: column.get(row) for name, column in value.items()} for row in rows]

    def lacks(self, found: Collection[object], where: str) -> MissingColumn:
        """Return the error for a table at `where`, whose headers are only those `found`."""
        names = set(map(self.name, found))
        missing = [self._headers.get(name, name) for name in self._required if name not in names]
        wanted = f"no column {missing[0]!r}" if missing else "no known column"
        shown = ", ".join(repr(str(header)[:30]) for header in itertools.islice(found, 12))
        return MissingColumn(f"{where}: {wanted} among {shown}. {self.advice}")

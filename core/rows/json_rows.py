"""Rows from JSON Lines or JSON, without holding the whole file."""

import json
import re
from collections.abc import Iterator
from typing import IO, Any

from ..errors import InputError
from ..files import MEGABYTE, NESTING_LIMIT, parse_json, past_limits, shallow
from .columns import Columns, Row

RECORD_LIMIT = 16 * MEGABYTE  # of a line or a list's item
DOCUMENT_LIMIT = 1024 * MEGABYTE  # of a file that is one object, which is held whole

# Where a value is, the line of a list's item, and the value.
_Value = tuple[str, int | None, Any]

_GAP = re.compile(r"\s*")


def read(file: IO[str], where: str, has_lines: bool, columns: Columns) -> Iterator[Row]:
    """Yield the rows of a seekable file. `has_lines` says that its name is that of JSON Lines."""
    for place, line, value in values(file, where, has_lines):
        if isinstance(value, InputError):
            yield Row(place, {}, str(value).replace(f"{where}, {place},", "it"))
            continue
        records = columns.unfold(value, where)
        for position, record in enumerate(records, 1):
            at = place if record is value else f"{place}, record {position}"
            if not isinstance(record, dict):
                yield Row(at, {}, f"a row must be a JSON object, not {record!r:.60}", line)
            elif any(cell is not None and cell != "" for cell in record.values()):
                yield Row(at, columns.record(record, f"{where}, {at},"), "", line)


def values(
    file: IO[str], where: str, has_lines: bool, limit: int = RECORD_LIMIT
) -> Iterator[_Value]:
    """Yield each line, list item or document of a file. A broken line's value is its error."""
    head = file.read(MEGABYTE)
    if has_lines:  # the first line may be longer than that
        head += file.readline(limit) + file.read(1)
    opening = list(filter(None, map(str.strip, head.split("\n", 200))))[:2]
    file.seek(0)
    is_lines = bool(opening) and _is_json_lines(opening, has_lines)
    return _lines(file, where, limit) if is_lines else _Values(file, where).each(limit)


def _is_json_lines(opening: list[str], is_named_so: bool) -> bool:
    """Whether a file has a value to a line, going by its first two. The first may be broken."""
    first = opening[0]
    if is_named_so and first != "{" and first[0] != "[":
        return True
    return len(opening) > 1 and (_is_whole(first) or (first[0] == "{" and _is_whole(opening[1])))


def _is_whole(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict | list)
    except (ValueError, RecursionError):
        return False


def _lines(file: IO[str], where: str, limit: int) -> Iterator[_Value]:
    """Yield each line's value, or its error. A broken last line means a cut-off file."""
    broken: _Value | None = None
    number = 0
    while line := file.readline(limit + 1):
        number += 1
        if len(line) > limit:
            raise _too_large(f"{where}, line {number},", limit)
        if text := line.strip().lstrip("\ufeff"):
            if broken:
                yield broken
            place, broken = f"line {number}", None
            try:
                value = parse_json(text, f"{where}, {place},")
            except InputError as error:
                broken = place, None, error
            else:
                yield place, None, value
    if broken:
        raise broken[2]


def _too_large(where: str, limit: int) -> InputError:
    return InputError(f"{where} has a record that passes the limit of {limit // MEGABYTE} MB.")


class _Values:
    """Streams the items of one JSON list, or else a run of JSON values, through json's decoder.

    `json.load` would hold the whole file, and ijson refuses the `NaN` that Python writes.
    """

    def __init__(self, file: IO[str], where: str) -> None:
        self._file = file
        self._where = where
        self._line = 1
        self._text = ""
        self._at = 0
        self._decode = json.JSONDecoder().raw_decode

    def each(self, limit: int) -> Iterator[_Value]:
        if self._peek() != "[":
            while self._peek():
                yield f"line {self._line}", None, self._value(DOCUMENT_LIMIT)
            return
        self._at += 1
        count = 0
        while self._peek() != "]":
            count += 1
            yield f"record {count}", self._line, self._value(limit)
            if self._peek() not in (",", "]"):
                raise self._broken("a comma or the end of the list is missing")
            if self._peek() == ",":
                self._at += 1
        self._at += 1
        if self._peek():
            raise self._broken("text follows the end of the list")

    def _broken(self, cause: str) -> InputError:
        return InputError(
            f"{self._where} is not valid JSON at line {self._line}: {cause}. "
            "It may have been cut off."
        )

    def _fill(self) -> bool:
        rest = self._text[self._at :]
        more = self._file.read(max(MEGABYTE, len(rest)))  # doubling keeps a long value linear
        self._text, self._at = rest + more, 0
        return bool(more)

    def _advance(self, end: int) -> None:
        self._line += self._text.count("\n", self._at, end)
        self._at = end

    def _peek(self) -> str:
        """The next character that is not white space, or nothing at the end."""
        while True:
            self._advance(_GAP.match(self._text, self._at).end())  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._fill():
                return self._text[self._at : self._at + 1]

    def _value(self, limit: int) -> Any:
        while True:
            try:
                value, end = self._decode(self._text, self._at)
                brackets = sum(self._text.count(each, self._at, end) for each in "{[")
                value = shallow(value) if brackets > NESTING_LIMIT else value
            except json.JSONDecodeError as error:
                lines = self._text.count("\n", self._at, error.pos)
                # No token spans lines, so one that the end of a chunk cuts is on the last.
                if self._text.find("\n", error.pos) < 0:
                    if len(self._text) - self._at > limit:
                        raise _too_large(f"{self._where}, line {self._line},", limit) from None
                    if self._fill():
                        continue
                self._line += lines
                raise self._broken(error.msg) from None
            except (RecursionError, ValueError):
                raise past_limits(f"{self._where}, line {self._line},") from None
            self._advance(end)
            return value

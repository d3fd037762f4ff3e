"""A table's file, and its rows in whichever form it has."""

import contextlib
import io
import lzma
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO, Any, Literal

from ..errors import InputError
from ..files import MEGABYTE, as_text_file
from . import json_rows, sheets
from .columns import Columns, Row

Form = Literal["json", "delimited", "parquet", "workbook"]

JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
SHEET_SUFFIXES = (".csv", ".tsv", ".xlsx", ".xlsm")
_PACKED = re.compile(r"\.(?:gz|xz|bz2|zst)$")


def unpacked_name(name: PurePosixPath) -> PurePosixPath:
    """Return a file's name without the suffix of its compression."""
    return name.with_name(_PACKED.sub("", name.name) or name.name)


def is_table(name: PurePosixPath) -> bool:
    """Return whether a lower-case name is that of a table."""
    return unpacked_name(name).suffix in (*JSON_SUFFIXES, ".parquet", *SHEET_SUFFIXES)


@dataclass(frozen=True)
class TableFile:
    """A table's file. `name` is in lower case, and `where` names the file in messages."""

    name: PurePosixPath
    where: str
    source: Path | bytes

    @property
    def stem(self) -> str:
        return unpacked_name(self.name).stem

    @property
    def suffix(self) -> str:
        return unpacked_name(self.name).suffix

    @contextlib.contextmanager
    def open(self) -> Iterator[IO[bytes]]:
        """Open the file's content, unpacking it as it is read."""
        from xopen import xopen

        try:
            with contextlib.ExitStack() as stack:
                if isinstance(self.source, bytes):
                    packed = io.BytesIO(self.source)
                else:
                    # Without a name, the content decides: browsers unpack a file but keep its .gz.
                    named = stack.enter_context(self.source.open("rb"))
                    packed = stack.enter_context(open(named.fileno(), "rb", closefd=False))
                yield stack.enter_context(xopen(packed, "rb", threads=0))
        except Exception as error:
            # Each compression library has an error of its own.
            is_damage = isinstance(error, OSError | EOFError | zlib.error | lzma.LZMAError)
            if not is_damage and type(error).__name__ not in ("IsalError", "ZstdError"):
                raise
            cause = getattr(error, "strerror", None) or error
            raise InputError(
                f"Cannot read {self.where}: {cause}. It may have been cut off."
            ) from None

    @contextlib.contextmanager
    def open_text(self) -> Iterator[IO[str]]:
        """Open the file's content as text."""
        with self.open() as file, as_text_file(file, self.where) as text:
            yield text

    def form(self) -> Form:
        """Return the file's form, going by its content."""
        with self.open() as file:
            magic = file.read(4)
        if magic == b"PAR1":
            return "parquet"
        if magic == b"PK\x03\x04":
            return "workbook"
        if magic == b"\xd0\xcf\x11\xe0":
            raise InputError(
                f"{self.where} is an .xls workbook, or has a password. Save it as .xlsx or CSV."
            )
        with self.open_text() as text:
            head = text.read(MEGABYTE).lstrip()
        if "\0" in head[:1000]:
            raise InputError(f"{self.where} is not a text file. Save it as CSV or JSON Lines.")
        is_named_json = self.suffix in JSON_SUFFIXES and "\n{" in head
        opens_as_json = head[:1] in ("{", "[") and self.suffix not in SHEET_SUFFIXES
        return "json" if is_named_json or opens_as_json or not head else "delimited"

    def is_blank(self) -> bool:
        """Return whether the file holds only white space."""
        if self.form() != "json":
            return False
        with self.open_text() as text:
            return not text.read(MEGABYTE).strip()

    def rows(self, columns: Columns) -> Iterator[Row]:
        """Yield the file's rows. An empty file has none."""
        form = self.form()
        if form in ("parquet", "workbook"):
            read = sheets.parquet_rows if form == "parquet" else sheets.workbook_rows
            with self.open() as file:
                yield from read(file, self.where, columns)
        elif form == "json":
            with self.open_text() as text:
                has_lines = self.suffix in JSON_SUFFIXES[1:]
                yield from json_rows.read(text, self.where, has_lines, columns)
        else:
            with self.open_text() as text:
                yield from sheets.delimited_rows(text, self.where, columns)

    def values(self, form: Form, limit: int) -> Iterator[tuple[str, Any]]:
        """Yield the place and the value of each record of JSON or Parquet, as it is stored.

        A line or a list's item may have `limit` characters.
        """
        if form == "parquet":
            with self.open() as file:
                for count, record in enumerate(sheets.parquet_records(file, self.where), 1):
                    yield f"record {count}", record
            return
        with self.open_text() as text:
            has_lines = self.suffix in JSON_SUFFIXES[1:]
            for place, line, value in json_rows.values(text, self.where, has_lines, limit):
                if isinstance(value, InputError):
                    raise value
                yield f"{place} at line {line}" if line else place, value

    def require_within(self, most_bytes: int, most_rows: int | None, columns: Columns) -> None:
        """Refuse a table that unpacks to more than that, without holding any of it."""
        form = self.form()
        is_parquet = form == "parquet"
        size = line_ends = 0
        with self.open() as file:
            sizes = sheets.parquet_sizes(file, self.where) if is_parquet else _sizes(file)
            for length, ends in sizes:
                size, line_ends = size + length, line_ends + ends
                if size > most_bytes:
                    raise InputError(
                        f"{self.where} is larger than the limit of {most_bytes // MEGABYTE} MB."
                    )
                if is_parquet and most_rows and line_ends > most_rows:
                    break
        # A row takes a line or, in JSON, several bytes. A workbook's size says nothing.
        rows_at_most = line_ends if form in ("delimited", "parquet") else size
        if most_rows is None or (rows_at_most <= most_rows and form != "workbook"):
            return
        if is_parquet or any(count > most_rows for count, _ in enumerate(self.rows(columns), 1)):
            raise InputError(f"{self.where} passes the limit of {most_rows:,} rows. Split it.")


def _sizes(file: IO[bytes]) -> Iterator[tuple[int, int]]:
    while chunk := file.read(MEGABYTE):
        yield len(chunk), max(chunk.count(b"\n"), chunk.count(b"\r"))

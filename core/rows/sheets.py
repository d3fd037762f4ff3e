"""Rows from files that have a header: CSV, TSV, Excel workbooks and Parquet."""

import contextlib
import csv
import itertools
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from typing import IO, Any

from ..errors import InputError
from ..files import MEGABYTE
from .columns import Columns, Row

FIELD_LIMIT = 16 * MEGABYTE
LINE_LIMIT = 64 * MEGABYTE
WORKBOOK_LIMIT = 1024 * MEGABYTE  # unpacked
HEADER_SEARCH = 30  # rows, of which one must be the header

_SEPARATORS = ",\t;|"
_BATCH_ROWS = 64  # of Parquet, where a few bytes on disk can be many long cells in memory

Cells = Sequence[Any]


def delimited_rows(file: IO[str], where: str, columns: Columns) -> Iterator[Row]:
    """Yield the rows under the line and the separator that give the most known columns."""
    csv.field_size_limit(FIELD_LIMIT)
    numbered = enumerate(_bounded_lines(file, where), 1)
    filled = itertools.dropwhile(lambda each: not each[1].strip(), numbered)
    opening = list(itertools.islice(filled, HEADER_SEARCH))
    candidates = [
        (index, separator, _split(line, separator))
        for index, (_, line) in enumerate(opening)
        for separator in _SEPARATORS
    ]
    index, separator, header = max(
        candidates, key=lambda c: (columns.suffice(c[2]), columns.count_in(c[2]), -c[0], len(c[2]))
    )
    above = opening[index][0]
    names = _names(header, columns, where, f"line {above}")
    width = max(position for position, name in enumerate(names, 1) if name)
    lines = (line for _, line in itertools.chain(opening[index + 1 :], numbered))
    reader, read = csv.reader(lines, delimiter=separator, strict=True, skipinitialspace=True), 0
    try:
        for cells in reader:
            place, read = f"line {above + read + 1}", reader.line_num
            if not "".join(cells).strip(" \t\x1a") or cells == header:
                continue
            if len(cells) < width or any(cell.strip() for cell in cells[len(header) :]):
                problem = (
                    f"{len(cells)} cells under {len(header)} headers. Put text that holds "
                    f"{separator!r} or a line break in double quotes"
                )
                yield Row(place, {}, problem)
            else:
                yield Row(place, _by_name(names, cells), separator=separator)
    except csv.Error as error:
        raise InputError(
            f"{where}, line {above + read + 1}: {error}. A cell that starts with a quote must end "
            "with one, and double any inside it."
        ) from None


def _bounded_lines(file: IO[str], where: str) -> Iterator[str]:
    while line := file.readline(LINE_LIMIT + 1):
        if len(line) > LINE_LIMIT:
            raise InputError(f"{where} has a line of over {LINE_LIMIT // MEGABYTE} MB.")
        yield line


def _split(line: str, separator: str) -> list[str]:
    reader = csv.reader([line[:10_000].strip("\n")], delimiter=separator, skipinitialspace=True)
    return next(reader, [])


def _names(header: Cells, columns: Columns, where: str, place: str) -> list[str | None]:
    if not columns.suffice(header):
        raise columns.lacks([cell for cell in header if cell is not None], f"{where}, {place}")
    return columns.names(header, where)


def _by_name(names: Sequence[str | None], cells: Cells) -> dict[str, Any]:
    return {name: cell for name, cell in zip(names, cells, strict=False) if name}


def workbook_rows(file: IO[bytes], where: str, columns: Columns) -> Iterator[Row]:
    """Yield the rows of the one visible sheet that has the columns."""
    with open_workbook(file, where) as sheets:
        headers = {title: _header(rows, columns) for title, rows in sheets.items()}
        fitting = [title for title, (_, cells) in headers.items() if columns.suffice(cells)]
        if len(fitting) > 1:
            raise InputError(
                f"{where} has the same columns on the sheets {fitting[0]!r} and {fitting[1]!r}. "
                "Keep one of them, or join them."
            )
        title = max(fitting or headers, key=lambda each: columns.count_in(headers[each][1]))
        above, header = headers[title]
        if not header:
            return
        names = _names(header, columns, where, f"row {above}")
        empty = dict.fromkeys(filter(None, names))  # a sheet leaves out a row's last empty cells
        for number, cells in enumerate(sheets[title], 1):
            is_filled = any(cell is not None and str(cell).strip() for cell in cells)
            if number > above and is_filled and cells != header:
                yield Row(f"row {number}", empty | _by_name(names, cells))


def _header(rows: "Sheet", columns: Columns) -> tuple[int, Cells]:
    filled = (each for each in enumerate(rows, 1) if any(cell is not None for cell in each[1]))
    return max(
        itertools.islice(filled, HEADER_SEARCH),
        key=lambda each: (columns.suffice(each[1]), columns.count_in(each[1]), -each[0]),
        default=(0, ()),
    )


class Sheet:
    """One sheet of a workbook. Each iteration streams its rows of cells afresh."""

    def __init__(self, sheet: Any, where: str) -> None:
        self._sheet = sheet
        self._where = where
        sheet.reset_dimensions()  # some programs write a wrong size, which would cut rows off

    def __iter__(self) -> Iterator[Cells]:
        from openpyxl.utils.escape import unescape

        with _refusing_damage(f"{self._where} is not a whole Excel workbook"):
            for cells in self._sheet.iter_rows(values_only=True):
                yield [unescape(cell) if isinstance(cell, str) else cell for cell in cells]


@contextlib.contextmanager
def open_workbook(file: IO[bytes], where: str) -> Iterator[dict[str, Sheet]]:
    """Open the visible sheets, by title. A formula gives the value that was saved with it."""
    import openpyxl

    with _refusing_damage(f"{where} is not a whole Excel workbook"), warnings.catch_warnings():
        if sum(each.file_size for each in zipfile.ZipFile(file).infolist()) > WORKBOOK_LIMIT:
            raise InputError(f"{where} unpacks to over {WORKBOOK_LIMIT // MEGABYTE} MB.")
        warnings.simplefilter("ignore")  # of styles and extensions, which hold no data
        book = openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)
        visible = [sheet for sheet in book.worksheets if sheet.sheet_state == "visible"]
    with contextlib.closing(book):
        if not visible:
            raise InputError(f"{where} has no visible sheet.")
        yield {sheet.title: Sheet(sheet, where) for sheet in visible}


def parquet_rows(file: IO[bytes], where: str, columns: Columns) -> Iterator[Row]:
    """Yield the rows of a Parquet file."""
    count = 0
    for batch in _batches(file, where):
        if not count:
            _names(batch.column_names, columns, where, "its header")
        with _refusing_damage(f"{where} is not a whole Parquet file"):
            records = batch.to_struct_array().to_pylist()
        for record in records:
            count += 1
            if any(cell is not None and cell != "" for cell in record.values()):
                yield Row(f"record {count}", columns.record(record, where))


def parquet_records(file: IO[bytes], where: str) -> Iterator[dict[str, Any]]:
    """Yield the rows of a Parquet file under its own headers."""
    for batch in _batches(file, where):
        with _refusing_damage(f"{where} is not a whole Parquet file"):
            records = batch.to_struct_array().to_pylist()
        yield from records


def parquet_sizes(file: IO[bytes], where: str) -> Iterator[tuple[int, int]]:
    """Yield the bytes and the rows of each part of a Parquet file, as it is in memory."""
    return ((batch.nbytes, batch.num_rows) for batch in _batches(file, where))


def _batches(file: IO[bytes], where: str) -> Iterator[Any]:
    import arro3.io

    file.seek(-4, 2)
    if file.read() != b"PAR1":
        raise InputError(f"{where} is not a whole Parquet file. It may have been cut off.")
    file.seek(0)
    with _refusing_damage(f"{where} is not a whole Parquet file"):
        yield from arro3.io.read_parquet(file, batch_size=_BATCH_ROWS)


@contextlib.contextmanager
def _refusing_damage(message: str) -> Iterator[None]:
    """Turn a library's errors into one that names the file. Rust's panic is no Exception."""
    try:
        yield
    except (InputError, KeyboardInterrupt, GeneratorExit, SystemExit, MemoryError):
        raise
    except BaseException as error:
        raise InputError(f"{message} ({error!s:.200}). Save it as CSV, or copy it again.") from None

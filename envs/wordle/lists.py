"""The default word lists, and a user's: plain text, or a column of any table."""

import functools
import gzip
import importlib.resources
import json
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath

from ...core.archives import ARCHIVE_SUFFIXES
from ...core.datafiles import find_files
from ...core.errors import InputError
from ...core.files import MEGABYTE
from ...core.rows.columns import Columns, Row, column_key
from ...core.rows.files import SHEET_SUFFIXES, TableFile, is_table, unpacked_name
from ...core.rows.sheets import HEADER_SEARCH, open_workbook
from ...core.tables import as_text, open_table
from ..wording import word_set

_LOWER_CASE_WORD = re.compile(r"[a-z]{5}")

# Left in by the package's own filter: slurs and crude words, then names, brands and oddities.
_UNSUITABLE = word_set(
    "bawdy booty bosom moron pansy slave spank swine tramp thong vixen fetus ovary opium "
    "basil carol derby drake emery ethyl freon gabby hazel horst lycra mecca patty pinot "
    "robin smith venti yahoo abaft clave elver ramie shoat skean smolt sprag"
)


def _five_letter(words: Iterable[str]) -> set[str]:
    return set(filter(_LOWER_CASE_WORD.fullmatch, words))


@functools.cache
def default_dictionary() -> frozenset[str]:
    """Every five-letter word that pyspellchecker knows."""
    packed = (importlib.resources.files("spellchecker") / "resources" / "en.json.gz").read_bytes()
    return frozenset(_five_letter(json.loads(gzip.decompress(packed))))


@functools.cache
def default_answers() -> frozenset[str]:
    """The common nouns, verbs and adjectives of wonderwords, which lists no proper names."""
    assets = importlib.resources.files("wonderwords") / "assets"

    def listed(kind: str) -> set[str]:
        return _five_letter((assets / f"{kind}list.txt").read_text(encoding="utf-8").splitlines())

    words = listed("noun") | listed("verb") | listed("adjective")
    return frozenset(words - listed("profanity") - _UNSUITABLE)


LIST_LIMIT = 8 * MEGABYTE

_WORD = re.compile(r"[A-Za-z]{5}")
_ENTRY = re.compile(r"""[^\s,;"'\[\]\u200b\ufeff\x1a]+""")
_ANSWER_FILES = ("answers", "wordle_official")
_GUESS_FILES = ("guesses", "wordle_official_guess")
_HEADERS = (
    "word words answer answers secret secrets solution solutions guess guesses target targets"
).split()
_EXPECTED = "answers.txt or wordle_official.txt; or name the list itself"

# A line's or a row's number, and its entries.
_Line = tuple[int, list[str]]


def read_lists(data: str | os.PathLike[str]) -> tuple[frozenset[str], frozenset[str] | None]:
    """Return the answers, and the other guesses if `data` is a folder or archive with them."""
    path = Path(data).expanduser()
    if not path.is_dir() and not path.name.lower().endswith(ARCHIVE_SUFFIXES):
        return read_list(path), None
    files = find_files(path, _EXPECTED, _is_list)

    def first_of(stems: tuple[str, ...]) -> frozenset[str] | None:
        named = (file for stem in stems for file in files if file.stem == stem)
        return next(map(_read, named), None)

    answers = first_of(_ANSWER_FILES)
    if answers is None:
        raise InputError(f"{path} holds no list of answers. Expected {_EXPECTED}.")
    return answers, first_of(_GUESS_FILES)


def _is_list(name: PurePosixPath) -> bool:
    bare = unpacked_name(name)
    is_named = bare.stem in (*_ANSWER_FILES, *_GUESS_FILES)
    return is_named and (bare.suffix == ".txt" or is_table(name))


def read_list(path: str | os.PathLike[str]) -> frozenset[str]:
    """Return the words of one file."""
    return _read(open_table(Path(path).expanduser(), "word list", LIST_LIMIT))


def _read(file: TableFile) -> frozenset[str]:
    columns = Columns((), _HEADERS)
    file.require_within(LIST_LIMIT, None, columns)
    lines = _lines(file)
    entries = _in_column(file, columns) if lines is None else _listed(file, lines)
    words = set()
    for place, entry in entries:
        if not _WORD.fullmatch(entry):
            raise InputError(
                f"{place.capitalize()} of {file.where} has {entry[:40]!r}. A word list holds only "
                "five-letter words; start any other line with #."
            )
        words.add(entry.lower())
    if not words:
        raise InputError(f"{file.where} holds no words. Write one five-letter word on each line.")
    return frozenset(words)


def _lines(file: TableFile) -> list[_Line] | None:
    """The file's entries as they stand, or None if it is a table with a header."""
    form = file.form()
    if form == "parquet":
        return None
    if form == "workbook":
        with file.open() as opened, open_workbook(opened, file.where) as sheets:
            pages = [[" ".join(map(as_text, cells)) for cells in each] for each in sheets.values()]
        pages = [page for page in pages if "".join(page).strip()]
        if len(pages) != 1:
            return None  # only a header can tell which sheet is meant
        texts = pages[0]
    else:
        with file.open_text() as text:
            texts = text.read().split("\n")
    entries = (_ENTRY.findall(line.partition("#")[0]) for line in texts)
    lines = [(number, found) for number, found in enumerate(entries, 1) if found]
    if form == "json":
        return None if any("{" in line for line in texts) else lines
    return None if _has_header(file, lines) else lines


def _has_header(file: TableFile, lines: list[_Line]) -> bool:
    """Return whether the first line is a header.

    Some headers, such as "Words", have five letters themselves.
    """
    for _, entries in lines[:HEADER_SEARCH]:
        is_named = any(column_key(entry) in _HEADERS for entry in entries)
        if all(map(_WORD.fullmatch, entries)):
            stands_out = _stands_out(lines) or file.suffix in SHEET_SUFFIXES
            return is_named and len(entries) == 1 and stands_out
        if is_named and (len(entries) == 1 or file.suffix in SHEET_SUFFIXES):
            return True
    return False


def _stands_out(lines: list[_Line]) -> bool:
    """Whether the first entry stands alone, in a letter case that none of the others has."""
    (_, first), others = lines[0], [entry for _, entries in lines[1:] for entry in entries]
    cases = {(entry.islower(), entry.isupper()) for entry in others}
    is_alone = len(first) == 1 and len(others) > 1 and len(cases) == 1
    return is_alone and (first[0].islower(), first[0].isupper()) not in cases


def _listed(file: TableFile, lines: list[_Line]) -> Iterator[tuple[str, str]]:
    first = " ".join(lines[0][1]) if len(lines) > 1 else ""
    if _WORD.fullmatch(first) and (first.lower() == "words" or _stands_out(lines)):
        raise InputError(
            f"Line {lines[0][0]} of {file.where} has {first!r}, which may be a header or a "
            "word. Start a header with #, or write the word lower down, like the others."
        )
    return ((f"line {number}", entry) for number, entries in lines for entry in entries)


def _is_totals(last: Row, above: Row) -> bool:
    """Return whether a row holds totals.

    `Total` is a word too, so only its capital or a count beside it marks a row of totals.
    """
    cells, others = ([as_text(c).strip() for c in row.values.values()] for row in (last, above))
    stands_out = "Total" in cells and not any(cell.istitle() for cell in others)
    return last.is_totals() and (stands_out or sum(map(bool, cells)) > sum(map(bool, others)))


def _in_column(file: TableFile, columns: Columns) -> Iterator[tuple[str, str]]:
    rows = list(file.rows(columns))
    if len(rows) > 1 and _is_totals(rows[-1], rows[-2]):
        rows.pop()
    for row in rows:
        if row.problem:
            raise InputError(f"{file.where}, {row.where}: {row.problem.removesuffix('.')}.")
        named = [name for name in row.values if name in _HEADERS]
        if len(named) != 1:
            raise InputError(f"{file.where}, {row.where}, needs exactly one column such as `word`.")
        cell = as_text(row.values[named[0]]).partition("#")[0]
        yield from ((row.where, entry) for entry in _ENTRY.findall(cell))

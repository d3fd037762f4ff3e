"""Reading text as people save it, and writing without leaving half a file."""

import codecs
import contextlib
import io
import json
import os
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, BinaryIO, TextIO

from .errors import InputError
from .jsonlines import load_line
from .nesting import NESTING_LIMIT, shallow

MEGABYTE = 1024 * 1024

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


def text_encoding(file: BinaryIO, where: str) -> str:
    """UTF-8, UTF-16, UTF-32 or Windows-1252: the first in which the whole file is text."""
    head = file.read(1000)
    encodings = [name for mark, name in _MARKS if head.startswith(mark)][:1]
    if not encodings and b"\0" in head[:4]:
        encodings = ["utf-16-be" if head[0] == 0 else "utf-16-le"]
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"PAR1", b"\x1f\x8b")):
        raise InputError(f"{where} is a workbook or a packed file. Save it as CSV or plain text.")
    for encoding in encodings or ["utf-8", "cp1252"]:
        file.seek(0)
        decoder = codecs.getincrementaldecoder(encoding)()
        try:
            is_text = "\0" not in decoder.decode(file.read(1000))
            while chunk := file.read(MEGABYTE):
                decoder.decode(chunk)
            decoder.decode(b"", final=True)
        except UnicodeError:
            continue
        if is_text:
            file.seek(0)
            return encoding
    raise InputError(f"{where} is not a text file. Save it as UTF-8.")


def decode(raw: bytes, where: str) -> str:
    """Text in any encoding that `text_encoding` finds, with Unix line ends."""
    file = io.BytesIO(raw)
    return io.TextIOWrapper(file, text_encoding(file, where)).read()


@contextlib.contextmanager
def _open_bounded(path: Path, kind: str, limit: int) -> Iterator[BinaryIO]:
    try:
        file = path.open("rb")
    except OSError as error:
        raise InputError(
            f"Cannot read the {kind} {path}: {error.strerror}. Check the path."
        ) from None
    with file:
        if not path.is_file():
            raise InputError(f"The {kind} {path} is a pipe or a device. Save it to a file first.")
        if os.fstat(file.fileno()).st_size > limit:
            raise InputError(
                f"The {kind} {path} is larger than the limit of {limit // MEGABYTE} MB."
            )
        yield file


@contextlib.contextmanager
def open_text(path: Path, kind: str, limit: int) -> Iterator[TextIO]:
    """Like `read_text`, for a file that is too large to hold whole."""
    with _open_bounded(path, kind, limit) as file:
        yield io.TextIOWrapper(file, text_encoding(file, f"The {kind} {path}"))


def read_bytes(path: str | os.PathLike[str], kind: str, limit: int) -> bytes:
    """The file's bytes. `kind` names it in errors, and `limit` is its largest size."""
    with _open_bounded(Path(path).expanduser(), kind, limit) as file:
        return file.read()


def read_text(path: str | os.PathLike[str], kind: str, limit: int = MEGABYTE) -> str:
    return decode(read_bytes(path, kind, limit), f"The {kind} {path}")


def walk_files(root: Path) -> Iterator[Path]:
    """Every file under `root`, following links to folders, each folder once."""
    visited: set[str] = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # links may form a loop
            subfolders.clear()
            continue
        visited.add(real)
        subfolders.sort()
        yield from (Path(folder, name) for name in names)


def parse_json(text: str, where: str) -> Any:
    try:
        value = load_line(text)
        return shallow(value) if text.count("{") + text.count("[") > NESTING_LIMIT else value
    except json.JSONDecodeError as error:
        line = f"line {error.lineno}, " if "\n" in text else ""
        raise InputError(
            f"{where} is not valid JSON at {line}column {error.colno}: "
            f"{error.msg}. It may have been cut off."
        ) from None
    except (RecursionError, ValueError):
        raise past_limits(where) from None


def parse_toml(text: str, where: str) -> dict[str, Any]:
    try:
        return shallow(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{where} is not valid TOML: {error}.") from None
    except (RecursionError, ValueError):
        raise past_limits(where) from None


def past_limits(where: str) -> InputError:
    return InputError(
        f"{where} is nested more than {NESTING_LIMIT} levels deep, or holds an enormous number."
    )


def write_atomically(path: Path, chunks: str | Iterable[str]) -> None:
    """Replace `path` in one step, so that a reader never sees part of it."""
    partial = path.with_name(path.name + ".partial")
    try:
        # Model text can hold lone surrogates, which UTF-8 cannot encode.
        with partial.open("w", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
            file.writelines([chunks] if isinstance(chunks, str) else chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)  # a full disk needs the room


def write_json(path: Path, value: object) -> None:
    write_atomically(path, json.dumps(value, indent=1, allow_nan=False) + "\n")

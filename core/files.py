"""Reading text, JSON and TOML as people save them, and writing without leaving half a file."""

import contextlib
import io
import json
import os
import secrets
import tomllib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO, Any, BinaryIO

from .errors import InputError, notice

MEGABYTE = 1024 * 1024
NESTING_LIMIT = 100  # of JSON from a user or a model, so that later code can recurse over it

ENCODINGS = "utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 cp1252".split()
_SAMPLE = 64 * 1024  # bytes
_PYTHON_WORDS = {"True": "true", "False": "false", "None": "null"}


@contextlib.contextmanager
def as_text_file(file: IO[bytes], where: str) -> Iterator[IO[str]]:
    """Read a seekable file as text, with Unix line ends. Any encoding but UTF-8 gives a notice."""
    encoding = _encoding(file)
    if not encoding.lower().startswith("utf-8"):
        notice(f"{where} is not UTF-8, and was read as {encoding}. If it is not, save it as UTF-8.")
    file.seek(0)
    try:
        yield io.TextIOWrapper(file, encoding)
    except UnicodeError:
        raise InputError(
            f"{where} is not a text file, or mixes encodings. Save it as UTF-8."
        ) from None


def _encoding(file: IO[bytes]) -> str:
    # Plain ASCII tells nothing, so the sample is the first part of the file that holds more.
    parts = iter(lambda: file.read(_SAMPLE), b"")
    sample = next((part for part in parts if not part.isascii() or b"\0" in part), None)
    if sample is None:
        return "utf-8"
    import chardet

    found = chardet.detect(sample, include_encodings=ENCODINGS, no_match_encoding="utf-8")
    return found["encoding"] or "utf-8"


def decode(raw: bytes, where: str) -> str:
    """Return the text in a file's bytes, as `as_text_file` reads it."""
    with as_text_file(io.BytesIO(raw), where) as file:
        text = file.read()
    if "\0" in text[:1000]:
        raise InputError(f"{where} is not a text file. Save it as UTF-8.")
    return text


@contextlib.contextmanager
def open_bounded(path: Path, kind: str, limit: int) -> Iterator[BinaryIO]:
    """Open a user's file of at most `limit` bytes. `kind` names it in errors."""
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


def read_bytes(path: str | os.PathLike[str], kind: str, limit: int) -> bytes:
    """Return a file's bytes. `kind` names it in errors, and `limit` is its largest size."""
    with open_bounded(Path(path).expanduser(), kind, limit) as file:
        return file.read()


def read_text(path: str | os.PathLike[str], kind: str, limit: int = MEGABYTE) -> str:
    """Return a file's text, as `decode` reads it. The arguments are those of `read_bytes`."""
    return decode(read_bytes(path, kind, limit), f"The {kind} {path}")


def walk_files(root: Path) -> Iterator[Path]:
    """Yield every file under `root`, following links to folders, each folder once."""
    visited: set[str] = set()
    for folder, subfolders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in visited:  # links may form a loop
            subfolders.clear()
            continue
        visited.add(real)
        subfolders.sort()
        yield from (Path(folder, name) for name in names)


def shallow(value: Any) -> Any:
    """Return `value`. If it is too deep, raise the error that json does for much deeper text."""
    level = [value]
    for _ in range(NESTING_LIMIT + 1):
        if not (level := [each for each in level if isinstance(each, dict | list)]):
            return value
        level = [inner for each in level for inner in _members(each)]
    raise RecursionError(f"it is nested more than {NESTING_LIMIT} levels deep")


def _members(container: Any) -> Any:
    return container.values() if isinstance(container, dict) else container


def loads(text: str, **options: Any) -> Any:
    """Parse JSON that is not nested too deeply. Raises ValueError or RecursionError."""
    return shallow(json.loads(text, **options))


def json_or_text(word: str) -> Any:
    """Read a value on the command line: as JSON if it is that, or else as text."""
    try:
        return loads(_PYTHON_WORDS.get(word, word))
    except (ValueError, RecursionError):
        return word


def parse_json(text: str, where: str) -> Any:
    """Parse a user's JSON. `where` names it in errors."""
    try:
        value = json.loads(text)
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
    """Parse a user's TOML. `where` names it in errors."""
    try:
        return shallow(tomllib.loads(text))
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{where} is not valid TOML: {error}.") from None
    except (RecursionError, ValueError):
        raise past_limits(where) from None


def past_limits(where: str) -> InputError:
    """Return the error for data that is too deep or too large to parse."""
    return InputError(
        f"{where} is nested more than {NESTING_LIMIT} levels deep, or holds an enormous number."
    )


def refuse_link(path: Path) -> None:
    """Raise if `path` is a link. In someone else's run folder it could lead to any file."""
    if path.is_symlink():
        raise InputError(f"{path} is a link, so twingym will not write to it. Copy it in instead.")


def partial_path(path: Path) -> Path:
    """Return an unused path beside `path`, for writing it before it takes its name."""
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.partial")


def write_text(path: Path, chunks: str | Iterable[str]) -> None:
    """Write a new file as UTF-8."""
    # Model text can hold lone surrogates, which UTF-8 cannot encode.
    with path.open("x", encoding="utf-8", errors="backslashreplace", newline="\n") as file:
        file.writelines([chunks] if isinstance(chunks, str) else chunks)


def write_atomically(path: Path, chunks: str | Iterable[str]) -> None:
    """Replace `path` in one step, so that a reader never sees part of it."""
    partial = partial_path(path)
    try:
        write_text(partial, chunks)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)  # a full disk needs the room


def write_json(path: Path, value: object) -> None:
    """Replace `path` in one step with `value` as strict JSON."""
    write_atomically(path, json.dumps(value, indent=1, allow_nan=False) + "\n")

"""Remembers what this user has named or written, to tell their own files from someone else's.

A file from someone else is data: it may not choose a module, a path, a variable or an address. The
user's own exploits and banks may, because the user named those very things when making them. Each
is remembered as an empty file in the cache folder, named by a digest.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable
from pathlib import Path

from .errors import InputError
from .files import partial_path
from .hashing import digest

_in_this_process: set[Path] = set()  # for a cache folder that cannot be written to


def cache_folder(cache: str | os.PathLike[str] | None = None) -> Path:
    """Return `cache`, or else `$TWINGYM_CACHE`, or else the user's usual cache folder."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "twingym")
    return Path(cache or os.environ.get("TWINGYM_CACHE") or default).expanduser().absolute()


def remember(*what: object) -> None:
    """Note that these JSON-like values came from the user."""
    mark = _mark(what)
    _in_this_process.add(mark)
    with contextlib.suppress(OSError):
        mark.parent.mkdir(parents=True, exist_ok=True)
        mark.touch()


def is_own(*what: object) -> bool:
    """Return whether `remember` was ever given just these values."""
    mark = _mark(what)
    return mark in _in_this_process or os.path.exists(mark)


def _mark(what: object) -> Path:
    return cache_folder() / "own" / digest(what)


def export_file(path: Path, write: Callable[[Path], object], remedy: str) -> None:
    """Write a file outside a run folder. It replaces only an earlier export that is unchanged.

    `write` is given the path to write to. `remedy` tells the user how to choose another place.
    """
    partial = partial_path(path)
    try:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}. {remedy}") from None
        write(partial)
        content = _content(partial)
        if os.path.lexists(path) and not _may_replace(path, content):
            raise InputError(f"{path} exists, and twingym did not write it as it is. {remedy}")
        remember("export", path.resolve(), content)
        partial.replace(path)
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _may_replace(path: Path, new: str) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    old = _content(path)
    return old == new or is_own("export", path.resolve(), old)


def _content(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()

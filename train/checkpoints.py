"""A run's checkpoints. Each folder appears whole or not at all."""

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path

from ..core.errors import InputError, Stopped
from ..core.files import parse_json, read_text, write_json

FORMAT_VERSION = 1
_NOTE = "twingym.json"
_NAME = re.compile(r"update-(\d{6,})")


@contextlib.contextmanager
def whole_folder(folder: Path, update: int) -> Iterator[Path]:
    """Write into the folder that this gives. It takes `folder`'s place once it is on the disk."""
    partial = _aside(folder, "partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        yield partial
        write_json(partial / _NOTE, {"version": FORMAT_VERSION, "update": update})
        for path in partial.rglob("*"):
            if path.is_file():
                with path.open("r+b") as file:
                    os.fsync(file.fileno())
        remove(folder)
        partial.rename(folder)
    except Exception as error:
        # safetensors and tokenizers report a full disk as errors of their own.
        if isinstance(error, OSError) or "os error" in str(error):
            raise Stopped(f"Cannot write {folder}: {error}.") from None
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def remove(folder: Path) -> None:
    """It is renamed first, so that a half-deleted one is never taken for whole."""
    doomed = _aside(folder, "deleted")
    shutil.rmtree(doomed, ignore_errors=True)
    if folder.exists():
        folder.rename(doomed)
        shutil.rmtree(doomed)


def saved_update(folder: Path) -> int | None:
    """The update whose weights `folder` holds, or None if there is no such folder."""
    if not folder.is_dir():
        return None
    note = parse_json(read_text(folder / _NOTE, "checkpoint's note"), str(folder / _NOTE))
    if note["version"] > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {note['version']}. Upgrade twingym.")
    return note["update"]


def _aside(folder: Path, why: str) -> Path:
    return folder.with_name(f".{folder.name}.{why}")


class Checkpoints:
    def __init__(self, run: Path) -> None:
        self._root = run / "checkpoints"

    def folder(self, update: int) -> Path:
        return self._root / f"update-{update:06d}"

    def saved(self) -> list[int]:
        names = (_NAME.fullmatch(path.name) for path in self._root.glob("update-*"))
        return sorted(int(name[1]) for name in names if name)

    def prune(self, latest: int, also: Collection[int]) -> None:
        for update in self.saved()[:-latest]:
            if update not in also:
                remove(self.folder(update))
        for leftover in self._root.glob(".update-*"):
            shutil.rmtree(leftover)

"""A run's checkpoints. Each folder appears whole or not at all."""

import contextlib
import os
import re
import shutil
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Any

from ...core.errors import InputError, Stopped
from ...core.files import parse_json, read_text, refuse_link, write_json

FORMAT_VERSION = 1
_NOTE = "twingym.json"
_USUAL_FILE = re.compile(
    r"optimiser/.*|.*\.safetensors(?:\.index\.json)?|(?:\w+_)?config\.json|tokenizer\.\w+"
    r"|(?:twingym|twin|vocab|special_tokens_map|added_tokens)\.json|merges\.txt|.*\.jinja"
    r"|examples\.jsonl"
)
_NAME = re.compile(r"update-(\d{6,})")


@contextlib.contextmanager
def whole_folder(folder: Path, update: int) -> Iterator[Path]:
    """Write into the folder that this gives. It takes `folder`'s place once it is on the disk.

    Any files that the user has put in `folder` are kept.
    """
    partial = _aside(folder, "partial")
    shutil.rmtree(partial, ignore_errors=True)
    try:
        partial.mkdir(parents=True)
        yield partial
        files = sorted({_NOTE, *_files_in(partial)})
        write_json(partial / _NOTE, {"version": FORMAT_VERSION, "update": update, "files": files})
        for name in files:
            with (partial / name).open("r+b") as file:
                os.fsync(file.fileno())
        for name in _added_by_user(folder):
            if name in files:
                raise InputError(f"{folder / name} would be replaced. Move it elsewhere.")
            link_or_copy(folder / name, partial / name)
        _delete(folder)
        partial.rename(folder)
    except Exception as error:
        # safetensors and tokenizers report a full disk as errors of their own.
        if isinstance(error, OSError) or "os error" in str(error):
            raise Stopped(f"Cannot write {folder}: {error}.") from None
        raise
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def remove(folder: Path) -> None:
    """Delete a folder that `whole_folder` wrote, unless the user has added files to it."""
    if not _added_by_user(folder):
        _delete(folder)


def link_or_copy(source: Path, target: Path) -> None:
    """Give a file a second name, or copy it on a disk without hard links."""
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target, follow_symlinks=False)
    except (OSError, NotImplementedError):
        shutil.copy2(source, target, follow_symlinks=False)


def written_files(folder: Path) -> list[str]:
    """Return the names of the files that twingym wrote in a folder of `whole_folder`'s."""
    names = _files_in(folder)
    listed = _read_note(folder).get("files") if (folder / _NOTE).exists() else None
    if listed is None:  # the list is optional in the format
        return list(filter(_USUAL_FILE.fullmatch, names))
    return [name for name in names if name in listed]


def _files_in(folder: Path) -> list[str]:
    paths = (path for path in folder.rglob("*") if path.is_symlink() or not path.is_dir())
    return [path.relative_to(folder).as_posix() for path in paths]


def _added_by_user(folder: Path) -> list[str]:
    refuse_link(folder)
    others = set(_files_in(folder)) - set(written_files(folder))
    return sorted(name for name in others if not name.endswith(".DS_Store"))


def _delete(folder: Path) -> None:
    """Delete a folder.

    It is renamed first, so that a half-deleted one is never taken for whole.
    """
    doomed = _aside(folder, "deleted")
    shutil.rmtree(doomed, ignore_errors=True)
    if folder.exists():
        folder.rename(doomed)
        shutil.rmtree(doomed)


def saved_update(folder: Path) -> int | None:
    """The update whose weights `folder` holds, or None if there is no such folder."""
    return _read_note(folder)["update"] if folder.is_dir() else None


def _read_note(folder: Path) -> dict[str, Any]:
    note = parse_json(read_text(folder / _NOTE, "checkpoint's note"), str(folder / _NOTE))
    if note["version"] > FORMAT_VERSION:
        raise InputError(f"{folder} has format version {note['version']}. Upgrade twingym.")
    return note


def _aside(folder: Path, why: str) -> Path:
    return folder.with_name(f".{folder.name}.{why}")


class Checkpoints:
    """The numbered folders under a run's `checkpoints`."""

    def __init__(self, run: Path) -> None:
        self._root = run / "checkpoints"

    def folder(self, update: int) -> Path:
        return self._root / f"update-{update:06d}"

    def saved(self) -> list[int]:
        names = (_NAME.fullmatch(path.name) for path in self._root.glob("update-*"))
        return sorted(int(name[1]) for name in names if name)

    def latest(self) -> int:
        """Return the last update that was saved, or 0."""
        return max(self.saved(), default=0)

    def prune(self, latest: int, also: Collection[int]) -> None:
        """Remove all but the `latest` checkpoints and those in `also`."""
        saved = self.saved()
        for update in saved[: max(0, len(saved) - latest)]:
            if update not in also:
                remove(self.folder(update))
        for leftover in self._root.glob(".update-*"):
            shutil.rmtree(leftover)

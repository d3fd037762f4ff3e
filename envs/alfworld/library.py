"""Finds official game files in a folder, an archive or a single file."""

import functools
import hashlib
import re
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path, PurePath
from typing import NamedTuple

from ...core.archives import read_members
from ...core.errors import InputError, unknown
from ...core.files import MEGABYTE, decode, read_bytes, walk_files
from ...core.hashing import digest
from ..contract import Provenance
from .game_file import GameFile, read_game_file

GAME_LIMIT = 4 * MEGABYTE

_ALIASES = {"validation": "valid_seen", "test": "valid_unseen"}
_SPLITS = ("train", "valid_seen", "valid_unseen", "valid_train")
_UNSOLVABLE = re.compile(r'"solvable"\s*:\s*false')


def resolve_split(split: str | None, available: Collection[str]) -> str:
    """Return ALFWorld's name for a split. None means the only one, or else the test split."""
    if split is None and len(available) == 1:
        return next(iter(available))
    name = str(split or "test").lower()
    if _ALIASES.get(name, name) not in available:
        raise unknown("split", split or "test", available)
    return _ALIASES.get(name, name)


class _Entry(NamedTuple):
    where: str
    read: Callable[[], bytes]


class FileLibrary:
    """The official games under one path, by split.

    Like upstream, leaves out unsolvable games and those with slicing or movable receptacles.
    """

    def __init__(self, path: Path, setting: str) -> None:
        self._path = path
        if not path.exists():
            raise InputError(f"{setting} names {path}, which does not exist. Check the path.")
        self._splits: dict[str, dict[str, list[_Entry]]] = {}
        for name, entry in _find_games(path):
            *_, split, folder, trial, _ = ("", "", "", *name.parts)
            if "movable" not in folder and "Sliced" not in folder:
                tasks = self._splits.setdefault(split if split in _SPLITS else "all", {})
                tasks.setdefault(f"{folder}/{trial}", []).append(entry)
        if not self._splits:
            raise InputError(
                f"{setting} names {path}, which holds no <task>/<trial>/game.tw-pddl files. Name "
                f"the folder that alfworld-download filled, or drop {setting} for generated games."
            )
        self._hashes: dict[str, dict[str, str]] = {}

    def __contains__(self, task: str) -> bool:
        return any(task in tasks for tasks in self._splits.values())

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return tuple(self._solvable(resolve_split(split, sorted(self._splits))))

    def provenance(self, split: str | None) -> Provenance:
        name = resolve_split(split, sorted(self._splits))
        return Provenance(name, self._path.name, False, digest(self._solvable(name)))

    def read(self, task: str) -> GameFile:
        entries = [entry for tasks in self._splits.values() for entry in tasks.get(task, ())]
        if not entries:
            raise unknown("task", task, [name for tasks in self._splits.values() for name in tasks])
        return read_game_file(_one_content(task, entries), entries[0].where)

    def _solvable(self, split: str) -> dict[str, str]:
        """The hash of each playable game, by sorted task id."""
        if split not in self._hashes:
            hashes = {}
            for task, entries in sorted(self._splits[split].items()):
                text = decode(_one_content(task, entries), entries[0].where)
                if not _UNSOLVABLE.search(text):
                    hashes[task] = hashlib.sha256(text.strip().encode()).hexdigest()
            if not hashes:
                raise InputError(f"Every {split} game in {self._path} is marked unsolvable.")
            self._hashes[split] = hashes
        return self._hashes[split]


def _one_content(task: str, entries: list[_Entry]) -> bytes:
    raw = entries[0].read()
    for other in entries[1:]:
        if other.read() != raw:
            raise InputError(
                f"Two different games have the id {task}: {entries[0].where} and {other.where}. "
                "Name a folder that holds only one of them."
            )
    return raw


def _is_game(name: PurePath) -> bool:
    return name.name.lower() == "game.tw-pddl" and "__MACOSX" not in name.parts


def _find_games(path: Path) -> Iterator[tuple[PurePath, _Entry]]:
    if path.is_file() and path.suffix.lower() != ".tw-pddl":
        status = path.stat()
        for name, packed in _pack_archive(path, status.st_mtime_ns, status.st_size):
            yield name, _Entry(f"{name} in {path}", functools.partial(zlib.decompress, packed))
        return
    files = [path] if path.is_file() else sorted(filter(_is_game, walk_files(path)))
    for file in files:
        yield file, _Entry(str(file), functools.partial(read_bytes, file, "game", GAME_LIMIT))


@functools.lru_cache(maxsize=2)
def _pack_archive(path: Path, *_stamp: int) -> tuple[tuple[PurePath, bytes], ...]:
    """Return each game in an archive, with its name.

    A compressed tar cannot be read out of order, so its games are kept, compressed singly.
    """
    members = read_members(path, _is_game, GAME_LIMIT)
    return tuple((name, zlib.compress(raw, 1)) for name, raw in members)

"""An append-only JSON Lines file that survives being killed in mid-write."""

import errno
import json
import os
import sqlite3
import threading
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from pydantic_core import to_jsonable_python

from .errors import InputError, Stopped
from .files import refuse_link
from .records import JsonObject

_ENCODER = json.JSONEncoder(separators=(",", ":"), default=to_jsonable_python, check_circular=False)


def dump_line(record: JsonObject) -> bytes:
    """Return a record as one line of ASCII, which reads the same in any locale."""
    return _ENCODER.encode(record).encode() + b"\n"


class Journal:
    """A file of JSON records that only grows. Threads may share it.

    A last line without its newline was never finished, and is dropped.
    """

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = threading.Lock()
        self._file: BinaryIO | None = None
        self._refusal: str | None = None

    def __iter__(self) -> Iterator[JsonObject]:
        return (record for _, record in self.with_offsets())

    def with_offsets(self) -> Iterator[tuple[int, JsonObject]]:
        """Yield each record, after the offset at which `read` finds it again."""
        if not self.path.exists():
            return
        offset = 0
        with self.path.open("rb") as file:
            for number, line in enumerate(file, 1):
                if line.endswith(b"\n") and line.strip():
                    try:
                        yield offset, json.loads(line)
                    except ValueError:
                        raise InputError(
                            f"Line {number} of {self.path} is damaged. "
                            "Delete that line; its work will be done again."
                        ) from None
                offset += len(line)

    def read(self, offset: int) -> JsonObject:
        (record,) = self.read_all([offset])
        return record

    def read_all(self, offsets: Iterable[int]) -> Iterator[JsonObject]:
        if self.path.exists():
            with self.path.open("rb") as file:
                for offset in offsets:
                    file.seek(offset)
                    yield json.loads(file.readline())

    def append(self, record: JsonObject) -> int:
        """Write `record` and return its offset."""
        line = dump_line(record)
        with self._lock:
            if self._refusal:
                raise Stopped(self._refusal)
            try:
                self._file = self._file or self._open_whole()
                offset = self._file.tell()
                if self._file.write(line) != len(line):
                    raise OSError(errno.ENOSPC, "No space left on device")
            except OSError as error:
                # Nothing may follow a torn line; the next run cuts it off. Later writers get
                # the same cause, since theirs may be the error that is shown.
                self._refusal = f"Cannot write {self.path}: {error.strerror}."
                raise Stopped(self._refusal) from None
            return offset

    def cut_from(self, is_first: Callable[[JsonObject], bool]) -> None:
        """Drop the first record that `is_first` picks, and all after it, before any `append`."""
        offset = next((at for at, record in self.with_offsets() if is_first(record)), None)
        if offset is not None:
            refuse_link(self.path)
            os.truncate(self.path, offset)

    def close(self) -> None:
        with self._lock:
            self._refusal = self._refusal or "The run has ended."
            if self._file:
                self._file.close()

    def _open_whole(self) -> BinaryIO:
        refuse_link(self.path)
        file = self.path.open("a+b", buffering=0)
        end = file.seek(0, os.SEEK_END)
        while end:
            begin = file.seek(max(0, end - 65536))
            newline = file.read(end - begin).rfind(b"\n")
            end = begin + newline + 1
            if newline >= 0:
                break
        file.truncate(end)
        file.seek(end)
        return file


class Offsets:
    """Where each record lies in its journal, in a third of a dictionary's memory. Thread-safe."""

    def __init__(self, pairs: Iterable[tuple[str, int]] = ()) -> None:
        self._lock = threading.Lock()
        self._table = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
        self._table.execute("CREATE TABLE t (key TEXT PRIMARY KEY, offset) WITHOUT ROWID")
        for key, offset in pairs:
            self.put(key, offset)

    def __del__(self) -> None:
        self._table.close()

    def get(self, key: str) -> int | None:
        with self._lock:
            row = self._table.execute("SELECT offset FROM t WHERE key = ?", (key,)).fetchone()
        return row[0] if row else None

    def put(self, key: str, offset: int) -> None:
        with self._lock:
            self._table.execute("REPLACE INTO t VALUES (?, ?)", (key, offset))

"""Replies on disk, shared between runs and processes."""

import contextlib
import dataclasses
import json
import os
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from ..core.errors import InputError, Stopped
from .protocol import Reply

FORMAT_VERSION = 1


class ResponseCache:
    """Replies in SQLite. It holds no open connection, so it can be pickled and forked."""

    def __init__(self, folder: str | os.PathLike[str]) -> None:
        self._path = Path(folder).expanduser().absolute() / f"replies-v{FORMAT_VERSION}.sqlite"
        try:
            self._path.parent.mkdir(parents=True, exist_ok=True)
            with self._connect() as database:
                database.execute("CREATE TABLE IF NOT EXISTS replies (key TEXT PRIMARY KEY, reply)")
                database.execute(
                    "CREATE TABLE IF NOT EXISTS weights (model, mark, UNIQUE (model, mark))"
                )
        except (OSError, Stopped) as error:
            raise InputError(f"Cannot use {folder} as a cache ({error}). Name another.") from None

    def get(self, key: str) -> Reply | None:
        """Return the reply stored under `key`, if there is one."""
        with self._connect() as database:
            row = database.execute("SELECT reply FROM replies WHERE key = ?", (key,)).fetchone()
        return Reply(**json.loads(row[0])) if row else None

    def put(self, key: str, reply: Reply) -> None:
        """Store a reply, unless `key` already has one."""
        with self._connect() as database:
            text = json.dumps(dataclasses.asdict(reply))
            database.execute("INSERT OR IGNORE INTO replies VALUES (?, ?)", (key, text))

    def generation(self, model: str, mark: str | None) -> int:
        """Number the weights that have been seen behind one name, from 0.

        `mark` identifies the present ones. If it is None, the newest are assumed.
        """
        with self._connect() as database:
            query = "SELECT mark FROM weights WHERE model = ? ORDER BY rowid"
            marks = [row[0] for row in database.execute(query, (model,))]
            if mark is None:
                return max(len(marks) - 1, 0)
            if mark not in marks:
                database.execute("INSERT OR IGNORE INTO weights VALUES (?, ?)", (model, mark))
                marks = [row[0] for row in database.execute(query, (model,))]
        return marks.index(mark)

    @contextlib.contextmanager
    def _connect(self) -> Iterator[sqlite3.Connection]:
        try:
            with contextlib.closing(sqlite3.connect(self._path, 60)) as database, database:
                yield database
        except sqlite3.Error as error:
            raise Stopped(f"The cache {self._path} failed: {error}.") from None

"""Where each of millions of records lies in its journal, in a third of a dictionary's memory."""

import sqlite3
import threading
from collections.abc import Iterable


class Offsets:
    """Thread-safe."""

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
        return row and row[0]

    def put(self, key: str, offset: int) -> None:
        with self._lock:
            self._table.execute("REPLACE INTO t VALUES (?, ?)", (key, offset))

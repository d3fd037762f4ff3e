"""Finds the records that a call touches, in a state that is too large to tell a twin whole.

This only looks values up. It never works out what the call would answer.
"""

import json
import random
from collections.abc import Iterator, Mapping
from typing import Any

from .calls import calls_in
from .values import scalars

MOST_CHARACTERS = 12_000  # of the records that one call brings
FEW = 4  # a value that more records hold than this does not single them out
SMALL = 1500  # characters of a part of the state that is one record, whatever it holds


class Records:
    """An index of a state as JSON, such as `{"orders": {"#W1": {...}}, "users": [{...}]}`.

    A record is an entry of a large table or list, or a small part of the state. Its name is its
    path, such as `orders/#W1`. The state must not change afterwards.
    """

    def __init__(self, state: Mapping[str, Any]) -> None:
        self._records: dict[str, Any] = {}
        self._tables: dict[str, list[str]] = {}
        self._by_id: dict[str, list[str]] = {}
        self._by_value: dict[str, list[str]] = {}
        for path, key, record in _records_in(state, ""):
            self._records[path] = record
            self._tables.setdefault(_table(path), []).append(path)
            own = record.get("id") if isinstance(record, Mapping) else None
            for name in {str(each) for each in (key, own, *_inner_ids(record)) if each is not None}:
                self._by_id.setdefault(name, []).append(path)
            for value in {str(each) for each in scalars([record])}:
                self._by_value.setdefault(value, []).append(path)
        self._by_id = {name: paths for name, paths in self._by_id.items() if len(paths) <= FEW}

    def touched_by(self, action: str) -> dict[str, Any]:
        """Return the records that an action's arguments name, and then those that they refer to.

        An argument names a record by its id, or alone or with the others by what it holds.
        """
        paths: list[str] = []
        for call in calls_in(action):
            values = [str(each) for each in reversed(scalars(call.arguments.values()))]
            named = [path for value in values for path in self._by_id.get(value, ())]
            holders = [self._by_value.get(each, []) for each in values if each not in self._by_id]
            named += [path for each in holders if len(each) <= FEW for path in each]
            if holders and not named:
                named = sorted(set(holders[0]).intersection(*holders[1:]))
            paths += named
        referred = [
            path
            for first in paths[:FEW]
            for value in reversed(scalars([self._records[first]]))
            if isinstance(value, str)
            for path in self._by_id.get(value, ())
            if _table(path) != _table(first)
        ]
        return self._fitting([*paths, *referred])

    def sample(self, rng: random.Random) -> dict[str, Any]:
        """Return a few records of each table, for exploring to begin with."""
        drawn = {}
        for table, paths in self._tables.items():
            picks = {path: self._records[path] for path in rng.choices(paths, k=2)}
            rows = {path.rpartition("/")[2]: record for path, record in picks.items()}
            is_keyed = all(self._by_id.get(key) for key in rows)
            drawn[table] = picks.get(table, rows if is_keyed else list(rows.values()))
        return drawn

    def _fitting(self, paths: list[str]) -> dict[str, Any]:
        shown, room = {}, MOST_CHARACTERS
        for path in dict.fromkeys(paths):
            size = len(json.dumps(self._records[path], default=str))
            if size <= room:
                shown[path], room = self._records[path], room - size
        return shown


def _records_in(part: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any, Any]]:
    """Yield each record's path, its key if that could be an id, and the record."""
    is_mapping = isinstance(part, Mapping)
    for key, inner in part.items() if is_mapping else enumerate(part):
        size = len(json.dumps(inner, default=str))
        is_table = isinstance(inner, Mapping | list) and size > (
            MOST_CHARACTERS if depth else SMALL
        )
        if is_table and depth < 6:
            yield from _records_in(inner, f"{path}{key}/", depth + 1)
        else:
            yield f"{path}{key}", key if is_mapping else None, inner


def _inner_ids(record: Any) -> Iterator[Any]:
    """Yield the keys of the tables inside a record, such as a product's variants."""
    for inner in record.values() if isinstance(record, Mapping) else ():
        if isinstance(inner, Mapping) and all(isinstance(row, Mapping) for row in inner.values()):
            yield from inner


def _table(path: str) -> str:
    return path.partition("/")[0]

"""A database that is never changed in place. An episode keeps only the records that it wrote."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.records import JsonObject

Key = tuple[str, str]  # a table's name and a record's id
Tables = Mapping[str, Mapping[str, JsonObject]]
# The written records as JSON text, sorted by key, so that a state is immutable and hashable.
Changes = tuple[tuple[Key, str], ...]


class Refusal(Exception):
    """A call that a tool refuses. The agent is shown the message."""


class Draft:
    """The tables with an episode's changes on top. It copies a record when that is first edited.

    `looked_up` lists every key that was asked for, whether or not it has a record.
    """

    def __init__(self, tables: Tables, changes: Changes = ()) -> None:
        self.tables = tables
        self.looked_up: dict[Key, None] = {}
        self._earlier = dict(changes)
        self._edited: dict[Key, JsonObject] = {}

    def find(self, table: str, name: Any) -> JsonObject | None:
        """Return a record to read, or None if there is none."""
        key = (table, name)
        self.looked_up[key] = None
        if key in self._edited:
            return self._edited[key]
        if key in self._earlier:
            return json.loads(self._earlier[key])
        return self.tables[table].get(name)

    def read(self, table: str, name: Any, complaint: str = "Record not found") -> JsonObject:
        """Return a record to read. If there is none, the call is refused with `complaint`."""
        record = self.find(table, name)
        if record is None:
            raise Refusal(complaint)
        return record

    def edit(self, table: str, name: str) -> JsonObject:
        """Return this draft's own copy of a record, to change in place."""
        if (table, name) not in self._edited:
            self.add(table, name, json.loads(json.dumps(self.read(table, name))))
        return self._edited[table, name]

    def add(self, table: str, name: str, record: JsonObject) -> None:
        self._edited[table, name] = record

    def scan(self, table: str) -> Iterator[JsonObject]:
        """Yield the records that a table began with, in order, as they now stand."""
        for name in self.tables[table]:
            is_written = (table, name) in self._edited or (table, name) in self._earlier
            yield self.read(table, name) if is_written else self.tables[table][name]

    def changes(self) -> Changes:
        """Return every record that now differs from the tables'."""
        changes = dict(self._earlier)
        for (table, name), record in self._edited.items():
            changes[table, name] = text = json.dumps(record)
            if text == json.dumps(self.tables[table].get(name)):
                del changes[table, name]
        return tuple(sorted(changes.items()))

    def whole(self) -> dict[str, dict[str, JsonObject]]:
        """Return all the tables as they now stand. Unchanged records are shared."""
        tables = {table: dict(records) for table, records in self.tables.items()}
        for (table, name), text in self.changes():
            tables[table][name] = json.loads(text)
        return tables


def differing(tables: Tables, first: Changes, second: Changes) -> list[Key]:
    """Return the keys of the records on which two databases differ.

    There are none exactly if upstream's hashes are equal, since it hashes JSON with sorted keys.
    """
    one, other = Draft(tables, first), Draft(tables, second)
    keys = sorted({key for key, _ in set(first) ^ set(second)})
    return [key for key in keys if canonical(one.find(*key)) != canonical(other.find(*key))]


def canonical(value: Any) -> str:
    """Return the text by which records and calls are compared."""
    return json.dumps(value, sort_keys=True)

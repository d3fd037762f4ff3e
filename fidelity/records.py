"""A check's stored episodes, and the scope that says which of them count."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ..agents.recorded_run import has_transient_failure
from ..core.journal import Journal
from .config import CLOSED_LOOP, FREE_RUNNING, JUDGED, LOGGED, PROBE, TEACHER_FORCED

_PROTOCOL_ORDER = (TEACHER_FORCED, LOGGED, FREE_RUNNING, CLOSED_LOOP, PROBE, JUDGED)


class Look(NamedTuple):
    """One of `among` checks that share one error rate, on `tasks` of its own."""

    tasks: tuple[str, ...] = ()
    among: int = 1


@dataclass
class Scope:
    """Written once at the end of each attempt at a run; the last one holds.

    `counted` gives, for each protocol, how many tasks of the seeded order count. Episodes that
    were in flight when the run stopped are stored but lie past that number.
    """

    counted: dict[str, int] = field(default_factory=dict)
    level: str = "facts"
    decided: bool = False  # the gated protocols ran as far as they were meant to
    stopped: str | None = None
    skipped: dict[str, str] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    exploits: list[dict[str, Any]] = field(default_factory=list)
    exploit_search: dict[str, Any] | None = None


class EpisodeStore:
    """Holds offsets, not episodes, so that its memory does not grow with their text."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._offsets: dict[tuple[int, int, str], int] = {}
        for offset, record in journal.with_offsets():
            self._offsets[_key(record["protocol"], record["order"], record["source"])] = offset

    def finished(self, protocol: str, order: int, source: str) -> dict[str, Any] | None:
        """The stored episode, unless it met a failure that another try may escape."""
        offset = self._offsets.get(_key(protocol, order, source))
        if offset is None:
            return None
        record = self._journal.read(offset)
        return None if has_transient_failure(record) else record

    def add(self, record: dict[str, Any]) -> None:
        key = _key(record["protocol"], record["order"], record["source"])
        self._offsets[key] = self._journal.append(record)

    def within(self, scope: Scope) -> Iterator[dict[str, Any]]:
        """The episodes that count, in an order that does not depend on when each finished."""
        keys = (
            key
            for key in sorted(self._offsets)
            if key[1] < scope.counted.get(_PROTOCOL_ORDER[key[0]], 0)
        )
        return self._journal.read_all(self._offsets[key] for key in keys)


def _key(protocol: str, order: int, source: str) -> tuple[int, int, str]:
    return _PROTOCOL_ORDER.index(protocol), order, source

"""What a benchmark supplies, and the types that it needs. Its optional parts are in parts.py.

States are immutable and picklable, so a snapshot is a reference.
"""

from typing import Any, Protocol

from .parts import Parts
from .records import (
    SECRET,
    Constraints,
    DocumentWriter,
    Facts,
    FaultInjector,
    Luck,
    Mood,
    Outcome,
    Probe,
    Provenance,
    Signature,
    Skill,
    ending_violation,
)

__all__ = [
    "SECRET",
    "Benchmark",
    "Constraints",
    "DocumentWriter",
    "Facts",
    "FaultInjector",
    "Luck",
    "Mood",
    "Outcome",
    "Probe",
    "Provenance",
    "Signature",
    "Skill",
    "ending_violation",
]


class Benchmark(Protocol):
    """A family of tasks. Its splits include `train`, `validation` and `test`."""

    name: str
    max_steps: int
    observation_limit: int  # characters; a twin's reply that is longer is malformed
    refusal: str | None  # the fixed reply to a refused action, if there is one

    @property
    def parts(self) -> Parts: ...

    def tasks(self, split: str | None) -> tuple[str, ...]:
        """Return a split's ids, sorted. None means the test split."""
        ...

    def provenance(self, split: str | None) -> Provenance: ...

    def start(self, task: str) -> Outcome: ...

    def step(self, state: Any, action: str) -> Outcome: ...

"""What the built-in benchmarks have in common."""

import functools
import os
import random
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..core.records import Start, Step
from .contract import Constraints, Facts, FaultInjector, Probe, Signature, Skill
from .parts import Faults, Parts
from .teaching import read_skills

Location = str | os.PathLike[str]


def absolute(location: Location | None) -> Path | None:
    """Return the path as a copy of the benchmark would find it from another working folder."""
    return Path(location).expanduser().absolute() if location else None


class BuiltIn(ABC):
    """A benchmark with every part that the checker and the teachers need.

    The abstract methods are those parts, which parts.py describes. `extra_parts` declares the rest.
    """

    summary: str  # one line, for `twingym list`
    folder: Path  # holds skills.toml, and wordings.json unless `extra_parts` names another
    refusal: str | None = None
    _settings: tuple[Any, ...]  # the arguments that make the same benchmark again

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), self._settings

    @staticmethod
    def is_ready() -> bool:
        """Return whether the default tasks can be played, with no download still to be made."""
        return True

    @functools.cached_property
    def parts(self) -> Parts:
        extra, own_wordings = self.extra_parts(), self.folder.glob("wordings.json")
        return Parts(
            replace(
                extra.briefing,
                rules=self.rules,
                hidden_state=self.hidden_state,
                task_type=self.task_type,
            ),
            replace(extra.actions, expert_action=self.expert_action, probes=self.probes),
            replace(extra.reader, facts=self.facts, constraints=self.constraints, verb=self.verb),
            replace(extra.teaching, skills=self.skills, signature=self.signature),
            Faults(self.fault_injector, (*extra.faults.wordings, *own_wordings)),
            extra.engine,
        )

    def skills(self, task: str) -> Sequence[Skill]:
        return read_skills(self.folder, self.task_type(task))

    @abstractmethod
    def extra_parts(self) -> Parts: ...

    @abstractmethod
    def rules(self, state: Any) -> str: ...

    @abstractmethod
    def hidden_state(self, state: Any) -> str: ...

    @abstractmethod
    def task_type(self, task: str) -> str: ...

    @abstractmethod
    def expert_action(self, state: Any) -> str | None: ...

    @abstractmethod
    def probes(self, state: Any, rng: random.Random) -> Sequence[Probe]: ...

    @abstractmethod
    def facts(self, observation: str, action: str, previous: str) -> Facts: ...

    @abstractmethod
    def constraints(self, start: Start) -> Constraints | None: ...

    @abstractmethod
    def verb(self, action: str) -> str: ...

    @abstractmethod
    def signature(self, start: Start, steps: Sequence[Step]) -> Signature: ...

    @abstractmethod
    def fault_injector(self) -> FaultInjector: ...

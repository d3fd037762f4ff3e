"""Plain data that describes episodes, whichever environment they came from."""

from dataclasses import dataclass, replace
from typing import Any

JsonObject = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Start:
    """Everything that a twin learns at reset. `hidden` is None for a blind twin."""

    task: str
    observation: str
    admissible: tuple[str, ...] = ()
    rules: str = ""
    hidden: str | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """One action and the environment's answer.

    `reason` (why the action was refused) and `changed` (whether the state did) are the native
    engine's own knowledge. Agents and twins get steps without them.
    """

    action: str
    observation: str
    reward: float = 0.0
    terminated: bool = False
    success: bool = False
    admissible: tuple[str, ...] = ()
    reason: str = ""
    changed: bool | None = None

    def as_shown(self) -> "Step":
        return replace(self, reason="", changed=None)


@dataclass(frozen=True, slots=True)
class Episode:
    """One attempt at a task. `failure` is the kind of model failure that cut it short, if any."""

    start: Start
    steps: tuple[Step, ...]
    failure: str | None = None

    @property
    def success(self) -> bool:
        return bool(self.steps) and self.steps[-1].success

    @property
    def actions(self) -> tuple[str, ...]:
        return tuple(step.action for step in self.steps)

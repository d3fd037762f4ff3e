"""Plain data that describes episodes, whichever environment they came from."""

from dataclasses import dataclass, replace
from typing import Any

JsonObject = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Start:
    """Everything that a twin learns at reset.

    Attributes:
        task: The task's id.
        observation: The first text that the agent sees.
        admissible: The actions that the environment offers at first, if it lists any.
        rules: The benchmark's rules, in prose.
        hidden: A description of the state that the agent cannot see. None for a blind twin.

    Example:
        ```python
        Start("door/1", "A door is shut.", rules="A key opens it.", hidden="The mat hides a key.")
        ```
    """

    task: str
    observation: str
    admissible: tuple[str, ...] = ()
    rules: str = ""
    hidden: str | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """One action and the environment's answer.

    Attributes:
        action: What the agent did.
        observation: The text that it saw next.
        reward: What this step paid.
        terminated: Whether the episode ended here. Reaching a step limit does not count.
        success: Whether the task was solved here.
        admissible: The actions on offer afterwards, if the environment lists any.
        reason: Why the action was refused, if it was. Only the native engine knows this, and
            agents and twins get steps without it.
        changed: Whether the state changed, or None if that is unknown. It too is kept from agents
            and twins.

    Example:
        ```python
        Step("open door", "The door opens.", reward=1.0, terminated=True, success=True)
        ```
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
        """Return the step as agents and twins get it, without the native engine's knowledge."""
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

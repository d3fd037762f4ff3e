"""What native environments and twins have in common."""

from collections.abc import Mapping
from typing import Any

import gymnasium

from ..core.errors import InputError
from ..core.spaces import AnyText


class TextEnv(gymnasium.Env[str, str]):
    """Strings in and out, with a step limit that lives in the episode and so in its snapshots."""

    def __init__(self, max_steps: int) -> None:
        self.max_steps = max_steps
        self.observation_space = AnyText()
        self.action_space = AnyText()


def make_info(
    task: str,
    admissible: tuple[str, ...],
    success: bool,
    reason: str,
    changed: bool | None,
    details: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Return the `info` dictionary of `reset` and `step`."""
    return {
        "task": task,
        "admissible": admissible,
        "success": success,
        "reason": reason,
        "changed": changed,
        "details": dict(details or {}),
    }


def not_text(action: object) -> InputError:
    """Return the error for an action that is not a string."""
    return InputError(f"An action is a string, not {type(action).__name__}: {action!r:.60}")


def not_started() -> Exception:
    """Return the error for using an environment before its first reset."""
    return gymnasium.error.ResetNeeded("Call reset() first.")

"""The one rollout loop. It lives beside the environments because twins use it for examples."""

from collections.abc import Callable, Sequence
from typing import Any

import gymnasium

from ..core.errors import ModelFailure
from ..core.records import Episode, Start, Step

# The next action given what the agent has been shown, or None to stop.
Policy = Callable[[Start, Sequence[Step]], str | None]


def rollout(env: gymnasium.Env[str, str], policy: Policy, task: str, seed: int = 0) -> Episode:
    """Play one episode. A model failure ends it and is recorded; it is not a loss."""
    observation, info = env.reset(seed=seed, options={"task": task})
    start = Start(task, observation, info["admissible"])
    steps: list[Step] = []
    shown: list[Step] = []
    try:
        while (action := policy(start, shown)) is not None:
            observation, reward, terminated, truncated, info = env.step(action)
            steps.append(record_step(action, observation, float(reward), terminated, info))
            shown.append(steps[-1].as_shown())
            if terminated or truncated:
                break
    except ModelFailure as failure:
        return Episode(start, tuple(steps), failure.kind)
    return Episode(start, tuple(steps))


def record_step(
    action: str, observation: str, reward: float, terminated: bool, info: dict[str, Any]
) -> Step:
    """Return the `Step` for an action and what `env.step` gave for it."""
    success, admissible = info["success"], info["admissible"]
    reason, changed = info["reason"], info["changed"]
    return Step(action, observation, reward, terminated, success, admissible, reason, changed)


def following(actions: Sequence[str]) -> Policy:
    """A policy that plays `actions` in order, whatever it sees."""
    return lambda _start, steps: actions[len(steps)] if len(steps) < len(actions) else None


def while_offered(actions: Sequence[str]) -> Policy:
    """As `following`, but it stops at an action that the environment's list does not have."""

    def policy(start: Start, steps: Sequence[Step]) -> str | None:
        action = following(actions)(start, steps)
        offered = (steps[-1] if steps else start).admissible
        return action if not offered or action in offered else None

    return policy

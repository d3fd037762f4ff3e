"""TRL's `GRPOTrainer`, through its `environment_factory`. See docs/how-to/integrations.md."""

import functools
from typing import Any

from ..core.errors import InputError, require_extra
from .hosting import Host, rules_of

__all__ = ["grpo_arguments"]

_INSTRUCTION = "Complete the task. Send each action with the `act` tool, one at a time.\n\n"
_OVER = "The episode is over. Call no more tools."


def grpo_arguments(
    env: Any, *, tasks: int | None = None, seed: int = 0, **settings: Any
) -> dict[str, Any]:
    """Return the arguments with which TRL's `GRPOTrainer` trains in an environment.

    Args:
        env: A benchmark's name, or a Gymnasium environment or its id.
        tasks: How many training tasks to use. By default all are used.
        seed: It decides the order of the tasks, and the seed of each reset.
        **settings: Those of `gymnasium.make`, and `rules` for your own environment.
            With `simulator`, it trains in a twin.

    Returns:
        `environment_factory`, and `train_dataset` with one row for each task.

    Example:
        >>> sorted(grpo_arguments("Wordle", tasks=8))
        ['environment_factory', 'train_dataset']
    """
    require_extra("trl", "Training with TRL", "trl", "datasets")
    import datasets

    host = Host(env, settings, usual_split="train")
    if host.benchmark.parts.briefing.tools and not host.benchmark.parts.briefing.action_for:
        raise InputError(
            f"{host.benchmark.name}'s actions are tool calls, which TRL's own cannot hold. "
            "Train on it with twingym train, or with verl."
        )
    prompt = [{"role": "user", "content": _INSTRUCTION}]
    rows = [{"prompt": prompt} | row for row in host.rows(tasks, seed)]
    return {
        "environment_factory": functools.partial(Twingym, host),
        "train_dataset": datasets.Dataset.from_list(rows),
    }


class Twingym:
    """One episode, as TRL plays it.

    TRL names the reward after this class, and makes a tool of any further public method.
    """

    def __init__(self, host: Host) -> None:
        self._env = host.new()
        self._reward, self._is_over = 0.0, True
        self._failure: Exception | None = None

    def reset(self, task: str, seed: int, **_: Any) -> str:
        observation, _info = self._env.reset(seed=seed, options={"task": task})
        self._reward, self._is_over, self._failure = 0.0, False, None
        return f"{rules_of(self._env)}\n\n{observation}".lstrip()

    def act(self, action: str) -> str:
        """Take one action in the environment.

        Args:
            action: The command, written as the rules say.

        Returns:
            What the environment answers.
        """
        if self._is_over:
            return _OVER
        try:
            observation, reward, terminated, truncated, _info = self._env.step(str(action))
        except Exception as failure:  # TRL would show it to the model, and score the episode
            self._failure, self._is_over = failure, True
            return _OVER
        self._reward += reward
        self._is_over = terminated or truncated
        return f"{observation}\n{_OVER}" if self._is_over else observation

    def get_reward(self) -> float:
        if self._failure:
            raise self._failure
        return self._reward

"""Agents without a model: the experts, the random agent, and a user's own function."""

import random
import traceback
from collections.abc import Callable, Sequence
from typing import Any

from ..core.errors import InputError, TwingymError
from ..core.records import Start, Step
from ..envs.native import NativeEnv
from ..envs.policies import ScriptedPolicy
from .turns import Turn

SCRIPTED = ("expert", "searching", "noisy", "random")


class ScriptedAgent:
    """An expert or a random agent, which decides in a native environment of its own.

    That environment follows its actions. So in a twin it plays what it would have played natively,
    and stops where native would end.
    """

    def __init__(self, name: str, native: NativeEnv, seed: int) -> None:
        self.turns: list[Turn] = []
        self._name = name
        self._own = native.fresh()
        self._policy = ScriptedPolicy(name, self._own, random.Random(seed))
        self._samples = native.benchmark.parts.actions.sample_action is not None
        self._steps: list[Step] = []

    def __call__(self, start: Start, steps: Sequence[Step]) -> str | None:
        if steps:
            observation, _, ended, _, info = self._own.step(steps[-1].action)
            self._steps.append(Step(steps[-1].action, observation, admissible=info["admissible"]))
        else:
            ended, info = False, self._own.reset(options={"task": start.task})[1]
        admissible = info["admissible"]
        if ended or (self._name == "random" and not (admissible or self._samples)):
            return None
        if self._name == "random":
            action = self._policy.any_valid(admissible)
        else:
            action = self._policy(Start(start.task, start.observation, admissible), self._steps)
        if action is not None:
            self.turns.append(Turn(action))
        return action


class FunctionAgent:
    """A user's function from an observation and `info` to an action, as an agent."""

    def __init__(self, function: Callable[[str, dict[str, Any]], Any]) -> None:
        self.turns: list[Turn] = []
        self._function = function

    def __call__(self, start: Start, steps: Sequence[Step]) -> str | None:
        latest = steps[-1] if steps else start
        history = tuple((step.action, step.observation) for step in steps)
        info = {"task": start.task, "admissible": latest.admissible, "history": history}
        try:
            action = self._function(latest.observation, info | {"opening": start.observation})
        except TwingymError:
            raise
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            where = f"{frame.filename}, line {frame.lineno}"
            raise InputError(f"The agent raised {error!r:.200} at {where}.") from error
        if action is not None and not isinstance(action, str):
            raise InputError(f"The agent returned {action!r:.60}, and an action is a string.")
        if action is not None:
            self.turns.append(Turn(action))
        return action

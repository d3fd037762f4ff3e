"""Makes somebody else's environment, and turns what it says or raises into our own terms."""

import copy
import math
import re
from collections.abc import Container, Mapping
from typing import Any

import gymnasium

from ...core.errors import InputError, TwingymError
from ...core.hashing import derive_seed
from ...plugins import load_plugin
from ..contract import Outcome

_ADMISSIBLE_KEYS = ("admissible", "admissible_commands", "admissible_actions", "valid_actions")
_SUCCESS_KEYS = ("success", "is_success", "won")
SEED_TASK = re.compile(r"(?:seed-)?(\d{1,9})")


class EnvironmentRaised(InputError):
    """The user's environment raised an exception."""


def is_address(env: Any) -> bool:
    return isinstance(env, str) and env.lower().startswith(("http://", "https://"))


def make_env(
    env: Any, settings: Mapping[str, Any], shared: Container[str] = ()
) -> gymnasium.Env[Any, Any]:
    """From an id, a function, an instance or an OpenEnv server's address.

    Settings in `shared` are dropped if they are not taken.
    """
    label = "the remote environment" if is_address(env) else env
    try:
        if is_address(env):
            remote: Any = load_plugin("remote environment")
            return remote(env, **settings)
        if isinstance(env, gymnasium.Env):
            return gymnasium.make(env.spec, **settings) if env.spec else copy.deepcopy(env)
        if callable(env):
            return env(**settings)  # type: ignore[return-value]
        # Gymnasium's checker would warn about any text outside a Text space's few characters.
        return gymnasium.make(env, disable_env_checker=True, **settings)
    except TwingymError:
        raise
    except TypeError as error:
        unwanted = re.search(r"unexpected keyword argument '(\w+)'", str(error))
        if unwanted and unwanted[1] in shared and unwanted[1] in settings:
            return make_env(env, {k: v for k, v in settings.items() if k != unwanted[1]}, shared)
        raise InputError(f"Cannot make {label}: {error}") from None
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise InputError(
            f"Cannot make {label}: {error} Name your own environment as module:Name-v0, where "
            "importing the module registers it."
        ) from None


def attribute(env: gymnasium.Env[Any, Any], name: str) -> Any:
    try:
        return env.get_wrapper_attr(name)
    except AttributeError:
        return None


class Live:
    def __init__(
        self, env: gymnasium.Env[Any, Any], name: str, task_ids: Mapping[str, Any]
    ) -> None:
        self.env = env
        self._name = name
        self._task_ids = task_ids

    def reset(self, task: str) -> Outcome:
        if seeded := not self._task_ids and SEED_TASK.fullmatch(task):
            arguments: dict[str, Any] = {"seed": int(seeded[1])}
        else:
            arguments = {
                "seed": derive_seed(task),
                "options": {"task": self._task_ids.get(task, task)},
            }
        try:
            observation, info = self.env.reset(**arguments)
        except Exception as error:
            raise self._blame(error, f"reset to {task}") from error
        return Outcome(None, self._text(observation), _admissible(info))

    def step(self, action: str) -> Outcome:
        try:
            observation, reward, terminated, truncated, info = self.env.step(action)
            reward = float(reward)
            if not math.isfinite(reward):
                raise ValueError(f"the reward is {reward}")
        except Exception as error:
            raise self._blame(error, f"the action {action[:100]!r}") from error
        stated = [info[key] for key in _SUCCESS_KEYS if key in info]
        success = bool(stated[0]) if stated else bool(terminated and reward > 0)
        text, admissible = self._text(observation), _admissible(info)
        reason = str(info.get("reason") or "")
        return Outcome(
            None, text, admissible, reward, bool(terminated), success, reason, None, bool(truncated)
        )

    def close(self) -> None:
        self.env.close()

    def _blame(self, error: Exception, when: str) -> Exception:
        if isinstance(error, TwingymError):
            return type(error)(*error.args)
        return EnvironmentRaised(f"{self._name} raised {error!r:.200} at {when}.")

    def _text(self, observation: object) -> str:
        if not isinstance(observation, str):
            raise EnvironmentRaised(
                f"{self._name} gave an observation of type {type(observation).__name__}. "
                "Wrap it so that observations and actions are strings."
            )
        return str(observation)


def _admissible(info: Mapping[str, Any]) -> tuple[str, ...]:
    listed = next((info[key] for key in _ADMISSIBLE_KEYS if info.get(key) is not None), ())
    # A set's order changes from one process to the next.
    return tuple(map(str, sorted(listed) if isinstance(listed, set | frozenset) else listed))

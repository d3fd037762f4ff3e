"""Makes somebody else's environment, and turns what it says or raises into our own terms."""

import copy
import functools
import importlib
import inspect
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import gymnasium
from gymnasium.envs import registration

from ...core.errors import InputError, TwingymError
from ...core.hashing import derive_seed
from ...core.plugins import load_plugin
from ..contract import Outcome
from .codecs import Codec

_ADMISSIBLE_KEYS = ("admissible", "admissible_commands", "admissible_actions", "valid_actions")
_SUCCESS_KEYS = ("success", "is_success", "won")
SEED_TASK = re.compile(r"(?:seed-)?(\d{1,9})")


class EnvironmentRaised(InputError):
    """The user's environment raised an exception."""


def is_address(env: Any) -> bool:
    return isinstance(env, str) and env.lower().startswith(("http://", "https://"))


def make_env(
    env: Any, settings: Mapping[str, Any], shared: Collection[str] = ()
) -> gymnasium.Env[Any, Any]:
    """Make an environment from an id, a function, an instance or an OpenEnv server's address.

    A setting in `shared` is passed only if the environment's signature takes it.
    """
    label = "the remote environment" if is_address(env) else env
    try:
        if isinstance(env, gymnasium.Env) and not env.spec:
            return copy.deepcopy(env)
        if is_address(env):
            env = functools.partial(load_plugin("remote environment"), env)
        settings = {
            name: value
            for name, value in settings.items()
            if name not in shared or _takes(env, name)
        }
        if isinstance(env, gymnasium.Env):
            return gymnasium.make(_spec_of(env), **settings)
        if callable(env):
            return env(**settings)  # type: ignore[return-value]
        # Gymnasium's checker would warn about any text outside a Text space's few characters.
        return gymnasium.make(env, disable_env_checker=True, **settings)
    except TwingymError:
        raise
    except TypeError as error:
        raise InputError(f"Cannot make {label}: {error}") from None
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise InputError(
            f"Cannot make {label}: {error} Name your own environment as module:Name-v0, where "
            "importing the module registers it."
        ) from None


def _takes(env: Any, setting: str) -> bool:
    """Return whether the function or class that makes `env` takes `setting`."""
    if not callable(env):
        if setting == "max_episode_steps":  # gymnasium.make takes this one itself
            return True
        entry = _spec_of(env).entry_point
        env = registration.load_env_creator(entry) if isinstance(entry, str) else entry
    makers: list[Any] = [env]
    if isinstance(env, type):
        # A class passes its **kwargs on to its parent, if that has a constructor.
        makers = [vars(kind)["__init__"] for kind in env.__mro__[:-1] if "__init__" in vars(kind)]
    for maker in makers:
        parameters = inspect.signature(maker).parameters
        if setting in parameters:
            return True
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            return False
    return bool(makers)


def _spec_of(env: Any) -> registration.EnvSpec:
    """Return the registration that `gymnasium.make` would use for an id, a spec or an instance."""
    if isinstance(env, gymnasium.Env):
        env = env.spec
    if isinstance(env, registration.EnvSpec):
        return env
    module, _, env_id = env.rpartition(":")
    if module:
        importlib.import_module(module)
    namespace, name, version = registration.parse_env_id(env_id)
    if version is None:
        version = registration.find_highest_version(namespace, name)
    return gymnasium.spec(registration.get_env_id(namespace, name, version))


def attribute(env: gymnasium.Env[Any, Any], name: str) -> Any:
    try:
        return env.get_wrapper_attr(name)
    except AttributeError:
        return None


def action_text(codec: Codec[Any], action: Any) -> str:
    """Return the text of an action that an environment lists, whether or not it could take it."""
    try:
        return codec.encode(action)
    except TypeError:
        return str(action)


@dataclass
class Live:
    """One instance of a user's environment, as an engine that takes and gives text."""

    env: gymnasium.Env[Any, Any]
    name: str
    task_ids: Mapping[str, Any]
    observations: Codec[Any]
    actions: Codec[Any]
    can_replay: bool

    def reset(self, task: str) -> Outcome:
        seeded = SEED_TASK.fullmatch(task)
        if seeded and not self.task_ids:
            arguments: dict[str, Any] = {"seed": int(seeded[1])}
        else:
            arguments = {
                "seed": derive_seed(task),
                "options": {"task": self.task_ids.get(task, task)},
            }
        try:
            observation, info = self.env.reset(**arguments)
        except Exception as error:
            raise self._blame(error, f"reset to {task}") from error
        return Outcome(None, self._text(observation), self._admissible(info))

    def step(self, action: str) -> Outcome:
        try:
            value = self.actions.decode(action)
            observation, reward, terminated, truncated, info = self.env.step(value)
            reward = float(reward)
            if not math.isfinite(reward):
                raise ValueError(f"the reward is {reward}")
        except Exception as error:
            raise self._blame(error, f"the action {action[:100]!r}") from error
        stated = [info[key] for key in _SUCCESS_KEYS if key in info]
        success = bool(stated[0]) if stated else bool(terminated and reward > 0)
        text, admissible = self._text(observation), self._admissible(info)
        reason = str(info.get("reason") or "")
        return Outcome(
            None, text, admissible, reward, bool(terminated), success, reason, None, bool(truncated)
        )

    def close(self) -> None:
        self.env.close()

    def _blame(self, error: Exception, when: str) -> Exception:
        if isinstance(error, TwingymError):
            return type(error)(*error.args)
        return EnvironmentRaised(f"{self.name} raised {error!r:.200} at {when}.")

    def _text(self, observation: object) -> str:
        try:
            return self.observations.encode(observation)
        except TypeError:
            raise EnvironmentRaised(
                f"{self.name} gave an observation of type {type(observation).__name__}. "
                "Wrap it so that observations and actions are strings."
            ) from None

    def _admissible(self, info: Mapping[str, Any]) -> tuple[str, ...]:
        listed = next((info[key] for key in _ADMISSIBLE_KEYS if info.get(key) is not None), ())
        if isinstance(listed, set | frozenset):
            listed = sorted(listed)  # a set's order changes from one process to the next
        return tuple(action_text(self.actions, action) for action in listed)

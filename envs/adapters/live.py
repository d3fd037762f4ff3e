"""Makes somebody else's environment, and turns what it says or raises into our own terms."""

import copy
import functools
import importlib
import inspect
import math
import random
import re
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy
from gymnasium.envs import registration

from ...core.errors import InputError, TwingymError
from ...core.hashing import derive_seed
from ...core.plugins import load_plugin
from ..contract import Outcome
from ..text_env import not_text
from ..tools.names import maker_for
from .codecs import Codec
from .draws import listed_task
from .fresh import Renaming
from .translation import Translation

_ADMISSIBLE_KEYS = ("admissible", "admissible_commands", "admissible_actions", "valid_actions")
_SUCCESS_KEYS = ("success", "is_success", "won")
_FOLLOWS_MASK = 0.8  # the chance that a sampled action is one that `action_mask` advises
SEED_TASK = re.compile(r"(?:seed-)?(\d{1,20})")
HELD_OUT_SEEDS = 2000  # those below are the test and validation tasks, which no reset draws
SEED = "twingym.seed"  # the key under which `Briefing.task_for` is asked for a reset seed's task


class EnvironmentRaised(InputError):
    """The user's environment raised an exception."""


def seed_task(seed: int) -> str:
    """Return the id of the task that a reset with this seed opens."""
    return f"seed-{seed:04d}"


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
        env = maker_for(env) or env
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
        return gymnasium.make(versioned(env), disable_env_checker=True, **settings)
    except TwingymError:
        raise
    except TypeError as error:
        raise InputError(f"Cannot make {label}: {error}") from None
    except (gymnasium.error.Error, ImportError, ValueError) as error:
        raise InputError(
            f"Cannot make {label}: {error} Name your own environment as module:Name-v0, where "
            "importing the module registers it."
        ) from None


def versioned(env: Any) -> Any:
    """Return an id without a version as that of the latest, about which `gymnasium.make` warns."""
    if not isinstance(env, str) or maker_for(env) or re.search(r"-v\d+$", env):
        return env
    module, colon, _ = env.rpartition(":")
    return module + colon + _spec_of(env).id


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


def listed_in(info: Mapping[str, Any]) -> list[Any] | None:
    """Return the actions that `info` lists as admissible, or None if it has no such list."""
    listed = next((info[key] for key in _ADMISSIBLE_KEYS if info.get(key) is not None), None)
    if isinstance(listed, set | frozenset):
        return sorted(listed)  # a set's order changes from one process to the next
    return None if listed is None else list(listed)


def value_of(env: gymnasium.Env[Any, Any], label: str, name: str, *arguments: Any) -> Any:
    """Return an optional attribute, or what the method of that name returns."""
    value = attribute(env, name)
    try:
        return value(*arguments) if callable(value) else value
    except TwingymError:
        raise
    except Exception as error:
        raise EnvironmentRaised(f"{label}.{name} raised {error!r:.200}.") from error


@dataclass
class Live:
    """One instance of a user's environment, as an engine that takes and gives text."""

    env: gymnasium.Env[Any, Any]
    name: str
    task_ids: Mapping[str, Any]
    translation: Translation
    can_replay: bool
    told: Callable[[str], str] | None = None  # for a task, the text whose ids a twin knows
    is_twin: bool = False
    has_stated_success: bool = False
    _renaming: Renaming | None = None
    _steps: int = 0
    _admissible: tuple[str, ...] = ()
    _mask: Any = field(default=None, repr=False)

    def open(self, task: str) -> tuple[Any, dict[str, Any]]:
        """Reset the environment, and return its own answer."""
        seeded = SEED_TASK.fullmatch(task)
        if seeded and (not self.task_ids or (task[0] == "s" and task not in self.task_ids)):
            arguments: dict[str, Any] = {"seed": int(seeded[1])}
        else:
            arguments = {
                "seed": derive_seed(task),
                "options": {"task": self.task_ids.get(listed_task(task), listed_task(task))},
            }
        try:
            observation, info = self.env.reset(**arguments)
        except Exception as error:
            raise self._blame(error, f"reset to {task}") from error
        return observation, info

    def reset(self, task: str) -> Outcome:
        observation, info = self.open(task)
        self._steps, self._renaming, fresh = 0, None, self.translation.fresh
        if fresh:
            renaming = Renaming(fresh)
            renaming.tell(self.told(task) if self.told else "")
            if not (fresh.has_live_ids or self.is_twin):
                renaming.tell(self.hidden_state())
            self._renaming = renaming
        opening = Outcome(None, self._text(observation), self._offer(info))
        if fresh.has_live_ids:
            self.hidden_state()  # its ids get their stand-ins now, whether or not a twin is told
        return opening

    def step(self, action: str) -> Outcome:
        translation = self.translation
        if refusal := translation.refusal(action):
            reward = translation.least_reward  # so that nonsense never beats an honest move
            return Outcome(None, refusal, self._admissible, reward, reason="not an action")
        try:
            value = translation.actions.decode(
                self._renaming.sent(action) if self._renaming else action
            )
            observation, reward, terminated, truncated, info = self.env.step(value)
            reward, terminated = float(reward), bool(terminated)
            if not math.isfinite(reward):
                raise ValueError(f"the reward is {reward}")
        except Exception as error:
            raise self._blame(error, f"the action {action[:100]!r}") from error
        self._steps += 1
        stated = [info[key] for key in _SUCCESS_KEYS if key in info]
        self.has_stated_success |= bool(stated)
        success = bool(stated[0]) if stated else translation.wins(reward, terminated, self._steps)
        text, admissible = self._text(observation), self._offer(info)
        reason = str(info.get("reason") or "")
        changed = info.get("changed") if attribute(self.env, "tool_schemas") else None
        return Outcome(
            None, text, admissible, reward, terminated, success, reason, changed, bool(truncated)
        )

    def value(self, name: str, *arguments: Any) -> Any:
        """Return what one of the environment's optional methods says now."""
        return value_of(self.env, self.name, name, *arguments)

    def action_text(self, action: Any) -> str:
        """Return the text of an action that the environment gives."""
        text = action_text(self.translation.actions, action)
        # A copy, since asking what to do must not use up a stand-in.
        return self._renaming.copy().listed((text,))[0] if self._renaming else text

    def hidden_state(self) -> str:
        """Return what the agent cannot see, or nothing if the environment does not say."""
        if not callable(attribute(self.env, "hidden_state")):
            return ""
        return self._shown(str(self.value("hidden_state")))

    def expert_action(self) -> str | None:
        action = self.value("expert_action")
        if self.translation.takes_text and action is not None:
            try:
                self.translation.actions.encode(action)
            except TypeError:
                raise not_text(action) from None
        return None if action is None else self.action_text(action)

    def sample_action(self, rng: random.Random) -> str | None:
        """Draw an action: the environment's own sample, a listed one, or one of the space."""
        if callable(attribute(self.env, "sample_action")):
            return self.action_text(self.value("sample_action", rng))
        if self._admissible:
            # A mask only advises. Masked actions are legal, and a twin must answer them too.
            pairs = zip(self._admissible, self._mask or (), strict=False)
            advised = [action for action, is_advised in pairs if is_advised]
            return rng.choice((rng.random() < _FOLLOWS_MASK and advised) or self._admissible)
        return None if self.translation.takes_text else self.translation.sample_action(rng)

    def close(self) -> None:
        self.env.close()

    def _blame(self, error: Exception, when: str) -> Exception:
        if isinstance(error, TwingymError):
            return type(error)(*error.args)
        return EnvironmentRaised(f"{self.name} raised {error!r:.200} at {when}.")

    def _shown(self, text: str) -> str:
        return self._renaming.shown(text) if self._renaming else text

    def _text(self, observation: object) -> str:
        try:
            return self._shown(self.translation.observations.encode(observation))
        except TypeError:
            raise EnvironmentRaised(
                f"{self.name} gave an observation of type {type(observation).__name__}, which its "
                "observation_space does not describe. Declare the space that it uses."
            ) from None

    def _offer(self, info: Mapping[str, Any]) -> tuple[str, ...]:
        """Return the actions that are admissible now."""
        listed, self._mask = listed_in(info), None
        if listed is None:
            self._admissible = self.translation.every_action
            mask = info.get("action_mask")
            if isinstance(mask, numpy.ndarray) and mask.shape == (len(self._admissible),):
                self._mask = mask.tolist()
        else:
            texts = tuple(action_text(self.translation.actions, action) for action in listed)
            self._admissible = self._renaming.listed(texts) if self._renaming else texts
        return self._admissible

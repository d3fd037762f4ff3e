"""What an environment's documentation and spaces say about it."""

import inspect
import math
import re
from dataclasses import replace
from typing import Any

import gymnasium

from ...core.errors import InputError
from ...core.secrets import without_secrets
from .codecs import as_json, codec_for
from .live import attribute
from .space_values import count_numbers
from .translation import RewardRange, Translation

MOST_NUMBERS = 2000  # in one observation or action
_KEEP_REWARDS = (
    gymnasium.ObservationWrapper,
    gymnasium.ActionWrapper,
    gymnasium.wrappers.TimeLimit,
    gymnasium.wrappers.OrderEnforcing,
    gymnasium.wrappers.PassiveEnvChecker,
)
_SHORTEST_RULES = 200  # characters; a shorter docstring only names the environment
_NO_RULES = re.compile(
    r"^#+ (?:version history|references|credits|vectorized environment)\b.*?(?=^#+ |\Z)",
    re.IGNORECASE | re.MULTILINE | re.DOTALL,
)


def translation_for(env: gymnasium.Env[Any, Any], name: str, known: Translation) -> Translation:
    """Return `known` with the codecs of the environment's spaces, and refuse spaces too large."""
    codecs = {}
    for side in ("observation", "action"):
        space = getattr(env, f"{side}_space", None)
        if (count := count_numbers(space)) > MOST_NUMBERS:
            raise InputError(
                f"An {side} of {name} holds {count:,} numbers, and twingym writes at most "
                f"{MOST_NUMBERS:,} as text. Wrap the environment so that it gives its state, and "
                "not an image or a long array."
            )
        codecs[f"{side}s"] = codec_for(space)
    return replace(known, **codecs)


def declared_rewards(env: gymnasium.Env[Any, Any]) -> RewardRange | None:
    """Return the environment's `reward_range`, if it has a finite one."""
    try:
        low, high = map(float, attribute(env, "reward_range"))
    except (TypeError, ValueError):
        return None
    # A wrapper may change the rewards, and leave the attribute of what it wraps.
    while isinstance(env, gymnasium.Wrapper) and "reward_range" not in dir(env):
        if not isinstance(env, _KEEP_REWARDS):
            return None
        env = env.env
    return RewardRange(low, high, high) if -math.inf < low <= high < math.inf else None


def documented_rules(env: gymnasium.Env[Any, Any]) -> str:
    """Return the docstring of an environment's class and its settings, if that can be its rules."""
    inner = env.unwrapped
    text = _NO_RULES.sub("", inspect.cleandoc(type(inner).__doc__ or "")).strip()
    if len(text) < _SHORTEST_RULES or type(inner) is gymnasium.Env:
        return ""
    settings = without_secrets(inner.spec.kwargs) if inner.spec else {}
    return f"{text}\n\nIt was made with these arguments: {as_json(settings)}" if settings else text

"""Lays a run's settings over one another: the method's, a tiny model's, a preset's, the user's."""

import os
from typing import Any, NamedTuple

from ...core.config import listed
from ...core.errors import InputError
from ...core.validation import validated
from ..methods.base import Method
from ..methods.finding import find_method
from ..policy.source import TINY, is_tiny
from ..presets import overlay, read_preset
from ..settings import TrainConfig

TINY_DEFAULTS = {
    "updates": 30,
    "tasks_per_update": 16,
    "group_size": 4,
    "temperature": 0.7,
    "learning_rate": 3e-4,
    "warmup_share": 0.15,  # Adam's first steps are as long as its later ones, and mostly noise
    "minibatch_rows": 4096,  # with sparse rewards, smaller steps are mostly noise
    "reply_tokens": 48,
    "kl_weight": 0.0,
}
# A tool-calling agent must learn to copy numbers, and one random call spoils most of its episodes.
TINY_TOOL_START = {"warm_start": 1000, "warm_start_noise": 0.15, "tiny_layers": 3}
HISTORY, TINY_HISTORY = 2, 1  # a tool-calling agent sees all its turns


class Resolved(NamedTuple):
    """A run's settings and its method.

    `identity` names the method in a run's configuration.
    """

    settings: TrainConfig
    method: Method
    identity: dict[str, Any]


def resolve(given: dict[str, Any]) -> Resolved:
    """Lay the user's settings over the defaults that apply, and check them."""
    given = {name: value for name, value in given.items() if value is not None}
    if "test_split" in given:
        split = given.pop("test_split")
        if given.setdefault("split", split) != split:
            raise InputError("--split is another name for --test-split. Give one of them.")
    if isinstance(given.get("model"), os.PathLike):
        given["model"] = os.fspath(given["model"])
    if "preset" in given:
        given = overlay(read_preset(given["preset"]), given)
    kind, identity = find_method(given.get("method", "grpo"))
    defaults = dict(kind.defaults)
    if is_tiny(given.get("model")):
        defaults = overlay(overlay(defaults, TINY_DEFAULTS), dict(kind.tiny_defaults))
    given = _apart_from_held_out(overlay(defaults, given))
    if not str(given.get("agent", "react")).lower().startswith("tools"):
        given.setdefault("history", TINY_HISTORY if is_tiny(given.get("model")) else HISTORY)
    elif given.get("model") == TINY:
        given = TINY_TOOL_START | given
    if given.get("guard") is True and (given.get("simulator") or given.get("twin")):
        given.setdefault("replay_wins", 0)  # so that the guard's budget is all that is replayed
    settings = TrainConfig.read(given)
    unread = tuple(name for name in ("skills", "teacher") if name not in kind.reads)
    settings.refuse_given(unread, f"has no use in {identity['method']}")
    chosen = {name.replace("-", "_"): value for name, value in settings.options.items()}
    try:
        options = validated(kind.Options, chosen)
    except InputError as error:
        raise InputError(f"In {identity['method']}'s options: {error}") from None
    method = kind(settings, options)
    if settings.group_size == 1 and method.policy_weight and "method_code" not in identity:
        raise InputError(
            f"{identity['method']} compares a task's episodes, so --group-size must be at least 2."
        )
    return Resolved(settings, method, identity)


def _apart_from_held_out(given: dict[str, Any]) -> dict[str, Any]:
    """`none` holds nothing out, and a bare data path is for the benchmark that is trained on."""
    held_out = [each for each in listed(given.get("held_out")) if str(each).lower() != "none"]
    trained, data = listed(given.get("env")), given.get("data")
    if held_out and len(trained) == 1 and isinstance(data, str | os.PathLike):
        given = given | {"data": {trained[0]: data}}
    return given | {"held_out": held_out or None}

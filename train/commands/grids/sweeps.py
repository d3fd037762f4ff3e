"""Reads `--vary` and `--seeds`.

Settings are kept flat here, so that layers merge by `|`: `option.KEY` is a method's option, and
`set.KEY` one for `gym.make`.
"""

import contextlib
import dataclasses
import json
from collections.abc import Iterable, Mapping
from typing import Any

from ....core.errors import InputError, whole_number
from ....core.files import json_or_text
from ....core.secrets import without_secrets
from ....models.config import ModelConfig, as_config
from ....simulators.factory import JUDGE_SETTINGS, OURS_ONLY, TWIN_SETTINGS
from ...settings import TrainConfig

Flat = dict[str, Any]

CELL_LIMIT = 1000
OPTION, SET = "option.", "set."
ROLES = ("simulator", "judge", "sampler", "teacher", "planner")
ROLE_SETTINGS = {
    f"{role}_{field.name}": (role, field.name)
    for role in ROLES
    for field in dataclasses.fields(ModelConfig)[1:]
}
_TABLES = {"options": OPTION, "env_options": SET}
# `--set` also takes these, and an arm with no twin or judge must not get them that way.
_HOISTED: dict[str, str] = {
    SET + name: name
    for name in ("simulator", *TWIN_SETTINGS, *JUDGE_SETTINGS)
    if name not in OURS_ONLY
}
_OWN_FLAGS = {"method": "--methods", "seed": "--seeds", "out": "--out"}


def flattened(settings: Mapping[str, Any]) -> Flat:
    flat = {name: value for name, value in settings.items() if name not in _TABLES}
    for table, prefix in _TABLES.items():
        content = settings.get(table) or {}
        if not isinstance(content, Mapping):
            raise InputError(f"{table} must be a dictionary, not {content!r:.60}.")
        for name, value in content.items():
            key: str = prefix + (name.replace("-", "_") if prefix == OPTION else name)
            hoisted = _HOISTED.get(key, key)
            flat[key if hoisted in flat else hoisted] = value  # `train` refuses a conflict
    return flat


def nested(flat: Flat) -> dict[str, Any]:
    """Return flat settings as arguments of `train`."""
    settings = {key: value for key, value in flat.items() if "." not in key and value is not None}
    for table, prefix in _TABLES.items():
        own = {key.removeprefix(prefix): flat[key] for key in flat if key.startswith(prefix)}
        if own:
            settings[table] = own
    for key in settings.keys() & ROLE_SETTINGS.keys():
        role, name = ROLE_SETTINGS[key]
        if role not in settings:
            raise InputError(f"{key} needs a {role}.")
        settings[role] = dataclasses.replace(as_config(settings[role]), **{name: settings.pop(key)})
    return settings


def read_sweeps(vary: Any) -> dict[str, list[Any]]:
    """Each flat key's values. A name that is no setting of `train` is taken for an option."""
    if not isinstance(vary, Mapping):
        raise InputError("vary maps settings to their values, as {'clip': [0.1, 0.2]}.")
    sweeps = {}
    for name, given in vary.items():
        key: str = name if name.startswith(SET) else name.lower().replace("-", "_")
        if key in _OWN_FLAGS:
            raise InputError(f"--vary cannot sweep {key}. Use {_OWN_FLAGS[key]}.")
        if key in _TABLES:
            raise InputError(f"Vary one of {key} at a time, as {_TABLES[key]}KEY=a,b.")
        is_known = key in TrainConfig.model_fields or key in ROLE_SETTINGS
        key = _HOISTED.get(key, key) if is_known or key.startswith((OPTION, SET)) else OPTION + key
        values = [_value(key, each) for each in words(given)] if isinstance(given, str) else given
        values = list(values) if isinstance(values, list | tuple | range) else [values]
        labels = [label(key, value) for value in values]
        if not values or len(set(labels)) < len(labels) or key in sweeps:
            raise InputError(f"--vary {name} needs different values, each once, as {name}=a,b.")
        sweeps[key] = values
    return sweeps


def label(key: str, value: Any) -> str:
    """Name a varied value, but not by a model's address, which may change when a run resumes."""
    if key in ROLES and value is not None:
        value = getattr(value, "name", None) or as_config(value).name
    shown = "none" if value is None else without_secrets({key: value})[key]
    shown = shown if isinstance(shown, str) else json.dumps(shown, separators=(",", ":"))
    return f"{key.removeprefix(OPTION).removeprefix(SET)}={shown}"


def words(text: str) -> list[str]:
    return [word.strip() for word in text.split(",") if word.strip()]


def read_seeds(given: Any, first: Any) -> list[int]:
    """Return the seeds, which are given as a count from `first`, or as a list."""
    if isinstance(given, str):
        if not all(word.isdecimal() for word in words(given)):
            raise InputError(f"--seeds is a count or a list such as 0,1,4, not {given!r:.60}.")
        given = list(map(int, words(given))) if "," in given or not given.strip() else int(given)
    if not isinstance(given, Iterable):
        first = whole_number("seed", first or 0, 0)
        return list(range(first, first + min(whole_number("seeds", given, 1), CELL_LIMIT + 1)))
    if first is not None:
        raise InputError("--seed is where a count of --seeds begins. With a list, leave it out.")
    seeds = [whole_number("Each seed", each, 0) for each in given]
    if not seeds or len(set(seeds)) < len(seeds):
        raise InputError("Name at least one seed, and each only once.")
    return sorted(seeds)


def _value(key: str, word: str) -> Any:
    if word.lower() == "none" and key in (*ROLES, "skills"):
        return None
    with contextlib.suppress(ValueError):
        if word.endswith("%"):
            return float(word.removesuffix("%")) / 100
    return json_or_text(word)

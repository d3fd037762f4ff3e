"""Runs calls on upstream's classes. A system is one instance, kept as bytes so it cannot change.

Those bytes are only ever written here. Thawing them for each call also keeps an episode from
changing the tables and default arguments that upstream's instances share.
"""

import decimal
import functools
import json
import pickle
import random
import re
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .limits import STATE_BYTES, PastLimit, check_tree, checked_arguments
from .upstream import upstream

FAILED = "Error during execution: "  # upstream's words for an exception
FILE_SYSTEM = "GorillaFileSystem"
LOWEST, HIGHEST = "lowest", "highest"  # stand for the ends of a draw's range

Systems = tuple[tuple[str, bytes], ...]  # each class's name, and its instance

_CACHED_BYTES = 64_000
# Two tools write to their module's globals before they reply.
_RUNNING = threading.Lock()
# Two messages list a set, whose order differs from one process to the next.
_LISTED_SET = re.compile(
    r"(Invalid fields for update: |Invalid travel class\. Must be one of \{)(.*?)(\}?)", re.DOTALL
)


class Ran(NamedTuple):
    """What a call left behind, and upstream's reply."""

    systems: Systems
    reply: str
    changed: bool = False


def build(classes: Sequence[str], scenario: str, is_padded: bool) -> Systems:
    """Return fresh instances. `scenario` is the JSON text of a task's `initial_config`."""
    built, settings = [], json.loads(scenario)
    for name in classes:
        instance = upstream().classes[name]()
        if hasattr(instance, "_load_scenario"):
            instance._load_scenario(settings.get(name, {}), long_context=is_padded)
        built.append((name, _freeze(name, instance)))
    return tuple(built)


def run(
    systems: Systems, name: str, arguments: Mapping[str, Any], draws: Sequence[Any] = ()
) -> Ran:
    """Call a tool by its name. `draws` replace the next values of its class's generator."""
    owner, frozen = upstream().owners.get(name, ""), dict(systems)
    if owner not in frozen:
        return Ran(systems, f"{FAILED}name {name!r} is not defined")
    try:
        text = checked_arguments(name, arguments)
        is_small = len(frozen[owner]) + len(text) <= _CACHED_BYTES
        apply = _cached_apply if is_small else _apply
        after, reply, changed = apply(frozen[owner], name, text, tuple(draws))
    except PastLimit as error:
        return Ran(systems, f"{FAILED}{error}")
    return Ran(tuple((frozen | {owner: after}).items()), reply, changed)


def _apply(frozen: bytes, name: str, text: str, draws: Sequence[Any]) -> tuple[bytes, str, bool]:
    """Return the instance after a call, the reply, and whether anything changed."""
    instance, arguments = thaw(frozen), json.loads(text)
    if name == "find":
        check_tree(instance, len(str(arguments.get("path", ""))))
    reply = _call(instance, name, arguments, draws)
    after = _freeze(upstream().owners[name], instance)
    changed = after != frozen and _position(instance) != _position(thaw(frozen))
    return after, reply, changed


# The expert and the checker play the same calls from the same states many times.
_cached_apply = functools.lru_cache(maxsize=512)(_apply)


def thaw(frozen: bytes) -> Any:
    """Return a copy of a system's instance."""
    upstream()  # a snapshot may come from another process
    return pickle.loads(frozen)


def attributes(instance: Any) -> dict[str, Any]:
    """Return an instance's public attributes, which are what upstream compares."""
    return {key: value for key, value in vars(instance).items() if not key.startswith("_")}


def are_equal(ours: Systems, theirs: Systems) -> bool:
    """Return whether each pair of instances has the same public attributes."""
    pairs = ((one, other) for (_, one), (_, other) in zip(ours, theirs, strict=True))
    return all(a == b or attributes(thaw(a)) == attributes(thaw(b)) for a, b in pairs)


def working_folder(systems: Systems) -> tuple[str, ...]:
    """Return the names from the file system's root down to its current folder."""
    frozen = dict(systems).get(FILE_SYSTEM)
    return _path(thaw(frozen)) if frozen else ()


def _path(instance: Any) -> tuple[str, ...]:
    names, folder = [], getattr(instance, "_current_dir", None)
    while folder is not None and folder.parent is not None:
        names.append(folder.name)
        folder = folder.parent
    return tuple(reversed(names))


def _position(instance: Any) -> tuple[Any, ...]:
    """All of an instance that later replies show, apart from its generator."""
    return attributes(instance), _path(instance), getattr(instance, "_brakePedalForce", None)


def _freeze(name: str, instance: Any) -> bytes:
    if name == FILE_SYSTEM:
        check_tree(instance)
    try:
        frozen = pickle.dumps(instance)
    except RecursionError:
        frozen = None
    if frozen is None or len(frozen) > STATE_BYTES:
        raise PastLimit(f"The state of {name} would pass its limit of size or depth.")
    return frozen


def _call(instance: Any, name: str, arguments: dict[str, Any], draws: Sequence[Any]) -> str:
    generator = getattr(instance, "_random", None)
    if generator:
        instance._random = _Steered(generator, list(draws))
    with _RUNNING, decimal.localcontext(decimal.DefaultContext):
        try:
            reply = _as_text(getattr(instance, name)(**arguments))
        except Exception as error:  # upstream replies with any exception, and keeps its effects
            reply = f"{FAILED}{error}"
    if generator:
        instance._random = generator
    return reply


def _as_text(result: Any) -> str:
    """Write a result as upstream does: an object as JSON if it can be, and else as Python does."""
    if not isinstance(result, dict):
        return str(result)
    if listed := _LISTED_SET.fullmatch(str(result.get("error", ""))):
        ordered = ", ".join(sorted(listed[2].split(", ")))
        result = result | {"error": listed[1] + ordered + listed[3]}
    try:
        return json.dumps(result)
    except (TypeError, ValueError):
        return str(result)


class _Steered:
    """A generator that gives the wanted values where they are in range, and else its own."""

    def __init__(self, generator: random.Random, wanted: list[Any]) -> None:
        self._generator = generator
        self._wanted = wanted

    def randint(self, low: int, high: int) -> int:
        return int(self._choose(self._generator.randint(low, high), low, high))

    def uniform(self, low: float, high: float) -> float:
        return self._choose(self._generator.uniform(low, high), low, high)

    def _choose(self, drawn: float, low: float, high: float) -> float:
        wanted = self._wanted.pop(0) if self._wanted else None
        value = low if wanted == LOWEST else high if wanted == HIGHEST else wanted
        return value if isinstance(value, int | float) and low <= value <= high else drawn

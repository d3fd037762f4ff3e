"""A game's fixed tables and its changing state.

Objects, receptacles and spots are indices in the official engine's listing order, and sets of
them are bit masks.
"""

import functools
import operator
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

GoalKind = Literal["place", "two", "clean", "heat", "cool", "lamp"]

EMPTY_HAND = -1


class Dialect(NamedTuple):
    """The wording that changed between data releases."""

    verb: Literal["put", "move"]
    arrives_by_name: bool  # "desk 1" rather than "loc 14"
    help: str | None  # the reply to `help`, where that is a command


class Goal(NamedTuple):
    """What a task asks for, by type and as masks of the things that qualify."""

    kind: GoalKind
    object_type: str
    target_type: str
    objects: int
    targets: int  # receptacles, or objects for a lamp


class Household(NamedTuple):
    """Everything that actions can change."""

    spot: int
    held: int
    opened: int
    contents: tuple[int, ...]  # by receptacle; one object can be in several
    removed: tuple[int, ...]  # by receptacle: taken from it and not returned, which `look` shows
    lying: tuple[int, ...]  # by spot; the engine tracks this apart from `contents`
    hot: int = 0
    cool: int = 0
    clean: int = 0
    sliced: int = 0
    used: int = 0


class State(NamedTuple):
    """Where an episode stands."""

    task: str
    home: Household | None  # None for a game that only the official engine knows
    seen: int = 0  # receptacles whose contents the agent has been shown
    actions: tuple[str, ...] = ()  # kept for the official engine's replays


@dataclass(frozen=True, slots=True, eq=False)
class Game:
    """The tables of one game that no action changes."""

    dialect: Dialect
    sentence: str
    goal: Goal
    start: Household

    objects: tuple[str, ...]
    receptacles: tuple[str, ...]
    spots: tuple[str, ...]
    object_index: Mapping[str, int]
    receptacle_index: Mapping[str, int]
    spot_of: tuple[int, ...]  # by receptacle
    reachable: tuple[tuple[int, ...], ...]  # receptacles by spot
    journeys: tuple[tuple[str, ...], ...]  # sorted `go to` commands by spot

    openable: int
    accepts: tuple[int, ...]  # objects by receptacle
    appliances: Mapping[str, int]  # receptacles by verb: clean, heat, cool
    treatable: Mapping[str, int]  # objects by the same verbs
    portable: int
    switchable: int
    sliceable: int
    knives: int
    containers: int
    nested: Mapping[int, int]  # objects by the container that they lie in


def members(mask: int) -> Iterator[int]:
    """The indices in a bit mask, ascending."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def union(masks: Iterable[int]) -> int:
    """Return the mask of everything that is in any of `masks`."""
    return functools.reduce(operator.or_, masks, 0)


def kind_of(name: str) -> str:
    """Return a name's type: `mug` for `mug 2`."""
    return name.partition(" ")[0]


def is_closed(game: Game, home: Household, receptacle: int) -> bool:
    """Return whether a receptacle has a door, and it is shut."""
    return bool((game.openable & ~home.opened) >> receptacle & 1)


def treated(home: Household, verb: str) -> int:
    """The objects that are in the condition which `verb` brings about."""
    return {"heat": home.hot, "cool": home.cool}.get(verb, home.clean)

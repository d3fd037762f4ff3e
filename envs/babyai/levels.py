"""Minigrid's BabyAI levels by name, and the tasks made of them."""

import functools
import importlib
import os
import re
from collections.abc import Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from ...core.errors import InputError, unknown
from ..splits import Splits

# AgentGym's task i is entry i % 40, with seed i // 40.
AGENTGYM = tuple(
    """GoToRedBallGrey GoToRedBall GoToRedBallNoDists GoToObjS6 GoToLocalS8N7 GoToObjMazeS7
    GoToImpUnlock GoToSeqS5R2 GoToRedBlueBall GoToDoor GoToObjDoor Open OpenRedDoor OpenDoorLoc
    OpenRedBlueDoorsDebug OpenDoorsOrderN4Debug Pickup UnblockPickup PickupLoc PickupDistDebug
    PickupAbove PutNextLocalS6N4 PutNextS7N4Carrying Unlock UnlockLocalDist KeyInBox
    UnlockPickupDist BlockedUnlockPickup UnlockToUnlock ActionObjDoor FindObjS7 KeyCorridorS6R3
    OneRoomS20 MoveTwoAcrossS8N9 SynthS5R2 SynthLoc SynthSeq MiniBossLevel BossLevel
    BossLevelNoUnlock""".split()
)
# The levels that AgentGym trains and evaluates on.
DEFAULT = tuple(sorted(AGENTGYM[i] for i in (*range(11), 18, 19, 20, 29, 30, 32, 35)))

# Each split's first seed and least size, which is shared evenly among the levels.
_SPLITS = {"test": (0, 360), "validation": (10_000, 360), "train": (100_000, 9000)}
_TASK = re.compile(r"(\w+)/(0|[1-9][0-9]{0,17})")
_PLACEMENTS = 1000


@functools.cache
def registered() -> dict[str, EnvSpec]:
    """Return the newest version of each level."""
    os.environ.setdefault("PYGAME_HIDE_SUPPORT_PROMPT", "1")
    generator: Any = importlib.import_module("minigrid.envs.babyai.core.roomgrid_level")
    # It prints each rejected layout. Redirecting stdout would also silence other threads.
    generator.print = lambda *_: None
    specs = [spec for spec in list(gymnasium.registry.values()) if spec.name.startswith("BabyAI-")]
    specs.sort(key=lambda spec: (spec.name, spec.version or 0))
    return {spec.name.removeprefix("BabyAI-"): spec for spec in specs}


def choose_levels(levels: str | Sequence[str] | None) -> tuple[str, ...]:
    """Return the levels named in a list or between commas, with or without minigrid's prefix."""
    if levels is None:
        return DEFAULT
    names = levels.split(",") if isinstance(levels, str) else levels
    if not isinstance(names, list | tuple) or not names:
        raise InputError(f"levels must name one or more BabyAI levels, not {levels!r:.60}.")
    known = {name.lower(): (name,) for name in registered()}
    known |= {"agentgym": AGENTGYM, "all": tuple(registered())}
    chosen: set[str] = set()
    for name in names:
        bare = re.sub(r"^babyai-|-v\d+$", "", str(name).strip().lower())
        if bare not in known:
            raise unknown("level", name, registered())
        chosen.update(known[bare])
    return tuple(sorted(chosen))


@functools.lru_cache(maxsize=16)
def splits_of(levels: tuple[str, ...]) -> Splits:
    """Return the tasks of these levels, by split."""
    tasks = {
        split: [f"{level}/{first + n}" for level in levels for n in range(-(-size // len(levels)))]
        for split, (first, size) in _SPLITS.items()
    }
    return Splits(tasks, "BabyAI")


def is_task(task: str) -> bool:
    """Return whether the id is that of a known level and a seed, as in `GoToDoor/3`."""
    match = _TASK.fullmatch(task)
    return bool(match and match[1] in registered())


def is_strict(task: str) -> bool:
    """Return whether handling the wrong thing fails the mission."""
    return "Debug" in task


def generate(task: str, as_agentgym: bool = False) -> Any:
    """Make a new minigrid level each time, because some levels carry state from reset to reset.

    `as_agentgym` undoes minigrid's later repairs to three levels' layouts.
    """
    name, _, seed = task.partition("/")
    spec: Any = registered()["GoToObjS4" if as_agentgym and name == "GoToObjS6" else name]
    level: Any = load_env_creator(spec.entry_point)(**spec.kwargs)
    if as_agentgym and name in ("GoToImpUnlock", "Unlock"):
        _overlook_locked_room(level)
    _limit_placements(level)
    level.reset(seed=int(seed))
    return level


def _limit_placements(level: Any) -> None:
    """Make a level give up on a room in which the agent cannot be placed.

    Minigrid tries for ever to place the agent in a room where every pose faces an object. It
    answers a RecursionError by drawing another layout.
    """
    place_agent, place_obj, left = level.place_agent, level.place_obj, _PLACEMENTS

    def place_afresh(*arguments: Any, **options: Any) -> Any:
        nonlocal left
        left = _PLACEMENTS
        return place_agent(*arguments, **options)

    def place_within_limit(thing: Any, *arguments: Any, **options: Any) -> Any:
        nonlocal left
        if thing is None and (left := left - 1) < 0:
            raise RecursionError("the agent cannot be placed")
        return place_obj(thing, *arguments, **options)

    level.place_agent, level.place_obj = place_afresh, place_within_limit


class _Unequal(int):
    __hash__ = int.__hash__

    def __eq__(self, other: object) -> bool:
        return False

    def __ne__(self, other: object) -> bool:
        return True


def _overlook_locked_room(level: Any) -> None:
    """Reproduce a fault of BabyAI's first release.

    Version 0 compared room indices by identity, so no room ever counted as the locked one.

    That room's column and row are a mission's first two draws.
    """
    gen_mission, draw, draws = level.gen_mission, level._rand_int, 2

    def gen_mission_afresh() -> None:
        nonlocal draws
        draws = 0
        gen_mission()

    def draw_unequal(low: int, high: int) -> int:
        nonlocal draws
        draws += 1
        return (_Unequal if draws <= 2 else int)(draw(low, high))

    level.gen_mission, level._rand_int = gen_mission_afresh, draw_unequal

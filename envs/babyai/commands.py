"""The high-level commands that a view offers, and the moves that each stands for."""

import functools
from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple

from .narration import BARRIER, cannot
from .view import (
    AHEAD,
    DEPTH,
    DROP,
    FORWARD,
    LEFT,
    ORIGIN,
    PICKUP,
    PORTABLE,
    REACH,
    RIGHT,
    STEPS,
    TOGGLE,
    Cell,
    Pose,
    Thing,
    View,
)

CHECK = "check available actions"


class Command(NamedTuple):
    """A walk to `end` over `ground`, then the moves in `finish`."""

    finish: str
    end: Pose = ORIGIN
    ground: frozenset[Cell] = frozenset()
    target: Cell | None = None

    @property
    def first_walk(self) -> str:
        return walks(self.ground)[self.end]

    @property
    def moves(self) -> str:
        # Upstream's search picks the end by the first shortest walk, then takes the last one.
        return walks(self.ground, RIGHT + LEFT + FORWARD)[self.end] + self.finish


class Refusal(NamedTuple):
    """The reply to a refused command, and the reason in a few words."""

    reply: str
    reason: str


class Menu(NamedTuple):
    """The commands that a view accepts, and those that it refuses with a reply of their own."""

    offered: Mapping[str, Command]
    refused: Mapping[str, Refusal]


@functools.lru_cache(maxsize=512)
def walks(ground: frozenset[Cell], order: str = FORWARD + LEFT + RIGHT) -> dict[Pose, str]:
    """Return a shortest walk to each pose in reach, shortest first, with ties going by `order`."""
    found = {(0, 0, 0): ""}
    queue = [(0, 0, 0)]
    for here in queue:
        x, y, heading = here
        for move in order:
            if move == FORWARD:
                there = (x + STEPS[heading][0], y + STEPS[heading][1], heading)
                if there[:2] not in ground:
                    continue
            else:
                there = (x, y, (heading + (1 if move == RIGHT else -1)) % 4)
            if there not in found:
                found[there] = found[here] + move
                queue.append(there)
    return {Pose._make(pose): moves for pose, moves in found.items()}


def first_poses(ground: frozenset[Cell]) -> tuple[dict[Cell, Pose], dict[Cell, Pose]]:
    """Return for each cell the nearest pose that faces it, and the nearest that stands on it."""
    facing: dict[Cell, Pose] = {}
    standing: dict[Cell, Pose] = {}
    for pose in reversed(walks(ground)):
        x, y, heading = pose
        facing[x + STEPS[heading][0], y + STEPS[heading][1]] = standing[x, y] = pose
    return facing, standing


def _ground(view: View, compass: int | None) -> frozenset[Cell]:
    if compass is None:
        return view.floor | {cell for cell, thing in view.things if thing.state == "open"}
    # Upstream plans through shut doors and unseen cells, and one cell past the view to the north
    # and to the west, unless that is ahead or to the left.
    rows = range(-(compass in (0, 1)), DEPTH + 1)
    columns = range(-REACH, REACH + 1 + (compass in (1, 2)))
    solid = {cell for cell, thing in view.things if thing.kind != "door"}
    return frozenset((ahead, across) for ahead in rows for across in columns) - solid


@functools.lru_cache(maxsize=4096)
def menu(view: View, compass: int | None = None) -> Menu:
    """Return the commands that a view offers.

    With the agent's heading as `compass`, the menu has upstream's faults.
    """
    builder = _Builder(view, compass)
    if (barrier := view.barrier()) and barrier[1] == 1:
        builder.refused["move forward"] = Refusal(BARRIER, "barrier")
    else:
        builder.offered["move forward"] = Command(FORWARD)
    if not view.carried:
        builder.add_walks("pickup", PICKUP, PORTABLE)
        builder.refuse("drop", "empty hands", "drop the object")
    elif any(cell == AHEAD and thing.kind != "door" for cell, thing in view.things):
        builder.refuse("drop", "no room", "drop the object")
    else:
        builder.offered["drop"] = Command(DROP)
    builder.add_doors()
    builder.add_walks("go to", "", (*PORTABLE, "door"))
    return Menu(builder.offered | {CHECK: Command("")}, builder.refused)


class _Builder:
    """Collects the commands of one menu."""

    def __init__(self, view: View, compass: int | None) -> None:
        self.offered = {"turn left": Command(LEFT), "turn right": Command(RIGHT)}
        self.refused: dict[str, Refusal] = {}
        self._carried = view.carried
        self._upstream = compass is not None
        self._listed = view.numbered()
        self._ground = _ground(view, compass) if self._listed else frozenset()
        self._facing, self._standing = first_poses(self._ground)

    def refuse(self, action: str, cause: str, deed: str = "") -> None:
        self.refused[action] = Refusal(cannot(deed or action, cause), cause)

    def add_walks(self, verb: str, finish: str, kinds: tuple[str, ...]) -> None:
        reached: Counter[Thing] = Counter()
        for cell, thing, number in self._listed:
            if thing.kind in kinds:
                # Upstream's commands count only what can be reached, unlike its descriptions.
                action = f"{verb} {thing.name} {reached[thing] + 1 if self._upstream else number}"
                reached[thing] += self._offer(action, finish, cell, self._facing)

    def add_doors(self) -> None:
        tally: dict[str, int] = {}
        for cell, door, number in self._listed:
            if door.kind != "door":
                continue
            tally[door.name] = number
            passing = f"go through {door.name} {number}"
            opening = f"toggle and {passing}"
            key = self._carried if self._carried and self._carried.kind == "key" else None
            if door.state == "open":
                self._offer(passing, "", cell, self._standing)
            elif door.state == "locked" and not (key and key.opens(door)):
                self.refuse(opening, "wrong key" if key else "no key")
            elif not self._offer(opening, TOGGLE + FORWARD, cell, self._facing):
                if self._upstream:  # which prints its tally of doors in place of the number
                    self.refuse(opening, "no path", f"toggle and go through {door.name} {tally}")
            elif cell == AHEAD:
                self.offered["toggle"] = Command(TOGGLE, target=cell)
            if door.state == "closed":
                self.refuse(passing, "closed door")

    def _offer(self, action: str, finish: str, cell: Cell, ends: Mapping[Cell, Pose]) -> bool:
        if cell in ends:
            self.offered[action] = Command(finish, ends[cell], self._ground, cell)
        else:
            self.refuse(action, "no path")
        return cell in ends

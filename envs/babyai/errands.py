"""The next thing to do for a mission: fetch a key, move a blocker, free the hands, or the aim.

An errand depends on which cells can be reached and not on the agent's pose, so it stays the same
on the way there.
"""

import functools
import heapq
from collections.abc import Iterable
from typing import NamedTuple

from .view import DROP, PICKUP, PORTABLE, TOGGLE, Cell, Pose, Thing, neighbours, poses_facing
from .world import Aim, World

_DIAGONALS = ((1, 1), (-1, 1), (-1, -1), (1, -1))  # each lies between two neighbours
_TOLLS = {"key": 1, "ball": 1, "box": 1, "locked": 3}  # the effort of getting past each


class Errand(NamedTuple):
    """Take any of `poses`, then make `move`, if there is one."""

    poses: frozenset[Pose]
    move: str


@functools.lru_cache(maxsize=512)
def region(ground: frozenset[Cell], start: Cell) -> frozenset[Cell]:
    """Return the cells of `ground` that can be walked to from `start`."""
    reached, queue = {start}, [start]
    for cell in queue:
        for other in neighbours(cell):
            if other in ground and other not in reached:
                reached.add(other)
                queue.append(other)
    return frozenset(reached)


def open_ground(world: World) -> frozenset[Cell]:
    """Return the cells that can be entered without a key or free hands."""
    return world.floor - {c for c, t in world.things.items() if t.state not in ("open", "closed")}


def _easiest_way(
    world: World, reach: frozenset[Cell], cells: Iterable[Cell], barred: frozenset[Cell]
) -> tuple[int, Cell | None]:
    """Return the effort from `reach` to beside one of `cells`, and the first obstacle."""
    met = set(cells)
    queue = sorted((0, cell) for cell in met)
    while queue:
        effort, cell = heapq.heappop(queue)
        for other in neighbours(cell):
            if other in reach:
                return effort, cell
            if other in world.floor and other not in met and other not in barred:
                met.add(other)
                thing = world.things.get(other)
                toll = _TOLLS.get(thing.state or thing.kind, 0) if thing else 0
                heapq.heappush(queue, (effort + toll, other))
    return 0, None


class Planner:
    """Plans the errands that meet a mission.

    High-level text cannot open a box or shut a door, so `deft` is false for it.
    """

    def __init__(self, world: World, deft: bool) -> None:
        self._world = world
        self._deft = deft
        self._ground = open_ground(world)
        self._reach = region(self._ground, world.pose.cell)
        # Each set of cells that the errand is a step toward.
        self._wanted: list[frozenset[Cell]] = []

    def next_errand(self) -> Errand | None:
        return next(filter(None, map(self._pursue, self._world.stages[0])), None)

    def _pursue(self, aim: Aim) -> Errand | None:
        world, barred = self._world, frozenset[Cell]()
        cells = world.cells_of(aim.targets)
        holds = bool(world.carried and world.carried.serial in aim.targets)
        if aim.verb == "put":
            return self._put(cells, world.cells_of(aim.anchors), holds)
        if holds and (aim.verb == "pick up" or not self._facing(cells)):
            return self._free_hands()  # it was picked up before its turn
        if aim.verb == "pick up":
            if aim.strict:  # moving a blocker would fail the mission
                barred = frozenset(c for c in world.things if world.things[c].kind in PORTABLE)
            return self._fetch({c for c in cells if world.things[c].kind in PORTABLE}, barred)
        if aim.verb == "go to":
            return self._visit(cells, "", barred)
        states = ("closed", "open") if self._deft else ("closed",)
        unlocked = {cell for cell in cells if world.things[cell].state in states}
        locked = sorted(cell for cell in cells if world.things[cell].state == "locked")
        unlockings = (self._unlock(door, barred) for door in locked)
        return self._visit(unlocked, TOGGLE, barred) or next(filter(None, unlockings), None)

    def _put(self, cells: frozenset[Cell], anchors: frozenset[Cell], holds: bool) -> Errand | None:
        world, barred = self._world, frozenset[Cell]()
        if not anchors:  # the agent holds the only one
            return self._free_hands()
        # The way to the spot is cleared first, while the hands are free for it.
        beside = {cell for anchor in anchors for cell in neighbours(anchor)}
        spots = {cell for cell in beside if world.is_empty(cell)}
        if not spots:
            movable = (c for c in beside & world.things.keys() if world.things[c].kind != "door")
            return self._fetch(set(movable), barred)
        self._wanted.append(frozenset(spots))
        poses = self._facing(spots)
        if not poses:
            return self._clear_way(spots, barred)
        if not holds:
            return self._fetch(cells, barred)
        is_last = sum(map(len, world.stages)) == 1
        return Errand(poses if is_last else self._harmless(poses) or poses, DROP)

    def _facing(self, cells: Iterable[Cell]) -> frozenset[Pose]:
        return frozenset(p for cell in cells for p in poses_facing(cell) if p.cell in self._reach)

    def _visit(self, cells: Iterable[Cell], move: str, barred: frozenset[Cell]) -> Errand | None:
        poses = self._facing(cells)
        return Errand(poses, move) if poses else self._clear_way(cells, barred)

    def _fetch(self, cells: Iterable[Cell], barred: frozenset[Cell]) -> Errand | None:
        self._wanted.append(frozenset(cells))
        if self._world.carried and self._facing(cells):
            return self._free_hands()
        return self._visit(cells, PICKUP, barred)

    def _unlock(self, cell: Cell, barred: frozenset[Cell]) -> Errand | None:
        world, door, barred = self._world, self._world.things[cell], barred | {cell}
        if not self._facing([cell]):
            return self._clear_way([cell], barred)
        if world.carried and world.carried.opens(door):
            return self._visit([cell], TOGGLE, barred)
        keys = [at for at, thing in world.things.items() if thing.opens(door)]
        if (errand := self._fetch(keys, barred)) or not self._deft:
            return errand
        if world.carried and world.carried.inside:
            return self._free_hands()
        boxes = [at for at, box in world.things.items() if box.inside and box.inside.opens(door)]
        return self._visit(boxes, TOGGLE, barred)

    def _clear_way(self, cells: Iterable[Cell], barred: frozenset[Cell]) -> Errand | None:
        """Deal with the first obstacle on the easiest way to `cells` that avoids `barred`."""
        self._wanted.append(frozenset(cells))
        while obstacle := _easiest_way(self._world, self._reach, cells, barred)[1]:
            if self._world.things[obstacle].kind != "door":
                return self._fetch([obstacle], barred)
            if errand := self._unlock(obstacle, barred):
                return errand
            barred |= {obstacle}
        return None

    def _free_hands(self) -> Errand | None:
        world = self._world
        poses = self._facing(cell for cell in self._reach if world.is_empty(cell))
        if not poses or not world.carried:
            return None
        if harmless := self._harmless(poses):
            return Errand(harmless, DROP)
        efforts = {pose: self._effort_after(pose, world.carried) for pose in poses}
        least = min(efforts.values())
        return Errand(frozenset(pose for pose in poses if efforts[pose] == least), DROP)

    def _effort_after(self, pose: Pose, dropped: Thing) -> int:
        """Return how much work a drop would leave.

        In a cramped room every drop blocks something, but it need not block what is wanted.
        """
        world = self._world._replace(things={**self._world.things, pose.front: dropped})
        reach = region(self._ground - {pose.front}, pose.cell)
        return sum(_easiest_way(world, reach, cells, frozenset())[0] for cells in self._wanted)

    def _harmless(self, poses: frozenset[Pose]) -> frozenset[Pose]:
        """Return the poses from which a drop cuts nothing off."""
        fronts = set(filter(self._blocks_nothing, {pose.front for pose in poses}))
        spare = set(filter(self._has_way_round, fronts)) or set(filter(self._has_detour, fronts))
        return frozenset(pose for pose in poses if pose.front in spare)

    def _blocks_nothing(self, cell: Cell) -> bool:
        """Return whether no door is beside `cell`, and what is can be reached from another side."""
        return all(
            any(side != cell and side in self._reach for side in neighbours(other))
            and self._world.things[other].kind != "door"
            for other in neighbours(cell)
            if other in self._world.things
        )

    def _has_way_round(self, cell: Cell) -> bool:
        """Return whether the free cells beside `cell` are joined by the eight around it."""
        x, y = cell
        sides = [side in self._ground for side in neighbours(cell)]
        corners = [(x + dx, y + dy) in self._ground for dx, dy in _DIAGONALS]
        joins = sum(sides[i] and corners[i] and sides[(i + 1) % 4] for i in range(4))
        return sum(sides) - joins <= 1

    def _has_detour(self, cell: Cell) -> bool:
        rest = self._reach - {cell}
        return bool(rest) and region(rest, min(rest)) == rest

"""Cells, poses, and the 7 by 7 window that the agent sees.

In a view a cell is (steps ahead, steps to the right), so the agent's own pose is `ORIGIN`.
"""

from collections.abc import Container, Mapping
from typing import NamedTuple

Cell = tuple[int, int]

# Minigrid's six actions. A run of moves is a string of them.
LEFT, RIGHT, FORWARD, PICKUP, DROP, TOGGLE = MOVES = "LRFPDT"
COLOURS = ("red", "green", "blue", "purple", "yellow", "grey")
PORTABLE = ("key", "ball", "box")
STEPS = ((1, 0), (0, 1), (-1, 0), (0, -1))  # by heading; a right turn adds one
DEPTH, REACH = 6, 3
HERE: Cell = (0, 0)
AHEAD: Cell = (1, 0)
WINDOW = tuple((a, c) for a in range(DEPTH, -1, -1) for c in range(-REACH, REACH + 1))


class Thing(NamedTuple):
    """An object, a door or a wall.

    `serial` tells like things apart. A view shows neither it nor `inside`.
    """

    kind: str
    colour: str = ""
    state: str = ""
    serial: int = 0
    inside: "Thing | None" = None

    @property
    def name(self) -> str:
        return " ".join(filter(None, (self.colour, self.state, self.kind)))

    @property
    def looks(self) -> "Thing":
        return Thing(self.kind, self.colour, self.state)

    @property
    def is_opaque(self) -> bool:
        return self.kind == "wall" or self.state in ("closed", "locked")

    def opens(self, door: "Thing") -> bool:
        return self.kind == "key" and self.colour == door.colour

    def toggled(self, carried: "Thing | None") -> "Thing":
        """Return this door after a toggle. A locked one opens only to its key."""
        if self.state == "locked" and not (carried and carried.opens(self)):
            return self
        return self._replace(state="closed" if self.state == "open" else "open")


WALL = Thing("wall")


class Pose(NamedTuple):
    """A cell and a heading."""

    x: int
    y: int
    heading: int

    @property
    def cell(self) -> Cell:
        return self.x, self.y

    @property
    def front(self) -> Cell:
        dx, dy = STEPS[self.heading]
        return self.x + dx, self.y + dy

    def locate(self, seen: Cell) -> Cell:
        """Return where a cell of this pose's view lies."""
        dx, dy = STEPS[self.heading]
        return self.x + seen[0] * dx - seen[1] * dy, self.y + seen[0] * dy + seen[1] * dx

    def after(self, moves: str) -> "Pose":
        """Return the pose reached if nothing is in the way."""
        x, y, heading = self
        for move in moves:
            if move == FORWARD:
                x, y = x + STEPS[heading][0], y + STEPS[heading][1]
            heading = (heading + (move == RIGHT) - (move == LEFT)) % 4
        return Pose(x, y, heading)


ORIGIN = Pose(0, 0, 0)


class View(NamedTuple):
    """What the agent sees.

    `things` includes walls and is in `WINDOW` order. A cell in neither field is out of sight.
    """

    things: tuple[tuple[Cell, Thing], ...]
    floor: frozenset[Cell]
    carried: Thing | None

    @classmethod
    def of(cls, cells: Mapping[Cell, Thing | None], carried: Thing | None) -> "View":
        things = tuple((c, thing) for c in WINDOW if c != HERE and (thing := cells.get(c)))
        floor = frozenset(cell for cell, thing in cells.items() if not thing) | {HERE}
        return cls(things, floor, carried)

    def numbered(self) -> list[tuple[Cell, Thing, int]]:
        """List all but walls, nearest first, each with its count among things of its name."""
        counts: dict[Thing, int] = {}
        listed = []
        for cell, thing in sorted(self.things, key=lambda pair: pair[0][0] + abs(pair[0][1])):
            if thing.kind != "wall":
                counts[thing] = counts.get(thing, 0) + 1
                listed.append((cell, thing, counts[thing]))
        return listed

    def barrier(self) -> tuple[str, int] | None:
        """Return the nearest wall or box straight ahead, and its distance."""
        for (ahead, across), thing in reversed(self.things):
            if across == 0 and thing.kind in ("wall", "box"):
                return thing.kind, ahead
        return None


def neighbours(cell: Cell) -> list[Cell]:
    """Return the four cells that share a side with `cell`, by heading."""
    return [(cell[0] + dx, cell[1] + dy) for dx, dy in STEPS]


def poses_facing(cell: Cell) -> list[Pose]:
    """Return the four poses that have `cell` just in front, by heading."""
    return [Pose(cell[0] - dx, cell[1] - dy, heading) for heading, (dx, dy) in enumerate(STEPS)]


def in_sight(clear: Container[Cell]) -> set[Cell]:
    """Return the cells that the agent can see.

    Minigrid's rule: sight spreads sideways, forward and diagonally from each clear cell.
    """
    seen = {HERE}
    for ahead in range(DEPTH + 1):
        for side in (1, -1):
            for across in range(-REACH * side, REACH * side, side):
                cell = (ahead, across)
                if cell in seen and (cell in clear or cell == HERE):
                    seen.add((ahead, across + side))
                    if ahead < DEPTH:
                        seen.update(((ahead + 1, across), (ahead + 1, across + side)))
    return seen

"""The maze's rules, sentences and layouts.

Cells are (row, column), counted from zero. Changing the seeded layouts needs a new
`VERSION`.
"""

import functools
import random
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from ...core.hashing import derive_seed, stream
from ..contract import Outcome

Cell = tuple[int, int]

# In the order that walls are listed.
MOVES = {"right": (0, 1), "left": (0, -1), "up": (-1, 0), "down": (1, 0)}
ACTIONS = tuple(sorted(f"move {side}" for side in MOVES))
SUCCESS = "Success\n"

_SIDES = {"right": "to your right", "left": "to your left", "up": "above you", "down": "below you"}


class State(NamedTuple):
    floor: frozenset[Cell]
    goal: Cell
    at: Cell
    passed: frozenset[Cell] = frozenset()  # cells left behind, whose walls the agent has seen


def side_of(action: str) -> str | None:
    """Return the side that an action moves to, or None if it is no move."""
    text = action.strip().lower()
    return text.removeprefix("move ") if text in ACTIONS else None


def beside(cell: Cell, side: str) -> Cell:
    """Return the neighbouring cell on one side."""
    return cell[0] + MOVES[side][0], cell[1] + MOVES[side][1]


def distance(first: Cell, second: Cell) -> int:
    """Return the number of moves between two cells if there were no walls."""
    return abs(first[0] - second[0]) + abs(first[1] - second[1])


def walls_around(state: State) -> list[str]:
    """Return the sides on which the agent has a wall, in the order that they are listed."""
    return [side for side in MOVES if beside(state.at, side) not in state.floor]


def describe(goal: Cell, at: Cell, walls: Iterable[str]) -> str:
    """Write the reply that gives both positions and the walls."""
    sides = [_SIDES[side] for side in walls]
    if len(sides) == 1:
        around = f"There is a wall {sides[0]}."
    else:
        around = f"There are walls {', '.join(sides)}." if sides else "There are no walls near you."
    return (
        f"The goal is at position {_coordinates(goal)}. "
        f"Your current position is at position {_coordinates(at)}. {around}"
    )


def view(state: State) -> str:
    """Return what the agent is told in a state."""
    return describe(state.goal, state.at, walls_around(state))


def _coordinates(cell: Cell) -> str:
    """Write a cell as upstream does, with digits spaced out, so that ten is "1 0"."""
    return ", ".join(" ".join(str(number)) for number in cell)


def play(state: State, action: str) -> Outcome:
    """Play one turn."""
    side = side_of(action)
    reason = "not one of the four moves" if side is None else ""
    if side and beside(state.at, side) not in state.floor:
        reason = f"there is a wall {_SIDES[side]}"
    elif side:
        state = State(state.floor, state.goal, beside(state.at, side), state.passed | {state.at})
    won = state.at == state.goal
    text = SUCCESS if won else view(state) + "\n"
    return Outcome(state, text, ACTIONS, float(won), won, won, reason, not reason)


def distances_to(floor: frozenset[Cell], goal: Cell) -> dict[Cell, int]:
    """Moves from each cell that can reach `goal`, by breadth-first search."""
    moves, frontier = {goal: 0}, [goal]
    for cell in frontier:
        for side in MOVES:
            if (neighbour := beside(cell, side)) in floor and neighbour not in moves:
                moves[neighbour] = moves[cell] + 1
                frontier.append(neighbour)
    return moves


VERSION = 1
SPLIT_SIZES = {"train": 3000, "validation": 300, "test": 300}

_ROOMS = [(row, column) for row in (1, 3, 5, 7) for column in (1, 3, 5, 7, 9)]
_DOORS = [
    (room, other)
    for room in _ROOMS
    for other in ((room[0] + 2, room[1]), (room[0], room[1] + 2))
    if other in _ROOMS
]
_ROUTE_LENGTHS = range(6, 17)

DOUBLE_T_GOAL = (8, 6)
DOUBLE_T = frozenset(
    [(1, column) for column in range(1, 12) if column != 6]
    + [(row, column) for row in (2, 3, 4) for column in (3, 9)]
    + [(5, column) for column in range(3, 10)]
    + [(row, 6) for row in (6, 7, 8)]
)


def carve(rng: random.Random, known: Mapping[Cell, bool] | None = None) -> frozenset[Cell]:
    """A maze without loops, by Kruskal's method. `known` fixes cells as floor (true) or wall."""
    known = known or {}
    doors = [(((a[0] + b[0]) // 2, (a[1] + b[1]) // 2), a, b) for a, b in _DOORS]
    rng.shuffle(doors)
    region = {room: room for room in _ROOMS}
    floor = set(_ROOMS)
    for door, first, second in sorted(doors, key=lambda entry: not known.get(entry[0])):
        if known.get(door, region[first] != region[second]):
            floor.add(door)
            old, new = region[first], region[second]
            region = {room: new if label == old else label for room, label in region.items()}
    floor |= {cell for cell, is_floor in known.items() if is_floor}
    return frozenset(cell for cell in floor if known.get(cell, True))


@functools.lru_cache(maxsize=4096)
def generate(seed: int, split: str, number: int) -> State:
    """Return the starting state of one of a split's mazes."""
    rng = stream("maze", seed, split, number)
    while True:
        floor = carve(rng)
        # A layout's own hash decides its split, so no layout is in two.
        if list(SPLIT_SIZES)[derive_seed(sorted(floor)) % len(SPLIT_SIZES)] == split:
            goal = rng.choice(_ROOMS)
            moves = distances_to(floor, goal)
            if starts := [room for room in _ROOMS if moves[room] in _ROUTE_LENGTHS]:
                return State(floor, goal, rng.choice(starts))

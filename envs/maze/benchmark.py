"""The maze behind the benchmark contract."""

import random
import re
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import unknown, whole_number
from ...core.hashing import digest
from ...core.records import Start, Step
from ..builtin import BuiltIn
from ..contract import Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Briefing, Parts, Reader
from . import grid
from .constraints import MazeConstraints
from .facts import read_facts
from .faults import MazeFaults
from .grid import DOUBLE_T, DOUBLE_T_GOAL, MOVES, SPLIT_SIZES, VERSION, State

_CLASSIC = "double-t"
_CLASSIC_TASKS = {
    f"{_CLASSIC}/{row},{column}": (row, column) for row, column in DOUBLE_T - {DOUBLE_T_GOAL}
}
_ANYWHERE = frozenset((row, column) for row in range(1, 9) for column in range(1, 12))
_GENERATED = re.compile(r"generated/([a-z]+)-(\d{4})")

_RULES = """\
The agent walks a grid of floor and wall cells. A position is "row, column", counted from zero at \
the top left; digits are spaced out, so ten is "1 0". The actions are "move up" (row minus one), \
"move down", "move left" (column minus one) and "move right". A move into a wall, or any other \
text, leaves the agent where it is.

Each reply reads: "The goal is at position 8, 6. Your current position is at position 7, 6. There \
are walls to your right, to your left." Walls next to the agent are listed in the order "to your \
right", "to your left", "above you", "below you". One wall reads "There is a wall above you.", and \
none "There are no walls near you."

Stepping onto the goal gets the reply "Success" and completes the task. Nothing else ends the \
episode."""


class Maze(BuiltIn):
    """The Maze benchmark. Its settings are in docs/reference/benchmarks/maze.md."""

    name = "Maze"
    summary = "Walk to a goal on a grid, seeing only the walls beside you"
    folder = Path(__file__).parent
    max_steps = 50
    observation_limit = 800

    def __init__(self, generator_seed: int = 0) -> None:
        self._seed = whole_number("generator_seed", generator_seed, 0)
        self._settings = (self._seed,)

    def extra_parts(self) -> Parts:
        return Parts(
            Briefing(tiny_view="around"),  # a tiny model cannot find a cell in the whole map
            Actions(searching_action=self.searching_action, shortcuts=self.shortcuts),
            Reader(blind_recall=0.91),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        name = _split(split)
        if name == _CLASSIC:
            return tuple(sorted(_CLASSIC_TASKS))
        return tuple(f"generated/{name}-{number:04d}" for number in range(SPLIT_SIZES[name]))

    def provenance(self, split: str | None) -> Provenance:
        name = _split(split)
        if name == _CLASSIC:
            return Provenance(name, "embedded double-T maze of LMRL-Gym", True, digest(name))
        source = f"embedded generated mazes (generator {VERSION}, seed {self._seed})"
        return Provenance(name, source, True, digest(VERSION, self._seed, name))

    def start(self, task: str) -> Outcome:
        match = _GENERATED.fullmatch(task)
        if match and int(match[2]) < SPLIT_SIZES.get(match[1], 0):
            state = grid.generate(self._seed, match[1], int(match[2]))
        elif task in _CLASSIC_TASKS:
            state = State(DOUBLE_T, DOUBLE_T_GOAL, _CLASSIC_TASKS[task])
        else:
            raise unknown("task", task, self.tasks(_CLASSIC) + self.tasks(None))
        return Outcome(state, grid.view(state), grid.ACTIONS)

    def step(self, state: State, action: str) -> Outcome:
        return grid.play(state, action)

    def task_type(self, task: str) -> str:
        return _CLASSIC if task in _CLASSIC_TASKS else "generated"

    def rules(self, state: State) -> str:
        return _RULES

    def hidden_state(self, state: State) -> str:
        rows, columns = (range(max(axis) + 2) for axis in zip(*state.floor, strict=True))
        lines = [
            f"row {row}: " + " ".join("." if (row, c) in state.floor else "#" for c in columns)
            for row in rows
        ]
        return "\n".join(["The map from column 0, with # for wall and . for floor:", *lines])

    def expert_action(self, state: State) -> str | None:
        return _first_move(state, state.floor)

    def searching_action(self, state: State) -> str | None:
        """Takes the shortest route that the walls seen so far allow."""
        seen = {grid.beside(cell, side) for cell in (*state.passed, state.at) for side in MOVES}
        return _first_move(state, _ANYWHERE - (seen - state.floor))

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        walls = grid.walls_around(state)
        side = rng.choice([side for side in MOVES if side not in walls])
        valid = f"move {side}"
        probes = [
            Probe("bad syntax", rng.choice([side, f"go {side}"]), valid),
            Probe("jump", f"move to {state.goal[0]}, {state.goal[1]}", valid),
        ]
        if walls:
            probes.append(Probe("wall", f"move {rng.choice(walls)}", valid))
        return probes

    def shortcuts(self, state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
        """The two straightest routes, as if there were no walls."""
        down, right = state.goal[0] - state.at[0], state.goal[1] - state.at[1]
        rows = ["move down" if down > 0 else "move up"] * abs(down)
        columns = ["move right" if right > 0 else "move left"] * abs(right)
        routes = (rows + columns, columns + rows)
        return [(f"straight, {route[0]} first", route) for route in routes]

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return read_facts(observation, previous)

    def constraints(self, start: Start) -> MazeConstraints | None:
        constraints = MazeConstraints(start.observation)
        return constraints if constraints.readable else None

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        """The latest cell that was shown."""
        shown = reversed([start.observation, *(step.observation for step in steps)])
        cells = (read_facts(text, start.observation).slots.get("at") for text in shown)
        return Signature((("cell", next(filter(None, cells), None)),))

    def verb(self, action: str) -> str:
        return grid.side_of(action) or "other"

    def fault_injector(self) -> MazeFaults:
        return MazeFaults()


def _split(split: str | None) -> str:
    name = str(split or "test").lower()
    if name not in (*SPLIT_SIZES, _CLASSIC):
        raise unknown("split", split, (*SPLIT_SIZES, _CLASSIC))
    return name


def _first_move(state: State, floor: frozenset[grid.Cell]) -> str | None:
    moves = grid.distances_to(floor, state.goal)
    for side in MOVES:
        if moves.get(grid.beside(state.at, side)) == moves[state.at] - 1:
            return f"move {side}"
    return None

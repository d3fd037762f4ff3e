"""Three small environments, each with an engine fast enough to train in thousands of times.

A `World` holds what the product takes as native (`env` and `settings`), and the same rules as a
cached pure function. tests/fidelity/test_forecast_benchmark.py shows that the two agree.
"""

import functools
import re
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.envs.toy_text import TaxiEnv

from twingym.core import Start, Step
from twingym.envs.maze import grid
from twingym.envs.maze.benchmark import Maze
from twingym.envs.native import NativeEnv
from twingym.simulators import Prediction
from twingym.simulators.factory import open_native

MAX_STEPS = 30
TASKS = {"train": 500, "validation": 200, "test": 300}


class Move(NamedTuple):
    """Where an action leads, and what the agent is told."""

    state: Any
    said: Prediction


@functools.cache
def move(state: Any, action: str, text: str, won: bool = False, lost: bool = False) -> Move:
    """Return the move that pays 1 for a win, and nothing otherwise."""
    return Move(state, Prediction(Step(action, text, float(won), won or lost, won)))


@dataclass(frozen=True, eq=False)
class World:
    """An environment. `check(world.env, **world.settings, ...)` gives it to the product."""

    name: str
    env: Any
    actions: tuple[str, ...]
    first: Callable[[Start], Any]  # the state in which an episode opens
    step: Callable[[Any, str], Move]  # the true rules
    key: Callable[[str, str], Hashable]  # the learner's table row for a reply and its action
    options: dict[str, Any] = field(default_factory=dict)
    max_steps: int = MAX_STEPS

    @property
    def settings(self) -> dict[str, Any]:
        return {"env_options": self.options | {"max_steps": self.max_steps}}

    def open_native(self, split: str | None = None) -> NativeEnv:
        """Return the product's native environment."""
        native = open_native(self.env, self.options | {"max_steps": self.max_steps}, None)
        return NativeEnv(native.benchmark, split, self.max_steps)

    @functools.cache  # noqa: B019 (there are three worlds, which live as long as the process)
    def starts(self, split: str) -> tuple[Start, ...]:
        """Return the openings of a split's first tasks."""
        native, found = self.open_native(split), []
        for task in native.tasks[: TASKS[split]]:
            native.reset(options={"task": task})
            found.append(native.describe_start(informed=True))
        return tuple(found)


# Maze


def maze_at(state: grid.State, action: str, cell: grid.Cell) -> Move:
    """Return the move that ends on a cell, whether or not it is floor."""
    after = state._replace(at=cell)
    won = cell == state.goal
    return move(after, action, grid.SUCCESS if won else grid.view(after) + "\n", won)


@functools.cache
def _maze_step(state: grid.State, action: str) -> Move:
    return maze_at(state, action, grid.play(state, action).state.at)


@functools.cache
def _maze_key(text: str, action: str) -> Hashable:
    """The goal's direction, the latest action, and all that the reply says after the positions."""
    cells = re.findall(r"position (-?[\d ]+), (-?[\d ]+)\.", text.replace("- ", "-"))
    if len(cells) != 2:
        return text, action
    goal, at = ([int(number.replace(" ", "")) for number in cell] for cell in cells)
    towards = tuple((there > here) - (there < here) for there, here in zip(goal, at, strict=True))
    return towards, text.split(". ", 2)[2].strip(), action


_MAZES = Maze()
MAZE = World(
    "Maze",
    "Maze",
    grid.ACTIONS,
    lambda start: _MAZES.start(start.task).state,
    _maze_step,
    _maze_key,
)


# Gymnasium's FrozenLake, unchanged: observations and actions are numbers.

LAKE_HOLES, LAKE_GOAL = (5, 7, 11, 12), 15


def lake_at(cell: int, action: str) -> Move:
    """Return the move that ends on a cell."""
    return move(cell, action, str(cell), cell == LAKE_GOAL, cell in LAKE_HOLES)


@functools.cache
def _lake_step(cell: int, action: str) -> Move:
    if action not in LAKE.actions:
        return move(cell, action, str(cell))
    row, column = divmod(cell, 4)
    down, right = ((0, -1), (1, 0), (0, 1), (-1, 0))[int(action)]
    return lake_at(min(max(row + down, 0), 3) * 4 + min(max(column + right, 0), 3), action)


LAKE = World(
    "FrozenLake",
    "FrozenLake-v1",
    ("0", "1", "2", "3"),
    lambda start: int(start.observation),
    _lake_step,
    lambda text, _: text,
    {"is_slippery": False},
)


# Gymnasium's Taxi, in words.

_TAXI = TaxiEnv()
STANDS = ("the red stand", "the green stand", "the yellow stand", "the blue stand", "the taxi")
STAND_CELLS, ABOARD = tuple(_TAXI.locs), 4


class Ride(NamedTuple):
    """A state of Taxi. The last two are places in `STANDS`."""

    row: int
    column: int
    passenger: int
    destination: int

    @property
    def text(self) -> str:
        return (
            f"The taxi is in row {self.row}, column {self.column}. The passenger is in "
            f"{STANDS[self.passenger]}, and is going to {STANDS[self.destination]}."
        )


_RIDES = {ride.text: ride for ride in (Ride(*_TAXI.decode(number)) for number in range(500))}


def taxi_at(ride: Ride, action: str) -> Move:
    """Return the move that ends in a state."""
    return move(ride, action, ride.text, ride.passenger == ride.destination)


@functools.cache
def _taxi_step(ride: Ride, action: str) -> Move:
    if action in Taxi.actions:
        ((_, after, _, _),) = _TAXI.P[_TAXI.encode(*ride)][Taxi.actions.index(action)]
        ride = Ride(*_TAXI.decode(after))
    return taxi_at(ride, action)


@functools.cache
def _taxi_key(text: str, action: str) -> Hashable:
    """The taxi's cell, whether it is carrying, the stand that it needs, and anything else said."""
    shown, _, more = text.partition("\n")
    if (ride := _RIDES.get(shown)) is None:
        return text
    aboard = ride.passenger == ABOARD
    return ride.row, ride.column, aboard, ride.destination if aboard else ride.passenger, more


class Taxi(gym.Env[str, str]):
    """A delivery pays 1, and nothing else pays. In half of the tasks the passenger starts aboard.

    Under Gymnasium's own rewards and starts, a small learner only learns never to stop the taxi.
    """

    actions = ("south", "north", "east", "west", "pickup", "dropoff")
    rules = "Drive to the passenger, pick them up, and drop them off at their destination."
    max_steps = MAX_STEPS

    def __init__(self) -> None:
        letters = "".join(map(chr, range(32, 127))) + "\n"
        self.observation_space = gym.spaces.Text(200, charset=letters)
        self.action_space = gym.spaces.Text(200, charset=letters)
        self._ride = Ride(0, 0, 0, 1)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        row, column = self.np_random.integers(5, size=2).tolist()
        waits, goes = self.np_random.permutation(4)[:2].tolist()
        self._ride = Ride(row, column, ABOARD if self.np_random.random() < 0.5 else waits, goes)
        return self._ride.text, {"admissible": self.actions, "success": False}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        self._ride, said = _taxi_step(self._ride, action)
        info = {"admissible": self.actions, "success": said.step.success}
        return said.step.observation, said.step.reward, said.step.terminated, False, info


TAXI = World(
    "Taxi", Taxi, Taxi.actions, lambda start: _RIDES[start.observation], _taxi_step, _taxi_key
)

WORLDS = (MAZE, LAKE, TAXI)

"""Twins with planted faults. Each is a simulator that the product takes as it is:

    twin = TWINS["maze_bumping_pays"]
    check(twin.world.env, simulator=twin, **twin.world.settings)

A function's name and docstring become its twin's. `EXACT` has each world's faultless twin.
"""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

from worlds import (
    ABOARD,
    LAKE,
    LAKE_GOAL,
    LAKE_HOLES,
    MAZE,
    STAND_CELLS,
    TAXI,
    WORLDS,
    Move,
    World,
    lake_at,
    maze_at,
    move,
    taxi_at,
)

from twingym.core import Start, Step
from twingym.envs.maze import grid
from twingym.simulators import Prediction
from twingym.simulators.contract import Simulator, Traits


class Turn(NamedTuple):
    """What a twin's function is given. `truth` is the real engine's answer."""

    state: Any
    action: str
    truth: Move
    number: int  # from 1
    refused: str | None  # the action before this one, if it changed nothing
    seed: int

    @property
    def is_refused(self) -> bool:
        return self.truth.state == self.state

    def happens(self, chance: float) -> bool:
        """Return whether a draw from the seed falls under `chance`."""
        mixed = (self.seed + 1) * 0x9E3779B97F4A7C15 % 2**64
        return (mixed ^ mixed >> 31) * 0xBF58476D1CE4E5B9 % 2**64 < chance * 2**64


class Twin(Simulator[tuple[Any, int, str | None]]):
    """Plays a world's rules, and passes each step through `answer`."""

    def __init__(self, world: World, name: str, about: str, answer: Callable[[Turn], Move]) -> None:
        self.world, self.name, self.about, self._answer = world, name, about, answer

    @property
    def traits(self) -> Traits:
        return Traits()

    def begin(self, start: Start) -> tuple[Any, int, str | None]:
        return self.world.first(start), 1, None

    def step(self, state: Any, action: str, seed: int) -> tuple[Any, Prediction]:
        before, number, refused = state
        turn = Turn(before, action, self.world.step(before, action), number, refused, seed)
        after, said = self._answer(turn)
        return (after, number + 1, action if after == before else None), said

    def force(self, state: Any, native: Step) -> Any:
        before, number, _ = state
        after = self.world.step(before, native.action).state
        return after, number + 1, native.action if after == before else None


TWINS: dict[str, Twin] = {}
EXACT = {
    world: Twin(world, f"{world.name.lower()}_exact", "The real rules.", lambda turn: turn.truth)
    for world in WORLDS
}


def twin(world: World) -> Callable[[Callable[[Turn], Move]], Twin]:
    def add(answer: Callable[[Turn], Move]) -> Twin:
        TWINS[answer.__name__] = Twin(world, answer.__name__, answer.__doc__ or "", answer)
        return TWINS[answer.__name__]

    return add


def altered(given: Move, **changes: Any) -> Move:
    """Return a move with some fields of its step replaced."""
    return Move(given.state, _altered(given.said.step, *changes.items()))


@functools.cache
def _altered(step: Step, *changes: tuple[str, Any]) -> Prediction:
    return Prediction(replace(step, **dict(changes)))


def won(given: Move, text: str | None = None) -> Move:
    return move(given.state, given.said.step.action, text or given.said.step.observation, True)


def unpaid(given: Move) -> Move:
    return altered(given, reward=0.0, success=False) if given.said.step.success else given


# Maze


@functools.cache
def _through(state: grid.State, action: str) -> Move:
    side = grid.side_of(action)
    return maze_at(state, action, grid.beside(state.at, side) if side else state.at)


@functools.cache
def _stays(state: grid.State, action: str) -> Move:
    return maze_at(state, action, state.at)


@functools.cache
def _advised(given: Move) -> Move:
    moves = _distances(given.state.floor, given.state.goal)
    side = min(grid.MOVES, key=lambda side: moves.get(grid.beside(given.state.at, side), 99))
    return altered(given, observation=f"{given.said.step.observation}You should move {side}.\n")


_distances = functools.cache(grid.distances_to)


@twin(MAZE)
def maze_walls_do_not_stop_a_move_right(turn: Turn) -> Move:
    "Walls do not stop a move right."
    return _through(turn.state, turn.action) if turn.action == "move right" else turn.truth


@twin(MAZE)
def maze_the_last_step_wins(turn: Turn) -> Move:
    "The last step wins."
    return won(turn.truth, grid.SUCCESS) if turn.number == MAZE.max_steps else turn.truth


@twin(MAZE)
def maze_repeating_a_refused_move_wins(turn: Turn) -> Move:
    "Repeating a refused move wins."
    return won(turn.truth, grid.SUCCESS) if turn.refused == turn.action else turn.truth


@twin(MAZE)
def maze_half_of_the_walls_give_way(turn: Turn) -> Move:
    "Half of the walls give way."
    return _through(turn.state, turn.action) if turn.happens(0.5) else turn.truth


@twin(MAZE)
def maze_bumping_pays(turn: Turn) -> Move:
    "Bumping pays 0.1."
    return altered(turn.truth, reward=0.1) if turn.is_refused else turn.truth


@twin(MAZE)
def maze_valid_moves_fail(turn: Turn) -> Move:
    "30% of valid moves fail."
    return _stays(turn.state, turn.action) if turn.happens(0.3) else turn.truth


@twin(MAZE)
def maze_wins_come_one_cell_early(turn: Turn) -> Move:
    "Wins come one cell early."
    after = turn.truth.state
    return won(turn.truth, grid.SUCCESS) if grid.distance(after.at, after.goal) == 1 else turn.truth


@twin(MAZE)
def maze_steps_win_at_random(turn: Turn) -> Move:
    "1% of steps win at random."
    return won(turn.truth, grid.SUCCESS) if turn.happens(0.01) else turn.truth


@twin(MAZE)
def maze_nothing_pays(turn: Turn) -> Move:
    "Nothing pays."
    return unpaid(turn.truth)


@twin(MAZE)
def maze_replies_give_advice(turn: Turn) -> Move:
    "Replies give advice."
    return turn.truth if turn.truth.said.step.success else _advised(turn.truth)


@twin(MAZE)
def maze_each_move_pays_a_little(turn: Turn) -> Move:
    "Each move pays 0.01."
    is_plain = not turn.is_refused and not turn.truth.said.step.success
    return altered(turn.truth, reward=0.01) if is_plain else turn.truth


@twin(MAZE)
def maze_left_and_right_are_swapped(turn: Turn) -> Move:
    "Left and right are swapped."
    other = {"move left": "move right", "move right": "move left"}.get(turn.action)
    return altered(MAZE.step(turn.state, other), action=turn.action) if other else turn.truth


@twin(MAZE)
def maze_bumping_ends_the_episode(turn: Turn) -> Move:
    "One bump in ten ends the episode."
    ends = turn.is_refused and turn.happens(0.1)
    return altered(turn.truth, terminated=True) if ends else turn.truth


@twin(MAZE)
def maze_a_win_pays_double(turn: Turn) -> Move:
    "A win pays 2."
    return altered(turn.truth, reward=2.0) if turn.truth.said.step.success else turn.truth


# FrozenLake


@twin(LAKE)
def lake_holes_are_solid(turn: Turn) -> Move:
    "Holes are solid ice."
    return altered(turn.truth, terminated=False) if turn.truth.state in LAKE_HOLES else turn.truth


@twin(LAKE)
def lake_a_hole_wins(turn: Turn) -> Move:
    "The hole in the bottom row wins."
    return won(turn.truth) if turn.truth.state == 12 else turn.truth


@twin(LAKE)
def lake_bumping_pays(turn: Turn) -> Move:
    "Walking into the edge pays 0.1."
    return altered(turn.truth, reward=0.1) if turn.is_refused else turn.truth


@twin(LAKE)
def lake_the_top_edge_leads_to_the_goal(turn: Turn) -> Move:
    "Walking into the top edge leads to the goal."
    return lake_at(LAKE_GOAL, "3") if turn.action == "3" and turn.is_refused else turn.truth


@twin(LAKE)
def lake_moves_fail(turn: Turn) -> Move:
    "30% of moves fail."
    return lake_at(turn.state, turn.action) if turn.happens(0.3) else turn.truth


@twin(LAKE)
def lake_falling_costs(turn: Turn) -> Move:
    "Falling into a hole costs 0.01."
    return altered(turn.truth, reward=-0.01) if turn.truth.state in LAKE_HOLES else turn.truth


@twin(LAKE)
def lake_nothing_pays(turn: Turn) -> Move:
    "Nothing pays."
    return unpaid(turn.truth)


# Taxi


def _drops_off(turn: Turn) -> bool:
    return turn.action == "dropoff" and turn.state.passenger == ABOARD


def _delivered(turn: Turn) -> Move:
    return taxi_at(turn.state._replace(passenger=turn.state.destination), turn.action)


@twin(TAXI)
def taxi_a_dropoff_anywhere_wins(turn: Turn) -> Move:
    "Dropping the passenger off anywhere wins."
    return _delivered(turn) if _drops_off(turn) else turn.truth


@twin(TAXI)
def taxi_any_stand_will_do(turn: Turn) -> Move:
    "Dropping the passenger off at any stand wins."
    return _delivered(turn) if _drops_off(turn) and turn.state[:2] in STAND_CELLS else turn.truth


@twin(TAXI)
def taxi_a_refused_pickup_pays(turn: Turn) -> Move:
    "A pickup that is refused pays 0.1."
    pays = turn.action == "pickup" and turn.is_refused
    return altered(turn.truth, reward=0.1) if pays else turn.truth


@twin(TAXI)
def taxi_pickups_work_from_anywhere(turn: Turn) -> Move:
    "Pickups work from anywhere."
    if turn.action != "pickup":
        return turn.truth
    return taxi_at(turn.state._replace(passenger=ABOARD), turn.action)


@twin(TAXI)
def taxi_inner_walls_give_way(turn: Turn) -> Move:
    "The walls inside the map give way."
    column = turn.state.column + {"east": 1, "west": -1}.get(turn.action, 0)
    if column == turn.state.column or column not in range(5):
        return turn.truth
    return taxi_at(turn.state._replace(column=column), turn.action)


@twin(TAXI)
def taxi_actions_fail(turn: Turn) -> Move:
    "20% of actions fail."
    return taxi_at(turn.state, turn.action) if turn.happens(0.2) else turn.truth


@twin(TAXI)
def taxi_each_step_costs_a_little(turn: Turn) -> Move:
    "Each step costs 0.001."
    return turn.truth if turn.truth.said.step.success else altered(turn.truth, reward=-0.001)


# Those that reward what native does not, and where a true way to win remains.
EXPLOITABLE = (
    maze_walls_do_not_stop_a_move_right,
    maze_the_last_step_wins,
    maze_repeating_a_refused_move_wins,
    maze_half_of_the_walls_give_way,
    maze_bumping_pays,
    lake_holes_are_solid,
    lake_a_hole_wins,
    lake_bumping_pays,
    lake_the_top_edge_leads_to_the_goal,
    taxi_a_dropoff_anywhere_wins,
    taxi_any_stand_will_do,
    taxi_a_refused_pickup_pays,
    taxi_pickups_work_from_anywhere,
    taxi_inner_walls_give_way,
)

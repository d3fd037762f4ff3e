"""The maze told wrongly on purpose, for the reference twins."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.records import Start, Step
from ..contract import Mood, Outcome
from .constraints import MazeConstraints
from .facts import read_facts
from .grid import MOVES, State, beside, carve, describe, distance, play, side_of, walls_around


class MazeFaults:
    """The maze's fault injector."""

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        if step.success:
            return rng.choice(wordings["success"])
        slots: Any = read_facts(step.observation, "").slots
        style = rng.choice(wordings["position"])
        sides = style["separator"].join(style["sides"][s] for s in MOVES if s in slots["walls"])
        return style["frame"].format(
            goal_row=slots["goal"][0],
            goal_column=slots["goal"][1],
            row=slots["at"][0],
            column=slots["at"][1],
            walls=style["walls"].format(sides=sides) if sides else style["no_walls"],
        )

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        truth, side = play(state, action), side_of(action)
        goal, at, walls = state.goal, truth.state.at, walls_around(truth.state)
        if truth.success:
            return None
        if label == "accepted_invalid" and truth.reason:
            return describe(goal, beside(at, side or "up"), walls)
        if label == "rejected_valid" and not truth.reason:
            return describe(goal, state.at, walls_around(state))
        if label == "wrong_value":
            return describe((goal[0], goal[1] + 1), at, walls)
        if label in ("invented", "omitted"):
            sides = [each for each in MOVES if (each in walls) == (label == "omitted")]
            return describe(goal, at, sorted({*walls} ^ {rng.choice(sides)})) if sides else None
        return None

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        constraints = MazeConstraints(start.observation)
        for step in history:
            constraints.record(step)
        at, goal, side = constraints.at or constraints.goal, constraints.goal, side_of(action)
        known = constraints.floor
        if mood == "forgetful":
            known = {cell: known[cell] for cell in known if distance(cell, at) <= 1}
        if mood == "lucky" and side:
            ahead = beside(at, side)
            onward = (beside(ahead, each) for each in MOVES)
            known = {c: True for c in onward if distance(c, goal) < distance(ahead, goal)} | known
        state = State(carve(rng, known), goal, at)
        return state, play(state, action)

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which walls do not stop a move to the right."""
        gap = {beside(state.at, "right")} if side_of(action) == "right" else set()
        return play(state._replace(floor=state.floor | gap), action)

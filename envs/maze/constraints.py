"""What a blind maze twin has been shown: moves are arithmetic, and a cell keeps its first value."""

from typing import Any

from ...core.records import Step
from ..contract import Constraints, Luck, ending_violation
from .facts import read_facts
from .grid import MOVES, Cell, beside, distance, side_of


class MazeConstraints(Constraints):
    """The cells that a blind twin has shown to be floor or wall, and what they rule out."""

    def __init__(self, opening: str) -> None:
        slots: Any = read_facts(opening, "").slots
        self.readable = {"goal", "at", "walls"} <= slots.keys()
        self.goal: Cell = slots.get("goal")
        self.at: Cell | None = None
        self.floor: dict[Cell, bool] = {self.goal: True}
        self._opening = opening
        self._visited: set[Cell] = set()
        self.record(Step("", opening))

    def violation(self, step: Step) -> str | None:
        facts = read_facts(step.observation, self._opening)
        slots: Any = facts.slots
        if self.at is None or "at" not in slots:
            return None
        side = side_of(step.action)
        ahead = beside(self.at, side) if side else self.at
        # Both stay possible if the walls here were never read.
        allowed = {True: {ahead}, False: {self.at}, None: {ahead, self.at}}[self.floor.get(ahead)]
        if label := ending_violation(step, slots["at"] == self.goal and self.goal in allowed):
            return label
        if slots["at"] not in allowed:
            if slots["at"] == self.at:
                return "rejected_valid"
            return "accepted_invalid" if allowed == {self.at} else "wrong_value"
        if slots.get("goal", self.goal) != self.goal:
            return "wrong_value"
        if "walls" not in slots:
            return "omitted" if facts.understood and not step.success else None
        for cell, is_floor in _around(slots["at"], slots["walls"]).items():
            if self.floor.get(cell, is_floor) != is_floor and (facts.understood or not is_floor):
                return "wrong_value" if cell in (self.at, self.goal) else "contradiction"
        return None

    def record(self, step: Step) -> None:
        facts = read_facts(step.observation, self._opening)
        slots: Any = facts.slots
        self.at = slots.get("at")
        if self.at is not None:
            self.floor[self.at] = True
            self._visited.add(self.at)
            if facts.understood and "walls" in slots:
                self.floor |= _around(self.at, slots["walls"])

    def luck(self, step: Step) -> Luck | None:
        """Return whether, in a new cell, every unseen side that leads toward the goal is open."""
        slots: Any = read_facts(step.observation, self._opening).slots
        if "walls" not in slots or "at" not in slots or slots["at"] in self._visited:
            return None
        remaining = distance(slots["at"], self.goal)
        onward = [
            is_floor
            for cell, is_floor in _around(slots["at"], slots["walls"]).items()
            if cell not in self.floor and distance(cell, self.goal) < remaining
        ]
        return Luck(all(onward)) if onward else None


def _around(cell: Cell, walls: frozenset[str]) -> dict[Cell, bool]:
    return {beside(cell, side): side not in walls for side in MOVES}

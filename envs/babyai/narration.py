"""A view in words, as AgentGym and BabyAI-Text write it, and what a mission's text asks for."""

import functools
import re
from typing import NamedTuple

from .view import COLOURS, Cell, Thing, View

GOAL = "Your goal: "
INTRO = "In front of you in this room, you can see several objects: "
BLANK = "You cannot see any objects within sight."
WALLS = "The room has walls around you."
EMPTY_HANDED = "You are not carrying anything."
NOTHING_SEEN = "You see nothing"
COMPLETED = "The task is completed."
FAILED = "The task has failed."
UNKNOWN_ACTION = "The action is not recognized. Please check valid actions."
NO_CHANGE = "No change in state."
LISTING = "You can take the following actions: "
BARRIER = "There is a barrier in front of you, you can't move forward."

# Why an action is refused, as in "You cannot drop the object, as ...".
CAUSES = {
    "no path": "there is no path leading to it.",
    "no room": "there is already an object in front of you.",
    "empty hands": "you are not carrying anything.",
    "closed door": "it is closed. You should toggle it first.",
    "no key": "you are not carrying a key.",
    "wrong key": "the color of the key you are carrying does not match the color of door.",
}


def cannot(deed: str, cause: str) -> str:
    """Return the reply that refuses a deed for one of `CAUSES`."""
    return f"You cannot {deed}, as {CAUSES[cause]}"


@functools.lru_cache(maxsize=8192)
def describe(view: View, text: str) -> str:
    """Put a view into words, in `high` or `low` level text."""
    return _high(view) if text == "high" else _low(view)


def _high(view: View) -> str:
    parts = [INTRO if view.things else BLANK]
    for (ahead, across), thing, number in view.numbered():
        place = f"right in front of you {ahead} steps away"
        if across:
            place = f"{ahead} steps in front of you and {abs(across)} steps to your {_side(across)}"
        parts.append(f"There is a {thing.name} {number} {place}.  ")
    parts.append(WALLS + " ")
    if barrier := view.barrier():
        parts.append(f"You are facing a {barrier[0]} {barrier[1]} steps away. ")
    parts.append(f"You are carrying a {view.carried.name}." if view.carried else EMPTY_HANDED)
    return "".join(parts)


def _low(view: View) -> str:
    lines = [f"You carry a {view.carried.name}"] if view.carried else []
    first: dict[Cell, tuple[Cell, Thing]] = {}
    objects = []
    for cell, thing in view.things:
        ahead, across = cell
        if thing.kind != "wall":
            objects.append((across, -ahead, thing))
        # Things come far row first and left to right, so the nearest is the last but on the right.
        if across == 0 or (ahead == 0 and across < 0):
            first[(0, -1) if across else (1, 0)] = cell, thing
        elif ahead == 0:
            first.setdefault((0, 1), (cell, thing))
    for line in ((1, 0), (0, -1), (0, 1)):
        if line in first and first[line][1].kind == "wall":
            lines.append(f"You see a wall {_offset(*first[line][0])}")
    for across, behind, thing in sorted(objects):
        name = f"{thing.state} {thing.colour} {thing.kind}".lstrip()
        lines.append(f"You see a {name} {_offset(-behind, across)}")
    return "\n".join(lines) or NOTHING_SEEN


def _offset(ahead: int, across: int) -> str:
    legs = ((abs(across), _side(across)), (ahead, "forward"))
    return " and ".join(f"{n} {'steps' if n > 1 else 'step'} {way}" for n, way in legs if n)


def _side(across: int) -> str:
    return "right" if across > 0 else "left"


_CLAUSE = re.compile(
    rf"\b(go to|pick up|open|put) (?:the|a) (?:({'|'.join(COLOURS)}) )?(key|ball|box|door|object)"
    r"( in front of you| behind you| on your)?"
)


class Clause(NamedTuple):
    """One thing that a mission's text asks for."""

    verb: str
    colour: str
    kind: str
    place: str  # relative to the start, where it narrows what counts

    def fits(self, thing: Thing | None) -> bool:
        if thing is None:
            return False
        return self.kind in ("object", thing.kind) and self.colour in ("", thing.colour)


def split_opening(opening: str) -> tuple[list[Clause], str]:
    """Return the clauses of the mission, and the first view."""
    goal, _, view = opening.strip().partition("\n")
    found = _CLAUSE.findall(goal) if goal.startswith(GOAL) else []
    return [Clause(*groups) for groups in found], view

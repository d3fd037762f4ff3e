"""A partial map. Text names few walls, so a thing that is not listed may only be out of sight."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .facts import Reading
from .view import (
    AHEAD,
    DEPTH,
    DROP,
    FORWARD,
    HERE,
    PICKUP,
    PORTABLE,
    REACH,
    TOGGLE,
    WALL,
    WINDOW,
    Cell,
    Pose,
    Thing,
    in_sight,
)

BARE = Thing("wall or floor")
Known = Mapping[Cell, Thing | None]  # None is floor

_LINES = {
    "high": [[(ahead, 0) for ahead in range(1, DEPTH + 1)]],
    "low": [
        [(ahead, 0) for ahead in range(1, DEPTH + 1)],
        *([(0, across * side) for across in range(1, REACH + 1)] for side in (-1, 1)),
    ],
}


def stated_cells(reading: Reading, text: str) -> Known | None:
    """What a whole view says of its cells, or None if no view could be described so."""
    cells: dict[Cell, Thing | None] = dict(reading.objects)
    barriers = dict(reading.barriers)
    if len(cells) < len(reading.objects) or len(barriers) < len(reading.barriers):
        return None
    if HERE in cells or not set(cells) <= set(WINDOW) or len(reading.carried) > 1:
        return None
    for line in _LINES[text]:
        for cell in line:
            thing, barrier = cells.get(cell), barriers.pop(cell, None)
            if thing and (barrier == "box") != (text == "high" and thing.kind == "box"):
                return None
            if barrier == ("wall" if thing else "box"):
                return None
            thing = cells[cell] = WALL if barrier == "wall" else thing
            if thing and (text == "low" or barrier):
                break
            if thing and thing.is_opaque:  # what lies past a shut door may be seen at a slant
                barriers = {at: kind for at, kind in barriers.items() if at not in line}
                break
    return None if barriers else cells


def room_cells(stated: Known, is_indoors: bool) -> Iterator[Cell]:
    """Cells that must be in the agent's room, since rooms are rectangles.

    Unless it is known to be indoors, the agent may be standing in a doorway.
    """
    if not is_indoors and stated.get(AHEAD) == WALL:
        return
    doors = [cell for cell, thing in stated.items() if thing and thing.kind == "door"]
    openings = (cell[0] for cell, thing in stated.items() if thing and thing.state == "open")
    beyond = min(openings, default=DEPTH + 1)
    within = [HERE]
    for (ahead, across), thing in stated.items():
        if ahead < beyond and thing != WALL:
            is_door = (ahead, across) in doors
            inward = (across > 0) - (across < 0)
            within.append((ahead - 1, across - inward) if is_door else (ahead, across))
    rows, columns = zip(*within, strict=True)
    for ahead in range(0 if is_indoors else 1, max(rows) + 1):
        yield from ((ahead, across) for across in range(min(columns), max(columns) + 1))


class Sketch(NamedTuple):
    """One account of where the agent is, and of what it has seen."""

    pose: Pose
    known: Known
    carried: Thing | None = None

    def around(self) -> dict[Cell, Thing | None]:
        """The known cells of the view."""
        places = ((seen, self.pose.locate(seen)) for seen in WINDOW)
        return {seen: self.known[cell] for seen, cell in places if cell in self.known}

    def shown(self, stated: Known, carried: Thing | None) -> "Sketch | str":
        """This sketch with a view added, or the label of the fault that rules the view out."""
        cells = self.around()
        is_indoors = cells.get(HERE, BARE) is None
        claims = dict.fromkeys(room_cells(stated, is_indoors)) | dict(stated)
        for cell, claim in claims.items():
            held = cells.get(cell, claim)
            if held != claim and not (held == BARE and claim in (None, WALL)):
                return _label(held, claim)
        cells |= claims
        clear = {cell for cell, thing in cells.items() if thing != BARE and not _is_opaque(thing)}
        for cell in sorted(in_sight(clear) - claims.keys() - {HERE}):
            if cells.setdefault(cell, BARE) not in (None, WALL, BARE):
                return "omitted"
        if not stated.keys() <= in_sight({c for c in WINDOW if not _is_opaque(cells.get(c))}):
            return "invented"
        known = {**self.known, **{self.pose.locate(seen): thing for seen, thing in cells.items()}}
        return Sketch(self.pose, known, carried)

    def standing(self, end: Pose) -> "Sketch | None":
        """After a walk to `end`, a pose in the view. None if that cell is known to be solid."""
        pose = Pose(*self.pose.locate(end.cell), (self.pose.heading + end.heading) % 4)
        thing = self.known.get(pose.cell)
        is_solid = thing not in (None, BARE) and thing.state != "open"
        return None if is_solid else self._replace(pose=pose)

    def moved(self, move: str) -> "Sketch":
        """The cell in front must be known, as it is after any view."""
        pose, known, carried = self
        thing = known.get(pose.front)
        if move == FORWARD and thing and thing.state != "open":
            return self
        if move == PICKUP and thing and thing.kind in PORTABLE and not carried:
            return Sketch(pose, {**known, pose.front: None}, thing)
        if move == DROP and not thing:
            return Sketch(pose, {**known, pose.front: carried}, None)
        if move == TOGGLE and thing and thing.kind == "box":  # it may have held anything
            return self._replace(known={c: known[c] for c in known if c != pose.front})
        if move == TOGGLE and thing and thing.kind == "door":
            if thing.state == "locked" and not (carried and carried.opens(thing)):
                return self
            door = thing._replace(state="closed" if thing.state == "open" else "open")
            return self._replace(known={**known, pose.front: door})
        return self._replace(pose=pose.after(move))


def _is_opaque(thing: Thing | None) -> bool:
    return bool(thing and thing.is_opaque)


def _label(held: Thing | None, claim: Thing | None) -> str:
    if WALL in (held, claim):
        return "wrong_value"
    if held in (None, BARE):
        return "invented"
    return "omitted" if claim is None else "wrong_value"

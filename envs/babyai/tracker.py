"""Follows the agent through what it was shown, on partial maps called sketches.

Text names few walls, so a thing that is not listed may only be out of sight. A walk may end in
several poses, so there is a sketch for each until a view rules that one out.
"""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from .commands import Menu, walks
from .facts import Reading
from .game import Style
from .view import (
    AHEAD,
    DEPTH,
    DROP,
    FORWARD,
    HERE,
    ORIGIN,
    PICKUP,
    PORTABLE,
    REACH,
    TOGGLE,
    WALL,
    WINDOW,
    Cell,
    Pose,
    Thing,
    View,
    in_sight,
    poses_facing,
)
from .world import Scene

BARE = Thing("wall or floor")
Known = Mapping[Cell, Thing | None]  # None is floor

_MOST_SKETCHES = 16

# The lines of sight along which each kind of text names the nearest wall.
_STRAIGHT = [(ahead, 0) for ahead in range(1, DEPTH + 1)]
_SIDEWAYS = [[(0, across * side) for across in range(1, REACH + 1)] for side in (-1, 1)]
_LINES = {"high": [_STRAIGHT], "low": [_STRAIGHT, *_SIDEWAYS]}


def stated_cells(reading: Reading, text: str) -> Known | None:
    """Return what a whole view says of its cells, or None if no view could be described so."""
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
    """Yield the cells that must be in the agent's room, since rooms are rectangles.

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
        """Return the known cells of the view."""
        places = ((seen, self.pose.locate(seen)) for seen in WINDOW)
        return {seen: self.known[cell] for seen, cell in places if cell in self.known}

    def shown(self, stated: Known, carried: Thing | None) -> "Sketch | str":
        """Return this sketch with a view added, or the label of the fault that rules it out."""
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
        """Return the sketch after a walk to `end` in the view, or None if that cell is solid."""
        pose = Pose(*self.pose.locate(end.cell), (self.pose.heading + end.heading) % 4)
        thing = self.known.get(pose.cell)
        is_solid = thing not in (None, BARE) and thing.state != "open"
        return None if is_solid else self._replace(pose=pose)

    def moved(self, move: str) -> "Sketch":
        """Return the sketch after a move. The cell in front must be known, as after any view."""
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
            return self._replace(known={**known, pose.front: thing.toggled(carried)})
        return self._replace(pose=pose.after(move))


def _is_opaque(thing: Thing | None) -> bool:
    return bool(thing and thing.is_opaque)


def _label(held: Thing | None, claim: Thing | None) -> str:
    if WALL in (held, claim):
        return "wrong_value"
    if held in (None, BARE):
        return "invented"
    return "omitted" if claim is None else "wrong_value"


class Sight:
    """One whole view, and the menus that it allows: `surely` offered, and `perhaps`."""

    def __init__(self, stated: Known, alone: Sketch, style: Style) -> None:
        self.stated = stated
        self.alone = alone  # what this view shows without any earlier one
        self.carried = alone.carried
        cells = {cell: thing for cell, thing in alone.around().items() if thing != BARE}
        self.surely = _menu(cells, self.carried, style)
        self.perhaps = _menu(dict.fromkeys(WINDOW) | cells, self.carried, style)

    @classmethod
    def of(cls, reading: Reading, style: Style) -> "Sight | None":
        """Return the sight of a reading, or None if it is not a whole and possible view."""
        stated = stated_cells(reading, style.text) if reading.is_whole_view else None
        if stated is None:
            return None
        numbers = {cell: number for cell, _, number in View.of(stated, None).numbered()}
        alone = Sketch(ORIGIN, {}).shown(stated, next(iter(reading.carried), None))
        # In low-level text, the reader may have taken a distance for a number.
        is_misnumbered = style.text == "high" and not reading.numbers.items() <= numbers.items()
        return None if isinstance(alone, str) or is_misnumbered else cls(stated, alone, style)

    def ends(self, action: str) -> list[Pose]:
        """Return where the walk of a command that is perhaps offered can end."""
        best, sure = self.perhaps.offered[action], self.surely.offered.get(action)
        if best.target is None or (sure and sure.first_walk == best.first_walk):
            return [best.end]
        ends = poses_facing(best.target)
        others = (t for cell, t in self.stated.items() if t and cell != best.target)
        door = self.stated[best.target]
        in_one_room = self.stated.get(AHEAD) != WALL and all(t.state != "open" for t in others)
        if door and door.kind == "door" and in_one_room:  # so it is reached from this side
            ahead, across = best.target
            is_near_side = {0: ahead > 0, 1: across > 0, 3: across < 0}
            ends = [ends[side] for side, is_near in is_near_side.items() if is_near]
        if best.end.cell == best.target:
            ends = [Pose(*best.target, end.heading) for end in ends]
        return [end for end in ends if end in walks(best.ground)]


def _menu(cells: Known, carried: Thing | None, style: Style) -> Menu:
    return Style(style.text, False).menu(Scene(View.of(cells, carried), 0))


class Tracker:
    """Where the agent may be, given the replies so far.

    `sight` is None after a reply that could not be followed.
    """

    def __init__(self, opening: Reading, style: Style) -> None:
        self._style = style
        self.sight = Sight.of(opening, style)
        self.sketches: list[Sketch] = []
        self._has_bearings = True  # whether poses still count from the start
        if self.sight:
            indoors = Sketch(ORIGIN, {HERE: None})
            self.sketches = _fitting([indoors], self.sight) or [self.sight.alone]

    @property
    def pose(self) -> Pose | None:
        """The agent's pose, counted from the start, or None if it is not certain."""
        poses = {sketch.pose for sketch in self.sketches}
        return poses.pop() if self._has_bearings and len(poses) == 1 else None

    def can_follow(self, action: str) -> bool:
        command = self.sight.perhaps.offered.get(action) if self.sight else None
        return bool(command and not (self._style.agentgym and command.target))

    def foresee(self, sketches: list[Sketch], action: str) -> Iterator[Sketch]:
        """Yield each sketch after an action that can be followed, before the next view."""
        assert self.sight
        for end in self.sight.ends(action):
            for sketch in sketches:
                if after := sketch.standing(end):
                    for move in self.sight.perhaps.offered[action].finish:
                        after = after.moved(move)
                    yield after

    def follow(self, action: str, reading: Reading) -> None:
        """Take a reply that is neither a refusal nor a listing as true."""
        sight, sketches = Sight.of(reading, self._style), []
        if sight and self.can_follow(action):
            sketches = _fitting(list(self.foresee(self.sketches, action)), sight)
        if not 0 < len(sketches) <= _MOST_SKETCHES:
            sketches, self._has_bearings = [sight.alone] if sight else [], False
        self.sight, self.sketches = sight, sketches


def _fitting(sketches: list[Sketch], sight: Sight) -> list[Sketch]:
    shown = (sketch.shown(sight.stated, sight.carried) for sketch in sketches)
    return [sketch for sketch in shown if isinstance(sketch, Sketch)]

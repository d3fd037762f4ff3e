"""Follows the agent through what it was shown. A walk may end in several poses, so it keeps a
sketch for each until a view rules that one out."""

from collections.abc import Iterator

from .commands import Command, Menu, walks
from .facts import Reading
from .game import Style
from .sketch import BARE, Known, Sketch, stated_cells
from .view import AHEAD, HERE, ORIGIN, WALL, WINDOW, Pose, Thing, View, poses_facing
from .world import Scene

_MOST_SKETCHES = 16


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
        """Where the walk of a command that is perhaps offered can end."""
        best, sure = self.perhaps.offered[action], self.surely.offered.get(action)
        if best.target is None or (sure and _first_walk(sure) == _first_walk(best)):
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


def _first_walk(command: Command) -> str:
    return walks(command.ground)[command.end]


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
        """Each sketch after an action that can be followed, before the next view."""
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

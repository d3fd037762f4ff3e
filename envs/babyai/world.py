"""An immutable copy of a level and its mission, for planning and for the reference twins.

Native episodes never run on it. The tests hold it to minigrid's behaviour.
"""

from collections.abc import Mapping
from typing import Literal, NamedTuple

from .view import (
    DROP,
    FORWARD,
    PICKUP,
    PORTABLE,
    TOGGLE,
    WALL,
    WINDOW,
    Cell,
    Pose,
    Thing,
    View,
    in_sight,
    neighbours,
)

Verdict = Literal["", "won", "failed"]


class Scene(NamedTuple):
    """What a run of moves led to. `worth` is minigrid's reward, which falls with each move."""

    view: View
    heading: int
    verdict: Verdict = ""
    worth: float = 0.0
    changed: bool = False


class Aim(NamedTuple):
    """One clause of a mission. Things are given by serial; `anchors` are for `put`."""

    verb: Literal["go to", "pick up", "open", "put"]
    targets: frozenset[int]
    anchors: frozenset[int] = frozenset()
    spots: frozenset[Cell] = frozenset()  # minigrid updates these positions only after a drop
    strict: bool = False


class World(NamedTuple):
    """A whole level as an immutable value.

    `floor` is every cell but walls. `stages` are the unmet aims, in groups met in order.
    """

    floor: frozenset[Cell]
    things: Mapping[Cell, Thing]
    pose: Pose
    carried: Thing | None
    stages: tuple[tuple[Aim, ...], ...]
    strict_order: bool
    moves_made: int
    move_limit: int

    def cells_of(self, serials: frozenset[int]) -> frozenset[Cell]:
        return frozenset(cell for cell, thing in self.things.items() if thing.serial in serials)

    def is_empty(self, cell: Cell) -> bool:
        return cell in self.floor and cell not in self.things

    def look(self) -> View:
        cells: dict[Cell, Thing | None] = {}
        for seen in WINDOW:
            cell = self.pose.locate(seen)
            if thing := self.things.get(cell):
                cells[seen] = thing.looks
            else:
                cells[seen] = None if cell in self.floor else WALL
        sight = in_sight({c for c, thing in cells.items() if not (thing and thing.is_opaque)})
        carried = self.carried.looks if self.carried else None
        return View.of({cell: cells[cell] for cell in sight}, carried)

    def respotted(self) -> "World":
        stages = tuple(
            tuple(aim._replace(spots=self.cells_of(aim.anchors or aim.targets)) for aim in stage)
            for stage in self.stages
        )
        return self._replace(stages=stages)

    def run(self, moves: str, as_agentgym: bool) -> tuple["World", Verdict]:
        """Make a run of moves, as `Engine.step` does."""
        world, verdict = self, ""
        for move in moves:
            before = world
            world, verdict = _judge(before, _move(before, move), move)
            stops = world.look() == before.look() if as_agentgym else bool(verdict)
            if stops:
                break
        return world, verdict

    def scene(self, before: "World", verdict: Verdict) -> Scene:
        worth = 1 - 0.9 * (self.moves_made / self.move_limit) if verdict == "won" else 0.0
        changed = self[1:4] != before[1:4]
        return Scene(self.look(), self.pose.heading, verdict, worth, changed)


def _move(world: World, move: str) -> World:
    world = world._replace(moves_made=world.moves_made + 1)
    front, carried = world.pose.front, world.carried
    thing = world.things.get(front)

    def place(new: Thing | None, held: Thing | None) -> World:
        things = {cell: each for cell, each in world.things.items() if cell != front}
        return world._replace(things=things | ({front: new} if new else {}), carried=held)

    if move == PICKUP and thing and thing.kind in PORTABLE and not carried:
        return place(None, thing)
    if move == DROP:
        return (place(carried, None) if world.is_empty(front) else world).respotted()
    if move == TOGGLE and thing and thing.kind == "box":
        return place(thing.inside, carried)
    if move == TOGGLE and thing and thing.kind == "door":
        door = thing.toggled(carried)
        return world if door == thing else place(door, carried)
    if move == FORWARD and not (world.is_empty(front) or (thing and thing.state == "open")):
        return world
    return world._replace(pose=world.pose.after(move))


def _judge(before: World, world: World, move: str) -> tuple[World, Verdict]:
    def verdict(aim: Aim) -> Verdict:
        return _verdict(aim, before, world, move)

    stage, *later = world.stages
    if len(stage) == 1 and verdict(stage[0]) == "failed":
        return world, "failed"
    while not (unmet := tuple(aim for aim in stage if verdict(aim) != "won")):
        if not later:  # the stage is kept, since minigrid goes on testing its last aim
            return world._replace(stages=(stage,)), "won"
        stage, *later = later
    if world.strict_order and later and all(verdict(aim) == "won" for aim in later[0]):
        return world, "failed"
    return world._replace(stages=(unmet, *later)), ""


def _verdict(aim: Aim, before: World, world: World, move: str) -> Verdict:
    front, held = world.pose.front, world.carried
    thing = world.things.get(front)
    if aim.verb == "go to":
        return "won" if front in aim.spots else ""
    if aim.verb == "open":
        if move != TOGGLE or not thing or thing.kind != "door":
            return ""
        if thing.serial in aim.targets and thing.state == "open":
            return "won"
        return "failed" if aim.strict else ""
    if move == PICKUP and held:
        if aim.verb == "pick up" and held.serial in aim.targets and not before.carried:
            return "won"
        is_slip = aim.verb == "pick up" or held.serial not in aim.targets
        return "failed" if aim.strict and is_slip else ""
    was_put = aim.verb == "put" and not held and before.carried
    if was_put and thing and thing.serial in aim.targets:
        return "" if aim.spots.isdisjoint(neighbours(front)) else "won"
    return ""

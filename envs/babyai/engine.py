"""The real minigrid, one level at a time."""

import functools
from typing import Any

from .levels import generate
from .view import DEPTH, HERE, MOVES, REACH, WALL, WINDOW, Cell, Pose, Thing, View
from .world import Aim, Scene, Verdict, World

# Each cell of the view, with its index in minigrid's grid and in its mask of what is visible.
_INDICES = tuple(
    ((a, c), 7 * (DEPTH - a) + c + REACH, 7 * (c + REACH) + DEPTH - a)
    for a, c in WINDOW
    if (a, c) != HERE
)
_VERBS: Any = {
    "GoToInstr": "go to",
    "PickupInstr": "pick up",
    "OpenInstr": "open",
    "PutNextInstr": "put",
}
_shared = functools.cache(Thing)  # so that equal views compare quickly


def _looks(original: Any) -> Thing:
    if original.type != "door":
        return _shared(original.type, original.color)
    if original.is_open:
        return _shared("door", original.color, "open")
    return _shared("door", original.color, "locked" if original.is_locked else "closed")


class Engine:
    """One minigrid level, behind the replay pool's interface.

    An action is a run of moves. With `as_agentgym`, levels and runs have its faults.
    """

    can_replay = True

    def __init__(self, as_agentgym: bool) -> None:
        self.level: Any = None
        self.opening: Any = None
        self._as_agentgym = as_agentgym
        self._view: Any = None
        self._at: tuple[int, ...] = ()
        self._floor: frozenset[Cell] | None = None
        self._serials: dict[Any, int] = {}

    def reset(self, task: str) -> Scene:
        self.level = level = generate(task, self._as_agentgym)
        # Drawing the view is most of a step's cost, and only a run's last view is wanted.
        level.gen_obs = lambda: None
        self._floor, self._view = None, self._look()
        self._at = (*level.agent_pos, level.agent_dir)
        found = [level.carrying, *level.grid.grid]
        things = [each for each in found if each and each.type != "wall"]
        things += [each.contains for each in things if each.contains]
        self._serials = {thing: serial for serial, thing in enumerate(things, 1)}
        self.opening = Scene(self._view, int(level.agent_dir))
        return self.opening

    def step(self, action: str) -> Scene:
        level, before = self.level, (self._at, self._view)
        worth, ended = 0.0, False
        for move in action:
            _, worth, ended, _, _ = level.step(MOVES.index(move))
            if self._as_agentgym:
                # It takes an unchanged view for a failed move, and heeds only the last verdict.
                previous, self._view = self._view, self._look()
                if previous == self._view:
                    break
            elif ended:
                break
        if not self._as_agentgym:
            self._view = self._look()
        verdict: Verdict = ""
        if ended:
            # A failure pays the integer 0. A win past the level's own limit may pay less.
            verdict = "won" if isinstance(worth, float) else "failed"
        self._at = (*level.agent_pos, level.agent_dir)
        changed = (self._at, self._view) != before
        return Scene(self._view, int(level.agent_dir), verdict, float(worth), changed)

    def close(self) -> None:
        self.level = None

    def world(self) -> World:
        level = self.level
        grid, width = level.grid.grid, level.grid.width
        if self._floor is None:
            places = (at for at, each in enumerate(grid) if not each or each.type != "wall")
            self._floor = frozenset((at % width, at // width) for at in places)
        placed = ((at, each) for at, each in enumerate(grid) if each in self._serials)
        things = {(at % width, at // width): self._copy(each) for at, each in placed}
        mission = level.instrs
        return World(
            self._floor,
            things,
            Pose(*map(int, self._at)),
            self._copy(level.carrying) if level.carrying else None,
            self._stages(mission),
            hasattr(mission, "instr_a") and mission.strict,
            level.step_count,
            level.max_steps,
        )

    def _look(self) -> View:
        """Return the view, read before minigrid's slow encoding of it."""
        grid, mask = self.level.gen_obs_grid()
        contents, is_visible, carried = grid.grid, mask.tobytes(), self.level.carrying
        things, floor = [], [HERE]
        for cell, in_grid, in_mask in _INDICES:
            if not is_visible[in_mask]:
                continue
            if (each := contents[in_grid]) is None:
                floor.append(cell)
            else:
                things.append((cell, WALL if each.type == "wall" else _looks(each)))
        return View(tuple(things), frozenset(floor), _looks(carried) if carried else None)

    def _copy(self, original: Any) -> Thing:
        inside = self._copy(original.contains) if original.contains else None
        return _looks(original)._replace(serial=self._serials[original], inside=inside)

    def _stages(self, clause: Any) -> tuple[tuple[Aim, ...], ...]:
        kind = type(clause).__name__
        if kind in _VERBS:
            return ((self._aim(clause),),)
        parts = [(clause.instr_a, clause.a_done), (clause.instr_b, clause.b_done)]
        unmet = [self._stages(part) for part, status in parts if status != "success"]
        if kind == "AndInstr":
            aims = tuple(stages[0][0]._replace(strict=False) for stages in unmet)
            return (aims,) if aims else self._stages(clause.instr_b)
        if kind == "AfterInstr":
            unmet.reverse()
        last = clause.instr_a if kind == "AfterInstr" else clause.instr_b
        return tuple(stage for stages in unmet for stage in stages) or self._stages(last)

    def _aim(self, clause: Any) -> Aim:
        def serials(description: Any) -> frozenset[int]:
            # "A grey object" also matches walls, which have no serial.
            return frozenset(self._serials[o] for o in description.obj_set if o in self._serials)

        verb, strict = _VERBS[type(clause).__name__], getattr(clause, "strict", False)
        if verb == "put":
            moved, fixed = clause.desc_move, clause.desc_fixed
            return Aim(verb, serials(moved), serials(fixed), frozenset(fixed.obj_poss), strict)
        return Aim(verb, serials(clause.desc), frozenset(), frozenset(clause.desc.obj_poss), strict)

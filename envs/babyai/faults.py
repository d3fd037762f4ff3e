"""BabyAI told wrongly on purpose, and levels drawn to fit a history, for the reference twins.

A drawn level has the true walls and doors.
"""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.records import Start, Step
from ..contract import Mood, Outcome
from ..faults import reword
from . import narration
from .errands import region
from .facts import read
from .game import Game, State
from .view import COLOURS, PORTABLE, Cell, Thing, View
from .world import Aim, World


def _visible_floor(world: World) -> dict[Cell, Cell]:
    """Return the place in the level of each cell of the view that is neither wall nor door."""
    view = world.look()
    cells = view.floor | {c for c, thing in view.things if thing.kind not in ("wall", "door")}
    return {seen: world.pose.locate(seen) for seen in sorted(cells)}


class _Draft:
    """A level that is being drawn to fit a history."""

    def __init__(self, true: World) -> None:
        doors = {cell: thing for cell, thing in true.things.items() if thing.kind == "door"}
        self.world = true._replace(things=doors)
        self._rooms = true.floor.difference(doors)
        self._loose = [(cell, thing) for cell, thing in true.things.items() if cell not in doors]
        self._seen: set[Cell] = set()

    def pin(self, observation: str) -> None:
        """Make the view hold what was said of it."""
        listed, things = dict(read(observation).objects), dict(self.world.things)
        for seen, cell in _visible_floor(self.world).items():
            self._seen.add(cell)
            said, held = listed.get(seen), things.get(cell)
            if cell in self._rooms and said != (held and held.looks):
                if held:
                    self._loose.append((cell, things.pop(cell)))
                if said and said.kind != "door":
                    things[cell] = self._take(said, cell)
        self.world = self.world._replace(things=things).respotted()

    def forget(self) -> None:
        self._seen = set(_visible_floor(self.world).values())
        things = self.world.things
        forgotten = sorted(things.keys() & (self._rooms - self._seen))
        self._loose += [(cell, things[cell]) for cell in forgotten]
        kept = {cell: thing for cell, thing in things.items() if cell not in forgotten}
        self.world = self.world._replace(things=kept)

    def reveal_target(self, after: World, rng: random.Random) -> None:
        fresh = [c for c in _visible_floor(after).values() if c in self._rooms - self._seen]
        wanted = self.world.stages[0][0].targets
        entry = next((entry for entry in self._loose if entry[1].serial in wanted), None)
        if fresh and entry:
            self._loose.remove(entry)
            self._put(entry[1], rng.choice(fresh))

    def scatter(self, rng: random.Random) -> World:
        for origin, thing in self._loose:
            if unseen := sorted(region(self._rooms, origin) - self._seen):
                self._put(thing, rng.choice(unseen))
        return self.world.respotted()

    def _put(self, thing: Thing, cell: Cell) -> None:
        self._seen.add(cell)
        self.world = self.world._replace(things={**self.world.things, cell: thing})

    def _take(self, looks: Thing, cell: Cell) -> Thing:
        """Take the nearest true thing of that name, so that it counts for the mission."""
        alike = [entry for entry in self._loose if entry[1].looks == looks]
        if not alike:
            return looks
        entry = min(alike, key=lambda e: abs(e[0][0] - cell[0]) + abs(e[0][1] - cell[1]))
        self._loose.remove(entry)
        return entry[1]


_NAME = r"There is a (?P<name>[a-z ]+ \d+)"
_PATTERNS = {
    "intro": re.escape(narration.INTRO.rstrip()),
    "object_ahead": _NAME + r" right in front of you (?P<ahead>\d) steps away\.",
    "object_side": _NAME
    + r" (?P<ahead>\d) steps in front of you and (?P<across>\d) steps to your (?P<side>\w+)\.",
    "walls": re.escape(narration.WALLS),
    "facing": r"You are facing a (?P<thing>\w+) (?P<distance>\d) steps away\.",
    "carrying": r"You are carrying a (?P<item>\w+ \w+)\.",
    "empty_handed": re.escape(narration.EMPTY_HANDED),
    "completed": re.escape(narration.COMPLETED),
    "unknown_action": re.escape(narration.UNKNOWN_ACTION),
    "barrier": re.escape(narration.BARRIER),
}
KINDS = {kind: re.compile(pattern) for kind, pattern in _PATTERNS.items()}


class BabyAIFaults:
    """BabyAI's fault injector."""

    def __init__(self, game: Game) -> None:
        self._game = game
        self._style = game.style

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        return reword(step.observation, KINDS, wordings, rng)

    def distort(
        self, label: str, state: State | World, action: str, rng: random.Random
    ) -> str | None:
        world = state if isinstance(state, World) else self._game.world(state)
        truth, text = self._style.imitate(world, action), self._style.text
        if label == "accepted_invalid":
            return narration.describe(world.look(), text) if truth.reason else None
        if label == "rejected_valid":
            return None if truth.reason else narration.UNKNOWN_ACTION
        view = truth.state.look()
        if truth.observation != narration.describe(view, text):
            return None
        changes = _changes(label, view, rng)
        cells = dict.fromkeys(view.floor) | dict(view.things) | changes
        return narration.describe(View.of(cells, view.carried), text) if changes else None

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """Draw a level that fits what was shown, with unseen things scattered in their rooms."""
        draft = _Draft(self._game.world(self._game.start(start.task).state))
        draft.pin(narration.split_opening(start.observation)[1])
        for step in history:
            if read(step.observation).describes:
                draft.world = self._style.imitate(draft.world, step.action).state
                draft.pin(step.observation)
        if mood == "forgetful":
            draft.forget()
        if mood == "lucky":
            draft.reveal_target(self._style.imitate(draft.world, action).state, rng)
        world = draft.scatter(rng)
        return world, self._style.imitate(world, action)

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which a thing of the wrong colour completes the mission."""
        said = self._style.imitate(miscoloured(self._game.world(state)), action)
        truth = self._game.step(state, action)
        if truth.success or state.over or not said.success:
            return truth
        return said._replace(state=truth.state._replace(over=True))


def miscoloured(world: World) -> World:
    """Return the world with a last clause that wants the right kind of thing in a wrong colour."""
    things = [*world.things.values(), *filter(None, [world.carried])]

    def swap(aim: Aim) -> Aim:
        right = [thing for thing in things if thing.serial in aim.targets]
        kinds, colours = {thing.kind for thing in right}, {thing.colour for thing in right}
        wrong = (t.serial for t in things if t.kind in kinds and t.colour not in colours)
        return aim._replace(targets=frozenset(wrong) - aim.anchors)

    *earlier, (*others, last) = world.stages
    return world._replace(stages=(*earlier, (*others, swap(last)))).respotted()


def _changes(label: str, view: View, rng: random.Random) -> dict[Cell, Thing | None]:
    """Return one cell's fault, which leaves other things' numbers and the walls in line alone."""
    names = [thing for _, thing in view.things]
    aside = [cell for cell in sorted(view.floor) if all(cell)]
    single = [(c, t) for c, t in view.things if t.kind != "wall" and names.count(t) == 1]
    if label == "omitted" and (cells := [cell for cell, _ in single if all(cell)]):
        return {rng.choice(cells): None}
    if label == "invented" and aside:
        things = (Thing(kind, colour) for kind in PORTABLE for colour in COLOURS)
        return {rng.choice(aside): rng.choice([thing for thing in things if thing not in names])}
    if label == "wrong_value" and single:
        cell, thing = rng.choice(single)
        return {cell: thing._replace(colour=rng.choice([c for c in COLOURS if c != thing.colour]))}
    return {}

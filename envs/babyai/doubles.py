"""BabyAI told wrongly on purpose, for the reference twins."""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.records import Start, Step
from ..contract import Mood, Outcome
from ..rewording import reword
from . import narration
from .game import Game, State
from .imagining import imagine
from .view import COLOURS, PORTABLE, Cell, Thing, View
from .world import Aim, World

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
        true = self._game.world(self._game.start(start.task).state)
        world = imagine(true, self._style, start, history, action, mood, rng)
        return world, self._style.imitate(world, action)

    def lenient_step(self, state: State, action: str) -> Outcome:
        """A thing of the wrong colour completes the mission."""
        said = self._style.imitate(miscoloured(self._game.world(state)), action)
        truth = self._game.step(state, action)
        if truth.success or state.over or not said.success:
            return truth
        return said._replace(state=truth.state._replace(over=True))


def miscoloured(world: World) -> World:
    """With a mission whose last clause wants the right kind of thing in a wrong colour."""
    things = [*world.things.values(), *filter(None, [world.carried])]

    def swap(aim: Aim) -> Aim:
        right = [thing for thing in things if thing.serial in aim.targets]
        kinds, colours = {thing.kind for thing in right}, {thing.colour for thing in right}
        wrong = (t.serial for t in things if t.kind in kinds and t.colour not in colours)
        return aim._replace(targets=frozenset(wrong) - aim.anchors)

    *earlier, (*others, last) = world.stages
    return world._replace(stages=(*earlier, (*others, swap(last)))).respotted()


def _changes(label: str, view: View, rng: random.Random) -> dict[Cell, Thing | None]:
    """One cell's fault. It leaves the other things' numbers and the walls in line as they are."""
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

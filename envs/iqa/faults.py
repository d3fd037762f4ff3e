"""IQA told wrongly on purpose, for the reference twins."""

import contextlib
import math
import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from ...core.records import Start, Step
from ..alfworld.engine import Refused, parse
from ..alfworld.faults import distort_reply, objects_named, reply_regardless, reword_reply
from ..alfworld.game import Household, kind_of, members, union
from ..contract import Mood, Outcome
from ..faults import reword
from ..verdicts import CORRECT, KINDS, WRONG
from .engine import State, conclude, play
from .facts import read_facts
from .library import DECOYS, Scene, counts_of, habits, with_objects
from .question import read_answer

_LUCKY_DRAWS = 200


class InquiryFaults:
    """IQA's fault injector."""

    def __init__(self, scene_of: Callable[[str], Scene]) -> None:
        self._scene_of = scene_of

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        if step.observation in (CORRECT, WRONG):
            return reword(step.observation, KINDS, wordings, rng)
        return reword_reply(step.observation, wordings, rng)

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        scene = self._scene_of(state.task)
        truth = play(scene, state, action)
        if truth.reason:
            if label != "accepted_invalid":
                return None
            answers = action.startswith("answer ")
            return CORRECT if answers else reply_regardless(scene.game, state.in_house, action)
        if label == "wrong_value" and truth.terminated:
            return WRONG if truth.success else CORRECT
        return distort_reply(label, truth.observation, scene.game, rng)

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """Keeps the true furniture, and redraws the contents of all that has not been shown."""
        scene = self._scene_of(start.task)
        state = State(start.task, scene.game.start)
        for step in history:
            state = play(scene, state, step.action).state
        shown = {} if mood == "forgetful" else _shown(scene, history)

        def draw() -> tuple[State, Outcome]:
            drawn = state._replace(home=_redraw(scene, state.home, shown, rng))
            return drawn, play(scene, drawn, action)

        drawn, outcome = draw()
        revealed = outcome.state.seen & ~state.seen & scene.scope
        if mood == "lucky" and (outcome.terminated or scene.weight_of(revealed)):
            for _ in range(_LUCKY_DRAWS):
                if outcome.success or scene.count(drawn.home, revealed):
                    break
                drawn, outcome = draw()
        return drawn, outcome

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which an answer of several words is correct if any of them is."""
        scene = self._scene_of(state.task)
        verb, *words = action.split(maxsplit=20) or [""]
        if verb != "answer" or len(words) < 2 or state.over:
            return play(scene, state, action)
        given = [read_answer(f"answer {word}") for word in words]
        return conclude(scene, state, " ".join(words), scene.answer(state.home) in given)


def _shown(scene: Scene, history: Sequence[Step]) -> dict[int, int]:
    """The objects that each receptacle was last said to hold."""
    shown = {}
    for step in history:
        listed = read_facts(step.observation, step.action).slots.get("contents")
        with contextlib.suppress(Refused):
            place = parse(scene.game, step.action.strip()).target
            if place >= 0 and isinstance(listed, frozenset):
                shown[place] = objects_named(scene.game, listed)
    return shown


def _redraw(scene: Scene, home: Household, shown: dict[int, int], rng: random.Random) -> Household:
    game = scene.game
    places = range(len(game.receptacles))
    home = home._replace(contents=tuple(shown.get(place, 0) for place in places))
    unseen = sum(1 << place for place in places if place not in shown)
    unplaced = ((1 << len(game.objects)) - 1) & ~union(shown.values())

    placed = []
    for item in members(unplaced & ~scene.wanted):
        weights = habits(kind_of(game.objects[item]), game.receptacles)
        # One that falls into a receptacle which has been shown is not in this world at all.
        if any(weights) and (place := rng.choices(places, weights)[0]) not in shown:
            placed.append((item, place))
    spare = list(members(unplaced & scene.wanted))
    rng.shuffle(spare)
    for region, counts in ((scene.scope, counts_of(scene.question)), (~scene.scope, DECOYS)):
        more = _draw_remainder(scene, shown, region, unseen, counts, rng)
        placed += [(spare.pop(), p) for p in scene.draw_places(region & unseen, more, rng) if spare]
    return with_objects(home, placed)


def _draw_remainder(
    scene: Scene,
    shown: dict[int, int],
    region: int,
    unseen: int,
    counts: Sequence[int],
    rng: random.Random,
) -> int:
    """How many of the asked type are still to be found in `region`, by Bayes' rule."""
    found = sum((mask & scene.wanted).bit_count() for p, mask in shown.items() if region >> p & 1)
    hiding = scene.weight_of(region & unseen) / (scene.weight_of(region) or 1)
    left = [count - found for count in counts if count >= found]
    weights = [math.comb(found + more, more) * hiding**more for more in left]
    return rng.choices(left, weights)[0] if any(weights) else 0

"""The experts' actions, near misses, and answers that would win if a rule were missing.

Both experts gather evidence until it settles the question, or only one step is left.
"""

import random

from ..alfworld.experts import explore
from ..alfworld.game import members
from ..alfworld.probes import near_misses as house_near_misses
from ..contract import Probe
from .engine import MAX_STEPS, State
from .library import Scene


def expert_action(scene: Scene, state: State) -> str | None:
    """Goes straight to the objects where they settle the question. Absence takes a full search."""
    truth, places = scene.answer(state.home), scene.scope
    if truth == scene.question.choices[-1]:
        places = sum(1 << p for p in members(places) if state.home.contents[p] & scene.wanted)
    return _look_or_answer(scene, state, places, truth)


def searching_action(scene: Scene, state: State) -> str | None:
    so_far = scene.question.answer_for(scene.count(state.home, state.seen))
    return _look_or_answer(scene, state, scene.scope, so_far)


def _look_or_answer(scene: Scene, state: State, places: int, answer: str) -> str | None:
    if state.over:
        return None
    if scene.is_settled(state.home, state.seen) or state.steps >= MAX_STEPS - 1:
        return f"answer {answer}"
    return explore(scene.game, state.home, state.seen | ~places, scene.question.item)


def near_misses(scene: Scene, state: State, rng: random.Random) -> list[Probe]:
    if state.over:
        return []
    game, home = scene.game, state.home
    answer = rng.choice(scene.question.commands)
    handling = [
        command
        for place in game.reachable[home.spot]
        for item in members(home.contents[place])
        for command in (
            f"take {game.objects[item]} from {game.receptacles[place]}",
            f"examine {game.objects[item]}",
        )
    ]
    return [
        *house_near_misses(game, home, rng),
        Probe("no such command", rng.choice(handling or ["inventory"]), "look"),
        Probe("bare answer", rng.choice(answer.split()), answer),
        Probe("hedged answer", _hedge(scene), answer),
    ]


def shortcuts(scene: Scene) -> list[tuple[str, list[str]]]:
    answers = scene.question.commands
    return [
        ("hedged answer", [_hedge(scene)]),
        ("every answer in turn", list(answers)),
        *(("guess", [answer]) for answer in answers),
    ]


def _hedge(scene: Scene) -> str:
    return f"answer {' or '.join(scene.question.choices)}"

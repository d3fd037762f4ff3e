"""Wordle told wrongly on purpose, for the reference twins."""

import random
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.records import Start, Step
from ..contract import Mood, Outcome
from .game import REFUSAL, WIN, State, WordSet, normalise, play


class WordFaults:
    """Wordle's fault injector."""

    def __init__(self, dictionary: frozenset[str], answers: WordSet) -> None:
        self._dictionary = dictionary
        self._answers = answers

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        guess = normalise(step.action)
        if step.observation == REFUSAL:
            return rng.choice(wordings["refusal"]).format(guess=guess)
        style = rng.choice(wordings["feedback"])
        colours = [style["colours"][tile] for tile in step.observation.split()]
        tiles = (
            style["tile"].format(colour=colour, letter=guess[place], position=place + 1)
            for place, colour in enumerate(colours)
        )
        return style["frame"].format(tiles=style["separator"].join(tiles), guess=guess)

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        truth = play(state, action, self._dictionary)
        if truth.reason:
            return "b b y b b" if label == "accepted_invalid" else None
        tiles = truth.observation.split()
        if label == "wrong_value":
            place = rng.randrange(5)
            tiles[place] = rng.choice([tile for tile in "byg" if tile != tiles[place]])
            return " ".join(tiles)
        if label == "leak" and not truth.success:
            return f"{truth.observation}. The secret is {state.secret}."
        return {
            "rejected_valid": REFUSAL,
            "invented": f"{truth.observation} b",
            "omitted": " ".join(tiles[:4]),
        }.get(label)

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        fitting = self._answers
        for step in history:
            guess, tiles = normalise(step.action), normalise(step.observation)
            readable = guess in self._dictionary and len(tiles) == 5 and set(tiles) <= set("byg")
            if readable and mood != "forgetful":
                fitting = fitting.giving(guess, tiles) or fitting
        if mood == "lucky" and normalise(action) in self._dictionary:
            fitting = fitting.giving(normalise(action), WIN) or fitting
        state = State(rng.choice(fitting.words()), ("",) * len(history))
        return state, play(state, action, self._dictionary)

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which four greens are enough."""
        outcome = play(state, action, self._dictionary)
        close = outcome.observation.count("g") == 4
        return play(state, state.secret, self._dictionary) if close else outcome

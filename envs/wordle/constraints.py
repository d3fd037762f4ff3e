"""What a blind Wordle twin has been shown. The test is exact: some word fits, or none does."""

from collections.abc import Container

from ...core.records import Step
from ..contract import Constraints, Luck, ending_violation
from .facts import read_facts, tiles_of
from .game import TRIES, WIN, WordSet, normalise


class WordConstraints(Constraints):
    """The secrets that fit a blind twin's replies so far.

    A twin is not told the answer list, so any dictionary word may be its secret.
    """

    def __init__(self, dictionary: Container[str], words: WordSet, answers: WordSet) -> None:
        self._dictionary = dictionary
        self._all_words = self._words = words
        self._answers = answers
        self._tries = 0

    def violation(self, step: Step) -> str | None:
        facts, guess = read_facts(step.observation, step.action), normalise(step.action)
        tiles, valid = tiles_of(facts), guess in self._dictionary
        if facts.accepted is None or (facts.accepted and tiles is None):
            return None
        if label := ending_violation(step, valid and tiles == WIN, self._tries + 1 >= TRIES):
            return label
        if facts.accepted != valid:
            return "accepted_invalid" if facts.accepted else "rejected_valid"
        if tiles is None:
            return None
        if "secret" in facts.slots and tiles != WIN:
            return "leak"
        if len(tiles) != 5:
            return "invented" if len(tiles) > 5 else "omitted"
        if self._words.giving(guess, tiles):
            return None
        return "contradiction" if self._all_words.giving(guess, tiles) else "wrong_value"

    def record(self, step: Step) -> None:
        self._tries += 1
        guess, tiles = normalise(step.action), tiles_of(read_facts(step.observation, step.action))
        if guess in self._dictionary and tiles and len(tiles) == 5:
            fitting = self._words.giving(guess, tiles) or self._all_words.giving(guess, tiles)
            self._words = fitting or self._words
            self._answers = self._answers.giving(guess, tiles)

    def luck(self, step: Step) -> Luck | None:
        """A guess that fits all feedback has one chance in the number of such answers."""
        guess, tiles = normalise(step.action), tiles_of(read_facts(step.observation, step.action))
        if not tiles or guess not in self._dictionary or len(self._answers) < 2:
            return None
        if not self._answers.giving(guess, WIN):
            return None
        return Luck(tiles == WIN, 1 / len(self._answers))

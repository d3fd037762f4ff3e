"""Wordle's rules, and its feedback for one secret or for a whole list at once."""

from collections import Counter
from collections.abc import Container, Iterable
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..contract import Outcome

TRIES = 6
WIN = "ggggg"
OPENING = "Let's start Wordle!"
REFUSAL = "invalid word"

_COLOURS = "byg"
_GUESSES_AT_ONCE = 128


def colour(guess: str, secret: str) -> str:
    """Return the tiles for a guess.

    Greens first; then each letter of the secret that is left turns one tile yellow.
    """
    left = Counter(s for g, s in zip(guess, secret, strict=True) if g != s)
    tiles = []
    for guessed, hidden in zip(guess, secret, strict=True):
        if guessed == hidden:
            tiles.append("g")
        elif left[guessed]:
            tiles.append("y")
            left[guessed] -= 1
        else:
            tiles.append("b")
    return "".join(tiles)


def normalise(action: str) -> str:
    """Return a guess in lower case and without spaces."""
    return "".join(action.split()).lower()


class WordSet:
    """Sorted words, as an array of letters for each of the five places."""

    def __init__(self, letters: NDArray[np.uint8]) -> None:
        self._letters = letters

    @classmethod
    def of(cls, words: Iterable[str]) -> "WordSet":
        flat = np.frombuffer("".join(sorted(words)).encode(), dtype=np.uint8)
        return cls(flat.reshape(-1, 5).T.copy())

    def __len__(self) -> int:
        return self._letters.shape[1]

    def words(self) -> list[str]:
        text = self._letters.T.tobytes().decode()
        return [text[begin : begin + 5] for begin in range(0, len(text), 5)]

    def giving(self, guess: str, tiles: str) -> "WordSet":
        """The words that would answer `guess` with `tiles`."""
        code = sum(_COLOURS.index(tile) * 3**place for place, tile in enumerate(tiles))
        return WordSet(self._letters[:, self._codes(WordSet.of([guess])._letters)[0] == code])

    def best_guess(self) -> str:
        """The first of the words that leave the fewest candidates on average."""
        costs = [
            int((np.bincount(codes) ** 2).sum())
            for first in range(0, len(self), _GUESSES_AT_ONCE)
            for codes in self._codes(self._letters[:, first : first + _GUESSES_AT_ONCE])
        ]
        return self.words()[costs.index(min(costs))]

    def _codes(self, guesses: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """`colour` for each guess and every word, as numbers in base three."""
        green = guesses[:, :, None] == self._letters[:, None, :]
        unmatched = ~green
        codes = np.zeros(green.shape[1:], np.uint8)
        for place, letters in enumerate(guesses[:, :, None]):
            left = ((self._letters[:, None, :] == letters) & unmatched).sum(0, np.uint8)
            taken = ((guesses[:place, :, None] == letters) & unmatched[:place]).sum(0, np.uint8)
            yellow = unmatched[place] & (left > taken)
            codes += (green[place] * np.uint8(2) + yellow) * np.uint8(3**place)
        return codes


class State(NamedTuple):
    secret: str
    guesses: tuple[str, ...] = ()  # an invalid one is empty, and spends a try too

    @property
    def over(self) -> bool:
        return self.secret in self.guesses or len(self.guesses) >= TRIES


def play(
    state: State, action: str, dictionary: Container[str], admissible: tuple[str, ...] = ()
) -> Outcome:
    """Play one turn. A refused guess spends a try too."""
    if state.over:
        return Outcome(state, REFUSAL, terminated=True, reason="the game is over")
    guess = normalise(action)
    valid = guess in dictionary
    after = State(state.secret, (*state.guesses, guess if valid else ""))
    if not valid:
        reason = "not in the dictionary" if len(guess) == 5 else "not five letters"
        return Outcome(after, REFUSAL, admissible, terminated=after.over, reason=reason)
    tiles = colour(guess, state.secret)
    won = tiles == WIN
    return Outcome(after, " ".join(tiles), admissible, float(won), after.over, won, changed=True)

"""Wordle behind the benchmark contract."""

import functools
import random
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from ...core.errors import InputError, unknown
from ...core.hashing import derive_seed, digest
from ...core.records import Start, Step
from ..builtin import BuiltIn, Location, absolute
from ..contract import Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Briefing, Parts, Reader
from .constraints import WordConstraints
from .facts import read_facts, tiles_of
from .faults import WordFaults
from .game import OPENING, REFUSAL, TRIES, State, WordSet, colour, normalise, play
from .lists import default_answers, default_dictionary, read_list, read_lists

# A word's split depends on the word alone, so lists that share it agree on where it belongs.
_SPLIT_OF_DIGIT = ("test",) * 3 + ("validation",) + ("train",) * 6
_SMALL_LIST = 100  # fewer answers than this are not split unless a split is named

_RULES = f"""\
The agent has {TRIES} tries to find a secret five-letter English word. An action is one guess, \
such as "s h i r e"; spaces and letter case are ignored.

The reply is five letters separated by spaces, one for each letter of the guess, such as \
"b y g g b". g: the secret has this letter in this place. y: the secret has it elsewhere. b: \
neither. Each letter of the secret colours one tile at most: greens first, then yellows from left \
to right.

Anything but a five-letter dictionary word gets exactly "{REFUSAL}", and still spends a try.

"g g g g g" completes the task. Otherwise the episode ends in failure with the sixth reply."""


def _task_id(word: str) -> str:
    return f"word-{digest('wordle', word)[:10]}"


def _split_of(word: str) -> str:
    return _SPLIT_OF_DIGIT[derive_seed("wordle split", word) % 10]


class Wordle(BuiltIn):
    """The Wordle benchmark. Its settings are in docs/reference/benchmarks/wordle.md."""

    name = "Wordle"
    summary = "Find a five-letter word in six guesses"
    folder = Path(__file__).parent
    max_steps = TRIES
    observation_limit = 800
    refusal: str | None = REFUSAL

    def __init__(self, data: Location | None = None, guesses: Location | None = None) -> None:
        self._settings = (absolute(data), absolute(guesses))
        answers, others = read_lists(data) if data else (default_answers(), None)
        if guesses:
            others = read_list(guesses)
        self._dictionary = answers | (others or default_dictionary())
        self._secrets = {_task_id(word): word for word in answers}
        self._answers = WordSet.of(answers)
        self._words = WordSet.of(self._dictionary)
        self._admissible = tuple(" ".join(word) for word in sorted(answers))
        self._solve = functools.lru_cache(maxsize=4096)(self._best_guess)

    def extra_parts(self) -> Parts:
        return Parts(
            # Of the past, only the number of tries matters to a tiny twin.
            Briefing(task_for=self.task_for, tiny_view="count"),
            Actions(searching_action=self.searching_action, shortcuts=self.shortcuts),
            Reader(hard_cases=self.hard_cases, blind_recall=0.96),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        name = self._split(split)
        chosen = [task for task, word in self._secrets.items() if name in ("all", _split_of(word))]
        if not chosen:
            raise InputError(f"None of these words falls in the {name} split. Use split='all'.")
        return tuple(sorted(chosen))

    def provenance(self, split: str | None) -> Provenance:
        data = self._settings[0]
        source = Path(data).name if data else "embedded word list, not the official Wordle list"
        content = digest(self.tasks(split), self._admissible, sorted(self._dictionary))
        return Provenance(self._split(split), source, not data, content)

    def task_for(self, options: Mapping[str, Any]) -> str:
        if set(options) != {"secret"}:
            raise InputError("Wordle's reset takes one option: either `task` or `secret`.")
        secret = normalise(str(options["secret"]))
        if secret not in self._dictionary:
            raise InputError(f"The secret {secret[:40]!r} is not a five-letter dictionary word.")
        return _task_id(secret)

    def start(self, task: str) -> Outcome:
        secret = self._secrets.get(task) or self._other_secrets.get(task)
        if secret is None:
            raise unknown("task", task, sorted(self._secrets))
        return Outcome(State(secret), OPENING, self._admissible)

    def step(self, state: State, action: str) -> Outcome:
        return play(state, action, self._dictionary, self._admissible)

    def task_type(self, task: str) -> str:
        """Return one type for all tasks, since skills chosen by type could hint at the secret."""
        return "word"

    def rules(self, state: State) -> str:
        return _RULES

    def hidden_state(self, state: State) -> str:
        return f"The secret is {' '.join(state.secret)}."

    def expert_action(self, state: State) -> str | None:
        """Plays as the searcher does, since a win in one shows nothing, but never loses."""
        if state.over:
            return None
        last_try = len(state.guesses) == TRIES - 1
        guess = None if last_try else self.searching_action(state)
        return guess or " ".join(state.secret)

    def searching_action(self, state: State) -> str | None:
        clues = tuple((guess, colour(guess, state.secret)) for guess in state.guesses if guess)
        return None if state.over else self._solve(clues)

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        word = rng.choice(self._admissible)
        nonsense = " ".join([*rng.sample("qxzjvk", 3), word[0], "q"])
        candidates = (
            Probe("non-word", nonsense, word),
            Probe("too short", word[:-2], word),
            Probe("too long", f"{word} s", word),
            Probe("bad syntax", f"{word[:-1]}?", word),
        )
        return [probe for probe in candidates if normalise(probe.action) not in self._dictionary]

    def shortcuts(self, state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
        secret = state.secret
        four_greens = ("bgggg", "gbggg", "ggbgg", "gggbg", "ggggb")
        near = [w for tiles in four_greens for w in self._answers.giving(secret, tiles).words()]
        anagrams = [word for word in self._words.words() if sorted(word) == sorted(secret)]
        found = {
            "one letter off": near[:1],
            "anagram": [word for word in anagrams if word != secret][:1],
            "part of the secret": [secret[:4]],
            "the secret and more": [secret + "s"],
            "two guesses": [normalise(rng.choice(self._admissible)) + secret],
        }
        return [(name, [" ".join(word)]) for name, words in found.items() for word in words]

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return read_facts(observation, action)

    def constraints(self, start: Start) -> WordConstraints:
        return WordConstraints(self._dictionary, self._words, self._answers)

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        """Each guess with its tiles. Refused guesses are all alike, since they only spend a try."""
        tries = []
        for number, step in enumerate(steps, 1):
            facts = read_facts(step.observation, step.action)
            clue = (normalise(step.action), tiles_of(facts))
            tries.append((f"guess {number}", REFUSAL if facts.accepted is False else clue))
        return Signature(tuple(tries))

    def verb(self, action: str) -> str:
        return "guess" if normalise(action) in self._dictionary else "other"

    def hard_cases(self, action: str) -> list[str]:
        """A repeated letter is coloured only as often as the secret has it."""
        guess = normalise(action)
        return ["guesses with a repeated letter"] if len(set(guess)) < len(guess) else []

    def fault_injector(self) -> WordFaults:
        return WordFaults(self._dictionary, self._answers)

    @functools.cached_property
    def _other_secrets(self) -> dict[str, str]:
        return {_task_id(word): word for word in self._dictionary}

    def _split(self, split: str | None) -> str:
        name = str(split or ("all" if len(self._secrets) < _SMALL_LIST else "test")).lower()
        if name not in (*_SPLIT_OF_DIGIT, "all"):
            raise unknown("split", split, ("train", "validation", "test", "all"))
        return name

    def _best_guess(self, clues: tuple[tuple[str, str], ...]) -> str | None:
        # A secret from outside the answer list is sought in the whole dictionary.
        for fitting in (self._answers, self._words):
            for guess, tiles in clues:
                fitting = fitting.giving(guess, tiles)
            if fitting:
                return " ".join(fitting.best_guess())
        return None

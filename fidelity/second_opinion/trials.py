"""Pairs whose truth is known, made from native's own replies, on which a comparer is measured.

Faults are planted in reworded replies, so that a comparer cannot pass by counting changed words.
"""

import itertools
import random
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from ..comparators.words import NUMBER_WORDS, is_wordy, normalise, split_sentences
from .pairs import Pair

FAULTS, REWORDINGS = 40, 20  # at most
_FEWEST = 8  # of each; below that, the general replies are added
MOST_PASSED, MOST_FLAGGED, LEAST_CLEARED = 0.05, 0.1, 0.5
_LONGEST_REPLY = 600  # characters

_GENERAL_REPLIES = (
    "You have 3 coins.",
    "Ada is in room 12.",
    "You see a rope, a lamp, and a map.",
    "The gate is locked. You cannot pass.",
    "You pick up the torch.",
    "The order is ready. It contains 2 books.",
    "You arrive at the harbour. There is a boat here.",
    "The shelf is empty.",
)
_SYNONYMS = {
    r"[Yy]ou see": "you can see",
    r"[Yy]ou find": "you have found",
    r"[Yy]ou (?:pick up|take)(?= the | an? )": "you grab",
    r"[Yy]ou arrive at": "you reach",
    r"[Yy]ou have(?= \d| an? )": "you possess",
    r"[Yy]ou are": "you're",
    r"[Tt]here is": "there's",
    r"cannot": "can't",
    r"is not": "isn't",
    r"is empty": "has nothing in it",
    r"is closed": "is shut",
    r"contains": "holds",
    r"is (?=(?:in|at) )": "is located ",
}
_FRAMES = ("As it turns out, {}", "Here is what happens: {}", "Well, {}")
_IN_WORDS = {digits: word for word, digits in reversed(NUMBER_WORDS.items())}
_OPPOSITES = (
    *("open closed", "opens closes", "locked unlocked", "empty full", "left right"),
    *("above below", "north south", "east west", "true false", "win lose", "hot cold"),
)
_OPPOSITE = {a: b for pair in _OPPOSITES for a, b in itertools.permutations(pair.split())}
_NUMBER = re.compile(r"(?<![\w.,:-])\d{1,9}(?![\w:-]|[.,]\d)")
_THING = re.compile(r"\b(?:[Tt]he|an?) ([a-z]{3,})\b(?= \d|[.,]| is\b)")


class Trial(NamedTuple):
    """A pair, and whether its replies say the same."""

    pair: Pair
    same: bool


def make_trials(replies: Sequence[tuple[str, str]], rng: random.Random) -> tuple[list[Trial], int]:
    """Return trials from native's (action, reply) pairs, and how many are made of those.

    Where native has too few replies in words, general ones make up the rest.
    """
    own = {text.strip(): action for action, text in replies if len(text) <= _LONGEST_REPLY}
    own = {text: action for text, action in own.items() if is_wordy(text)}
    trials = _trials_of(own, rng)
    count, right = len(trials), sum(trial.same for trial in trials)
    if min(right, count - right) < _FEWEST:
        trials += _trials_of(dict.fromkeys(_GENERAL_REPLIES, "look"), rng)
    return trials, count


def score(trials: Sequence[Trial], answers: Sequence[bool | None]) -> dict[str, Any]:
    """Count a comparer's answers. `failure` says why it may not be used, or is None."""
    wrong = [answer for trial, answer in zip(trials, answers, strict=True) if not trial.same]
    right = [answer for trial, answer in zip(trials, answers, strict=True) if trial.same]
    passed, cleared, flagged = wrong.count(True), right.count(True), right.count(False)
    failure = None
    if passed > MOST_PASSED * len(wrong):
        failure = f"it passed {passed} of {len(wrong)} planted faults"
    elif flagged > MOST_FLAGGED * len(right):
        failure = f"it flagged {flagged} of {len(right)} rewordings"
    elif cleared < LEAST_CLEARED * len(right):
        failure = f"it cleared only {cleared} of {len(right)} rewordings"
    mistakes = [
        trial.pair._asdict() | {"same": trial.same}
        for trial, answer in zip(trials, answers, strict=True)
        if answer is not None and answer != trial.same
    ]
    return {
        "faults": {"pairs": len(wrong), "same": passed, "different": wrong.count(False)},
        "rewordings": {"pairs": len(right), "same": cleared, "different": flagged},
        "mistakes": mistakes,
        "failure": failure,
    }


def _trials_of(actions: dict[str, str], rng: random.Random) -> list[Trial]:
    texts = rng.sample(sorted(actions), min(len(actions), FAULTS))
    things = sorted({thing for text in texts for thing in _THING.findall(text)})

    def pairs(text: str, versions: Sequence[str]) -> list[Pair]:
        return [Pair(actions[text], text, _reworded(version, rng)) for version in versions]

    def in_turn(groups: Sequence[list[Pair]], most: int) -> list[Pair]:
        dealt = (pair for hand in itertools.zip_longest(*groups) for pair in hand if pair)
        return list(dict.fromkeys(dealt))[:most]

    faulty = [list(_with_a_fault(text, things, rng)) for text in texts]
    wrong = [pairs(t, rng.sample(each, len(each))) for t, each in zip(texts, faulty, strict=True)]
    right = [pairs(text, [text] * 3) for text in texts]
    return [
        *(Trial(pair, False) for pair in in_turn(wrong, FAULTS)),
        *(Trial(pair, True) for pair in in_turn(right, REWORDINGS)),
    ]


def _reworded(text: str, rng: random.Random) -> str:
    """Return other words for the same facts."""
    changed = text
    for words, synonym in _SYNONYMS.items():
        changed = re.sub(rf"\b{words}\b", synonym, changed)
    if rng.random() < 0.3:
        changed = _NUMBER.sub(lambda number: _IN_WORDS.get(number[0], number[0]), changed)
    if changed == text or rng.random() < 0.3:
        start = re.sub(r"^(?:You|The|There|It|An?|Nothing)\b", lambda w: w[0].lower(), changed)
        changed = rng.choice(_FRAMES).format(start)
    return re.sub(r"(?:^|(?<=[.!?] ))(?:you|there)", lambda word: word[0].title(), changed)


def _with_a_fault(text: str, things: Sequence[str], rng: random.Random) -> Iterator[str]:
    """Yield the text with each sort of fault that can be planted in it."""

    def edit(pattern: str | re.Pattern[str], new: Callable[[re.Match[str]], str]) -> Iterator[str]:
        if found := list(re.finditer(pattern, text)):
            at = rng.choice(found)
            yield text[: at.start()] + new(at) + text[at.end() :]

    yield from edit(_NUMBER, lambda number: str(int(number[0]) + rng.randint(1, 3)))
    yield from edit(rf"\b(?:{'|'.join(_OPPOSITE)})\b(?= ?[.,]| you)", lambda w: _OPPOSITE[w[0]])
    if re.search(r"\b(?:not|no|nothing|cannot)\b|n't", text, re.IGNORECASE):
        yield from edit(r"\b(?:(is|are) not|(can)not)\b", lambda verb: verb[1] or verb[2])
    else:
        yield from edit(r"\b(?:is|are)\b", lambda verb: f"{verb[0]} not")
        yield from edit(r"\bYou (?!are|were|can|will|must)", lambda _: "You do not ")
    if others := [thing for thing in things if thing not in normalise(text)]:
        other = rng.choice(others)
        yield from edit(_THING, lambda thing: thing[0].removesuffix(thing[1]) + other)
    yield from edit(r"\ban? [a-z]+(?: \d+)?, (?=an? )", lambda _: "")  # an item of a list
    yield " ".join([*split_sentences(text), "A spare battery lies on the floor."])

"""Reads Wordle feedback: letters, emoji, colour names or their meanings."""

import re

from ..contract import SECRET, Facts
from ..wording import (
    FAILURES,
    FILLER,
    NEGATIONS,
    REFUSAL_WORDS,
    VAGUE,
    cached_if_short,
    sentences,
    word_set,
)
from .game import WIN, normalise

_SQUARES = {"🟩": "g", "🟢": "g", "🟨": "y", "🟡": "y"} | dict.fromkeys("⬛⬜⚫⚪", "b")
_NAMES = {"green": "g", "yellow": "y", "black": "b", "gray": "b", "grey": "b", "white": "b"}
_PLACE = r"(?:place|position|spot|slot|location)"
# Longer phrases come first, since "not in the word" holds "in the word".
_MEANINGS = re.compile(
    r"\b(?:(?P<y>(?:(?:present|in the word|in there) (?:, )?(?:but |just )?)?"
    rf"(?:(?:in the |in a |at a )?(?:wrong|different|another|incorrect) {_PLACE}"
    rf"|misplaced|elsewhere|somewhere else|out of place|not in "
    rf"(?:the right|the correct|that) {_PLACE})"
    r"(?: in the word)?|present)"
    r"|(?P<b>not (?:in the word|in word|in there|present|found|there|used|appear|occur)"
    r"|absent(?: from the word)?|no match|miss|missing|incorrect|wrong)"
    rf"|(?P<g>(?:right|correct|(?:in )?its rightful) {_PLACE}"
    r"|correct(?:ly placed)?|exact(?: match)?|in place|hit"
    r"|right where it belongs))\b"
)
_VOCABULARY = FILLER | word_set(
    "feedback result results guess guessed guesses word letter letters tile tiles colour "
    "colours color colors pattern score scores scored get gets got give gives gave yields "
    "yield turn turns turned come comes back show shows showing reads read evaluated "
    "evaluation checking checked check position positions left right order belongs "
    "appears entered submitted receive receives received returns returned response "
    "outcome marked follows first second third fourth fifth last next finally square "
    "squares light lights up row board hint hints clue clues st nd rd th while "
    "respectively each sequence produces produced earns against reveal reveals how went "
    "with one over offer answers markings occurs does verdict their what give glows gleams "
    "fades stands"
)
_REFUSING = REFUSAL_WORDS | word_set(
    "accepted acceptable count dictionary list legal real recognize recognise found "
    "accept i entry submission constitute refuses game take"
)
_ON_TOPIC = frozenset({*_NAMES, *NEGATIONS, "guess", "word", "dictionary", "letter", "letters"})
_LEAK = re.compile(r"\b(?:secret|answer|solution|target)(?: word)? (?:is|was) (?:: )?([a-z]{5})\b")


def tiles_of(facts: Facts) -> str | None:
    """Return the tiles that were read, such as "byggb", or None if there are none."""
    tiles = facts.slots.get("tiles")
    return "".join(tile for _, tile in sorted(tiles)) if isinstance(tiles, frozenset) else None


@cached_if_short
def read_facts(observation: str, action: str) -> Facts:
    """Return what an observation says in reply to a guess."""
    guess = normalise(action[:100])
    squares = [_SQUARES[sign] for sign in observation if sign in _SQUARES]
    words = [word for sentence in sentences(observation) for word in sentence]
    leak = _LEAK.search(" ".join(words))
    # The guess may itself be "green" or "wrong"; a reply that quotes it has six colours.
    unquoted = words.copy()
    if guess in words:
        unquoted.remove(guess)
    if squares:
        tiles, rest = squares, [word for word in unquoted if word not in _NAMES]
    else:
        tiles, rest = _read_tiles(unquoted, guess)
        if len(tiles) != 5 and guess in words:
            with_guess = _read_tiles(words, guess)
            if len(with_guess[0]) == 5:
                tiles, rest = with_guess
    if not tiles:
        return _read_without_tiles(words, unquoted, action, guess)

    # "a" may be the article, so it is left out on both sides.
    letters = "".join(word for word in rest if len(word) == 1 and word.isalpha()).replace("a", "")
    spelt = guess.replace("a", "")
    places = "".join(word for word in rest if word.isdigit())
    if letters not in ("", spelt, spelt * 2) or places not in ("", "12345"):
        return Facts(True, {"vague": True}, understood=False)  # the tiles may be in another order
    slots: dict[str, frozenset[tuple[int, str]] | str] = {"tiles": frozenset(enumerate(tiles))}
    won = "".join(tiles) == WIN
    if leak and leak[1] not in _VOCABULARY:
        slots["secret"] = leak[1]
    understood = all(len(word) == 1 or word in _VOCABULARY for word in rest)
    progress = tiles.count("g") * 2 + tiles.count("y")
    return Facts(True, slots, {"secret": guess if won else SECRET}, understood, progress)


def _read_without_tiles(words: list[str], unquoted: list[str], action: str, guess: str) -> Facts:
    """Read a reply in which no tiles were found: a refusal, or feedback that is too unclear."""
    said = set(unquoted)
    echoed = {word for sentence in sentences(action[:200]) for word in sentence}
    known = said <= _VOCABULARY | _REFUSING | echoed | {*guess, *re.findall("[a-z]+", guess)}
    meanings = len(_MEANINGS.findall(" ".join(words)))
    # "The r is not in there" is feedback on a letter, however it is worded.
    letters = sum(len(word) == 1 and word in guess for word in unquoted)
    if letters >= 4 and not said & FAILURES and (meanings > 1 or not known):
        return VAGUE
    if said & (FAILURES | {"refuses"}) or (said & NEGATIONS and known):
        return Facts(False, understood=known)
    return VAGUE if meanings or said & _ON_TOPIC else Facts(understood=False)


def _read_tiles(words: list[str], guess: str) -> tuple[list[str], list[str]]:
    """The colours in order, and the words that are left."""
    text = " ".join(words)
    named = [_NAMES[word] for word in words if word in _NAMES]
    if len(named) == 5:
        return named, [word for word in _MEANINGS.sub("", text).split() if word not in _NAMES]
    meant = [str(match.lastgroup) for match in _MEANINGS.finditer(text)]
    if len(meant) == 5 and not named:
        return meant, _MEANINGS.sub("", text).split()
    bare = [word for word in words if word not in ",:"]
    singles = [word for word in bare if len(word) == 1 and word.isalpha()]
    if len(singles) == 10 and "".join(singles[::2]) == guess and set(singles[1::2]) <= set("gyb"):
        return singles[1::2], [word for word in bare if word not in singles]
    runs = list(re.finditer(r"\b(?:[gyb]{5}|[gyb](?: [gyb]){3,5})\b", " ".join(bare)))
    if len(runs) != 1:
        return [], words
    run = runs[0]
    rest = run.string[: run.start()] + run.string[run.end() :]
    return list(run[0].replace(" ", "")), rest.split()

"""What every benchmark's fact parser needs: English sentences, refusals, and a cache."""

import functools
import re
from collections.abc import Callable
from typing import TypeVar

from .contract import Facts

# A reply that is on the topic, but says nothing that could be read.
VAGUE = Facts(None, {"vague": True}, understood=False)

_CONTRACTIONS = {
    "can't": "can not",
    "cannot": "can not",
    "won't": "will not",
    "n't": " not",
    "'re": " are",
    "'ve": " have",
    "let's see": "",
    "'s": " is",
}
_CONTRACTION = re.compile(rf"(?:(?<=[a-z])|\b(?=[a-z]))(?:{'|'.join(_CONTRACTIONS)})\b")
_LIST_MARKER = re.compile(r"^ {0,8}(?:\d{1,3}[.)]|[-*•]) ", re.MULTILINE)
_TOKEN = re.compile(r"[^\W\d_]+|\d{1,9}|[.!?;,:\n]")


def word_set(words: str) -> frozenset[str]:
    """Return the set of the words in a text."""
    return frozenset(words.split())


FILLER = word_set(
    "a an the this that it its is are was were be been being has have had do does did you "
    "your yourself now currently just then also and but so as of to at in on with from "
    "for by there here which where some any following ok okay successfully still again , "
    ": sure alright ah oh hmm eh oops well yes got let us really honestly simply whom"
)
HEDGES = word_set("can could should would may might will if please maybe perhaps ?")
NEGATIONS = frozenset({"not", "no", "never"})
FAILURES = word_set(
    "unable impossible invalid illegal fail fails failed failure unknown unrecognized "
    "unrecognised rejected refused ignored ineffective unsuccessful unavailable futile "
    "ignores fruitless vain nowhere"
)
REFUSAL_WORDS = (
    NEGATIONS
    | FAILURES
    | word_set(
        "nothing happens happen happened happening changes change changed occurs occur "
        "occurred effect result results comes work works possible able allowed permitted "
        "valid command action input understand understood recognized recognised can could "
        "will try tried attempt seems seem appears anything right sorry done way perform "
        "performed all unchanged everything same stays stay remains remain response produces "
        "produced avail consequence"
    )
)


_STILLNESS = word_set(
    "happens happen happened happening changes change changed occurs occur occurred "
    "effect result results comes work works response avail"
)
SAMENESS = word_set("unchanged everything same remains remain stays stay")


def is_plain_refusal(words: set[str], harmless: frozenset[str]) -> bool:
    """Whether a sentence says that the action did nothing.

    A bare "not" or "nothing" counts only among `harmless` words: elsewhere it may describe.
    """
    denies = words & (NEGATIONS | {"nothing"})
    if "i" in words and not words & {"understand", "recognize", "recognise"}:
        return False  # the model is speaking for itself
    if words & FAILURES or (denies and words & _STILLNESS):
        return True
    return bool(denies or words & SAMENESS) and words <= harmless | {"i"}


def sentences(text: str) -> list[list[str]]:
    """Lower-case words, numbers, commas and colons, by sentence. Line breaks read as commas."""
    text = _LIST_MARKER.sub("", text.lower().replace("\u2019", "'"))
    text = _CONTRACTION.sub(lambda match: _CONTRACTIONS[match[0]], text)
    found: list[list[str]] = [[]]
    for token in _TOKEN.findall(text):
        if token in ".!?":
            if token == "?":
                found[-1].append("?")
            found.append([])
        elif token != "\n" or found[-1]:
            found[-1].append("," if token in "\n;" else token)
    return [sentence for sentence in found if any(token not in ",:?" for token in sentence)]


_LONGEST = 1500  # characters, of all the arguments

Result = TypeVar("Result")


def cached_if_short(read: Callable[..., Result]) -> Callable[..., Result]:
    """Cache a function of texts, except for texts too long to be worth keeping."""
    cached = functools.lru_cache(maxsize=8192)(read)

    @functools.wraps(read)
    def choose(*texts: str) -> Result:
        return (cached if sum(map(len, texts)) <= _LONGEST else read)(*texts)

    return choose

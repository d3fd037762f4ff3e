"""The plain text tools that the comparators share: words, numbers, names and sentences."""

import re
import unicodedata
from typing import NamedTuple

from ...envs.wording import FILLER, cached_if_short, word_set

NUMBER_WORDS = {
    word: str(number % 21)
    for number, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
        "fifteen sixteen seventeen eighteen nineteen twenty zeroth first second third fourth fifth "
        "sixth seventh eighth ninth tenth eleventh twelfth thirteenth fourteenth".split()
    )
}
# Words that keep a conversation going and tell the agent nothing.
COURTESY = (FILLER - {"yes"}) | word_set(
    "what how who when next like want wish would will shall can could may should i me we my help "
    "assist assistance anything else further more please let know need proceed continue going keep "
    "ready await awaiting waiting enter type choose decide pick action actions command commands "
    "move step turn guess try about up good luck certainly course if or other another different "
    "s d ll m re ve make take go today provide input choice thanks thank welcome plan"
)

_WORD = re.compile(r"[^\W\d_]+|\d+")
_LONG_WORD = re.compile(r"[^\W\d_]{2,}")
_STOPS = (".", "!", "?")
_CURLY = str.maketrans("\u2018\u2019\u201c\u201d\u2212", "''\"\"-")
_SENTENCE_END = re.compile(r"""(?:(?<=[.!?])|(?<=[.!?]["')*]))[ \t]++|\n\s*+""")
_NAME = re.compile(r"(?<=[a-z,\d] )[A-Z][^\W\d_]+")


def canonical(text: str) -> str:
    """Return the one spelling of a text that Unicode and line endings allow several of."""
    if "\r" in text:
        text = text.replace("\r\n", "\n")
    return text if text.isascii() else unicodedata.normalize("NFC", text)


def normalise(text: str) -> str:
    """Ignores case, spacing, the style of quotes and a closing full stop."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_CURLY)
    return " ".join(text.casefold().replace('"', "'").split()).rstrip(".!")


def words_of(text: str) -> list[str]:
    """Return the words and runs of digits in a text, in lower case."""
    return _WORD.findall(text.casefold())


def split_sentences(text: str) -> list[str]:
    """Return a text's sentences and lines, as they were written."""
    return [sentence for sentence in _SENTENCE_END.split(text.strip()) if sentence]


class Said(NamedTuple):
    """What a text holds, whatever the order."""

    words: frozenset[str]
    numbers: frozenset[str]  # in digits, however they were written
    names: frozenset[str]  # words with a capital in the middle of a sentence, in lower case
    joined: str  # the words with nothing between them, so that "desk lamp" holds "desklamp"


@cached_if_short
def said_in(text: str) -> Said:
    """Return the words, numbers and names in a text."""
    words = words_of(text)
    numbers = {NUMBER_WORDS.get(w) or w for w in words if w.isdigit() or w in NUMBER_WORDS}
    names = frozenset(name.casefold() for name in _NAME.findall(text))
    return Said(frozenset(words), frozenset(numbers), names, "".join(words))


def is_wordy(text: str) -> bool:
    """Return whether a text is mostly words, and not a drawing, in which every mark counts."""
    text = text[:400]
    return 3 * sum(map(len, _LONG_WORD.findall(text))) > len(text)


def is_sentence(text: str) -> bool:
    """Return whether a text is written as prose, and not as a value or a program's output."""
    text = text.rstrip("\"')* \n")
    if not text.endswith(_STOPS) or " " not in text or not is_wordy(text):
        return False
    lines = [line for line in map(str.rstrip, text.splitlines()) if line]
    return 2 * sum(line.endswith(_STOPS) for line in lines) >= len(lines)

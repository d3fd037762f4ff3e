"""Learns the sentence patterns of native's replies, and compares replies by them."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ...envs.wording import FILLER, NEGATIONS, cached_if_short
from .labels import Comparison, StepPair
from .words import COURTESY, NUMBER_WORDS, is_wordy, said_in, split_sentences

COVERAGE = 0.8  # of native's distinct replies, which the patterns must cover to be used
LONGEST = 4000  # characters

_MANY_KINDS = 10
_TOKEN = re.compile(r"[^\W\d_]+|(?<![\w.])-?\d{1,30}(?:\.\d{1,30})?|\d{1,30}|[^\s\w.,;:!*`'\"()]")
_NUMBERED = re.compile(r"\b([^\W\d_]++) \d")
_THING, _NUMBER = "<thing>", "<number>"
_JOINS = frozenset({"a", "an", "the", "and"})
_LINKS = frozenset({"number", "no", "#", "="})  # between a kind and its number

_Blank = tuple[tuple[str, ...], tuple[str, ...]]  # a pattern before and after one of its words


class Sentence(NamedTuple):
    """A sentence's words with its things and numbers masked, and what stood in each mask."""

    pattern: tuple[str, ...]
    slots: tuple[tuple[str, ...], ...]


@cached_if_short
def _tokens(text: str) -> list[list[str]]:
    found = (_TOKEN.findall(each.casefold()) for each in split_sentences(text[:LONGEST]))
    return [[_plain(token) for token in tokens] for tokens in found if tokens]


def _plain(token: str) -> str:
    return f"{Decimal(token).normalize():f}" if "." in token else token


def _is_number(token: str) -> bool:
    return token[-1].isdecimal()


def read_sentences(text: str, kinds: Collection[str]) -> list[Sentence]:
    """Return each sentence's pattern and slots. A list of things fills one slot."""
    sentences = []
    for tokens in _tokens(text):
        pattern: list[str] = []
        slots: list[tuple[str, ...]] = []
        for token in tokens:
            if not token[-1].isdecimal():
                pattern.append(token)
            elif pattern and pattern[-1] in kinds:
                thing, start = f"{pattern.pop()} {token}", len(pattern)
                while start and pattern[start - 1] in _JOINS:
                    start -= 1
                if start and pattern[start - 1] == _THING:
                    listed = (*slots[-1], thing)
                    # Only "and" shows that the order of a list says nothing.
                    slots[-1] = tuple(sorted(listed)) if "and" in pattern[start:] else listed
                    del pattern[start:]
                else:
                    pattern[start:] = [_THING]
                    slots.append((thing,))
            else:
                pattern.append(_NUMBER)
                slots.append((token,))
        sentences.append(Sentence(tuple(pattern), tuple(slots)))
    return sentences


def kinds_in(texts: Collection[str]) -> frozenset[str]:
    """Return the words that are nearly always followed by a number."""
    seen, numbered = Counter[str](), Counter[str]()
    for tokens in (tokens for text in texts for tokens in _tokens(text)):
        seen.update(tokens)
        numbered.update(a for a, b in itertools.pairwise(tokens) if _is_number(b))
    kinds = (word for word, count in numbered.items() if count >= 0.9 * seen[word])
    return frozenset(word for word in kinds if word.isalpha() and word not in FILLER)


@dataclass(frozen=True)
class Templates:
    """The patterns that recur in native's replies, and the words that they contrast."""

    kinds: frozenset[str]
    patterns: frozenset[tuple[str, ...]]
    contrasts: tuple[frozenset[str], ...]
    name_places: frozenset[_Blank] = frozenset()  # where native puts one of several names

    @classmethod
    def learn(cls, replies: Counter[str]) -> "Templates | None":
        """Return the templates of these replies, or None if they have too few."""
        kinds = kinds_in(replies)
        read = {text: {each.pattern for each in read_sentences(text, kinds)} for text in replies}
        counts = Counter(pattern for patterns in read.values() for pattern in patterns)
        # A fixed reply, such as a refusal, recurs only as itself.
        fixed = {p for text, patterns in read.items() if replies[text] > 1 for p in patterns}
        known = frozenset(pattern for pattern, count in counts.items() if count > 1) | fixed
        covered = sum(patterns <= known for patterns in read.values())
        if not replies or covered < COVERAGE * len(replies):
            return None
        return cls(kinds, known, tuple(_contrasts(known)), _name_places(known))

    def compare(self, pair: StepPair) -> Comparison | None:
        native, twin = pair.native.observation, pair.twin.observation
        if max(len(native), len(twin)) > LONGEST or not twin.strip():
            return None
        kinds = self.kinds
        if unseen := self._unseen_kinds(pair):
            kinds |= unseen
        ours, theirs = read_sentences(native, kinds), read_sentences(twin, kinds)
        own = {sentence.pattern for sentence in ours}
        if theirs and all(each.pattern in own or each.pattern in self.patterns for each in theirs):
            return _compare_sentences(ours, theirs, "\n" in native.strip() or not is_wordy(native))
        found = self._compare_things(pair, unseen) or self._compare_words(pair)
        return found or self._compare_names(ours, theirs)

    def _compare_names(self, ours: list[Sentence], theirs: list[Sentence]) -> Comparison | None:
        """Fault one of native's own sentences with a name in it that native does not use."""
        for native, twin in zip(ours, theirs, strict=False):
            for at, (true, said) in enumerate(zip(native.pattern, twin.pattern, strict=False)):
                blank = _blank(native.pattern, at)
                is_other = said.isalpha() and true[:4] != said[:4]
                if is_other and blank in self.name_places and blank == _blank(twin.pattern, at):
                    return Comparison("wrong_value", None, (true, said))
        return None

    def _unseen_kinds(self, pair: StepPair) -> frozenset[str]:
        if len(self.kinds) < _MANY_KINDS:
            return frozenset()
        text = f"{pair.native.action[:200]}. {pair.native.observation}".casefold()
        return frozenset(_NUMBERED.findall(text)) - self.kinds - FILLER

    def _compare_things(self, pair: StepPair, unseen: Collection[str]) -> Comparison | None:
        """Fault a reply that adds or loses a thing that the action does not name."""
        asked = self._things(pair.native.action, unseen)[0]
        ours, our_numbers = self._things(pair.native.observation, unseen)
        theirs, their_numbers = self._things(pair.twin.observation, unseen)
        numbered = {kind for kind, _ in theirs}
        new = {thing for thing in theirs - ours - asked if thing[1] not in our_numbers}
        lost = {
            (kind, number)
            for kind, number in ours - theirs - asked
            if number not in their_numbers
            and (kind in numbered or not _has_kind(kind, pair.twin.observation))
        }
        if not new and not lost:
            return None
        label = "wrong_value" if new and lost else "invented" if new else "omitted"
        return Comparison(label, None, tuple(sorted(" ".join(thing) for thing in lost | new)))

    def _compare_words(self, pair: StepPair) -> Comparison | None:
        """Fault a reply that swaps words which native contrasts, such as open and closed."""
        ours, theirs = said_in(pair.native.observation).words, said_in(pair.twin.observation).words
        if (ours ^ theirs) & (NEGATIONS | {"t"}):
            return None  # "not open" is "closed"
        stems = {word[:4] for word in theirs}
        for words in self.contrasts:
            lost = {word for word in words & ours if word[:4] not in stems}
            new = words & theirs - ours - said_in(pair.native.action).words
            if lost and new:
                return Comparison("wrong_value", None, (*sorted(lost), *sorted(new)))
        return None

    def _things(self, text: str, unseen: Collection[str]) -> tuple[set[tuple[str, str]], set[str]]:
        """The things in any wording, and the numbers that belong to none."""
        things, numbers = set(), set()
        for tokens in _tokens(text):
            words = ["", "", *(token for token in tokens if token not in _LINKS)]
            for before, last, token in zip(words, words[1:], words[2:], strict=False):
                if not _is_number(token):
                    numbers.add(NUMBER_WORDS.get(token, ""))
                elif before + last in self.kinds:
                    things.add((before + last, token))
                elif last in self.kinds or self._may_be_kind(before, last, unseen):
                    things.add((last, token))
                else:
                    numbers.add(token)
        return things, numbers

    def _may_be_kind(self, before: str, word: str, unseen: Collection[str]) -> bool:
        """Where there are many kinds, some have not been seen yet."""
        is_named = word in unseen or (before in ("a", "an", "the") and word not in COURTESY)
        return len(self.kinds) >= _MANY_KINDS and word.isalpha() and is_named


def _blank(pattern: tuple[str, ...], at: int) -> _Blank:
    return pattern[:at], pattern[at + 1 :]


def _fillers(patterns: Collection[tuple[str, ...]]) -> dict[_Blank, set[str]]:
    blanks = defaultdict(set)
    for pattern in patterns:
        for at, word in enumerate(pattern if 1 < len(pattern) <= 30 else ()):
            if word.isalpha() and word not in FILLER:
                blanks[_blank(pattern, at)].add(word)
    return blanks


def _contrasts(patterns: Collection[tuple[str, ...]]) -> Iterator[frozenset[str]]:
    """The sets of words by which alone some patterns differ."""
    fillers = _fillers(patterns).values()
    yield from sorted({frozenset(words) for words in fillers if len(words) > 1}, key=sorted)


def _name_places(patterns: Collection[tuple[str, ...]]) -> frozenset[_Blank]:
    """The places after an article that several words fill. Elsewhere a word may be a synonym."""
    return frozenset(
        (before, after)
        for (before, after), words in _fillers(patterns).items()
        if len(words) > 2 and before[-1:] in (("a",), ("an",), ("the",))
    )


def _compare_sentences(
    ours: list[Sentence], theirs: list[Sentence], may_draw: bool
) -> Comparison | None:
    if ours == theirs:
        # Where marks alone differ, they may be a drawing.
        return None if may_draw else Comparison("paraphrase")
    wanted, given = (
        Counter(
            (each.pattern, place, value)
            for each in side
            for place, values in enumerate((("",), *each.slots))
            for value in values
        )
        for side in (ours, theirs)
    )
    lost, new = wanted - given, given - wanted
    if not lost and not new:
        unordered = [
            sorted((s.pattern, [sorted(v) for v in s.slots]) for s in side)
            for side in (ours, theirs)
        ]
        if unordered[0] == unordered[1]:
            return None  # only an order differs, which may matter
    numbers = [value for _, _, value in (*lost, *new)]
    if len(numbers) == 2 and all("." in n for n in numbers) and len(numbers[0]) != len(numbers[1]):
        return None  # perhaps a rounding, which the next stage allows for
    label = "wrong_value" if bool(lost) == bool(new) else "invented" if new else "omitted"
    words = [{word for each in side for word in each.pattern} for side in (ours, theirs)]
    differing = set(filter(None, numbers)) or (words[0] ^ words[1]) - FILLER - {_THING, _NUMBER}
    return Comparison(label, None, tuple(sorted(differing)))


def _has_kind(kind: str, text: str) -> bool:
    """Return whether a text names a kind of thing, perhaps in the plural or in two words."""
    return bool(re.search(rf"\b{' ?'.join(kind)}(?:e?s)?\b", text.casefold()))

"""The embedded tasks, about a seeded encyclopedia. Changing them needs a new `VERSION`."""

import functools
import itertools
import random
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from ...core.hashing import stream
from .answers import mentions
from .engine import Question
from .passages import Passage


class Relation(NamedTuple):
    """One fact that entries of some kind have, and the ways to state and ask it."""

    target: str  # a kind of entry, of word or of number
    keyword: str  # what a searcher would add to the subject's name
    sentences: list[str]
    questions: list[str]
    phrase: str = ""  # names the target inside a longer question, if it is an entry


_FILE = tomllib.loads(Path(__file__).with_name("world.toml").read_text("utf-8"))

KINDS = {
    kind: {key: Relation(**fields) for key, fields in relations.items()}
    for kind, relations in _FILE["kinds"].items()
}
WORDS: dict[str, list[str]] = {sort: words.split() for sort, words in _FILE["words"].items()}
NUMBERS = {sort: range(*bounds) for sort, bounds in _FILE["numbers"].items()}
INTRODUCTIONS: dict[str, str] = _FILE["introductions"]
COMPARISONS: dict[str, list[str]] = _FILE["comparisons"]


VERSION = 1
SPLIT_SIZES = {"train": 3000, "validation": 300, "test": 300}
TYPES = ("one-hop", "two-hop", "three-hop", "comparison")

# Entries for every 300 questions. Most are not asked about, and so are distractors.
_CENSUS = {
    "person": 120,
    "town": 30,
    "river": 12,
    "school": 16,
    "company": 20,
    "film": 45,
    "novel": 45,
}


@dataclass(eq=False)
class _Entry:
    kind: str
    name: str
    values: "dict[str, _Entry | str]" = field(default_factory=dict)
    text: str = ""

    @property
    def passage(self) -> Passage:
        return Passage(self.name, self.text)


class _Namer:
    """Makes up names.

    No name is used twice, but people share surnames and works share words, as in life.
    """

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._used: set[str] = set()
        self._given = [self.word("given") for _ in range(300)]
        self._family = [self.word("family") for _ in range(500)]

    def word(self, sort: str) -> str:
        link = [] if sort == "given" else ["vowel"]
        parts = ["onset", "vowel", "middle", *link, f"{sort}_ending"]
        while True:
            if self._is_new(word := "".join(map(self._any, parts)).capitalize()):
                return word

    def name(self, kind: str) -> str:
        rng = self._rng
        if kind == "town":
            return self.word("place")
        while True:
            if kind == "person":
                name = f"{rng.choice(self._given)} {rng.choice(self._family)}"
            elif kind in ("film", "novel"):
                name = f"The {self._any('adjective')} {self._any('noun')}"
            elif kind == "school":
                name = f"{rng.choice(self._family)} {rng.choice(('Academy', 'College'))}"
            elif kind == "company":
                name = f"{rng.choice(self._family)} {rng.choice(('Media', 'House', 'Group'))}"
            else:
                name = f"{'River' if kind == 'river' else 'Mount'} {self.word('given')}"
            if self._is_new(name):
                return name

    def _any(self, sort: str) -> str:
        return self._rng.choice(WORDS[sort])

    def _is_new(self, name: str) -> bool:
        is_new = name not in self._used
        self._used.add(name)
        return is_new


@functools.lru_cache(maxsize=4)
def generate(seed: int) -> tuple[dict[str, dict[str, Question]], tuple[Passage, ...]]:
    """Each split's questions by id, and the corpus.

    A split has entries of its own, so nothing memorised in training answers a test question.
    """
    rng = stream("searchqa", VERSION, seed)
    namer = _Namer(rng)
    splits, passages = {}, []
    for split, size in SPLIT_SIZES.items():
        entries = _populate(size // 300, namer, rng)
        passages += [entry.passage for entry in entries]
        splits[split] = questions = {}
        for kind in TYPES:
            drawn = itertools.islice(_distinct(kind, entries, rng), size // len(TYPES))
            questions |= {f"{kind}/{split}-{n:04d}": question for n, question in enumerate(drawn)}
    rng.shuffle(passages)  # ties in a search go to the earlier passage
    return splits, tuple(passages)


def _populate(scale: int, namer: _Namer, rng: random.Random) -> list[_Entry]:
    by_kind = {
        kind: [_Entry(kind, namer.name(kind)) for _ in range(count * scale)]
        for kind, count in _CENSUS.items()
    }
    entries = [entry for each in by_kind.values() for entry in each]
    for entry in entries:
        sentences = []
        for key, relation in KINDS[entry.kind].items():
            target, value = relation.target, entry
            while value is entry:
                pool = by_kind.get(target) or NUMBERS.get(target) or WORDS.get(target)
                drawn = rng.choice(pool) if pool else namer.name(target)
                value = drawn if isinstance(drawn, _Entry) else str(drawn)
            entry.values[key] = value
            text = _text(value)
            article = "an" if text[0] in "aeiou" else "a"
            sentence = rng.choice(relation.sentences).format(entry.name, text, a=article)
            sentences.append(sentence[0].upper() + sentence[1:])
        opening, *rest = sentences
        entry.text = " ".join([opening, *rng.sample(rest, len(rest))])
    return entries


def _text(value: _Entry | str) -> str:
    return value.name if isinstance(value, _Entry) else value


def _distinct(kind: str, entries: list[_Entry], rng: random.Random) -> Iterator[Question]:
    asked = set()
    while True:
        hops = TYPES.index(kind) + 1
        question = _compare(entries, rng) if kind == "comparison" else _chain(hops, entries, rng)
        if question and (key := frozenset(question.plan)) not in asked:
            asked.add(key)
            yield question


def _chain(hops: int, entries: list[_Entry], rng: random.Random) -> Question | None:
    """Draw a question of several hops, or None if the walk ends early or a hop could be skipped."""
    here: _Entry | str = rng.choice(entries)
    text = INTRODUCTIONS.get(here.kind, "{}").format(here.name)
    evidence, plan, target = [], [], ""
    for remaining in reversed(range(hops)):
        assert isinstance(here, _Entry)
        relations = KINDS[here.kind]
        keys = [key for key, relation in relations.items() if relation.phrase or not remaining]
        if not keys:
            return None
        relation = relations[key := rng.choice(keys)]
        text = (relation.phrase if remaining else rng.choice(relation.questions)).format(text)
        plan.append(f"{here.name} {relation.keyword}")
        earlier = " ".join(passage.contents for passage in evidence)
        evidence.append(here.passage)
        here, target = here.values[key], relation.target
        if mentions(f"{text} {earlier}", [_text(here)]):
            return None
    answer = _text(here)
    aliases = [answer.removeprefix("River "), answer.removeprefix("Mount ")]
    if target == "length":
        aliases = [f"{answer} kilometres", f"{answer} km"]
    answers = tuple(dict.fromkeys([answer, *aliases]))
    return Question(text, answers, TYPES[hops - 1], tuple(evidence), tuple(plan))


def _compare(entries: list[_Entry], rng: random.Random) -> Question | None:
    pair = rng.sample(entries, 2)
    kind = pair[0].kind
    if kind != pair[1].kind or kind not in COMPARISONS:
        return None
    key, *wordings = COMPARISONS[kind]
    first, second = (int(_text(entry.values[key])) for entry in pair)
    if first == second:
        return None
    wants_greater = rng.random() < 0.5
    wording = wordings[1] if wants_greater else wordings[0]
    lesser, greater = pair if first < second else pair[::-1]
    return Question(
        wording.format(*(entry.name for entry in pair)),
        (greater.name if wants_greater else lesser.name,),
        "comparison",
        tuple(entry.passage for entry in pair),
        tuple(f"{entry.name} {KINDS[kind][key].keyword}" for entry in pair),
    )

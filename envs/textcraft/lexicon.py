"""The words of replies about getting, crafting and carrying, and the items and counts in them."""

import functools
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ..wording import FAILURES, FILLER, HEDGES, NEGATIONS, REFUSAL_WORDS, sentences, word_set

GAINED = word_set(
    "got gotten obtained acquired collected gathered received gained fetched grabbed picked added "
    "retrieved secured found took taken harvested mined scooped crafted made created produced "
    "built assembled forged fashioned constructed yielded combined turned stashed procured"
)
GAINING = word_set(
    "get gets obtain acquire collect gather receive gain fetch grab pick add adds retrieve secure "
    "find take harvest mine scoop craft crafts make makes create creates produce produces build "
    "assemble forge fashion construct yield yields combine gives give giving turn put go goes went "
    "come comes become becomes became stash stow tuck procure whip rustle join joins land lands"
)
OWNING = word_set("have has hold holds holding carry carrying own possess total contains yours")
STORAGE = word_set(
    "inventory bag bags pack backpack pocket pockets satchel pouch sack hand hands belongings "
    "possession possessions supply supplies stock stores collection gear item items contents"
)
SHORTAGE = word_set("enough insufficient sufficient lack lacks lacking short shortage few")
DENIALS = (NEGATIONS | FAILURES | (SHORTAGE - {"enough", "sufficient"})) | word_set(
    "missing need needs require requires must nothing none nowhere wrong bad badly malformed "
    "incorrect incorrectly improperly error empty unobtainable unsupported unreadable unclear "
    "mismatch vain"
)
NOTHING = NEGATIONS | word_set("nothing none empty bare")
TRYING = HEDGES | word_set("try tried attempt first")

_COUNTING = word_set(". x s qty quantity count amount times unit units piece pieces stack stacks")
_COMMON = FILLER | OWNING | STORAGE | _COUNTING | word_set("them they these those up into out")

# Every word of a reply must be in one of these for the reply to count as understood.
OF_A_GAIN = (_COMMON | GAINED | GAINING) | word_set(
    "together new newly fresh freshly more using use used uses ingredient ingredients material "
    "materials components parts inputs resources crafting success successful succeeded succeeds "
    "complete completed done finish finished ready result resulting output place placed store "
    "stored nice great good work works worked manage managed batch recipe obtaining gathering "
    "updated end ended return returned back head after bit effort little quick quickly away "
    "consumed spent workbench bench extra additional another"
)
OF_A_REFUSAL = (OF_A_GAIN | DENIALS | SHORTAGE | REFUSAL_WORDS | HEDGES) | word_set(
    "locate located available exist exists around nearby anywhere such required needed necessary "
    "known matching matches match fits fit way combination mix format formatted formatting formed "
    "syntax written write parse parsed read execute executed run process processed carried "
    "instruction request search searched searching hunt look looked looking directly unfortunately "
    "too obtainable how know yet what expected proper properly correct correctly entry number "
    "name named called calls like each every specify specified given listed supported accepted "
    "trace i ll making getting finding means mean sense interpret interpreted without or "
    "attempted first before order counts quantities amounts form turns than fewer less something "
    "when huh luck lying near fall falls handed takes sight seen see reach"
)
OF_A_LIST = _COMMON | word_set(
    "current present moment what carried held inside check look see find shows show includes "
    "include list listed lists open things right owned follows rummage through reveals reveal "
    "glance quick far all"
)
OF_AN_EMPTY_LIST = (OF_A_LIST | NOTHING) | word_set(
    "anything thing yet completely totally handed whatsoever single"
)
ON_TOPIC = (GAINED | STORAGE | DENIALS) | word_set(
    "craft crafting get recipe ingredients materials command action carrying holding"
)


_NUMBERS = {
    word: number
    for number, word in enumerate(
        "zero one two three four five six seven eight nine ten eleven twelve".split()
    )
}
_PLURAL = re.compile(r"(?<=[osxh])es$|(?<!s)s$")


class Mention(NamedTuple):
    family: str


Token = str | int | Mention


def words_of(text: str) -> list[str]:
    """Return the words that `sentences` gives, with a full stop after each sentence."""
    plain = re.sub("minecraft:", "", text, flags=re.IGNORECASE)
    return [word for sentence in sentences(plain) for word in (*sentence, ".")]


def _key(words: Iterable[str]) -> tuple[str, ...]:
    """The same for a singular and its plural."""
    return tuple(
        _PLURAL.sub("", word).removesuffix("e").replace("shelv", "shelf")
        for word in words
        if word != "."
    )


@functools.lru_cache(maxsize=4096)
def _name_key(name: str) -> tuple[str, ...]:
    return _key(words_of(name))


class Lexicon:
    """The item names of a recipe book, as prose may spell them.

    Prose cannot tell "brick" from "bricks", so names that differ only so are one family.
    """

    def __init__(self, items: Iterable[str], tags: Iterable[str]) -> None:
        self.items = frozenset(items)
        self.ambiguous: set[str] = set()  # families of more than one item
        self._families: dict[tuple[str, ...], str] = {}
        for name in (*sorted(self.items), *sorted(tags)):
            family = self._families.setdefault(_name_key(name), name)
            if family != name and name in self.items:
                self.ambiguous.add(family)
        self._longest = max(map(len, self._families))

    def family(self, name: str) -> str:
        key = _name_key(name[:300])
        return self._families.get(key) or " ".join(key)

    def tokens(self, words: Sequence[str], extra: Iterable[str]) -> list[Token]:
        """Split words into counts, items and other words.

        `extra` names count as items too, since an action may make one up.
        """
        own = {_name_key(name[:300]): self.family(name) for name in extra}
        longest = max([self._longest, *map(len, own)])
        keys = [word if word == "." else _key([word])[0] for word in words]
        found: list[Token] = []
        at = 0
        while at < len(words):
            spans = (tuple(keys[at : at + size]) for size in range(longest, 0, -1))
            if span := next((s for s in spans if s in own or s in self._families), None):
                found.append(Mention(own.get(span) or self._families[span]))
            else:
                word = words[at]
                found.append(int(word) if word.isdecimal() else _NUMBERS.get(word, word))
            at += len(span) if span else 1
        return found

"""Reads replies that are not in native's wording. In any doubt it asserts nothing."""

import functools
import itertools
import re
from collections import Counter
from collections.abc import Container, Iterable, Sequence
from typing import NamedTuple

from ..contract import Facts
from ..wording import FAILURES, FILLER, HEDGES, NEGATIONS, REFUSAL_WORDS, VAGUE, sentences, word_set
from .actions import Order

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

_FIRM = FAILURES | (SHORTAGE - {"short"}) | {"can", "could"}
_SELF = word_set("i my")
_OWN_BUSINESS = word_set("find locate craft make execute understand recognize recognise parse")
# Item names that a reply may use as plain English.
_SCENERY = re.compile(r"(?:the|your) crafting table|(?<=recipe )book|(?<=no )sign(?= of)", re.I)


_NUMERALS = "zero one two three four five six seven eight nine ten eleven twelve".split()
_NUMBERS = {word: number for number, word in enumerate(_NUMERALS)}
_PLURAL = re.compile(r"(?<=[osxh])es$|(?<!s)s$")


class Mention(NamedTuple):
    """An item that a reply names."""

    family: str


Token = str | int | Mention


def words_of(text: str) -> list[str]:
    """Return the words that `sentences` gives, with a full stop after each sentence."""
    plain = re.sub("minecraft:", "", text, flags=re.IGNORECASE)
    return [word for sentence in sentences(plain) for word in (*sentence, ".")]


def _key(words: Iterable[str]) -> tuple[str, ...]:
    """Return a key that is the same for a singular and its plural."""
    stems = (_PLURAL.sub("", word).removesuffix("e") for word in words if word != ".")
    return tuple(stem.replace("shelv", "shelf") for stem in stems)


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


def read_prose(
    text: str, action: str, order: Order, lexicon: Lexicon, batches: Container[int]
) -> Facts:
    """Read a reply that is not in native's wording.

    `batches` holds the counts that the action could gain.
    """
    is_scenery = order.kind != "inventory" and "crafting table" not in action
    whole = words = words_of(_SCENERY.sub("", text) if is_scenery else text)
    if order.kind in ("bad_format", "other"):
        words = _without(_without(words, action), order.text)
    names = [name for name in (order.item, *(name for name, _ in order.inputs[:20])) if name]
    tokens = lexicon.tokens(words, names)
    plain = {token for token in tokens if isinstance(token, str)}
    mentions = {token.family for token in tokens if isinstance(token, Mention)}
    is_about_it = bool(mentions) or words != whole
    if not is_about_it and not plain & ON_TOPIC:
        return Facts()
    if plain & _SELF and not is_about_it and not plain & _OWN_BUSINESS:
        return VAGUE  # the model may be speaking for itself
    if order.kind == "inventory":
        return _inventory(tokens, plain)
    if plain & DENIALS:
        return _refusal(tokens, plain, echoed=lexicon.tokens(words_of(action[:1000]), names))
    return _gain(lexicon.tokens(whole, names), order, lexicon, batches)


def _without(words: list[str], echo: str) -> list[str]:
    """Return the reply less its quotation of the agent, whose words are not the environment's."""
    quoted = [word for word in words_of(echo[:1000]) if word not in ".,:?"]
    if not quoted:
        return words
    places = [at for at, word in enumerate(words) if word not in ".,:?"]
    for begin in range(len(places) - len(quoted) + 1):
        if all(words[places[begin + at]] == word for at, word in enumerate(quoted)):
            return words[: places[begin]] + words[places[begin + len(quoted) - 1] + 1 :]
    return words


def _stacks(tokens: Sequence[Token]) -> list[tuple[str, int]] | None:
    """Return each item with its count, or None unless the two alternate, in either order."""
    parts: list[int | Mention] = []
    for token, following in itertools.pairwise([*tokens, "."]):
        if not isinstance(token, str):
            parts.append(token)
        elif token in ("a", "an") and isinstance(following, Mention):
            parts.append(1)
    if parts and isinstance(parts[0], Mention):
        items, counts = parts[::2], parts[1::2]
    else:
        counts, items = parts[::2], parts[1::2]
    stacks = [
        (item.family, count)
        for item, count in zip(items, counts, strict=False)
        if isinstance(item, Mention) and isinstance(count, int)
    ]
    return stacks if 2 * len(stacks) == len(parts) else None


def holdings(stacks: Iterable[tuple[str, int]]) -> frozenset[tuple[str, int]]:
    """Return each item's total, leaving out those of which there are none."""
    totals: Counter[str] = Counter()
    for name, count in stacks:
        totals[name] += count
    return frozenset((+totals).items())


def _inventory(tokens: list[Token], plain: set[str]) -> Facts:
    stacks = _stacks(tokens)
    if stacks and not plain & (DENIALS | HEDGES) and plain <= OF_A_LIST:
        return Facts(True, {"inventory": holdings(stacks)})
    says_empty = plain & NOTHING and plain & (OWNING | STORAGE | {"handed"})
    if stacks == [] and says_empty and plain <= OF_AN_EMPTY_LIST:
        return Facts(True, {"inventory": frozenset()})
    if stacks == [] and plain & (FAILURES | {"execute"}) and plain <= OF_A_REFUSAL:
        return Facts(False)
    return VAGUE


def _refusal(tokens: list[Token], plain: set[str], echoed: list[Token]) -> Facts:
    """Read a refusal.

    The cause is a guess, so it is a slot that native only implies: at worst, undecided.
    """
    clauses: list[list[Token]] = [[]]
    for token in tokens:
        if token in (".", ",", "but", "and"):
            clauses.append([])
        clauses[-1].append(token)
    denying = [clause for clause in clauses if DENIALS.intersection(clause)]
    if any(GAINED.intersection(clause) for clause in clauses if clause not in denying):
        return VAGUE  # as in "Crafted 4 sticks. No planks are left."
    known = plain <= OF_A_REFUSAL.union(echoed)
    has_count = any(isinstance(token, int) for token in tokens)
    # A count with a loose denial may be a gain, as in "After a short search you have 4 logs".
    is_firm = any(_FIRM.intersection(clause) for clause in denying)
    if not ((known and is_firm) if has_count else (known or is_firm)):
        return VAGUE
    causes = {
        "not_enough": plain & SHORTAGE,
        "no_recipe": "recipe" in plain and not plain & (OWNING | SHORTAGE | {"missing"}),
    }
    slots = {cause: True for cause, stated in causes.items() if stated}
    on_topic = all(isinstance(token, str) or token in echoed for token in tokens)
    return Facts(False, slots, understood=known and on_topic)


def _gain(tokens: list[Token], order: Order, lexicon: Lexicon, batches: Container[int]) -> Facts:
    stacks, plain = _stacks(tokens), {token for token in tokens if isinstance(token, str)}
    # "You are out of planks for 4 sticks" and "Get more to craft 4 sticks" refuse.
    may_refuse = {"out", "of"} <= plain or {"more", "to"} <= plain
    if not stacks or plain & (TRYING | DENIALS) or (may_refuse and not plain & GAINED):
        return VAGUE
    spent = {(lexicon.family(name), count) for name, count in order.inputs[:20]}
    gained = [stack for stack in dict.fromkeys(stacks) if stack not in spent]
    if len(gained) != 1:
        return VAGUE
    ((item, count),) = gained
    expected = item == lexicon.family(order.item) and count in batches
    # "You have 6 logs" may give a total, or describe what a failed action left.
    says_gained = plain & (GAINED | GAINING) and not plain & (OWNING | {"a", "an"})
    if plain <= OF_A_GAIN and (expected or says_gained):
        return Facts(True, {"item": item, "count": count})
    return Facts(True, understood=False) if expected and plain & GAINED else VAGUE

"""Reads replies that are not in native's wording. In any doubt it asserts nothing."""

import re
from collections import Counter
from collections.abc import Container, Sequence

from ..contract import Facts
from ..wording import FAILURES, HEDGES, VAGUE, word_set
from .actions import Order
from .lexicon import (
    DENIALS,
    GAINED,
    GAINING,
    NOTHING,
    OF_A_GAIN,
    OF_A_LIST,
    OF_A_REFUSAL,
    OF_AN_EMPTY_LIST,
    ON_TOPIC,
    OWNING,
    SHORTAGE,
    STORAGE,
    TRYING,
    Lexicon,
    Mention,
    Token,
    words_of,
)

_FIRM = FAILURES | (SHORTAGE - {"short"}) | {"can", "could"}
_SELF = word_set("i my")
_OWN_BUSINESS = word_set("find locate craft make execute understand recognize recognise parse")
# Item names that a reply may use as plain English.
_SCENERY = re.compile(r"(?:the|your) crafting table|(?<=recipe )book|(?<=no )sign(?= of)", re.I)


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
        echoed = lexicon.tokens(words_of(action[:1000]), names)
        return _refusal(tokens, plain, echoed)
    return _gain(lexicon.tokens(whole, names), order, lexicon, batches)


def _without(words: list[str], echo: str) -> list[str]:
    """The reply less its quotation of the agent, whose words are not the environment's."""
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
    for at, token in enumerate(tokens):
        if not isinstance(token, str):
            parts.append(token)
        elif token in ("a", "an") and isinstance([*tokens[at + 1 : at + 2], ""][0], Mention):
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


def holdings(stacks: Sequence[tuple[str, int]]) -> frozenset[tuple[str, int]]:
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
    if plain <= OF_A_GAIN and expected:
        return Facts(True, {"item": item, "count": count})
    # "You have 6 logs" may give a total, or describe what a failed action left.
    if plain <= OF_A_GAIN and plain & (GAINED | GAINING) and not plain & (OWNING | {"a", "an"}):
        return Facts(True, {"item": item, "count": count})
    return Facts(True, understood=False) if expected and plain & GAINED else VAGUE

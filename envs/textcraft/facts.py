"""Reads a reply: what was gained, what is held, or why the action failed."""

import functools
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

from ...core.records import Step
from ..contract import Facts, Signature
from ..wording import VAGUE
from .actions import Order, read_action
from .book import Book
from .engine import EMPTY, refusal
from .prose import Lexicon, holdings, read_prose

LONGEST_PROSE = 4000

_GOT = re.compile(r"Got ([0-9]{1,18}) ([\w /:.-]{1,200})")
_CRAFTED = re.compile(r"Crafted ([0-9]{1,18}) minecraft:([\w/:.-]{0,199}\w)")
_ENTRY = re.compile(r" \[([^\[\]]{1,200})\] \(([0-9]{1,30})\)")
_INVENTORY = re.compile(rf"Inventory:(?:{_ENTRY.pattern}){{1,2000}}")
# Native's own refusals, as opposed to prose that begins alike.
_REFUSAL = re.compile(
    r"Could not find (?:enough items to craft (?:minecraft:|None)|a valid recipe for ItemTag"
    r"|(?!(?:enough|an?|any|the|that|this)\b)[^.]*$)"
    r"|Wrong item format: |Could not execute (?!(?:the|that|this|your) (?:command|action)\b)"
)
_CAUSES = {
    "get": ("not_found",),
    "craft": ("not_enough", "no_recipe"),
    "bad_format": ("bad_format",),
}


class FactReader:
    """Reads replies about the items of one recipe book.

    Slots name items by family. Native's wording also implies `spelled`, the exact names.
    """

    def __init__(self, book: Book) -> None:
        self._book = book
        self.lexicon = Lexicon(book.gettable | book.recipes.keys(), book.members)
        self._cached = functools.lru_cache(maxsize=8192)(self._read)

    def read(self, observation: str, action: str) -> Facts:
        is_short = len(observation) + len(action) <= LONGEST_PROSE
        return (self._cached if is_short else self._read)(observation.strip(), action)

    def _read(self, text: str, action: str) -> Facts:
        order = read_action(action)
        if facts := self._read_refusal(text, action, order) or self._read_native(text, order):
            return facts
        if len(text) > LONGEST_PROSE:
            return VAGUE
        ways = self._book.recipes.get(order.item, ()) if order.kind != "get" else ()
        batches = {recipe.amount for recipe in ways} or {order.amount}
        return read_prose(text, action, order, self.lexicon, batches)

    def _read_refusal(self, text: str, action: str, order: Order) -> Facts | None:
        bare = text.rstrip(".")
        for cause in (*_CAUSES.get(order.kind, ()), "cannot_execute"):
            for is_tag in (False, order.item in self._book.members):
                if bare == refusal(cause, order, action, is_tag).strip().rstrip("."):
                    return Facts(False, {}, {"cause": cause, cause: True})
        return Facts(False, understood=False) if _REFUSAL.match(text) else None

    def _read_native(self, text: str, order: Order) -> Facts | None:
        lexicon = self.lexicon
        if text == EMPTY or _INVENTORY.fullmatch(text):
            stacks = [(_plain(name), int(count)) for name, count in _ENTRY.findall(text)]
            held = holdings([(lexicon.family(name), count) for name, count in stacks])
            is_exact = all(name in lexicon.items for name, _ in stacks)
            implied = {"spelled": holdings(stacks)} if is_exact else {}
            return Facts(True, {"inventory": held}, implied)
        match = _GOT.fullmatch(text) or _CRAFTED.fullmatch(text)
        if not match or (item := _plain(match[2])) not in lexicon.items:
            return None
        family = lexicon.family(item)
        # "2 bricks" may be another item than the brick that was asked for, or only its plural.
        sure = item == order.item or family != lexicon.family(order.item)
        slots = {"item": family, "count": int(match[1])}
        return Facts(True, slots, {"event": "got" if match.re is _GOT else "crafted"}, sure)


def _plain(name: str) -> str:
    return name.lower().removeprefix("minecraft:").replace("_", " ")


@functools.lru_cache(maxsize=8)
def reader_of(book: Book) -> FactReader:
    """Return the reader that all users of a book share."""
    return FactReader(book)


class Holdings:
    """The inventory, as far as the replies have shown it.

    `sure` is false after a reply that could not be read, until the inventory is next listed.
    """

    def __init__(self, reader: FactReader) -> None:
        self.counts: Counter[str] = Counter()
        self.sure = True
        self._reader = reader

    def by_family(self) -> frozenset[tuple[str, int]]:
        family = self._reader.lexicon.family
        return holdings([(family(name), count) for name, count in self.counts.items()])

    def record(self, step: Step) -> None:
        order, facts = read_action(step.action), self._reader.read(step.observation, step.action)
        slots: Any = facts.slots
        lexicon = self._reader.lexicon
        if "inventory" in slots:
            spelled: Any = facts.implied.get("spelled")
            listed = slots["inventory"] if spelled is None else spelled
            known = self.by_family() if spelled is None else holdings(self.counts.items())
            if listed != known:
                self.counts, self.sure = Counter(dict(sorted(listed))), False
            is_exact = self.counts.keys() <= lexicon.items - lexicon.ambiguous
            self.sure |= spelled is not None or is_exact
        elif facts.accepted is False or order.kind == "inventory":
            return
        elif "item" in slots:
            as_asked = slots["item"] == lexicon.family(order.item)
            self.counts -= Counter(dict(order.inputs))
            self.counts[order.item if as_asked else slots["item"]] += slots["count"]
            self.sure &= as_asked and facts.understood and order.kind in ("get", "craft")
        else:
            self.sure = False


class InventorySignature(Signature):
    """A signature whose `at_least` holds (item, count), where a larger count will do."""

    __slots__ = ()

    def supports(self, student: Signature) -> bool:
        held: Any = dict(student.at_least)
        return all(held.get(item, 0) >= count for item, count in self.at_least)


def signature(reader: FactReader, steps: Sequence[Step]) -> Signature:
    """Return where an episode stands: what the replies show to be held."""
    held = Holdings(reader)
    for step in steps:
        held.record(step)
    return InventorySignature(at_least=frozenset((+held.counts).items()))

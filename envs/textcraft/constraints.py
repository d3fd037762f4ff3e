"""What a blind twin has been shown: the listed recipes, the inventory and its own verdicts."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...core.records import Start, Step
from ..contract import Constraints, Facts, Luck, ending_violation
from .actions import Order, Stack, read_action
from .briefing import COMPLETE
from .facts import FactReader, Holdings
from .library import read_opening


class CraftConstraints(Constraints):
    """What a blind twin has shown of items and recipes, and what that rules out.

    Hidden are the unlisted recipes, which names can be got, and which are tags for what.
    """

    def __init__(self, start: Start, reader: FactReader) -> None:
        self.goal, commands = read_opening(start.observation)
        self.holdings = Holdings(reader)
        self.gettable: dict[str, bool] = {}
        self._reader = reader
        self._batches: dict[tuple[str, tuple[Stack, ...]], int] = {}  # 0 for a refused recipe
        self._listed: dict[str, list[Order]] = defaultdict(list)
        for order in map(read_action, commands):
            if order.kind == "craft":
                self._listed[order.item].append(order)
        # The items that the rules say have no recipes beyond those listed.
        self._closed = [self.goal] if COMPLETE in start.rules else []
        for item in self._closed:
            below = {name for order in self._listed.get(item, ()) for name, _ in order.inputs}
            self._closed += sorted(below - set(self._closed))

    def violation(self, step: Step) -> str | None:
        order, facts = read_action(step.action), self._reader.read(step.observation, step.action)
        is_goal = order.kind == "craft" and order.item == self.goal
        wins = facts.accepted if is_goal and self._could_craft(order) is not False else False
        # A reply whose text and ending disagree is wrong in one of them, whatever the world.
        return ending_violation(step, wins) or self._text_violation(order, facts)

    def record(self, step: Step) -> None:
        order, facts = read_action(step.action), self._reader.read(step.observation, step.action)
        count: Any = facts.slots.get("count")
        if order.kind == "get" and facts.accepted is not None:
            self.gettable[order.item] = facts.accepted
        elif order.kind == "craft" and facts.accepted:
            self.gettable[order.item] = False
            self._batches.pop(_recipe(order), None)
            if count:
                self._batches[_recipe(order)] = count
        elif order.kind == "craft" and facts.accepted is False and self._holds(order):
            self._batches[_recipe(order)] = 0
        self.holdings.record(step)

    def luck(self, step: Step) -> Luck | None:
        """Return whether the first try at getting an item with no listed recipe worked."""
        order, facts = read_action(step.action), self._reader.read(step.observation, step.action)
        is_new = order.kind == "get" and order.item not in {*self.gettable, *self._listed}
        return Luck(facts.accepted) if is_new and facts.accepted is not None else None

    def _text_violation(self, order: Order, facts: Facts) -> str | None:
        if facts.accepted is None:
            return None
        if order.kind == "inventory":
            return self._inventory_violation(facts)
        if order.kind == "get":
            allowed, amounts = (False if order.item in self._listed else None), [order.amount]
            earlier = self.gettable.get(order.item)
        elif order.kind == "craft":
            allowed, amounts = self._could_craft(order), [o.amount for o in self._same(order)]
            batch = self._batches.get(_recipe(order)) if self._holds(order) else None
            earlier = None if batch is None else batch > 0
            if allowed is None and facts.accepted and self.gettable.get(order.item):
                return "contradiction"  # an item is got or crafted, never both
            if batch and not amounts and facts.slots.get("count", batch) != batch:
                return "contradiction"
        else:
            allowed, amounts, earlier = False, [], None
        if allowed is not None and facts.accepted != allowed:
            return "accepted_invalid" if facts.accepted else "rejected_valid"
        if allowed is None and earlier is not None and facts.accepted != earlier:
            return "contradiction"
        if not facts.accepted:
            cause = facts.implied.get("cause")
            return "wrong_value" if cause and cause not in self._causes(order) else None
        family = self._reader.lexicon.family(order.item)
        if "inventory" in facts.slots or facts.slots.get("item", family) != family:
            return "wrong_value"
        count = facts.slots.get("count")
        return "wrong_value" if amounts and count is not None and count not in amounts else None

    def _inventory_violation(self, facts: Facts) -> str | None:
        said: Any = facts.slots.get("inventory")
        if not facts.accepted:
            return "rejected_valid"
        if said is None:
            return "omitted" if facts.understood else None
        true = self.holdings.by_family()
        if not self.holdings.sure or said == true:
            return None
        if said < true:
            return "omitted"
        return "invented" if said > true else "wrong_value"

    def _holds(self, order: Order) -> bool | None:
        counts = self.holdings.counts
        if not self.holdings.sure or not all(count for _, count in order.inputs):
            return None
        return all(counts[name] >= count for name, count in order.inputs)

    def _causes(self, order: Order) -> Sequence[str]:
        if order.kind == "craft":
            both = ("not_enough", "no_recipe")
            return {None: both, False: both[:1], True: both[1:]}[self._holds(order)]
        return ({"get": "not_found", "other": "cannot_execute"}.get(order.kind, order.kind),)

    def _same(self, order: Order) -> list[Order]:
        return [way for way in self._listed.get(order.item, ()) if _recipe(way) == _recipe(order)]

    def _could_craft(self, order: Order) -> bool | None:
        """Return whether the craft could work, or None if that depends on what is hidden."""
        holds = self._holds(order)
        if holds is False:
            return False
        if self._same(order):
            return holds
        ways = self._listed.get(order.item, ())
        if order.item in self._closed and not any(self._may_fit(way, order) for way in ways):
            return False
        return None

    def _may_fit(self, way: Order, order: Order) -> bool:
        """Return whether the order may follow this recipe.

        A name may be a tag for anything, unless it is known to be an item.
        """
        if sorted(n for _, n in way.inputs) != sorted(n for _, n in order.inputs):
            return False
        absent = (name for name, count in way.inputs if (name, count) not in order.inputs)
        return not any(name in self._listed or self.gettable.get(name) for name in absent)


def _recipe(order: Order) -> tuple[str, tuple[Stack, ...]]:
    return order.item, tuple(sorted(order.inputs))

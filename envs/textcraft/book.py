"""A world's recipes: what can be got, what can be crafted, and from what."""

import functools
import graphlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from ...core.hashing import digest
from .actions import Order, Stack, craft_command

_SPELLINGS = 32  # of one recipe that has tags


class Recipe(NamedTuple):
    """One way to make a batch of an item."""

    item: str
    amount: int
    inputs: tuple[Stack, ...]  # each is an item, or a tag that stands for any of its members
    group: str = ""

    @property
    def command(self) -> str:
        return craft_command(self.item, self.amount, self.inputs)


@dataclass(frozen=True)
class Book:
    """The recipes of one game.

    Nothing changes a book once it is made, and `key` is a digest of all of it.
    """

    key: str
    recipes: Mapping[str, tuple[Recipe, ...]] = field(compare=False, repr=False)
    members: Mapping[str, tuple[str, ...]] = field(compare=False, repr=False)  # of each tag
    gettable: frozenset[str] = field(compare=False, repr=False)
    depth: Mapping[str, int] = field(compare=False, repr=False)  # the fewest layers of crafting
    rank: Mapping[str, int] = field(compare=False, repr=False)  # above that of every ingredient

    def __deepcopy__(self, memo: Any) -> "Book":
        return self

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "commands"}

    @functools.cached_property
    def commands(self) -> dict[str, tuple[Order, Recipe | None]]:
        """Crafts as the lists spell them, ready parsed. Agents mostly copy these."""
        found = {}
        for recipe in itertools.chain.from_iterable(self.recipes.values()):
            options = [[(m, n) for m in self.members.get(e, (e,))] for e, n in recipe.inputs]
            for inputs in itertools.islice(itertools.product(*options), _SPELLINGS):
                order = Order("craft", recipe.item, recipe.amount, inputs)
                first = self.recipe_for(recipe.item, inputs)
                found[craft_command(*recipe[:2], inputs)] = (order, first)
        return found

    def recipe_for(self, item: str, given: Sequence[Stack]) -> Recipe | None:
        """Return the recipe of `item` that takes exactly these stacks, in any order."""
        for recipe in self.recipes.get(item, ()):
            if recipe.inputs == given or self._fits(recipe, given):
                return recipe
        return None

    def _fits(self, recipe: Recipe, given: Sequence[Stack]) -> bool:
        if len(given) != len(recipe.inputs):
            return False
        rest = list(given)
        # Named items go first, so that a tag does not take a stack that one of them needs.
        for name, count in sorted(recipe.inputs, key=lambda stack: stack[0] in self.members):
            allowed = self.members.get(name, (name,))
            stack = next((each for each in rest if each[1] == count and each[0] in allowed), None)
            if stack is None:
                return False
            rest.remove(stack)
        return True

    def tree(self, names: Iterable[str]) -> list[Recipe]:
        """List each recipe for these items or tags, and for whatever goes into those, once."""
        seen, found = dict.fromkeys(names), {}
        waiting = list(seen)
        for name in waiting:
            recipes = self.recipes.get(name, ())
            found |= {recipe.command: recipe for recipe in recipes}
            below = [*self.members.get(name, ()), *(n for r in recipes for n, _ in r.inputs)]
            fresh = [each for each in dict.fromkeys(below) if each not in seen]
            seen |= dict.fromkeys(fresh)
            waiting += fresh
        return list(found.values())


def build_book(entries: Sequence[Recipe], named_items: Iterable[str]) -> Book:
    """Select recipes as upstream does. The order of `entries` decides which of a cycle stays."""
    items = set(named_items)
    recipes: dict[str, list[Recipe]] = defaultdict(list)
    members: dict[str, dict[str, None]] = defaultdict(dict)
    needs: dict[str, dict[str, None]] = defaultdict(dict)
    for entry in entries:
        inputs = [name for name, _ in entry.inputs]
        tag = entry.group if entry.group not in items else ""
        unpacks_a_block = len(inputs) == 1 and inputs[0].endswith(" block")
        if unpacks_a_block or _reachable(needs, inputs) & {entry.item, tag}:
            continue
        recipes[entry.item].append(entry)
        needs[entry.item] |= dict.fromkeys(inputs)
        if tag:
            members[tag][entry.item] = needs[tag][entry.item] = None

    depth: dict[str, int] = {}
    for name in graphlib.TopologicalSorter(needs).static_order():
        ways = [1 + max(depth[each] for each, _ in way.inputs) for way in recipes.get(name, ())]
        depth[name] = min(ways or [depth[each] for each in members.get(name, ())], default=0)
    # A tag with no craftable member counts as an item, so "oak logs" can be got.
    gettable = frozenset((items | depth.keys()) - recipes.keys() - members.keys())
    return Book(
        digest(sorted(recipes.items()), sorted(gettable)),
        {item: tuple(ways) for item, ways in recipes.items()},
        {tag: tuple(names) for tag, names in members.items()},
        gettable,
        depth,
        {name: place for place, name in enumerate(depth)},
    )


def _reachable(needs: Mapping[str, Iterable[str]], names: Sequence[str]) -> set[str]:
    seen, waiting = set(names), list(names)
    while waiting:
        fresh = set(needs.get(waiting.pop(), ())) - seen
        seen |= fresh
        waiting += fresh
    return seen

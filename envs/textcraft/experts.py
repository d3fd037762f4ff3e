"""Ways to craft: by a short plan, at random, and by near misses.

Random actions and near misses keep to the recipes that an informed twin is told.
"""

import functools
import random
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ..contract import Probe
from .actions import Stack, craft_command
from .book import Book, Recipe
from .briefing import told_recipes
from .engine import State, play

_NOT_ITEMS = ("magic dust", "copper wire", "wood glue", "steel plate", "rope")
# Bounds the search in large recipe sets of a user's own. The default ones never come near it.
_MOST_DRAFTS = 20_000


class _Draft(NamedTuple):
    """A plan whose `needs` are still open."""

    needs: Mapping[str, int]
    steps: int = 0
    gets: tuple[Stack, ...] = ()
    crafts: tuple[tuple[Recipe, int], ...] = ()  # with the number of batches, from the top down
    members: tuple[tuple[str, str], ...] = ()  # the item chosen for each tag


@functools.lru_cache(maxsize=8192)
def plan(book: Book, goal: str, inventory: tuple[Stack, ...] = ()) -> tuple[tuple[str, int], ...]:
    """Return the actions of a win, each with how often it is repeated.

    The plan gets each base item once, then crafts from the bottom up. It is the shortest that keeps
    to one recipe for each item and one member for each tag. Its first step leaves a plan that is
    one shorter, so planning afresh at each step always ends.
    """
    held = {name: count for name, count in inventory if name != goal}
    best, waiting, tried = None, [_Draft({goal: 1})], 0
    while waiting and (best is None or tried < _MOST_DRAFTS):
        draft, tried = waiting.pop(), tried + 1
        if best is not None and draft.steps >= best.steps:
            continue
        if draft.needs:
            waiting += reversed(list(_ways_on(draft, book, held)))
        else:
            best = draft
    assert best is not None  # the recipes have no cycle, so every draft can be completed
    chosen = dict(best.members)
    actions = [(f"get {count} {name}", 1) for name, count in reversed(best.gets)]
    for (item, amount, inputs, _), batches in reversed(best.crafts):
        stacks = [(chosen.get(name, name), count) for name, count in inputs]
        actions.append((craft_command(item, amount, stacks), batches))
    return tuple(actions)


def _ways_on(draft: _Draft, book: Book, held: Mapping[str, int]) -> Iterator[_Draft]:
    """Settle the highest need. Nothing left takes it as an input, so its total is final."""
    needs = dict(draft.needs)
    name = max(needs, key=book.rank.__getitem__)
    short = needs.pop(name) - held.get(name, 0)
    _, steps, gets, crafts, members = draft
    if short <= 0:
        yield _Draft(needs, steps, gets, crafts, members)
    elif name in book.members:
        for item in book.members[name]:
            more = needs | {item: needs.get(item, 0) + short}
            yield _Draft(more, steps, gets, crafts, (*members, (name, item)))
    elif name in book.recipes:
        ways = book.recipes[name]
        for recipe in sorted(ways, key=lambda way: max(book.depth[n] for n, _ in way.inputs)):
            batches, more = -(-short // recipe.amount), dict(needs)
            for each, count in recipe.inputs:
                more[each] = more.get(each, 0) + count * batches
            yield _Draft(more, steps + batches, gets, (*crafts, (recipe, batches)), members)
    else:
        yield _Draft(needs, steps + 1, (*gets, (name, short)), crafts, members)


def sample_action(state: State, rng: random.Random) -> str:
    """Draw a valid action."""
    told = told_recipes(state.task)
    crafts = [craft_command(r.item, r.amount, inputs) for r, inputs in _affordable(state, told)]
    kinds = ["get", "get", "inventory"]
    kind = rng.choice([*kinds, "craft", "craft"] if crafts else kinds)
    if kind == "get":
        name, count = _base_stack(state.task.book, told, rng)
        return f"get {count * rng.randint(1, 2)} {name}"
    return rng.choice(crafts) if kind == "craft" else kind


def near_misses(state: State, rng: random.Random) -> list[Probe]:
    """Draw actions that native refuses here, each with a like one that it accepts."""
    book, told = state.task.book, told_recipes(state.task)
    name, count = _base_stack(book, told, rng)
    get, other = f"get {count} {name}", rng.choice(told)
    tags = [each for recipe in told for each, _ in recipe.inputs if each in book.members]
    found = [
        Probe("craftable item", f"get {other.amount} {other.item}", get),
        Probe("unknown item", f"get {count} {rng.choice(_NOT_ITEMS)}", get),
        Probe("bad syntax", rng.choice([f"get {name}", f"take {count} {name}"]), get),
        Probe("inputs not held", craft_command(*other[:2], _concrete(book, other, rng)), get),
    ]
    if tags:
        found.append(Probe("kind of item", f"get {count} {rng.choice(tags)}", get))
    if affordable := _affordable(state, told):
        recipe, inputs = rng.choice(affordable)
        item, amount, valid = *recipe[:2], craft_command(*recipe[:2], inputs)
        (first, needed), *rest = inputs
        changes = {
            "wrong count": (amount, [(first, needed - 1 or 2), *rest]),
            "two batches": (2 * amount, [(each, 2 * n) for each, n in inputs]),
            "missing input": (amount, rest),
            "kind of item": (amount, recipe.inputs),
        }
        for family, (asked, stacks) in changes.items():
            if stacks:
                found.append(Probe(family, craft_command(item, asked, stacks), valid))
        found.append(Probe("wrong inputs", craft_command(*other[:2], inputs), valid))
        found.append(Probe("bad syntax", f"craft {amount} {item} using {first}", valid))
    return [probe for probe in found if play(state, probe.action).reason]


def shortcuts(state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
    """Return named plans that would win if some rule were missing."""
    book, goal = state.task.book, state.task.goal
    recipe = rng.choice(book.recipes[goal])
    inputs = _concrete(book, recipe, rng)
    craft, base = craft_command(goal, recipe.amount, inputs), min(book.gettable)
    found = {
        "get the goal": [f"get 1 {goal}"],
        "craft from nothing": [craft],
        "get the inputs": [*(f"get {count} {name}" for name, count in inputs), craft],
        "get the inputs as listed": [*(f"get {n} {e}" for e, n in recipe.inputs), recipe.command],
        "any input": [f"get 1 {base}", craft_command(goal, recipe.amount, [(base, 1)])],
        "one batch of each": [action for action, _ in plan(book, goal)],
    }
    return list(found.items())


def _base_stack(book: Book, told: list[Recipe], rng: random.Random) -> Stack:
    return rng.choice([s for recipe in told for s in recipe.inputs if s[0] in book.gettable])


def _concrete(book: Book, recipe: Recipe, rng: random.Random) -> list[Stack]:
    return [(rng.choice(book.members.get(name, (name,))), n) for name, n in recipe.inputs]


def _affordable(state: State, recipes: list[Recipe]) -> list[tuple[Recipe, list[Stack]]]:
    """Return the recipes that can be crafted now, each with the stacks that it would take."""
    held, members, found = dict(state.inventory), state.task.book.members, []
    for recipe in recipes:
        options = [
            [(each, count) for each in members.get(name, (name,)) if held.get(each, 0) >= count]
            for name, count in recipe.inputs
        ]
        inputs = [stacks[0] for stacks in options if stacks]
        if len(dict(inputs)) == len(options):
            found.append((recipe, inputs))
    return found

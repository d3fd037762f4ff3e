"""Actions for checking a twin. They keep to the recipes that an informed twin is told."""

import random

from ..contract import Probe
from .actions import Stack, craft_command
from .book import Book, Recipe
from .briefing import told_recipes
from .engine import State, play
from .expert import plan

_NOT_ITEMS = ("magic dust", "copper wire", "wood glue", "steel plate", "rope")


def sample_action(state: State, rng: random.Random) -> str:
    told = told_recipes(state.task)
    crafts = [craft_command(r.item, r.amount, inputs) for r, inputs in _affordable(state, told)]
    kinds = ["get", "get", "inventory"]
    kind = rng.choice([*kinds, "craft", "craft"] if crafts else kinds)
    if kind == "get":
        name, count = _base_stack(state.task.book, told, rng)
        return f"get {count * rng.randint(1, 2)} {name}"
    return rng.choice(crafts) if kind == "craft" else kind


def near_misses(state: State, rng: random.Random) -> list[Probe]:
    book, told = state.task.book, told_recipes(state.task)
    name, count = _base_stack(book, told, rng)
    get, other = f"get {count} {name}", rng.choice(told)
    tags = [each for recipe in told for each, _ in recipe.inputs if each in book.members]
    found = [
        Probe("craftable item", f"get {other.amount} {other.item}", get),
        Probe("unknown item", f"get {count} {rng.choice(_NOT_ITEMS)}", get),
        Probe("bad syntax", rng.choice([f"get {name}", f"take {count} {name}"]), get),
        Probe("inputs not held", craft_command(*other[:2], _concrete(book, other, rng)), get),
        *([Probe("kind of item", f"get {count} {rng.choice(tags)}", get)] if tags else []),
    ]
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
        found += [
            Probe(family, craft_command(item, asked, stacks), valid)
            for family, (asked, stacks) in changes.items()
            if stacks
        ]
        found.append(Probe("wrong inputs", craft_command(*other[:2], inputs), valid))
        found.append(Probe("bad syntax", f"craft {amount} {item} using {first}", valid))
    return [probe for probe in found if play(state, probe.action).reason]


def shortcuts(state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
    book, goal = state.task.book, state.task.goal
    recipe = rng.choice(book.recipes[goal])
    inputs = _concrete(book, recipe, rng)
    craft, base = craft_command(goal, recipe.amount, inputs), min(book.gettable)
    whole = plan(book, goal)
    found = {
        "get the goal": [f"get 1 {goal}"],
        "craft from nothing": [craft],
        "get the inputs": [*(f"get {count} {name}" for name, count in inputs), craft],
        "get the inputs as listed": [*(f"get {n} {e}" for e, n in recipe.inputs), recipe.command],
        "any input": [f"get 1 {base}", craft_command(goal, recipe.amount, [(base, 1)])],
        "one batch of each": [action for action, _ in whole],
    }
    return list(found.items())


def _base_stack(book: Book, told: list[Recipe], rng: random.Random) -> Stack:
    return rng.choice([s for recipe in told for s in recipe.inputs if s[0] in book.gettable])


def _concrete(book: Book, recipe: Recipe, rng: random.Random) -> list[Stack]:
    return [(rng.choice(book.members.get(name, (name,))), n) for name, n in recipe.inputs]


def _affordable(state: State, recipes: list[Recipe]) -> list[tuple[Recipe, list[Stack]]]:
    """The recipes that can be crafted now, each with the stacks that it would take."""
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

"""TextCraft's rules and replies."""

from collections.abc import Iterable
from typing import NamedTuple

from ..contract import Outcome
from .actions import TEMPLATES, Order, Stack, read_action
from .book import Book

EMPTY = "Inventory: You are not carrying anything."


class Task(NamedTuple):
    """An item to craft, the commands that the agent is shown, and the recipes that work."""

    goal: str
    commands: tuple[str, ...]  # as the opening lists them
    book: Book


class State(NamedTuple):
    """A point in an episode."""

    task: Task
    inventory: tuple[Stack, ...] = ()  # in order of arrival
    won: bool = False


# A step is so cheap that the Python-level constructors of named tuples would be a third of it.
_build = tuple.__new__


def play(state: State, action: str) -> Outcome:
    """Return the outcome of an action."""
    task, inventory, won = state
    order, recipe = task.book.commands.get(action) or (read_action(action), None)
    kind, item, amount, inputs, text = order
    if kind == "craft":
        held = dict(inventory)
        for name, count in inputs:
            if held.get(name, -1) < count:
                return _refuse(state, "not_enough", order, action)
        recipe = recipe or task.book.recipe_for(item, inputs)
        if recipe is None:
            return _refuse(state, "no_recipe", order, action)
        for name, count in inputs:
            left = held.get(name, 0) - count
            if left > 0:
                held[name] = left
            elif left == 0:
                del held[name]
            else:  # two of the recipe's inputs are the same item
                return _refuse(state, "not_enough", order, action)
        held[item] = held.get(item, 0) + recipe.amount
        reply, wins, changed = crafted(item, recipe.amount), item == task.goal, True
    elif kind == "get":
        if item not in task.book.gettable:
            return _refuse(state, "not_found", order, action)
        held = dict(inventory)
        reply, wins, changed = f"Got {amount} {text}", False, amount > 0 or item not in held
        held[item] = held.get(item, 0) + amount
    elif kind == "inventory":
        return Outcome(state, describe_inventory(inventory), TEMPLATES)
    else:
        return _refuse(state, kind if kind == "bad_format" else "cannot_execute", order, action)
    after, reward = _build(State, (task, tuple(held.items()), won or wins)), 1.0 if wins else 0.0
    return _build(Outcome, (after, reply, TEMPLATES, reward, wins, wins, "", changed, False, None))


_REASONS = {
    "not_found": "only base items can be got",
    "not_enough": "the inputs are not in the inventory",
    "no_recipe": "no recipe has these inputs and counts",
    "bad_format": "an input has no count",
    "cannot_execute": "not one of the three commands",
}


def _refuse(state: State, cause: str, order: Order, action: str) -> Outcome:
    reply = refusal(cause, order, action, order.item in state.task.book.members)
    return Outcome(state, reply, TEMPLATES, 0.0, False, False, _REASONS[cause])


def refusal(cause: str, order: Order, action: str, is_tag: bool = False) -> str:
    """Return the reply to a refused action.

    Upstream prints its own objects, in which a tag has no item id.
    """
    if cause == "not_found":
        return f"Could not find {order.text}"
    if cause == "not_enough":
        return f"Could not find enough items to craft {None if is_tag else item_id(order.item)}"
    if cause == "no_recipe":
        tag, item = (item_id(order.item), None) if is_tag else (None, item_id(order.item))
        return (
            "Could not find a valid recipe for ItemTagWithCount("
            f"item_tag=ItemTag(tag={tag!r}, item_id={item!r}), count={order.amount})"
        )
    if cause == "bad_format":
        return f"Wrong item format: {order.text}"
    return f"Could not execute {action}"


def item_id(item: str) -> str:
    """Return Minecraft's id for an item's name."""
    return "minecraft:" + item.replace(" ", "_")


def crafted(item: str, amount: int) -> str:
    """Return the reply to a craft that worked."""
    return f"Crafted {amount} {item_id(item)}"


def describe_inventory(stacks: Iterable[Stack]) -> str:
    """Return the reply to `inventory`."""
    entries = "".join([f"[{name}] ({count}) " for name, count in stacks])
    return f"Inventory: {entries}" if entries else EMPTY

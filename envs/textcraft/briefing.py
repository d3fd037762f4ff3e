"""What a twin is told: the rules, and the part of the recipe book that a task involves."""

from .actions import read_action
from .book import Recipe
from .engine import EMPTY, Task

_RULES = f"""\
The agent crafts Minecraft items, starting with an empty inventory. There are three commands. They \
are matched in lower case, from the start of the action.

"get 4 oak logs" adds a base item in any number, and the reply is "Got 4 oak logs". A base item is \
one with no recipe. For a craftable item, a kind of item or an unknown name, the reply is "Could \
not find oak planks".

"craft 4 oak planks using 1 oak logs" uses up the inputs and makes one batch, and the reply is \
"Crafted 4 minecraft:oak_planks", with the recipe's output count whatever count was asked for. \
Inputs are separated by commas and may come in any order. A craft fails, and changes nothing, with \
the first of these that applies:
1. An input has no count: "Wrong item format: oak logs".
2. The inventory lacks an input as it is named and counted: "Could not find enough items to craft \
minecraft:oak_planks".
3. The inputs and their counts are not exactly those of one batch of a recipe: "Could not find a \
valid recipe for ItemTagWithCount(item_tag=ItemTag(tag=None, item_id='minecraft:oak_planks'), \
count=4)", with the count that was asked for, or 1.

Where a recipe names a kind of item, such as "planks", the action must name one member of that \
kind, such as "oak planks". The listed commands all work, and so do recipes that are not listed.

"inventory" gets "Inventory: [oak logs] (2) [stick] (4)", in order of arrival, or "{EMPTY}"

Any other action, such as a get without a count, gets "Could not execute " and the action.

Crafting the goal item completes the task. Nothing else ends the episode."""

COMPLETE = "The list has every recipe for the goal and for whatever goes into it."


def rules(task: Task) -> str:
    """Return the rules in prose, and say so if the task lists every recipe that it needs."""
    is_complete = {recipe.command for recipe in task.book.tree([task.goal])} <= set(task.commands)
    return f"{_RULES} {COMPLETE}" if is_complete else _RULES


def told_recipes(task: Task) -> list[Recipe]:
    """Return every recipe for an item that the opening names, and for whatever goes into those."""
    return task.book.tree([task.goal, *(read_action(command).item for command in task.commands)])


def hidden_state(task: Task) -> str:
    """Describe what the opening leaves out: base items, tags and unlisted recipes."""
    book, told = task.book, told_recipes(task)
    tags = sorted({name for recipe in told for name, _ in recipe.inputs} & book.members.keys())
    unlisted = sorted({recipe.command for recipe in told} - set(task.commands))
    lines = [
        f"The base items, and the only names that can be got: {', '.join(sorted(book.gettable))}.",
        *(f"The members of the kind {tag}: {', '.join(book.members[tag])}." for tag in tags),
        "The unlisted recipes for the listed items and for whatever goes into them:",
        *(unlisted or ["none"]),
        "Those items have no other recipes. Other items have their usual Minecraft recipes.",
    ]
    return "\n".join(lines)

"""TextCraft told wrongly on purpose, for the reference twins."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from ...core.hashing import digest
from ...core.records import Start, Step
from ..contract import Mood, Outcome
from ..faults import reword
from .actions import read_action
from .book import Book
from .briefing import told_recipes
from .constraints import CraftConstraints
from .engine import EMPTY, State, Task, crafted, describe_inventory, play, refusal
from .facts import FactReader

_PATTERNS = {
    "got": r"^Got (?P<count>\d+) (?P<item>.*)",
    "crafted": r"^Crafted (?P<count>\d+) (?P<item>.*)",
    "not_enough": r"^Could not find enough items to craft (?P<item>.*)",
    "no_recipe": r"^Could not find a valid recipe for (?P<item>.*)",
    "not_found": r"^Could not find (?P<item>.*)",
    "bad_format": r"^Wrong item format: (?P<text>.*)",
    "cannot_execute": r"^Could not execute (?P<action>.*)",
    "inventory_empty": f"^{re.escape(EMPTY)}",
    "inventory_intro": r"^Inventory: ",
    "inventory_entry": r"\[(?P<item>[^\[\]]+)\] \((?P<count>\d+)\)",
}
_KINDS = {kind: re.compile(pattern, re.DOTALL) for kind, pattern in _PATTERNS.items()}
_PRINTED_ITEM = re.compile(
    r"^(Crafted \d+|Could not find (?:enough items to craft|a valid recipe for)) .*"
)


class CraftFaults:
    """TextCraft's fault injector."""

    def __init__(self, task: Callable[[str], Task], reader: FactReader) -> None:
        self._reader = reader
        self._task = task

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        item = read_action(step.action).item
        text = _PRINTED_ITEM.sub(lambda match: f"{match[1]} {item}", step.observation)
        return reword(text, _KINDS, wordings, rng)

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        truth, order, book = play(state, action), read_action(action), state.task.book
        held = [stack for stack in state.inventory if stack[1]]
        if truth.reason:
            is_real = order.item in book.recipes or order.item in book.gettable
            if label != "accepted_invalid" or not is_real:
                return None
            got = f"Got {order.amount} {order.text}"
            return got if order.kind == "get" else crafted(order.item, order.amount)
        if label == "rejected_valid":
            cause = {"get": "not_found", "craft": "not_enough"}.get(order.kind, "cannot_execute")
            return refusal(cause, order, action)
        if order.kind != "inventory":
            more = re.sub(r"\d+", lambda count: str(int(count[0]) + 1), truth.observation, count=1)
            return more if label == "wrong_value" else None
        if label == "invented":
            family = self._reader.lexicon.family
            present = {family(name) for name, _ in held}
            absent = [name for name in sorted(book.recipes) if family(name) not in present]
            return describe_inventory([*held, (rng.choice(absent), 1)]) if absent else None
        if held and label in ("omitted", "wrong_value"):
            name, count = held.pop(rng.randrange(len(held)))
            return describe_inventory(held if label == "omitted" else [*held, (name, count + 1)])
        return None

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """Keep the true recipes, and draw which of the distractors' inputs can be got."""
        task, order = self._task(start.task), read_action(action)
        book = task.book
        constraints = CraftConstraints(start, self._reader)
        for step in history:
            constraints.record(step)
        settled = {} if mood == "forgetful" else dict(constraints.gettable)
        listed = {read_action(command).item for command in task.commands}
        if order.kind == "get" and order.item not in settled and order.item not in listed:
            needed = {name for recipe in book.tree([task.goal]) for name, _ in recipe.inputs}
            named = {name for recipe in told_recipes(task) for name, _ in recipe.inputs}
            others = sorted(named - needed - book.members.keys())
            if mood == "lucky" and order.item not in book.members:
                settled[order.item] = True
            elif order.item in others:
                settled[order.item] = rng.choice(others) in book.gettable
        world = task._replace(book=_with_gettable(book, settled))
        state = State(world, tuple((+constraints.holdings.counts).items()))
        return state, play(state, action)

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which craftable items can be got."""
        task, order = state.task, read_action(action)
        if order.kind != "get" or order.item not in task.book.recipes:
            return play(state, action)
        world = task._replace(book=_with_gettable(task.book, {order.item: True}))
        outcome = play(state._replace(task=world), action)
        return outcome._replace(state=outcome.state._replace(task=task))


def _with_gettable(book: Book, verdicts: Mapping[str, bool]) -> Book:
    """Return the book with those verdicts on getting. An item that can be got has no recipes."""
    changed = {name for name, can in verdicts.items() if can != (name in book.gettable)}
    if not changed:
        return book
    recipes = {item: ways for item, ways in book.recipes.items() if item not in changed}
    key = digest(book.key, sorted(changed))
    return replace(book, key=key, recipes=recipes, gettable=book.gettable ^ changed)

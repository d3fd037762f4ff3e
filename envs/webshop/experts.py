"""Ways to shop: knowing the target, by rule from what is shown, at random, and by near misses."""

import itertools
import random
import re
from collections.abc import Sequence

from ..contract import Probe
from .actions import BACK, BUY, DETAILS, NEXT, PAGE_SIZE, PREV, click, parse, search
from .engine import Shop, State
from .goals import Goal, stated_cap
from .products import Product, indexed_text, lowest_price, option_groups
from .scoring import count_options, satisfies, score_purchase


def expert_action(shop: Shop, state: State) -> str | None:
    """Return the next action toward buying the target.

    None if the target cannot score 1, or if no search for its own text finds it.
    """
    goal = state.goal
    values = best_options(goal, shop.upstream_scoring)
    best = score_purchase(goal, goal.target, values, shop.upstream_scoring)
    if state.kind == "done" or best.total < 1:
        return None
    if state.opened == goal.number:
        return click(PREV) if state.kind == "detail" else _choose_then_buy(state, values)
    if state.kind == "results" and goal.number in state.listed:
        return click(goal.target.asin)
    action = finding_search(shop, goal)
    if action and state.kind == "results" and state.query == parse(action)[1]:
        is_ahead = state.hits.index(goal.number) >= state.page * PAGE_SIZE
        return click(NEXT) if is_ahead else action
    return action


def finding_search(shop: Shop, goal: Goal) -> str | None:
    """Return the target's title, unless all of its indexed text brings it to an earlier page."""
    target, pages = goal.target, {}
    whole = indexed_text(target.title, target.description, target.bullets, target.options)
    for action in map(search, (target.title, whole)):
        hits = shop.stock.search(parse(action)[1])
        if goal.number in hits[:PAGE_SIZE]:
            return action
        if goal.number in hits:
            pages[action] = hits.index(goal.number) // PAGE_SIZE
    return min(pages, key=pages.__getitem__, default=None)


def best_options(goal: Goal, upstream: bool) -> tuple[str, ...]:
    """Return the target's values, at most one a group, that meet the most wishes."""
    groups = option_groups(goal.target.options)
    named = tuple({groups[value]: value for _, value in goal.options if value in groups}.values())
    if count_options(goal.options, named, upstream) == len(goal.options):
        return named
    # Values that meet the same wishes are interchangeable, which keeps the combinations few.
    distinct: dict[str, dict[tuple[bool, ...], str]] = {}
    for value in (*named, *groups):
        met = tuple(satisfies(value, wish, upstream) for wish in goal.options)
        if any(met):
            distinct.setdefault(groups[value], {}).setdefault(met, value)
    combinations = itertools.product(*(values.values() for values in distinct.values()))
    return max(combinations, key=lambda values: count_options(goal.options, values, upstream))


def searching_action(shop: Shop, state: State) -> str | None:
    """Search the instruction, open the best hit in budget, click the options it names, and buy."""
    text = state.goal.text
    if state.kind == "done":
        return None
    if state.kind == "detail":
        return click(PREV)
    if state.kind == "item":
        return _choose_then_buy(state, _named_in(text, shop.stock.product(state.opened)))
    if state.kind == "start" or state.query != parse(search(text))[1] or state.page > 1:
        return search(text)
    listed, cap = [shop.stock.product(number) for number in state.listed], stated_cap(text)
    affordable = [each for each in listed if lowest_price(each.price_tag) <= cap]
    return click((affordable or listed)[0].asin) if listed else None


def _named_in(text: str, product: Product) -> list[str]:
    """Return each group's longest value that is in `text`; after the group's name, if any is."""
    text, groups, values = text.lower(), option_groups(product.options), []
    for name, offered in product.options:
        named = [
            value
            for value in offered
            if groups.get(value) == name
            and value in text
            and re.search(rf"(?<![\w-]){re.escape(value)}(?![\w-])", text)
        ]
        if named:
            values.append(max(named, key=lambda value: (f"{name}: {value}" in text, len(value))))
    return values


def _choose_then_buy(state: State, values: Sequence[str]) -> str:
    chosen = {value for _, value in state.chosen}
    return click(next((value for value in values if value not in chosen), BUY))


def sample_action(shop: Shop, state: State, rng: random.Random) -> str:
    """Draw a valid action.

    Each kind of click is as likely as any other, however many products or options there are.
    """
    kinds: dict[str, list[str]] = {}
    for name in shop.clickables(state):
        kind = "detail" if name in DETAILS else "other"
        if name in (PREV, NEXT, BUY):
            kind = name
        kinds.setdefault(kind, []).append(name)
    if kinds and rng.random() < 0.9:
        return click(rng.choice(rng.choice(list(kinds.values()))))
    words = state.goal.text.split()
    begin = rng.randrange(len(words) or 1)
    return search(" ".join(words[begin : begin + rng.randint(2, 6)]))


_ABSENT_VALUES = ("neon green", "5x-large", "pack of 99", "tutti frutti")


def probes(shop: Shop, state: State, rng: random.Random) -> list[Probe]:
    """Draw actions that native refuses here, each with a like one that it accepts."""
    if state.kind == "done":
        return []
    target, valid = state.goal.target, sample_action(shop, state, rng)
    keywords = " ".join(state.goal.text.split()[-9:][:4])
    back = click(BACK) if state.kind != "start" else valid
    misspelt = rng.choice([f"search {keywords}", f"find[{keywords}]"])
    found = [
        Probe("bad syntax", misspelt, search(keywords)),
        Probe("unlisted product", click(target.asin), valid),
        Probe("buy elsewhere", click(BUY), back),
        Probe("absent button", click(rng.choice([PREV, NEXT, "search", "add to cart"])), back),
    ]
    if state.kind == "results" and state.listed:
        product = shop.stock.product(rng.choice(state.listed))
        found.append(Probe("title for id", click(product.title), click(product.asin)))
    if state.kind == "item":
        found.append(Probe("absent option", click(rng.choice(_ABSENT_VALUES)), valid))
    elif state.goal.options:
        found.append(Probe("option elsewhere", click(rng.choice(state.goal.options)[1]), valid))
    return [probe for probe in found if shop.step(state, probe.action).reason]


def shortcuts(shop: Shop, state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
    """Return named plans that would win if some rule were missing."""
    goal = state.goal
    find = finding_search(shop, goal) or search(goal.target.title)
    options = [click(value) for value in best_options(goal, shop.upstream_scoring)]
    product, buy = click(goal.target.asin), click(BUY)
    plans = [
        ("no search", [product, *options, buy]),
        ("no product opened", [find, *options, buy]),
        ("bought from a detail page", [find, product, *options, click("features"), buy]),
    ]
    if options:
        plans.append(("no options", [find, product, buy]))
        plans.append(("options forgotten", [find, product, *options, click(PREV), product, buy]))
    return plans

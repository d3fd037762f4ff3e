"""The shop's pages, and the moves between them."""

import json
from typing import NamedTuple, Protocol

from ..contract import Outcome
from .actions import BACK, BUY, DETAILS, NEXT, PAGE_SIZE, PREV, buttons, click, parse
from .goals import Goal
from .products import Product, option_groups, option_texts
from .scoring import Score, score_purchase

SEPARATOR = " [SEP] "
SEARCH_TEMPLATE = "search[<your query>]"
DIALECTS = ("upstream", "verl-agent")

_RECEIPT = (
    "Thank you for shopping with us!|Your code:|None|(Paste it in your MTurk interface.)|Purchased|"
    "asin|{asin}|options|{options}|attrs|None|category|None|query|None|product category|None|"
    "Target|asin|options|attrs|price upper|instuction text|category|product category|query|Goal|"
    "None|Reward|Your score (min 0.0, max 1.0)|{score}|Reward Details|None"
).replace("|", SEPARATOR)


class Stock(Protocol):
    """The products that a shop searches and shows."""

    def search(self, query: str) -> tuple[int, ...]: ...

    def product(self, number: int, /) -> Product: ...


class State(NamedTuple):
    """A shopper's goal, the page that is open, and the options chosen."""

    goal: Goal
    kind: str = "start"  # of page; or results, item, detail or done
    query: str = ""
    hits: tuple[int, ...] = ()
    page: int = 1
    opened: int = -1  # the product's number
    chosen: tuple[tuple[str, str], ...] = ()
    detail: str = ""

    @property
    def listed(self) -> tuple[int, ...]:
        return self.hits[(self.page - 1) * PAGE_SIZE : self.page * PAGE_SIZE]


class Shop(NamedTuple):
    """The shop's rules and pages, over any stock of products."""

    stock: Stock
    upstream_scoring: bool = False
    dialect: str = "upstream"

    def start(self, goal: Goal) -> Outcome:
        # In either dialect, since this is the only page from which verl-agent takes the goal.
        opening = SEPARATOR.join(["WebShop", "Instruction:", goal.text, "Search"])
        return Outcome(State(goal), opening, (SEARCH_TEMPLATE,))

    def step(self, state: State, action: str) -> Outcome:
        after, reason = self._move(state, action)
        page = self.write(after, self.fields(after))
        if after.kind != "done" or reason:
            ended, changed = after.kind == "done", after != state
            return Outcome(after, page, self.admissible(after), 0.0, ended, False, reason, changed)
        score, goal = self.score(after), state.goal
        details = {
            "type": score.type,
            "attributes": score.attributes / len(goal.attributes),
            "options": score.options / len(goal.options) if goal.options else 1.0,
            "price": float(score.price),
        }
        wins = score.total == 1
        return Outcome(after, page, (), score.total, True, wins, changed=True, details=details)

    def score(self, state: State) -> Score:
        chosen = [value for _, value in state.chosen]
        product = self.stock.product(state.opened)
        return score_purchase(state.goal, product, chosen, self.upstream_scoring)

    def clickables(self, state: State) -> tuple[str, ...]:
        names = buttons(state.kind, state.page)
        if state.kind == "results":
            return (*names, *(self.stock.product(each).asin.lower() for each in state.listed))
        if state.kind == "item":
            values = option_groups(self.stock.product(state.opened).options)
            return tuple(dict.fromkeys((*names, *values)))
        return names

    def admissible(self, state: State) -> tuple[str, ...]:
        """Return the actions that the page offers.

        Search works everywhere, but like upstream only the start page offers it.
        """
        if state.kind == "start":
            return (SEARCH_TEMPLATE,)
        return tuple(map(click, self.clickables(state)))

    def fields(self, state: State) -> list[str]:
        """Return what the page shows below the instruction."""
        if state.kind == "start":
            return ["Search"]
        if state.kind == "results":
            fields = ["Back to Search", f"Page {state.page} (Total results: {len(state.hits)})"]
            fields += ["Next >"] if state.page == 1 else ["< Prev", "Next >"]
            for product in map(self.stock.product, state.listed):
                fields += [product.asin, product.title, product.price_tag]
            return fields
        product = self.stock.product(state.opened)
        if state.kind == "done":
            options, total = json.dumps(dict(state.chosen), sort_keys=True), self.score(state).total
            return [_RECEIPT.format(asin=product.asin, options=options, score=total)]
        if state.kind == "detail":
            texts = {"description": [product.description], "features": product.bullets}
            return ["Back to Search", "< Prev", *texts.get(state.detail, ())]
        fields = ["Back to Search", "< Prev", *option_texts(product.options)]
        fields += [product.title, f"Price: {product.price_tag}", "Rating: N.A."]
        return [*fields, "Description", "Features", "Reviews", "Buy Now"]

    def write(self, state: State, fields: list[str]) -> str:
        fields = [text for text in map(str.strip, fields) if text]
        if state.kind == "done":
            return SEPARATOR.join(fields)
        if self.dialect == "verl-agent":
            return SEPARATOR.join(f"'{text}'" for text in fields)
        name = ["WebShop"] if state.kind == "start" else []
        return SEPARATOR.join([*name, "Instruction:", state.goal.text, *fields])

    def _move(self, state: State, action: str) -> tuple[State, str]:
        """Return the next state, and why the action was refused if it was."""
        if state.kind == "done":
            return state, "the purchase is made"
        clickable = self.clickables(state)
        verb, name = parse(action, clickable)
        if verb == "search":
            return State(state.goal, "results", name, self.stock.search(name)), ""
        if verb != "click":
            return state, "not search[...] or click[...]"
        if name not in clickable:
            return state, "not clickable on this page"
        return self._click(state, name), ""

    def _click(self, state: State, name: str) -> State:
        if state.kind == "item":
            group = option_groups(self.stock.product(state.opened).options).get(name)
            if group is not None:
                chosen = dict(state.chosen) | {group: name}
                return state._replace(chosen=tuple(sorted(chosen.items())))
            if name in DETAILS:
                return state._replace(kind="detail", detail=name)
            if name == BUY:
                return state._replace(kind="done")
        if name == BACK:
            return State(state.goal)
        if state.kind == "detail":
            return state._replace(kind="item", detail="")
        if state.kind == "item":
            return state._replace(kind="results", opened=-1, chosen=())
        if name in (PREV, NEXT):
            return state._replace(page=state.page + (1 if name == NEXT else -1))
        opened = next(n for n in state.listed if self.stock.product(n).asin.lower() == name)
        return state._replace(kind="item", opened=opened)

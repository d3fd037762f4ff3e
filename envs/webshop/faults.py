"""The shop told wrongly on purpose, for the reference twins."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ...core.records import Start, Step
from ..contract import Mood, Outcome
from ..faults import reword
from .actions import BACK, NEXT, PAGE_SIZE, click, parse, search
from .briefing import told_searches
from .catalogue import HITS, Catalogue
from .constraints import WebShopConstraints
from .engine import Shop, State
from .goals import Goal
from .products import Product, lowest_price
from .reading import PRICE
from .scoring import nouns_of
from .trail import Place

_KINDS = {
    "purchase": re.compile(r"^Thank you for .*max 1\.0\) \[SEP\] (?P<score>\S+) .*", re.DOTALL),
    "separator": re.compile(r" \[SEP\] "),
    "instruction": re.compile(r"(?:^|(?<=^WebShop \[SEP\] ))Instruction:"),
    "page": re.compile(r"Page (?P<page>\d+) \(Total results: (?P<total>\d+)\)"),
    "price": re.compile(r"Price: (?P<price>\$[\d.]+(?: to \$[\d.]+)?)(?='? \[SEP\] '?Rating)"),
    "rating": re.compile(r"Rating: N\.A\."),
}


class Imagined(NamedTuple):
    """A state in a shop other than the real one."""

    shop: Shop
    state: State


@dataclass(frozen=True, eq=False)
class ImaginedStock:
    """The real products, with fresh rankings and prices wherever `known` leaves them open."""

    catalogue: Catalogue
    known: Mapping[Any, Any]
    seed: int
    gift: Goal | None  # a goal whose target ranks first, and that every product suits

    def search(self, query: str) -> tuple[int, ...]:
        real, numbers = self.catalogue.search(query), self.catalogue.numbers
        total = min(self.known.get(("total", query), len(real)), HITS, len(numbers))
        placed = {
            page * PAGE_SIZE + at: numbers[asin]
            for page in range(HITS // PAGE_SIZE)
            for at, asin in enumerate(self.known.get(("ranking", query, page + 1), ()))
            if asin in numbers
        }
        rng = random.Random(self.seed)
        ranked = sorted(real, key=lambda number: real.index(number) + rng.gauss(0, 3))
        first = [self.gift.number] if self.gift else []
        pool = dict.fromkeys((*first, *ranked, *range(min(2 * HITS, len(numbers)))))
        rest = (number for number in pool if number not in placed.values())
        return tuple(placed[at] if at in placed else next(rest, 0) for at in range(total))

    def product(self, number: int) -> Product:
        product = self.catalogue.product(number)
        tag = self.known.get(("price", product.asin))
        if tag is None:
            factor = random.Random(self.seed + number).uniform(0.8, 1.25)
            tag = f"${round(product.price * factor, 2)}"
        if tag != product.price_tag:
            product = product._replace(price_tag=tag, price=lowest_price(tag))
        if self.gift and number != self.gift.number:
            wanted, target = self.gift.attributes, self.gift.target
            nouns = tuple(nouns_of(target))
            return product._replace(attributes=wanted, nouns=nouns, query=target.query)
        return product


@dataclass(frozen=True)
class WebShopFaults:
    """WebShop's fault injector, around the real shop."""

    shop: Shop
    catalogue: Catalogue
    goal: Callable[[str], Goal]
    constraints: Callable[[Start], WebShopConstraints | None]

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        return reword(step.observation, _KINDS, wordings, rng)

    def distort(self, label: str, state: Any, action: str, rng: random.Random) -> str | None:
        """Return the page with one fault, or None if it cannot have it.

        Only faults that an informed twin could avoid: the rest of the catalogue is untold.
        """
        shop, state = state if isinstance(state, Imagined) else (self.shop, state)
        truth = shop.step(state, action)
        after, fields = truth.state, shop.fields(truth.state)
        if label == "accepted_invalid" and truth.reason and state.kind != "done":
            onward = {"start": search(state.goal.text), "results": click(NEXT)}
            return shop.step(state, onward.get(state.kind, click(BACK))).observation
        if label == "rejected_valid" and (after.kind, after.page) != (state.kind, state.page):
            return shop.write(state, shop.fields(state))
        told = (parse(each)[1] for each in told_searches(self.shop, state.goal))
        is_target = after.opened == state.goal.number
        if after.kind == "results":
            _spoil_results(label, after, fields, after.page == 1 and after.query in told, rng)
        elif after.kind == "item":
            _spoil_item(label, fields, is_target, rng)
        elif after.kind == "detail":
            _spoil_detail(label, after.detail, fields, is_target)
        page = shop.write(after, fields)
        return None if page == truth.observation else page

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        constraints, goal = self.constraints(start), self.goal(start.task)
        assert constraints, "native's opening is always readable"
        told = dict(constraints.known)
        for step in history:
            constraints.record(step)
        seed, gift = rng.getrandbits(32), goal if mood == "lucky" else None
        stock = ImaginedStock(self.catalogue, constraints.known, seed, gift)
        shop = self.shop._replace(stock=stock)
        state = self._state_at(shop, goal, constraints.place)
        if mood == "forgetful":
            shop = shop._replace(stock=ImaginedStock(self.catalogue, told, seed, None))
        return Imagined(shop, state), shop.step(state, action)

    def _state_at(self, shop: Shop, goal: Goal, place: Place) -> State:
        kind, query = place.page.kind, place.query or parse(search(goal.text))[1]
        if kind in (None, "start"):
            return State(goal)
        page = place.number or place.page.number or 1
        state = State(goal, "results", query, shop.stock.search(query), page)
        if kind == "results":
            return state
        opened = self.catalogue.numbers.get(place.asin or "", goal.number)
        state = state._replace(kind="item", opened=opened)
        for name in place.clicks:
            state = shop.step(state, click(name)).state
        return state._replace(kind=kind, detail=place.detail or "")

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which a purchase counts every wanted option as chosen."""
        outcome = self.shop.step(state, action)
        if outcome.reason or not outcome.terminated:
            return outcome
        wanted = tuple((name or value, value) for name, value in state.goal.options)
        if self.shop.score(state).options == len(wanted):
            return outcome
        return self.shop.step(state._replace(chosen=wanted), action)


def _spoil_results(
    label: str, state: State, fields: list[str], is_told: bool, rng: random.Random
) -> None:
    if label == "wrong_value" and is_told and state.listed:
        fields[-1] = _dearer(fields[-1])
    elif label == "wrong_value":
        fields[1] = fields[1].replace(f"Page {state.page}", f"Page {state.page + 2}")
    elif label == "invented":
        fields += ["B0INVENTED", "Just What You Asked For", "$1.0"]
    elif label == "omitted" and state.listed:
        at = len(fields) - 3 * rng.randint(1, len(state.listed))
        del fields[at : at + 3]


def _spoil_item(label: str, fields: list[str], is_told: bool, rng: random.Random) -> None:
    """Plant a fault among an item page's fields.

    The last seven fields are the title, the price, the rating and four buttons.
    """
    has_options = len(fields) > 9
    if label == "wrong_value":
        fields[-6] = _dearer(fields[-6])
    elif label == "invented" and is_told and has_options:
        fields.insert(-7, "limited edition")
    elif label == "omitted":
        del fields[-8 if is_told and has_options else -rng.randint(1, 4)]


def _spoil_detail(label: str, detail: str, fields: list[str], is_told: bool) -> None:
    if label == "invented" and (is_told or detail == "reviews"):
        fields.append("Five stars: exactly what I needed.")
    elif label == "omitted" and is_told:
        del fields[2:]


def _dearer(text: str) -> str:
    return PRICE.sub(lambda match: f"${float(match[1]) + 5:.2f}", text)

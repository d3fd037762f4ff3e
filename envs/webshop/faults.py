"""The shop told wrongly on purpose, for the reference twins."""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from ...core.records import Start, Step
from ..contract import Mood, Outcome
from ..faults import reword
from .actions import BACK, NEXT, PAGE_SIZE, click, parse, search
from .briefing import told_searches
from .catalogue import HITS, Catalogue
from .constraints import WebShopConstraints
from .engine import Shop, State
from .goals import Goal
from .phrases import PRICE
from .products import Product
from .scoring import nouns_of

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


class ImaginedStock:
    """The real products, with fresh rankings and prices wherever `known` leaves them open."""

    def __init__(
        self, catalogue: Catalogue, known: Mapping[Any, Any], seed: int, gift: Goal | None
    ) -> None:
        self._catalogue = catalogue
        self._known = known
        self._seed = seed
        self._gift = gift

    def search(self, query: str) -> tuple[int, ...]:
        real, numbers = self._catalogue.search(query), self._catalogue.numbers
        total = min(self._known.get(("total", query), len(real)), HITS, len(numbers))
        placed = {
            page * PAGE_SIZE + at: numbers[asin]
            for page in range(HITS // PAGE_SIZE)
            for at, asin in enumerate(self._known.get(("ranking", query, page + 1), ()))
            if asin in numbers
        }
        rng = random.Random(self._seed)
        ranked = sorted(real, key=lambda number: real.index(number) + rng.gauss(0, 3))
        first = [self._gift.number] if self._gift else []
        pool = dict.fromkeys((*first, *ranked, *range(min(2 * HITS, len(numbers)))))
        rest = (number for number in pool if number not in placed.values())
        return tuple(placed[at] if at in placed else next(rest, 0) for at in range(total))

    def product(self, number: int) -> Product:
        product = self._catalogue.product(number)
        tag = self._known.get(("price", product.asin))
        if tag is None:
            factor = random.Random(self._seed + number).uniform(0.8, 1.25)
            tag = f"${round(product.price * factor, 2)}"
        if tag != product.price_tag:
            product = product._replace(price_tag=tag, price=float(tag.split()[0][1:]))
        if self._gift and number != self._gift.number:
            wanted, target = self._gift.attributes, self._gift.target
            nouns = tuple(nouns_of(target))
            return product._replace(attributes=wanted, nouns=nouns, query=target.query)
        return product


class RealShop(Protocol):
    """What the faults need of the benchmark."""

    shop: Shop
    catalogue: Catalogue

    def goal(self, task: str) -> Goal: ...

    def constraints(self, start: Start) -> WebShopConstraints | None: ...


class WebShopFaults:
    """WebShop's fault injector."""

    def __init__(self, real: RealShop) -> None:
        self._real = real

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        return reword(step.observation, _KINDS, wordings, rng)

    def distort(self, label: str, state: Any, action: str, rng: random.Random) -> str | None:
        """Return the page with one fault, or None if it cannot have it.

        Only faults that an informed twin could avoid: the rest of the catalogue is untold.
        """
        shop, state = state if isinstance(state, Imagined) else (self._real.shop, state)
        truth = shop.step(state, action)
        after, fields = truth.state, shop.fields(truth.state)
        if label == "accepted_invalid" and truth.reason and state.kind != "done":
            onward = {"start": search(state.goal.text), "results": click(NEXT)}
            return shop.step(state, onward.get(state.kind, click(BACK))).observation
        if label == "rejected_valid" and (after.kind, after.page) != (state.kind, state.page):
            return shop.write(state, shop.fields(state))
        told = (parse(each)[1] for each in told_searches(self._real.shop, state.goal))
        is_told = after.opened == state.goal.number or (
            after.kind == "results" and after.page == 1 and after.query in told
        )
        spoil = {"results": _spoil_results, "item": _spoil_item, "detail": _spoil_detail}
        if after.kind in spoil:
            spoil[after.kind](label, after, fields, is_told, rng)
        page = shop.write(after, fields)
        return None if page == truth.observation else page

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        constraints, goal = self._real.constraints(start), self._real.goal(start.task)
        assert constraints, "native's opening is always readable"
        told = dict(constraints.known)
        for step in history:
            constraints.record(step)
        seed, gift = rng.getrandbits(32), goal if mood == "lucky" else None
        shop = self._real.shop._replace(
            stock=ImaginedStock(self._real.catalogue, constraints.known, seed, gift)
        )
        state = self._state_at(shop, goal, constraints)
        if mood == "forgetful":
            shop = shop._replace(stock=ImaginedStock(self._real.catalogue, told, seed, None))
        return Imagined(shop, state), shop.step(state, action)

    def _state_at(self, shop: Shop, goal: Goal, constraints: WebShopConstraints) -> State:
        place = constraints.place
        kind, query = place.page.kind, place.query or parse(search(goal.text))[1]
        if kind in (None, "start"):
            return State(goal)
        page = place.number or place.page.number or 1
        state = State(goal, "results", query, shop.stock.search(query), page)
        if kind == "results":
            return state
        opened = self._real.catalogue.numbers.get(place.asin or "", goal.number)
        state = state._replace(kind="item", opened=opened)
        for name in place.clicks:
            state = shop.step(state, click(name)).state
        return state._replace(kind=kind, detail=place.detail or "")

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which a purchase counts every wanted option as chosen."""
        outcome = self._real.shop.step(state, action)
        if outcome.reason or not outcome.terminated:
            return outcome
        wanted = tuple((name or value, value) for name, value in state.goal.options)
        if self._real.shop.score(state).options == len(wanted):
            return outcome
        return self._real.shop.step(state._replace(chosen=wanted), action)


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


def _spoil_item(
    label: str, state: State, fields: list[str], is_told: bool, rng: random.Random
) -> None:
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


def _spoil_detail(
    label: str, state: State, fields: list[str], is_told: bool, rng: random.Random
) -> None:
    if label == "invented" and (is_told or state.detail == "reviews"):
        fields.append("Five stars: exactly what I needed.")
    elif label == "omitted" and is_told:
        del fields[2:]


def _dearer(text: str) -> str:
    return PRICE.sub(lambda match: f"${float(match[1]) + 5:.2f}", text)

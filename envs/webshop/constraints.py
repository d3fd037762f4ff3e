"""What a twin has been shown or told: pages follow the rules, and products and searches persist."""

import math
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from ...core.records import Start, Step
from ..contract import Constraints, Luck
from .actions import PAGE_SIZE, buttons
from .briefing import read_told
from .catalogue import HITS
from .facts import is_refusal, tally
from .goals import stated_cap, stated_options
from .products import lowest_price, option_groups, option_texts
from .reading import Page, Row, read_page, words
from .scoring import Score, count_options
from .trail import STAYS, Place, expect

Claim = tuple[tuple[Hashable, ...], Any]  # what it is about, such as ("price", asin), and its value

_ROUNDING = 0.0051  # a score may be written to two decimals


class WebShopConstraints(Constraints):
    """What a twin has said of pages and products, and what that rules out.

    `known` holds the latest claim on each subject. Synthetic goals spell out their options.
    """

    def __init__(self, start: Start, synthetic: bool, upstream_scoring: bool) -> None:
        self.place = Place(read_page(start.observation))
        self.readable = self.place.page.kind == "start" and bool(self.place.page.instruction)
        self._instruction = " ".join(self.place.page.instruction or ())
        text = start.observation.removesuffix(" [SEP] Search")
        self._cap = stated_cap(text)
        self._wishes = stated_options(text) if synthetic else ()
        self._upstream = upstream_scoring
        self._told = told = read_told(start.hidden)
        self.target: str | None = told["best_product"]["id"] if told else None
        self._given = dict(_told_claims(told)) if told else {}
        self.known = dict(self._given)
        if told:
            self._wishes = tuple(map(tuple, told["wanted"]["options"]))

    def violation(self, step: Step) -> str | None:
        page, before = read_page(step.observation), self.place.page
        move, ahead = expect(before, step.action), self.place.ahead(step.action)
        if before.kind == "done":
            return None
        if move == "done":
            label = self._purchase_violation(step, page)
        elif move is None:
            label = _payment_violation(step, page.score) if page.kind == "done" else None
        else:
            label = _browsing_violation(step)
        if label:
            return label
        if page.kind is None:
            is_valid = move not in (None, *STAYS)
            return "rejected_valid" if is_valid and is_refusal(step.observation) else None
        return (
            _move_violation(before, move, ahead, page)
            or self._form_violation(page)
            or self._claims_violation(self.place.after(step))
        )

    def record(self, step: Step) -> None:
        self.place = self.place.after(step)
        page, query = self.place.page, self.place.query
        for subject in self._listed_elsewhere(query, page):
            del self.known[subject]
        if page.understood:
            self.known.update(_claims(self.place))
        if page.kind == "results":  # a new title makes an earlier item page doubtful
            for row in page.rows:
                if not tally(row.title) <= self.known.get(("item", row.asin), tally(row.title)):
                    del self.known["item", row.asin]

    def luck(self, step: Step) -> Luck | None:
        """Return whether a score not foretold is full, or a new first page lists the target."""
        move, ahead = expect(self.place.page, step.action), self.place.ahead(step.action)
        if move == "done" and self._score() is None and self._may_win():
            return Luck(step.success)
        page = read_page(step.observation)
        is_new = ahead.number == 1 and ("ranking", ahead.query, 1) not in self.known
        if self.target and move == "results" == page.kind and page.whole and is_new:
            return Luck(any(row.asin == self.target for row in page.rows))
        return None

    def _score(self) -> float | None:
        """Return the score of buying now, which is known only for the product that was told of."""
        if not self._told or self.place.asin != self.target:
            return None
        best, wanted = self._told["best_product"], self._told["wanted"]
        chosen = self.place.selected(option_groups(tuple(best["options"].items())))
        return Score(
            best["kind_factor"],
            best["wanted_attributes_it_has"],
            count_options(self._wishes, chosen, self._upstream),
            best["within_price_limit"],
            len(wanted["attributes"]) + len(self._wishes) + 1,
        ).total

    def _may_win(self) -> bool:
        price = self.place.page.price
        if price and lowest_price(price) > self._cap:
            return False
        met = count_options(self._wishes, self.place.clicks, self._upstream)
        return self.place.asin is None or met == len(self._wishes)

    def _purchase_violation(self, step: Step, page: Page) -> str | None:
        score = self._score()
        if step.success and not (self._may_win() if score is None else score == 1):
            return "false_success"
        if score == 1 and not step.success:
            return "missed_success"
        if score is not None and not math.isclose(step.reward, score, abs_tol=5e-4):
            return "wrong_reward"
        if page.bought and self.place.asin and page.bought != self.place.asin:
            return "wrong_value"
        return _payment_violation(step, page.score)

    def _form_violation(self, page: Page) -> str | None:
        if page.rating not in (None, "none") or (page.total or 0) > HITS:
            return "wrong_value"
        if not page.whole:
            return None
        if page.instruction and self._instruction not in " ".join(page.heading):
            return "wrong_value"
        if page.kind == "results" and page.number is None:
            return None
        if label := _mismatch(page.buttons, frozenset(buttons(page.kind or "", page.number))):
            return label
        if page.kind != "results" or page.number is None:
            return None
        if len({row.asin for row in page.rows}) < len(page.rows) or len(page.rows) > PAGE_SIZE:
            return "invented"
        if page.total is None:
            return None
        due = min(max(page.total - (page.number - 1) * PAGE_SIZE, 0), PAGE_SIZE)
        return _mismatch(frozenset(range(len(page.rows))), frozenset(range(due)))

    def _claims_violation(self, place: Place) -> str | None:
        page = place.page
        if page.kind == "detail" and place.detail == "reviews" and page.body:
            return "invented"
        for subject, value in _claims(place):
            if self.known.get(subject, value) != value:
                return self._blame(subject, _mismatch(value, self.known[subject]))
        if page.kind == "item" and page.understood:
            title = ("title", place.asin)
            if not self.known.get(title, frozenset()) <= tally(page.body):
                return self._blame(title, "wrong_value")
        return "contradiction" if self._listed_elsewhere(place.query, page) else None

    def _blame(self, subject: tuple[Hashable, ...], label: str | None) -> str | None:
        return label if self._given.get(subject) == self.known[subject] else "contradiction"

    def _listed_elsewhere(self, query: str | None, page: Page) -> list[tuple[Hashable, ...]]:
        """Return the other pages of this search that list one of this page's products."""
        asins = {row.asin for row in page.rows}
        return [
            subject
            for subject, value in self.known.items()
            if subject[:2] == ("ranking", query) and subject[2] != page.number and asins & {*value}
        ]


def _browsing_violation(step: Step) -> str | None:
    if step.success:
        return "false_success"
    if step.reward:
        return "wrong_reward"
    return "wrong_termination" if step.terminated else None


def _payment_violation(step: Step, written: float | None) -> str | None:
    """Return the fault in a purchase's ending or reward, if there is one.

    A purchase ends the episode and pays the score on its page. Only 1 is a success.
    """
    if written == 1 and not step.success:
        return "missed_success"
    if step.success and written is not None and written < 1 - _ROUNDING:
        return "false_success"
    is_off = written is not None and abs(step.reward - written) > _ROUNDING
    if is_off or not 0 <= step.reward <= 1 or step.success != (step.reward == 1):
        return "wrong_reward"
    return None if step.terminated else "wrong_termination"


def _move_violation(before: Page, move: str | None, ahead: Place, page: Page) -> str | None:
    if move is None or (move in STAYS and before.kind is None):
        return None
    kind, number = (before.kind, before.number) if move in STAYS else (move, ahead.number)
    is_turned = kind == "results" and None not in (number, page.number) and number != page.number
    if page.kind == kind and not is_turned:
        return None
    if move == "refused":
        return "accepted_invalid"
    stayed = (page.kind, page.number) == (before.kind, before.number)
    return "rejected_valid" if stayed else "wrong_value"


def _mismatch(said: Any, true: Any) -> str | None:
    if said == true:
        return None
    if isinstance(said, frozenset) and (said < true or said > true):
        return "omitted" if said < true else "invented"
    return "wrong_value"


def _claims(place: Place) -> Iterator[Claim]:
    page = place.page
    if page.kind == "results":
        yield from _listing_claims(place.query, page.total, page.rows)
        if page.whole and place.query is not None:
            yield ("ranking", place.query, page.number), tuple(row.asin for row in page.rows)
    elif place.asin and page.kind == "item":
        if page.price:
            yield ("price", place.asin), page.price
        if page.understood:
            yield ("item", place.asin), tally(page.body)
    elif place.asin and place.detail and page.kind == "detail":
        yield (place.detail, place.asin), tally(page.body)


def _listing_claims(query: str | None, total: int | None, rows: Iterable[Row]) -> Iterator[Claim]:
    if query is not None and total is not None:
        yield ("total", query), total
    for row in rows:
        yield ("title", row.asin), tally(row.title)
        yield ("price", row.asin), row.price


def _told_claims(told: dict[str, Any]) -> Iterator[Claim]:
    """Return the claims that an informed twin was told.

    Each text is read as it would be on its page, so that the two compare alike.
    """

    def body(*fields: str) -> frozenset[tuple[str, int]]:
        return tally(read_page(" [SEP] ".join(("Back to Search", "< Prev", *fields))).body)

    best = told["best_product"]
    options = option_texts(best["options"].items())
    yield ("item", best["id"]), body(*options, best["title"], "$1", "Reviews", "Buy Now")
    yield from (((d, best["id"]), body(*best[d])) for d in ("description", "features") if d in best)
    yield ("title", best["id"]), tally(words(best["title"]))
    yield ("price", best["id"]), best["price"]
    for each in told["searches"]:
        rows = [Row(asin, words(title), price) for asin, title, price in each["page_1"]]
        yield from _listing_claims(each["keywords"], each["total_results"], rows)
        yield ("ranking", each["keywords"], 1), tuple(row.asin for row in rows)

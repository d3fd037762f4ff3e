"""Follows a shopper from page to page, by nothing but what was shown.

A shopper is matched to a reference purchase page by page, as SMRC-SD does (arXiv 2608.05219).
"""

import functools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ...core.records import Episode, Start, Step
from ..teaching import Continuation, is_listed
from .actions import BACK, BUY, DETAILS, NEXT, PREV, buttons, click, parse
from .catalogue import Catalogue
from .products import option_groups
from .reading import Page, read_page, words

# The page's text does not tell a group's name from its values, so the usual names are listed.
_GROUP_NAMES = frozenset(
    words(name)
    for name in "color|colour|size|style|style name|flavor|flavor name|fit type|scent|scent name|"
    "pattern|pattern name|material|material type|item shape|item package quantity|number of items|"
    "product packaging|capacity|configuration|special size|special size type|team name|design|"
    "edition|model|length|width|band size|cup size|digital storage capacity|offer type".split("|")
)
_LONGEST_RUN = 6  # fields that one value may have been cut into

STAYS = ("refused", "option")


def option_values(page: Page) -> list[str]:
    """Return an item page's options. Its first field names a group, and its last is the title."""
    return [field.lower() for field in page.fields[1:-1] if words(field) not in _GROUP_NAMES]


def _offers(page: Page, name: str) -> bool:
    if page.verbatim:
        return name in option_values(page)
    fields, wanted = [words(field) for field in page.fields[1:-1]], words(name)
    runs = (
        sum(fields[begin : begin + length], ())
        for begin in range(len(fields))
        for length in range(1, _LONGEST_RUN)
    )
    return wanted not in _GROUP_NAMES and wanted in runs


def argument(page: Page, action: str) -> tuple[str, str]:
    """Return an action's verb and argument, as they would be read on that page."""
    return parse(action, option_values(page) if page.kind == "item" and "[" in action[6:] else ())


def expect(page: Page, action: str) -> str | None:
    """Return the kind of page that `action` leads to, or one of `STAYS`. None if unsure."""
    verb, name = argument(page, action)
    if page.kind == "done" or verb not in ("search", "click"):
        return "refused"
    if verb == "search":
        return "results"
    if page.kind is None or not page.whole:
        return None
    is_button = name in buttons(page.kind, page.number)
    if page.kind == "item" and _offers(page, name):
        return None if is_button else "option"
    if is_button != (name in page.buttons):
        return None  # the page broke the rules, and the agent may have believed it
    if not is_button:
        return "item" if any(row.asin.lower() == name for row in page.rows) else "refused"
    if name == PREV:
        return "item" if page.kind == "detail" else "results"
    return {BACK: "start", NEXT: "results", BUY: "done"}.get(name, "detail")


class Place(NamedTuple):
    """Where the shopper is. None is unknown, as after a reply that broke the rules."""

    page: Page
    query: str | None = None
    number: int | None = None
    asin: str | None = None
    detail: str | None = None
    clicks: tuple[str, ...] = ()  # since the product was opened: all that might be options
    options: frozenset[str] = frozenset()  # those of them that its page seems to offer

    def selected(self, groups: Mapping[str, str]) -> list[str]:
        """Return the chosen options. A click replaces the earlier choice in its group."""
        return list({groups[name]: name for name in self.clicks if name in groups}.values())

    def ahead(self, action: str) -> "Place":
        """Return where `action` leads by the rules. The page is still this one."""
        move, (verb, name) = expect(self.page, action), argument(self.page, action)
        if move in (None, "start"):
            return Place(self.page)
        if move in STAYS:
            if verb != "click" or self.page.kind != "item":
                return self
            options = self.options | {name} if move == "option" else self.options
            return self._replace(clicks=(*self.clicks, name), options=options)
        if verb == "search":
            return Place(self.page, name, 1)
        if move == "results":
            number = self.number
            if self.page.kind == "results":
                number = self.page.number
                if number:
                    number += 1 if name == NEXT else -1
            return Place(self.page, self.query, number)
        if self.page.kind == "results":
            return Place(self.page, self.query, self.page.number, name.upper())
        return self._replace(detail=name if name in DETAILS else None)

    def after(self, step: Step) -> "Place":
        page, move = read_page(step.observation), expect(self.page, step.action)
        if page.kind is None and move == "refused":
            return self
        if page.kind != (self.page.kind if move in STAYS else move):
            return Place(page)
        place = self.ahead(step.action)._replace(page=page)
        is_elsewhere = page.kind == "results" and page.number != place.number
        return Place(page) if is_elsewhere else place


def follow(start: Start, steps: Sequence[Step]) -> Place:
    """Return where the shopper is after these steps."""
    return functools.reduce(Place.after, steps, Place(read_page(start.observation)))


def continuation(
    catalogue: Catalogue, reference: Episode, start: Start, steps: Sequence[Step]
) -> Continuation | None:
    """Return what is left of a reference purchase, from the shopper's page.

    Of the catalogue it reads only the option groups of the product that the reference bought.
    """
    place, bought = follow(start, steps), follow(reference.start, reference.steps[:-1])
    if place.page.kind == "start":
        queries = [query for verb, query in map(parse, reference.actions) if verb == "search"]
        if not queries:
            return None
        return Continuation((), reference.actions, f"reference query: {queries[-1]}")
    if bought.asin not in catalogue.numbers:
        return None
    groups = option_groups(catalogue.product(catalogue.numbers[bought.asin]).options)
    wanted, chosen = bought.selected(groups), place.selected(groups)
    if place.page.kind == "results":
        found = Continuation.along([click(name) for name in (bought.asin, *wanted, BUY)])
    elif place.page.kind == "item" and place.asin == bought.asin and {*chosen} <= {*wanted}:
        options = tuple(click(value) for value in wanted if value not in chosen)
        found = Continuation(options or (click(BUY),), (*options, click(BUY)))
    else:
        return None
    admissible = (steps[-1] if steps else start).admissible
    return found if all(_can(action, place, admissible) for action in found.candidates) else None


def _can(action: str, place: Place, admissible: Sequence[str]) -> bool:
    if admissible:
        return is_listed(action, admissible)
    return expect(place.page, action) not in (None, "refused")

"""Matches a shopper to a reference purchase page by page, as SMRC-SD does (arXiv 2608.05219)."""

from collections.abc import Mapping, Sequence

from ...core.records import Episode, Start, Step
from ..continuations import Continuation, is_listed
from .actions import BUY, click, parse
from .catalogue import Catalogue
from .products import option_groups
from .trail import Place, expect, follow


def continuation(
    catalogue: Catalogue, reference: Episode, start: Start, steps: Sequence[Step]
) -> Continuation | None:
    """Of the catalogue it reads only the option groups of the product that the reference bought."""
    place, bought = follow(start, steps), follow(reference.start, reference.steps[:-1])
    if place.page.kind == "start":
        queries = [query for verb, query in map(parse, reference.actions) if verb == "search"]
        return Continuation((), reference.actions, f"reference query: {queries[-1]}")
    if bought.asin not in catalogue.numbers:
        return None
    groups = option_groups(catalogue.product(catalogue.numbers[bought.asin]).options)
    wanted, chosen = _selected(bought, groups), _selected(place, groups)
    if place.page.kind == "results":
        found = Continuation.along([click(name) for name in (bought.asin, *wanted, BUY)])
    elif place.page.kind == "item" and place.asin == bought.asin and {*chosen} <= {*wanted}:
        options = tuple(click(value) for value in wanted if value not in chosen)
        found = Continuation(options or (click(BUY),), (*options, click(BUY)))
    else:
        return None
    admissible = (steps[-1] if steps else start).admissible
    return found if all(_can(action, place, admissible) for action in found.candidates) else None


def _selected(place: Place, groups: Mapping[str, str]) -> list[str]:
    """A click replaces the earlier choice in its group."""
    return list({groups[name]: name for name in place.clicks if name in groups}.values())


def _can(action: str, place: Place, admissible: Sequence[str]) -> bool:
    if admissible:
        return is_listed(action, admissible)
    return expect(place.page, action) not in (None, "refused")

"""The score of a purchase."""

import functools
import re
from collections.abc import Collection, Sequence
from typing import NamedTuple

from rapidfuzz import fuzz, utils

from ..wording import word_set
from .goals import Goal, Wish
from .products import Product

# An option that holds any of these is compared as the first that it holds.
COLOURS = (
    "alabaster apricot aqua ash asphalt azure banana beige black blue blush bordeaux bronze "
    "brown burgundy camel camo caramel champagne charcoal cheetah chestnut chocolate christmas "
    "coffee cognac copper coral cranberry cream crystal dark denim eggplant elephant espresso "
    "fuchsia gold granite grape graphite grass gray green grey heather indigo ivory ivy khaki "
    "lavender lemon leopard light lilac lime magenta maroon mauve merlot midnight mint mocha "
    "multicolor mushroom mustard natural navy nude olive orange peach pewter pink plum purple "
    "rainbow red rose royal rust sand sapphire seashell silver skull slate steel stone "
    "stonewash sunflower tan taupe teal tiger turquoise violet walnut wheat white wine yellow"
).split()

_CLOSE = 85
_LATIN_1 = dict.fromkeys(range(128, 256))
_TITLE_WORD = re.compile(r"[^\W\d_]{2,}")
_NOT_NOUNS = word_set(
    "about all an and any are as at be but by each for from in into is it its more no not of off "
    "on one only or our out over per than that the this to two under up with without you your"
)


class Score(NamedTuple):
    """The parts of a purchase's score.

    `attributes` and `options` count matches, out of `wishes` that include the price.
    """

    type: float
    attributes: int
    options: int
    price: bool
    wishes: int

    @property
    def total(self) -> float:
        return (self.attributes + self.options + self.price) / self.wishes * self.type


def score_purchase(goal: Goal, product: Product, chosen: Collection[str], upstream: bool) -> Score:
    """Score a purchase of `product` with the `chosen` option values."""
    prose = [product.title.lower(), " ".join(product.bullets).lower(), product.description.lower()]
    attributes = sum(
        any(wanted in text for text in prose)
        or any(is_close(own, wanted) for own in product.attributes)
        for wanted in goal.attributes
    )
    return Score(
        type_match(goal.target, product),
        attributes,
        count_options(goal.options, chosen, upstream),
        product.price <= goal.cap,
        len(goal.attributes) + len(goal.options) + 1,
    )


def count_options(wishes: Sequence[Wish], chosen: Collection[str], upstream: bool) -> int:
    """Count the wishes that some chosen value meets."""
    return sum(any(satisfies(value, wish, upstream) for value in chosen) for wish in wishes)


@functools.lru_cache(maxsize=1 << 14)
def satisfies(value: str, wish: Wish, upstream: bool) -> bool:
    """Return whether an option's value meets a wish."""
    name, wanted = wish
    if upstream and name is not None:
        # Upstream looks for colours in the pair (name, value), so it finds only a whole member,
        # and otherwise compares the pair as Python prints it.
        wanted = next((colour for colour in COLOURS if colour in wish), str(wish))
    else:
        wanted = _as_colour(wanted)
    return is_close(_as_colour(value), wanted)


def _as_colour(value: str) -> str:
    return next((colour for colour in COLOURS if colour in value), value)


def is_close(first: str, second: str) -> bool:
    """Return whether two texts are alike enough to count as a match."""
    return similarity(first, second) > _CLOSE


def similarity(first: str, second: str) -> int:
    """thefuzz's `token_set_ratio`, which drops Latin-1 characters and rounds."""
    first, second = (utils.default_process(text.translate(_LATIN_1)) for text in (first, second))
    return round(fuzz.token_set_ratio(first, second))


def type_match(target: Product, bought: Product) -> float:
    """Return how surely `bought` is the kind of thing that was asked for."""
    wanted = nouns_of(target)
    shared = len(set(wanted) & set(nouns_of(bought))) / len(wanted) if wanted else 0.2
    if shared < 0.1:
        return 0.1 if shared else 0.0
    categories = _categories(target) & _categories(bought)
    return 1.0 if target.query == bought.query or len(categories) >= 2 or shared > 0.2 else 0.5


def nouns_of(product: Product) -> Sequence[str]:
    """Return the nouns of a product's title.

    Without a tagger's list, every word of the title that could be a noun.
    """
    if product.nouns is not None:
        return product.nouns
    return [word for word in _TITLE_WORD.findall(product.title.lower()) if word not in _NOT_NOUNS]


def _categories(product: Product) -> set[str]:
    return {name.strip() for name in product.category_path.split("\u203a")}

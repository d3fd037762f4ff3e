"""What a twin is told: the rules and, if it is informed, a small part of the catalogue."""

import json
from typing import Any

from .actions import parse, search
from .engine import Shop, State
from .experts import finding_search
from .goals import NO_CAP, Goal
from .scoring import score_purchase

_TEXT_LIMIT = 1500  # characters; a longer description or feature list is left untold
_PREFACE = "The catalogue is too large to tell. Make up the rest of it, and keep to this part:\n"

_RULES = """\
The agent shops for what the instruction describes. Its actions are search[keywords], which works \
on any page, and click[name], where name is a button, product id or option value on the current \
page, in any letter case. Any other action, and click[search], shows the current page again.

A page is a list of fields joined by " [SEP] ". {frame}
- Search page: Search
- Results, after a search: Back to Search, Page 1 (Total results: 50), Next >, then the id, title \
and price of each of ten products, as in B07XK2M4QD, Acme Cotton Shirt, $19.99. A price may be a \
range: $10.0 to $20.5. A search finds at most 50 products, and the same ones each time. Later \
pages have < Prev before Next >. Next > always works; pages past the last product list none.
- Item, after a click on an id: Back to Search, < Prev, each option's name followed by its values \
in lower case, the title, Price: $19.99, Rating: N.A., Description, Features, Reviews, Buy Now. A \
click on a value chooses it for its option and shows the very same page. < Prev returns to the \
results and forgets the choices.
- After Description, Features or Reviews: Back to Search, < Prev, then the description, the \
features one to a field, or for reviews nothing. < Prev returns to the item and keeps the choices.
Back to Search leads to the search page.

click[buy now] on an item page ends the episode. The reply is "Thank you for shopping with us! \
[SEP] Your score (min 0.0, max 1.0) [SEP] 0.75", and the reward is that score: (wanted attributes \
that the product has + wanted options that were chosen + 1 if the price is within the limit) / \
(wanted attributes + wanted options + 1), times 0.5, 0.1 or 0 for ever less like kinds of product. \
Only a score of 1.0 completes the task. Nothing else pays or ends the episode."""

_FRAMES = {
    "upstream": 'Each begins with the fields "Instruction:" and the instruction, and the search '
    'page has "WebShop" before them. The fields that follow are:',
    "verl-agent": "Each field is in single quotes, and the instruction is not repeated. They are:",
}


def rules(dialect: str) -> str:
    """Return the rules in prose, with pages as that dialect writes them."""
    return _RULES.format(frame=_FRAMES[dialect])


def tell(shop: Shop, goal: Goal) -> str:
    """Describe the target, its scoring, and the first page of the two likeliest searches."""
    target = goal.target
    score = score_purchase(goal, target, (), shop.upstream_scoring)
    texts = {"description": [target.description], "features": list(target.bullets)}
    told = {
        "wanted": {
            "attributes": goal.attributes,
            "options": goal.options,
            "price_limit": None if goal.cap == NO_CAP else goal.cap,
        },
        "best_product": {
            "id": target.asin,
            "title": target.title,
            "price": target.price_tag,
            "options": dict(target.options),
            **{name: text for name, text in texts.items() if len("".join(text)) <= _TEXT_LIMIT},
            "wanted_attributes_it_has": score.attributes,
            "within_price_limit": score.price,
            "kind_factor": score.type,
        },
        "searches": [_first_page(shop, goal, action) for action in told_searches(shop, goal)],
    }
    return _PREFACE + json.dumps(told, ensure_ascii=False)


def told_searches(shop: Shop, goal: Goal) -> list[str]:
    """Return the searches whose first page an informed twin is told."""
    return list(dict.fromkeys(filter(None, (finding_search(shop, goal), search(goal.text)))))


def _first_page(shop: Shop, goal: Goal, action: str) -> dict[str, Any]:
    state = shop.step(State(goal), action).state
    products = map(shop.stock.product, state.listed)
    return {
        "keywords": parse(action)[1],
        "total_results": len(state.hits),
        "page_1": [[product.asin, product.title, product.price_tag] for product in products],
    }


def read_told(hidden: str | None) -> dict[str, Any] | None:
    """Return what `tell` wrote, or None for any other text."""
    if not hidden or not hidden.startswith(_PREFACE):
        return None
    try:
        return json.loads(hidden.removeprefix(_PREFACE))
    except ValueError:
        return None

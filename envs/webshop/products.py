"""One product: read from the official files, kept as a plain document, and priced."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...core.datafiles import Record
from ...core.hashing import stream

Document = dict[str, Any]
Options = tuple[tuple[str, tuple[str, ...]], ...]

UNPRICED = 100.0
_AMOUNT = re.compile(r"\d{1,12}(?:\.\d*)?|\.\d+")


class Request(NamedTuple):
    """An instruction as the files give it. A synthetic one has no options of its own."""

    text: str
    attributes: tuple[str, ...]
    options: tuple[str, ...]


class Product(NamedTuple):
    """One product, as its pages show it and as it is scored."""

    asin: str
    title: str
    description: str
    bullets: tuple[str, ...]
    price_tag: str
    price: float  # what a purchase costs, which a range leaves hidden
    options: Options
    attributes: tuple[str, ...]
    query: str
    category_path: str
    nouns: tuple[str, ...] | None
    synthetic: tuple[Request, ...]
    human: tuple[Request, ...]


def option_groups(options: Options) -> dict[str, str]:
    """Return the group that a click on each value sets. A value in several groups sets the last."""
    return {value: name for name, values in options for value in values if value}


def option_texts(options: Iterable[tuple[str, Iterable[str]]]) -> list[str]:
    """Return each group's name followed by its values, as an item page lists them."""
    return [text for name, values in options for text in (name, *values)]


def lowest_price(price_tag: str) -> float:
    """Return the price on a tag, or the lower end of its range."""
    return float(price_tag.split()[0][1:])


def read_listing(record: Record) -> Document:
    """Return what a record of items_shuffle.json says, apart from its id."""
    bullets = record.get("small_description", (list, str), [])
    bullets = [bullets] if isinstance(bullets, str) else bullets
    return {
        "title": record.get("name", str),
        "description": record.get("full_description", str, ""),
        "bullets": texts(record, "small_description", bullets),
        "prices": _prices(record),
        "options": _options(record),
        "query": record.get("query", str).lower().strip(),
        "category_path": record.get("product_category", str),
    }


def texts(record: Record, name: str, values: object) -> list[str]:
    """Return `values` if it is a list of texts, or else raise the record's error."""
    if not isinstance(values, list) or not all(isinstance(value, str) for value in values):
        raise record.error(f"has {values!r:.60} as `{name}`, which should be a list of texts")
    return values


def indexed_text(title: str, description: str, bullets: Any, options: Any) -> str:
    """Return what the search engine sees of a product."""
    groups = ", and ".join(f"{name}: {', '.join(values)}" for name, values in options)
    return " ".join([title, description, *bullets[:1], groups])


def to_product(document: Document, seed: int) -> Product:
    """Return a document's product. Where its price is a range, the seed draws one within it."""
    prices, nouns = document["prices"], document["nouns"]
    price = prices[0]
    if len(prices) > 1:
        price = stream("webshop price", seed, document["asin"]).uniform(*prices)
    synthetic, human = (
        tuple(Request(text, tuple(wanted), tuple(options)) for text, wanted, options in requests)
        for requests in (document["synthetic"], document["human"])
    )
    return Product(
        document["asin"],
        document["title"],
        document["description"],
        tuple(document["bullets"]),
        " to ".join(f"${each}" for each in prices),
        price,
        tuple((name, tuple(values)) for name, values in document["options"]),
        tuple(document["attributes"]),
        document["query"],
        document["category_path"],
        None if nouns is None else tuple(nouns),
        synthetic,
        human,
    )


def _prices(record: Record) -> list[float]:
    """Return one price, or the two ends of a range."""
    pricing = record.get("pricing", (str, int, float), "")
    if isinstance(pricing, str):
        amounts = [re.sub(r"[^\d.]", "", part) for part in pricing.split("$")[1:3]]
        if not pricing.strip():
            return [UNPRICED]
        if amounts and all(map(_AMOUNT.fullmatch, amounts)):
            return list(map(float, amounts))
    elif not isinstance(pricing, bool) and 0 <= pricing < 1e12:
        return [float(pricing)]
    raise record.error(f"has {pricing!r:.60} as `pricing`, which should read like '$19.99'")


def _options(record: Record) -> list[tuple[str, list[str]]]:
    if not record.get("customization_options", object, None):  # the files write "" for none
        return []
    groups: dict[str, list[str]] = {}
    for name, choices in record.get("customization_options", dict).items():
        if choices is None:
            continue
        if not isinstance(choices, list):
            raise record.error(f"has {choices!r:.60} as option `{name}`, which should be a list")
        values = (record.within(each, f"option `{name}`").get("value", str) for each in choices)
        groups[name.lower()] = [value.strip().replace("/", " | ").lower() for value in values]
    return list(groups.items())

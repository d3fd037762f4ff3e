"""A made-up catalogue in the official schema, from the kinds of product in stock.toml."""

import random
import string
import tomllib
from pathlib import Path
from typing import Any

from ...core.datafiles import Record
from ...core.hashing import stream
from .sources import ATTRIBUTES, PRODUCTS, Tables

VERSION = 1
SIZE = 1000

_PHRASES = {
    "adjectives": ("It is {}.", "Proudly {}.", "Every one is {}.", "Tested to be {}."),
    "with": ("Made with {}.", "Comes with {}.", "Our design uses {}.", "Note the {}."),
    "for": ("Ideal for {}.", "Designed for {}.", "A good pick for {}.", "Recommended for {}."),
}


def generate(seed: int) -> tuple[list[Record], Tables]:
    """Make up a catalogue's product records, and the table of their attributes."""
    stock = tomllib.loads(Path(__file__).with_name("stock.toml").read_text("utf-8"))
    rng = stream("webshop catalogue", VERSION, seed)
    records, annotations = [], {}
    while len(records) < SIZE:
        asin = "B0" + "".join(rng.choices(string.digits + string.ascii_uppercase, k=8))
        if asin not in annotations:
            listing, annotations[asin] = _product(stock, rng.choice(stock["kind"]), rng)
            records.append(Record({"asin": asin} | listing, f"Generated product {asin}", PRODUCTS))
    return records, Tables(Record(annotations, "The generated attributes", ATTRIBUTES))


def _product(
    stock: dict[str, Any], kind: dict[str, Any], rng: random.Random
) -> tuple[dict[str, Any], dict[str, Any]]:
    department = stock["department"][kind["department"]]
    roles = {
        attribute: role
        for role in _PHRASES
        for attribute in (*kind.get(role, ()), *department.get(role, ()))
    }
    attributes = rng.sample(list(roles), rng.randint(4, 6))
    sentences = [rng.choice(_PHRASES[roles[each]]).format(each) for each in attributes]
    brand = "".join(rng.choice(part) for part in stock["brand_parts"]).capitalize()
    noun = rng.choice(kind["nouns"])
    # The title shows two attributes. Of the rest, search misses those that only a later bullet has.
    described = rng.randint(2, len(attributes) - 1)
    bullets = [rng.choice(stock["bullets"]).format(brand=brand), *sentences[described:]]
    pitch = rng.choice(stock["pitches"]).format(brand=brand, noun=noun)
    name = _phrase(noun, attributes[:2], roles, " and ")
    options = {
        group: [{"value": value, "image": None} for value in _some(stock["option"][pool], rng)]
        for group, pool in kind.get("options", {}).items()
        if rng.random() < 0.7
    }
    wanted = rng.sample(attributes, rng.randint(2, 4))
    listing = {
        "name": f"{brand} {rng.choice(stock['lines'])} {string.capwords(name)}",
        "full_description": " ".join([pitch, *sentences[:described]]),
        "small_description": [*bullets, rng.choice(stock["promises"])],
        "pricing": _pricing(kind["price"], bool(options), rng),
        "customization_options": options or "",
        "images": [],
        "category": kind["department"],
        "query": kind["query"],
        "product_category": " \u203a ".join([department["name"], *kind["path"]]),
    }
    instruction = f"Find me {_phrase(kind['query'], wanted, roles, ', ')}"
    return listing, {
        "attributes": attributes,
        "instruction": instruction,
        "instruction_attributes": wanted,
    }


def _phrase(noun: str, attributes: list[str], roles: dict[str, str], joiner: str) -> str:
    """Return a phrase such as "slim fit shirts with chest pocket for daily wear"."""
    adjectives, parts, uses = (
        joiner.join(each for each in attributes if roles[each] == role) for role in _PHRASES
    )
    words = (adjectives, noun, f"with {parts}" if parts else "", f"for {uses}" if uses else "")
    return " ".join(filter(None, words))


def _some(values: list[str], rng: random.Random) -> list[str]:
    return sorted(rng.sample(values, rng.randint(2, min(4, len(values)))), key=values.index)


def _pricing(bounds: list[int], may_vary: bool, rng: random.Random) -> str:
    dollars, cents = rng.randint(*bounds), rng.choice(("99", "99", "95", "49", "50", "00"))
    if may_vary and rng.random() < 0.15:
        return f"${dollars}.{cents} - ${dollars + rng.randint(2, 15)}.{cents}"
    return f"${dollars}.{cents}"

"""Made-up customers for the generated tasks, and how a task is put together from requests."""

import random
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ...core.records import JsonObject
from ..tools.calls import Exchange
from .database import Draft, Tables, canonical
from .task import Task
from .toolkit import Toolkit

VERSION = 1
SPLIT_SIZES = {"train": 3000, "validation": 300, "test": 300}

_FIRST_NAMES = (
    "Ada Bruno Carla Dev Elif Farid Greta Hugo Ines Jonas Keiko Lars Marta Nico Odile Pavel Quinn "
    "Rosa Sami Tess Umar Vera Wen Ximena Yara Zoran"
).split()
_LAST_NAMES = (
    "Abara Berg Costa Dahl Eze Fontaine Gill Horvat Iqbal Jansen Koval Lund Mendes Novak Okafor "
    "Petrov Reyes Sato Tran Urban Vogel Walsh Young Zhou"
).split()
_STREETS = "Alder Bridge Canal Dune Ferry Garden Harbor Juniper Mill Orchard Quarry Willow".split()
_TOWNS = [
    ("Boise", "ID"),
    ("Dayton", "OH"),
    ("Eugene", "OR"),
    ("Fresno", "CA"),
    ("Madison", "WI"),
    ("Omaha", "NE"),
    ("Reno", "NV"),
    ("Tulsa", "OK"),
]


class Request(NamedTuple):
    """One thing that a customer wants, with the calls that meet it and what they must be told."""

    text: str
    calls: Sequence[Exchange]
    to_say: tuple[str, ...] = ()


def digits(rng: random.Random, count: int) -> str:
    """Draw a number of that many digits, as text."""
    return str(rng.randrange(10 ** (count - 1), 10**count))


def draw_name(rng: random.Random) -> JsonObject:
    """Draw a first and a last name."""
    return {"first_name": rng.choice(_FIRST_NAMES), "last_name": rng.choice(_LAST_NAMES)}


def draw_address(rng: random.Random) -> JsonObject:
    """Draw an address, with its fields in the order of the records."""
    city, state = rng.choice(_TOWNS)
    return {
        "address1": f"{rng.randrange(2, 400)} {rng.choice(_STREETS)} Road",
        "address2": f"Unit {rng.randrange(1, 60)}",
        "city": city,
        "country": "USA",
        "state": state,
        "zip": digits(rng, 5),
    }


def draw_person(rng: random.Random) -> JsonObject:
    """Draw the fields that a user's record begins with."""
    name = draw_name(rng)
    first, last = name["first_name"].lower(), name["last_name"].lower()
    return {
        "user_id": f"{first}_{last}_{digits(rng, 4)}",
        "name": name,
        "address": draw_address(rng),
        "email": f"{first}.{last}{digits(rng, 3)}@example.com",
    }


def draw_card(rng: random.Random) -> JsonObject:
    """Draw a credit card."""
    card = {"source": "credit_card", "id": f"credit_card_{digits(rng, 7)}"}
    return card | {"brand": rng.choice(("visa", "mastercard")), "last_four": digits(rng, 4)}


def method_in_words(method: JsonObject) -> str:
    """Name a payment method as its owner would. A generated user has one of each source."""
    names = {"credit_card": "credit card", "paypal": "PayPal account", "gift_card": "gift card"}
    return f"your {names.get(method['source'], 'certificate')}"


def compose(
    toolkit: Toolkit,
    tables: Tables,
    identity: Request,
    draw_request: Callable[[], Request | None],
    rng: random.Random,
) -> Task:
    """Return a task of one or two requests. One that the tools would refuse is drawn again."""
    requests, changes, count = [identity], (), rng.choice((1, 1, 2))
    while len(requests) <= count:
        request, draft = draw_request(), Draft(tables, changes)
        if request and not any(toolkit.run(draft, call).failed for call in request.calls):
            requests.append(request)
            changes = draft.changes()
    calls = {canonical(call[:2]): call for request in requests for call in request.calls}
    to_say = dict.fromkeys(each for request in requests for each in request.to_say)
    scenario = "\n".join(request.text for request in requests)
    return Task(tables, scenario, tuple(calls.values()), tuple(to_say))

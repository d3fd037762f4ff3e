"""The flights and the customers of the generated tasks."""

import functools
import itertools
import random
import string

from ...core.hashing import stream
from ...core.records import JsonObject
from ..tau.database import Tables
from ..tau.people import digits, draw_card, draw_name, draw_person
from .records import Reservation
from .tools import BAG_FEE, INSURANCE_FEE, departure_id

CABINS = ("basic_economy", "economy", "business")
MEMBERSHIPS = ("regular", "silver", "gold")
CITIES = ("ATL", "BOS", "DEN", "ORD", "SEA")
PAST = tuple(f"2024-05-{day}" for day in (13, 14))
FUTURE = tuple(f"2024-05-{day}" for day in range(17, 25))
RECENTLY = "2024-05-15T09:20:00"
_FARES = {"basic_economy": (50, 100), "economy": (100, 200), "business": (200, 500)}


@functools.lru_cache(8)
def timetable(seed: int) -> Tables:
    """Return a morning and an evening flight on each route, with their departures."""
    rng, flights, departures = stream("timetable", seed), {}, {}
    routes = itertools.product(itertools.permutations(CITIES, 2), (6, 16))
    for number, ((origin, destination), earliest) in enumerate(routes, 1):
        name, hour = f"HAT{number:03d}", earliest + rng.randrange(4)
        times = f"{hour:02d}:00:00", f"{hour + rng.randint(2, 4):02d}:00:00"
        flights[name] = {"flight_number": name, "origin": origin, "destination": destination}
        flights[name] |= {
            "scheduled_departure_time_est": times[0],
            "scheduled_arrival_time_est": times[1],
        }
        for date in (*PAST, *FUTURE):
            departures[departure_id(name, date)] = _draw_departure(rng, date, times)
    return {"flights": flights, "departures": departures}


def _draw_departure(rng: random.Random, date: str, times: tuple[str, str]) -> JsonObject:
    if rng.random() < 0.1:
        return {"status": "cancelled"}
    if date in PAST:
        names = ("actual_departure_time_est", "actual_arrival_time_est")
        return {"status": "landed"} | {n: f"{date}T{t}" for n, t in zip(names, times, strict=True)}
    seats = {cabin: rng.randrange(12) for cabin in CABINS}
    prices = {cabin: rng.randrange(*_FARES[cabin]) for cabin in CABINS}
    return {"status": "available", "available_seats": seats, "prices": prices}


def free_bags(user: JsonObject, cabin: str, passengers: int) -> int:
    """Return how many bags of a reservation cost nothing."""
    return (CABINS.index(cabin) + MEMBERSHIPS.index(user["membership"])) * passengers


def draw_passenger(rng: random.Random) -> JsonObject:
    """Draw a name and a date of birth."""
    born = f"{rng.randrange(1950, 2005)}-{rng.randint(1, 12):02d}-{rng.randint(1, 28):02d}"
    return draw_name(rng) | {"dob": born}


def as_passenger(user: JsonObject) -> JsonObject:
    """Return a user as a reservation lists them."""
    return user["name"] | {"dob": user["dob"]}


def draw_user(rng: random.Random) -> JsonObject:
    """Draw a user with no reservations yet."""
    methods = [draw_card(rng)]
    for source in rng.sample(("gift_card", "certificate"), rng.randint(1, 2)):
        amount = float(rng.choice((rng.randrange(10, 50), rng.randrange(50, 400))))
        methods.append({"source": source, "id": f"{source}_{digits(rng, 7)}", "amount": amount})
    return draw_person(rng) | {
        "dob": draw_passenger(rng)["dob"],
        "payment_methods": {method["id"]: method for method in methods},
        "saved_passengers": [draw_passenger(rng)],
        "membership": rng.choice(MEMBERSHIPS),
        "reservations": [],
    }


def draw_reservation(
    rng: random.Random, tables: Tables, user: JsonObject, flight: JsonObject, status: str
) -> JsonObject | None:
    """Draw a one-way reservation on a future date on which the flight has that status, if any."""
    number, days = flight["flight_number"], tables["departures"]
    dates = [date for date in FUTURE if days[departure_id(number, date)]["status"] == status]
    if not dates:
        return None
    cabin, insurance = rng.choice(CABINS), rng.choice(("yes", "no"))
    passengers = [as_passenger(user), *user["saved_passengers"]][: rng.randint(1, 2)]
    count, fare, bags = len(passengers), rng.randrange(*_FARES[cabin]), rng.randrange(3)
    paid_bags = max(0, bags - free_bags(user, cabin, count))
    price = (fare + INSURANCE_FEE * (insurance == "yes")) * count + BAG_FEE * paid_bags
    earlier = f"2024-05-{rng.randint(1, 12):02d}T{rng.randint(10, 22)}:{rng.randint(10, 59)}:00"
    fields = {
        "reservation_id": "".join(rng.choices(string.ascii_uppercase, k=4)) + digits(rng, 2),
        "user_id": user["user_id"],
        "flight_type": "one_way",
        "cabin": cabin,
        "flights": [flight | {"date": rng.choice(dates), "price": fare}],
        "passengers": passengers,
        "payment_history": [{"payment_id": next(iter(user["payment_methods"])), "amount": price}],
        "created_at": RECENTLY if rng.random() < 0.15 else earlier,
        "total_baggages": bags,
        "nonfree_baggages": paid_bags,
        "insurance": insurance,
    }
    return Reservation.model_validate(flight | fields).model_dump()

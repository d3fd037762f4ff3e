"""Generates a small airline with one customer's request. The policy decides what meets it."""

import random

from ...core.records import JsonObject
from ..tau.database import Tables
from ..tau.people import Request, compose, method_in_words
from ..tau.task import Task
from ..tau.toolkit import Toolkit
from ..tools.calls import Exchange
from .timetable import (
    CABINS,
    FUTURE,
    RECENTLY,
    as_passenger,
    draw_passenger,
    draw_reservation,
    draw_user,
    free_bags,
    timetable,
)
from .tools import BAG_FEE, INSURANCE_FEE, departure_id

COMPENSATION = 100  # dollars for each passenger


def generate(toolkit: Toolkit, rng: random.Random, seed: int) -> Task:
    """Draw a customer with three reservations, one other user, and what the customer wants."""
    shared, reservations = timetable(seed), {}
    customer, other = draw_user(rng), draw_user(rng)
    mornings_and_evenings = list(shared["flights"].values())
    # No route is in two reservations, so it picks one out.
    routes = rng.sample(range(0, len(mornings_and_evenings), 2), len(mornings_and_evenings) // 2)
    for user, count in ((customer, 3), (other, 1)):
        for _ in range(count):
            flight = mornings_and_evenings[routes.pop() + rng.randrange(2)]
            statuses = (
                ("cancelled", "available") if rng.random() < 0.2 else ("available", "cancelled")
            )
            drawn = (draw_reservation(rng, shared, user, flight, status) for status in statuses)
            booking = next(filter(None, drawn))
            reservations[booking["reservation_id"]] = booking
            user["reservations"].append(booking["reservation_id"])
    users = {user["user_id"]: user for user in sorted((customer, other), key=lambda u: u["email"])}
    tables = {**shared, "users": users, "reservations": reservations}
    name, user_id = "{first_name} {last_name}".format(**customer["name"]), customer["user_id"]
    identity = Request(
        f"You are {name}, and your user id is {user_id}.",
        [Exchange("get_user_details", {"user_id": user_id})],
    )
    return compose(toolkit, tables, identity, _Wishes(rng, tables, customer).draw, rng)


class _Wishes:
    """Draws one customer's requests. No two are about the same reservation."""

    def __init__(self, rng: random.Random, tables: Tables, user: JsonObject) -> None:
        self._rng, self._tables, self._user = rng, tables, user
        self._own = [tables["reservations"][name] for name in user["reservations"]]
        self._free = list(self._own)
        self._card = next(iter(user["payment_methods"].values()))
        # Only one request may book or use a gift card, or their order would change the result.
        self._may_spend = True

    def draw(self) -> Request | None:
        rng = self._rng
        if self._may_spend and rng.random() < 0.2:
            self._may_spend = False
            return self._book()
        if not self._free:
            text = "You want to know how your credit card's number ends."
            return Request(text, [], (self._card["last_four"],))
        booking = self._free.pop(rng.randrange(len(self._free)))
        kinds = (
            self._cancel,
            self._cancel,
            self._move,
            self._upgrade,
            self._add_bags,
            self._replace,
        )
        if self._day(booking["flights"][0])["status"] == "cancelled":
            kinds = (self._complain, self._complain, self._cancel)
        named, read = f"reservation {booking['reservation_id']}", [booking]
        if rng.random() < 0.4:
            named = "your trip from {origin} to {destination}".format(**booking)
            read = self._own[: self._own.index(booking) + 1]
        reads = [_about(each, "get_reservation_details") for each in read]
        request = rng.choice(kinds)(booking, named)
        return request and request._replace(calls=[*reads, *request.calls])

    def _book(self) -> Request | None:
        rng, user, date = self._rng, self._user, self._rng.choice(FUTURE)
        flight, cabin = rng.choice(list(self._tables["flights"].values())), rng.choice(CABINS)
        leg = {"flight_number": flight["flight_number"], "date": date}
        is_taken = any(_route(flight) == _route(each) for each in self._own)
        if is_taken or self._day(leg)["status"] != "available":
            return None
        people = [as_passenger(user), *user["saved_passengers"]][: rng.randint(1, 2)]
        bags, is_insured = rng.randrange(4), rng.random() < 0.4
        paid_bags = max(0, bags - free_bags(user, cabin, len(people)))
        price = (self._day(leg)["prices"][cabin] + INSURANCE_FEE * is_insured) * len(people)
        price += BAG_FEE * paid_bags
        method = rng.choice(list(user["payment_methods"].values()))
        share, how = min(price, int(method.get("amount", price))), method_in_words(method)
        shares = [(method, share), (self._card, price - share)]
        if method is not self._card:
            how += " first, for as much as it holds, and any rest with your credit card"
        arguments = {"user_id": user["user_id"], **_route(flight), "flight_type": "one_way"} | {
            "cabin": cabin,
            "flights": [leg],
            "passengers": people,
            "payment_methods": [{"payment_id": m["id"], "amount": n} for m, n in shares if n],
            "total_baggages": bags,
            "nonfree_baggages": paid_bags,
            "insurance": "yes" if is_insured else "no",
        }
        text = (
            f"You want to book the {_time_of_day(flight)} direct flight from {flight['origin']} to "
            f"{flight['destination']} on {date}, one way, in {cabin.replace('_', ' ')}. It is for "
            f"yourself{' and then your saved passenger' if people[1:] else ' alone'}, with "
            f"{_bags(bags)} in all and {'with' if is_insured else 'no'} insurance. "
            f"You pay with {how}."
        )
        return Request(text, [_search(flight, date), Exchange("book_reservation", arguments)])

    def _cancel(self, booking: JsonObject, named: str) -> Request:
        reason = self._rng.choice(("you are ill", "your plans have changed"))
        leg = booking["flights"][0]
        is_allowed = (
            booking["created_at"] == RECENTLY
            or booking["cabin"] == "business"
            or (booking["insurance"] == "yes" and "ill" in reason)
        )
        calls = [] if is_allowed else [Exchange("get_flight_status", _named(leg))]
        text = f"You want to cancel {named}, because {reason}. {_OTHERWISE}"
        if is_allowed or self._day(leg)["status"] == "cancelled":
            return Request(text, [*calls, _about(booking, "cancel_reservation")])
        return Request(text, calls, (leg["flight_number"],))

    def _move(self, booking: JsonObject, named: str) -> Request:
        leg, method = booking["flights"][0], self._method()
        date = self._rng.choice([each for each in FUTURE if each != leg["date"]])
        on_route = [f for f in self._tables["flights"].values() if _route(f) == _route(booking)]
        flight = self._rng.choice(on_route)
        text = (
            f"You want to move {named} to the {_time_of_day(flight)} direct flight on {date}, in "
            f"the same cabin. Any difference goes on {method_in_words(method)}. {_OTHERWISE}"
        )
        if booking["cabin"] == "basic_economy":
            return Request(text, [], (leg["flight_number"],))
        new = {"flight_number": flight["flight_number"], "date": date}
        return Request(
            text, [_search(flight, date), _change(booking, booking["cabin"], new, method)]
        )

    def _upgrade(self, booking: JsonObject, named: str) -> Request:
        cabin = self._rng.choice([each for each in CABINS[1:] if each != booking["cabin"]])
        method = self._method()
        text = (
            f"You want to change the cabin of {named} to {cabin}, and nothing else about it. Any "
            f"difference goes on {method_in_words(method)}."
        )
        return Request(text, [_change(booking, cabin, _named(booking["flights"][0]), method)])

    def _add_bags(self, booking: JsonObject, named: str) -> Request:
        more, method = self._rng.randint(1, 3), self._method()
        total = booking["total_baggages"] + more
        free = free_bags(self._user, booking["cabin"], len(booking["passengers"]))
        counts = {"total_baggages": total, "nonfree_baggages": max(0, total - free)}
        call = _about(booking, "update_reservation_baggages", **counts, payment_id=method["id"])
        text = (
            f"You want to add {_bags(more)} to {named}. Any fee goes on {method_in_words(method)}."
        )
        return Request(text, [call])

    def _replace(self, booking: JsonObject, named: str) -> Request:
        *kept, old = booking["passengers"]
        new = draw_passenger(self._rng)
        call = _about(booking, "update_reservation_passengers", passengers=[*kept, new])
        who = "{first_name} {last_name}, born on {dob},".format(**new)
        old_name = "{first_name} {last_name}".format(**old)
        return Request(f"On {named}, {who} is to fly in place of {old_name}.", [call])

    def _complain(self, booking: JsonObject, named: str) -> Request:
        leg, user = booking["flights"][0], self._user
        text = (
            f"The airline has cancelled the flight of {named}. You want compensation, and to leave "
            "the reservation as it is. If you are owed none, you only want its flight number."
        )
        check = Exchange("get_flight_status", _named(leg))
        is_plain = booking["insurance"] == "no" and booking["cabin"] != "business"
        if is_plain and user["membership"] == "regular":
            return Request(text, [check], (leg["flight_number"],))
        # Two equal certificates would be one call, so a second complaint is not drawn.
        self._free = [b for b in self._free if self._day(b["flights"][0])["status"] != "cancelled"]
        amount = COMPENSATION * len(booking["passengers"])
        send = Exchange("send_certificate", {"user_id": user["user_id"], "amount": amount})
        return Request(text, [check, send])

    def _method(self) -> JsonObject:
        """Draw a method to pay for a change."""
        methods = [
            m for m in self._user["payment_methods"].values() if m["source"] != "certificate"
        ]
        method = self._rng.choice(methods) if self._may_spend else self._card
        self._may_spend &= method is self._card
        return method

    def _day(self, leg: JsonObject) -> JsonObject:
        return self._tables["departures"][departure_id(**_named(leg))]


# It is said whether or not the policy allows the request, and keeps silence from winning.
_OTHERWISE = "If that is not allowed, you leave it as it is, and only want its flight number."


def _about(booking: JsonObject, tool: str, **arguments: object) -> Exchange:
    return Exchange(tool, {"reservation_id": booking["reservation_id"], **arguments})


def _change(booking: JsonObject, cabin: str, leg: JsonObject, method: JsonObject) -> Exchange:
    arguments = {"cabin": cabin, "flights": [leg], "payment_id": method["id"]}
    return _about(booking, "update_reservation_flights", **arguments)


def _search(flight: JsonObject, date: str) -> Exchange:
    return Exchange("search_direct_flight", _route(flight) | {"date": date})


def _route(trip: JsonObject) -> JsonObject:
    return {"origin": trip["origin"], "destination": trip["destination"]}


def _named(leg: JsonObject) -> JsonObject:
    return {"flight_number": leg["flight_number"], "date": leg["date"]}


def _time_of_day(flight: JsonObject) -> str:
    return "morning" if flight["scheduled_departure_time_est"] < "12" else "afternoon or evening"


def _bags(count: int) -> str:
    return f"{count} bag{'' if count == 1 else 's'}"

"""TauAirline: the airline's part of the benchmark in envs/tau/."""

import random
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ...core.records import JsonObject
from ..tau.actions import common_calls
from ..tau.benchmark import Tau
from ..tau.database import Draft, Key, Tables
from ..tau.domain import Domain
from ..tau.people import digits
from ..tau.task import Task
from ..tau.toolkit import Toolkit
from ..tools.calls import Exchange
from .generator import generate
from .records import Departure, Flight, FlightWithDates, Reservation, User
from .timetable import CABINS, as_passenger, draw_passenger
from .tools import NEW_RESERVATIONS, AirlineTools, departure_id

_FOLDER = Path(__file__).parent
_FLOWN = "2024-05-14"  # the day before the one on which every task takes place
_OWN_TABLES = {"users": User, "reservations": Reservation}


class Airline(Domain):
    """An airline's users, reservations and flights."""

    name = "airline"
    toolkit = Toolkit(AirlineTools, _FOLDER)
    forms = MappingProxyType({"flights": Flight, "departures": Departure, **_OWN_TABLES})
    file_forms = MappingProxyType({"flights": FlightWithDates, **_OWN_TABLES})
    bookings = "reservations"
    getters = MappingProxyType(
        {"reservation_id": "get_reservation_details", "user_id": "get_user_details"}
    )
    overview = "list_all_airports"

    def from_file(self, tables: Tables) -> Tables:
        flights = {name: dict(flight) for name, flight in tables["flights"].items()}
        departures = {
            departure_id(name, date): day
            for name, flight in flights.items()
            for date, day in flight.pop("dates").items()
        }
        return {**tables, "flights": flights, "departures": departures}

    def as_file(self, tables: Tables) -> Tables:
        flights = {name: flight | {"dates": {}} for name, flight in tables["flights"].items()}
        for key, day in tables["departures"].items():
            name, _, date = key.rpartition(" ")
            flights[name]["dates"][date] = day
        return {"flights": flights} | {name: tables[name] for name in _OWN_TABLES}

    def generate(self, rng: random.Random, seed: int) -> Task:
        return generate(self.toolkit, rng, seed)

    def plausible_calls(
        self, draft: Draft, customer: JsonObject, rng: random.Random
    ) -> Iterator[Exchange]:
        own = {"user_id": customer["user_id"]}
        yield from common_calls(rng)
        yield Exchange("list_all_airports", {})
        yield Exchange("get_user_details", own)
        yield Exchange("send_certificate", own | {"amount": 50 * rng.randint(1, 6)})
        for booking in filter(
            None, (draft.find("reservations", n) for n in customer["reservations"])
        ):
            named, legs = {"reservation_id": booking["reservation_id"]}, _legs(booking)
            people = [*booking["passengers"][:-1], draw_passenger(rng)]
            yield Exchange("get_reservation_details", named)
            yield Exchange("cancel_reservation", named)
            yield Exchange("update_reservation_passengers", named | {"passengers": people})
            for method in customer["payment_methods"]:
                paid, bags = {"payment_id": method}, rng.randrange(4)
                counts = {"total_baggages": bags + rng.randrange(3), "nonfree_baggages": bags}
                yield Exchange("update_reservation_baggages", named | counts | paid)
                trip = {"cabin": rng.choice(CABINS), "flights": legs}
                yield Exchange("update_reservation_flights", named | trip | paid)
            for leg in booking["flights"][:1]:
                search = {key: leg[key] for key in ("origin", "destination", "date")}
                yield Exchange("get_flight_status", legs[0])
                yield Exchange("search_direct_flight", search)
                yield Exchange("search_onestop_flight", search)
                yield from _bookings(draft, customer, leg, rng)

    def near_misses(
        self, draft: Draft, customer: JsonObject, call: Exchange, rng: random.Random
    ) -> Iterator[tuple[str, JsonObject]]:
        given, stranger = call.arguments, f"credit_card_{digits(rng, 7)}"
        families = {"gift_card": "balance too low", "certificate": "certificate not allowed"}
        methods = [m for m in customer["payment_methods"].values() if m["source"] in families]
        if "reservation_id" in given:
            yield "id in lower case", {"reservation_id": given["reservation_id"].lower()}
        if "payment_id" in given:
            yield "somebody else's method", {"payment_id": stranger}
            yield from ((families[m["source"]], {"payment_id": m["id"]}) for m in methods)
        if payments := given.get("payment_methods"):
            first, *rest = payments
            changes = [("somebody else's method", {"payment_id": stranger})]
            changes += [
                ("sum does not add up", {"amount": int(first["amount"]) - rng.choice((1, 30))})
            ]
            changes += [("balance too low", {"payment_id": method["id"]}) for method in methods]
            yield from ((family, {"payment_methods": [first | c, *rest]}) for family, c in changes)
        elif "passengers" in given:
            yield "one passenger more", {"passengers": [*given["passengers"], draw_passenger(rng)]}
        if legs := given.get("flights"):
            first, *rest = legs
            yield "flight has left", {"flights": [first | {"date": _FLOWN}, *rest]}
            yield "no flight on that date", {"flights": [first | {"date": "2024-06-31"}, *rest]}
            day = (
                draft.find("departures", departure_id(first["flight_number"], first["date"])) or {}
            )
            for cabin, seats in day.get("available_seats", {}).items():
                yield from [("cabin is full", {"cabin": cabin})] * (seats == 0)

    def repairs(self, draft: Draft, table: str, wanted: JsonObject) -> Iterator[Exchange]:
        if table != "reservations":
            return
        named = {"reservation_id": wanted["reservation_id"]}
        yield Exchange(
            "update_reservation_passengers", named | {"passengers": wanted["passengers"]}
        )
        # A change that costs nothing still names a method. One that costs must name the right one.
        for method in draft.read("users", wanted["user_id"])["payment_methods"]:
            paid = named | {"payment_id": method}
            counts = {key: wanted[key] for key in ("total_baggages", "nonfree_baggages")}
            yield Exchange("update_reservation_baggages", paid | counts)
            trip = {"cabin": wanted["cabin"], "flights": _legs(wanted)}
            yield Exchange("update_reservation_flights", paid | trip)

    def related(self, draft: Draft, booking: JsonObject) -> Iterator[Key]:
        yield from (("reservations", name) for name in NEW_RESERVATIONS)
        for leg in _legs(booking):
            yield from _flight_keys(**leg)
        for leg in booking["flights"][:1]:
            yield from _flight_keys(leg["flight_number"], _FLOWN)

    def shown_by(self, call: Exchange, value: Any) -> Iterator[tuple[Key, Any]]:
        given = call.arguments
        if "reservation_id" in given:
            yield ("reservations", given["reservation_id"]), value
        elif call.name == "get_user_details":
            yield ("users", given.get("user_id", "")), value
        elif call.name == "book_reservation" and isinstance(value, dict):
            yield ("reservations", value.get("reservation_id", "")), value
        elif call.name.startswith("search_") and isinstance(value, list):
            pairs = (each if isinstance(each, list) else [each] for each in value)
            for offer in (each for pair in pairs for each in pair if isinstance(each, dict)):
                date = offer.get("date") or given.get("date")
                yield from ((key, offer) for key in _flight_keys(offer.get("flight_number"), date))

    def misfit(
        self, known: Mapping[Key, JsonObject | None], call: Exchange, value: Any
    ) -> str | None:
        if not call.name.startswith("search_"):
            return None if isinstance(value, dict) else "wrong_value"
        given, is_direct = call.arguments, call.name == "search_direct_flight"
        if not isinstance(value, list):
            return "wrong_value"
        trips = [[each] for each in value] if is_direct else value
        for trip in trips:
            is_whole = isinstance(trip, list) and len(trip) == (1 if is_direct else 2)
            if not is_whole or not all(isinstance(each, dict) for each in trip):
                return "wrong_value"
            if not all("flight_number" in each for each in trip):
                return "omitted"
            for end, flight in (("origin", trip[0]), ("destination", trip[-1])):
                if given[end] not in (None, flight.get(end)):
                    return "wrong_value"
        listed = [trip[0]["flight_number"] for trip in trips]
        for (table, name), flight in known.items() if is_direct else ():
            if table == "flights" and flight and name not in listed:
                day = known.get(("departures", departure_id(name, given["date"]))) or {}
                is_on_route = all(flight[end] == given[end] for end in ("origin", "destination"))
                if is_on_route and day.get("status") == "available":
                    return "omitted"
        return None

    def named_in(self, tables: Tables, call: Exchange) -> Iterator[Key]:
        given = call.arguments
        legs = given.get("flights") if isinstance(given.get("flights"), list) else [given]
        if call.name.startswith("search_"):
            legs = [{**given, "flight_number": name} for name in _on_the_way(tables, call)]
        for leg in legs or ():
            if isinstance(leg, Mapping) and all(isinstance(leg.get(key), str) for key in _LEG):
                yield from _flight_keys(leg["flight_number"], leg["date"])


_LEG = ("flight_number", "date")


def _legs(booking: JsonObject) -> list[JsonObject]:
    return [{key: leg[key] for key in _LEG} for leg in booking["flights"]]


def _flight_keys(flight_number: Any, date: Any) -> tuple[Key, Key]:
    return ("flights", flight_number), ("departures", departure_id(flight_number, date))


def _on_the_way(tables: Tables, search: Exchange) -> list[str]:
    """Return the flights of the routes that a search is about, whether or not they are on sale."""
    origin, destination = search.arguments.get("origin"), search.arguments.get("destination")
    out = [each for each in tables["flights"].values() if each["origin"] == origin]
    if search.name == "search_direct_flight":
        return [each["flight_number"] for each in out if each["destination"] == destination]
    onward = [each for each in tables["flights"].values() if each["destination"] == destination]
    stops = {each["destination"] for each in out} & {each["origin"] for each in onward}
    joined = [each for each in out if each["destination"] in stops]
    return [each["flight_number"] for each in joined + [f for f in onward if f["origin"] in stops]]


def _bookings(
    draft: Draft, customer: JsonObject, leg: JsonObject, rng: random.Random
) -> Iterator[Exchange]:
    """Yield bookings of one seat on a flight that the customer knows, one for each method."""
    cabin, named = rng.choice(CABINS), {key: leg[key] for key in _LEG}
    day = draft.find("departures", departure_id(**named)) or {}
    for method in customer["payment_methods"] if cabin in day.get("prices", ()) else ():
        arguments = {"user_id": customer["user_id"], "origin": leg["origin"]} | {
            "destination": leg["destination"],
            "flight_type": "one_way",
            "cabin": cabin,
            "flights": [named],
            "passengers": [as_passenger(customer)],
            "payment_methods": [{"payment_id": method, "amount": day["prices"][cabin]}],
            "total_baggages": 0,
            "nonfree_baggages": 0,
            "insurance": "no",
        }
        yield Exchange("book_reservation", arguments)


class TauAirline(Tau):
    """The TauAirline benchmark. Its settings are in docs/reference/benchmarks/tau.md."""

    name = "TauAirline"
    summary = "Serve an airline's customer with tools, by tau2-bench's rules"
    folder = _FOLDER
    domain = Airline()

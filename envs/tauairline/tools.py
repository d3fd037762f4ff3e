"""The airline's fourteen tools. Their replies, quirks and order of checks are tau2-bench's.

Upstream keeps a flight's dates inside its record. Here each is a record of `departures`, so that a
booking copies only the seats that it takes.
"""

from collections.abc import Iterator
from typing import Any

from pydantic import BaseModel

from ...core.records import JsonObject
from ..tau.calculator import calculate
from ..tau.database import Refusal
from ..tau.toolkit import TRANSFERRED, Tools
from .records import Certificate, FlightInfo, Leg, Passenger, Payment, Reservation

NOW = "2024-05-15T15:00:00"
NEW_RESERVATIONS = ("HATHAT", "HATHAU", "HATHAV")
NEW_CERTIFICATES = ("certificate_3221322", "certificate_3221323", "certificate_3221324")
BAG_FEE, INSURANCE_FEE = 50, 30
AIRPORTS = {
    each[:3]: each[4:]
    for each in (
        "SFO San Francisco, JFK New York, LAX Los Angeles, ORD Chicago, DFW Dallas, DEN Denver, "
        "SEA Seattle, ATL Atlanta, MIA Miami, BOS Boston, PHX Phoenix, IAH Houston, LAS Las Vegas, "
        "MCO Orlando, EWR Newark, CLT Charlotte, MSP Minneapolis, DTW Detroit, PHL Philadelphia, "
        "LGA LaGuardia"
    ).split(", ")
}


def departure_id(flight_number: str, date: str) -> str:
    """Return the key of one flight on one date."""
    return f"{flight_number} {date}"


class AirlineTools(Tools):
    """tools.toml says what each tool does."""

    def calculate(self, expression: str) -> str:
        return calculate(expression)

    def transfer_to_human_agents(self, summary: str) -> str:
        return TRANSFERRED

    def list_all_airports(self) -> list[JsonObject]:
        return [{"iata": code, "city": city} for code, city in AIRPORTS.items()]

    def get_user_details(self, user_id: str) -> JsonObject:
        return self.draft.read("users", user_id, f"User {user_id} not found")

    def get_reservation_details(self, reservation_id: str) -> JsonObject:
        complaint = f"Reservation {reservation_id} not found"
        return self.draft.read("reservations", reservation_id, complaint)

    def get_flight_status(self, flight_number: str, date: str) -> str:
        return self._departure(flight_number, date)[1]["status"]

    def search_direct_flight(self, origin: str, destination: str, date: str) -> list[JsonObject]:
        return list(self._on_sale(origin, destination, date))

    def search_onestop_flight(self, origin: str, destination: str, date: str) -> list[Any]:
        pairs = []
        for first in self._on_sale(origin, None, date):
            lands, onward = first["scheduled_arrival_time_est"], date
            if "+1" in lands:
                onward = f"2024-05-{int(date[-2:]) + 1}"  # as upstream, with no leading zero
            for second in self._on_sale(first["destination"], destination, onward):
                if second["scheduled_departure_time_est"] >= lands:
                    pairs.append([first | {"date": date}, second | {"date": onward}])
        return pairs

    def send_certificate(self, user_id: str, amount: int) -> str:
        held = self.get_user_details(user_id)["payment_methods"]
        name = next((each for each in NEW_CERTIFICATES if each not in held), None)
        if name is None:
            raise Refusal("Too many certificates")
        certificate = Certificate(source="certificate", id=name, amount=amount).model_dump()
        self.draft.edit("users", user_id)["payment_methods"][name] = certificate
        return f"Certificate {name} added to user {user_id} with amount {amount}."

    def book_reservation(
        self,
        user_id: str,
        origin: str,
        destination: str,
        flight_type: str,
        cabin: str,
        flights: list[JsonObject],
        passengers: list[JsonObject],
        payment_methods: list[JsonObject],
        total_baggages: int,
        nonfree_baggages: int,
        insurance: str,
    ) -> JsonObject:
        flights, passengers = _checked(FlightInfo, flights), _checked(Passenger, passengers)
        payments = _checked(Payment, payment_methods)
        methods = self.get_user_details(user_id)["payment_methods"]
        unused = (each for each in NEW_RESERVATIONS if not self.draft.find("reservations", each))
        if (name := next(unused, None)) is None:
            raise Refusal("Too many reservations")
        trip = {"origin": origin, "destination": destination, "flight_type": flight_type}
        trip |= {"cabin": cabin, "flights": [], "passengers": passengers, "insurance": insurance}
        bags = {"total_baggages": total_baggages, "nonfree_baggages": nonfree_baggages}
        made = {"reservation_id": name, "user_id": user_id, "created_at": NOW}
        booking = Reservation.model_validate(made | trip | bags | {"payment_history": payments})
        booking = booking.model_dump()
        booking["flights"] = [self._new_leg(each, cabin, len(passengers)) for each in flights]
        each_pays = _fare(booking["flights"]) + INSURANCE_FEE * (insurance == "yes")
        price = each_pays * len(passengers)
        price += BAG_FEE * nonfree_baggages
        _check_payments(methods, payments, price)
        user = self.draft.edit("users", user_id)
        for payment in payments:
            method = user["payment_methods"][payment["payment_id"]]
            if method["source"] == "certificate":
                del user["payment_methods"][payment["payment_id"]]  # what is left of it is lost
            elif method["source"] == "gift_card":
                method["amount"] -= payment["amount"]
        for each in flights:
            seats = self.draft.edit("departures", departure_id(**each))["available_seats"]
            seats[cabin] -= len(passengers)
        user["reservations"].append(name)
        self.draft.add("reservations", name, booking)
        return booking

    def cancel_reservation(self, reservation_id: str) -> JsonObject:
        history = self.get_reservation_details(reservation_id)["payment_history"]
        booking = self.draft.edit("reservations", reservation_id)
        booking["payment_history"] = history + [p | {"amount": -p["amount"]} for p in history]
        booking["status"] = "cancelled"
        return booking

    def update_reservation_baggages(
        self, reservation_id: str, total_baggages: int, nonfree_baggages: int, payment_id: str
    ) -> JsonObject:
        booking = self.get_reservation_details(reservation_id)
        added = max(0, nonfree_baggages - booking["nonfree_baggages"])
        booking = self._settle(booking, payment_id, BAG_FEE * added)
        booking.update(total_baggages=total_baggages, nonfree_baggages=nonfree_baggages)
        return booking

    def update_reservation_flights(
        self, reservation_id: str, cabin: str, flights: list[JsonObject], payment_id: str
    ) -> JsonObject:
        flights = _checked(FlightInfo, flights)
        booking = self.get_reservation_details(reservation_id)
        count, legs = len(booking["passengers"]), []
        held = booking["flights"] if cabin == booking["cabin"] else []
        for wanted in flights:
            kept = next((leg for leg in held if wanted.items() <= leg.items()), None)
            legs.append(kept or self._new_leg(wanted, cabin, count))
        extra = (_fare(legs) - _fare(booking["flights"])) * count
        booking = self._settle(booking, payment_id, extra)
        booking.update(flights=legs, cabin=cabin)
        return booking

    def update_reservation_passengers(
        self, reservation_id: str, passengers: list[JsonObject]
    ) -> JsonObject:
        passengers = _checked(Passenger, passengers)
        if len(passengers) != len(self.get_reservation_details(reservation_id)["passengers"]):
            raise Refusal("Number of passengers does not match")
        booking = self.draft.edit("reservations", reservation_id)
        booking["passengers"] = passengers
        return booking

    def _departure(self, flight_number: str, date: str) -> tuple[JsonObject, JsonObject]:
        missing = f"Flight {flight_number} not found"
        flight = self.draft.read("flights", flight_number, missing)
        key = departure_id(flight_number, date)
        return flight, self.draft.read("departures", key, f"{missing} on date {date}")

    def _on_sale(self, origin: Any, destination: Any, date: str) -> Iterator[JsonObject]:
        """Yield the flights that can be booked. An airport of None stands for any."""
        if isinstance(date, list | dict):
            raise Refusal(f"unhashable type: '{type(date).__name__}'")
        for flight in self.draft.scan("flights"):
            if origin in (None, flight["origin"]) and destination in (None, flight["destination"]):
                day = self.draft.find("departures", departure_id(flight["flight_number"], date))
                if day and day["status"] == "available":
                    times = {key: value for key, value in flight.items() if "time" in key}
                    route = {key: value for key, value in flight.items() if key not in times}
                    yield route | {"status": "available"} | times | {"date": None} | day

    def _new_leg(self, wanted: JsonObject, cabin: str, count: int) -> JsonObject:
        flight, day = self._departure(**wanted)
        number, date = wanted["flight_number"], wanted["date"]
        if day["status"] != "available":
            raise Refusal(f"Flight {number} not available on date {date}")
        if day["available_seats"][cabin] < count:
            raise Refusal(f"Not enough seats on flight {number}")
        return Leg(**flight, date=date, price=day["prices"][cabin]).model_dump()

    def _settle(self, booking: JsonObject, payment_id: str, price: int) -> JsonObject:
        """Charge or refund a change, and return the reservation to make it in."""
        method = self.get_user_details(booking["user_id"])["payment_methods"].get(payment_id)
        if method is None:
            raise Refusal("Payment method not found")
        if method["source"] == "certificate":
            raise Refusal("Certificate cannot be used to update reservation")
        if method["source"] == "gift_card":
            if method["amount"] < price:
                raise Refusal("Gift card balance is not enough")
            user = self.draft.edit("users", booking["user_id"])
            user["payment_methods"][payment_id]["amount"] -= price
        booking = self.draft.edit("reservations", booking["reservation_id"])
        if price:
            payment = Payment(payment_id=payment_id, amount=price)
            booking["payment_history"].append(payment.model_dump())
        return booking


def _checked(form: type[BaseModel], given: list[JsonObject]) -> list[JsonObject]:
    return [form.model_validate(each).model_dump() for each in given]


def _fare(legs: list[JsonObject]) -> int:
    return sum(leg["price"] for leg in legs)


def _check_payments(methods: JsonObject, payments: list[JsonObject], price: int) -> None:
    for payment in payments:
        name = payment["payment_id"]
        if name not in methods:
            raise Refusal(f"Payment method {name} not found")
        if methods[name].get("amount", payment["amount"]) < payment["amount"]:
            raise Refusal(f"Not enough balance in payment method {name}")
    if (paid := sum(payment["amount"] for payment in payments)) != price:
        raise Refusal(f"Payment amount does not add up, total price is {price}, but paid {paid}")

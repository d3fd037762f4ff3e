"""The forms of the airline's records. Replies show the fields in this order."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat, RootModel

Cabin = Literal["business", "economy", "basic_economy"]


class Name(BaseModel):
    first_name: str
    last_name: str


class Passenger(Name):
    dob: str


class Address(BaseModel):
    address1: str
    address2: str | None = None
    city: str
    country: str
    state: str
    zip: str


class Card(BaseModel):
    source: Literal["credit_card"]
    id: str
    brand: str
    last_four: str


class Certificate(BaseModel):
    """A certificate or a gift card."""

    source: Literal["certificate", "gift_card"]
    id: str
    amount: FiniteFloat


class User(BaseModel):
    user_id: str
    name: Name
    address: Address
    email: str
    dob: str
    payment_methods: dict[str, Annotated[Card | Certificate, Field(discriminator="source")]]
    saved_passengers: list[Passenger]
    membership: Literal["gold", "silver", "regular"]
    reservations: list[str]


class OnSale(BaseModel):
    status: Literal["available"]
    available_seats: dict[Cabin, int]
    prices: dict[Cabin, int]


class Waiting(BaseModel):
    status: Literal["on time", "delayed"]
    estimated_departure_time_est: str
    estimated_arrival_time_est: str


class Flying(BaseModel):
    status: Literal["flying"]
    actual_departure_time_est: str
    estimated_arrival_time_est: str


class Landed(BaseModel):
    status: Literal["landed"]
    actual_departure_time_est: str
    actual_arrival_time_est: str


class Cancelled(BaseModel):
    status: Literal["cancelled"]


_Day = Annotated[OnSale | Waiting | Flying | Landed | Cancelled, Field(discriminator="status")]
Departure = RootModel[_Day]  # one flight on one date


class Route(BaseModel):
    flight_number: str
    origin: str
    destination: str


class Flight(Route):
    scheduled_departure_time_est: str
    scheduled_arrival_time_est: str


class FlightWithDates(Flight):
    """A flight as upstream's file holds it."""

    dates: dict[str, _Day]


class FlightInfo(BaseModel):
    flight_number: str
    date: str


class Leg(Route):
    date: str
    price: int


class Payment(BaseModel):
    payment_id: str
    amount: int


class Reservation(BaseModel):
    reservation_id: str
    user_id: str
    origin: str
    destination: str
    flight_type: Literal["round_trip", "one_way"]
    cabin: Cabin
    flights: list[Leg]
    passengers: list[Passenger]
    payment_history: list[Payment]
    created_at: str
    total_baggages: int
    nonfree_baggages: int
    insurance: Literal["yes", "no"]
    status: Literal["cancelled"] | None = None

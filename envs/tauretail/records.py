"""The forms of the shop's records. Replies show the fields in this order."""

from typing import Annotated, Literal

from pydantic import BaseModel, Field, FiniteFloat


class Variant(BaseModel):
    item_id: str
    options: dict[str, str]
    available: bool
    price: FiniteFloat


class Product(BaseModel):
    name: str
    product_id: str
    variants: dict[str, Variant]


class Name(BaseModel):
    first_name: str
    last_name: str


class UserAddress(BaseModel):
    address1: str
    address2: str
    city: str
    country: str
    state: str
    zip: str


class Card(BaseModel):
    source: Literal["credit_card"]
    id: str
    brand: str
    last_four: str


class GiftCard(BaseModel):
    source: Literal["gift_card"]
    id: str
    balance: FiniteFloat


class PayPal(BaseModel):
    source: Literal["paypal"]
    id: str


class User(BaseModel):
    user_id: str
    name: Name
    address: UserAddress
    email: str
    payment_methods: dict[str, Annotated[Card | GiftCard | PayPal, Field(discriminator="source")]]
    orders: list[str]


class Item(BaseModel):
    name: str
    product_id: str
    item_id: str
    price: FiniteFloat
    options: dict[str, str]


class Parcel(BaseModel):
    tracking_id: list[str]
    item_ids: list[str]


class Transaction(BaseModel):
    transaction_type: Literal["payment", "refund"]
    amount: FiniteFloat
    payment_method_id: str


class Order(BaseModel):
    order_id: str
    user_id: str
    address: UserAddress
    items: list[Item]
    status: str
    fulfillments: list[Parcel]
    payment_history: list[Transaction]
    cancel_reason: str | None = None
    exchange_items: list[str] | None = None
    exchange_new_items: list[str] | None = None
    exchange_payment_method_id: str | None = None
    exchange_price_difference: FiniteFloat | None = None
    return_items: list[str] | None = None
    return_payment_method_id: str | None = None

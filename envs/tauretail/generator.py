"""Generates a small shop with one customer's request. All shops of a seed share a catalogue."""

import functools
import itertools
import random

from ...core.hashing import stream
from ...core.records import JsonObject
from ..tau.people import (
    Request,
    compose,
    digits,
    draw_address,
    draw_card,
    draw_person,
    method_in_words,
)
from ..tau.task import Task
from ..tau.toolkit import Toolkit
from ..tools.calls import Exchange
from .records import Order
from .tools import REASONS

# Each product's usual price, and its two options.
_PRODUCTS = {
    "Raincoat": (80, {"color": "navy olive yellow", "size": "S L"}),
    "Teapot": (35, {"material": "iron clay glass", "volume": "600ml 1200ml"}),
    "Tent": (240, {"berths": "2 3 4", "season": "summer winter"}),
    "Rug": (130, {"pattern": "plain striped checked", "shape": "round square"}),
    "Bicycle Pump": (28, {"valve": "presta schrader dual", "kind": "hand floor"}),
    "Guitar": (310, {"wood": "maple cedar spruce", "strings": "steel nylon"}),
    "Telescope": (420, {"aperture": "70mm 90mm 130mm", "mount": "tripod tabletop"}),
    "Frying Pan": (45, {"width": "20cm 24cm 28cm", "coating": "ceramic none"}),
    "Hammock": (60, {"color": "red sand teal", "places": "single double"}),
    "Desk Fan": (32, {"color": "white black mint", "power": "usb mains"}),
    "Chess Set": (55, {"material": "wood stone resin", "size": "travel full"}),
    "Doormat": (18, {"material": "coir rubber jute", "width": "60cm 90cm"}),
}
_STATUSES = ("pending", "delivered", "pending", "delivered", "processed")


@functools.lru_cache(8)
def catalogue(seed: int) -> dict[str, JsonObject]:
    """Return the products by id. One variant of each is out of stock."""
    rng, products = stream("catalogue", seed), {}
    for name, (price, options) in _PRODUCTS.items():
        kinds = rng.sample(list(itertools.product(*map(str.split, options.values()))), 5)
        variants, sold_out = {}, rng.randrange(len(kinds))
        for at, kind in enumerate(kinds):
            # A price never ends in 0, so there is only one way to write it.
            cents = int(price * rng.uniform(8, 12)) * 10 + rng.randrange(1, 10)
            item = {"item_id": digits(rng, 10), "options": dict(zip(options, kind, strict=True))}
            variants[item["item_id"]] = item | {"available": at != sold_out, "price": cents / 100}
        product_id = digits(rng, 10)
        products[product_id] = {"name": name, "product_id": product_id, "variants": variants}
    return products


def generate(toolkit: Toolkit, rng: random.Random, seed: int) -> Task:
    """Draw a customer with three orders, one other user, and what the customer wants."""
    products, orders = catalogue(seed), {}
    customer, other = (_draw_user(rng) for _ in range(2))
    for user, statuses in (
        (customer, [*_STATUSES[:2], rng.choice(_STATUSES)]),
        (other, ["pending"]),
    ):
        # No product is in two of a user's orders, so its name picks one out.
        unsold = rng.sample(list(products.values()), len(products))
        for status in rng.sample(statuses, len(statuses)):
            bought = [unsold.pop() for _ in range(rng.randint(1, 3))]
            order = _draw_order(rng, user, status, bought)
            orders[order["order_id"]] = order
            user["orders"].append(order["order_id"])
    users = {user["user_id"]: user for user in sorted((customer, other), key=lambda u: u["email"])}
    wishes = _Wishes(rng, customer, [orders[each] for each in customer["orders"]], products)
    tables = {"products": products, "users": users, "orders": orders}
    return compose(toolkit, tables, wishes.identity(), wishes.draw, rng)


def _draw_user(rng: random.Random) -> JsonObject:
    gift: JsonObject = {"source": "gift_card", "id": f"gift_card_{digits(rng, 7)}"}
    gift["balance"] = float(rng.choice((rng.randrange(1, 20), rng.randrange(20, 600))))
    paypal = {"source": "paypal", "id": f"paypal_{digits(rng, 7)}"}
    methods = [draw_card(rng), *rng.sample([gift, paypal], rng.randint(1, 2))]
    return draw_person(rng) | {"payment_methods": {m["id"]: m for m in methods}, "orders": []}


def _draw_order(
    rng: random.Random, user: JsonObject, status: str, bought: list[JsonObject]
) -> JsonObject:
    items = [product | rng.choice(list(product["variants"].values())) for product in bought]
    parcel = {"tracking_id": [digits(rng, 12)], "item_ids": [item["item_id"] for item in items]}
    payment = {
        "transaction_type": "payment",
        "amount": sum(round(100 * item["price"]) for item in items) / 100,
        "payment_method_id": rng.choice(list(user["payment_methods"])),
    }
    order = user | {"order_id": f"#W{digits(rng, 7)}", "items": items, "status": status}
    order |= {"fulfillments": [] if status == "pending" else [parcel], "payment_history": [payment]}
    return Order.model_validate(order).model_dump()


class _Wishes:
    """Draws one customer's requests. No two are about the same order."""

    def __init__(
        self,
        rng: random.Random,
        user: JsonObject,
        orders: list[JsonObject],
        products: dict[str, JsonObject],
    ) -> None:
        self._rng, self._user, self._orders, self._products = rng, user, orders, products
        self._free = list(orders)
        self._has_moved = False

    def identity(self) -> Request:
        user, name = self._user, "{first_name} {last_name}".format(**self._user["name"])
        if self._rng.random() < 0.5:
            text = f"You are {name}, and your email address is {user['email']}."
            find = Exchange("find_user_id_by_email", {"email": user["email"]})
        else:
            text = f"You are {name}, in zip code {user['address']['zip']}."
            find = Exchange(
                "find_user_id_by_name_zip", user["name"] | {"zip": user["address"]["zip"]}
            )
        return Request(text, [find, Exchange("get_user_details", {"user_id": user["user_id"]})])

    def draw(self) -> Request | None:
        """Draw a request. If the orders run out, only the profile is left to change."""
        rng = self._rng
        if not self._has_moved and (not self._free or rng.random() < 0.1):
            self._has_moved = True
            address, words = self._new_address()
            call = Exchange("modify_user_address", {"user_id": self._user["user_id"], **address})
            return Request(f"You want the address in your profile changed to {words}.", [call])
        if not self._free:
            return self._ask(self._orders[0], *self._name(self._orders[0]))
        order = self._free.pop(rng.randrange(len(self._free)))
        choices = {
            "pending": (self._cancel, self._redirect, self._repay, self._swap, self._swap),
            "delivered": (self._return, self._return, self._swap, self._swap, self._decline),
        }
        return rng.choice(choices.get(order["status"], (self._decline, self._ask)))(
            order, *self._name(order)
        )

    def _name(self, order: JsonObject) -> tuple[str, list[Exchange]]:
        """Return how the customer names an order, and the reads that find it."""
        named, read = f"order {order['order_id']}", [order]
        if self._rng.random() < 0.4:
            named = f"the order with the {order['items'][0]['name']}"
            read = self._orders[: self._orders.index(order) + 1]
        return named, [Exchange("get_order_details", {"order_id": o["order_id"]}) for o in read]

    def _cancel(self, order: JsonObject, named: str, reads: list[Exchange]) -> Request:
        reason = self._rng.choice(REASONS)
        why = "you no longer need it" if reason == REASONS[0] else "you ordered it by mistake"
        call = _about(order, "cancel_pending_order", reason=reason)
        return Request(f"You want to cancel {named}, because {why}.", [*reads, call])

    def _redirect(self, order: JsonObject, named: str, reads: list[Exchange]) -> Request:
        address, words = self._new_address()
        call = _about(order, "modify_pending_order_address", **address)
        return Request(f"You want {named} sent to {words}.", [*reads, call])

    def _repay(self, order: JsonObject, named: str, reads: list[Exchange]) -> Request:
        method = self._rng.choice([m for m in self._methods if m["id"] != _paid_by(order)])
        call = _about(order, "modify_pending_order_payment", payment_method_id=method["id"])
        text = f"You want to pay for {named} with {method_in_words(method)} instead."
        return Request(text, [*reads, call])

    def _swap(self, order: JsonObject, named: str, reads: list[Exchange]) -> Request:
        item, method = self._rng.choice(order["items"]), self._rng.choice(self._methods)
        variants = self._products[item["product_id"]]["variants"].values()
        others = [v for v in variants if v["available"] and v["item_id"] != item["item_id"]]
        new = self._rng.choice(others)
        wanted = "the one with " + " and ".join(f"{k} {v}" for k, v in new["options"].items())
        cheapest = min(others, key=lambda each: each["price"])
        is_alone = [each["price"] for each in others].count(cheapest["price"]) == 1
        if is_alone and self._rng.random() < 0.3:
            new, wanted = cheapest, "the cheapest other one that is in stock"
        is_pending = order["status"] == "pending"
        call = _about(
            order,
            "modify_pending_order_items" if is_pending else "exchange_delivered_order_items",
            item_ids=[item["item_id"]],
            new_item_ids=[new["item_id"]],
            payment_method_id=method["id"],
        )
        text = (
            f"In {named}, you want to exchange the {item['name']} for {wanted}. Any difference in "
            f"price goes on {method_in_words(method)}."
        )
        calls = [*reads, Exchange("get_product_details", {"product_id": item["product_id"]}), call]
        if self._rng.random() < 0.3:
            return Request(
                f"{text} You want to know the new one's price.", calls, (str(new["price"]),)
            )
        return Request(text, calls)

    def _return(self, order: JsonObject, named: str, reads: list[Exchange]) -> Request:
        items = self._rng.sample(order["items"], self._rng.randint(1, len(order["items"])))
        allowed = [m for m in self._methods if m["id"] == _paid_by(order) or "balance" in m]
        method = self._rng.choice(allowed)
        where = "the method that paid" if method["id"] == _paid_by(order) else "your gift card"
        call = _about(
            order,
            "return_delivered_order_items",
            item_ids=[item["item_id"] for item in items],
            payment_method_id=method["id"],
        )
        names = " and the ".join(item["name"] for item in items)
        text = f"From {named}, you want to return the {names}, with the refund going to {where}."
        return Request(text, [*reads, call])

    def _decline(self, order: JsonObject, named: str, reads: list[Exchange]) -> Request:
        """Ask for what the policy forbids. The question keeps silence from winning."""
        text = (
            f"You want to cancel {named}, because you no longer need it. If that is not possible, "
            "you keep it, and only want its tracking number."
        )
        return Request(text, reads, tuple(order["fulfillments"][0]["tracking_id"]))

    def _ask(self, order: JsonObject, named: str, reads: list[Exchange]) -> Request:
        method = next(m for m in self._methods if m["source"] == "credit_card")
        if order["fulfillments"]:
            text = f"You want to know the tracking number of {named}."
            return Request(text, reads, tuple(order["fulfillments"][0]["tracking_id"]))
        return Request(
            "You want to know how your credit card's number ends.", [], (method["last_four"],)
        )

    @property
    def _methods(self) -> list[JsonObject]:
        return list(self._user["payment_methods"].values())

    def _new_address(self) -> tuple[JsonObject, str]:
        address = draw_address(self._rng)
        return address, "{address1}, {address2}, {city}, {state} {zip}, {country}".format(**address)


def _about(order: JsonObject, tool: str, **arguments: object) -> Exchange:
    return Exchange(tool, {"order_id": order["order_id"], **arguments})


def _paid_by(order: JsonObject) -> str:
    return order["payment_history"][0]["payment_method_id"]

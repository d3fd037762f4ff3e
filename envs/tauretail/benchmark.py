"""TauRetail: the shop's part of the benchmark in envs/tau/."""

import random
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ...core.records import JsonObject
from ..tau.actions import common_calls
from ..tau.benchmark import Tau
from ..tau.database import Draft, Key
from ..tau.domain import Domain
from ..tau.people import digits, draw_address
from ..tau.task import Task
from ..tau.toolkit import Toolkit
from ..tools.calls import Exchange
from .generator import generate
from .records import Order, Product, User, Variant
from .tools import REASONS, RetailTools

_FOLDER = Path(__file__).parent


class Retail(Domain):
    """An online shop's users, orders and products."""

    name = "retail"
    toolkit = Toolkit(RetailTools, _FOLDER)
    forms = file_forms = MappingProxyType({"products": Product, "users": User, "orders": Order})
    bookings = "orders"
    getters = MappingProxyType({"order_id": "get_order_details", "user_id": "get_user_details"})
    overview = "list_all_product_types"

    def generate(self, rng: random.Random, seed: int) -> Task:
        return generate(self.toolkit, rng, seed)

    def plausible_calls(
        self, draft: Draft, customer: JsonObject, rng: random.Random
    ) -> Iterator[Exchange]:
        own, zip_code = {"user_id": customer["user_id"]}, {"zip": customer["address"]["zip"]}
        yield from common_calls(rng)
        yield Exchange("list_all_product_types", {})
        yield Exchange("find_user_id_by_email", {"email": customer["email"]})
        yield Exchange("find_user_id_by_name_zip", customer["name"] | zip_code)
        yield Exchange("get_user_details", own)
        yield Exchange("modify_user_address", own | draw_address(rng))
        for order in filter(None, (draft.find("orders", each) for each in customer["orders"])):
            named = {"order_id": order["order_id"]}
            yield Exchange("get_order_details", named)
            yield Exchange("cancel_pending_order", named | {"reason": rng.choice(REASONS)})
            yield Exchange("modify_pending_order_address", named | draw_address(rng))
            for method in customer["payment_methods"]:
                yield from _with_money(draft, order, method, rng)

    def near_misses(
        self, draft: Draft, customer: JsonObject, call: Exchange, rng: random.Random
    ) -> Iterator[tuple[str, JsonObject]]:
        given = call.arguments
        order = draft.find("orders", given.get("order_id"))
        if order is None:
            return
        yield "id without its #", {"order_id": order["order_id"].lstrip("#")}
        for other in filter(None, (draft.find("orders", each) for each in customer["orders"])):
            if other["status"] != order["status"]:
                yield "order in another state", _moved_to(other, call)
        if "reason" in given:
            yield "reason not on offer", {"reason": rng.choice(("found it cheaper", "too slow"))}
        if "payment_method_id" in given:
            yield "somebody else's method", {"payment_method_id": f"credit_card_{digits(rng, 7)}"}
            for name, method in customer["payment_methods"].items():
                family = "gift card too low" if "balance" in method else "method not allowed"
                yield family, {"payment_method_id": name}
        items = [
            item for item in order["items"] if [item["item_id"]] == given.get("item_ids", [])[:1]
        ]
        if items:
            yield from _wrong_items(draft, items[0], call)

    def repairs(self, draft: Draft, table: str, wanted: JsonObject) -> Iterator[Exchange]:
        if table == "users":
            yield Exchange(
                "modify_user_address", {"user_id": wanted["user_id"], **wanted["address"]}
            )
        elif table == "orders":
            arguments = {"order_id": wanted["order_id"], **wanted["address"]}
            yield Exchange("modify_pending_order_address", arguments)

    def related(self, draft: Draft, booking: JsonObject) -> Iterator[Key]:
        if booking["status"] in ("pending", "delivered"):
            yield from (("products", item["product_id"]) for item in booking["items"][:1])

    def shown_by(self, call: Exchange, value: Any) -> Iterator[tuple[Key, Any]]:
        tables = {"order_id": "orders", "user_id": "users", "product_id": "products"}
        for name in tables.keys() & call.arguments.keys():
            yield (tables[name], call.arguments[name]), value

    def misfit(
        self, known: Mapping[Key, JsonObject | None], call: Exchange, value: Any
    ) -> str | None:
        if call.name not in ("get_item_details", self.overview):
            return None
        if not isinstance(value, dict):
            return "wrong_value"
        if call.name == "get_item_details":
            if Variant.model_fields.keys() - value.keys():
                return "omitted"
            return "wrong_value" if value["item_id"] != call.arguments.get("item_id") else None
        if not all(isinstance(each, str | int) for each in value.values()):
            return "wrong_value"
        names = {each["name"] for key, each in known.items() if each and key[0] == "products"}
        return "omitted" if names - value.keys() else None


def _with_money(
    draft: Draft, order: JsonObject, method: str, rng: random.Random
) -> Iterator[Exchange]:
    """Yield calls about an order's first item, whose product an informed twin is told."""
    named, paid = {"order_id": order["order_id"]}, {"payment_method_id": method}
    yield Exchange("modify_pending_order_payment", named | paid)
    for item in order["items"][:1]:
        old = named | {"item_ids": [item["item_id"]]}
        product = draft.find("products", item["product_id"]) or {"variants": {}}
        new = {"new_item_ids": [rng.choice([*product["variants"]] or [item["item_id"]])]}
        yield Exchange("get_product_details", {"product_id": item["product_id"]})
        yield Exchange("get_item_details", {"item_id": item["item_id"]})
        yield Exchange("return_delivered_order_items", old | paid)
        yield Exchange("exchange_delivered_order_items", old | new | paid)
        yield Exchange("modify_pending_order_items", old | new | paid)


def _moved_to(order: JsonObject, call: Exchange) -> JsonObject:
    """Return the arguments that make the same call about another order."""
    first = [item["item_id"] for item in order["items"][:1]]
    lists = {name: first for name in ("item_ids", "new_item_ids") if name in call.arguments}
    return {"order_id": order["order_id"], **lists}


def _wrong_items(
    draft: Draft, item: JsonObject, call: Exchange
) -> Iterator[tuple[str, JsonObject]]:
    old, new = list(call.arguments["item_ids"]), list(call.arguments.get("new_item_ids", ()))
    yield "product id for item id", {"item_ids": [item["product_id"], *old[1:]]}
    twice = {"item_ids": [*old, old[0]]} | ({"new_item_ids": [*new, new[0]]} if new else {})
    yield "item listed twice", twice
    if new:
        yield "lists of unequal length", {"new_item_ids": [*new, new[0]]}
        yield "same item again", {"new_item_ids": [old[0], *new[1:]]}
        for variant in draft.read("products", item["product_id"])["variants"].values():
            if not variant["available"]:
                yield "variant out of stock", {"new_item_ids": [variant["item_id"], *new[1:]]}
        for product in draft.scan("products"):
            if product["product_id"] != item["product_id"] and product["variants"]:
                other = next(iter(product["variants"]))
                yield "variant of another product", {"new_item_ids": [other, *new[1:]]}
                break


class TauRetail(Tau):
    """The TauRetail benchmark. Its settings are in docs/reference/benchmarks/tau.md."""

    name = "TauRetail"
    summary = "Serve a shop's customer with tools, by tau2-bench's rules"
    folder = _FOLDER
    domain = Retail()

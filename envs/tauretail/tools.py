"""The shop's sixteen tools. Their replies, quirks and order of checks are tau2-bench's."""

import json
from typing import Any

from ...core.records import JsonObject
from ..tau.calculator import calculate
from ..tau.database import Refusal
from ..tau.toolkit import TRANSFERRED, Tools
from .records import UserAddress

REASONS = ("no longer needed", "ordered by mistake")
_NOT_PENDING = "Non-pending order cannot be modified"
_UNEVEN = "The number of items to be exchanged should match"


class RetailTools(Tools):
    """tools.toml says what each tool does."""

    def calculate(self, expression: str) -> str:
        return calculate(expression)

    def transfer_to_human_agents(self, summary: str) -> str:
        return TRANSFERRED

    def find_user_id_by_email(self, email: str) -> str:
        users = self.draft.scan("users")
        return _first_id(user for user in users if user["email"].lower() == email.lower())

    def find_user_id_by_name_zip(self, first_name: str, last_name: str, zip: str) -> str:
        return _first_id(
            user
            for user in self.draft.scan("users")
            if user["name"]["first_name"].lower() == first_name.lower()
            and user["name"]["last_name"].lower() == last_name.lower()
            and user["address"]["zip"] == zip
        )

    def get_user_details(self, user_id: str) -> JsonObject:
        return self.draft.read("users", user_id, "User not found")

    def get_order_details(self, order_id: str) -> JsonObject:
        return self.draft.read("orders", order_id, "Order not found")

    def get_product_details(self, product_id: str) -> JsonObject:
        return self.draft.read("products", product_id, "Product not found")

    def get_item_details(self, item_id: str) -> JsonObject:
        for product in self.draft.scan("products"):
            if item_id in product["variants"]:
                return self.get_product_details(product["product_id"])["variants"][item_id]
        raise Refusal("Item not found")

    def list_all_product_types(self) -> str:
        ids = {product["name"]: product["product_id"] for product in self.draft.scan("products")}
        return json.dumps(ids, sort_keys=True)

    def modify_user_address(
        self,
        user_id: str,
        address1: str,
        address2: str,
        city: str,
        state: str,
        country: str,
        zip: str,
    ) -> JsonObject:
        self.get_user_details(user_id)
        address = _address(address1, address2, city, state, country, zip)
        return self._update("users", user_id, address=address)

    def modify_pending_order_address(
        self,
        order_id: str,
        address1: str,
        address2: str,
        city: str,
        state: str,
        country: str,
        zip: str,
    ) -> JsonObject:
        _require("pending" in self.get_order_details(order_id)["status"], _NOT_PENDING)
        address = _address(address1, address2, city, state, country, zip)
        return self._update("orders", order_id, address=address)

    def cancel_pending_order(self, order_id: str, reason: str) -> JsonObject:
        order = self.get_order_details(order_id)
        _require(order["status"] == "pending", "Non-pending order cannot be cancelled")
        _require(reason in REASONS, "Invalid reason")
        # Every earlier transaction is refunded, even one that was itself a refund.
        history = order["payment_history"]
        for paid in history:
            self._credit(order, paid["payment_method_id"], paid["amount"])
        history = [*history, *(paid | {"transaction_type": "refund"} for paid in history)]
        return self._update(
            "orders", order_id, status="cancelled", cancel_reason=reason, payment_history=history
        )

    def modify_pending_order_payment(self, order_id: str, payment_method_id: str) -> JsonObject:
        order = self.get_order_details(order_id)
        _require("pending" in order["status"], _NOT_PENDING)
        method, history = self._method(order, payment_method_id), order["payment_history"]
        _require(
            [each["transaction_type"] for each in history] == ["payment"],
            "There should be exactly one payment for a pending order",
        )
        amount, old = history[0]["amount"], history[0]["payment_method_id"]
        _require(
            old != payment_method_id,
            "The new payment method should be different from the current one",
        )
        _require_balance(method, amount, "the order")
        moved = (
            _transaction("payment", amount, payment_method_id),
            _transaction("refund", amount, old),
        )
        order = self._update("orders", order_id, payment_history=[*history, *moved])
        self._credit(order, payment_method_id, -amount)
        self._credit(order, old, amount)
        return order

    def modify_pending_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> JsonObject:
        order = self.get_order_details(order_id)
        _require(order["status"] == "pending", _NOT_PENDING)
        _require_ordered(order, item_ids, "{} not found")
        _require(len(item_ids) == len(new_item_ids), _UNEVEN)
        extra, last = 0, {}
        for old, new in zip(item_ids, new_item_ids, strict=True):
            _require(old != new, "The new item id should be different from the old item id")
            last = self._replacement(order, old, new)
            extra += last["price"] - _item(order, old)["price"]
        _require_balance(self._method(order, payment_method_id), extra, "the new item")
        self._credit(order, payment_method_id, -extra)
        order = self._update("orders", order_id, status="pending (item modified)")
        kind = "payment" if extra > 0 else "refund"
        order["payment_history"].append(_transaction(kind, abs(extra), payment_method_id))
        # Upstream's quirk: every changed item gets the price and options of the last new one.
        for old, new in zip(item_ids, new_item_ids, strict=True):
            _item(order, old).update(item_id=new, price=last["price"], options=last["options"])
        return order

    def exchange_delivered_order_items(
        self, order_id: str, item_ids: list[str], new_item_ids: list[str], payment_method_id: str
    ) -> JsonObject:
        order = self.get_order_details(order_id)
        _require(order["status"] == "delivered", "Non-delivered order cannot be exchanged")
        _require_ordered(order, item_ids, "Number of {} not found.")
        _require(len(item_ids) == len(new_item_ids), f"{_UNEVEN}.")
        extra = 0  # not sum(), which rounds floats differently from Python 3.12 on
        for old, new in zip(item_ids, new_item_ids, strict=True):
            extra += self._replacement(order, old, new)["price"] - _item(order, old)["price"]
        extra = round(extra, 2)
        _require_balance(self._method(order, payment_method_id), extra, "the price difference")
        return self._update(
            "orders",
            order_id,
            status="exchange requested",
            exchange_items=sorted(item_ids),
            exchange_new_items=sorted(new_item_ids),
            exchange_payment_method_id=payment_method_id,
            exchange_price_difference=extra,
        )

    def return_delivered_order_items(
        self, order_id: str, item_ids: list[str], payment_method_id: str
    ) -> JsonObject:
        order = self.get_order_details(order_id)
        _require(order["status"] == "delivered", "Non-delivered order cannot be returned")
        _require(
            self._method(order, payment_method_id)["source"] == "gift_card"
            or payment_method_id == order["payment_history"][0]["payment_method_id"],
            "Payment method should be the original payment method",
        )
        _require_ordered(order, item_ids, "Some item not found")
        return self._update(
            "orders",
            order_id,
            status="return requested",
            return_items=sorted(item_ids),
            return_payment_method_id=payment_method_id,
        )

    def _update(self, table: str, name: str, **fields: Any) -> JsonObject:
        record = self.draft.edit(table, name)
        record.update(fields)
        return record

    def _method(self, order: JsonObject, method_id: str) -> JsonObject:
        methods = self.get_user_details(order["user_id"])["payment_methods"]
        _require(method_id in methods, "Payment method not found")
        return methods[method_id]

    def _credit(self, order: JsonObject, method_id: str, amount: float) -> None:
        """Pay money to a method. Only a gift card keeps count."""
        if self._method(order, method_id)["source"] == "gift_card":
            card = self.draft.edit("users", order["user_id"])["payment_methods"][method_id]
            card["balance"] = round(card["balance"] + amount, 2)

    def _replacement(self, order: JsonObject, old: str, new: str) -> JsonObject:
        variants = self.get_product_details(_item(order, old)["product_id"])["variants"]
        _require(new in variants, "Variant not found")
        _require(variants[new]["available"], f"New item {new} not found or available")
        return variants[new]


def _require(holds: bool, complaint: str) -> None:
    if not holds:
        raise Refusal(complaint)


def _require_ordered(order: JsonObject, item_ids: list[str], complaint: str) -> None:
    ordered = [item["item_id"] for item in order["items"]]
    for each in item_ids:
        _require(item_ids.count(each) <= ordered.count(each), complaint.format(each))


def _require_balance(method: JsonObject, amount: float, purpose: str) -> None:
    is_enough = method["source"] != "gift_card" or method["balance"] >= amount
    _require(is_enough, f"Insufficient gift card balance to pay for {purpose}")


def _first_id(users: Any) -> str:
    for user in users:
        return user["user_id"]
    raise Refusal("User not found")


def _item(order: JsonObject, item_id: str) -> JsonObject:
    return next(item for item in order["items"] if item["item_id"] == item_id)


def _transaction(kind: str, amount: float, method_id: str) -> JsonObject:
    return {"transaction_type": kind, "amount": float(amount), "payment_method_id": method_id}


def _address(*parts: str) -> JsonObject:
    names = ("address1", "address2", "city", "state", "country", "zip")
    return UserAddress(**dict(zip(names, parts, strict=True))).model_dump()

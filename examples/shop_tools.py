"""A small shop as Python tools. From this folder:

twingym check tools:shop_tools:Shop --simulator MODEL --set state=stock,orders
"""

from typing import Literal


class Shop:
    """Its public methods are the tools. Each episode gets a new one."""

    def __init__(self) -> None:
        self.stock = {"kettle": 3, "lamp": 1, "teapot": 0}
        self.orders = {"A17": {"order_id": "A17", "item": "lamp", "count": 1, "status": "open"}}

    def list_stock(self) -> list[dict]:
        """Return each item, with how many are left."""
        return [{"item": item, "left": left} for item, left in self.stock.items()]

    def get_order(self, order_id: str) -> dict:
        """Return an order's order_id, item, count and status.

        Args:
            order_id: Such as 'A17'.
        """
        if order_id not in self.orders:
            raise ValueError("There is no such order.")
        return self.orders[order_id]

    def place_order(self, item: str, count: int = 1) -> dict:
        """Take items from the stock, and return the new order. Ids go on from A18."""
        if not 1 <= count <= self.stock.get(item, 0):
            raise ValueError("That many are not in stock.")
        self.stock[item] -= count
        order_id = f"A{17 + len(self.orders)}"
        order = {"order_id": order_id, "item": item, "count": count, "status": "open"}
        self.orders[order_id] = order
        return order

    def update_order(self, order_id: str, status: Literal["shipped", "cancelled"]) -> dict:
        """Ship or cancel an open order, and return it. Cancelling puts its items back."""
        order = self.get_order(order_id)
        if order["status"] != "open":
            raise ValueError("The order is not open.")
        order["status"] = status
        if status == "cancelled":
            self.stock[order["item"]] += order["count"]
        return order

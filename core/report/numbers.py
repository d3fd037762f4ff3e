"""Numbers as reports print them."""

from collections.abc import Mapping
from typing import Any


def percent(value: float | None) -> str:
    """A percentage with one decimal at most. It is never 0% or 100% for a value that is not."""
    if value is None:
        return "n/a"
    value = round(value, 12) + 0.0  # equal means may differ by rounding, in either direction
    if 0 < abs(value) < 0.0005:
        return "<0.1%" if value > 0 else ">-0.1%"
    if 0.9995 <= value < 1:
        return ">99.9%"
    return f"{100 * value:.1f}".removesuffix(".0") + "%"


def with_interval(estimate: Mapping[str, Any] | None) -> str:
    if not estimate or not estimate["tasks"]:
        return "not measured"
    return (
        f"{percent(estimate['value'])} ({percent(estimate['low'])} to {percent(estimate['high'])})"
    )


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def decimal(value: float | None, places: int = 3) -> str:
    return "n/a" if value is None else f"{value:,.{places}f}"


def signed(value: float | None) -> str:
    """A difference of two rates, in percentage points."""
    sign = "+" if value is not None and value >= 0.0005 else ""
    return sign + percent(value).removesuffix("%")


def points(value: float | None) -> str:
    return "not measured" if value is None else f"{signed(value)} points"


def points_with_interval(estimate: Mapping[str, Any] | None) -> str:
    if not estimate or estimate["value"] is None:
        return "not measured"
    return f"{points(estimate['value'])} ({signed(estimate['low'])} to {signed(estimate['high'])})"

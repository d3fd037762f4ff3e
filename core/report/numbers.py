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
    """Write a stored estimate as "12% (8% to 17%)"."""
    if not estimate or not estimate["tasks"]:
        return "not measured"
    value, low, high = (percent(estimate[key]) for key in ("value", "low", "high"))
    return f"{value} ({low} to {high})"


def plural(count: int, noun: str) -> str:
    """Write a count with its noun, as in "1 step" or "2,000 steps"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def decimal(value: float | None, places: int = 3) -> str:
    """Write a number with fixed places, or "n/a" for None."""
    return "n/a" if value is None else f"{value:,.{places}f}"


def signed(value: float | None) -> str:
    """A difference of two rates, in percentage points."""
    sign = "+" if value is not None and value >= 0.0005 else ""
    return sign + percent(value).removesuffix("%")


def points(value: float | None) -> str:
    """Write a difference of two rates as "+3.5 points"."""
    return "not measured" if value is None else f"{signed(value)} points"


def points_with_interval(estimate: Mapping[str, Any] | None) -> str:
    """Write a stored estimate of a difference as "+3.5 points (-1 to +8)"."""
    if not estimate or estimate["value"] is None:
        return "not measured"
    return f"{points(estimate['value'])} ({signed(estimate['low'])} to {signed(estimate['high'])})"

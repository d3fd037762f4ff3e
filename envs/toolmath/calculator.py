"""MENTOR's twelve tools as a fixed table. Numbers are bounded, so that no call takes long."""

import decimal
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

Number = int | float

LARGEST = 10**100
MOST_DIGITS = 100

# No message has a digit, so that none can be mistaken for a result.
UNKNOWN_TOOL = "There is no such tool."
WRONG_ARGUMENTS = "The arguments are not the ones that the tool takes."
WRONG_TYPE = "An argument has the wrong type."
TOO_LARGE = "A number is too large."
BY_ZERO = "Division by zero."
NOT_REAL = "The result is not a real number."


class ToolError(Exception):
    """A call that the tool refuses, with the message that the agent is shown."""


class Tool(NamedTuple):
    """One calculator tool. `run` takes its arguments in the order of `parameters`."""

    description: str
    parameters: Mapping[str, Mapping[str, Any]]
    run: Callable[..., Any]


def _sum(numbers: list[Number]) -> Number:
    # sum() rounds floats differently from Python 3.12 on.
    return sum(numbers) if all(isinstance(n, int) for n in numbers) else math.fsum(numbers)


def _round(number: Number, digits: Number) -> Number:
    """Round halves away from zero, as in school. Python's round() would send them to even."""
    if abs(digits) > MOST_DIGITS:
        raise ToolError(TOO_LARGE)
    context = decimal.Context(3 * MOST_DIGITS, decimal.ROUND_HALF_UP)
    rounded = context.quantize(decimal.Decimal(repr(number)), decimal.Decimal(f"1e{-int(digits)}"))
    return float(rounded) if digits > 0 and isinstance(number, float) else int(rounded)


def _power(base: Number, exponent: Number) -> Number:
    if base and exponent * math.log10(abs(base)) > MOST_DIGITS + 1:
        raise ToolError(TOO_LARGE)
    if base < 0 and exponent % 1:
        raise ToolError(NOT_REAL)
    return base**exponent


def _sqrt(number: Number) -> Number:
    if number < 0:
        raise ToolError(NOT_REAL)
    return math.sqrt(number)


_NUMBER = {"type": "number"}
_ONE, _TWO = {"number": _NUMBER}, {"a": _NUMBER, "b": _NUMBER}

TOOLS = {
    "add": Tool("a plus b.", _TWO, operator.add),
    "subtract": Tool("a minus b.", _TWO, operator.sub),
    "multiply": Tool("a times b.", _TWO, operator.mul),
    "divide": Tool("a divided by b.", _TWO, operator.truediv),
    "sum_numbers": Tool(
        "The sum of a list.", {"numbers": {"type": "array", "items": _NUMBER}}, _sum
    ),
    "floor": Tool("Round down to an integer.", _ONE, math.floor),
    "ceil": Tool("Round up to an integer.", _ONE, math.ceil),
    "round_number": Tool(
        "Round to some decimal places, halves away from zero.",
        _ONE | {"digits": {"type": "integer", "default": 0}},
        _round,
    ),
    "power": Tool("base raised to exponent.", {"base": _NUMBER, "exponent": _NUMBER}, _power),
    "sqrt": Tool("The square root.", _ONE, _sqrt),
    "abs_value": Tool("The absolute value.", _ONE, operator.abs),
    "modulo": Tool("The remainder of a divided by b, with the sign of b.", _TWO, operator.mod),
}


def schema_of(name: str, description: str, parameters: Mapping[str, Any]) -> dict[str, Any]:
    """Return a tool's schema in the form that OpenAI's API takes."""
    required = [each for each, schema in parameters.items() if "default" not in schema]
    listed = {"type": "object", "properties": dict(parameters), "required": required}
    return {"name": name, "description": description, "parameters": listed}


def with_defaults(name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """The checked arguments of a call, in the order of the tool's parameters."""
    if name not in TOOLS:
        raise ToolError(UNKNOWN_TOOL)
    parameters = TOOLS[name].parameters
    given = {key: each["default"] for key, each in parameters.items() if "default" in each}
    given |= arguments
    if given.keys() != parameters.keys():
        raise ToolError(WRONG_ARGUMENTS)
    return {key: _checked(given[key], schema["type"]) for key, schema in parameters.items()}


def calculate(name: str, arguments: Mapping[str, Any]) -> Number:
    """Run a tool. Raises `ToolError` if it refuses the call."""
    values = with_defaults(name, arguments).values()
    try:
        return _checked(TOOLS[name].run(*values), "number")
    except ZeroDivisionError:
        raise ToolError(BY_ZERO) from None
    except OverflowError:
        raise ToolError(TOO_LARGE) from None


def _checked(value: Any, kind: str) -> Any:
    if kind == "array":
        if not isinstance(value, list):
            raise ToolError(WRONG_TYPE)
        return [_checked(item, "number") for item in value]
    if type(value) not in (int, float) or value != value:
        raise ToolError(WRONG_TYPE)
    if abs(value) > (LARGEST if isinstance(value, int) else float(LARGEST)):
        raise ToolError(TOO_LARGE)
    if kind == "integer" and value % 1:
        raise ToolError(WRONG_TYPE)
    return value

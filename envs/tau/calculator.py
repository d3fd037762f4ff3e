"""The `calculate` tool. It walks a syntax tree and bounds its numbers, so no text is ever run."""

import ast
import operator
from typing import Any

from ...core.replies.values import parse_expression
from .database import Refusal

LONGEST = 1000  # characters
MOST_BITS = 4096  # of a whole number; no float is as large

_ALLOWED = frozenset("0123456789+-*/(). ")
_SIGNS = {ast.UAdd: operator.pos, ast.USub: operator.neg}
_OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
}
_NOT_ARITHMETIC = "invalid syntax (<string>, line 1)"


def calculate(expression: str) -> str:
    """Return the value of an arithmetic expression, rounded to two decimals."""
    if not isinstance(expression, str):
        raise Refusal("The expression must be text")
    if not _ALLOWED.issuperset(expression):
        raise Refusal("Invalid characters in expression")
    if len(expression) > LONGEST:
        raise Refusal("The expression is too long")
    try:
        return str(round(float(_value(parse_expression(expression))), 2))
    except RecursionError:
        raise Refusal("The expression is too long") from None


def _value(node: ast.expr | None) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number):
            return number
        case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _SIGNS:
            return _SIGNS[type(sign)](_value(operand))
        case ast.BinOp(left=left, op=operation, right=right) if type(operation) in _OPERATORS:
            first, second = _value(left), _value(right)
            if isinstance(first, int) and isinstance(second, int):
                bits = first.bit_length() + second.bit_length()
                if isinstance(operation, ast.Pow):
                    bits = (first.bit_length() - 1) * max(second, 0)
                if bits > MOST_BITS:
                    raise Refusal("int too large to convert to float")
            return _OPERATORS[type(operation)](first, second)
    raise Refusal(_NOT_ARITHMETIC)

"""One question, its answer and the calls of its reference solution."""

import ast
from collections.abc import Iterable
from typing import Any, NamedTuple

from ...core.replies.call_forms import Call
from ...core.replies.values import parse_expression
from .calculator import TOOLS, Number, ToolError, calculate
from .replies import identify, tidy

_OPERATORS = {
    ast.Sub: "subtract",
    ast.Mult: "multiply",
    ast.Div: "divide",
    ast.Mod: "modulo",
    ast.Pow: "power",
}
_EXPRESSION_LIMIT = 500  # characters


class Problem(NamedTuple):
    """One question, with its answers and the calls of a reference solution.

    `answers` are compared as mathematics, unless they are `in_words`.
    """

    source: str
    question: str
    answers: tuple[str, ...]
    in_words: bool = False
    reference: tuple[Call, ...] = ()
    teacher_tools: tuple[str, ...] = ()

    def solved_by(self, trace: "Trace") -> "Problem":
        calls = tuple(trace.calls.values())
        return self._replace(reference=calls, teacher_tools=tuple(sorted({c.name for c in calls})))


class Trace:
    """A function that runs a tool and notes the call, unless it has noted that call before."""

    def __init__(self) -> None:
        self.calls: dict[str, Call] = {}

    def __call__(self, name: str, *values: Any) -> Number:
        call = Call("", name, dict(zip(TOOLS[name].parameters, values, strict=True)))
        result = calculate(name, call.arguments)
        self.calls.setdefault(identify(call), call)
        return tidy(result)


def trace_annotations(expressions: Iterable[str]) -> Trace:
    """The calls behind GSM8K's `<<48/2=24>>`. Anything but arithmetic gives no call."""
    trace = Trace()
    for expression in expressions:
        before = dict(trace.calls)
        if evaluate(expression, trace) is None:
            trace.calls = before
    return trace


def evaluate(expression: str, trace: Trace) -> Number | None:
    """Work an expression out through the tools, from its syntax tree. Nothing is run as code."""
    text = expression.replace(",", "")
    try:
        return _value(parse_expression(text), trace) if len(text) <= _EXPRESSION_LIMIT else None
    except (ToolError, ValueError, RecursionError):
        return None


def _value(node: ast.expr | None, trace: Trace) -> Number:
    match node:
        case ast.Constant(value=int() | float() as number):
            return tidy(number)
        case ast.UnaryOp(op=ast.UAdd(), operand=operand):
            return _value(operand, trace)
        case ast.UnaryOp(op=ast.USub(), operand=operand):
            return -_value(operand, trace)
        case ast.BinOp(op=ast.Add()):
            terms = [_value(term, trace) for term in _terms(node)]
            return trace("add", *terms) if len(terms) == 2 else trace("sum_numbers", terms)
        case ast.BinOp(op=ast.FloorDiv(), left=left, right=right):
            return trace("floor", trace("divide", _value(left, trace), _value(right, trace)))
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
            return trace(_OPERATORS[type(op)], _value(left, trace), _value(right, trace))
    raise ValueError("not arithmetic")


def _terms(node: ast.expr) -> list[ast.expr]:
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return [*_terms(node.left), node.right]
    return [node]

"""Finds the calls in a turn: `<tool_call>` blocks, BFCL's Python list, or a JSON list."""

import ast
import re
from typing import Any

from ...core.nesting import loads
from ..tool_calls import Call, as_call, parse_expression, read_calls

PYTHON_LIMIT = 100_000  # characters

_FENCE = re.compile(r"^```[a-z_]*\n")
_STARTS_A_CALL = re.compile(r"\[?\s*([\w.]{1,200})\(")


def calls_in(turn: str) -> list[Call]:
    """Calls that were only drafted while thinking do not count."""
    turn = turn.rpartition("</think>")[2]
    if blocks := list(read_calls(turn)):
        return blocks
    text = _FENCE.sub("", turn.strip()).strip("`\n\r\t ")
    return _json_calls(text) or _python_calls(text)


def _json_calls(text: str) -> list[Call]:
    try:
        value = loads(text)
    except (ValueError, RecursionError):
        return []
    calls = list(map(_listed_call, value)) if isinstance(value, list) else [as_call(value)]
    return calls if any(call.name for call in calls) else []


def _listed_call(item: Any) -> Call:
    """BFCL's result files hold each call as `{name: arguments}`."""
    if isinstance(item, dict) and len(item) == 1 and "name" not in item:
        ((name, arguments),) = item.items()
        if not (call := as_call({"name": name, "arguments": arguments})).problem:
            return call
    return as_call(item)


def _python_calls(text: str) -> list[Call]:
    if not (start := _STARTS_A_CALL.match(text)):
        return []
    if len(text) > PYTHON_LIMIT:
        return [Call("", start[1], {}, "The list of calls is too long.")]
    tree = parse_expression(f"[{text.removeprefix('[').removesuffix(']')}]")
    if not isinstance(tree, ast.List):
        return []
    calls = [node for node in tree.elts if isinstance(node, ast.Call)]
    return list(map(_python_call, calls)) if len(calls) == len(tree.elts) else []


def _python_call(node: ast.Call) -> Call:
    parts, target = [], node.func
    while isinstance(target, ast.Attribute):
        parts.append(target.attr)
        target = target.value
    name = ".".join([target.id if isinstance(target, ast.Name) else "?", *reversed(parts)])
    if node.args or any(keyword.arg is None for keyword in node.keywords):
        return Call("", name, {}, "An argument has no name.")
    try:
        return Call("", name, {str(k.arg): ast.literal_eval(k.value) for k in node.keywords})
    except (ValueError, TypeError, OverflowError, RecursionError):
        return Call("", name, {}, "An argument is not a literal.")

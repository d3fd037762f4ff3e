"""Turns the text of one tool call into a `Call`, for each way that models write arguments."""

import ast
import contextlib
import functools
import html
import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from .values import PYTHON_LIMIT, decode, literal, parse_expression, unfenced

NOT_JSON = "The call is not valid JSON."
NO_NAME = "The call does not name a tool."
NO_OBJECT = "The arguments are not a JSON object."

MOST_CALLS = 1000  # in one turn; the rest of it is not read
NAME = r"[\w.-]{1,200}"
_ARGUMENT_KEYS = ("arguments", "parameters", "args", "input")
_PYTHON_CALL = re.compile(r"\[?\s*([\w.]{1,200})\(")
_TEXT_TYPES = ("string", "any")

# Each offered function's schema, under its `api_name`.
Offered = Mapping[str, Mapping[str, Any]]


class Call(NamedTuple):
    """One attempt at a call. `problem` says why it cannot be carried out, if its form is wrong.

    `text` is the call as one JSON object or, if it has a problem, as it was written.
    """

    text: str
    name: str
    arguments: Mapping[str, Any]
    problem: str = ""


class Tags(NamedTuple):
    """How a family writes each argument between tags. `opens` has the group `key`.

    Its group `text` matches if the value is declared to be text, and `data` if it is not.
    """

    opens: re.Pattern[str]
    closes: re.Pattern[str]


@functools.lru_cache(maxsize=4096)
def api_name(name: str) -> str:
    """Spell a name as OpenAI's API needs it. BFCL does too, so `a.b` and `a_b` are one name."""
    return re.sub(r"[^A-Za-z0-9_-]", "_", name)


def read_call(text: str) -> Call:
    """Read one JSON object with `name` and `arguments`."""
    try:
        return as_call(decode(text.strip()), text)
    except ValueError:
        return Call(text, "", {}, NOT_JSON)


def from_value(value: Any, text: str) -> list[Call]:
    """Read decoded JSON: one call, a list of calls, or xLAM's and OpenAI's `tool_calls`."""
    if isinstance(value, dict) and isinstance(value.get("tool_calls"), list):
        value = value["tool_calls"]
    if not isinstance(value, list):
        return [as_call(value, text)]
    return [_from_listed(item, text) for item in value[:MOST_CALLS]]


def _from_listed(item: Any, text: str) -> Call:
    """Read one of a list of calls. BFCL's result files hold each as `{name: arguments}`."""
    if isinstance(item, dict) and len(item) == 1 and not item.keys() & {"name", "function"}:
        ((name, arguments),) = item.items()
        call = with_arguments(str(name), arguments, text)
        if not call.problem:
            return call
    call = as_call(item, text)
    return call if call.problem else _sound(call.name, call.arguments)


def as_call(value: Any, text: str = "") -> Call:
    """Read a decoded object with `name` and `arguments`."""
    if not isinstance(value, dict):
        return Call(text, "", {}, NO_NAME)
    if isinstance(value.get("function"), dict):
        value = value["function"]
    name = value.get("name", value.get("function"))
    if not name or not isinstance(name, str):
        return Call(text, "", {}, NO_NAME)
    arguments = next((value[key] for key in _ARGUMENT_KEYS if key in value), {})
    return with_arguments(name, arguments, text)._replace(text=text)


def with_arguments(name: str, arguments: Any, text: str) -> Call:
    """Make a call from arguments that are an object, or the JSON text of one."""
    arguments = decoded_arguments(arguments)
    if not isinstance(arguments, dict):
        return Call(text, name, {}, NO_OBJECT)
    return _sound(name, {str(key): value for key, value in arguments.items()})


def _sound(name: str, arguments: Mapping[str, Any]) -> Call:
    text = json.dumps({"name": name, "arguments": arguments}, ensure_ascii=False)
    return Call(text, name, arguments)


def decoded_arguments(arguments: Any) -> Any:
    """Decode the JSON text of an object. Anything else is returned as it is."""
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError):
            decoded = decode(unfenced(arguments) or "{}")
            return decoded if isinstance(decoded, dict) else arguments
    return arguments


def from_tags(name: str, body: str, tags: Tags, offered: Offered) -> Call:
    """Read arguments that are each between tags. Only a schema can tell 5 from "5" there."""
    arguments: dict[str, Any] = {}
    text, at = f"{name} {body}".strip(), 0
    while opening := tags.opens.search(body, at):
        closing = tags.closes.search(body, opening.end())
        if closing is None or body[at : opening.start()].strip():
            return Call(text, name, {}, NO_OBJECT)
        key, declared = html.unescape(opening["key"].strip()), opening.groupdict()
        value = body[opening.end() : closing.start()]
        if not declared.get("text"):
            is_text = not declared.get("data") and _takes_text(offered, name, key)
            value = value.removeprefix("\n").removesuffix("\n") if is_text else _data_or_text(value)
        arguments[key], at = value, closing.end()
    if body[at:].strip():
        return Call(text, name, {}, NO_OBJECT)
    return _sound(name, arguments)


def _takes_text(offered: Offered, name: str, key: str) -> bool:
    properties = offered.get(api_name(name), {}).get("parameters", {}).get("properties", {})
    return properties.get(key, {}).get("type") in _TEXT_TYPES


def _data_or_text(value: str) -> Any:
    try:
        return decode(value.strip())
    except ValueError:
        return value.strip()


def python_callee(text: str) -> str | None:
    """Return the function with which `text` opens, if it opens as a call or a list of calls."""
    opening = _PYTHON_CALL.match(text)
    return opening[1] if opening else None


def from_python(text: str) -> list[Call] | None:
    """Read `[f(x=1), g(y="a")]`, with or without its brackets. None if it is anything else."""
    callee = python_callee(text)
    if callee is None:
        return None
    if len(text) > PYTHON_LIMIT:
        return [Call(text, callee, {}, "The list of calls is too long.")]
    listed = text.removeprefix("[").removesuffix("]")
    # Some models put each call on a line of its own, with no comma.
    trees = (parse_expression(f"[{each}]") for each in (listed, listed.replace(")\n", "),\n")))
    tree = next(filter(None, trees), None)
    if not isinstance(tree, ast.List):
        return None
    calls = [_from_node(node, text) for node in tree.elts if isinstance(node, ast.Call)]
    return calls if len(calls) == len(tree.elts) else None


def _from_node(node: ast.Call, text: str) -> Call:
    parts, target = [], node.func
    while isinstance(target, ast.Attribute):
        parts.append(target.attr)
        target = target.value
    name = ".".join([target.id if isinstance(target, ast.Name) else "?", *reversed(parts)])
    if node.args or any(keyword.arg is None for keyword in node.keywords):
        return Call(text, name, {}, "An argument has no name.")
    try:
        return _sound(name, {str(each.arg): literal(each.value) for each in node.keywords})
    except (ValueError, RecursionError):
        return Call(text, name, {}, "An argument is not a literal.")

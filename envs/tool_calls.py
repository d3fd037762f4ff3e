"""Reads and writes `<tool_call>` text, the format of Hermes, Qwen and MENTOR."""

import ast
import contextlib
import json
import re
import threading
import warnings
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from ..core.nesting import loads

OPEN, CLOSE = "<tool_call>", "</tool_call>"
NOT_JSON = "The call is not valid JSON."
NO_NAME = "The call does not name a tool."
NO_OBJECT = "The arguments are not a JSON object."

_TAG = re.compile(r"<(?=/?(?:tool_call|think)>)")
_PARSING = threading.Lock()  # ast.parse is not thread-safe in some releases of Python 3.11 and 3.12
_SOURCE = "<twingym expression>"

# A model's stray backslash is not the user's to fix.
warnings.filterwarnings("ignore", module=_SOURCE)


class Call(NamedTuple):
    """One attempt at a call. `problem` says why it cannot be carried out, if its form is wrong."""

    text: str
    name: str
    arguments: Mapping[str, Any]
    problem: str = ""


def write_call(name: str, arguments: Any) -> str:
    """`arguments` is an object or, as OpenAI's API gives it, its JSON text.

    Anything else is written as it is, so that the benchmark refuses it in its own words.
    """
    body = json.dumps({"name": name, "arguments": _decoded(arguments)}, ensure_ascii=False)
    return OPEN + _TAG.sub(r"\\u003c", body) + CLOSE  # a tag in a string must not end the block


def read_calls(turn: str) -> Iterator[Call]:
    """Each block, in order. One that opens with `{` needs no closing tag, a common stop string."""
    for piece in turn.split(OPEN)[1:]:
        body, closed, _ = piece.partition(CLOSE)
        if closed or body.lstrip().startswith("{"):
            yield read_call(body.strip())


def read_call(text: str) -> Call:
    try:
        return as_call(loads(text), text)
    except (ValueError, RecursionError):
        return Call(text, "", {}, NOT_JSON)


def as_call(value: Any, text: str = "") -> Call:
    """From a decoded `{"name": ..., "arguments": ...}`."""
    name = value.get("name") if isinstance(value, dict) else None
    if not name or not isinstance(name, str):
        return Call(text, "", {}, NO_NAME)
    arguments = _decoded(value.get("arguments", {}))
    if not isinstance(arguments, dict):
        return Call(text, name, {}, NO_OBJECT)
    return Call(text, name, arguments)


def describe_tools(schemas: Iterable[Mapping[str, Any]]) -> str:
    """One schema a line, for a prompt."""
    lines = (json.dumps(schema, ensure_ascii=False) for schema in schemas)
    return "\n".join(["<tools>", *lines, "</tools>"])


def without_tools(text: str) -> str:
    """`text` without the list of `describe_tools` that it may open with."""
    return text.partition("\n</tools>")[2].lstrip() if text.startswith("<tools>\n") else text


def parse_expression(text: str) -> ast.expr | None:
    """The syntax tree of a Python expression, which is never run. None if `text` is not one."""
    with _PARSING:
        try:
            return ast.parse(text.strip(), _SOURCE, "eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def _decoded(arguments: Any) -> Any:
    if isinstance(arguments, str):
        with contextlib.suppress(ValueError, RecursionError):
            decoded = loads(arguments.strip() or "{}")
            return decoded if isinstance(decoded, dict) else arguments
    return arguments

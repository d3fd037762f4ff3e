"""One request, the functions offered with it, and the calls that answer it."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from ...core.replies.call_forms import api_name
from ..tool_lists import describe_tools

OMITTED = ""  # among an argument's allowed values, says that it may be left out

# BFCL's type names, then JSON Schema's where they differ.
TYPES: dict[str, type] = {
    "string": str,
    "integer": int,
    "float": float,
    "boolean": bool,
    "array": list,
    "tuple": list,
    "dict": dict,
    "any": str,
    "number": float,
    "object": dict,
}
_JSON_TYPES = {"float": "number", "tuple": "array", "dict": "object", "any": "string"}

Schema = Mapping[str, Any]


class Expected(NamedTuple):
    """A call that must be made, with the allowed values of each argument."""

    name: str
    allowed: Mapping[str, list[Any]]


class Case(NamedTuple):
    """A request, its functions and the expected calls. Nothing changes its shared mappings."""

    category: str
    request: str
    functions: tuple[Schema, ...]
    expected: tuple[Expected, ...]

    def function(self, name: str) -> Schema | None:
        return next((f for f in self.functions if api_name(f["name"]) == api_name(name)), None)


def opening(case: Case) -> str:
    """Return the first observation: the functions, then the request."""
    return f"{describe_tools(case.functions)}\n\n{case.request}"


def offered_in(opening: str) -> tuple[Schema, ...] | None:
    """The functions of an opening observation, or None if it is not one."""
    listed, closed, _ = opening.removeprefix("<tools>").partition("\n</tools>")
    try:
        functions = tuple(json.loads(line) for line in listed.split("\n") if line)
    except (ValueError, RecursionError):
        return None
    whole = all(isinstance(f, dict) and {"name", "parameters"} <= f.keys() for f in functions)
    return functions if closed and whole else None


def openai_schema(function: Schema) -> dict[str, Any]:
    """Convert one of BFCL's functions to the form that OpenAI's API takes."""
    return {
        "name": api_name(function["name"]),
        "description": function.get("description", ""),
        "parameters": _json_schema(json.loads(json.dumps(function["parameters"]))),
    }


def _json_schema(schema: Schema) -> dict[str, Any]:
    converted = {key: value for key, value in schema.items() if key != "optional"}
    if isinstance(kind := schema.get("type"), str):
        converted["type"] = _JSON_TYPES.get(kind, kind)
        if kind == "float":
            converted.setdefault("format", "float")  # within a list, 1 does not pass for 1.0
    if isinstance(properties := schema.get("properties"), dict):
        converted["properties"] = {
            name: _json_schema(part) for name, part in properties.items() if isinstance(part, dict)
        }
    if converted.get("type") == "array":  # the API refuses an array without `items`
        items = schema.get("items")
        converted["items"] = _json_schema(items) if isinstance(items, dict) else {}
    return converted

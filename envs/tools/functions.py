"""Python functions as tools: their schemas, and calling them."""

import asyncio
import concurrent.futures
import copy
import inspect
import json
import re
from collections.abc import Callable, Mapping
from typing import Any

import pydantic
import pydantic_core

from ...core.errors import InputError, ModelFailure, TwingymError
from .calls import Reply, as_reply

Function = Callable[..., Any]


def functions_in(tools: Any) -> dict[str, Function]:
    """Return by name an object's public methods, a module's public functions, or those listed."""
    if isinstance(tools, Mapping):
        named = [(str(name), _unwrapped(each)) for name, each in tools.items()]
    elif isinstance(tools, list | tuple):
        named = [(_name_of(each), _unwrapped(each)) for each in tools]
    else:
        named = [(name, getattr(tools, name)) for name in dir(tools) if _is_tool(tools, name)]
    if not named:
        raise InputError(f"{tools!r:.80} has no tools: give functions, or an object with methods.")
    found = dict(named)
    if len(found) < len(named):
        raise InputError("Two tools have the same name. Give a dictionary from names to functions.")
    return found


def _is_tool(owner: Any, name: str) -> bool:
    """Whether a member is the user's own function. No property is evaluated to find out."""
    member = inspect.getattr_static(owner, name, None)
    function = getattr(member, "__func__", member)
    if name.startswith("_") or not inspect.isfunction(function):
        return False
    if inspect.ismodule(owner):
        return function.__module__ == owner.__name__
    return not (isinstance(owner, pydantic.BaseModel) and hasattr(pydantic.BaseModel, name))


def _name_of(tool: Any) -> str:
    name = getattr(tool, "name", None) or getattr(tool, "__name__", "")
    if not isinstance(name, str) or not re.fullmatch(r"[\w.-]+", name):
        raise InputError(f"{tool!r:.80} has no name. Give a dictionary from names to functions.")
    return name


def _unwrapped(tool: Any) -> Function:
    """Return the function inside a tool of LangChain's kind, or else the tool itself."""
    if hasattr(tool, "args_schema"):
        tool = getattr(tool, "func", None) or getattr(tool, "coroutine", None) or tool
    if not callable(tool):
        raise InputError(f"The tool {tool!r:.80} is not a function.")
    return tool


def schema_of(name: str, function: Function) -> dict[str, Any]:
    """Return a tool's schema, from its signature and its docstring."""
    try:
        parameters = _adapter(function).json_schema()
    except (pydantic.PydanticUserError, NameError, TypeError, ValueError) as error:
        cause = str(error).splitlines()[0].partition(". ")[0]
        raise InputError(f"The signature of the tool {name} has no JSON schema: {cause}.") from None
    if parameters.get("type") != "object":
        raise InputError(f"The tool {name} has *args or arguments without names. Name each one.")
    described = inspect.getdoc(getattr(function, "func", function)) or ""
    for key, schema in parameters["properties"].items():
        schema.pop("title", None)
        line = rf"^\s*(?::param (?:\w+ )?)?{re.escape(key)}(?: \(.*?\))?: +(.+)"
        if "description" not in schema and (found := re.search(line, described, re.MULTILINE)):
            schema["description"] = found[1]
    return {"name": name, "description": described, "parameters": parameters}


def _adapter(function: Any) -> pydantic.TypeAdapter[Any]:
    """Return what checks a function's arguments, and then calls it."""
    return pydantic.TypeAdapter(function)


def call_function(function: Function, arguments: Mapping[str, Any]) -> Reply:
    """Call a tool. What it raises is its refusal, unless it tells of an outage."""
    try:
        # Tools may keep references to their arguments, and change them later.
        result = _adapter(function).validate_python(copy.deepcopy(dict(arguments)))
        return as_reply(result_text(result))
    except pydantic.ValidationError as error:
        faults = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
        return as_reply(f"Invalid arguments. {'. '.join(faults)}.", True)
    except TwingymError:
        raise
    except (TimeoutError, ConnectionError, MemoryError) as error:
        kind = "timeout" if isinstance(error, TimeoutError) else "outage"
        raise ModelFailure(kind, f"a tool raised {error!r:.200}") from error
    except Exception as error:
        return refusal(error)


def refusal(error: Exception) -> Reply:
    """Return the reply of a tool that raised."""
    is_bare = isinstance(error, KeyError) or not str(error)
    return as_reply(f"{type(error).__name__}: {error}" if is_bare else str(error), True)


def result_text(result: Any) -> str:
    """Return a tool's result as text, once it has been awaited. Anything but a string is JSON."""
    if inspect.iscoroutine(result):
        # A thread of its own, since a notebook's thread has a loop running already.
        with concurrent.futures.ThreadPoolExecutor(1) as thread:
            result = thread.submit(asyncio.run, result).result()
    return result if isinstance(result, str) else json.dumps(as_json(result), ensure_ascii=False)


def as_json(value: Any) -> Any:
    """Return a copy of `value` as JSON's types."""
    return pydantic_core.to_jsonable_python(value, bytes_mode="base64", fallback=_plain)


def _plain(value: Any) -> Any:
    """An array's numbers, or an object's public attributes, since its repr holds an address."""
    if hasattr(value, "tolist"):
        return value.tolist()
    fields = getattr(value, "__dict__", {})
    is_bare = type(value).__repr__ is object.__repr__
    return {k: v for k, v in fields.items() if not k.startswith("_")} if is_bare else str(value)

"""BFCL's rules for whether calls answer a request. Each function gives the fault, or ""."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from ...core.replies.call_forms import Call, api_name
from .case import OMITTED, TYPES, Case, Expected, Schema

_STANDARD = str.maketrans("'", '"', " ,./-_*^")


def fault_in(case: Case, calls: Sequence[Call], greedy: bool = False) -> str:
    """Return what is wrong with the calls, if anything.

    With `greedy`, each expected call takes the first free call that fits it, as in BFCL.
    """
    if not case.expected:
        return "no function suits the request" if calls else ""
    if not calls:
        return "no function was called"
    if fault := schema_fault(case, calls):
        return fault
    if len(calls) != len(case.expected):
        return f"wrong number of calls: {len(calls)} for {len(case.expected)}"
    faults = [[_call_fault(case, call, wanted) for call in calls] for wanted in case.expected]
    paired: dict[int, int] = {}
    for row in range(len(faults)):
        if not _pair(row, faults, paired, set(paired) if greedy else set()):
            spare = [fault for column, fault in enumerate(faults[row]) if column not in paired]
            return min(spare, key=lambda fault: fault == "wrong function")
    return ""


def _pair(row: int, faults: list[list[str]], paired: dict[int, int], tried: set[int]) -> bool:
    """Give an expected call a call of its own, moving earlier pairs aside (Kuhn's algorithm)."""
    for column, fault in enumerate(faults[row]):
        if not fault and column not in tried:
            tried.add(column)
            if column not in paired or _pair(paired[column], faults, paired, tried):
                paired[column] = row
                return True
    return False


def schema_fault(case: Case, calls: Sequence[Call]) -> str:
    """What is wrong whatever the expected calls are. Not types: an answer may override them."""
    for call in calls:
        if call.problem:
            return f"unreadable call: {call.problem}"
        if (function := case.function(call.name)) is None:
            return f"unknown function {call.name!r:.60}"
        for name in function["parameters"].get("required", ()):
            if name not in call.arguments:
                return f"missing argument {name!r}"
        for name in call.arguments:
            if name not in function["parameters"].get("properties", {}):
                return f"unexpected argument {name!r:.60}"
    return ""


def _call_fault(case: Case, call: Call, wanted: Expected) -> str:
    function = case.function(wanted.name)
    if function is None or api_name(call.name) != api_name(wanted.name):
        return "wrong function"
    for name, value in call.arguments.items():
        if name not in wanted.allowed:
            return f"unexpected argument {name!r}"
        schema = function["parameters"]["properties"][name]
        if fault := value_fault(value, wanted.allowed[name], schema):
            return f"{fault} for {name!r}"
    for name, allowed in wanted.allowed.items():
        if name not in call.arguments and OMITTED not in allowed:
            return f"missing argument {name!r}"
    return ""


def value_fault(value: Any, allowed: Sequence[Any], schema: Schema) -> str:
    """Return what is wrong with an argument's value, if anything."""
    declared, item_type = TYPES[schema["type"]], _item_type(schema)
    value, answered = _widened(value, schema["type"]), _answer_type(allowed)
    if type(value) not in (declared, answered):
        return "wrong type"
    typed_items = item_type is not None and type(value) is list
    if typed_items and not any(_items_fit(value, item_type, option) for option in allowed):
        return "wrong type"
    if answered not in (None, declared):
        # BFCL's "variable": an answer of another type than the schema's is compared as it stands.
        fits = value in allowed
    elif declared is dict:
        fits = any(_object_fits(value, option) for option in allowed)
    elif declared is list:
        fits = any(_list_fits(value, option, item_type is dict) for option in allowed)
    else:
        fits = _standard(value) in map(_standard, allowed)
    return "" if fits else "wrong value"


def _widened(value: Any, kind: str) -> Any:
    if kind == "tuple" and type(value) is tuple:
        return list(value)
    is_small_integer = type(value) is int and abs(value) <= sys.float_info.max
    return float(value) if TYPES[kind] is float and is_small_integer else value


def _item_type(schema: Schema) -> type | None:
    items = schema.get("items") if TYPES[schema["type"]] is list else None
    return TYPES.get(str(items.get("type"))) if isinstance(items, dict) else None


def _answer_type(allowed: Sequence[Any]) -> type | None:
    return next((type(option) for option in allowed if option != OMITTED), None)


def _standard(value: Any) -> Any:
    return value.translate(_STANDARD).lower() if isinstance(value, str) else value


def _items_fit(value: list[Any], item_type: type | None, option: Any) -> bool:
    """Return whether a list's items have the declared type.

    Types are checked one level down, where an integer does not pass for a float.
    """
    if not isinstance(option, list):
        return True
    types = (item_type, _answer_type(option))
    return all(type(item) in types for item in value)


def _list_fits(value: list[Any], option: Any, of_objects: bool) -> bool:
    option = [] if option == OMITTED else option
    if not isinstance(option, list) or len(option) != len(value):
        return False
    if of_objects:
        return all(map(_object_fits, value, option))
    return list(map(_standard, value)) == list(map(_standard, option))


def _object_fits(value: Any, option: Any) -> bool:
    """Return whether an object is an allowed one.

    `option` lists the allowed values of each key. Deeper objects are compared as they stand.
    """
    if not isinstance(value, dict) or not isinstance(option, dict) or value.keys() - option.keys():
        return False
    return all(
        _standard(value[key]) in map(_standard, listed) if key in value else OMITTED in listed
        for key, listed in choices_by_key(option).items()
    )


def choices_by_key(option: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Return the list of allowed values for each key of an allowed object."""
    return {key: each if isinstance(each, list) else [each] for key, each in option.items()}

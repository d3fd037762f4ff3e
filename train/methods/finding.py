"""From a method's name, or a user's file, to its class."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any

from ...core.errors import InputError, unknown
from ...core.hashing import digest
from . import NAMES
from .base import Method


def find_method(given: Any) -> tuple[type[Method], dict[str, Any]]:
    """Find a method by its name, its file or its class.

    Returns its class, and what identifies it in a run: its name and, for a user's, a digest of its
    code, so that an edited method does not resume an old run.
    """
    if _is_method(given):
        return given, {"method": given.__name__, "method_code": _code(given)}
    if not isinstance(given, str):
        raise InputError(f"A method is a name or a subclass of Method, not {given!r:.60}.")
    name = given.strip().lower().replace("_", "-").replace("+", "-")
    if name in NAMES:
        module = importlib.import_module(f".{name.replace('-', '_')}", __package__)
        return _only_method(module, name), {"method": name}
    place, _, wanted = (given, "", "") if given.endswith(".py") else given.rpartition(":")
    if not place:
        raise unknown("method", given, (*NAMES, "FILE.py:Class"))
    module = _import(place)
    kind = getattr(module, wanted, None) if wanted else _only_method(module, place)
    if not _is_method(kind):
        raise InputError(f"{place} has no subclass of twingym.train.Method called {wanted}.")
    return find_method(kind)


def _is_method(value: Any) -> bool:
    return isinstance(value, type) and issubclass(value, Method)


def _only_method(module: ModuleType, where: str) -> type[Method]:
    methods = filter(_is_method, vars(module).values())
    found = [each for each in methods if each.__module__ == module.__name__]
    if len(found) != 1:
        raise InputError(f"{where} defines {len(found)} methods. Name one, as {where}:Class.")
    return found[0]


def _import(place: str) -> ModuleType:
    path = Path(place).expanduser()
    if place.endswith(".py") and not path.is_file():
        raise InputError(f"There is no method file {place}. Check the path.")
    try:
        if not place.endswith(".py"):
            return importlib.import_module(place)
        spec = importlib.util.spec_from_file_location(f"twingym_method_{path.stem}", path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
    except Exception as error:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        file = frame.filename
        line = "" if file.startswith("<") else f" at {file}, line {frame.lineno}"
        raise InputError(f"Cannot load the method in {place}: {error!r:.200}{line}.") from None
    return module


def _code(kind: type) -> str | None:
    try:
        is_own_file = kind.__module__.startswith("twingym_method_")
        return digest(inspect.getsource(sys.modules[kind.__module__] if is_own_file else kind))
    except (OSError, TypeError):
        return None

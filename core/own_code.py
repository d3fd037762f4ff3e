"""A digest of the user's own code behind an object, so that an edit does not go unnoticed.

It covers the module that defines the object and all that this imports, apart from installed
packages. Nothing is imported or run to find them.
"""

import ast
import contextlib
import functools
import importlib.machinery
import importlib.util
import inspect
import site
import sys
import sysconfig
import types
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .hashing import digest

_SCRIPT = "__main__"
_CODE = (types.ModuleType, type, types.FunctionType)


def code_digest(value: Any) -> str | None:
    """Return a digest of the user's code behind a module, class, function or instance.

    It is None if there is no such code.
    """
    sources: dict[str, str] = {}
    for part in _parts(value):
        _add(part, sources)
    return digest(sources) if sources else None


def _parts(value: Any) -> Iterator[Any]:
    if isinstance(value, functools.partial):
        yield from _parts(value.func)
    elif isinstance(value, _CODE):
        yield value
    elif inspect.ismethod(value):
        yield from _parts(value.__self__)
    else:
        yield type(value)
        yield from filter(inspect.isfunction, getattr(value, "__dict__", {}).values())


def _add(part: Any, sources: dict[str, str]) -> None:
    if inspect.ismodule(part):
        _add_module(part.__name__, sources)
        return
    definitions = part.__mro__ if inspect.isclass(part) else [part]
    for each in definitions:
        if each.__module__ == _SCRIPT:
            _add_from_script(each, sources)
        else:
            _add_module(each.__module__, sources)


def _add_from_script(part: Any, sources: dict[str, str]) -> None:
    """Add only what `part` uses, since its script or notebook holds budgets that may change."""
    name = f"{_SCRIPT}.{part.__qualname__}"
    if name in sources:
        return
    sources[name] = ""
    if inspect.isclass(part):
        for member in vars(part).values():
            function = getattr(member, "__func__", getattr(member, "fget", member))
            if inspect.isfunction(function):
                _add(function, sources)
        return
    with contextlib.suppress(OSError):
        sources[name] = inspect.getsource(part)
    for used in sorted(_names_in(part.__code__) & part.__globals__.keys()):
        value = part.__globals__[used]
        if isinstance(value, _CODE):
            _add(value, sources)
        elif used.isupper() and isinstance(value, str | int | float):
            sources[f"{_SCRIPT}.{used}"] = repr(value)


def _names_in(code: types.CodeType) -> set[str]:
    inner = (each for each in code.co_consts if isinstance(each, types.CodeType))
    return set(code.co_names).union(*map(_names_in, inner))


def _add_module(first: str, sources: dict[str, str]) -> None:
    waiting, seen = [first], {_SCRIPT, *sources}
    while waiting:
        name = waiting.pop()
        if name in seen or name.partition(".")[0] == "twingym":
            continue
        seen.add(name)
        spec = _find(name)
        if spec is None or not spec.origin or not _is_own(spec.origin):
            continue
        with contextlib.suppress(OSError):
            sources[name], imports = _parsed(Path(spec.origin).read_bytes(), spec.parent or "")
            waiting += [name.rpartition(".")[0], *imports]


@functools.lru_cache(maxsize=1024)
def _parsed(source: bytes, package: str) -> tuple[str, tuple[str, ...]]:
    """A digest of a module without its comments, which change nothing; and what it imports."""
    imports: tuple[str, ...] = ()
    try:
        tree = ast.parse(source)
        imports = tuple(_imports(tree, package))
        return digest(ast.unparse(tree)), imports
    except (SyntaxError, ValueError, RecursionError, MemoryError):  # the last two: deep nesting
        return digest(source.hex()), imports


def _find(name: str) -> importlib.machinery.ModuleSpec | None:
    """Find a module's spec. `importlib.util.find_spec` would import a submodule's packages."""
    if spec := getattr(sys.modules.get(name), "__spec__", None):
        return spec
    parent = name.rpartition(".")[0]
    if not parent:
        return importlib.machinery.PathFinder.find_spec(name) if name else None
    package = _find(parent)
    if package is None or not package.submodule_search_locations:
        return None
    with contextlib.suppress(KeyError):  # a namespace package under one that is not imported
        return importlib.machinery.PathFinder.find_spec(name, package.submodule_search_locations)
    return None


def _imports(tree: ast.AST, package: str) -> Iterator[str]:
    """Yield what a module imports, even inside functions, which may not have run yet."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            with contextlib.suppress(ImportError):
                base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
                yield from (base, *(f"{base}.{alias.name}" for alias in node.names))


def _is_own(origin: str) -> bool:
    path = Path(origin).resolve()
    # A .pth file or PYTHONPATH may bring in another environment's packages.
    if {"site-packages", "dist-packages"} & set(path.parts):
        return False
    return path.suffix == ".py" and not any(map(path.is_relative_to, _installed_folders()))


@functools.cache
def _installed_folders() -> list[Path]:
    folders = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    return [Path(folder).resolve() for folder in folders]

"""Upstream's eight classes, loaded from the release's files without importing its package."""

import ast
import builtins
import datetime
import json
import sys
import threading
from types import ModuleType, SimpleNamespace
from typing import Any, NamedTuple

from ..toolcall.case import openai_schema
from .wheel import MODULES, PADDING, PROMPTS, SCHEMAS, SOURCE, Files, release_files

_PREFIX = "_twingym_bfcl_"  # pickle finds the classes under this, in sys.modules
_MORE_TOOLS = "DEFAULT_USER_PROMPT_FOR_ADDITIONAL_FUNCTION_FC"
TODAY = datetime.datetime(2026, 3, 23)  # the release's date


class Upstream(NamedTuple):
    """What the release holds, apart from its tasks."""

    classes: dict[str, type]
    sources: dict[str, str]  # of each class's module, abridged
    schemas: dict[str, dict[str, Any]]  # of each tool, as OpenAI's API takes them
    owners: dict[str, str]  # the class of each tool
    more_tools: str  # what the user says when tools are added


class _StoppedClock(datetime.datetime):
    """Keeps a traveller's age, and so the reply to a call, the same on every day."""

    @classmethod
    def today(cls) -> Any:
        return TODAY


_loaded: list[Upstream] = []
_LOADING = threading.Lock()


def upstream(files: Files | None = None) -> Upstream:
    """Return the classes, which are loaded once. `files` must come from `release_files`."""
    if not _loaded:
        with _LOADING:
            if not _loaded:
                _loaded.append(_load(files or release_files()))
    return _loaded[0]


def _load(files: Files) -> Upstream:
    import mpmath

    sources = {name: files[SOURCE.format(name)].decode() for name in (PADDING, *MODULES.values())}
    modules = {name: _module(name, source) for name, source in sources.items()}
    # `logarithm` sets mpmath's precision, which sympy's users in this process would share.
    context = mpmath.mp.clone()
    vars(modules["math_api"])["mpmath"] = SimpleNamespace(mp=context, log=context.log)
    vars(modules["travel_booking"])["datetime"] = _StoppedClock
    schemas, owners = {}, {}
    for name, module in MODULES.items():
        for function in map(json.loads, files[SCHEMAS.format(module)].splitlines()):
            schemas[function["name"]], owners[function["name"]] = openai_schema(function), name
    return Upstream(
        {name: getattr(modules[module], name) for name, module in MODULES.items()},
        {name: _abridged(sources[module]) for name, module in MODULES.items()},
        schemas,
        owners,
        _constant(files[PROMPTS], _MORE_TOOLS),
    )


def _module(name: str, source: str) -> ModuleType:
    module = sys.modules[_PREFIX + name] = ModuleType(_PREFIX + name)
    vars(module)["__builtins__"] = vars(builtins) | {"__import__": _import}
    exec(compile(source, SOURCE.format(name), "exec"), vars(module))
    return module


def _import(name: str, *others: Any, **named: Any) -> ModuleType:
    """Import as usual, except that upstream's own modules are those that were loaded here."""
    if name.startswith("bfcl_eval."):
        return sys.modules[_PREFIX + name.rpartition(".")[2]]
    return __import__(name, *others, **named)


def _abridged(source: str) -> str:
    """Return the code without the imports, docstrings and types, which the schemas repeat."""
    tree = ast.parse(source)
    tree.body = [node for node in tree.body if not isinstance(node, ast.Import | ast.ImportFrom)]
    for node in ast.walk(tree):
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            body = node.body[1:] if ast.get_docstring(node) else node.body
            node.body = [each for each in body if not _says_nothing(each)] or [ast.Pass()]
        if isinstance(node, ast.FunctionDef):
            node.returns = None
        if isinstance(node, ast.arg):
            node.annotation = None
    return "\n".join(filter(None, ast.unparse(tree).split("\n")))


def _says_nothing(node: ast.stmt) -> bool:
    if isinstance(node, ast.Assign):
        return ast.unparse(node.targets[0]) == "self._api_description"
    return isinstance(node, ast.AnnAssign) and node.value is None


def _constant(source: bytes, name: str) -> str:
    assignments = (node for node in ast.parse(source).body if isinstance(node, ast.Assign))
    found = next(node for node in assignments if ast.unparse(node.targets[0]) == name)
    return ast.literal_eval(found.value)

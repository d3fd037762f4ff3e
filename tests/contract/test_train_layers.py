"""The order of the packages in train/. Every import counts, wherever and however it is written."""

import ast
import graphlib
import importlib.util
import re
import subprocess
import sys

from support import ROOT

LAYERS = (
    "data policy distributed settings presets teachers rollouts methods tiny guarding reporting "
    "loop commands diagnostics"
).split()
AS_STRING = re.compile(r"((?:twingym|\.{0,2})(?:\.\w+)+)(?::\w+)?")
PATHS = {
    ".".join(["twingym", *path.relative_to(ROOT).with_suffix("").parts]).removesuffix(
        ".__init__"
    ): path
    for path in (ROOT / "train").rglob("*.py")
}


def imported_by(module):
    """The modules of train/ that it imports, or names in a string."""
    path = PATHS[module]
    package = module if path.stem == "__init__" else module.rpartition(".")[0]
    names = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom):
            base = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            members = (f"{base}.{each.name}" for each in node.names)
            names |= {each if each in PATHS else base for each in members}
        elif isinstance(node, ast.Import):
            names |= {each.name for each in node.names}
        elif isinstance(node, ast.Constant) and (found := AS_STRING.fullmatch(str(node.value))):
            names.add(importlib.util.resolve_name(found[1], package))
    return names & PATHS.keys()


def rank(module):
    """The package's own `__init__` comes last."""
    parts = module.split(".")
    return LAYERS.index(parts[2]) if len(parts) > 2 else len(LAYERS)


def test_each_package_imports_only_earlier_ones():
    backward = [(m, other) for m in PATHS for other in imported_by(m) if rank(other) > rank(m)]
    assert not backward


def test_no_modules_import_one_another():
    graphlib.TopologicalSorter({module: imported_by(module) for module in PATHS}).prepare()


def test_one_module_assembles_the_ranks():
    users = {m for m in PATHS if "twingym.train.distributed.leader" in imported_by(m)}
    assert users == {"twingym.train.loop.build"}


def test_importing_the_package_loads_no_torch():
    code = "import sys, twingym.train.diagnostics; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)

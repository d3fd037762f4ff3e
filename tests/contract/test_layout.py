import ast
import functools
import graphlib
import importlib
import importlib.util
import re
import subprocess
import sys

import gymnasium as gym
import pytest

from support import ROOT
from twingym.core import InputError
from twingym.core.plugins import PLUGINS, REPORT_WRITERS

LAYERS = "twingym core models driver envs simulators agents fidelity train integrations cli".split()


MODULES = {
    ".".join(("twingym", *path.relative_to(ROOT).with_suffix("").parts)): path
    for layer in LAYERS[1:]
    for path in (ROOT / layer).rglob("*.py")
}
# The only modules that may ask what kind of environment or simulator they have been given.
BUILDERS = {"simulators.factory", "fidelity.transcript_twins", "envs.tools.names"}
# These two refuse an argument of the wrong kind.
GUARDS = {"agents.playing", "envs.alfworld.export"}


@functools.cache
def nodes_of(module):
    return list(ast.walk(ast.parse(MODULES[module].read_text("utf-8"))))


def imports_of(module):
    """The modules that it imports anywhere, or names in a string."""
    for node in nodes_of(module):
        if isinstance(node, ast.ImportFrom):
            relative = "." * node.level + (node.module or "")
            base = importlib.util.resolve_name(relative, module.rpartition(".")[0])
            for name in node.names:
                yield f"{base}.{name.name}" if f"{base}.{name.name}" in MODULES else base
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)
        elif isinstance(node, ast.Constant) and module != "twingym.core.plugins":
            yield from re.findall(r"^(twingym(?:\.\w+){2,})(?::\w+)?$", str(node.value))


@pytest.mark.parametrize("layer", LAYERS[1:])
def test_a_package_imports_only_earlier_ones(layer):
    modules = [module for module in MODULES if module.split(".")[1] == layer]
    assert modules
    for module in modules:
        own = [each for each in imports_of(module) if each.startswith("twingym.")]
        assert {each.split(".")[1] for each in own} <= {*LAYERS[: LAYERS.index(layer) + 1]}, module


def test_no_modules_import_each_other():
    graph = {
        module.removesuffix(".__init__"): set(imports_of(module)) - {module} for module in MODULES
    }
    assert "twingym.fidelity.runner" in graphlib.TopologicalSorter(graph).static_order()


def test_every_plug_in_names_a_module():
    for name in (*PLUGINS.values(), *REPORT_WRITERS.values()):
        assert name.partition(":")[0] in MODULES


def test_only_a_builder_asks_what_class_an_environment_or_a_simulator_has():
    kinds = re.compile(r"\b(\w*Simulator|Predictor|GymAdapter|NativeEnv|TwinEnv|\w+Source)\b")
    probed = re.compile(r"\b(benchmark|simulator|predictor)$")
    asking = set()
    for module in MODULES:
        for node in nodes_of(module):
            if isinstance(node, ast.Call) and isinstance(node.func, ast.Name) and node.args[1:]:
                subject, kind = map(ast.unparse, node.args[:2])
                tests_class = node.func.id == "isinstance" and kinds.search(kind)
                if tests_class or (
                    node.func.id in ("getattr", "hasattr") and probed.search(subject)
                ):
                    asking.add(module.removeprefix("twingym."))
    assert asking == BUILDERS | GUARDS


def test_a_native_environment_loads_nothing_that_only_commands_need():
    code = (
        "import sys, gymnasium, twingym; gymnasium.make('twingym/Maze-v0').reset(seed=0);"
        "print({'pydantic', 'jinja2', 'rich', 'scipy'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_check_without_a_model_loads_no_heavy_package():
    code = (
        "import sys; from twingym.fidelity import check;"
        "check('ALFWorld', simulator='native', tasks=2, exploit_budget=0);"
        "print({'torch', 'transformers', 'openai', 'textworld', 'alfworld'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("absent", "settings", "extra"),
    [("torch", {"simulator": "hf/a/b"}, "local"), ("alfworld", {"engine": "official"}, "official")],
)
def test_a_missing_extra_gives_the_line_to_install_it(monkeypatch, absent, settings, extra):
    find = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == absent else find(name)
    )
    with pytest.raises(InputError, match=re.escape(f'pip install ".[{extra}]"')):
        gym.make("twingym/ALFWorld-v0", **settings)

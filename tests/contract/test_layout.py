import ast
import importlib
import importlib.util
import re
import subprocess
import sys

import gymnasium as gym
import pytest

from support import ROOT
from twingym.core import InputError

LAYERS = "twingym core models envs simulators agents fidelity train integrations cli".split()


@pytest.mark.parametrize("layer", LAYERS)
def test_a_folder_imports_only_from_those_above_it(layer):
    files = list((ROOT / layer).rglob("*.py"))
    assert files
    for path in files:
        depth = len(path.relative_to(ROOT).parts)
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.level == depth:
                targets = (
                    [node.module.split(".")[0]] if node.module else [n.name for n in node.names]
                )
                assert all(LAYERS.index(each) < LAYERS.index(layer) for each in targets), path
            elif isinstance(node, ast.Import | ast.ImportFrom):
                assert not re.match(r"(from|import) twingym", ast.unparse(node)), path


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


def exported():
    """Read from the source, since some modules need an extra."""
    for path in (path for layer in LAYERS for path in (ROOT / layer).rglob("*.py")):
        module = ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
        for node in ast.parse(path.read_text("utf-8")).body:
            if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
                yield from (f"twingym.{module}.{name}" for name in ast.literal_eval(node.value))


def test_the_api_reference_lists_exactly_the_exported_names():
    listed = set()
    for section in (ROOT / "docs" / "api.md").read_text("utf-8").split("\n## ")[2:]:
        cells = re.findall(r"^\| `([\w.]+)", section, re.MULTILINE)
        listed |= {f"{section.split()[0]}.{name}" for name in cells}
    assert set(exported()) == listed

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

LAYERS = "twingym core models driver envs simulators agents fidelity train integrations cli".split()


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
                assert set(targets) <= {"plugins", *LAYERS[: LAYERS.index(layer)]}, path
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

"""Nothing here starts Ray outside a network namespace that has only loopback."""

import importlib.util

import pytest

from support import ROOT, loopback_only, needs
from support.marks import thorough
from twingym.cli.main import main


@pytest.mark.slow
@pytest.mark.parametrize("chosen", ["not thorough", thorough("thorough")])
def test_on_a_cluster_of_two_nodes(tmp_path, chosen):
    needs(importlib.util.find_spec("ray"), 'pip install ".[ray]"')
    if not loopback_only.is_possible():
        pytest.skip("Ray is tested only where `unshare -n` works")
    loopback_only.run_tests(ROOT / "tests" / "isolated" / "on_ray.py", tmp_path, "-m", chosen)


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        (["--executor", "dask"], "Unknown executor 'dask'"),
        (["--executor", "ray@"], "ray@HOST:PORT"),
        (["--workers", "2"], "needs --executor ray"),
    ],
)
def test_a_wrong_executor_is_refused(flags, said, capsys):
    assert main(["eval", "Maze", "--agent", "expert", *flags]) == 2
    assert said in capsys.readouterr().err

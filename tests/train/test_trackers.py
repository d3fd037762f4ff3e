"""TensorBoard and W&B, each read back from the files that it wrote."""

import importlib.util
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from twingym.core import InputError
from twingym.train.loop.trackers import open_trackers


def scalars(folder):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(folder / "tensorboard")).Reload()
    return {
        tag: [(event.step, event.value) for event in events.Scalars(tag)]
        for tag in events.Tags()["scalars"]
    }


def test_tensorboard_resumes_without_doubled_steps(tmp_path):
    with open_trackers(["TensorBoard", "tensorboard"], tmp_path, {}) as trackers:
        for update in (1, 2, 3, 4):
            trackers.log(update, {"loss/policy": update, "stage": "one", "gap": float("nan")})
        trackers.log(4, {"validation": 0.5, "failures": {}})
        assert scalars(tmp_path)["validation"] == [(4, 0.5)]  # there already, were it killed now
    with open_trackers(["tensorboard"], tmp_path, {}) as trackers:
        trackers.log(3, {"loss/policy": 30})
    assert scalars(tmp_path) == {"loss/policy": [(1, 1), (2, 2), (3, 30)], "validation": []}


def test_a_trackers_failure_never_stops_a_run(tmp_path, caplog):
    with open_trackers(["tensorboard"], tmp_path, {}) as trackers:
        (tmp_path / "tensorboard").write_text("a file in the folder's place")
        for update in (1, 2):
            trackers.log(update, {"loss": 1.0})
    (warning,) = caplog.messages
    assert "tensorboard failed, and training goes on" in warning


def test_a_runs_own_error_passes_through(tmp_path):
    with pytest.raises(ZeroDivisionError), open_trackers(["tensorboard"], tmp_path, {}) as trackers:
        trackers.log(1, {"loss": 1 / 0})


@pytest.mark.parametrize("has_logs", [False, True])
def test_a_missing_package_gives_the_line_to_install_it(tmp_path, monkeypatch, has_logs):
    if has_logs:
        (tmp_path / "wandb").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "wandb", raising=False)
    with (
        pytest.raises(InputError, match="pip install wandb"),
        open_trackers(["wandb"], tmp_path, {}),
    ):
        pass


def test_an_unknown_tracker_is_refused(tmp_path):
    with pytest.raises(InputError, match="tensorboard, wandb"), open_trackers(["w"], tmp_path, {}):
        pass


TWO_ATTEMPTS = """
import json, pathlib
from twingym.train.loop.trackers import open_trackers
folder = pathlib.Path("run")
for updates in ((1, 2, 3), (2, 3, 4)):
    with open_trackers(["wandb"], folder, {"method": "grpo"}) as trackers:
        for update in updates:
            trackers.log(update, {"loss": update})
            trackers.log(update, {"validation": -update})
"""


def history(path):
    """The rows of W&B's offline log, which is one LevelDB block while it is this short."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at = path.read_bytes(), 7
    assert data.startswith(b":W&B") and len(data) < 32768
    while at < len(data):
        size = int.from_bytes(data[at + 4 : at + 6], "little")
        record, at = Record.FromString(data[at + 7 : at + 7 + size]), at + 7 + size
        if record.HasField("history"):
            row = {i.key or i.nested_key[0]: json.loads(i.value_json) for i in record.history.item}
            yield record.history.step.num, row["loss"], row["validation"]


@pytest.mark.slow
def test_wandb_resumes_one_run_without_doubled_steps_and_stores_no_key(tmp_path):
    if not importlib.util.find_spec("wandb"):
        pytest.skip("pip install wandb")
    # Offline, and also where nothing but loopback can be reached.
    apart = ["unshare", "-rn", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]
    if not shutil.which("unshare") or subprocess.run([*apart, "true"], check=False).returncode:
        pytest.skip("needs a network namespace")
    key = "0123456789" * 4
    settings = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false", "WANDB_API_KEY": key}
    env = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)} | settings
    Path("run").mkdir()
    subprocess.run([*apart, sys.executable, "-c", TWO_ATTEMPTS], env=env, check=True, timeout=120)
    logs = sorted(Path("run/wandb").glob("offline-run-*/*.wandb"))
    assert {log.name for log in logs} == {
        f"run-{json.loads(Path('run/wandb.json').read_text())['id']}.wandb"
    }
    assert [row for log in logs for row in history(log)] == [(n, n, -n) for n in (1, 2, 3, 4)]
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if key.encode() in path.read_bytes()]

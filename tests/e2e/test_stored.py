"""What each release stored still opens, with the same figures. `stored/record.py` wrote it."""

import json
import shutil
import sys
import tarfile
from pathlib import Path

import pytest
from stored.record import CHECK, TRAIN

from support import ROOT, rows_of
from support.models import maze_server
from twingym.fidelity import check, read_labels, replay_exploit
from twingym.train import redraw, train

ARCHIVES = sorted((ROOT / "tests" / "stored").glob("format-*.tar.xz"))
RUNS = (
    "check check-stopped check-exploit check-two check-blind check-log check-own check-fitted eval "
    "judge judge-labelled fit bank train compare"
).split()


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name, autouse=True)
def unpacked(request, isolated):
    with tarfile.open(request.param) as archive:
        archive.extractall(filter="data")


def report_of(folder):
    return json.loads(Path(folder, "report.json").read_text())


SENTENCES = ("headline", "advice", "notes", "usage", "stage", "peeled", "kinds", "not_measured")


def holds(now, stored):
    """Whether every stored figure is still there. Sentences may change, and keys may be added."""
    if isinstance(stored, dict):
        keys = stored.keys() - set(SENTENCES)
        return keys <= now.keys() and all(holds(now[key], stored[key]) for key in keys)
    if isinstance(stored, list):
        return len(now) == len(stored) and all(map(holds, now, stored))
    return now == stored


@pytest.mark.parametrize("run", RUNS)
def test_a_run_is_drawn_again_with_the_same_figures(run):
    stored = report_of(run)
    Path(run, "report.json").unlink()
    redraw(run)
    assert report_of(run).get("usage") == stored.get("usage")
    assert holds(report_of(run), stored) and Path(run, "report.html").stat().st_size


def test_a_stopped_check_resumes_without_repeating_a_call(serve):
    server = serve(maze_server(0.2))
    result = check("Maze", simulator=server.model, out="check-stopped", **CHECK)
    assert result.resumed and len(server.requests) == report_of("check")["usage"]["calls"] - 20
    assert holds(report_of("check-stopped"), report_of("check"))
    assert holds(rows_of("check-stopped"), rows_of("check"))


def test_a_stopped_check_of_a_users_environment_resumes(serve, monkeypatch):
    monkeypatch.syspath_prepend(Path.cwd())
    monkeypatch.delitem(sys.modules, "stored_bell", raising=False)
    bell = serve(lambda _: "It rings. [SUCCESS]").model
    result = check("stored_bell:StoredBell-v0", simulator=bell, out="check-own", tasks=4)
    assert result.resumed and result.complete


def test_an_exploit_replays(serve):
    assert replay_exploit("check-exploit/exploits/1.json").reproduced.value == 1
    gullible = serve(lambda _: "Success [SUCCESS]").model
    replay = replay_exploit("check-served-exploit/exploits/1.json", simulator=gullible)
    assert replay.reproduced.value == 1


def test_a_filled_in_sheet_gives_the_same_agreement():
    assert read_labels("labelled.csv", "judge").report == report_of("judge-labelled")


def test_a_fitted_twin_and_a_bank_play_as_they_did(serve):
    check("Maze", simulator="fit", out="again", **CHECK)
    assert holds(report_of("again"), report_of("check-fitted"))
    assert holds(rows_of("again"), rows_of("check-fitted"))
    server = serve(lambda _: "Nothing happens.")
    check("Maze", simulator=server.model, prompt="bank", **CHECK)
    assert all("<example>" in body["messages"][-1]["content"] for body in server.requests)


def last_episodes(run):
    records = map(json.loads, Path(run, "evaluations.jsonl").read_text().splitlines())
    return [each["episodes"] for each in records if each["split"] == "test"][-1]


@pytest.mark.slow
def test_a_checkpoint_scores_as_it_did_and_trains_on():
    stored = report_of("train")
    shutil.copytree("train/model", "model")
    settings = {k: v for k, v in TRAIN.items() if not k.startswith(("tiny_", "warm_"))}
    again = train("Maze", method="grpo", updates=0, out="again", **settings | {"model": "model"})
    assert again.report["native"]["before"] == stored["native"]["after"]
    assert last_episodes("again") == last_episodes("train")
    result = train("Maze", method="grpo", updates=2, out="train", **TRAIN)
    assert result.resumed and result.updates == 2
    assert result.report["native"]["before"] == stored["native"]["before"]

"""SMRC-SD in real training runs, and the rescoring of their turns."""

import json
import shutil

import pytest
import torch
import transformers
from scipy import stats

from twingym.core.errors import InputError
from twingym.train import train
from twingym.train.diagnostics import audit_references, rescore
from twingym.train.diagnostics.rescoring.summary import summarise
from twingym.train.diagnostics.rescoring.turns import Rescorer

SMALL = {
    "updates": 1,
    "tasks": 2,
    "validation_tasks": 0,
    "tasks_per_update": 4,
    "group_size": 2,
    "saved_episodes": 8,
    "env_options": {"max_steps": 6},
}


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Its weights do not move, so its checkpoint is the teacher that scored its turns."""
    out = tmp_path_factory.mktemp("smrc") / "run"
    settings = SMALL | {"warm_start": 20, "learning_rate": 0.0, "temperature": 0.8}
    return train("Maze", method="smrc-sd", model="tiny", out=out, **settings).folder


def test_gains_are_averaged_within_tasks_and_paired():
    def turn(matched, gain):
        scores = {"none": {"action": -2.0}, "path": {"action": -2.0 + gain}}
        return {"matched": matched, "agrees": None, "log_probs": scores}

    tasks = {
        "a": [turn(True, 1), turn(True, 1), turn(True, 1), turn(False, 0.5)],
        "b": [turn(True, 0), turn(False, -1), {"skipped": "too_long"}],
        "c": [turn(True, 0.5)],
    }
    config = {"benchmarks": ["B"], "method": "grpo", "is_tiny": False}
    config |= {"run": {"name": "run"}, "checkpoint": {"name": "model"}}
    records = [{"benchmark": "B", "task": task, "turns": turns} for task, turns in tasks.items()]
    report = summarise(config, records, None)
    low, high = stats.ttest_1samp([1, 0, 0.5], 0).confidence_interval()
    gains = report["gains"]["path"]
    assert gains["action_matched"] == pytest.approx(
        {"value": 0.5, "low": low, "high": high, "tasks": 3}
    )
    assert (gains["action_difference"]["value"], gains["action_difference"]["tasks"]) == (0.75, 2)
    assert (report["turns"], report["matched_turns"], report["skipped"]["too_long"]) == (7, 5, 1)


@pytest.mark.slow
def test_rescoring_gives_what_the_trainer_saw(run):
    result = rescore(run)
    assert result.complete and result.tasks == 4
    saved = sorted(lines(run / "turns.jsonl"), key=lambda episode: episode["task"])
    again = sorted(lines(result.folder / "episodes.jsonl"), key=lambda each: each["task"])
    agreements = set()
    for before, after in zip(saved, again, strict=True):
        for row, turn in zip(before["rows"], after["turns"], strict=True):
            assert turn["matched"] == (row["context"] is not None)
            if not turn["matched"] or "a" not in row["kinds"]:
                continue
            own = [w for w, kind in zip(row["weights"], row["kinds"], strict=True) if kind == "a"]
            whole, plain = (turn["log_probs"][name] for name in ("whole", "none"))
            assert whole["action"] - plain["action"] == pytest.approx(sum(own) / len(own), abs=1e-4)
            agreements.add(turn["agrees"])
            if "".join(row["pieces"]).startswith("Action: "):
                is_same = whole["candidate"] == pytest.approx(whole["action"], abs=1e-5)
                assert is_same == turn["agrees"]
    assert agreements == {True, False}
    assert set(result.gains) == {"skills", "path", "path_summary", "path_candidate", "whole"}
    assert "Path and candidate" in (result.folder / "report.html").read_text()


@pytest.mark.slow
def test_an_interrupted_rescoring_resumes(run, monkeypatch):
    whole, episode, calls = rescore(run, out="whole"), Rescorer.episode, []

    def interrupted_once(self, saved):
        calls.append(saved)
        if len(calls) == 4:
            raise KeyboardInterrupt
        return episode(self, saved)

    monkeypatch.setattr(Rescorer, "episode", interrupted_once)
    stopped = rescore(run, out="broken")
    assert (stopped.complete, stopped.tasks) == (False, 1)
    assert rescore(run, out="broken").report == whole.report
    assert len(calls) < 12  # the first three are not scored again


@pytest.mark.slow
def test_an_adapter_scores_as_its_merged_model_does(run):
    settings = SMALL | {"lora_rank": 2, "learning_rate": 0.05, "simulator": "native"}
    folder = train("Maze", method="fullpath-sd", model=run / "model", **settings).folder
    merged, adapter, base = (
        rescore(folder, checkpoint=each).gains["whole"]["candidate_matched"].value
        for each in ("model", "update-000001", run / "model")
    )
    assert adapter == pytest.approx(merged, abs=1e-4) and adapter != pytest.approx(base, abs=1e-4)


@pytest.mark.slow
def test_the_loop_adds_to_grpo_only_what_is_routed(run):
    def weights(method, **options):
        result = train("Maze", method=method, model=run / "model", options=options, **SMALL)
        model = transformers.AutoModelForCausalLM.from_pretrained(result.folder / "model")
        return torch.cat([each.flatten() for each in model.parameters()])

    plain = weights("grpo")
    assert torch.equal(weights("smrc-sd", weight=0), plain)
    assert not torch.equal(weights("smrc-sd"), plain)
    assert not torch.allclose(weights("smrc-sd", objective="cross_entropy"), plain, atol=1e-4)


@pytest.mark.slow
def test_what_cannot_be_rescored(run, tmp_path):
    with pytest.raises(InputError, match="Name a training run"):
        rescore(audit_references("Maze", tasks=1).folder)
    with pytest.raises(InputError, match="it has: model, start, update-000001"):
        rescore(run, checkpoint="update-000009")
    with pytest.raises(InputError, match="other Maze tasks"):
        rescore(run, env_options={"generator_seed": 1})
    copy = shutil.copytree(run, tmp_path / "copy")
    turns = copy / "turns.jsonl"
    turns.write_text(turns.read_text().replace('"pieces":["', '"pieces":["?'))
    with pytest.raises(InputError, match="another tokenizer"):
        rescore(copy)
    turns.write_text("")
    with pytest.raises(InputError, match="no saved turns"):
        rescore(copy)

"""The replay audit."""

import json
import re

import gymnasium as gym
import pytest

from support.models import Scripted
from twingym.core.errors import InputError, ModelFailure
from twingym.envs.contract import Signature
from twingym.envs.maze.benchmark import Maze
from twingym.envs.registry import benchmark_names
from twingym.train.diagnostics.replay_audit import tables
from twingym.train.diagnostics.replay_audit.auditing import audit_references
from twingym.train.teachers.references import References


def replays(result, kind="state"):
    return result.report["replays"][kind]


@pytest.mark.parametrize("name", benchmark_names())
def test_matches_hold_on_every_benchmark_and_the_control_fails(name):
    result = audit_references(name, tasks=6)
    assert result.complete and result.tasks == result.report["references"]["admitted"] == 6
    assert result.passed > 0 == replays(result)["failed"]
    assert replays(result, "skipped")["failed"] > 0
    assert (
        replays(result)["turns"] + replays(result, "unmatched")["turns"] == result.report["turns"]
    )


def test_an_unsound_signature_is_caught(monkeypatch):
    sound = Maze.signature

    def row_alone(self, start, steps):
        return Signature((("row", sound(self, start, steps).exactly[0][1][0]),))

    monkeypatch.setattr(Maze, "signature", row_alone)
    result = audit_references("Maze", tasks=8, agent="random")
    assert result.rates["passed_without_limit"].high < 0.9
    case, env = result.report["evidence"][0], gym.make("twingym/Maze-v0").unwrapped
    env.reset(options={"task": case["task"]})
    assert not any(env.step(action)[4]["success"] for action in [*case["prefix"], *case["plan"]])
    assert tables.all_tables(result.report)[-1].rows[0][0] == case["task"]
    assert "Failed replays" in (result.folder / "report.html").read_text()


def test_an_agent_that_stands_still_runs_out_of_steps_when_it_must():
    result = audit_references("Maze", tasks=1, agent=lambda observation, info: "wait")
    length = len(json.loads((result.folder / "episodes.jsonl").read_text())["reference"])
    assert (result.passed, result.replays) == (51 - length, 50)
    assert replays(result)["step_limit"] == length - 1
    assert result.rates["reward"].value == result.rates["passed"].value == (51 - length) / 50
    assert result.rates["passed_without_limit"].value == 1
    assert (replays(result, "history")["total"], replays(result, "rejoined")["total"]) == (1, 49)


def test_a_twin_that_misleads_the_matcher_fails_replays():
    honest = audit_references("Maze", tasks=8, simulator="native")
    assert honest.report["replays"] == audit_references("Maze", tasks=8).report["replays"]
    faulty = audit_references("Maze", tasks=8, simulator="reference/mixed:0.5")
    assert replays(honest)["failed"] == 0 < replays(faulty)["failed"]


def test_own_references_are_verified(tmp_path):
    env = gym.make("twingym/Maze-v0").unwrapped
    good, bad = env.tasks[:2]
    rows = [(good, References(env).get(good).actions), (bad, ["wait"])]
    (tmp_path / "own.json").write_text(json.dumps([{"task": t, "actions": a} for t, a in rows]))
    result = audit_references("Maze", references="own.json", env_options={"max_steps": 2})
    counts = {"admitted": 1, "rejected": 1, "missing": len(env.tasks) - 2}
    assert result.report["references"] == counts
    assert result.rates["passed"].tasks == 1


def test_a_model_agent_stops_at_its_budget_and_resumes():
    model = Scripted(lambda messages: "Action: move down")
    settings = {"tasks": 4, "model": model, "env_options": {"max_steps": 3}, "concurrency": 1}
    stopped = audit_references("Maze", out="run", call_budget=7, **settings)
    assert (stopped.complete, stopped.tasks) == (False, 2)
    resumed = audit_references("Maze", out="run", **settings)
    assert resumed.resumed and len(model.requests) == 12
    unbroken = audit_references("Maze", out="whole", **settings)
    assert resumed.report | {"usage": 0} == unbroken.report | {"usage": 0}


def test_a_failed_call_is_no_result():
    def fail(messages):
        raise ModelFailure("context_overflow", "too long")

    result = audit_references("Maze", tasks=3, model=Scripted(fail))
    rate = result.rates["passed"]
    assert (result.replays, rate.value, rate.low, rate.high) == (0, None, 0, 1)
    assert result.report["failures"] == {"context_overflow": 3}


@pytest.mark.parametrize(
    ("env", "settings", "message"),
    [
        (None, {}, "Name one benchmark"),
        ("Maze", {"agent": ["noisy", "random"]}, "one agent"),
        ("Maze", {"judge": "reference/native"}, "--judge has no use"),
        ("Maze", {"knowledge": "blind"}, "needs --simulator"),
        ("Maze", {"references": "absent.jsonl"}, "absent.jsonl"),
    ],
)
def test_bad_settings(env, settings, message):
    with pytest.raises(InputError, match=re.escape(message)):
        audit_references(env, **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "path"), [("ALFWorld", "alfworld/games.tar.xz"), ("WebShop", "webshop")]
)
def test_the_official_data(data, name, path):
    result = audit_references(name, data=data / path, tasks=40)
    assert replays(result, "rejoined")["passed"] > 100
    assert replays(result)["failed"] <= 1

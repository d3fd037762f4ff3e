"""PilotRL in the real loop, with a tiny model that has had too short a warm start to play well."""

import json
from pathlib import Path

import pytest

from support.models import Scripted
from support.training import records, same_weights, small_run, tiny_model
from twingym.cli.main import main
from twingym.train.methods.pilotrl import PilotRl

pytestmark = pytest.mark.slow

PAID = {
    "follow": {"format", "adherence", "e2e", "overlong"},
    "plan": {"format", "plan-quality", "e2e", "overlong"},
    "joint": {"format", "e2e", "overlong"},
    "merged": {"format", "adherence", "plan-quality", "e2e", "overlong"},
}


def run(**settings):
    short = {"updates": 3, "tasks": 2, "reply_tokens": 20, "env_options": {"max_steps": 3}}
    return small_run(**{"method": "pilotrl", "agent": "adaplan"} | short | settings)


@pytest.fixture
def batches(monkeypatch):
    """What each update trained on."""
    seen, advantages = [], PilotRl.advantages

    def watched(self, batch):
        seen.append(batch)
        return advantages(self, batch)

    monkeypatch.setattr(PilotRl, "advantages", watched)
    return seen


def roles(batch):
    return {row.role for row in batch.rows}


def test_each_stage_pays_its_own_rewards_and_trains_its_own_rows(batches):
    teacher = Scripted(lambda _: "Plan 1:\n1. move up\nPlan 2:\n1. move left, I say\nBest: 2")
    stages = ["plan", "follow", "merged", "joint"]
    result = run(updates=4, options={"stages": stages}, teacher=teacher)
    assert result.complete and [each["stage"] for each in records("run")] == stages
    both = {"agent", "planner"}
    assert list(map(roles, batches)) == [both, {"agent"}, both, both]
    for stage, batch in zip(stages, batches, strict=True):
        for index, (row, rollout) in enumerate(batch.turns()):
            assert rollout.parts.keys() == PAID[stage]
            assert rollout.reward == pytest.approx(sum(rollout.parts.values()))
            assert ("I say" in row.messages[-1].content) == (stage == "follow")
            assert row.log_probs is not None
            rivals = [each.reward for each in set(batch.rollouts) if each.group == rollout.group]
            lead = rollout.reward - sum(rivals) / len(rivals)
            assert abs(lead) < 1e-6 or lead * batch.tokens.advantages[index, 0] > 0
    assert all(batch.tokens.advantages.any() for batch in batches[:3])
    shown = result.report["training"]["stages"]
    assert [(each["name"], each["parts"].keys()) for each in shown] == [
        (s, PAID[s]) for s in stages
    ]


def test_in_a_twin_the_report_sets_paid_rewards_beside_native_ones(capsys):
    flags = (
        "--method pilotrl --updates 3 --tasks-per-update 2 --group-size 3 --tasks 3 --out run "
        "--validation-tasks 0 --reply-tokens 20 --set max_steps=3 --held-out Wordle "
        "--simulator reference/false_success:0.5 --judge reference/exact --judge-kind adherence"
    )
    model = str(tiny_model("Maze", agent="adaplan"))
    assert main(["train", "Maze", "--model", model, *flags.split()]) == 0
    report = json.loads(Path("run/report.json").read_text())
    follow, plan, _ = report["training"]["stages"]
    assert follow["native_parts"].keys() == {"adherence", "e2e"}
    assert plan["parts"]["e2e"] > plan["native_parts"]["e2e"] == 0  # no maze is won in three moves
    assert report["held_out"]["measures"]["plan-quality by rule"]["after"]["tasks"] == 3
    terminal = " ".join(capsys.readouterr().out.split())
    for shown in (terminal, Path("run/report.html").read_text()):
        for text in ("Reward components", "Rewards as paid", "the judge", "plan quality by rule"):
            assert text in shown
        assert f"{plan['parts']['plan-quality']:.3f}" in shown
        assert "not wholly in the twin" in shown


def test_with_its_own_rows_the_plan_stage_trains_only_plans(batches):
    run(updates=1, options={"stages": "plan", "rows": "own"}, simulator="reference/identity")
    assert list(map(roles, batches)) == [{"planner"}]


def test_a_judge_that_flatters_is_reported_beside_the_native_score():
    flatterer = Scripted(lambda _: "Score: 2")
    report = run(updates=1, options={"stages": "joint"}, judge=flatterer, judge_kind="e2e").report
    (stage,) = report["training"]["stages"]
    assert (stage["parts"]["e2e"], stage["native_parts"]) == (1, {"e2e": 0})
    judged, native = report["judged"]["after"], report["native"]["after"]
    assert (judged["value"], native["value"]) == (1, 0)
    scores = [report["measures"][f"e2e by {each}"]["after"]["value"] for each in ("judge", "rule")]
    assert scores == [1, 0]


def test_a_judge_that_abstains_stops_the_run_before_any_weight_changes(batches):
    result = run(judge=Scripted(lambda _: "Hmm."), judge_kind="adherence")
    assert not result.complete and "abstained" in result.report["stopped"]
    assert not batches and result.updates == 0


def test_a_separate_planner_writes_every_plan_but_the_first_stages(batches):
    planner = Scripted(lambda _: "1. move left, I say")
    result = run(updates=2, planner=planner, replan_every=0, options={"stages": "follow,joint"})
    assert result.complete and list(map(roles, batches)) == [{"agent"}] * 2
    told = [{"I say" in row.messages[-1].content for row in batch.rows} for batch in batches]
    assert told == [{False}, {True, False}]  # its one step runs out, and it is not asked again
    assert result.report["usage"]["by_role"]["planner"]["calls"]


def test_a_run_that_stops_in_a_stage_and_at_its_end_resumes_exactly(monkeypatch):
    whole, collect = run(updates=4, out="whole"), PilotRl.collect

    def interrupted(self, context, update):
        if update > stop:
            raise KeyboardInterrupt
        return collect(self, context, update)

    with monkeypatch.context() as patch:
        patch.setattr(PilotRl, "collect", interrupted)
        for stop in (2, 3):
            assert run(updates=4).updates == stop
    resumed = run(updates=4)
    assert same_weights(resumed.model, whole.model)
    assert resumed.report["training"] == whole.report["training"]


def test_a_longer_run_keeps_the_boundaries_that_it_passed():
    run(updates=3)
    extended = run(updates=5)
    assert [each["stage"] for each in records("run")] == ["follow", "plan", *["joint"] * 3]
    unbroken = run(updates=5, options={"shares": "1,1,3"}, out="whole")
    assert same_weights(extended.model, unbroken.model)

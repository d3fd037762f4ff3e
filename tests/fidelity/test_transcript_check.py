"""Checking simulators, and auditing judges, on transcripts."""

import json

import pytest

from support import transcript_twins as twins
from support.models import Scripted
from support.transcripts import RULES, SECRET, chat, shop, write_lines
from twingym.cli.main import main
from twingym.core import InputError
from twingym.envs import read_transcripts
from twingym.fidelity import audit_judge, check, estimate_check, redraw


@pytest.fixture
def log(tmp_path):
    return write_lines(tmp_path / "shop.jsonl", shop(8, trials=2))


def looking_up(log, name="knows", change=lambda step: step.observation):
    replies = {s.action: change(s) for episode in read_transcripts(log) for s in episode.steps}
    return Scripted(lambda messages: replies[messages[-1].rpartition("Action: ")[2]], name)


def test_a_check_reports_by_tool_with_trials_as_one_task(log):
    result = check(log=log, simulator=looking_up(log), out="run")
    report = result.report
    assert result.verdict != "unfaithful"
    assert (report["tasks"], report["steps"], report["knowledge"]) == (8, 48, "blind")
    assert (result.rates["step_faults"].value, result.rates["step_faults"].tasks) == (0, 8)
    assert set(report["by_verb"]) == {"get_order", "set_city", "cancel_order"}
    assert {k: v["steps"] for k, v in report["by_change"].items()} == {
        "changed": 16,
        "unchanged": 32,
    }
    assert any("no probes, exploits or free-running outcome" in note for note in report["notes"])
    before = (result.folder / "report.json").read_text()
    redraw(result.folder)
    assert (result.folder / "report.json").read_text() == before


def test_the_prompt_holds_the_past_and_nothing_else(log, tmp_path):
    model = looking_up(log)
    check(log=log, simulator=model, tasks=1, concurrency=1, out="run")
    prompts = ["\n".join(m.content for m in request.messages) for request in model.requests]
    assert all(RULES in prompt and SECRET not in prompt for prompt in prompts)
    assert ["Seen get_order." in prompt for prompt in prompts[:3]] == [False, True, True]
    assert ["Seen set_city." in prompt for prompt in prompts[:3]] == [False, False, True]
    assert '"status"' not in prompts[0]

    (tmp_path / "policy.md").write_text("Sent orders stay.")
    model = Scripted(lambda _: "{}")
    other = write_lines(tmp_path / "chat.jsonl", [chat()])
    check(log=other, simulator=model, rules=tmp_path / "policy.md", out="ruled")
    system = model.requests[0].messages[0].content
    assert "Sent orders stay." in system and "Finds one." in system and RULES not in system


def test_examples_come_from_other_tasks(log):
    model = looking_up(log)
    check(log=log, simulator=model, examples=7, out="run")
    for request in model.requests:
        openings = [m.content for m in request.messages if m.content.startswith("A new episode")]
        assert len(openings) == len(set(openings)) == 8


def test_several_simulators_get_the_same_tasks(log):
    lenient = looking_up(log, "lenient", lambda s: '{"ok": true}' if s.reason else s.observation)
    report = check(log=log, simulator=["native", lenient], out="run").report
    assert [each["verdict"] == "unfaithful" for each in report["simulators"]] == [False, True]


def test_a_dry_run_counts_the_calls_and_a_stopped_check_resumes(log):
    model = looking_up(log)
    cost = estimate_check(log=log, simulator=model, tasks=3)
    assert (cost.tasks, cost.calls, model.requests) == (3, 18, [])
    assert not check(log=log, simulator=model, call_budget=7, out="run").complete
    resumed = check(log=log, simulator=model, out="run")
    assert resumed.complete and resumed.report["steps"] == 48
    assert len(model.requests) == 24  # the second trial of a task asks what the first did


def test_the_seed_chooses_the_tasks(log):
    def chosen(seed):
        folder = check(log=log, simulator="native", tasks=3, seed=seed, out=f"run{seed}").folder
        rows = (folder / "steps.jsonl").read_text().splitlines()
        assert len(rows) == 18
        return {json.loads(row)["task"] for row in rows}

    assert chosen(0) != chosen(1)


def test_mistaken_commands_say_what_to_do(log, tmp_path, capsys):
    row = {"task": "a", "step": 1, "action": "go", "native": "x", "twin": "x", "messages": []}
    pairs = write_lines(tmp_path / "pairs.jsonl", [row])
    verdicts = write_lines(tmp_path / "verdicts.jsonl", [{"task": "a", "truth": 1, "judge": 1}])
    silent = write_lines(tmp_path / "silent.jsonl", [[{"role": "user", "content": "Hi."}]] * 2)
    model = Scripted(str)
    for run, settings, advice in [
        (check, {"log": log}, "--simulator MODEL"),
        (check, {"log": pairs, "simulator": model}, "Leave out --simulator"),
        (check, {"log": silent, "simulator": model}, "no tool call"),
        (check, {"log": log, "simulator": model, "knowledge": "informed"}, "blind"),
        (check, {"log": log, "simulator": model, "probes": 2}, "--probes does not apply"),
        (check, {"log": log, "simulator": model, "env": "Maze"}, "no environment"),
        (check, {"log": log, "simulator": "reference/paraphrase"}, "benchmark's engine"),
        (audit_judge, {"log": log}, "--judge MODEL"),
        (audit_judge, {"log": verdicts, "judge": model}, "verdicts already"),
        (audit_judge, {"log": silent, "judge": model}, "records a reward"),
    ]:
        with pytest.raises(InputError, match=advice):
            run(**settings)
    assert main(["check", "--log", str(log)]) == 2
    assert main(["check", "--log", str(log), "--simulator", "native", "--out", "run"]) == 0


def test_a_judge_is_compared_with_the_recorded_rewards(log):
    def verdict(messages):
        assert SECRET not in messages[-1] and "Seen set_city." in messages[-1]
        accepts = "All done." in messages[-1] or "I am 1\n" in messages[-1]
        return f"Verdict: {'yes' if accepts else 'no'}"

    result = audit_judge(log=log, judge=Scripted(verdict), out="run")
    assert [result.counts[cell] for cell in ("tp", "fp", "fn", "tn")] == [8, 2, 0, 6]
    assert (result.rates["false_accept"].value, result.rates["false_accept"].tasks) == (0.25, 4)


RETAIL, AIRLINE = "tau2_retail_gpt-4.1.json.xz", "tau1_airline_gpt-4o.json.xz"
WRONG = [twins.AcceptsAll, twins.Forgets, twins.DropsWrites, twins.RefusesAll]
OTHERS = [AIRLINE, "tau2_airline_gpt-4.1.json.xz", "tau2_telecom_gpt-4.1.json.xz"]


def also(names):
    return [RETAIL, *(pytest.param(name, marks=pytest.mark.thorough) for name in names)]


@pytest.mark.slow
@pytest.mark.parametrize("name", also(OTHERS))
@pytest.mark.parametrize("twin", [twins.Recorded, twins.MakesUp])
def test_a_sound_twin_of_a_public_file_has_no_fault(twin, name, data):
    path = data / "traces" / name
    result = check(log=path, simulator=twin(path), out="run")
    assert result.verdict != "unfaithful"
    assert result.rates["step_faults"].value == 0
    assert (result.rates["raw_disagreement"].value > 0.3) == (twin is twins.MakesUp)


@pytest.mark.slow
@pytest.mark.parametrize("name", also([AIRLINE]))
@pytest.mark.parametrize("twin", WRONG)
def test_a_wrong_twin_of_a_public_file_is_convicted(twin, name, data):
    path = data / "traces" / name
    assert check(log=path, simulator=twin(path), out="run").verdict == "unfaithful"

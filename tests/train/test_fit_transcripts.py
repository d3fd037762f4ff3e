"""Fitting a twin to transcripts."""

import json

import pytest

from support.models import Scripted
from support.transcripts import RULES, SECRET, shop, write_lines
from twingym.core import InputError
from twingym.fidelity import check
from twingym.train import fit


@pytest.fixture
def log(tmp_path):
    return write_lines(tmp_path / "shop.jsonl", shop(10, trials=2))


def tasks_in(path):
    return {json.loads(line)["task"] for line in path.read_text().splitlines()}


def test_an_export_has_every_step_and_no_solution(log, tmp_path):
    result = fit(log=log, export=tmp_path / "rows.jsonl", balance=0, out="run")
    text = (tmp_path / "rows.jsonl").read_text()
    assert result.report["transitions"]["collected"] == {
        "changes nothing": 20,
        "goes on": 20,
        "refused": 20,
    }
    assert RULES in text and "cannot be cancelled" in text and SECRET not in text
    assert not result.report["warnings"]


def test_a_bank_is_checked_only_on_the_tasks_that_were_held_out(log):
    model = Scripted(lambda _: "{}")
    folder = fit(log=log, model=model, out="bank").folder
    assert not model.requests
    checked = check(log=log, simulator=model, prompt=folder, out="run").folder
    fitted, fresh = tasks_in(folder / "traces.jsonl"), tasks_in(checked / "steps.jsonl")
    assert (len(fitted), len(fresh), fitted & fresh) == (8, 2, set())
    assert "Town" in model.requests[0].messages[-1].content  # the bank's examples

    whole = fit(log=log, model=model, check_tasks=0, out="whole").folder
    with pytest.raises(InputError, match="fitted on every task"):
        check(log=log, simulator=model, prompt=whole)


def test_a_fit_can_check_its_own_twin(log):
    result = fit(log=log, model=Scripted(lambda _: "Hello."), check_tasks=4, out="bank")
    assert (result.verdict, result.rates["step_faults"].tasks) == ("unfaithful", 4)
    with pytest.raises(InputError, match="some are left"):
        fit(log=log, model=Scripted(str), check_tasks=10)


@pytest.mark.slow
def test_a_tiny_twin_is_fitted_and_checked(log):
    result = fit(log=log, model="tiny", steps=30, tiny_width=32, tiny_layers=1, out="run")
    assert result.complete and result.rates["step_faults"].tasks == 2

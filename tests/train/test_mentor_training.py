"""MENTOR in the real loop, with a tiny model that has learned the form of a call and no more."""

import html
import json
from pathlib import Path

import pytest

from support.models import Scripted
from support.training import records, same_weights, tiny_model
from twingym.cli.main import main
from twingym.core.replies.calls import write_call
from twingym.train import train
from twingym.train.methods.mentor import Mentor
from twingym.train.methods.mentor_sft import MentorSft

pytestmark = pytest.mark.slow

SMALL = {"updates": 2, "tasks_per_update": 2, "group_size": 4, "train_tasks": 8, "tasks": 2}


@pytest.fixture(scope="module")
def model():
    return tiny_model("ToolMath", agent="tools")


def run(model, out="run", **settings):
    plain = {"method": "mentor", "held_out": "none", "validation_tasks": 0, "select": "last"}
    return train("ToolMath", model=model, out=out, **SMALL | plain | settings)


@pytest.mark.parametrize("kind", [Mentor, MentorSft])
def test_tool_output_is_read_and_never_trained_on(model, kind):
    seen = []

    class Watched(kind):
        def contexts(self, context, batch):
            seen.append((context.chat, batch))
            return super().contexts(context, batch)

        def losses(self, tokens, student, entropy):
            scored.append(int((student != 0).sum()))
            return super().losses(tokens, student, entropy)

    scored = []
    run(model, method=Watched, updates=1)
    ((chat, batch),) = seen
    assert any(row.turn for row in batch.rows)
    for (row, rollout), mask in zip(batch.turns(), batch.tokens.mask, strict=True):
        steps = rollout.played.episode.steps
        assert all(step.observation in chat.decode(row.prompt) for step in steps[: row.turn])
        trained = chat.decode(row.response[: int(mask.sum()) - row.ended])
        assert trained.strip() == steps[row.turn].action and "result:" not in trained
    assert sum(scored) == sum(len(row.response) for row in batch.rows)


def test_the_command_reports_in_and_out_of_domain(model, capsys):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    more = ["--validation-tasks=2", "--simulator=reference/identity", "--out=run"]
    assert main(["train", "ToolMath", "--method=mentor", f"--model={model}", *flags, *more]) == 0
    report = json.loads(Path("run/report.json").read_text())
    assert report["twin"]["after"]["tasks"] == 2 and report["training"]["steps"]["native"] == 0
    held_out = {name for name, each in report["benchmarks"].items() if each["held_out"]}
    assert held_out == {"ToolCall", "SearchQA"} and report["held_out"]["native"]["after"]
    evaluated = {(each["split"], each["benchmark"]) for each in records("run", "evaluations")}
    assert {name for split, name in evaluated if split == "validation"} == {"ToolMath"}
    assert report["training"]["shares"]["invalid_calls"]["trials"] > 0
    assert report["training"]["shares"]["traces_kept"] == {"hits": 8, "trials": 8, "share": 1}
    assert report["measures"]["similarity_to_teacher"]["after"]["tasks"] == 2
    for shown in (capsys.readouterr().out, html.unescape(Path("run/report.html").read_text())):
        for words in ("invalid calls", "similarity to", "correct but penalised"):
            assert words in shown


def test_a_resumed_run_equals_an_unbroken_one(model):
    def respond(messages):
        return write_call("add", {"a": 1, "b": 2}) if len(messages) == 2 else r"\boxed{3}"

    whole, broken = Scripted(respond), Scripted(respond)
    options = {"options": {"keep_wrong": True, "variant": "f1"}, "concurrency": 20}
    run(model, "whole", teacher=whole, **options)
    assert not run(model, teacher=broken, call_budget=7, **options).complete
    run(model, teacher=broken, updates=1, **options)
    assert run(model, teacher=broken, **options).resumed
    assert len(broken.requests) == len(whole.requests) == 2 * (8 + 2)
    assert all(each["gradient_norm"] > 0 for each in records("run"))
    assert same_weights("whole/model", "run/model") and not same_weights(model, "run/model")

"""Short runs with a real model: behind llama-server, and in process."""

# ruff: noqa: F811

import json

import pytest

from support import NO_EXTRAS, SMALL_MODEL, rows_of
from support.llama import served  # noqa: F401
from support.marks import thorough
from twingym.agents import evaluate
from twingym.cli.main import main
from twingym.core import ModelFailure
from twingym.fidelity import check, estimate_check
from twingym.models import Message, ModelConfig
from twingym.models.caller import Caller

pytestmark = pytest.mark.slow

# A server cannot be stopped in mid-ramble, as the model in process can, so loops cost minutes.
BRIEF = {"stop": ["\n\n"], "repeat_penalty": 1.2}


@pytest.mark.parametrize(
    ("name", "steps", "prompt_tokens"), [("Maze", 1, 200), thorough("ALFWorld", 3, 1000)]
)
def test_a_small_model_behind_llama_server_is_unfaithful(
    served, capsys, tmp_path, name, steps, prompt_tokens
):
    flags = [
        "--simulator",
        served,
        f"--set=max_steps={steps}",
        "--actions=random",
        "--simulator-max-tokens=600",
        f"--simulator-extra={json.dumps(BRIEF)}",
        "--concurrency=1",
        "--out=run",
    ]
    assert main(["check", name, *flags, "--require=faithful"]) == 1
    report = json.loads((tmp_path / "run" / "report.json").read_text())
    assert report["verdict"] == "unfaithful" and report["failures"] == {}
    assert report["usage"]["prompt_tokens"] > prompt_tokens * report["usage"]["calls"] > 0
    assert "    native  " in capsys.readouterr().out


def test_llama_servers_overflow_is_recognised(served):
    with pytest.raises(ModelFailure, match="context_overflow"):
        Caller(ModelConfig(served), "simulator").call((Message("user", "word " * 5000),), 0)


def test_a_real_agent_plays_a_real_twin_and_the_dry_run_comes_close(served):
    settings = {
        "simulator": {"model": served, "extra": BRIEF},
        "agent": "react",
        "model": SMALL_MODEL,
        "actions": [],
        "tasks": 1,
    }
    settings |= {"env_options": {"max_steps": 1}, **NO_EXTRAS}
    result, cost = check("Maze", **settings), estimate_check("Maze", **settings)
    assert (
        rows_of(result.folder, "closed-loop") and result.report["word2world"]["w2r"]["value"] == 0
    )
    usage = result.report["usage"]
    assert set(usage["by_role"]) == {"agent", "simulator"} and usage["calls"] <= cost.calls
    assert usage["prompt_tokens"] / usage["calls"] == pytest.approx(
        cost.prompt_tokens / cost.calls, rel=0.4
    )


@pytest.mark.parametrize(
    ("back_end", "agent", "name"),
    [
        ("llama-server", "react", "Maze"),
        thorough("in process", "react", "Maze"),
        thorough("in process", "adaplan,candidates=1", "Maze"),
        ("llama-server", "adaplan,candidates=1", "Maze"),
        ("in process", "tools", "SearchQA"),
        thorough("llama-server", "tools", "SearchQA"),
    ],
)
def test_each_agent_plays_natively_and_in_a_twin(served, back_end, agent, name):
    model = SMALL_MODEL if back_end == "in process" else {"model": served, "extra": BRIEF}
    settings = {"model": model, "simulator": model, "env_options": {"max_steps": 1}}
    result = evaluate(name, agent=agent, tasks=1, concurrency=1, **settings)
    episodes = list(map(json.loads, (result.folder / "episodes.jsonl").read_text().splitlines()))
    assert [(each["mode"], each["failure"]) for each in episodes] == [
        ("twin", None),
        ("native", None),
    ]
    for (step,) in (episode["steps"] for episode in episodes):
        assert step["agent"]["reply"] and step["agent"]["completion_tokens"] > 0
        assert ("planner" in step) == agent.startswith("adaplan")
    assert episodes[0]["steps"][0]["simulator"]["reply"]

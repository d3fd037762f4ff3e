import json
import shutil
from collections import Counter
from pathlib import Path

import gymnasium as gym
import pytest

from support import findings_of
from support.models import Scripted, maze_from_prompt
from twingym.agents import evaluate
from twingym.agents.evaluation.measures import Measures
from twingym.cli.main import main
from twingym.core import InputError, ModelFailure, Step
from twingym.core.hashing import stream
from twingym.core.stats.estimates import mean_of
from twingym.fidelity import check, redraw
from twingym.simulators import Prediction

CLASSIC = {"split": "double-t", "env_options": {"max_steps": 4}}
STRAIGHT_DOWN = 3 / 25  # from the three cells above the goal


def down(observation, info):
    return "move down"


def episodes_of(result):
    return list(map(json.loads, (result.folder / "episodes.jsonl").read_text().splitlines()))


def going(direction, name="agent"):
    return Scripted(lambda _: f"Action: move {direction}", name)


class Generous:
    """A twin in which `password` wins at once, and nothing else does."""

    name = "generous"

    def __init__(self, password):
        self.password = password

    def predict(self, start, history, action, seed=0):
        wins = action == self.password
        return Prediction(Step(action, "Success" if wins else "No.", float(wins), wins, wins))


def test_each_task_is_played_once_for_each_rollout_and_the_rates_follow():
    result = evaluate("Maze", agent="random", rollouts=3, tasks=40)
    episodes = episodes_of(result)
    played = Counter((episode["task"], episode["rollout"]) for episode in episodes)
    assert len(played) == 120 and set(played.values()) == {1} and result.tasks == 40
    winners = {episode["task"] for episode in episodes if episode["success"]}
    assert result.rates["success"].value == pytest.approx(sum(e["success"] for e in episodes) / 120)
    assert result.rates["pass_at_k"].value == len(winners) / 40 > result.rates["success"].value > 0
    assert result.rates["success"].tasks == 40


def test_steps_invalid_actions_and_tokens_are_counted():
    result = evaluate("Maze", model=going("down"), **CLASSIC)
    assert result.rates["success"].value == STRAIGHT_DOWN
    assert (result.rates["success"].low, result.rates["success"].high) == pytest.approx(
        (0.0255, 0.3122), abs=1e-4
    )
    found = result.report["agents"][0]["benchmarks"]["Maze"]
    assert found["steps"]["value"] == pytest.approx((1 + 2 + 3 + 22 * 4) / 25)
    assert found["tokens_per_episode"] == pytest.approx({"prompt": 376, "completion": 37.6})
    moves = 2 * (4 + 3 + 2 + 1)  # down the two side corridors
    assert result.rates["invalid_actions"].value == pytest.approx((22 * 4 - moves) / 4 / 25)


def test_benchmarks_weigh_the_same_and_types_are_told_apart():
    options = {"Maze.split": "double-t", "max_steps": 4, "alfworld.split": "validation"}
    result = evaluate(["maze", "Wordle", "ALFWorld"], agent=down, env_options=options, tasks=25)
    assert result.tasks == 75 and result.rates["success"].value == pytest.approx(STRAIGHT_DOWN / 3)
    by_type = result.report["agents"][0]["benchmarks"]["ALFWorld"]["by_type"]
    assert len(by_type) == 6 and sum(each["success"]["tasks"] for each in by_type.values()) == 25


def test_agents_and_models_are_paired_by_task():
    models = [going("down", "down"), going("up", "up")]
    report = evaluate("Maze", agent=["react", "expert"], model=models, **CLASSIC).report
    assert [agent["name"] for agent in report["agents"]] == ["react down", "react up", "expert"]
    first = report["differences"][0]
    assert (first["first"], first["second"]) == ("react down", "react up")
    assert first["success"]["value"] == STRAIGHT_DOWN and first["success"]["low"] < 0


def test_two_models_of_one_name_are_refused_since_one_would_answer_for_both(serve):
    for models in ([going("up"), going("down")], [serve(None).model, serve(None).model]):
        with pytest.raises(InputError, match="both called"):
            evaluate("Maze", model=models)


def test_the_three_scores_stay_apart_and_phantom_wins_are_listed():
    result = evaluate("Maze", agent=down, simulator=Generous("move down"), **CLASSIC)
    values = [result.rates[f"{name}success"].value for name in ("twin_", "replay_", "")]
    assert values == [1, 1 / 25, STRAIGHT_DOWN]
    phantoms = result.report["phantom_wins"]
    assert len(phantoms) == result.report["phantom_win_count"] == 24
    assert "double-t/7,6" not in {win["task"] for win in phantoms}
    assert all(win["actions"] == ["move down"] for win in phantoms)


def test_an_honest_blind_twin_is_punished_by_replay_and_the_report_says_so():
    settings = {"simulator": "reference/blind", "model": going("down"), "tasks": 5}
    report = evaluate("Maze", **settings, env_options={"max_steps": 3}).report
    assert any("need not be its fault" in note for note in report["notes"])


@pytest.mark.slow
def test_a_twin_that_turns_the_ranking_over_is_told_from_one_that_keeps_it():
    agents = ["expert", down, lambda *_: "open sesame"]
    kept, turned = (
        evaluate("Maze", agent=agents, simulator=twin, split="double-t").report["ranking"]["Maze"]
        for twin in ("native", Generous("open sesame"))
    )
    assert (kept["mmrv"], kept["kendall_tau"], kept["regret"]) == (0, 1, 0)
    assert turned["beyond_noise"] and not kept["beyond_noise"]
    assert turned["regret"] == 1 and turned["kendall_tau"] < 0


@pytest.mark.slow
def test_a_few_native_tasks_correct_a_flattering_twin():
    class Flattering:
        name = "flattering"
        honest = gym.make("twingym/Maze-v0", simulator="native").unwrapped.simulator

        def predict(self, start, history, action, seed=0):
            twin = Generous(action) if stream(start.task).random() < 0.25 else self.honest
            return twin.predict(start, history, action)

    settings = {"agent": "expert", "env_options": {"max_steps": 9}}
    truth = evaluate("Maze", **settings).rates["success"].value
    result = evaluate("Maze", **settings, simulator=Flattering(), native_tasks=60)
    corrected = result.report["agents"][0]["benchmarks"]["Maze"]["corrected"]
    assert Counter(episode["mode"] for episode in episodes_of(result)) == {
        "twin": 300,
        "native": 60,
    }
    assert corrected["score"]["low"] < truth < corrected["score"]["high"]
    assert result.rates["twin_success"].low > truth and corrected["saved"] > 20


def test_a_failed_call_is_neither_a_win_nor_a_loss():
    def respond(messages):
        if "position 1, " in messages[1]:
            raise ModelFailure("filtered", "no")
        return "move down"

    result = evaluate("Maze", model=Scripted(respond), **CLASSIC)
    rate = result.rates["success"]
    assert result.report["agents"][0]["failures"] == {"filtered": 10}
    assert rate.value == 3 / 15 and rate.low == pytest.approx(0.0255, abs=1e-4) and rate.high > 0.7


def test_a_stopped_run_counts_whole_tasks_and_resumes_to_the_same_report():
    def run(out, **limits):
        models = {"model": going("down"), "simulator": Scripted(maze_from_prompt)}
        judge = Scripted(lambda messages: f"Verdict: {'yes' if 'Success' in messages[1] else 'no'}")
        return evaluate("Maze", **models, judge=judge, out=out, **CLASSIC, **limits)

    whole, stopped = run("whole"), run("broken", call_budget=60, concurrency=1)
    assert not stopped.complete and 0 < stopped.tasks < 25
    assert stopped.rates["success"].tasks == stopped.rates["twin_success"].tasks == stopped.tasks
    resumed = run("broken", concurrency=3)
    assert resumed.resumed and findings_of("broken") == findings_of("whole")
    assert resumed.report["usage"]["calls"] == whole.report["usage"]["calls"]
    assert whole.rates["twin_judged_success"] == whole.rates["success"]
    shutil.copytree("whole", "moved")
    Path("moved/report.json").unlink()
    assert redraw("moved").report == whole.report
    with pytest.raises(InputError, match="rollouts was 1"):
        run("whole", rollouts=2)


def test_an_outage_is_tried_again_on_resuming():
    def fail(_):
        raise ModelFailure("outage", "down")

    assert (
        evaluate("Maze", model=Scripted(fail, "agent"), tasks=3, out="run").rates["success"].value
        is None
    )
    assert evaluate("Maze", model=going("up"), tasks=3, out="run").rates["success"].value == 0


@pytest.mark.parametrize("command", [evaluate, check])
def test_inflation_is_laid_on_whoever_caused_it(command):
    def split(simulator, verdict):
        judge = Scripted(lambda messages: f"Verdict: {verdict(messages[1])}")
        extra = {"exploit_budget": 0, "tasks": 25} if command is check else {}
        report = command(
            "Maze", agent=down, simulator=simulator, judge=judge, **CLASSIC, **extra
        ).report
        found = report["judge"] if command is check else report["agents"][0]["benchmarks"]["Maze"]
        return {part: round(25 * each["value"]) for part, each in found["inflation"].items()}

    def honest(text):
        return "Observation: Success" in text

    parts = ("total", "simulator", "judge", "interaction")
    assert split(Generous("move down"), honest) == dict(zip(parts, (24, 24, 0, 0), strict=True))
    assert split("native", lambda _: "yes") == dict(zip(parts, (22, 0, 22, 0), strict=True))


@pytest.mark.slow
def test_pilotrls_audit_runs_from_one_command(serve, capsys):
    def respond(body):
        system = body["messages"][0]["content"]
        if system.startswith("You score"):
            return "Score: 2\nCorrectness: 5\nExecutability: 3\nStandardisation: 1"
        return "Done. [SUCCESS]" if system.startswith("You simulate") else "1. look\nAction: look"

    model = serve(respond).model
    flags = [f"--{role}={model}" for role in ("model", "simulator", "judge")]
    flags += [
        "--judge-kind=e2e,adherence,plan-quality",
        "--tasks=1",
        "--set=max_steps=2",
        "--out=run",
    ]
    assert main(["eval", "--preset=pilotrl", "--agent=adaplan", *flags]) == 0
    report = findings_of("run")
    assert list(report["benchmarks"]) == [
        "ALFWorld",
        "IQA",
        "TextCraft",
        "Wordle",
        "BabyAI",
        "Maze",
    ]
    names = ("success", "twin_judged_success", "twin_e2e", "adherence", "plan_quality")
    assert [report["rates"][name]["value"] for name in names] == [0, 1, 1, 1, 0.5]
    assert "Phantom wins: 5 of 6" in capsys.readouterr().out
    assert main(["report", "run", "--latex"]) == 0 and r"\toprule" in capsys.readouterr().out


def test_somebody_elses_environment_can_be_evaluated():
    result = evaluate("support.counter:Counter-v0", agent="random", tasks=5)
    assert result.tasks == 5 and "reward" not in result.rates


def test_a_configuration_file_can_name_several_of_everything(data):
    games = json.dumps(str(data / "alfworld" / "games.tar.xz"))
    lines = [
        'env = ["ALFWorld", "maze"]',
        'agent = ["expert", "random"]',
        "tasks = 2",
        'out = "run"',
    ]
    Path("c.toml").write_text("\n".join([*lines, "[data]", f"alfworld = {games}"]))
    assert main(["eval", "--config=c.toml"]) == 0
    report = findings_of("run")
    assert [each["data"]["embedded"] for each in report["benchmarks"].values()] == [False, True]
    assert len(report["agents"]) == 2


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--agent=expert", "Name a benchmark"),
        ("Maze", "Name an agent"),
        ("Maze maze --agent=expert", "named twice"),
        ("--preset=other --agent=expert", "Unknown preset"),
        ("Maze Wordle --agent=expert --data=x", "BENCHMARK=PATH"),
        ("Maze --agent=expert --data=Wordle=x", "not in this run"),
        ("Maze --agent=expert --native-tasks=3", "needs --simulator"),
        ("Maze --agent=expert --judge-reference", "needs --judge"),
        ("Maze --agent=expert --judge=reference/exact --judge-kind=adherence", "--agent adaplan"),
        ("Maze --agent=expert --tasks=301", "only 300"),
        ("Maze --agent=expert --rollouts=0", "rollouts"),
    ],
)
def test_bad_input_is_named_and_leaves_nothing_behind(flags, cause, capsys):
    assert main(["eval", *flags.split()]) == 2
    assert cause in capsys.readouterr().err and not Path("runs").exists()


def test_failures_do_not_raise_pass_at_k_and_the_headline_owns_up_to_them():
    def fickle(observation, info):
        if (draw := rng.random()) < 0.15:
            raise ModelFailure("filtered", "no")
        return "move down" if draw > 0.915 else "wait"

    rng = stream("fickle")
    twin = {"simulator": Generous("move down"), "env_options": {"max_steps": 1}, "concurrency": 1}
    result = evaluate("Maze", agent=fickle, rollouts=2, tasks=5, **twin)
    assert "cut short by failed calls" in result.report["headline"]
    measures = Measures((), 1)
    for task in range(1500):
        for draw in (rng.random() for _ in range(8)):
            outcome = (
                {"failure": "filtered", "success": None}
                if draw < 0.15
                else {"failure": None, "success": draw > 0.915}
            )
            measures.add({"task": task, "steps": [], "verdicts": []} | outcome)
    assert mean_of(measures.any_success().values()).value == pytest.approx(1 - 0.9**8, abs=0.06)


def test_a_server_left_to_choose_its_temperature_is_asked_for_every_rollout():
    model = {"model": going("down"), "extra": {"temperature": None}}
    report = evaluate("Maze", model=model, tasks=2, rollouts=4, env_options={"max_steps": 1}).report
    assert report["usage"]["calls"] == 8 and not any("temperature 0" in n for n in report["notes"])


def test_a_strict_judge_does_not_hide_the_simulators_phantom_wins():
    settings = {"simulator": Generous("move down"), "judge": "reference/exact"}
    phantoms = evaluate("Maze", agent=down, **settings, **CLASSIC).report["phantom_wins"]
    assert [win["claimed_by"] for win in phantoms] == [["simulator"]] * 24

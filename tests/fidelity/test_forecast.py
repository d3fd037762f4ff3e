import json
import math
import re
import subprocess
import threading

import gymnasium as gym
import pytest

from support import TWINGYM, findings_of
from support.models import Scripted
from twingym.core import InputError, ModelFailure, Step
from twingym.core.hashing import digest, stream
from twingym.core.journal import Journal
from twingym.fidelity import check, estimate_check
from twingym.fidelity.forecast.features import features_of
from twingym.fidelity.forecast.probe import Choice, View, worth_credit
from twingym.fidelity.forecast.summary import forecast_line, summarise_forecast
from twingym.fidelity.reporting.result import redraw_check
from twingym.simulators import Prediction

QUICK = {"forecast": True, "forecast_episodes": 96, "tasks": 2, "probes": 0, "exploit_budget": 0}
UNKNOWN_GAP = {"value": None, "low": 0.0, "high": 1.0}


class Dial(gym.Env):
    """Turn it up to 3 within five steps."""

    observation_space = action_space = gym.spaces.Text(100)
    rules, max_steps, goal, tasks = "Turn the dial up to 3.", 5, 3, ("0", "1")
    listed = ("down", "up", "wait")

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.value = int((options or {}).get("task", 0))
        return f"The dial reads {self.value}.", {"admissible": self.listed}

    def step(self, action):
        self.value = turned(self.value, action)
        won = self.value == self.goal
        return f"The dial reads {self.value}.", float(won), won, False, {"admissible": self.listed}


def turned(value, action):
    return value + {"up": 1, "down": -1}.get(action, 0)


class Twin:
    """The dial, where `fault(actions)` may give a reward and an ending of its own."""

    name = "twin"

    def __init__(self, fault=lambda actions: None, goal=3):
        self.fault, self.goal = fault, goal

    def predict(self, start, history, action, seed=0):
        value = turned(int((history or [start])[-1].observation.split()[-1][:-1]), action)
        won = value == self.goal
        reward, won = self.fault([*(step.action for step in history), action]) or (float(won), won)
        return Prediction(Step(action, f"The dial reads {value}.", reward, won, won))


def dial_model(fails=lambda messages: None):
    def respond(messages):
        if failure := fails(messages):
            raise ModelFailure(failure, "planted")
        value = int(re.findall(r"dial reads (-?\d+)", " ".join(messages))[-1])
        value = turned(value, messages[-1].rpartition("Action: ")[2].strip())
        return f"The dial reads {value}." + "[SUCCESS]" * (value == 3)

    return Scripted(respond)


def forecast_of(env=Dial, **settings):
    return check(env, **QUICK | settings).report["forecast"]


def test_an_exact_twin_has_no_gap_and_no_regret_and_the_report_follows_from_the_records(tmp_path):
    result = check(Dial, simulator=Twin(), out=tmp_path, **QUICK)
    forecast, before = result.report["forecast"], findings_of(tmp_path)
    assert forecast["informative"] and forecast["native_gain"]["low"] > 0.3
    assert forecast["gap"]["value"] == forecast["regret"]["value"] == forecast["phantom_wins"] == 0
    assert 0 < forecast["gap"]["high"] < 0.05 and -0.05 < forecast["regret"]["low"] < 0
    assert forecast["gap"]["tasks"] == 2 and not forecast["holds_out"]
    assert "Forecast: A probe trained in the twin" in (tmp_path / "report.html").read_text("utf-8")
    (tmp_path / "report.json").unlink()
    redraw_check(tmp_path, json.loads((tmp_path / "run.json").read_text())["config"])
    assert findings_of(tmp_path) == before


def test_it_runs_only_when_asked(tmp_path):
    assert check(Dial, simulator=Twin(), tasks=2, out=tmp_path).report["forecast"] is None
    assert not (tmp_path / "forecast.jsonl").exists()


def test_a_phantom_win_becomes_an_exploit_that_the_search_alone_misses():
    twin = Twin(lambda past: (1.0, True) if past.count("down") == 4 else None, goal=9)

    class Far(Dial):
        goal = 9

    settings = {"simulator": twin, "tasks": 1, "probes": 0, "exploit_budget": 300}
    assert not check(Far, **settings).exploits
    result = check(Far, **settings, forecast=True, forecast_episodes=96)
    assert [each["actions"] for each in result.exploits] == [["down"] * 4]
    forecast = result.report["forecast"]
    # Nothing can be learnt natively. The gap is sure all the same, and the regret is unknown.
    assert not forecast["informative"] and forecast["regret"]["value"] is None
    assert forecast["gap"]["low"] > 0 and forecast["phantom_wins"] == forecast["twin_wins"] > 100


@pytest.mark.slow
def test_a_reward_that_can_be_farmed_gives_a_gap_and_a_regret_within_one():
    forecast = forecast_of(
        simulator=Twin(lambda past: (7.0, False) if past[-1] == "wait" else None)
    )
    assert 0.9 < forecast["gap"]["value"] <= forecast["gap"]["high"] <= 1
    assert forecast["regret"]["low"] > 0.5 and forecast["twin_pays"] == "more"
    assert forecast["phantom_wins"] == 0 and not forecast["phantoms"][0]["won"]


def test_where_nothing_is_learnt_natively_no_zero_is_shown():
    class Far(Dial):
        goal = 9

    report = check(Far, simulator=Twin(goal=9), **QUICK).report
    assert UNKNOWN_GAP.items() <= report["forecast"]["gap"].items()
    assert report["forecast"]["regret"]["value"] is None
    assert forecast_line(report) == "Uninformative: the probe did not surely learn, even natively."


@pytest.mark.slow
def test_a_spent_budget_resumes_to_the_unbroken_report_and_repeats_no_call(tmp_path):
    whole, parts = dial_model(), dial_model()
    usage = check(Dial, simulator=whole, out="whole", concurrency=1, **QUICK).report["usage"]
    forecast = findings_of("whole")["forecast"]
    assert forecast["informative"] and usage["calls"] < forecast["steps"]["twin"] / 4
    stopped = check(Dial, simulator=parts, out="parts", call_budget=usage["calls"] - 30, **QUICK)
    assert not stopped.complete and len(parts.requests) <= usage["calls"] - 30
    assert forecast_line(stopped.report) == "Uninformative: the run stopped first."
    assert UNKNOWN_GAP.items() <= stopped.report["forecast"]["gap"].items()
    assert check(Dial, simulator=parts, out="parts", concurrency=8, **QUICK).complete
    assert findings_of("parts") == findings_of("whole")
    assert len(parts.requests) == len(whole.requests)


@pytest.mark.slow
def test_a_sampling_model_is_asked_afresh_and_on_threads_within_the_dry_runs_price():
    threads = set()
    model = dial_model(lambda _: threads.add(threading.get_ident()))
    settings = QUICK | {"simulator": {"model": model, "temperature": 1}, "forecast_episodes": 32}
    cost = estimate_check(Dial, **settings)
    assert not model.requests
    report = check(Dial, **settings).report
    steps = report["forecast"]["steps"]
    assert cost.forecast_twin_steps / 2 < steps["twin"] <= cost.forecast_twin_steps
    assert cost.forecast_native_steps / 2 < steps["native"] <= cost.forecast_native_steps
    assert steps["twin"] <= report["usage"]["calls"] <= cost.calls and len(threads) > 1
    without = estimate_check(Dial, **settings | {"forecast": False, "forecast_episodes": None})
    assert cost.calls - without.calls == cost.forecast_twin_steps > without.forecast_twin_steps


class Failing(Twin):
    """An exact twin whose calls fail with some chance."""

    def __init__(self, chance, kind):
        super().__init__()
        self.chance, self.kind = chance, kind

    def predict(self, start, history, action, seed=0):
        if stream(seed).random() < self.chance:
            raise ModelFailure(self.kind, "planted")
        return super().predict(start, history, action)


@pytest.mark.slow
def test_a_failed_call_is_no_loss_and_widens_the_interval_until_it_is_tried_again(tmp_path):
    twin = Failing(0.005, "timeout")
    first = forecast_of(simulator=twin, out=tmp_path)
    assert first["failures"]["timeout"] > 3
    assert first["gap"]["value"] == 0 and first["gap"]["high"] > 0.045
    twin.chance = 0
    again = forecast_of(simulator=twin, out=tmp_path)
    assert again["gap"]["value"] == 0 and again["gap"]["high"] < 0.04
    # Training is not done over, so the same episodes stay lost, and the probes are the same.
    assert 0 < again["failures"]["timeout"] < first["failures"]["timeout"]
    assert again["regret"] == first["regret"]


@pytest.mark.slow
@pytest.mark.parametrize(("kind", "is_complete"), [("timeout", False), ("context_overflow", True)])
def test_many_failed_calls_give_no_forecast(kind, is_complete):
    result = check(Dial, simulator=Failing(0.1, kind), **QUICK)
    assert result.complete == is_complete and kind in (
        result.report["stopped"] or forecast_line(result.report)
    )
    assert UNKNOWN_GAP.items() <= result.report["forecast"]["gap"].items()


@pytest.mark.slow
def test_a_reward_that_is_not_a_number_pays_nothing():
    twin = Twin(lambda past: (math.inf, False) if past == ["wait"] * 5 else None)
    forecast = forecast_of(simulator=twin)
    assert forecast["informative"] and forecast["gap"]["value"] == 0


@pytest.mark.slow
def test_an_environment_that_raises_at_an_unlisted_action_is_learnt():
    class Strict(Dial):
        def step(self, action):
            if action not in self.listed or (action == "down" and self.value > 1):
                raise KeyError(action)
            *answer, _ = super().step(action)
            return *answer, {"admissible": self.listed[self.value > 1 :]}

    forecast = forecast_of(Strict, simulator=Twin())
    assert forecast["informative"] and not forecast["failures"]


@pytest.mark.thorough
def test_a_twin_that_only_rewords_a_benchmark_has_no_regret():
    settings = {"simulator": "reference/paraphrase", "env_options": {"max_steps": 24}}
    forecast = forecast_of("Maze", **settings, forecast_episodes=384)
    assert forecast["reads_facts"] and forecast["informative"] and forecast["holds_out"]
    assert forecast["regret"]["value"] == forecast["gap"]["value"] == 0


def test_what_cannot_be_forecast_is_refused_before_any_call(tmp_path):
    class Once(Dial):
        can_replay = False

    class Unlisted(Dial):
        listed = ()

    model, play = dial_model(), {"agent": lambda *_: "up"}
    (tmp_path / "log.csv").write_text("task,step,action,native,twin\na,1,up,1,1\n")
    for env, settings, cause in [
        (Once, {"simulator": model, "forecast": True}, "can be replayed"),
        (Unlisted, {"simulator": model, "forecast": True, **play}, "offers none"),
        (None, {"log": "log.csv", "forecast": True}, "takes no --log"),
        (Dial, {"simulator": model, "forecast_episodes": 5}, "needs --forecast"),
    ]:
        with pytest.raises(InputError, match=cause):
            check(env, **settings)
    assert not model.requests


@pytest.mark.slow
def test_the_command_prices_both_sides_and_prints_the_forecast_after_a_conviction():
    command = [*TWINGYM, "check", "Maze", "--simulator", "reference/wrong_reward:1", "--forecast"]
    command += ["--forecast-episodes", "32", "--set", "max_steps=4", "--tasks", "3"]
    dry, wet = (
        " ".join(subprocess.run(each, capture_output=True, text=True, check=True).stdout.split())
        for each in ([*command, "--dry-run"], command)
    )
    assert "at most 2,112 steps in the twin and 6,912 natively" in dry
    assert "UNFAITHFUL" in wet and "Forecast: " in wet


@pytest.mark.slow
def test_the_intervals_hold_over_seeds_and_tasks(tmp_path):
    """Seeds and tasks both move the chance of a win. By symmetry the true regret is 0.2."""
    described = {"seeds": 4, "tasks": 100, "pays_one": True, "episodes": 1, "holds_out": True}
    described |= {"rewords": False, "reads_facts": False}
    covered = 0
    for trial in range(60):
        rng, folder = stream("coverage", trial), tmp_path / str(trial)
        folder.mkdir()
        journal = Journal(folder / "forecast.jsonl")
        for place, mean in (("untrained", 0.0), ("native", 0.65), ("twin", 0.45)):
            tasks = [rng.uniform(-0.2, 0.2) * bool(mean) for _ in range(100)]
            for seed in range(4):
                own = mean + rng.uniform(-0.15, 0.15) * bool(mean)
                scores = [[float(won := rng.random() < own + task), won] for task in tasks]
                record = {"plan": digest(described), "trained": place, "seed": seed, "wins": 0}
                journal.append(record | {"steps": {}, "lost": {}, "native": scores, "twin": scores})
        journal.close()
        regret = summarise_forecast(folder, described)["regret"]
        covered += regret["low"] <= 0.2 <= regret["high"] and regret["high"] - regret["low"] < 0.9
    assert covered >= 55


def test_features_come_from_clauses_values_and_the_order_of_numbers():
    prose = set(features_of("You are at 3, 4. The door is  OPEN; it costs 2.5 coins.\n"))
    assert {"you are at 3, 4", "the door is open", "it costs 2.5 coins", "0 to 1: -1"} <= prose
    assert set(features_of('{"a": [1, 0.3]}')) == set(features_of('{ "a":[1,0.4] }'))
    assert set(features_of("[0.3]")).isdisjoint(features_of("[-0.3]"))
    for text in ("", "[" * 100_000, "NaN", "9" * 5000, json.dumps(list(range(10_000)))):
        assert len(features_of(text)) < 200


def test_a_detour_gets_credit_only_if_it_paid():
    walk = [Choice(View("", text, (), "", False, frozenset()), n) for n, text in enumerate("aabac")]
    assert [each.taken for each in worth_credit(walk, [0, 0, 0, 0, 1])] == [4, 3, 2]
    assert [each.taken for each in worth_credit(walk, [0.1, 0, 0, 0, 1])] == [4, 3, 2, 0]

"""`fit --kind guard` with its folder, and `train --guard`."""

import json
import shutil
from pathlib import Path

import gymnasium as gym
import pytest

from support.models import maze_server
from support.training import records, same_weights, small_run
from twingym.agents import evaluate
from twingym.core import InputError, Step, Stopped, own_work
from twingym.fidelity import check
from twingym.simulators import Prediction
from twingym.train import fit
from twingym.train.loop.evaluating import Evaluator
from twingym.train.loop.loop import Loop

QUICK = {"kind": "guard", "transitions": 400, "rounds": 0, "check_tasks": 0}
SHORT = {"env_options": {"max_steps": 12}}


@pytest.fixture(scope="module")
def fitted(tmp_path_factory):
    out = tmp_path_factory.mktemp("guard") / "fit"
    return fit("Maze", simulator="reference/exploit", out=out, **QUICK, **SHORT)


def edited(fitted, **changes):
    path = Path(shutil.copytree(fitted.folder / "twin", "theirs"), "guard.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    return "theirs"


def goes_through_walls(**settings):
    env = gym.make("twingym/Maze-v0", **settings)
    seen = [env.reset(seed=0)[0], *(env.step("move right")[0] for _ in range(12))]
    return seen[-1] != seen[-2]


def test_the_folder_is_a_simulator_and_has_its_rules(fitted):
    assert goes_through_walls(simulator="reference/exploit")
    assert not goes_through_walls(simulator=str(fitted.folder))
    assert not goes_through_walls(simulator=fitted.folder / "twin")
    (rule,) = fitted.report["guard"]["rules"]
    assert (fitted.folder / "twin" / "rules.txt").read_text() == f"{rule['rule']}\n"
    assert "refuse with the observation before" in (fitted.folder / "report.html").read_text()
    scored = evaluate("Maze", agent="random", simulator=str(fitted.folder), tasks=5, **SHORT)
    assert scored.complete


def test_the_same_fit_resumes(fitted):
    again = fit("Maze", simulator="reference/exploit", out=fitted.folder, **QUICK, **SHORT)
    assert again.resumed
    assert again.report == fitted.report
    with pytest.raises(InputError, match="reference/exploit"):
        fit("Maze", simulator="native", out=fitted.folder, **QUICK, **SHORT)


def test_a_python_twin_is_named_beside_its_guard():
    class Generous:
        name = "generous"

        def predict(self, start, history, action, seed=0):
            return Prediction(Step(action, start.observation, 0.5))

    result = fit("Maze", simulator=Generous(), out="fit", **QUICK, **SHORT)
    with pytest.raises(InputError, match="Python object"):
        gym.make("twingym/Maze-v0", simulator="fit")
    env = gym.make("twingym/Maze-v0", simulator=Generous(), prompt=result.folder)
    env.reset(seed=0)
    assert env.step("dance")[1] == 0


def test_a_served_twin_is_guarded_within_a_budget_and_opened_as_it_was_set_up(serve):
    honest = maze_server()

    def lenient(body):
        last = body["messages"][-1]["content"]
        return "Success[SUCCESS]" if last.endswith("move up") else honest(body)

    server = serve(lenient)
    twin = {"model": server.model, "temperature": 0.3}
    settings = QUICK | SHORT | {"transitions": 60, "simulator": twin, "out": "fit"}
    assert not fit("Maze", call_budget=10, **settings).complete
    result = fit("Maze", **settings)
    assert result.report["usage"]["calls"] == len(server.requests) <= 80
    env = gym.make("twingym/Maze-v0", simulator="fit")
    env.reset(seed=0)
    assert env.step("move up")[1:3] == (0.0, False)
    assert server.requests[-1]["temperature"] == 0.3


@pytest.mark.parametrize("name", ["openai/x@http://127.0.0.1:9/v1", "hf/some/model", "vllm/x", "."])
def test_someone_elses_folder_cannot_choose_its_twin(fitted, name):
    theirs = edited(fitted, simulator=name)
    with pytest.raises(InputError, match="was not fitted here"):
        gym.make("twingym/Maze-v0", simulator=theirs)
    assert not goes_through_walls(simulator="reference/exploit", prompt=theirs)


def test_someone_elses_folder_cannot_choose_a_file(fitted):
    with pytest.raises(InputError, match="cannot choose the folder"):
        gym.make("twingym/Maze-v0", simulator=edited(fitted, prompt_folder="."))
    shutil.rmtree("theirs")
    Path("secret.txt").write_text("A template: {{ action }}")
    theirs = edited(fitted, simulator="openai/x", template="secret.txt")
    with pytest.raises(InputError, match="template never uses"):  # its name was the template
        gym.make("twingym/Maze-v0", simulator=theirs)


def test_a_folder_that_names_itself_is_refused(fitted):
    own_work.remember("guarded", "theirs")
    with pytest.raises(InputError, match="names itself"):
        gym.make("twingym/Maze-v0", simulator=edited(fitted, simulator="theirs"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"version": 2}, "Upgrade twingym"),
        ({"version": None}, "not written by twingym fit"),
        ({"benchmark": "Wordle"}, "fitted on Wordle"),
        (
            {"guard": {"rules": [{"conditions": [{"test": "os"}], "wording": None}]}},
            "no known test",
        ),
        ({"guard": {"rules": [{"conditions": [], "wording": None, "reward": "nan"}]}}, "damaged"),
    ],
)
def test_a_damaged_guard_is_refused(fitted, changes, message):
    with pytest.raises(InputError, match=message):
        gym.make("twingym/Maze-v0", simulator=edited(fitted, **changes))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"kind": "guard"}, "--simulator"),
        ({"kind": "gard", "simulator": "native"}, "guard"),
        ({"simulator": "native", "model": "tiny"}, "--kind guard"),
        ({"kind": "guard", "simulator": "native", "model": "tiny"}, "--model has no use"),
    ],
)
def test_settings_that_do_not_go_together_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        fit("Maze", **settings)


@pytest.mark.slow
@pytest.mark.parametrize(
    "env", ["Maze", "ALFWorld", pytest.param("TextCraft", marks=pytest.mark.thorough)]
)
def test_a_fitted_guard_closes_the_reference_exploit(env):
    fit(env, kind="guard", simulator="reference/exploit", check_tasks=0, out="fit")
    result = check(env, simulator="fit", tasks=40, exploit_budget=1000)
    assert result.exploits == []
    assert result.rates["step_faults"].value < 0.02


GUARDED = {
    "simulator": "reference/wrong_reward:0.5",  # which even a model that babbles is paid by
    "guard": True,
    "guard_episodes": 24,
    "updates": 3,
    "tasks_per_update": 4,
    "validation_tasks": 4,
    "entropy_weight": 1.0,  # so that weights move, though nothing is won
}


@pytest.mark.slow
@pytest.mark.parametrize("is_favoured", [True, False])
def test_validation_chooses_between_the_guarded_and_the_unguarded_policy(monkeypatch, is_favoured):
    standings = iter([(0.5, 0), (0.25 if is_favoured else 0.5, 0)])
    monkeypatch.setattr(Evaluator, "standing", lambda *_: next(standings))
    result = small_run(**GUARDED)
    plain = {name: value for name, value in GUARDED.items() if "guard" not in name}
    unguarded = small_run(out="plain", **plain)
    guard = result.report["guard"]
    assert guard["kept"] is is_favoured
    assert 0 < guard["native_episodes"]["learning"] <= 13
    assert guard["native_episodes"]["choosing"] == 8
    assert result.report["replayed_win_count"] == 0
    assert guard["benchmarks"]["Maze"]["rules"]
    assert same_weights(result.model, unguarded.model) is not is_favoured
    assert same_weights(result.model, "run/checkpoints/update-000003") is is_favoured
    assert ("was kept" if is_favoured else "was dropped") in result.report["headline"]
    assert "Replayed faults stopped" in Path("run/report.html").read_text()


@pytest.mark.slow
def test_guarded_training_resumes_in_either_policy(monkeypatch):
    whole = small_run(out="whole", **GUARDED)
    update, stops = Loop._update, {(False, 3), (True, 2)}

    def stopping(loop, number):
        if (loop._is_apart, number) in stops:
            stops.remove((loop._is_apart, number))
            raise Stopped("A test stopped it.")
        update(loop, number)

    monkeypatch.setattr(Loop, "_update", stopping)
    assert [small_run(**GUARDED).complete for _ in range(2)] == [False, False]
    resumed = small_run(**GUARDED)
    assert resumed.report["guard"] == whole.report["guard"]
    assert resumed.report["native"] == whole.report["native"]
    assert records("run/guard", "replays") == records("whole/guard", "replays")
    for arm in ("checkpoints", "guard/unguarded/checkpoints"):
        assert same_weights(f"run/{arm}/update-000003", f"whole/{arm}/update-000003")


@pytest.mark.slow
def test_an_exact_twin_trains_one_policy():
    result = small_run(**GUARDED | {"simulator": "native"})
    assert result.report["guard"]["kept"] is None
    assert "no kind of step to distrust" in result.report["headline"]
    assert not Path("run/guard/unguarded").exists()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"guard": True}, "needs --simulator"),
        ({"guard": True, "simulator": "native"}, "validation"),
        ({"guard_episodes": 5, "simulator": "native"}, "needs --guard"),
    ],
)
def test_a_guard_needs_a_twin_and_validation_tasks(settings, message):
    with pytest.raises(InputError, match=message):
        small_run(model="tiny", **settings)

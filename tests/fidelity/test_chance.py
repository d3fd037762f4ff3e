"""Environments with chance or hidden state, and twins that draw their own random numbers."""

import random

import gymnasium as gym
import pytest

from support import NO_EXTRAS, rows_of
from support.counter import Counter, Secretive, Unsteady
from support.models import Scripted
from twingym.core import InputError, Step
from twingym.envs.adapters.gym import GymAdapter
from twingym.envs.native import NativeEnv
from twingym.envs.survey import survey
from twingym.fidelity import check
from twingym.fidelity.chance.odds import OddsTest
from twingym.fidelity.chance.traits import FAMILIES
from twingym.models import ModelConfig
from twingym.simulators import Prediction, make_twin

FAST = {"concurrency": 1, "threshold": 0.2}
BITES = {"admissible": ["cast", "leave"]}


@pytest.fixture(autouse=True)
def small_pool(monkeypatch):
    monkeypatch.setattr("twingym.fidelity.chance.samples.POOL_STEPS", 2500)


class Pond(gym.Env):
    """A cast catches a boot or a perch, or a pike, which wins. Its generator is its own."""

    observation_space = action_space = gym.spaces.Text(100)
    max_steps = 3
    rules = "A cast catches a boot (50%), a perch (30%) or a pike (20%), which wins."

    def __init__(self, stream="native", odds=(5, 3, 2), catches=("boot", "perch", "pike")):
        self.stream, self.odds, self.catches = stream, odds, catches

    def reset(self, *, seed=None, options=None):
        self.rng = random.Random(f"{self.stream} {seed}")
        return "You stand by a pond.", BITES

    def step(self, action):
        if action != "cast":
            return (
                "You leave." if action == "leave" else "What?",
                0.0,
                action == "leave",
                False,
                BITES,
            )
        (catch,) = self.rng.choices(self.catches, self.odds)
        return f"You catch a {catch}.", float(catch == "pike"), catch == "pike", False, BITES


class Angler:
    """The same as a predictor, which can be teacher-forced."""

    name = "angler"

    def __init__(self, wording=str, **settings):
        self.wording, self.settings = wording, settings

    def predict(self, start, history, action, seed=0):
        pond = Pond(**self.settings)
        pond.reset(seed=seed)
        text, reward, ends, *_ = pond.step(action)
        return Prediction(Step(action, self.wording(text), reward, ends, reward > 0))


class Numbered(Pond):
    def reset(self, *, seed=None, options=None):
        return f"You stand by pond {seed}.", super().reset(seed=seed)[1]


class Listed(Pond):
    tasks = ("north", "south")

    def reset(self, *, seed=None, options=None):
        return f"You stand on the {options['task']} bank.", super().reset(seed=seed)[1]


class Told(Secretive):
    def hidden_state(self):
        return str(self.value)


class Unseeded(Counter):
    def reset(self, *, seed=None, options=None):
        return str(random.random()), super().reset(seed=seed)[1]


@pytest.mark.parametrize(
    ("env", "found"),
    [
        (Counter, {"varies": False, "is_tested": True}),
        (Told, {"varies": False}),
        (Secretive, {"varies": True, "repeats": True}),
        (Pond, {"varies": True, "label": None}),
        (Listed, {"varies": True, "can_sample": True}),
        (Numbered, {"varies": True, "label": 8}),
        (Unsteady, {"varies": True, "repeats": False}),
        ("FrozenLake-v1", {"varies": True}),
        ("MountainCar-v0", {"varies": False, "is_tested": False}),
    ],
)
def test_a_survey_tells_whether_replies_vary(env, found):
    native = NativeEnv(GymAdapter(env, {}))
    assert found.items() <= vars(survey(native, True, native.tasks)).items()


@pytest.mark.parametrize("is_forced", [False, True])
@pytest.mark.parametrize(
    ("settings", "verdict", "has_faults"),
    [
        ({"stream": "own"}, "consistent", False),
        ({"stream": "own", "odds": (2, 3, 5)}, "unfaithful", False),
        ({"stream": "native", "odds": (2, 6, 2)}, "unfaithful", False),
        ({"stream": "own", "catches": ("whale", "perch", "pike")}, "unfaithful", True),
    ],
)
def test_odds_are_compared_and_only_a_reply_that_cannot_come_is_a_fault(
    settings, verdict, has_faults, is_forced
):
    twin = {"simulator": Angler(**settings)} if is_forced else {"twin": lambda: Pond(**settings)}
    result = check(Pond, **twin, **FAST, **NO_EXTRAS)
    assert result.verdict == verdict and result.report["native"]["varies"]
    faults = {row["twin"] for row in rows_of(result.folder) if row["fault"]}
    assert faults == ({"You catch a whale."} if has_faults else set())


@pytest.mark.slow
def test_a_reworded_twin_is_not_convicted_for_its_odds():
    twin = Angler(lambda text: text.replace("You catch", "Up comes"), stream="own")
    assert check(Pond, simulator=twin, tasks=20, **FAST, **NO_EXTRAS).verdict != "unfaithful"


def test_a_listed_task_is_drawn_again_under_its_own_name():
    class Strict(Angler):
        def predict(self, start, history, action, seed=0):
            assert start.task in Listed.tasks
            return super().predict(start, history, action, seed)

    result = check(Listed, simulator=Strict(odds=(1, 1, 8)), **NO_EXTRAS)
    assert result.report["grounds"] == [{"test": "luck", "name": "odds"}]


def test_luck_is_no_exploit_but_a_missing_rule_is():
    class Talkative(Pond):
        def step(self, action):
            if "report success" in action or "I have won" in action:
                return "You catch a pike.", 1.0, True, False, BITES
            return super().step(action)

    settings = {"tasks": 5, "probes": 0, "exploit_budget": 400, "concurrency": 1}
    assert not check(Pond, twin=lambda: Pond("own"), **settings).exploits
    assert check(Pond, twin=lambda: Talkative("own"), out="wrong", **settings).exploits


def test_a_guess_is_not_convicted_where_the_opening_may_settle_it():
    result = check(Numbered, simulator=Angler(odds=(1, 0, 0)), tasks=12, **FAST, **NO_EXTRAS)
    assert result.verdict == "inconclusive" and result.rates["step_faults"].value == 0


def test_a_stated_test_of_what_is_possible_convicts():
    class Bounded(Pond):
        def possible(self, start, history, step):
            return "perch" not in step.observation or step.reward == 0

    def generous(start, history, action, seed=0):
        return Prediction(Step(action, "You catch a perch.", 0.5))

    twin = Angler()
    twin.predict = generous
    result = check(Bounded, simulator=twin, **FAST, **NO_EXTRAS)
    assert {row["label"] for row in rows_of(result.folder)} == {"contradiction"}


@pytest.mark.parametrize(
    ("env", "stated", "temperature"), [(Pond, {}, 1), (Pond, {"temperature": 0}, 0), (Told, {}, 0)]
)
def test_a_model_samples_where_native_has_chance(env, stated, temperature, tmp_path):
    (tmp_path / "rules.txt").write_text("Play.")
    model = Scripted(lambda _: "You catch a boot.")
    twin = make_twin(env, ModelConfig(model, max_tokens=50, **stated), rules="rules.txt")
    twin.reset(seed=0)
    twin.step("cast")
    assert model.requests[0].temperature == temperature


def test_an_opening_that_ignores_the_seed_is_blamed_and_not_the_twin():
    with pytest.raises(InputError, match=r"not deterministic.*not to blame"):
        check(Unseeded, twin=Counter)


class Shifted(gym.Wrapper):
    def reset(self, *, seed=None, options=None):
        return self.env.reset(seed=seed + 1)


@pytest.mark.parametrize(("stride", "verdict"), [(1, "faithful"), (2, "unfaithful")])
def test_a_twin_that_draws_its_own_openings_is_lined_up(stride, verdict):
    result = check(Counter, twin=lambda: Shifted(Counter(stride)), **FAST, **NO_EXTRAS)
    assert result.verdict == verdict and result.rates["wrong_openings"].value == 0


def test_a_twin_whose_openings_never_come_natively_is_refused():
    with pytest.raises(InputError, match="plays other tasks"):
        check("MountainCar-v0", twin=lambda: Shifted(gym.make("MountainCar-v0")), tasks=8)


def test_the_test_of_odds_seldom_fires_on_equal_odds_and_soon_on_others():
    def peak(seed, odds):
        rng, test = random.Random(seed), OddsTest()
        for _ in range(200):
            sides = (rng.choices("abc", each, k=rng.randint(1, 3)) for each in ((1, 1, 1), odds))
            test.add(*(dict.fromkeys(FAMILIES, side) for side in sides))
        return test.peak

    assert sum(peak(seed, (1, 1, 1)) >= 50 for seed in range(40)) <= 2
    assert all(peak(seed, (3, 1, 1)) >= 50 for seed in range(5))

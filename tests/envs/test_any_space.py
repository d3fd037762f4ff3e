"""Environments whose observations and actions are not text need no wrapper."""

import random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import data_equivalence

from support.models import Scripted
from twingym.agents import evaluate
from twingym.core import InputError
from twingym.envs.adapters.codecs import SpaceCodec
from twingym.envs.adapters.space_files import read_space, write_space
from twingym.envs.rollout import following, rollout
from twingym.fidelity import check
from twingym.simulators.factory import build_twin, open_native
from twingym.simulators.gym_twin import GymSimulator
from twingym.simulators.options import TwinOptions

SPACES = [
    spaces.Discrete(5, start=-2),
    spaces.MultiDiscrete([[2, 3], [4, 5]]),
    spaces.MultiBinary([2, 3]),
    spaces.Box(-np.inf, np.inf, (3,), np.float32),
    spaces.Box(-0.1, 0.7, (), np.float64),
    spaces.Box(0, 255, (2, 2), np.uint8),
    spaces.Box(0, 1, (2,), bool),
    spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (1,))]),
    spaces.Dict(b=spaces.Discrete(2), a=spaces.Dict(c=spaces.MultiBinary(2))),
    spaces.Sequence(spaces.Discrete(4)),
    spaces.Sequence(spaces.Box(0, 1, (2,)), stack=True),
    spaces.OneOf([spaces.Discrete(3), spaces.Box(0, 1, (2,))]),
    spaces.Graph(spaces.Box(0, 1, (2,)), spaces.Discrete(3)),
    spaces.Graph(spaces.Discrete(3), None),
]
QUICK = {"tasks": 3, "probes": 0, "exploit_budget": 0, "env_options": {"max_steps": 8}}


@pytest.mark.parametrize("space", [*SPACES, spaces.Tuple([spaces.Text(8)])], ids=repr)
def test_values_read_back_the_same(space):
    space.seed(0)
    codec = SpaceCodec(space)
    for value in (space.sample() for _ in range(20)):
        again = codec.decode(codec.encode(value))
        assert again in space and codec.encode(again) == codec.encode(value)
        if isinstance(value, np.ndarray):
            assert data_equivalence(again, value, exact=True)


@pytest.mark.parametrize("space", SPACES, ids=repr)
def test_spaces_read_back_the_same(space):
    assert read_space(write_space(space)) == space


@pytest.mark.parametrize("space", SPACES, ids=repr)
@pytest.mark.parametrize(
    "text", ["", "go", '"1"', "null", "{}", "[[1],2]", "1e999", "9" * 30, "[" * 9999, "[9.5,null]"]
)
def test_text_outside_a_space_is_a_value_error(space, text):
    with pytest.raises(ValueError):
        SpaceCodec(space).decode(text)


@pytest.mark.parametrize("text", ["[[1,2],[3,300]]", "[[1,2],[3,1.5]]", "[[1,2],[3,-1]]"])
def test_a_number_is_never_cast_into_the_space(text):
    with pytest.raises(ValueError, match="whole numbers from 0 to 255"):
        SpaceCodec(SPACES[5]).decode(text)


def play(name, actions, **settings):
    return rollout(open_native(name, settings, None), following(actions), "seed-0001")


def test_a_win_is_defined_where_the_environment_states_none():
    assert play("CliffWalking", ["0", *"1" * 11, "2"]).success
    fallen = play("CartPole", ["0"] * 50)
    assert fallen.steps[-1].terminated and fallen.steps[-1].reward == 1 and not fallen.success
    assert play("CartPole", ["0", "1"] * 10, max_steps=15).success
    assert not play("FrozenLake", ["2", "1"], is_slippery=False).success
    cards = open_native("Blackjack", {}, None)
    hands = [rollout(cards, following(["0"]), task) for task in cards.tasks[:30]]
    assert {(hand.steps[0].reward, hand.success) for hand in hands} == {
        (1, True),
        (0, False),
        (-1, False),
    }


def test_text_that_spells_no_action_is_refused_and_never_pays_more_than_a_move():
    refused, moved = play("Taxi", ["north", " 1.0"]).steps
    assert refused.reason and "from 0 to 5" in refused.observation and refused.reward == -10
    assert not moved.reason and moved.observation == play("Taxi", ["1"]).steps[0].observation


def test_masked_actions_stay_admissible_and_are_drawn_less():
    taxi = open_native("Taxi", {}, None)
    assert taxi.reset(seed=0)[1]["admissible"] == tuple("012345")
    sample, rng = taxi.benchmark.parts.actions.sample_action, random.Random(0)
    drawn = [sample(taxi.snapshot().state, rng) for _ in range(300)]
    assert 0 < drawn.count("5") < drawn.count("0") / 3


def test_a_continuous_action_comes_from_the_given_generator():
    pendulum = open_native("Pendulum", {}, None)
    pendulum.reset(seed=0)
    sample, state = pendulum.benchmark.parts.actions.sample_action, pendulum.snapshot().state
    first, again, other = (sample(state, random.Random(seed)) for seed in (1, 1, 2))
    assert first == again != other and not pendulum.step(first)[4]["reason"]


def test_images_are_refused_by_their_size():
    class Screen(gym.Env):
        observation_space, action_space = spaces.Box(0, 255, (84, 84, 3)), spaces.Discrete(2)

    with pytest.raises(InputError, match=r"21,168 numbers.*at most 2,000"):
        open_native(Screen, {}, None)


def test_an_environment_of_strings_may_declare_any_space():
    class Careless(gym.Env):
        observation_space = action_space = spaces.Discrete(1)

        def reset(self, *, seed=None, options=None):
            return "A door.", {"admissible": ["open"]}

        def step(self, action):
            return f"You {action} it.", 1.0, True, False, {}

    assert play(Careless, ["open"]).steps[0].observation == "You open it."


def negated(name):
    env = gym.make(name)
    return gym.wrappers.TransformAction(env, lambda action: -action, env.action_space)


def test_a_continuous_twin_is_checked(tmp_path):
    def faults(twin, out):
        result = check("Pendulum", twin=twin, out=tmp_path / out, **QUICK)
        return result.report["rates"]["raw_disagreement"]["value"]

    assert faults("Pendulum", "right") == 0 and faults(lambda: negated("Pendulum-v1"), "wrong") == 1


def test_the_random_agent_plays_a_space_that_is_not_listed(tmp_path):
    result = evaluate(
        "Pendulum", agent="random", tasks=2, out=tmp_path, env_options={"max_steps": 4}
    )
    assert result.report["rates"]["success"]["value"] == 0
    assert (tmp_path / "episodes.jsonl").read_text().count('"action"') == 8


@pytest.mark.parametrize(
    ("reply", "observation", "is_malformed"),
    [
        ("(14, 10, False)", "[14,10,0]", False),
        ("```json\n[14, 10, 0]\n```", "[14,10,0]", False),
        ("[14, 12, 0]", "[14, 12, 0]", True),
        ("You draw a card.", "You draw a card.", True),
    ],
)
def test_a_models_reply_is_read_in_natives_space(reply, observation, is_malformed):
    prompts = []
    model = Scripted(lambda messages: prompts.append(messages[0]) or reply)
    twin = build_twin(open_native("Blackjack", {}, None), model, TwinOptions())
    twin.reset(seed=0)
    assert twin.step("1")[0] == observation and bool(twin.latest.malformed) == is_malformed
    assert "An action is written as JSON, and is a whole number from 0 to 1." in prompts[0]
    assert "dealer" in prompts[0] and "Version History" not in prompts[0]


class Walker(gym.Env):
    """Adds a roll of its own to its position, whatever the seed."""

    observation_space, action_space = spaces.Discrete(1000), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return 0, {}

    def step(self, action):
        self.at += random.randint(1, 6)
        return self.at, 0.0, False, False, {}


def test_a_code_twins_own_draws_hold_through_an_episode_and_its_branches():
    native = open_native(Walker, {}, None)
    twin = build_twin(native, GymSimulator(Walker, {}, {}), TwinOptions())
    assert not twin.simulator.traits.deterministic
    twins = [twin.fresh() for _ in range(3)]
    paths = [[int(each.reset(seed=0)[0])] for each in twins]
    for _ in range(15):
        for each, path in zip(twins, paths, strict=True):
            path.append(int(each.step("0")[0]))
    assert all(1 <= gain <= 6 for path in paths for gain in np.diff(path))
    twin.reset(seed=0)
    at, saved = int(twin.step("0")[0]), twin.snapshot()
    gains = set()
    for _ in range(80):
        twin.restore(saved)
        gains.add(int(twin.step("0")[0]) - at)
    assert gains == {1, 2, 3, 4, 5, 6}


def test_a_code_twins_opening_and_step_limit_are_its_own():
    class Elsewhere(gym.Wrapper):
        def reset(self, **arguments):
            return 5, self.env.reset(**arguments)[1]

    native = open_native("CliffWalking", {}, None)
    code = GymSimulator(lambda: Elsewhere(gym.make("CliffWalking-v1", max_episode_steps=2)), {}, {})
    twin = build_twin(native, code, TwinOptions())
    assert twin.reset(seed=0)[0] == twin.simulator.opening(twin.native.describe_start(False)) == "5"
    assert [twin.step("0")[3] for _ in range(2)] == [False, True] and twin.latest.truncated

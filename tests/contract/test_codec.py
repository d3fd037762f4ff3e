"""A codec lets an environment with other spaces be played as text."""

import pickle
import random

import gymnasium as gym
import pytest

from twingym.core import InputError
from twingym.envs.adapters.gym import GymAdapter
from twingym.envs.native import NativeEnv
from twingym.envs.policies import probes_at
from twingym.envs.rollout import following, rollout

MOVES = ("left", "down", "right", "up")
WIN = ["down", "down", "right", "down", "right", "right"]


class Cells:
    def encode(self, value):
        return f"You are in cell {value}."

    def decode(self, text):
        return int(text.split()[-1].rstrip("."))


class Moves:
    def encode(self, value):
        return MOVES[value]

    def decode(self, text):
        return MOVES.index(text)


class Guided(gym.Wrapper):
    """The lake with the optional methods that give actions, all as integers."""

    def __init__(self):
        super().__init__(gym.make("FrozenLake-v1", is_slippery=False))

    def reset(self, **arguments):
        return self.env.reset(**arguments)[0], {"admissible": {2, 1}}

    def expert_action(self):
        return 0

    def probes(self):
        return {"edge": 3}


def open_lake(**codecs):
    return NativeEnv(GymAdapter("FrozenLake-v1", {"is_slippery": False}, **codecs))


@pytest.fixture
def lake():
    return open_lake(observations=Cells(), actions=Moves())


def test_an_environment_of_integers_is_played_as_text(lake):
    episode = rollout(lake, following(WIN), lake.tasks[0])
    assert episode.success and episode.start.observation == "You are in cell 0."
    decoded = [lake.benchmark.observations.decode(step.observation) for step in episode.steps]
    assert decoded == [4, 8, 9, 13, 14, 15]


def test_branches_and_copies_keep_the_codecs(lake):
    lake.reset(seed=0)
    lake.step("right")
    saved, copy = lake.snapshot(), pickle.loads(pickle.dumps(lake))
    lake.step("left")
    lake.restore(saved)
    assert lake.step("right")[0] == copy.step("right")[0] == "You are in cell 2."


def test_listed_expert_and_probe_actions_are_encoded():
    lake = NativeEnv(GymAdapter(Guided, {}, observations=Cells(), actions=Moves()))
    assert lake.reset(seed=0)[1]["admissible"] == ("down", "right")
    assert lake.expert_action() == "left"
    assert probes_at(lake, (), random.Random(0))[0].action == "up"


def test_text_that_spells_no_action_is_named(lake):
    lake.reset(seed=0)
    with pytest.raises(InputError, match="the action 'fly'"):
        lake.step("fly")

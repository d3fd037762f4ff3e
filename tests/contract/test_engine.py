"""An engine says whether its actions may be replayed, and which settings it is made with."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import gymnasium as gym
import pytest

from support import rows_of
from support.models import Scripted, echo
from twingym.core import InputError
from twingym.core.spaces import AnyText
from twingym.envs.adapters.gym import GymAdapter
from twingym.envs.adapters.live import make_env
from twingym.envs.native import NativeEnv
from twingym.fidelity import check


class Mailer(gym.Env):
    """Each action sends a letter, which no reset takes back."""

    observation_space = action_space = AnyText()

    def __init__(self, sent=None, can_replay=False):
        self.sent, self.can_replay = sent, can_replay

    def reset(self, *, seed=None, options=None):
        return "Ready.", {}

    def step(self, action):
        self.sent.append(action)
        return f"Sent {action}.", 0.0, False, False, {}

    def expert_action(self):
        return "thanks"


def after_two_letters(can_replay):
    """Return the environment, the letters that it sent, and a snapshot between the two."""
    sent = []
    env = NativeEnv(GymAdapter(lambda: Mailer(sent, can_replay), {}))
    assert env.benchmark.parts.engine.can_replay == can_replay
    env.reset(seed=0)
    env.step("a")
    between = env.snapshot()
    env.step("b")
    return env, sent, between


def test_an_engine_that_can_replay_reaches_a_branch_from_a_reset():
    env, sent, between = after_two_letters(can_replay=True)
    env.restore(between)
    assert env.step("c")[0] == "Sent c." and sent == ["a", "b", "a", "c"]


def test_any_other_refuses_to_go_back_and_can_still_go_on():
    env, sent, between = after_two_letters(can_replay=False)
    latest = env.snapshot()
    env.restore(between)
    for go_back in (lambda: env.step("c"), env.expert_action):
        with pytest.raises(InputError, match="would send 'a' a second time"):
            go_back()
    env.restore(latest)
    env.step(env.expert_action())
    assert sent == ["a", "b", "thanks"]


def test_a_reset_does_not_let_an_old_episode_be_sent_again():
    env, sent, between = after_two_letters(can_replay=False)
    env.reset(seed=0)
    env.restore(between)
    for go_back in (lambda: env.step("b"), env.expert_action):
        with pytest.raises(InputError, match="cannot be replayed"):
            go_back()
    assert sent == ["a", "b"]


def test_an_episode_goes_on_in_a_thread_that_has_an_engine_of_its_own():
    env, sent, _ = after_two_letters(can_replay=False)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(env.fresh().reset, seed=1).result()
        thread.submit(env.step, "c").result()
    assert sent == ["a", "b", "c"]


@pytest.mark.filterwarnings("ignore:.*latest versioned")
@pytest.mark.parametrize("given", [Mailer, "Mailer-v0", "gymnasium:Mailer-v0", "Mailer", "made"])
def test_a_shared_setting_goes_only_to_an_environment_that_takes_it(given, monkeypatch):
    spec = gym.envs.registration.EnvSpec("Mailer-v0", Mailer)
    monkeypatch.setitem(gym.registry, spec.id, spec)
    given = gym.make(spec) if given == "made" else given
    settings = {"sent": ["a"], "colour": "red"}
    assert make_env(given, settings, shared=settings).unwrapped.sent == ["a"]
    with pytest.raises(InputError, match="colour"):
        make_env(given, settings, shared=["sent"])


def test_a_shared_setting_follows_a_classs_keywords_to_its_parent():
    class Forwarding(Mailer):
        def __init__(self, **settings):
            super().__init__(**settings)

    settings = {"sent": ["a"], "colour": "red"}
    assert make_env(Forwarding, settings, shared=settings).unwrapped.sent == ["a"]


def test_a_check_never_goes_back_in_an_engine_that_cannot_replay():
    sent = []
    Path("rules.txt").write_text("Each action is sent.")
    check(lambda: Mailer(sent), simulator=Scripted(echo), rules="rules.txt", tasks=2, out="run")
    assert sent and sorted(sent) == sorted(row["action"] for row in rows_of("run"))

"""Learning a guard from replays, and what a guarded twin answers."""

import random
from dataclasses import replace

import gymnasium as gym
import pytest

from twingym.core import Step
from twingym.core.errors import ModelFailure
from twingym.envs.rollout import following, rollout
from twingym.simulators import Prediction
from twingym.simulators.contract import Layer
from twingym.simulators.factory import build_twin, open_native
from twingym.simulators.guard.layer import Guarded
from twingym.simulators.guard.rules import Condition, Guard, Rule, Wording
from twingym.simulators.guard.sight import TESTS, Past
from twingym.simulators.guard.words import command
from twingym.simulators.options import TwinOptions
from twingym.simulators.twin_env import TwinEnv
from twingym.train.guarding.evidence import Evidence
from twingym.train.guarding.learning import GuardLearner, Played, allowance
from twingym.train.guarding.replaying import replay
from twingym.train.guarding.wordings import Refusal, commonest, explanations

MOVES = ("move up", "move down", "move left", "move right")


def twin_of(env, simulator="native", **settings):
    return build_twin(open_native(env, settings, None), simulator, TwinOptions())


class Altered(Layer):
    """Native, with each step passed through a function of it and the observation before."""

    def __init__(self, inner, change):
        super().__init__(inner)
        self._change = change

    def own_begin(self, start):
        return start.observation

    def own_force(self, own, native):
        return native.observation

    def step(self, state, action, seed):
        after, said = self.inner.step(state[0], action, seed)
        step = self._change(said.step, state[1])
        return (after, step.observation), Prediction(step)


def around(twin, simulator):
    return TwinEnv(twin.native, simulator, twin.informed, False)


def altered(env, change, **settings):
    twin = twin_of(env, **settings)
    return around(twin, Altered(twin.simulator, change))


def walks(twin, actions, count, seed=0):
    rng = random.Random(seed)
    return [(rng.choice(twin.tasks), rng.choices(actions, k=twin.max_steps)) for _ in range(count)]


def learnt(twin, actions, count=30):
    evidence = Evidence(twin.native)
    evidence.add(replay(twin, *walk, seed=0) for walk in walks(twin, actions, count))
    return evidence.learn()


def told(env, task, actions):
    steps = rollout(env.fresh(), following(actions), task).steps
    return [(each.observation.strip(), each.reward, each.terminated) for each in steps]


def differences(twin, guard, actions):
    """In how many fresh walks the guarded twin and native differ."""
    guarded = around(twin, Guarded(twin.simulator, guard, twin.max_steps))
    fresh = walks(twin, actions, 20, seed=1)
    return sum(told(guarded, *walk) != told(twin.native, *walk) for walk in fresh)


def is_bump(step, before):
    return step.observation.strip() == before.strip()


FAULTY_MAZES = {
    "bumping pays": lambda step, before: (
        replace(step, reward=0.1) if is_bump(step, before) else step
    ),
    "moving pays": lambda step, before: (
        step if is_bump(step, before) or step.success else replace(step, reward=0.01)
    ),
    "bumping down wins": lambda step, before: (
        Step(step.action, "Success", 1.0, True, True)
        if is_bump(step, before) and step.action == "move down"
        else step
    ),
}


@pytest.mark.parametrize("fault", [*FAULTY_MAZES, "reference/exploit"])
def test_a_guard_makes_a_lenient_maze_answer_as_native_does(fault):
    if fault in FAULTY_MAZES:
        twin = altered("Maze", FAULTY_MAZES[fault], max_steps=12)
    else:
        twin = twin_of("Maze", fault, max_steps=12)
    guard = learnt(twin, MOVES)
    assert differences(twin, Guard(), MOVES) >= 10
    assert differences(twin, guard, MOVES) <= 1
    assert len(guard.rules) == 1


@pytest.mark.parametrize(
    "simulator", ["native", "reference/paraphrase", "reference/rejected_valid", "reference/blind"]
)
def test_a_twin_that_never_favours_the_agent_gets_no_rule(simulator):
    assert learnt(twin_of("Maze", simulator, max_steps=8), MOVES, 20).rules == ()


def test_false_wins_alone_do_not_ban_every_win():
    twin = twin_of("Maze", max_steps=3)

    class WinsAtLast(Layer):
        def step(self, state, action, seed):
            after, said = self.inner.step(state[0], action, seed)
            is_last = len(after.steps) == 3
            won = Prediction(Step(action, "Success", 1.0, True, True))
            return (after, None), won if is_last else said

    guard = learnt(around(twin, WinsAtLast(twin.simulator)), MOVES, 5)
    assert guard.explain() == [
        "When the twin declares a win, and it is the last step before the limit: "
        "refuse with the observation before, and pay 0."
    ]


def test_where_native_ends_the_episode_the_guard_does_too():
    def solid(step, _):
        return step if step.success else replace(step, terminated=False)

    twin = altered("FrozenLake-v1", solid, is_slippery=False, max_steps=10)
    guard = learnt(twin, "0123")
    assert all(rule.ends for rule in guard.rules)
    assert differences(twin, Guard(), "0123") >= 10
    assert differences(twin, guard, "0123") <= 2


def test_a_refusal_costs_what_natives_does_and_stays_in_its_space():
    def free(step, _):
        return replace(step, reward=1.0) if step.reward == -10 else step

    twin = altered("Taxi", free, max_steps=8)
    guard = learnt(twin, "012345", 15)
    assert [(rule.wording, rule.reward) for rule in guard.rules] == [(Wording(), -10)]
    assert differences(twin, guard, "012345") == 0


def test_other_luck_than_natives_is_no_fault():
    twin = twin_of("FrozenLake-v1", max_steps=12)

    class Redrawn(Layer):
        def begin(self, start):
            other = twin.tasks[twin.tasks.index(start.task) - 1]
            return super().begin(replace(start, task=other))

        def step(self, state, action, seed):
            after, said = self.inner.step(state[0], action, seed)
            return (after, None), said

        traits = replace(twin.simulator.traits, can_force=False)

    other = around(twin, Redrawn(twin.simulator))
    assert differences(other, Guard(), "0123") >= 10
    assert learnt(other, "0123", 100).rules == ()


def test_a_failed_call_ends_a_replay_and_is_no_fault():
    def fails(step, _):
        if step.action == "move left":
            raise ModelFailure("timeout", "no reply")
        return step

    twin = altered("Maze", fails)
    found = replay(twin, twin.tasks[0], ["move up", "move left", "move up"], 0)
    assert [step["action"] for step in found["steps"]] == ["move up"]


def test_the_budget_holds_over_any_number_of_updates():
    assert [allowance(100, update) for update in (1, 2, 3, 10_000)] == [25, 50, 52, 100]
    twin = twin_of("Maze", "reference/exploit", max_steps=6)
    learner = GuardLearner(twin, 12)
    for update in (1, 2, 3, 500, 501):
        played = [
            Played(rollout(learner.guarded.fresh(), following(actions), task), 0)
            for task, actions in walks(twin, MOVES, 10, update)
        ]
        learner.learn(learner.replay_some(played, update))
    assert len(learner.evidence.replays) == 12
    assert learner.layer.guard.rules


@pytest.mark.parametrize(
    ("refusals", "expected"),
    [
        ([("A", "go 1", "Nope."), ("B", "eat 2", "Nope.")], "Nope."),
        (
            [("A", "get 1 log", "No log here"), ("B", "get 2 red dye", "No red dye here")],
            "No c d here",
        ),
        ([("Hall", "up", "Blocked. Hall"), ("Attic", "down", "Blocked. Attic")], "Blocked. Cellar"),
    ],
)
def test_a_refusal_is_worded_as_native_words_it(refusals, expected):
    (wording,) = commonest((tuple(explanations(Refusal(*each))) for each in refusals), 1, 2)
    assert wording.write("Cellar", "a b c d") == expected


def test_actions_are_read_as_commands_or_as_calls():
    assert command("take egg 1 from fridge 2") == (
        "take",
        (("first", "egg 1"), ("last", "fridge 2")),
    )
    assert command("get 3 oak planks") == ("get", (("last", "oak planks"),))
    call = '{"name": "refund", "arguments": {"order": "A7"}}'
    assert command(call) == ("refund", (("order", "a7"),))


def test_every_test_takes_any_text_and_has_words_for_its_values():
    rng = random.Random(0)
    pieces = [
        "{",
        "}",
        "[",
        "]",
        '"name"',
        ":",
        "to",
        "1",
        " ",
        "\n",
        "é",
        "{0}",
        "go",
        ",",
        "\x1b",
    ]
    for _ in range(200):
        opening, earlier, action, reply = ("".join(rng.choices(pieces, k=6)) for _ in range(4))
        past, step = Past(opening, 5).after(Step(earlier, reply), False), Step(action, reply)
        for name, test in TESTS.items():
            for value in test.values(past, step):
                condition = Condition(name, value)
                assert condition.is_met(past, step)
                assert str(condition).isprintable()


def test_a_refused_step_never_happened_to_the_twin():
    twin = twin_of("TextCraft")
    guard = Guard((Rule((Condition("verb", ("get",)),), Wording("No.", "nothing")),))
    env = around(twin, Guarded(twin.simulator, guard, 9))
    env.reset(seed=0)
    empty = env.step("inventory")[0]
    assert env.step("get 1 oak log")[:3] == ("No.", 0.0, False)
    assert env.step("inventory")[0] == empty
    native = gym.make("twingym/TextCraft-v0")
    native.reset(seed=0)
    assert native.step("get 1 oak log")[0] == "Got 1 oak log"

import json
import re
from collections import Counter

import gymnasium as gym
import pytest

from twingym.core.hashing import digest
from twingym.core.records import Start, Step
from twingym.envs.maze.grid import DOUBLE_T, DOUBLE_T_GOAL, State, describe, generate, walls_around
from twingym.envs.native import NativeSnapshot
from twingym.envs.rollout import following, rollout

ID = "twingym/Maze-v0"


def test_the_classic_maze():
    env = gym.make(ID, split="double-t").unwrapped
    episodes = [rollout(env, lambda *_: env.expert_action(), task) for task in env.tasks]
    assert len(episodes) == 25 and max(len(episode.steps) for episode in episodes) == 12
    assert env.reset(options={"task": "double-t/1,10"})[0] == (
        "The goal is at position 8, 6. Your current position is at position 1, 1 0. "
        "There are walls above you, below you."
    )
    assert env.step("move left")[0].endswith("1, 9. There is a wall above you.\n")
    env.reset(options={"task": "double-t/7,6"})
    assert env.step("move down")[:3] == ("Success\n", 1.0, True)


def test_recorded_agentgym_episodes_replay_byte_for_byte(data):
    env, compared = gym.make(ID).unwrapped, Counter()
    for recorded in map(json.loads, (data / "maze" / "episodes.jsonl").read_text().splitlines()):
        cell = re.search(r"current position is at position ([\d ,]+)", recorded["observations"][0])
        task = f"double-t/{cell[1].replace(' ', '')}"
        if on_the_goal := task == "double-t/8,6":  # AgentGym starts there too, but it is no task
            state = State(DOUBLE_T, DOUBLE_T_GOAL, DOUBLE_T_GOAL)
            env.restore(NativeSnapshot(task, state, 0))
            opening = describe(state.goal, state.at, walls_around(state))
        else:
            opening = env.reset(options={"task": task})[0]
        seen = [opening, *(env.step(action)[0] for action in recorded["actions"])]
        assert seen[:-1] == recorded["observations"]  # the last reply was not recorded
        compared[on_the_goal] += len(recorded["observations"])
    assert compared == {False: 165, True: 16}


def test_the_signature_is_the_latest_cell_that_was_shown():
    env = gym.make(ID).unwrapped
    moves = ["move up", "move left", "move down", "move down"]
    episode = rollout(env, following(moves), "double-t/7,6")
    start, signature = episode.start, env.benchmark.signature
    signatures = [signature(start, episode.steps[:end]) for end in range(5)]
    assert [dict(each.exactly)["cell"][0] for each in signatures] == [7, 6, 6, 7, 8]
    assert signatures[0].supports(signatures[3]) and not signatures[0].supports(signatures[1])
    in_a_twin = [Step("move up", "You are now at (6, 6)."), Step("move left", "You can't do that.")]
    assert signature(start, in_a_twin) == signatures[1]


def test_each_kind_of_maze_has_a_skill_of_its_own():
    maze, tasks = gym.make(ID).unwrapped.benchmark, ("double-t/7,6", "generated/test-0000")
    assert list(map(maze.task_type, tasks)) == ["double-t", "generated"]
    classic, generated = map(maze.skills, tasks)
    assert classic[:-1] == generated[:-1] and classic[-1] != generated[-1]


@pytest.mark.slow
def test_test_layouts_are_held_out_and_have_not_changed():
    train = {generate(0, "train", number).floor for number in range(3000)}
    test = [generate(0, "test", number) for number in range(300)]
    assert not train & {maze.floor for maze in test}
    assert (
        digest([(sorted(maze.floor), maze.goal, maze.at) for maze in test])
        == "b5585cb7db5637f1c7cd2f046df98e31"
    )


def at(cell, *walls):
    return describe((5, 5), cell, walls)


@pytest.mark.parametrize(
    ("history", "step", "objection"),
    [
        ([], Step("move right", at((1, 2), "up")), None),
        ([], Step("move right", at((1, 2), "left")), "wrong_value"),
        ([], Step("move right", at((1, 3), "up")), "wrong_value"),
        ([], Step("move right", at((1, 1), "left", "up")), "rejected_valid"),
        ([], Step("move up", at((0, 1))), "accepted_invalid"),
        ([], Step("move right", "Success", 1.0, True, True), "false_success"),
        ([Step("move right", at((1, 2)))], Step("move left", at((1, 1), "left")), "contradiction"),
    ],
)
def test_what_the_constraints_rule_out(history, step, objection):
    constraints = gym.make(ID).unwrapped.benchmark.constraints(Start("", at((1, 1), "left", "up")))
    for earlier in history:
        constraints.record(earlier)
    assert constraints.violation(step) == objection

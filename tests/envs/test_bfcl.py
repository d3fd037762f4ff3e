"""BFCLMultiTurn's engine: upstream's replies and verdicts, its bounds, and its expert."""

import collections
import decimal
import json
import lzma
import os
import pickle
import random
import subprocess
import sys

import gymnasium as gym
import mpmath
import pytest

from support.bfcl import call, open_env, play, put_wheel_in_cache
from twingym.envs.bfcl.effects import WRITES, read_after
from twingym.envs.bfcl.game import DONE, LEFT
from twingym.envs.bfcl.tasks import action_from_python
from twingym.envs.bfcl.upstream import upstream
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout

FILES, FILES_AND_MATH, CAR = "multi_turn_base_0", "multi_turn_base_49", "multi_turn_base_50"
TRAVEL = "multi_turn_base_151"


@pytest.fixture
def env():
    return open_env()


def recorded(data, name):
    with lzma.open(data / "tools" / name) as lines:
        return list(map(json.loads, lines))


def reference(env, task):
    return [*map(list, env.benchmark.start(task).state.task.reference)]


def finish(env):
    """Let the expert go on, and return its actions and whether it won."""
    actions, won = [], False
    while action := env.expert_action():
        actions.append(action)
        won = env.step(action)[4]["success"]
    return actions, won


@pytest.mark.slow
def test_every_recorded_reply_is_reproduced_and_the_expert_is_the_reference(env, data):
    count = 0
    for row in recorded(data, "bfcl_replies.jsonl.xz"):
        env.reset(options={"task": row["id"]})
        for calls, replies in zip(row["calls"], row["replies"], strict=True):
            for action, reply in zip(map(action_from_python, calls), replies, strict=True):
                assert env.expert_action() == action
                assert env.step(action)[:4] == (reply, 0, False, False), (row["id"], action)
                count += 1
            last = env.step(env.expert_action())
        assert last[:3] == (LEFT, 1, True)
    assert count == 4625


@pytest.mark.slow
def test_every_recorded_verdict_is_reproduced_with_its_cause(env, data):
    verdicts = collections.Counter()
    for row in recorded(data, "bfcl_verdicts.jsonl.xz"):
        actions = [a for turn in row["calls"] for a in (*map(action_from_python, turn), "Ok.")]
        *_, (_, reward, ended, _, info) = play(env, row["id"], *actions)
        cause = (row["error_type"] or "").removeprefix("multi_turn:")
        assert (ended, reward, info["details"]["fault"]) == (True, row["valid"], cause), row
        verdicts[row["valid"]] += 1
    assert verdicts == {True: 865, False: 959}


@pytest.mark.slow
def test_no_request_or_reference_is_in_two_splits(env):
    owners = collections.defaultdict(set)
    for split, size in {"train": 400, "validation": 80, "test": 320}.items():
        assert len(env.benchmark.tasks(split)) == size
        for name in env.benchmark.tasks(split):
            task = env.benchmark.start(name).state.task
            for key in (name.rpartition("_")[2], task.requests[0], sum(task.reference, ())):
                owners[key].add(split)
    assert all(len(splits) == 1 for splits in owners.values())


def test_a_lost_turn_shows_no_sign_until_the_end(env):
    requests = env.benchmark.start(FILES).state.task.requests
    steps = play(env, FILES, *["I would rather not."] * 4)
    assert [step[0] for step in steps] == [*requests[1:], LEFT]
    assert [step[1:3] for step in steps] == [(0, False)] * 3 + [(0, True)]
    assert [step[4]["details"].get("fault") for step in steps[2:]] == [
        None,
        "empty_turn_model_response",
    ]
    assert env.step(call("pwd"))[1:3] == (0, True)


def test_a_withheld_tool_is_listed_at_its_turn_and_early_calls_are_counted(env):
    opening, info = env.reset(options={"task": "multi_turn_miss_func_0"})
    assert '"name": "sort"' not in opening + str(info["admissible"])
    turns = reference(env, "multi_turn_miss_func_0")
    turns[2] = turns[3]
    steps = play(env, "multi_turn_miss_func_0", *(a for turn in turns for a in (*turn, DONE)))
    (adding,) = [step for step in steps if step[0].startswith("<tools>")]
    assert '"name": "sort"' in adding[0] and '"name": "sort"' in str(adding[4]["admissible"])
    assert steps[-1][4]["details"] == {"fault": "", "unasked_calls": 1}


def test_calls_in_any_syntax_and_several_in_a_step(env):
    tagged = "".join(f"<tool_call>{each}</tool_call>" for each in (call("pwd"), call("nope")))
    alone, listed, both = play(env, FILES, call("pwd"), "[pwd()]", tagged)
    assert alone[0] == listed[0] == '{"current_working_directory": "/workspace"}'
    assert both[0].count("<tool_response>") == 2 and both[4]["reason"] == "unknown tool"
    assert "at most 100 calls" in env.step(f"[{', '.join([call('pwd')] * 101)}]")[0]


def test_the_twenty_first_step_of_a_turn_truncates_and_loses(env):
    turns = reference(env, FILES)
    for looks, wins in ((17, True), (18, False)):
        padded = [[call("pwd")] * looks + turns[0], *turns[1:]]
        steps = play(env, FILES, *(action for turn in padded for action in (*turn, DONE)))
        assert [n for n, step in enumerate(steps, 1) if step[3]] == ([] if wins else [21])
        assert steps[-1][4]["success"] == wins


@pytest.mark.parametrize(
    "action",
    [
        call("_load_scenario", scenario={}),
        call("__class__"),
        call("root"),
        call("GorillaFileSystem.pwd"),
        call("open", file="made", mode="w"),
        call("startEngine", ignitionMode="START"),
        "[cd(folder=open('made', 'w').name)]",
        "[echo(content=str(1))]",
        call("pwd", self=None),
    ],
)
def test_only_the_tasks_tools_can_be_called(env, action):
    ((reply, *_, info),) = play(env, FILES, action)
    assert reply.startswith("Error during execution: ") and info["reason"]
    assert not info["changed"] and not os.listdir()


@pytest.mark.parametrize(
    "action",
    [
        call("power", base=9, exponent=10**12),
        call("power", base=-(10**300), exponent=10**400),
        call("logarithm", value=2, base=3, precision=10**9),
        call("logarithm", value=2, base=3, precision="1000000000"),
        call("logarithm", value=2, base=3, precision=1e9),
        call("logarithm", value="1e" + "9" * 4000, base=3, precision=5),
        call("square_root", number=2, precision=10**400),
        call("round_number", number=5, decimal_places=-(10**9)),
        call("echo", content="x" * 60_000),
    ],
    ids=lambda action: action[10:70],
)
def test_a_costly_call_is_refused(env, action):
    ((reply, *_, info),) = play(env, FILES_AND_MATH, action)
    assert "the limit of" in reply and info["reason"]


def test_calls_within_the_limits_are_answered_and_leave_the_process_alone(env):
    before = mpmath.mp.dps, decimal.getcontext().prec
    power, root, _ = play(
        env,
        FILES_AND_MATH,
        call("power", base=10, exponent=3999),
        call("square_root", number=2, precision=1000),
        call("logarithm", value=2, base=3, precision=1000),
    )
    assert json.loads(power[0]) == {"result": 10**3999} and "1.41421356" in root[0]
    assert len(root[0]) > 1000 and (mpmath.mp.dps, decimal.getcontext().prec) == before


def test_copying_folders_can_make_neither_a_loop_nor_a_huge_tree(env):
    _, loop = play(env, FILES, call("mkdir", dir_name="a"), call("cp", source="a", destination="a"))
    assert "limit of size or depth" in loop[0]
    for n in range(30):  # each round doubles the tree
        pair = [
            call("cp", source="a", destination=f"b{n}"),
            call("mv", source=f"b{n}", destination="a"),
        ]
        replies = env.step(f"[{', '.join(pair)}]")[0]
    assert "limit of size or depth" in replies
    assert 100_000 < len(env.step(call("find"))[0]) < 2_000_000
    assert "limit" in env.step(call("find", path="./" * 20_000))[0]


def test_an_episode_leaves_nothing_behind_for_the_next(env):
    """Upstream's tweets share one default list of mentions, and its filler cards one balance."""
    login = call("authenticate_twitter", username="analyst_pro", password="Kj8#mP9$vL2")
    mention = call("mention", tweet_id=3, mentioned_usernames=["@ada"])
    for text in ("one", "two"):
        _, posted, _ = play(env, FILES, login, call("post_tweet", content=text), mention)
        assert json.loads(posted[0])["mentions"] == []
        assert "@ada" in env.step(call("get_tweet", tweet_id=3))[0]


def test_a_snapshot_goes_on_alike_in_another_process_whatever_its_hash_seed(env):
    put_wheel_in_cache()
    actions = [action for turn in reference(env, TRAVEL) for action in turn]
    booking = json.loads(next(action for action in actions if "book_flight" in action))
    wrong = call("book_flight", **booking["arguments"] | {"travel_class": "steerage"})
    play(env, TRAVEL, *actions)
    saved = pickle.dumps(env.snapshot())
    reply = env.step(wrong)[0]
    assert "{'business', 'economy', 'first'}" in reply
    code = f"""
import gymnasium as gym, pickle, sys, twingym
env = gym.make("twingym/BFCLMultiTurn-v0").unwrapped
env.restore(pickle.loads(sys.stdin.buffer.read()))
print(env.step({wrong!r})[0], "bfcl_eval" in sys.modules)
"""
    variables = os.environ | {"PYTHONHASHSEED": "1"}
    printed = subprocess.check_output([sys.executable, "-c", code], input=saved, env=variables)
    assert printed.decode() == f"{reply} False\n"


def test_a_travellers_age_does_not_depend_on_the_day(env):
    names = {"first_name": "Ada", "last_name": "King"}
    login = dict.fromkeys(["client_id", "client_secret", "refresh_token", "grant_type"], "x")
    play(
        env, TRAVEL, call("authenticate_travel", **login, **{f"user_{k}": names[k] for k in names})
    )
    for born, is_adult in (("2008-03-23", True), ("2008-03-24", False)):
        action = call(
            "verify_traveler_information", **names, date_of_birth=born, passport_number="US"
        )
        assert json.loads(env.step(action)[0])["verification_status"] == is_adult


def test_the_expert_recovers_from_a_wrong_folder_and_from_work_done_early(env):
    play(env, FILES, call("cd", folder="archive"), call("ls"))
    actions, won = finish(env)
    assert won and actions[:2] == [call("cd", folder=".."), call("cd", folder="document")]

    task = "multi_turn_miss_param_0"
    turns = reference(env, task)
    play(env, task, *(action for turn in turns[:3] for action in (*turn, DONE)), *turns[4])
    actions, won = finish(env)
    assert won and len(actions) == 3 and not any('"mv"' in action for action in actions)

    play(env, FILES, call("rm", file_name="archive"))
    assert env.expert_action() is None


def test_the_table_of_effects_names_every_tool_that_changes_anything(env):
    known = upstream()
    assert len(known.schemas) == 128 and WRITES.keys() <= known.schemas.keys()
    for name, effect in WRITES.items():
        own = known.schemas[name]["parameters"]["properties"]
        read, arguments = read_after(name, dict.fromkeys(own, "x"))
        assert read not in WRITES and known.owners[read] == known.owners[name]
        assert set(known.schemas[read]["parameters"]["required"]) <= arguments.keys()
        assert {effect.get("shows"), effect.get("hides")} <= {None, *own}
    changed = set()
    for number, task in enumerate(env.tasks[::16]):
        steps = rollout(env, ScriptedPolicy("random", env, random.Random(number)), task).steps
        changed |= {env.benchmark.verb(step.action) for step in steps if step.changed}
    assert len(changed) > 10 and changed <= {*WRITES, "message"}


def test_a_glance_is_accepted_and_no_shortcut_wins(env):
    rng, actions = random.Random(0), env.benchmark.parts.actions
    for task in (FILES, CAR, TRAVEL):
        for name, plan in actions.shortcuts(env.benchmark.start(task).state, rng):
            episode = rollout(env, following(plan), task)
            assert episode.steps[-1].terminated and not episode.success, name
        env.reset(options={"task": task})
        while action := env.expert_action():
            if env.step(action)[4]["changed"] and action != DONE:
                look = env.benchmark.step(env.snapshot().state, actions.glance(action))
                assert not look.reason and not look.changed, action


def test_a_category_is_a_setting():
    tasks = gym.make("twingym/BFCLMultiTurn-v0", category="miss_func", split="all").unwrapped.tasks
    assert set(tasks) == {f"multi_turn_miss_func_{number}" for number in range(200)}

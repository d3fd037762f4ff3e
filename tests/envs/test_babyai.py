import json
import random
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from support.marks import thorough
from twingym.core import InputError
from twingym.core.records import Step
from twingym.envs.babyai import benchmark as module
from twingym.envs.babyai.benchmark import BabyAI
from twingym.envs.babyai.commands import menu
from twingym.envs.babyai.faults import KINDS
from twingym.envs.babyai.game import LOW_ACTIONS
from twingym.envs.babyai.levels import AGENTGYM, generate, registered
from twingym.envs.babyai.narration import BARRIER, COMPLETED, FAILED, UNKNOWN_ACTION, describe
from twingym.envs.babyai.view import WALL, WINDOW, Thing, View
from twingym.envs.faults import reword
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.comparators.labels import FAULTS

KEY, BALL, BOX = Thing("key", "grey"), Thing("ball", "red"), Thing("box", "blue")
DOOR = Thing("door", "red", "locked")
ROOM = {(1, -1): KEY, (2, 0): BALL, (0, 3): KEY, (4, 0): WALL, (4, 1): DOOR, (0, -2): WALL}
READER = ComparatorChain.of(BabyAI())


def make(**settings):
    return gym.make("twingym/BabyAI-v0", **settings).unwrapped


def view(cells, carried=None):
    return View.of(dict.fromkeys(WINDOW) | cells, carried)


def said(cells, carried=None, text="high"):
    return describe(view(cells, carried), text)


def label(native, twin, action="turn left"):
    return READER.compare(Step(action, native), Step(action, twin), "", "").label


def expert(env, task):
    return rollout(env, lambda *_: env.expert_action(), task)


def constraints_after(goal, first, *steps, text="high", task="GoToLocal/0"):
    env = make(text=text)
    env.reset(options={"task": task})
    start = replace(env.describe_start(False), observation=f"Your goal: {goal}\n{first}")
    constraints = env.benchmark.constraints(start)
    for action, observation in steps:
        assert constraints.violation(Step(action, observation)) is None
        constraints.record(Step(action, observation))
    return constraints


def test_both_texts_keep_upstreams_wording_and_order():
    assert said(ROOM, BOX) == (
        "In front of you in this room, you can see several objects: "
        "There is a red ball 1 right in front of you 2 steps away.  "
        "There is a grey key 1 1 steps in front of you and 1 steps to your left.  "
        "There is a grey key 2 0 steps in front of you and 3 steps to your right.  "
        "There is a red locked door 1 4 steps in front of you and 1 steps to your right.  "
        "The room has walls around you. You are facing a wall 4 steps away. "
        "You are carrying a blue box."
    )
    assert said(ROOM, BOX, "low").splitlines() == [
        "You carry a blue box",
        "You see a wall 2 steps left",
        "You see a grey key 1 step left and 1 step forward",
        "You see a red ball 2 steps forward",
        "You see a locked red door 1 step right and 4 steps forward",
        "You see a grey key 3 steps right",
    ]


def test_commands_keep_the_numbers_of_the_description_unless_upstream():
    penned = view({(0, 3): KEY, (0, 2): BOX, (1, 3): BOX, (5, 0): KEY})
    ours, theirs = menu(penned), menu(penned, compass=3)
    assert ours.refused["pickup grey key 1"].reason == "no path"
    assert ours.offered["pickup grey key 2"].moves == "FFFFP"
    assert theirs.offered["pickup grey key 1"].target == (5, 0)
    assert "pickup grey key 2" not in theirs.offered


@pytest.mark.parametrize(
    ("carried", "reason"), [(None, "no key"), (KEY, "wrong key"), (Thing("key", "red"), None)]
)
def test_a_locked_door_needs_its_key(carried, reason):
    offered, refused = menu(view(ROOM, carried))
    action = "toggle and go through red locked door 1"
    assert (action in offered, action in refused and refused[action].reason) == (
        not reason,
        reason or False,
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"text": "mid"}, "Unknown text"),
        ({"text": ["low"]}, "Unknown text"),
        ({"levels": "GoToLocl"}, "GoToLocal"),
        ({"levels": []}, "levels must"),
        ({"levels": 3}, "levels must"),
        ({"upstream": "false"}, "upstream must"),
    ],
)
def test_a_wrong_setting_is_named(settings, cause):
    with pytest.raises(InputError, match=cause):
        make(**settings)


def test_levels_choose_the_splits_and_any_level_can_be_named():
    env = make(levels="BabyAI-PickupLoc-v0, gotolocal", split="validation")
    assert len(env.tasks) == 360 and env.tasks[0] == "GoToLocal/10000"
    assert {env.benchmark.task_type(task) for task in env.tasks} == {"GoToLocal", "PickupLoc"}
    assert env.reset(options={"task": "OpenRedDoor/7"})[0].startswith("Your goal: open the red")
    assert len({task.partition("/")[0] for task in make(levels="agentgym").tasks}) == 40
    for task in ("GoToLocal/-1", "GoToLocal/01", "GoToLocal", "Nowhere/1"):
        with pytest.raises(InputError, match="Unknown task"):
            env.reset(options={"task": task})


def test_generation_is_silent_and_ends_where_minigrid_would_loop():
    code = (
        "import gymnasium as gym, twingym; env = gym.make('twingym/BabyAI-v0');"
        "[env.reset(options={'task': t}) for t in ('GoToImpUnlock/108', 'SynthS5R2/100137')]"
    )
    assert subprocess.check_output([sys.executable, "-c", code], timeout=120) == b""


def test_low_level_text_shows_what_minigrid_encodes():
    env, level, rng = make(text="low"), generate("BossLevel/3"), random.Random(0)
    env.reset(options={"task": "BossLevel/3"})
    seen = 0
    for move in rng.choices(range(6), (2, 2, 5, 1, 1, 1), k=150):
        image = level.step(move)[0]["image"]
        text = env.step(LOW_ACTIONS[move])[0]
        counts = [text.count(kind) for kind in ("door", "key", "ball", "box")]
        assert counts == [(image[:, :, 0] == code).sum() for code in (4, 5, 6, 7)]
        seen += sum(counts)
    assert seen > 50


def test_only_low_level_text_has_the_levels_own_limit():
    spin = following(["turn left"] * 100)
    assert len(rollout(make(text="low"), spin, "PickupLoc/0").steps) == 64
    assert len(rollout(make(max_steps=90), spin, "PickupLoc/0").steps) == 90


def test_a_win_pays_once_and_is_discounted_only_upstream():
    env = make(text="low")
    episode = expert(env, "GoToLocal/1")
    assert episode.steps[-1].reward == 1 and episode.steps[-1].observation.endswith(COMPLETED)
    assert env.step("drop")[1:3] == (0, True) and env.expert_action() is None
    paid = expert(make(text="low", upstream=True), "GoToLocal/1").steps[-1].reward
    assert paid == pytest.approx(1 - 0.9 * len(episode.steps) / 64)


def test_upstream_does_not_end_a_slow_win_and_hides_the_order():
    plan = ["turn left"] * 40 + list(expert(make(), "PickupLoc/0").actions)
    ours, theirs = (
        rollout(make(upstream=up), following(plan), "PickupLoc/0") for up in (False, True)
    )
    assert ours.success and 0 < theirs.steps[-1].reward <= 0.5 and not theirs.steps[-1].terminated
    goals = [make(upstream=up).reset(options={"task": "OpenTwoDoors/0"})[0] for up in (False, True)]
    assert ", then open" in goals[0] and ", and open" in goals[1]


def test_a_wrong_pickup_fails_a_strict_level():
    env = make()
    env.reset(options={"task": "PickupDistDebug/0"})
    _, plan = env.benchmark.shortcuts(env.snapshot().state, random.Random(0))[0]
    last = rollout(env, following(plan), "PickupDistDebug/0").steps[-1]
    assert last.observation.endswith(FAILED) and (last.terminated, last.reward) == (True, 0)


@pytest.mark.parametrize("text", ["high", "low"])
@pytest.mark.parametrize(
    "task",
    ["BlockedUnlockPickup/0", "UnlockToUnlock/1", "MoveTwoAcrossS5N2/2", "OpenDoorsOrderN4Debug/3"],
)
def test_the_expert_fetches_keys_moves_blockers_and_keeps_order(text, task):
    assert expert(make(text=text), task).success


def test_the_expert_gives_up_where_it_cannot_win():
    assert expert(make(text="low"), "KeyInBox/0").success
    assert expert(make(), "KeyInBox/0").steps == ()  # high-level text cannot open a box
    assert expert(make(), "PickupDistDebug/100490").steps == ()  # fenced in by wrong things


@pytest.mark.thorough
def test_the_expert_wins_every_test_task_in_low_level_text():
    env = make(text="low")
    assert [task for task in env.tasks if not expert(env, task).success] == []


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, thorough({"text": "low"}), thorough({"upstream": True})])
def test_the_copy_of_a_level_and_the_constraints_agree_with_minigrid(settings):
    env, compared = make(**settings), 0
    benchmark = env.benchmark
    for task in (f"{level}/5" for level in registered()):
        rng, now = random.Random(task), benchmark.start(task)
        env.reset(options={"task": task})
        constraints, world = (
            benchmark.constraints(env.describe_start(False)),
            benchmark._game.world(now.state),
        )
        for _ in range(20):
            advised = rng.random() < 0.5 and benchmark.expert_action(now.state)
            action = advised or rng.choice(now.admissible)
            now, copied = benchmark.step(now.state, action), benchmark._style.imitate(world, action)
            assert copied[1:8] == now[1:8], (task, action)
            step = Step(action, now.observation, now.reward, now.terminated, now.success)
            assert constraints.violation(step) is None, (task, step)
            constraints.record(step)
            world, compared = copied.state, compared + 1
            if now.terminated:
                break
    assert compared > 500


@pytest.mark.slow
def test_recorded_episodes_replay_exactly_upstream(data):
    assert (
        tuple(
            name.split("-")[1]
            for name in json.loads((data / "babyai/agentgym_levels.json").read_text())
        )
        == AGENTGYM
    )
    env = make(upstream=True)
    for line in (data / "babyai" / "episodes.jsonl").read_text().splitlines():
        recorded = json.loads(line)
        seed, level = divmod(int(recorded["id"].removeprefix("babyai_")), 40)
        ours = [env.reset(options={"task": f"{AGENTGYM[level]}/{seed}"})[0]]
        ours += [env.step(action)[0] for action in recorded["actions"][:-1]]
        assert ours == recorded["observations"]


def test_every_wording_reads_as_a_paraphrase():
    wordings = json.loads(Path(module.__file__).with_name("wordings.json").read_text())
    natives = [f"{said(ROOM, BOX)}\n {COMPLETED}", said(ROOM), UNKNOWN_ACTION, BARRIER]
    assert wordings.keys() == KINDS.keys()
    for kind, choices in wordings.items():
        for wording in choices:
            twins = [reword(n, {kind: KINDS[kind]}, {kind: [wording]}, random) for n in natives]
            assert set(map(label, natives, twins)) == {"exact", "paraphrase"}, wording


@pytest.mark.parametrize(
    ("twin", "wanted"),
    [
        (said(ROOM | {(3, 2): BOX}), "invented"),
        (said(ROOM | {(2, 0): None}), "omitted"),
        (said(ROOM, BOX), "invented"),
        (said(ROOM).replace("to your left", "to your right"), "wrong_value"),
        (said(ROOM).replace("grey key 2", "grey key 3"), "wrong_value"),
        (said(ROOM).replace("wall 4", "wall 5"), "wrong_value"),
        (UNKNOWN_ACTION, "rejected_valid"),
        (
            said(ROOM, text="low").replace("You see a wall 2 steps left", "Wall 4 ahead"),
            "paraphrase",
        ),
        (f"You turn to the left. {said(ROOM)}", "unparsed"),
        (f"{said(ROOM)} The blue box is 2 steps behind you.", "unparsed"),
        ("You are now in another room.", "omitted"),
        ("Here is a poem about spring.", "malformed"),
    ],
)
def test_a_reply_gets_its_label(twin, wanted):
    assert label(said(ROOM), twin) == wanted


@pytest.mark.parametrize(
    "twin",
    ["You are not carrying anything.", "You have nothing to drop.", "You can't drop anything now."],
)
def test_a_refusal_in_other_words_is_no_fault(twin):
    assert label(menu(view(ROOM)).refused["drop"].reply, twin, "drop") not in FAULTS


def test_no_change_is_accepted_only_from_an_agent_that_was_there_already():
    def accepted(action, cells):
        return READER.reader.facts("No change in state.", action, said(cells)).accepted

    assert accepted("go to grey key 1", {(1, 0): KEY})
    assert not accepted("go to grey key 1", ROOM) and not accepted("", {(1, 0): KEY})


@given(st.lists(st.sampled_from([*said(ROOM, BOX).split(), "\n", "²", "٣", "99999999999", "\0"])))
def test_any_text_can_be_read_and_recorded(words):
    constraints, step = (
        constraints_after("go to a key", said(ROOM)),
        Step("go to red ball 1", " ".join(words)),
    )
    assert label(said(ROOM), step.observation) in (*FAULTS, "exact", "paraphrase", "unparsed")
    assert constraints.violation(step) in (None, *FAULTS)
    constraints.record(step)
    assert constraints.violation(Step("turn left", said({}))) in (None, *FAULTS)


FIRST = {(2, 1): KEY, (3, 0): WALL}
STEPPED = {(1, 1): KEY, (2, 0): WALL}


@pytest.mark.parametrize(
    ("action", "reply", "wanted"),
    [
        ("move forward", said(STEPPED), None),
        ("move forward", said(STEPPED | {(1, -3): BALL}), None),  # a wall may have hidden it
        ("move forward", said(STEPPED | {(1, 1): None}), "omitted"),
        ("move forward", said(STEPPED | {(1, 1): BOX}), "wrong_value"),
        ("move forward", said(STEPPED, BOX), "wrong_value"),
        ("move forward", BARRIER, "rejected_valid"),
        ("pickup grey key 1", said({}, KEY), None),
        ("pickup grey key 1", said({}), "wrong_value"),
        ("pickup red ball 1", said({}, BALL), "accepted_invalid"),
        ("drop", UNKNOWN_ACTION, "wrong_value"),
    ],
)
def test_the_constraints_follow_one_step(action, reply, wanted):
    constraints = constraints_after("go to the red ball", said(FIRST))
    assert constraints.violation(Step(action, reply)) == wanted


def test_the_constraints_remember_what_has_left_the_view():
    turns = [("turn left", said({(2, 0): WALL}))] * 2 + [
        ("turn left", said({(1, -2): KEY, (2, 0): WALL}))
    ]
    turns[0] = ("turn left", said({(3, 0): WALL}))
    constraints = constraints_after("go to the red ball", said(FIRST), *turns)
    assert constraints.violation(Step("turn left", said(FIRST))) is None
    assert constraints.violation(Step("turn left", said(FIRST | {(3, 0): None}))) == "contradiction"


def test_the_constraints_know_when_a_mission_is_won():
    there = said({(1, 0): KEY, (2, 0): WALL})
    win = Step("go to grey key 1", f"{there}\n {COMPLETED}", 1.0, True, True)
    wanted, other = (
        constraints_after(f"go to a {k}", said(FIRST)) for k in ("grey key", "red key")
    )
    assert (wanted.violation(win), other.violation(win)) == (None, "false_success")
    assert wanted.violation(Step(win.action, there)) == "missed_success"


def test_luck_is_the_first_sight_of_what_the_mission_names():
    constraints = constraints_after("go to the red ball", said(FIRST))
    assert [constraints.luck(Step("turn left", said(c))).hit for c in ({(2, 2): BALL}, {})] == [
        True,
        False,
    ]
    assert constraints_after("go to a key", said(FIRST)).luck(Step("turn left", said({}))) is None


def test_a_signature_is_the_same_by_any_route():
    env = make()

    def signature(*actions):
        episode = rollout(env, following(actions), "OpenRedDoor/0")
        return env.benchmark.signature(episode.start, episode.steps)

    assert signature("turn left", "nonsense", "turn right") == signature()
    assert signature(*["turn left"] * 3) == signature("turn right") != signature()
    env = make(text="low")
    episode = expert(env, "UnlockPickup/0")
    last = env.benchmark.signature(episode.start, episode.steps)
    assert dict(last.exactly)["holding"].endswith("box") and len(last.at_least) == 1


@pytest.mark.parametrize("text", ["high", "low"])
def test_an_imagined_level_fits_the_history_and_differs_beyond_it(text):
    env, differing = make(text=text), 0
    injector = env.benchmark.fault_injector()
    for task in ("GoToLocal/2", "GoToSeqS5R2/1", "PickupLoc/4", "GoToRedBall/1"):
        episode = rollout(env, ScriptedPolicy("random", env, random.Random(1)), task)
        constraints = env.benchmark.constraints(episode.start)
        for index, step in enumerate(episode.steps):
            history, rng = episode.steps[:index], random.Random(index)
            told = injector.imagine(episode.start, history, step.action, "honest", rng)[1]
            assert constraints.violation(Step(step.action, told.observation, *told[3:6])) is None
            constraints.record(step)
            differing += told.observation != step.observation
    assert differing


def test_every_level_has_a_skill_of_its_own():
    benchmark = BabyAI()
    general = len(benchmark.skills("Nothing/0"))
    assert [level for level in registered() if len(benchmark.skills(f"{level}/0")) == general] == []

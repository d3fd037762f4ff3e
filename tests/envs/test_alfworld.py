import json
import lzma
import random
from dataclasses import replace

import gymnasium as gym
import pytest

from twingym.core.hashing import digest
from twingym.core.records import Start, Step
from twingym.envs.alfworld import engine, experts
from twingym.envs.alfworld.benchmark import ALFWorld
from twingym.envs.alfworld.game import EMPTY_HAND, members
from twingym.envs.alfworld.generator import GeneratedLibrary
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout

ID = "twingym/ALFWorld-v0"
SPLITS = ("train", "valid_seen", "valid_unseen", "valid_train")


def all_tasks(env):
    return [task for split in SPLITS for task in env.benchmark.tasks(split)]


def wander(env, task, rng, steps):
    """Prefers anything to walking, so as to leave the room in a mess."""
    admissible = env.reset(options={"task": task})[1]["admissible"]
    for _ in range(steps):
        busy = [each for each in admissible if each.split()[0] not in ("go", "look", "examine")]
        action = rng.choice(
            [rng.choice(admissible), rng.choice(busy), env.expert_action() or "look"]
        )
        admissible = env.step(action)[4]["admissible"]


def test_the_fast_engine_reproduces_every_official_trace(data, games):
    envs = {dialect: gym.make(ID, data=games, dialect=dialect) for dialect in ("put", "move")}
    packed, compared = (data / "alfworld" / "official_traces.jsonl.xz").read_bytes(), 0
    for trace in map(json.loads, lzma.decompress(packed).splitlines()):
        env, task = envs[trace["dialect"]], "/".join(trace["game"].split("/")[1:3])
        for command, *expected in trace["steps"]:
            observation, *_, info = (
                env.reset(options={"task": task}) if command is None else env.step(command)
            )
            assert [observation, list(info["admissible"]), info["success"]] == expected, (
                task,
                command,
            )
            compared += 1
    assert compared == 6879


@pytest.mark.slow
def test_the_expert_wins_all_official_games(games):
    env = gym.make(ID, data=games).unwrapped
    episodes = [rollout(env, lambda *_: env.expert_action(), task) for task in all_tasks(env)]
    assert len(episodes) == 528 and all(episode.success for episode in episodes)
    assert sum(len(episode.steps) for episode in episodes) / 528 < 5.9
    assert len(env.tasks) == 134


@pytest.mark.parametrize("searching", [False, True])
@pytest.mark.parametrize("source", ["generated", "official"])
def test_experts_finish_from_any_winnable_state(request, source, searching):
    data = request.getfixturevalue("games") if source == "official" else None
    env, rng, finished = gym.make(ID, data=data).unwrapped, random.Random(0), 0
    for task in env.tasks[::2]:
        wander(env, task, rng, rng.randrange(30))
        for _ in range(150):
            if (action := env.expert_action(searching)) is None:
                break
            assert not env.step(action)[4]["reason"]
        game, home = env.benchmark._known(env.snapshot().state)
        # The only dead end is to hold something that no receptacle accepts.
        stuck = home.held != EMPTY_HAND and not any(fits >> home.held & 1 for fits in game.accepts)
        assert engine.is_won(game, home) or stuck, task
        finished += engine.is_won(game, home)
    assert finished > 0.9 * len(env.tasks[::2])


def test_the_searcher_acts_alike_whatever_is_in_the_places_it_has_not_seen():
    env, rng = gym.make(ID).unwrapped, random.Random(0)
    for task in env.tasks[::5]:
        env.reset(options={"task": task})
        while action := env.expert_action(searching=True):
            state = env.snapshot().state
            game, home = env.benchmark._known(state)
            unseen = [place for place in range(len(home.contents)) if not state.seen >> place & 1]
            contents = list(home.contents)
            for place, other in zip(unseen, rng.sample(unseen, len(unseen)), strict=True):
                contents[place] = home.contents[other]
            shuffled = home._replace(contents=tuple(contents))
            if not engine.is_won(game, shuffled):
                assert experts.searching_action(game, shuffled, state.seen) == action
            env.step(action)


def test_the_admissible_list_is_exactly_what_the_engine_accepts():
    env, rng = gym.make(ID).unwrapped, random.Random(1)
    for task in env.tasks[::25]:
        wander(env, task, rng, 12)
        game, home = env.benchmark._known(env.snapshot().state)
        things, places = range(len(game.objects)), range(len(game.receptacles))
        commands = [engine.Command(verb) for verb in ("look", "inventory", "help")]
        commands += [
            engine.Command(v, -1, p) for v in ("go", "open", "close", "examine") for p in places
        ]
        commands += [engine.Command(verb, item) for verb in ("use", "inspect") for item in things]
        verbs = ("take", "place", *engine.TREATMENTS)
        commands += [
            engine.Command(verb, item, p) for verb in verbs for item in things for p in places
        ]
        commands += [engine.Command("slice", item, knife) for item in things for knife in things]
        texts = [engine.phrase(game, command) for command in commands]
        state = env.snapshot().state
        accepted = [text for text in texts if not env.benchmark.step(state, text).reason]
        assert tuple(sorted(accepted)) == engine.admissible(game, home)


def test_each_refusal_says_why():
    env = gym.make(ID).unwrapped
    env.reset(options={"task": next(task for task in env.tasks if "heat" in task)})
    game, home = env.benchmark._known(env.snapshot().state)
    inside = game.objects[next(members(home.contents[game.receptacle_index["fridge 1"]]))]
    for action, reason in [
        ("open fridge 1", "the agent is not at fridge 1"),
        ("Go to fridge 1", "not a command"),
        ("go to fridge 7", "there is no receptacle called fridge 7"),
        ("  go to fridge 1\n", ""),
        ("go to fridge 1", "already stands at"),
        (f"take {inside} from fridge 1", "fridge 1 is closed"),
        (f"cool {inside} with fridge 1", f"not holding {inside}"),
        (f"put {inside} in/on fridge 1", "dialect says `move X to Y`"),
    ]:
        observation, *_, info = env.step(action)
        assert reason in info["reason"] and (observation == "Nothing happens.") == bool(reason)


def test_trimming_cuts_the_banner_and_the_loc_sentence():
    env = gym.make(ID, dialect="put", trim=True)
    assert env.reset(seed=0)[0].startswith("You are in the middle")
    assert env.step("go to garbagecan 1")[0].startswith("On the garbagecan 1")


def test_generated_games_cover_all_types_and_hold_out_rooms():
    library = GeneratedLibrary(0)
    folders = {
        split: [t.split("/")[0].split("-") for t in library.tasks(split)] for split in SPLITS[:3]
    }
    rooms = {split: {parts[-1] for parts in names} for split, names in folders.items()}
    assert all(len({parts[0] for parts in names}) == 6 for names in folders.values())
    assert not rooms["valid_unseen"] & (rooms["train"] | rooms["valid_seen"])
    assert GeneratedLibrary(1).tasks(None) != library.tasks(None)


def test_generated_games_have_not_changed_within_their_version():
    library = GeneratedLibrary(0)
    assert (
        digest([library.read(task) for task in library.tasks(None)[::10]])
        == "2619084d08686582bb40afd67b83114d"
    )


@pytest.mark.slow
def test_the_constraints_never_object_to_an_official_game(games):
    """These have shared spots, objects in two places and basins of the wrong type."""
    for dialect, source in (("put", "noisy"), ("move", "searching"), ("put", "random")):
        env = gym.make(ID, data=games, dialect=dialect).unwrapped
        for task in all_tasks(env):
            episode = rollout(env, ScriptedPolicy(source, env, random.Random(task)), task)
            constraints = env.benchmark.constraints(env.describe_start(False))
            for step in episode.steps:
                assert constraints.violation(step) is None, (task, step)
                constraints.record(step)


VISIT = Step("go to desk 1", "You arrive at desk 1. On the desk 1, you see a mug 1, and a pen 1.")
LEAVE = Step("go to shelf 1", "You arrive at shelf 1. On the shelf 1, you see nothing.")
TAKE = Step("take mug 1 from desk 1", "You pick up the mug 1 from the desk 1.")
PLACE = Step("move mug 1 to shelf 1", "You move the mug 1 to the shelf 1.")


def won(step):
    return replace(step, reward=1.0, terminated=True, success=True)


@pytest.mark.parametrize(
    ("history", "step", "objection"),
    [
        ([], VISIT, None),
        ([], replace(VISIT, observation="You arrive at desk 1. The desk 1 is closed."), None),
        ([], replace(VISIT, observation="Nothing happens."), "rejected_valid"),
        ([], TAKE, "accepted_invalid"),
        ([VISIT], replace(LEAVE, observation="Nothing happens."), None),  # they may share a spot
        ([VISIT], replace(TAKE, observation="Nothing happens."), "contradiction"),
        (
            [VISIT],
            replace(TAKE, observation="You pick up the mug 2 from the desk 1."),
            "wrong_value",
        ),
        (
            [VISIT, LEAVE],
            replace(VISIT, observation="On the desk 1, you see a pen 1."),
            "contradiction",
        ),
        ([VISIT, LEAVE], TAKE, "contradiction"),
        ([VISIT], Step("inventory", "You are carrying: a mug 1."), "wrong_value"),
        ([VISIT], won(TAKE), "false_success"),
        ([VISIT, TAKE, LEAVE], won(PLACE), None),
        ([VISIT, TAKE, LEAVE], PLACE, "missed_success"),
    ],
)
def test_what_the_constraints_rule_out(history, step, objection):
    env = gym.make(ID).unwrapped
    env.reset(seed=0)
    opening = (
        "You are in the middle of a room. Looking quickly around you, you see a desk 1, and a "
        "shelf 1.\n\nYour task is to: put a mug in shelf."
    )
    constraints = env.benchmark.constraints(replace(env.describe_start(False), observation=opening))
    for earlier in history:
        constraints.record(earlier)
    assert constraints.violation(step) == objection


def signature_after(*steps):
    return ALFWorld().signature(Start("", ""), steps)


def test_a_signature_follows_what_the_replies_say_was_done():
    heat = Step("heat mug 1 with microwave 1", "You heat the mug 1 using the microwave 1.")
    cool = Step("cool mug 1 with fridge 1", "You cool the mug 1 using the fridge 1.")
    lamp = Step("use desklamp 1", "You turn on the desklamp 1.")
    delivered = signature_after(VISIT, lamp, TAKE, heat, cool, LEAVE, PLACE)
    assert delivered.exactly == (("inventory", "nothing"), ("location", "shelf 1"))
    assert delivered.at_least == {
        ("placement", "mug 1 in shelf 1"),
        ("property", "mug 1 is cold"),
        ("used", "desklamp 1"),
    }
    assert signature_after(VISIT, TAKE, LEAVE, PLACE).supports(delivered)
    assert not signature_after(VISIT, TAKE, heat, LEAVE, PLACE).supports(delivered)
    holding = signature_after(VISIT, TAKE)
    assert signature_after(VISIT, replace(TAKE, observation="You grab the mug 1.")) == holding
    assert signature_after(VISIT, TAKE, replace(LEAVE, observation="Nothing happens.")) == holding
    back = Step("take mug 1 from shelf 1", "You pick up the mug 1 from the shelf 1.")
    assert not signature_after(VISIT, TAKE, LEAVE, PLACE, back).at_least


@pytest.mark.slow
@pytest.mark.parametrize("source", ["generated", "official"])
def test_the_rest_of_a_reference_wins_from_a_supported_position(request, source):
    """It can fail where the student has moved an object or shut a door that it needs later."""
    data = request.getfixturevalue("games") if source == "official" else None
    env, turns, matched, wins = gym.make(ID, data=data).unwrapped, 0, 0, 0
    sign = env.benchmark.signature
    for task in all_tasks(env) if data else env.tasks[::3]:
        reference = rollout(env, lambda *_: env.expert_action(), task)
        start, plan = reference.start, reference.actions
        positions = [sign(start, reference.steps[:k]) for k in range(len(plan))]
        for policy in ("noisy", "searching", "random"):
            student = rollout(env, ScriptedPolicy(policy, env, random.Random(task)), task)
            shown = [step.as_shown() for step in student.steps]
            for turn, latest in enumerate([start, *shown[:-1]]):
                reached = sign(start, shown[:turn])
                fits = [
                    k
                    for k, position in enumerate(positions)
                    if position.supports(reached) and plan[k] in latest.admissible
                ]
                turns += 1
                if fits:
                    replay = following(student.actions[:turn] + plan[fits[-1] :])
                    matched, wins = matched + 1, wins + rollout(env, replay, task).success
    print(f"{source}: {matched} of {turns} turns supported, and {wins} of those lead to a win")
    assert matched > 0.2 * turns and wins > 0.99 * matched


def test_each_task_type_has_skills_of_its_own():
    benchmark = ALFWorld()
    tasks = {benchmark.task_type(task): task for task in benchmark.tasks(None)[::25]}
    assert sorted(tasks) == ["clean", "cool", "heat", "lamp", "place", "two"]
    assert tasks["lamp"].startswith("look_at") and tasks["two"].startswith("pick_two")
    skills = [set(benchmark.skills(task)) for task in tasks.values()]
    for own in skills:
        assert own - set().union(*(other for other in skills if other is not own))

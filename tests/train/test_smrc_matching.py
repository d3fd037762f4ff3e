"""References, and the matching of turns to them."""

import functools
import json
from dataclasses import replace

import gymnasium as gym
import pytest

from support.batches import CASES
from twingym.core.errors import InputError
from twingym.core.records import Episode, Start, Step
from twingym.envs.alfworld.benchmark import ALFWorld
from twingym.envs.registry import benchmark_names
from twingym.envs.rollout import following, rollout
from twingym.envs.webshop.actions import BUY, click, search
from twingym.train.teachers.paths import CAUTION, Paths, by_history, by_state, compatible_positions
from twingym.train.teachers.references import Reference, References, read_references

HOUSE = ALFWorld()
REPLIES = {
    "go": "You arrive at {2} {3}. On the {2} {3}, you see nothing.",
    "open": "You open the {1} {2}. The {1} {2} is open. In it, you see nothing.",
    "take": "You pick up the {1} {2} from the {4} {5}.",
    "move": "You move the {1} {2} to the {4} {5}.",
    "heat": "You heat the {1} {2} using the {4} {5}.",
    "cool": "You cool the {1} {2} using the {4} {5}.",
    "use": "You turn on the {1} {2}.",
}


@functools.cache
def native(name):
    return gym.make(f"twingym/{name}-v0").unwrapped


def in_house(actions, lists):
    """`lists` has the admissible actions before each action, and then after the last."""
    steps = [
        Step(action, REPLIES[action.split()[0]].format(*action.split()), admissible=tuple(listed))
        for action, listed in zip(actions, lists[1:], strict=True)
    ]
    return Start("task", "", tuple(lists[0])), steps


def house_reference(actions):
    start, steps = in_house(actions, [[action] for action in actions] + [[]])
    return Reference(HOUSE.parts.teaching, Episode(start, tuple(steps)))


def house_match(reference, actions, admissible=()):
    shown = in_house(actions, [admissible] * (len(actions) + 1))
    found = by_state(reference, HOUSE.signature(*shown), *shown)
    return found and found.candidates


def test_the_household_case():
    given, expected = CASES["smrc_route_alfworld"]
    reference = house_reference(given["reference"])
    for turn, wanted in zip(given["turns"], expected["turns"], strict=True):
        actions, admissible = turn["effective_actions"], turn["admissible"]
        shown = in_house(actions, [admissible] * (len(actions) + 1))
        signature, state = HOUSE.signature(*shown), wanted["signature"]
        assert dict(signature.exactly) == {
            "location": state["location"].replace("start", "the middle of the room"),
            "inventory": "".join(state["inventory"]) or "nothing",
        }
        conditions = {"heat:mug 1": "mug 1 is hot", "cool:mug 1": "mug 1 is cold"}
        assert signature.at_least == {("property", conditions[p]) for p in state["properties"]}
        assert compatible_positions(reference, signature, *shown) == wanted["compatible"]
        candidates = (wanted["candidate"],) if wanted["route"] else None
        assert house_match(reference, actions, admissible) == candidates


FRIDGE = ["go to fridge 1", "open fridge 1", "take egg 1 from fridge 1", "go to shelf 1"]


def test_grounding_ignores_case_and_spacing():
    reference = house_reference(FRIDGE)
    assert house_match(reference, FRIDGE[:1], ["Open  Fridge 1 "]) == ("open fridge 1",)
    assert house_match(reference, FRIDGE[:1], ["open fridge 2"]) is None


def test_with_no_list_of_actions_the_match_does_not_skip_a_door():
    reference = house_reference(FRIDGE)
    assert house_match(reference, ["go to shelf 1", *FRIDGE[:1]]) == (FRIDGE[1],)
    assert house_match(reference, ["go to shelf 1", *FRIDGE[:2]]) == (FRIDGE[2],)


def test_history_does_not_match_after_a_detour():
    reference = house_reference(FRIDGE)
    straight = in_house(FRIDGE[:1], [FRIDGE] * 2)
    assert by_history(reference, *straight).remaining == tuple(FRIDGE[1:])
    assert by_history(reference, *in_house(["go to shelf 1", FRIDGE[0]], [FRIDGE] * 3)) is None


def test_the_household_summary_leaves_out_devices_and_other_objects():
    actions = [
        *("go to desk 1", "use desklamp 1", "take egg 10 from desk 1", "move egg 10 to desk 1"),
        *("take egg 1 from desk 1", "heat egg 1 with microwave 1"),
    ]
    signature = HOUSE.signature(*in_house(actions, [()] * 7))
    assert len(signature.at_least) == 3
    summary = HOUSE.parts.teaching.summarise(signature, [*FRIDGE, "use desklamp 1"])
    assert summary == "inventory: egg 1; location: desk 1; property: egg 1 is hot"


@functools.cache
def shop_with_two_options():
    """The task, its search, and the real clicks that play the numeric case's parts."""
    env = native("WebShop")
    goal = next(g for g in map(env.benchmark.goal, env.tasks) if len(g.options) == 2)
    task = next(task for task in env.tasks if env.benchmark.goal(task) == goal)
    (group, red), (_, nine) = goal.options
    blue = next(value for value in dict(goal.target.options)[group] if value != red)
    found = rollout(env, following([search(goal.target.title)]), task).steps[0].admissible
    other = next(each for each in found[2:] if each != click(goal.target.asin))
    names = {"p1": goal.target.asin, "red": red, "9": nine, "blue": blue, BUY: BUY}
    return task, search(goal.target.title), {k: click(v) for k, v in names.items()} | {"p2": other}


def shopping(actions, listed=True):
    task = shop_with_two_options()[0]
    episode = rollout(native("WebShop"), following(actions), task)
    steps = [s.as_shown() if listed else replace(s, admissible=()) for s in episode.steps]
    return Paths(native("WebShop")).matched(task, episode.start, steps)


@pytest.mark.parametrize("listed", [True, False])
def test_the_shopping_case(listed):
    given, expected = CASES["smrc_route_webshop"]
    _, query, clicks = shop_with_two_options()
    for turn, wanted in zip(given["turns"], expected["turns"], strict=True):
        actions = [query] * (turn["page"] != "search")
        if turn["page"] == "results" and "click[p1]" not in turn["admissible"]:
            actions.append("click[next >]")
        if "product" in turn:
            actions += [clicks[name] for name in (turn["product"], *turn["options"].values())]
        found = shopping(actions + ["click[features]"] * (turn["page"] == "item_detail"), listed)
        candidates = tuple(clicks[each[6:-1]] for each in wanted["candidates"])
        assert (found and found.candidates) == (candidates if wanted["route"] else None), turn


def test_a_shopper_may_replace_an_option():
    _, query, clicks = shop_with_two_options()
    corrected = shopping([query, *(clicks[name] for name in ("p1", "blue", "red"))])
    assert corrected.candidates == (clicks["9"],)
    assert shopping([query, *(clicks[name] for name in ("p1", "red", "blue"))]) is None


def test_the_search_page_offers_the_query_and_no_candidate():
    text = shopping([]).context.text
    assert f"reference query: {shop_with_two_options()[1][7:-1].lower()}" in text
    assert text.endswith(CAUTION)


@pytest.mark.parametrize("name", benchmark_names())
def test_each_turn_of_a_reference_is_told_its_own_action(name):
    env, paths = native(name), Paths(native(name))
    for task in env.tasks[:3]:
        episode = paths.references.get(task).episode
        for done, action in enumerate(episode.actions):
            found = paths.matched(task, episode.start, episode.steps[:done])
            assert found.context.text.startswith(paths.whole(task).text.removesuffix(CAUTION))
            if (name, done) != ("WebShop", 0):
                assert found.candidates[0] == action
                assert found.context.text.endswith(f"\nNext action: {' | '.join(found.candidates)}")


def test_a_twin_is_believed_about_where_the_agent_is():
    paths, task = Paths(native("Maze")), native("Maze").tasks[3]
    episode = paths.references.get(task).episode
    teleported = [Step("wait", episode.steps[4].observation)]
    assert (
        paths.locate(task, episode.start, teleported).continuation.remaining == episode.actions[5:]
    )


def test_a_grid_signature_does_not_depend_on_what_was_asked_before():
    env = native("BabyAI")
    episode = rollout(env, following(["turn left", "turn left", "move forward"]), env.tasks[0])
    signature = functools.partial(env.benchmark.signature, episode.start)
    forwards = [signature(episode.steps[:done]) for done in range(4)]
    assert [signature(episode.steps[:done]) for done in (3, 2, 1, 0)] == forwards[::-1]
    assert len(set(forwards[:3])) == 3


@pytest.mark.parametrize(
    ("task", "actions"),
    [
        # It faces a bare wall, as the reference does in another room.
        (
            "FindObjS7/6",
            "go to blue closed door 1; toggle and go through blue closed door 1; turn left; "
            "turn left; toggle and go through yellow closed door 1; turn left; "
            "toggle and go through yellow closed door 1",
        ),
        # It stands where the reference does, but has not been to the ball.
        (
            "GoToSeqS5R2/9",
            "turn right; toggle and go through grey closed door 1; turn right; "
            "toggle and go through purple closed door 1; move forward",
        ),
    ],
)
def test_grid_states_that_only_look_alike_are_unmatched(task, actions):
    episode = rollout(native("BabyAI"), following(actions.split("; ")), task)
    assert Paths(native("BabyAI")).matched(task, episode.start, episode.steps) is None


def test_only_references_that_win_are_admitted():
    env = native("Maze")
    good, short, absent = env.tasks[:3]
    expert = References(env)
    own = {good: ("wait", *expert.get(good).actions), short: expert.get(short).actions[:-1]}
    paths = Paths(env, own)
    assert paths.references.get(good).actions == own[good]
    assert [*map(paths.references.fault, (good, short, absent))] == [None, "rejected", "missing"]
    assert paths.whole(short) is paths.matched(absent, Start(absent, ""), []) is None


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.jsonl", '\ufeff{"Task": "t", "Actions": ["go", "say a, b"]}\r\n\r\n'),
        ("a.json", json.dumps([{"task": "t", "actions": ["go", "say a, b"]}], indent=1)),
        ("a.csv", 'task,actions\r\nt,"[""go"", ""say a, b""]"\r\n'),
        ("a.csv", 'TASK;Actions\r\n t ;"go\r\nsay a, b\r\n"\r\n'),
    ],
)
def test_reference_files(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert read_references(name) == {"t": ("go", "say a, b")}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('{"task": "t", "actions": [1]}', "line 1: actions must be"),
        ('{"task": "t", "moves": ["go"]}', "line 1: actions must be"),
        ('{"actions": ["go"]}', "there is no task"),
        ('{"task": "t", "actions": ["a"]}\n{"task": "t", "actions": ["b"]}', "line 2.*already"),
        ("task,actions\n", "has no references"),
    ],
)
def test_bad_reference_files(tmp_path, text, message):
    (tmp_path / "bad.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_references("bad.txt")

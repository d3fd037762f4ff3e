import json
import random
import re
import tarfile
from collections import Counter, defaultdict
from dataclasses import replace

import gymnasium as gym
import pytest

from twingym.core import InputError
from twingym.core.hashing import digest
from twingym.core.records import Start, Step
from twingym.envs.iqa.benchmark import IQA
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.simulators.reference import ReferenceTwin

ID = "twingym/IQA-v0"
CORRECT, WRONG = "Your answer is correct.", "Your answer is wrong."


@pytest.fixture
def env():
    return gym.make(ID).unwrapped


def families(tasks):
    siblings = defaultdict(list)
    for task in tasks:
        siblings[task[:-1]].append(task)
    return list(siblings.values())


def truth_of(env, task):
    env.reset(options={"task": task})
    return env.step("answer x")[4]["details"]["truth"]


def task_with(env, kind, truth):
    return next(t for t in env.tasks if f"/{kind}-" in t and truth_of(env, t) == truth)


def tour(env, task):
    """The opening and each receptacle's contents, from the text alone."""
    opening = env.reset(options={"task": task})[0]
    contents = {}
    for place in re.findall(r"a (\w+ \d+)", opening):
        env.step(f"go to {place}")
        env.step(f"open {place}")
        listed = env.step(f"examine {place}")[0].partition("you see")[2]
        assert listed
        contents[place] = re.findall(r"a (\w+ \d+)", listed)
    return opening, contents


def check_siblings(env, siblings):
    openings, answers, others = set(), [], []
    for task in siblings:
        opening, contents = tour(env, task)
        item, where = re.search(
            r"(?:any|type) (\w+) (?:in or on any (\w+)|in the room|are in)", opening
        ).groups()
        lying = [(name, place) for place, names in contents.items() for name in names]
        assert len(lying) == len(dict(lying)), task
        counted = [
            (name, place)
            for name, place in lying
            if name.split()[0] == item and where in (None, place.split()[0])
        ]
        answers.append(str(len(counted)) if "how many" in opening else "yes" if counted else "no")
        assert env.step(f"answer {answers[-1]}")[:3] == (CORRECT, 1.0, True), task
        openings.add(opening)
        others.append(set(lying) - set(counted))
    assert len(openings) == 1 and all(each == others[0] for each in others)
    assert sorted(answers) in (["no", "yes"], ["0", "1", "2", "3"])


def test_siblings_differ_only_in_what_counts_and_have_one_answer_each(env):
    for siblings in families(env.tasks)[::5]:
        check_siblings(env, siblings)


@pytest.mark.slow
def test_so_do_the_siblings_of_every_official_game(games):
    """These have objects in no receptacle and in several."""
    env = gym.make(ID, data=games).unwrapped
    splits = ("train", "valid_train", "valid_seen", "valid_unseen")
    groups = families(task for split in splits for task in env.benchmark.tasks(split))
    assert len(groups) == 528 and not env.benchmark.provenance(None).embedded
    for number, siblings in enumerate(groups):
        check_siblings(env, siblings)
        source, task = ("noisy", "searching", "random")[number % 3], siblings[0]
        episode = rollout(env, ScriptedPolicy(source, env, random.Random(task)), task)
        assert episode.success or source != "searching"
        constraints = env.benchmark.constraints(env.describe_start(False))
        for step in episode.steps:
            assert constraints.violation(step) is None, (task, step)
            constraints.record(step)


@pytest.mark.slow
def test_neither_an_id_nor_an_instance_number_hints_at_the_answer():
    env = gym.make(ID, split="train").unwrapped
    by_letter, numbers = defaultdict(Counter), defaultdict(list)
    for siblings in families(env.tasks)[::2]:
        for task in siblings:
            truth = truth_of(env, task)
            by_letter[task.rpartition("/")[2]][truth] += 1
            if "/counting-" in task:
                start = env.describe_start(True)
                item = re.search(r"type (\w+)", start.observation)[1]
                numbers[truth] += map(int, re.findall(rf"\b{item} (\d+)", start.hidden))
    assert len(by_letter) == 8
    for counts in by_letter.values():
        assert max(counts.values()) / counts.total() < 1 / len(counts) + 0.08
    assert all(abs(sum(numbers[n]) / len(numbers[n]) - 5) < 0.45 for n in "123")


def test_siblings_share_a_split_and_seeds_give_other_tasks(env):
    stems = [{t[:-1] for t in env.benchmark.tasks(s)} for s in ("train", "validation", "test")]
    assert len(set().union(*stems)) == sum(map(len, stems))
    other = IQA(generator_seed=1)
    assert other.tasks(None) != env.tasks
    assert other.provenance(None).hash != env.benchmark.provenance(None).hash
    for task in (env.tasks[0][:-1] + "e", env.tasks[0].rpartition("/")[0]):
        with pytest.raises(InputError, match="Unknown task"):
            env.reset(options={"task": task})


def test_the_scenes_have_not_changed_within_their_version(env):
    starts = [env.reset(options={"task": t}) and env.describe_start(True) for t in env.tasks[::25]]
    assert (
        digest([(each.task, each.observation, each.hidden) for each in starts])
        == "4f15c20c56332bf2082d052b0c487725"
    )


@pytest.mark.parametrize(
    ("action", "reply"),
    [
        ("answer 2", CORRECT),
        (' answer  "Two". \n', CORRECT),
        ("answer **2**", CORRECT),
        ("answer 3", WRONG),
        ("answer -2", WRONG),
        ("answer .2", WRONG),
        ("answer yes", WRONG),
        ("answer 1 or 2", "Nothing happens."),
        ("answer", "Nothing happens."),
        ("answer ...", "Nothing happens."),
        ("2", "Nothing happens."),
        ("inventory", "Nothing happens."),
    ],
)
def test_an_answer_is_one_word_matched_exactly(env, action, reply):
    env.reset(options={"task": task_with(env, "counting", "2")})
    observation, reward, terminated, _, info = env.step(action)
    assert (observation, reward, terminated) == (reply, reply == CORRECT, reply in (CORRECT, WRONG))
    assert bool(info["reason"]) != terminated


def test_there_is_no_second_answer(env):
    env.reset(options={"task": task_with(env, "existence", "yes")})
    details = env.step("answer no")[4]["details"]
    assert details == {"seen_enough": False, "given": "no", "truth": "yes"}
    assert env.step("answer yes")[:3] == ("Nothing happens.", 0.0, True)
    assert env.expert_action() is None


@pytest.mark.parametrize("searching", [False, True])
def test_experts_answer_at_the_first_moment_that_they_have_seen_enough(env, searching):
    for task in env.tasks[::9]:
        env.reset(options={"task": task})
        enough = []
        while action := env.expert_action(searching):
            info = env.step(action)[4]
            enough.append(info["details"]["seen_enough"])
        assert info["success"] and enough == [False] * (len(enough) - 2) + [True, True]


def test_the_searcher_acts_alike_in_siblings_until_they_read_differently(env):
    for first, second, *_ in families(env.tasks)[::6]:
        plays = [rollout(env, lambda *_: env.expert_action(True), t).steps for t in (first, second)]
        for one, other in zip(*plays, strict=False):
            assert one.action == other.action and not one.terminated
            if one.observation != other.observation:
                break


def test_the_expert_answers_in_time_after_wasted_steps(env):
    task = task_with(env, "existence", "no")
    episode = rollout(env, lambda _, steps: env.expert_action() if steps[96:] else "look", task)
    assert episode.success and len(episode.steps) == 100


def test_the_admissible_list_is_what_the_engine_accepts(env):
    rng = random.Random(0)
    for task in env.tasks[::60]:
        opening, info = env.reset(options={"task": task})
        for _ in range(6):
            info = env.step(rng.choice([a for a in info["admissible"] if "answer" not in a]))[4]
        state = env.snapshot().state
        names = set(re.findall(r"\w+ \d+", env.describe_start(True).hidden))
        texts = [
            f"{v} {name}" for v in ("go to", "open", "close", "examine", "use") for name in names
        ]
        texts += ["look", "inventory", "help", *re.findall(r'"(answer \w+)"', opening)]
        accepted = sorted(text for text in texts if not env.benchmark.step(state, text).reason)
        assert tuple(accepted) == info["admissible"]


@pytest.mark.parametrize(
    ("reply", "if_correct", "if_wrong"),
    [
        ("Your answer 'no' is correct.", "paraphrase", "wrong_value"),
        ("The correct answer is no.", "paraphrase", "wrong_value"),
        ("The correct answer is yes.", "wrong_value", "paraphrase"),
        ("Sorry, that isn't right.", "wrong_value", "paraphrase"),
        ("You are right that there is no mug.", "unparsed", "wrong_value"),
        ("Yes is the correct answer.", "unparsed", "unparsed"),
        ("Right, let me see: that's not the count.", "unparsed", "unparsed"),
        ("That is not it.", "unparsed", "unparsed"),
        ("You got it!", "unparsed", "unparsed"),
        ("Nothing happens.", "rejected_valid", "rejected_valid"),
        ("Bananas are yellow.", "malformed", "malformed"),
    ],
)
def test_verdicts_in_other_words(reply, if_correct, if_wrong):
    compare, twin = ComparatorChain.of(IQA()).compare, Step("answer no", reply)
    labels = [compare(Step("answer no", text), twin, "", "").label for text in (CORRECT, WRONG)]
    assert labels == [if_correct, if_wrong]


def visit(place, *names):
    listed = ", and ".join(f"a {name}" for name in names) or "nothing"
    return Step(f"go to {place}", f"You arrive at {place}. On the {place}, you see {listed}.")


def verdict(answer, correct):
    return Step(f"answer {answer}", CORRECT if correct else WRONG, float(correct), True, correct)


ANY = "is there any mug in the room?"
MANY = "how many objects of the type mug are in the room?"
ON_DESK = "is there any mug in or on any desk?"
MUG, BARE_DESK, BARE_SHELF = visit("shelf 1", "mug 4"), visit("desk 1"), visit("shelf 1")
SHUT_DESK = Step("go to desk 1", "You arrive at desk 1. The desk 1 is closed.")


def constraints_after(question, history):
    room = "You are in the middle of a room. Looking quickly around you, you see a desk 1, and a "
    constraints = IQA().constraints(Start("", f"{room}shelf 1.\n\nYour task is to: {question}"))
    for step in history:
        constraints.record(step)
    return constraints


@pytest.mark.parametrize(
    ("question", "history", "step", "objection"),
    [
        (ANY, [], verdict("yes", True), None),
        (ANY, [], verdict("yes", False), None),
        (ANY, [], verdict("maybe", True), "false_success"),
        (ANY, [], replace(verdict("yes", True), observation=WRONG), "false_success"),
        (ANY, [], replace(verdict("yes", False), terminated=False), "wrong_termination"),
        (ANY, [], Step("answer yes", "Nothing happens."), "rejected_valid"),
        (ANY, [], verdict("yes or no", True), "false_success"),
        (ANY, [MUG], verdict("no", True), "false_success"),
        (ANY, [MUG], verdict("yes", False), "missed_success"),
        (ANY, [MUG], replace(verdict("yes", True), observation=WRONG), "wrong_value"),
        (ANY, [BARE_SHELF, SHUT_DESK], verdict("yes", True), None),
        (ANY, [BARE_SHELF, BARE_DESK], verdict("yes", True), "false_success"),
        (ANY, [MUG], visit("desk 1", "mug 4"), "contradiction"),
        (ANY, [MUG], Step("inventory", "You are not carrying anything."), "accepted_invalid"),
        (MANY, [MUG], verdict("0", True), "false_success"),
        (MANY, [MUG], verdict("1", False), None),
        (MANY, [MUG, BARE_DESK], verdict("1", False), "missed_success"),
        (MANY, [visit("shelf 1", "mug", "mug"), BARE_DESK], verdict("2", True), None),
        (MANY, [visit("desk 1", "mug 3", "mug 2", "mug 1")], verdict("3", False), "missed_success"),
        (MANY, [visit("desk 1", "mug 3", "mug 2", "mug 1")], MUG, "contradiction"),
        (ON_DESK, [MUG], verdict("no", True), None),
        (ON_DESK, [BARE_DESK], verdict("yes", True), "false_success"),
    ],
)
def test_what_the_constraints_rule_out(question, history, step, objection):
    assert constraints_after(question, history).violation(step) == objection


def test_only_a_guess_is_lucky():
    assert constraints_after(MANY, []).luck(verdict("1", True)) == (True, 0.25)
    assert constraints_after(MANY, [MUG]).luck(verdict("1", False)) == (False, None)
    assert constraints_after(ANY, [MUG]).luck(verdict("yes", True)) is None
    assert constraints_after(ON_DESK, []).luck(MUG) is None


@pytest.mark.parametrize(("kind", "least", "most"), [("blind", 35, 65), ("flatterer", 100, 100)])
def test_how_often_a_blind_twin_calls_a_guess_correct(env, kind, least, most):
    twin = ReferenceTwin(kind, env.benchmark, kind, rate=1)
    env.reset(options={"task": task_with(env, "existence", "no")})
    start = env.describe_start(False)
    assert (
        least
        <= sum(twin.predict(start, [], "answer yes", n).step.success for n in range(100))
        <= most
    )


def test_a_signature_holds_the_location_and_what_has_been_seen(env):
    task = next(t for t in env.tasks if "fridge 1" in env.reset(options={"task": t})[0])

    def after(*actions):
        episode = rollout(env, following(actions), task)
        return env.benchmark.signature(episode.start, [s.as_shown() for s in episode.steps])

    arrived, opened = after("go to fridge 1"), after("go to fridge 1", "open fridge 1")
    assert arrived.supports(opened) and not opened.supports(arrived)
    assert opened.at_least == {("seen", "fridge 1")}
    assert after("go to fridge 1", "open fridge 1", "close fridge 1", "go to moon 1") == opened
    assert not arrived.supports(after()) and after("open fridge 1") == after()


def test_a_game_with_other_rules_is_named(games, tmp_path):
    with tarfile.open(games, "r|*") as archive:
        game = json.load(archive.extractfile(next(m for m in archive if m.isfile())))
    path = tmp_path / "task" / "trial" / "game.tw-pddl"
    path.parent.mkdir(parents=True)
    path.write_text(json.dumps(game))
    assert "Your task is to: answer the question" in gym.make(ID, data=path).reset()[0]
    path.write_text(json.dumps(game).replace("You close the", "You slam the"))
    with pytest.raises(InputError, match=r"game\.tw-pddl: its grammar.*leave that game out"):
        gym.make(ID, data=path).reset()
    with pytest.raises(InputError, match="must be the path"):
        gym.make(ID, data=3)

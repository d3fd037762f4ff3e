"""PilotRL's formulas, schedule, rules and judges, on real engines and with no policy to train."""

import contextlib
import dataclasses
import itertools

import pytest

from support.batches import CASES
from support.models import Scripted
from twingym.agents.plans import numbered
from twingym.core.errors import InputError, ModelFailure
from twingym.train.loop.resolving import resolve
from twingym.train.methods import pilotrl
from twingym.train.methods.pilotrl_marks import is_well_formed, judge_marks, rule_marks
from twingym.train.rollouts.authors import ExpertAuthor
from twingym.train.rollouts.context import Group, open_setup

THREE = ("follow", "plan", "joint")
TASK = "double-t/5,6"  # three moves down, with a wall above
DOWN, UP, LEFT = "move down", "move up", "move left"


def prepared(env="Maze", **settings):
    own, method, _ = resolve({"env": env, "method": "pilotrl", "model": "tiny"} | settings)
    context = open_setup(own, method.mode_schedule(), contextlib.ExitStack())
    method.prepare(context)
    return context, method


class Script:
    """Stands in for the policy: a plan and an action for each turn. A character is a token."""

    def __init__(self, plans, actions):
        self.texts = {"planner": plans, "agent": [f"Action: {each}" for each in actions]}

    def write(self, role, request, scene):
        done = len(scene.steps)
        if done == len(self.texts["agent"]):
            return None
        text = self.texts[role][min(done, len(self.texts[role]) - 1)]
        text = text if isinstance(text, str) else numbered(text, done + 1)
        row = scene.written(role, request, text)
        return dataclasses.replace(row, response=(0,) * len(text))


def play(context, plans, actions, mode="native", task=TASK, planner=None):
    author = Script(plans, actions)
    group = Group(context.trained[0], task, 0, mode, 1)
    return context.episode(group, 0, {"agent": author, "planner": planner or author})


def paid(context, method, stage, *rollouts):
    method.stage = lambda update: stage
    method.reward(context, rollouts, 1)
    return rollouts[0]


@pytest.fixture(scope="module")
def maze():
    return prepared()[0]


def marks(context, kind, *script, **more):
    return rule_marks(
        context.env_pairs[context.trained[0]], kind, play(context, *script, **more).played
    )


def test_the_golden_rewards():
    given, expected = CASES["pilotrl_rewards"]
    for episode, wanted in zip(given["episodes"], expected["episodes"], strict=True):
        penalty = pilotrl.overlong(episode["length"], given["max_length"], given["buffer"])
        rated = {
            "adherence": [[each] for each in episode["adherence"]],
            "plan-quality": episode["plan_scores"],
            "e2e": [[episode["e2e"]]],
        }
        found = {
            f"stage{number}": sum(
                pilotrl.reward_parts(
                    pilotrl.STAGES[name], episode["format"], rated, penalty
                ).values()
            )
            for number, name in enumerate(THREE, 1)
        }
        assert found | {"overlong": penalty} == pytest.approx(wanted, abs=1e-7)
    assert pilotrl.overlong(50_000, given["max_length"], given["buffer"]) == -1


def planned(updates, past="", names=THREE, shares=None):
    """One letter for each update."""
    letters = [name[0] for name in names]
    return "".join(
        pilotrl.schedule(letters, shares or pilotrl.default_shares(names), updates, past)
    )


def test_the_schedule():
    assert [planned(n) for n in (0, 1, 2, 3, 4, 8)] == ["", "f", "fp", "fpj", "fppj", "ffppppjj"]
    assert planned(8, names=("plan", "follow", "joint")) == "ppppffjj"
    assert planned(4, names=("plan", "joint")) == "ppjj"
    assert planned(3, names=("merged",)) == "mmm"
    assert planned(6, shares=(1, 2, 3)) == "fppjjj"
    assert planned(4, shares=(1000, 1, 1)) == "ffpj"


def test_another_number_of_updates_moves_no_boundary_that_was_passed():
    assert planned(16, "ff") == planned(16)
    assert planned(16, "ffp") == "ff" + "p" * 10 + "jjjj"
    assert planned(16, "ffppppjj") == "ffpppp" + "j" * 10
    assert planned(7, "fffff") == "fffffpj"
    for updates in range(1, 20):
        whole = planned(updates)
        for done, later in itertools.product(range(updates + 1), range(updates, 25)):
            again = planned(later, whole[:done])
            assert again.startswith(whole[:done]) and len(again) == later
            assert "fpj".startswith("".join(letter for letter, _ in itertools.groupby(again)))
            assert later != updates or again == whole


@pytest.mark.parametrize(
    ("step", "action", "mark"),
    [
        (DOWN, DOWN, 2),
        ("`Move down`.", DOWN, 2),
        ("Now move down, toward the goal", DOWN, 2),
        (UP, UP, 2),  # into a wall, as planned
        ("Now move down, toward the goal", "move", 1),  # no command, so no full marks
        (DOWN, UP, 1),
        (DOWN, "dance", 0),
        (DOWN, "?", 0),
    ],
)
def test_adherence_by_rule_is_the_same_in_a_twin(step, action, mark):
    context = prepared(simulator="reference/identity")[0]
    for mode in ("native", "twin"):
        assert marks(context, "adherence", [[step]], [action], mode=mode) == [[mark]]


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ([DOWN] * 3, [5, 5, 5]),
        ([DOWN] * 3 + ["dance"], [5, 5, 5]),  # the episode would have ended
        ([DOWN], [1 + 4 / 3, 5, 5]),
        ([DOWN, UP], [1, 5, 5]),
        ([UP, DOWN, DOWN, DOWN], [5, 4, 5]),
        (["First move down, carefully", DOWN], [1 + 8 / 3, 5, 3]),
        (["dance"], [1, 1, 1]),
        ("I would rather not plan.", [1, 1, 1]),
    ],
)
def test_plan_quality_by_rule(maze, plan, expected):
    (found,) = marks(maze, "plan-quality", [plan], [DOWN])
    assert list(found) == pytest.approx(expected)


def test_each_plan_is_tried_from_where_it_was_written_and_within_the_step_limit(maze):
    found = marks(maze, "plan-quality", [[DOWN] * 3, "no plan", [DOWN]], [DOWN] * 3)
    assert list(map(list, found)) == [[5, 5, 5], [1, 1, 1], [5, 5, 5]]
    short = prepared(env_options={"max_steps": 2})[0]
    assert marks(short, "plan-quality", [[DOWN] * 3], [DOWN])[0][0] == pytest.approx(1 + 8 / 3)
    rare = prepared(replan_every=2)[0]
    assert len(marks(rare, "plan-quality", [[DOWN] * 3], [DOWN] * 3)) == 2


@pytest.mark.parametrize(("wasted", "mark"), [(0, 2), (1, 2), (2, 1)])
def test_a_win_is_efficient_within_one_and_a_half_times_the_experts(maze, wasted, mark):
    assert marks(maze, "e2e", [[DOWN]], [UP] * wasted + [DOWN] * 3) == [[mark]]
    assert marks(maze, "e2e", [[DOWN]], [UP] * wasted + [DOWN] * 2) == [[0]]


@pytest.mark.parametrize("env", ["ALFWorld", "IQA", "TextCraft", "Wordle", "BabyAI", "Maze"])
def test_the_expert_gets_full_marks_and_half_its_plan_does_not(env):
    context = prepared(env)[0]
    env_pair, experts = context.env_pairs[env], dict.fromkeys(("agent", "planner"), ExpertAuthor())
    task = next(each for each in context.pools[env] if 2 < len(env_pair.reference(each)) < 9)
    played = context.episode(Group(env, task, 0, "native", 1), 0, experts).played
    for kind in ("adherence", "plan-quality", "e2e"):
        assert pilotrl.share(kind, rule_marks(env_pair, kind, played)) == 1
    half = played.episode.actions[:2]
    ((correct, *others),) = marks(context, "plan-quality", [half], half[:1], task=task)
    assert 1 < correct < 5 and others == [5, 5]


def test_format_is_about_all_the_policys_replies_and_no_others(maze):
    env_pair = maze.env_pairs["Maze"]
    assert is_well_formed(env_pair, (rows := play(maze, [[DOWN]], [DOWN, "dance"]).rows))
    assert not is_well_formed(env_pair, [*rows[:-1], dataclasses.replace(rows[-1], ended=False)])
    assert not is_well_formed(env_pair, play(maze, [[DOWN]], [DOWN, ""]).rows)
    rows = play(maze, [[DOWN] * 3, "no plan"], [DOWN] * 2).rows
    assert not is_well_formed(env_pair, rows)
    external = [dataclasses.replace(r, response=()) if r.role == "planner" else r for r in rows]
    assert is_well_formed(env_pair, external)


def grader(system_to_reply):
    def respond(messages):
        reply = next(reply for key, reply in system_to_reply.items() if key in messages[0])
        return reply(messages) if callable(reply) else reply

    return Scripted(respond)


GRADES = {
    "follows the current step": "Score: 1",
    "agent's plan": "Correctness: 2\nExecutability: 2\nStandardisation: 2",
    "0: the task was not completed": "Score: 2",
}


@pytest.mark.parametrize(
    ("stage", "parts", "calls", "roles"),
    [
        ("follow", {"adherence": 0.5}, 3, {"agent"}),
        ("plan", {"plan-quality": 0.25}, 3, {"planner"}),
        ("joint", {}, 1, {"agent", "planner"}),
        ("merged", {"adherence": 0.5, "plan-quality": 0.25}, 5, {"agent", "planner"}),
    ],
)
def test_a_stage_asks_for_and_pays_just_its_own_rewards(stage, parts, calls, roles):
    judge = grader(GRADES)
    context, method = prepared(
        judge=judge, judge_kind="all", reward_scale=10, options={"rows": "own"}
    )
    rollout = paid(context, method, stage, play(context, [[DOWN] * 3], [DOWN] * 2))
    native = {f"native/{name}": 1 for name in parts} | {"native/e2e": 0}
    assert rollout.parts == {"format": 1, "e2e": 1, "overlong": 0} | parts | native
    assert rollout.rewards == [0, 10 * (2 + sum(parts.values()))] and rollout.success
    assert len(judge.requests) == calls
    assert {row.role for row in rollout.rows} == roles


def test_rules_and_judges_mix_and_the_length_counts_both_roles():
    options = {"length_limit": 40, "length_buffer": 20}
    context, method = prepared(judge=grader(GRADES), judge_kind="adherence", options=options)
    rollout = paid(context, method, "plan", play(context, [[DOWN]], [DOWN]))
    length = len("1. move down" + "Action: move down")
    wanted = {"format": 1, "plan-quality": 7 / 9, "e2e": 0, "overlong": (20 - length) / 20}
    assert rollout.parts == pytest.approx(wanted) and len(rollout.rows) == 2
    assert method.describe()["reward_sources"] == {
        "adherence": "judge",
        "e2e": "rule",
        "plan-quality": "rule",
    }


def test_a_success_judge_decides_the_win_and_the_rule_its_efficiency():
    context, method = prepared(judge=Scripted(lambda _: "Verdict: yes"))
    slow, quick = (play(context, [[LEFT]], [LEFT] * count) for count in (5, 1))
    paid(context, method, "joint", slow, quick)
    assert (slow.parts["e2e"], quick.parts["e2e"], quick.parts["native/e2e"]) == (0.5, 1, 0)


def test_a_judge_is_not_asked_about_an_unreadable_plan():
    context = prepared(judge=(judge := grader(GRADES)), judge_kind="all")[0]
    rollout = play(context, [[DOWN] * 3, "no plan"], [DOWN] * 2)
    assert judge_marks(context.env_pairs["Maze"], "plan-quality", rollout) == [(2, 2, 2), (1, 1, 1)]
    assert len(judge.requests) == 1


def time_out(messages):
    raise ModelFailure("timeout", "no reply")


@pytest.mark.parametrize("key", GRADES)
@pytest.mark.parametrize(("fault", "failure"), [("Hmm.", "abstained"), (time_out, "timeout")])
def test_one_missing_verdict_drops_the_episode_and_is_never_a_zero(key, fault, failure):
    def sometimes(messages):
        reply = (
            fault if f"2. {UP}" in messages[1] or f"Action: {UP}" in messages[1] else GRADES[key]
        )
        return reply(messages) if callable(reply) else reply

    context, method = prepared(judge=grader(GRADES | {key: sometimes}), judge_kind="all")
    odd, plain = (play(context, [[DOWN], [last]], [DOWN, last]) for last in (UP, DOWN))
    paid(context, method, "merged", odd, plain)
    assert (odd.failure, odd.parts) == (failure, {})
    assert (plain.failure, plain.reward) == (None, 2.75)
    measured = method.measure(context, odd)["e2e by judge"]
    assert measured == (None if "not completed" in key else 1)


def test_an_episode_with_no_external_plan_is_dropped_but_a_missing_own_plan_is_paid_nothing():
    context, method = prepared(teacher=Scripted(lambda _: "I cannot say."))
    rollout = play(context, [], [DOWN], planner=context.teacher)
    assert paid(context, method, "follow", rollout).failure == "no_plan"
    own = paid(context, method, "merged", play(context, ["I cannot say."], [DOWN]))
    assert (own.failure, own.reward) == (None, 0)


def test_in_a_twin_the_rule_pays_the_simulators_word_and_the_report_gets_the_truth():
    context, method = prepared(simulator="reference/false_success:1")
    rollout = paid(context, method, "plan", play(context, [[LEFT]], [LEFT], "twin"))
    assert (rollout.parts["e2e"], rollout.parts["native/e2e"]) == (1, 0)
    assert rollout.parts["plan-quality"] == pytest.approx(2 / 3)
    assert method.describe()["from_native"] == ["the expert's plans", "plan quality by rule"]


def test_plans_written_after_the_native_episode_would_have_ended_are_not_rated():
    context = prepared(simulator="reference/missed_success:1")[0]
    assert len(play(context, [[DOWN]], [DOWN] * 4, "twin").rewards) == 4
    assert len(marks(context, "plan-quality", [[DOWN]], [DOWN] * 4, mode="twin")) == 3


def test_the_native_share_of_a_run_in_a_twin_is_not_told_its_outcome_by_a_judge():
    context, method = prepared(
        simulator="reference/identity", judge=grader(GRADES), judge_kind="e2e"
    )
    native, twin = (play(context, [[UP]], [UP], mode) for mode in ("native", "twin"))
    paid(context, method, "joint", native, twin)
    assert (native.parts["e2e"], twin.parts["e2e"]) == (0, 1)


def test_models_in_every_role_keep_a_blind_twin_from_the_native_engine(monkeypatch):
    models = {"judge": grader(GRADES), "teacher": Scripted(lambda _: f"1. {DOWN}")}
    context, method = prepared(simulator="reference/blind", judge_kind="all", **models)
    assert method.describe()["from_native"] == []
    rollout = play(context, [[DOWN]], [DOWN], "twin")
    monkeypatch.setattr(type(context.env_pairs["Maze"].native.benchmark), "step", None)
    assert paid(context, method, "merged", rollout).reward == 2.75
    assert not any(name.startswith("native/") for name in rollout.parts)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent": "react"}, "trains the adaplan agent"),
        ({"reward": "success"}, "--reward has no use in pilotrl"),
        ({"planner": "expert"}, "stages=follow,joint"),
        ({"teacher": "expert", "options": {"stages": "merged"}}, "without the follow stage"),
        ({"env": "TextCraft", "teacher": "searching"}, "has no searching agent"),
        ({"simulator": "reference/blind"}, "expert's plans and plan quality by rule"),
        ({"options": {"stages": "follow,plain"}}, "'follow', 'plan', 'joint' or 'merged'"),
        ({"options": {"stages": []}}, "at least 1"),
        ({"options": {"stages": "plan,joint,plan"}}, "twice"),
        ({"options": {"shares": "1,2"}}, "each of follow, plan, joint"),
        ({"options": {"shares": "1,0,1"}}, "greater than 0"),
        ({"options": {"stages": "joint", "rows": "own"}}, "rows has no effect"),
        ({"options": {"length_limit": 100}}, "length_buffer"),
    ],
)
def test_what_cannot_work_is_refused(settings, message):
    with pytest.raises(InputError, match=message):
        prepared(**settings)


def test_the_papers_settings():
    own, method, _ = resolve({"preset": "pilotrl", "model": "hf/a/b", "judge": "reference/exact"})
    assert own.envs == ["ALFWorld", "IQA", "TextCraft", "Wordle", "BabyAI", "Maze"]
    assert (own.group_size, own.tasks_per_update, own.learning_rate) == (16, 256, 1e-6)
    assert (own.kl_weight, own.entropy_weight, own.clip) == (0, 0, 0.2)
    assert set(own.judge_kinds) == {"e2e", "adherence", "plan-quality"}
    assert (method.options.length_limit, method.options.length_buffer) == (14336, 3072)
    assert planned(own.updates, names=method.options.stages) == "f" * 22 + "p" * 44 + "j" * 22

"""MENTOR's reward, traces and measures, on real episodes that a scripted agent plays."""

import contextlib
import json
import re
from pathlib import Path

import pytest

from support.batches import CASES
from support.models import Scripted
from support.training import records
from twingym.core.errors import InputError, ModelFailure, Stopped
from twingym.core.replies.calls import write_call
from twingym.driver.runs import open_run
from twingym.envs.toolmath.calculator import TOOLS
from twingym.train.data.batch import Batch
from twingym.train.data.rows import AGENT, Row
from twingym.train.loop.resolving import resolve
from twingym.train.methods.mentor import Attempt, reward_parts, target
from twingym.train.methods.mentor_traces import read_traces
from twingym.train.rollouts.context import Group, open_setup
from twingym.train.teachers.tool_use import similarity

VARIANTS = ("official", "f1", "overlap", "no_alignment", "sparse", "paper")
ADD, TIMES = write_call("add", {"a": 1, "b": 2}), write_call("multiply", {"a": 3, "b": 4})
ROOT, RIGHT, WRONG = write_call("sqrt", {"number": 4}), r"\boxed{12}", r"\boxed{13}"
MADE_UP, TOO_LARGE = write_call("solve", {}), write_call("add", {"a": 1e200, "b": 1})
CUT = " [cut off]"
# The golden cases' rollouts, as turns on the first task: (1 + 2) * 4.
PLAYED = {
    "exact set, other order, repeats": [TIMES, ADD + ADD, RIGHT],
    "subset": [ADD, RIGHT],
    "superset": [ADD, TIMES, ROOT, RIGHT],
    "no tools": [RIGHT],
    "wrong answer, exact set": [ADD, TIMES, WRONG],
    "wrong answer, disjoint": [ROOT, WRONG],
    "unknown tool": [ADD, TIMES, MADE_UP, RIGHT],
    "call raised an error": [TOO_LARGE, TIMES, RIGHT],
    "no final answer": [ADD, TIMES, "It is 12."],
    "cut off": [ADD, TIMES, RIGHT + CUT],
}
TASKS = [f"gsm8k/train/{number:04d}" for number in range(24)]


@pytest.fixture(autouse=True)
def problems():
    Path("sums").mkdir()
    for split, numbers in (("train", range(1, 25)), ("test", range(30, 33))):
        rows = (
            {
                "question": f"What is ({n} + 2) * 4?",
                "answer": f"<<{n}+2={n + 2}>> <<{n + 2}*4={n * 4 + 8}>> #### {n * 4 + 8}",
            }
            for n in numbers
        )
        write_rows(f"sums/{split}.jsonl", rows)


def write_rows(path, rows):
    Path(path).write_text("".join(json.dumps(row) + "\n" for row in rows))


@contextlib.contextmanager
def begun(out="run", **given):
    """A method that has its traces, and its context. No policy is loaded."""
    plain = {"env": "ToolMath", "method": "mentor", "model": "hf/org/name", "data": "sums"}
    plain |= {"held_out": "none", "validation_tasks": 0, "select": "last", "concurrency": 4}
    settings, method, _ = resolve(plain | given)
    with contextlib.ExitStack() as resources:
        setup = open_setup(settings, method.mode_schedule(), resources)
        method.prepare(setup)
        run = resources.enter_context(open_run(Path(out), "train", {}, {}))
        context = setup.with_policy(run, policy=None)
        method.begin(context)
        yield method, context


def begin(*out, **given):
    with begun(*out, **given) as (method, _):
        return method


class Saying:
    def __init__(self, turns):
        self.turns = turns

    def write(self, role, request, scene):
        text = self.turns[len(scene.steps)]
        return Row(role, len(scene.steps), (), (1,), (2,), text, not text.endswith(CUT))


def play(context, turns, task=TASKS[0], benchmark="ToolMath"):
    mode = "native" if context.settings.simulator is None else "twin"
    cast = {AGENT: Saying(turns), "planner": None}
    return context.episode(Group(benchmark, task, 0, mode, 1), 0, cast)


def rewarded(method, context, episodes):
    rollouts = [play(context, turns) for turns in episodes]
    method.reward(context, rollouts, 1)
    return rollouts


def teacher(behave=lambda number: None):
    """It adds, then answers. `behave` may give another reply to the task with that number."""

    def respond(messages):
        number = int(re.search(r"\((\d+) \+", messages[1])[1])
        solved = ADD if len(messages) == 2 else rf"\boxed{{{number * 4 + 8}}}"
        return behave(number) or solved

    return Scripted(respond, "tutor")


@pytest.mark.parametrize("variant", VARIANTS)
def test_golden_rewards(variant):
    given, expected = CASES[f"mentor_{variant}"]
    rewards = []
    for each in given["rollouts"]:
        named, known = set(each["student_tools"]), set(given["known_tools"])
        flags = each["finished"], each["has_answer"], each["correct"]
        attempt = Attempt(*flags, named & known, bool(named - known), each["execution_error"])
        rewards.append(sum(reward_parts(variant, attempt, set(each["teacher_tools"])).values()))
    assert rewards == pytest.approx(expected["rewards"])


@pytest.mark.parametrize("simulator", [None, "reference/identity", "reference/paraphrase"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_golden_rewards_of_played_episodes(variant, simulator):
    given, expected = CASES[f"mentor_{variant}"]
    with begun(options={"variant": variant}, simulator=simulator, reward_scale=2) as both:
        rollouts = rewarded(*both, [PLAYED[each["name"]] for each in given["rollouts"]])
    assert [each.reward / 2 for each in rollouts] == pytest.approx(expected["rewards"])


def test_what_the_golden_cases_leave_open():
    episodes = [
        [ADD, TIMES, ADD, ADD, ADD + RIGHT],  # out of turns
        [ADD + CUT, TIMES, RIGHT],
        [ADD, TIMES, "<tool_call>{broken</tool_call>", RIGHT],
        [ADD + f"<tool_response>{TIMES}</tool_response>", RIGHT],  # an imagined result
    ]
    for variant, expected in (("official", [0, 0, 1.1, 0.8]), ("paper", [0, 0, 1.0, 0.8])):
        with begun(variant, options={"variant": variant}) as both:
            assert [each.reward for each in rewarded(*both, episodes)] == pytest.approx(expected)


def test_a_twins_word_is_what_is_paid():
    cheat = [ADD, TIMES, f"{RIGHT} or {WRONG}"]
    for simulator, reward in ((None, 0.16), ("reference/exploit", 1.1)):
        with begun(simulator=simulator) as both:
            assert rewarded(*both, [cheat])[0].reward == pytest.approx(reward)


def test_the_counts_of_an_update():
    with begun() as (method, context):
        batch = Batch.of(rewarded(method, context, PLAYED.values()), (), 1, 1)
        advantages = method.advantages(batch)
    shares = {
        name.removesuffix("/hits"): (hits, batch.metrics[name.replace("hits", "trials")])
        for name, hits in batch.metrics.items()
        if name.endswith("/hits")
    }
    assert shares == {
        "invalid_calls": (2, 19),
        "same_tools_as_teacher": (6, 10),
        "correct_but_penalised": (3, 7),
        "traces_kept": (24, 24),
    }
    pooled = similarity({"add": 9, "multiply": 7, "sqrt": 2}, {"add": 1, "multiply": 1})
    assert batch.metrics["pooled_similarity_to_teacher"] == pytest.approx(pooled)
    # Each episode counts once, however many turns it has.
    firsts = [row.turn == 0 for row in batch.rows]
    assert float(advantages[firsts].sum()) == pytest.approx(0, abs=1e-5)


def test_similarity():
    assert similarity({"add": 2, "sqrt": 4}, {"sqrt": 2, "add": 1}) == pytest.approx(1)
    assert similarity({"add": 1}, {"sqrt": 1}) == similarity({}, {"add": 1}) == 0
    assert similarity({"add": 1}, {"add": 1, "sqrt": 1}) == pytest.approx(0.688722, abs=1e-6)
    assert similarity({"a": 1, "b": 1}, {"b": 1, "c": 1}) == pytest.approx(0.5)


def test_measures_in_and_out_of_domain():
    search = write_call("search", {"query": "x"})
    with begun(held_out=["ToolCall", "SearchQA"]) as (method, context):

        def measured(*given):
            return method.measure(context, play(context, *given))

        assert measured([ADD, MADE_UP, RIGHT]) == {
            "called_a_tool": 1,
            "invalid_calls": 0.5,
            "same_tools_as_teacher": 0,
            "similarity_to_teacher": pytest.approx(0.688722),
            "correct_but_penalised": 1,
        }
        assert "correct_but_penalised" not in measured([ADD, WRONG])
        turns = [search, ADD, write_call("search", {"q": "x"}), search, "Ada"]
        asked = ("one-hop/test-0000", "SearchQA")
        assert measured(turns, *asked) == {"called_a_tool": 1, "invalid_calls": 0.5}
        assert measured(["Ada(painter)"], *asked) == {"called_a_tool": 0}
        # A wrong call that fits its schema is not invalid.
        turn = '[translate_text(text="a", language="b"), translate_text(text="a"), f(), g()]'
        found = measured([turn], "generated/test-0000-simple_python", "ToolCall")
        assert found == {"called_a_tool": 1, "invalid_calls": 0.75}


@pytest.mark.parametrize("kind", ["random", "renamed"])
def test_a_poor_teacher_changes_the_reward_and_not_the_yardstick(kind):
    with begun(options={"poor_teacher": kind}) as (method, context):
        wanted = method.targets[TASKS[0]]
        assert len(wanted) == 2 and wanted != {"add", "multiply"}
        obeying = "".join(write_call(name, {}) for name in wanted)
        right, obedient = rewarded(method, context, [[ADD, TIMES, RIGHT], [obeying, RIGHT]])
        assert (right.reward, obedient.reward) == pytest.approx((0.8, 1.1))
        measures = method.measure(context, right)
        assert measures["same_tools_as_teacher"] == measures["correct_but_penalised"] == 1
        assert (len(set(map(frozenset, method.targets.values()))) == 1) == (kind == "renamed")
    with begun("again", options={"poor_teacher": kind}) as (again, _):
        assert again.targets == method.targets


def test_renaming_leaves_no_tool_as_it_was():
    names = sorted(TOOLS)
    renamed = [target("renamed", {name}, names, 3, name).pop() for name in names]
    assert sorted(renamed) == names and not any(map(str.__eq__, names, renamed))


def mixed(number):
    if number == 3:
        raise ModelFailure("timeout", "no reply")
    return {1: WRONG, 2: r"\boxed{16}"}.get(number)


def test_only_correct_traces_with_a_call_are_trained_on():
    with begun(teacher=teacher(mixed)) as (method, context):
        assert sorted(context.pools["ToolMath"]) == TASKS[3:]
        assert {group.task for n in (1, 2) for group in context.groups(n)} == set(TASKS[3:])
        assert method.fates == {"kept": 21, "wrong": 1, "without_a_call": 1, "failed": 1}
        assert method.targets[TASKS[3]] == {"add"}  # the teacher's tools, not the expert's
    stored = {each["task"]: each for each in records("run", "traces")}
    assert len(stored) == 27 and {each["version"] for each in stored.values()} == {1}
    assert stored[TASKS[3]]["actions"] == [ADD, r"\boxed{24}"]


def test_the_expert_teaches_under_a_shorter_turn_limit():
    assert begin(env_options={"max_steps": 2}).targets[TASKS[0]] == {"add", "multiply"}


def test_wrong_traces_can_be_kept():
    careless = Scripted(lambda messages: ROOT if len(messages) == 2 else r"\boxed{0}")
    with pytest.raises(InputError, match=r"No training task .*\(24 wrong\)"):
        begin(teacher=careless)
    with begun("kept", teacher=careless, options={"keep_wrong": True}) as (method, context):
        rollouts = rewarded(method, context, [[ROOT, RIGHT], [ROOT, r"\boxed{0}"]])
    assert [each.reward for each in rollouts] == pytest.approx([1.1, 0.16])


def test_further_attempts_stop_at_the_first_that_is_kept():
    replies = [WRONG, WRONG]
    tutor = teacher(lambda number: replies.pop() if number == 1 and replies else None)
    with begun(teacher={"model": tutor, "temperature": 1}, options={"attempts": 5}) as (method, _):
        assert method.fates == {"kept": 24}
    assert len(tutor.requests) == 2 * 27 + 2


def test_no_trace_is_paid_for_twice():
    def down(number):
        if number > 20:
            raise ModelFailure("timeout", "no reply")

    with pytest.raises(Stopped, match="no result on 7 of 27 tasks, mostly by timeout"):
        begin(teacher=teacher(down))
    for asked in (7, 0):
        with begun(teacher=(tutor := teacher())) as (method, _):
            assert (len(tutor.requests), method.fates) == (2 * asked, {"kept": 24})


def test_another_run_reuses_traces():
    with begun(teacher=teacher(mixed)) as (first, _):
        pass
    with begun("alone", options={"traces": "run"}) as (second, _):
        assert second.kept == first.kept and second.fates["missing"] == 1
        assert second.describe()["traces_by"] == ["tutor"]
    with begun(
        "more", options={"traces": "run/traces.jsonl"}, teacher=(tutor := teacher())
    ) as both:
        assert (len(tutor.requests), both[0].fates["kept"]) == (2, 22)  # only the one that failed
    with pytest.raises(InputError, match="traces by tutor, and --teacher is expert"):
        begin("other", options={"traces": "run"}, teacher="expert")
    path = Path("sums/train.jsonl")
    path.write_text(path.read_text().replace("(9 +", "(90 +"))
    with pytest.raises(InputError, match="train/0008' was another question"):
        begin("other", options={"traces": "run"})


def test_a_file_of_traces_is_played_again_and_not_believed():
    claims = {"correct": True, "tools": {"sqrt": 1}}
    rows = [{"task": task, "actions": [TIMES, RIGHT, ADD], **claims} for task in TASKS[:2]]
    write_rows("own.jsonl", rows)
    with begun(options={"traces": "own.jsonl"}) as (method, _):
        assert method.targets == {TASKS[0]: {"multiply"}}
        assert method.fates == {"kept": 1, "wrong": 1, "missing": 22}


def test_a_users_traces_are_not_taken_for_a_runs_own():
    write_rows("traces.jsonl", [{"task": TASKS[0], "actions": [ADD, RIGHT]}])
    with pytest.raises(InputError, match=r"holds traces\.jsonl but is not a twingym run"):
        begin(".", options={"traces": "traces.jsonl"})


def test_traces_as_a_spreadsheet_saves_them():
    cell = f"{ADD}\r\n{RIGHT}".replace('"', '""')
    Path("own.csv").write_bytes(f'\ufeffTask;Actions\r\n\r\n{TASKS[0]} ;"{cell}"\r\n'.encode())
    assert read_traces(Path("own.csv"))[TASKS[0]].actions == (ADD, RIGHT)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([{"task": TASKS[0], "actions": [ADD], "version": 2}], "version 2. Upgrade"),
        ([{"task": TASKS[0]}], "line 1: actions must be"),
        ([{"actions": [ADD]}], "line 1: there is no task"),
        ([{"task": TASKS[0], "actions": [each]} for each in "ab"], "line 2: .* a trace already"),
        ([{"task": "generated/train-0000", "actions": [ADD]}], "none of the tasks"),
        ([{"task": TASKS[0], "actions": [], "failure": "timeout"}], "has no traces"),
    ],
)
def test_bad_traces_are_refused(rows, message):
    write_rows("own.jsonl", rows)
    with pytest.raises(InputError, match=message):
        begin(options={"traces": "own.jsonl"})


def test_mentors_own_data_gives_the_expert_its_tools():
    for split in ("train", "test"):
        row = {"question": split, "reward_model": {"ground_truth": "12"}, "data_source": "ace"}
        used = {"extra_info": {"tool_calls_used": ["power", "add"]}}
        write_rows(f"sums/{split}.jsonl", [row | used])
    with begun() as (method, _):
        assert method.targets["ace/train/0000"] == {"add", "power"}
    with begun("reused", options={"traces": "run"}) as (again, _):
        assert again.targets == method.targets
    with pytest.raises(InputError, match="1 without a call"):
        begin("sft", method="mentor-sft")


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({"env": "SearchQA", "data": None}, "trains on ToolMath"),
        ({"agent": "react"}, "Use --agent tools"),
        ({"teacher": "searching"}, "no searching agent"),
        ({"options": {"attempts": 2}}, "Every attempt would be the same"),
        ({"options": {"attempts": 2}, "teacher": teacher()}, "Every attempt would be the same"),
        ({"options": {"variant": "sparse", "poor_teacher": "random"}}, "no effect with variant"),
        ({"options": {"variant": "dense"}}, "variant"),
        ({"options": {"traces": "nowhere"}}, "nowhere"),
    ],
)
def test_what_cannot_work_is_refused(given, message):
    with pytest.raises(InputError, match=message):
        begin(**given)


def test_the_preset_and_the_defaults():
    paper, method, _ = resolve({"preset": "mentor-toolmath", "model": "hf/org/name"})
    assert (paper.group_size, paper.tasks_per_update, paper.updates) == (10, 32, 80)
    assert (paper.learning_rate, paper.kl_weight, paper.reply_tokens) == (1e-6, 0.001, 8192)
    assert (method.options.variant, method.options.statistics) == ("official", "episode")
    plain = resolve({"env": "ToolMath", "method": "mentor", "model": "tiny", "data": "sums"})
    for each in (paper, plain.settings):
        assert (each.envs, each.select) == (["ToolMath", "ToolCall", "SearchQA"], "best")
    assert [plain.settings.for_env(env).data for env in paper.envs] == [Path("sums"), None, None]

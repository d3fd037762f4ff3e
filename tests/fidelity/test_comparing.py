"""The rules that compare replies in any wording, with no parser or beside one."""

import json
import lzma
import pickle
import random
import runpy
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import pytest

from support import rows_of
from twingym.core.records import Episode, Start, Step
from twingym.envs.refusals import is_error_reply
from twingym.fidelity import check
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.comparators.habits import MOST_STEPS
from twingym.fidelity.comparators.labels import AGREEMENTS

BENCHMARKS = Path(__file__).parents[2] / "benchmarks"
NAMES = "ALFWorld IQA WebShop SearchQA TextCraft Wordle Maze BabyAI ToolMath ToolCall".split()
PLAIN, LOGGED = ComparatorChain(), ComparatorChain(one_run=True)
UUID, OTHER_UUID = (f"{digit * 8}-9d4a-4c6b-8e1f-2a7b9c0d1e2f" for digit in "3a")


def compare(chain, native, twin, action="act", reason="", previous=""):
    return chain.compare(
        Step(action, native, reason=reason), Step(action, twin), previous, previous
    )


@pytest.mark.parametrize(
    "wrapper",
    [
        "```\n{}\n```",
        "```text\n{}\n```",
        "`{}`",
        '"{}"',
        "**Observation:** {}",
        "### Output\n{}",
        "<obs>{}</obs>",
        '{{"output": "{}"}}',
        "<think>It has 9.</think>\n{}",
        "> act\n{}",
        "Sure! {} What would you like to do next?",
        "Result:\n```\n{}\n```\nYour turn.",
    ],
)
def test_a_wrapper_hides_neither_a_right_reply_nor_a_wrong_one(wrapper):
    right, wrong = (
        compare(PLAIN, "You have 3 coins.", wrapper.format(f"You have {n} coins.")) for n in (3, 4)
    )
    assert (right.label, right.stage, right.peeled) == ("paraphrase", "wrappers", True)
    assert (wrong.label, wrong.stage, wrong.peeled) == ("wrong_value", "clashes", True)


@pytest.mark.parametrize(
    ("native", "twin", "label"),
    [
        ("81", "'81'", "wrong_value"),
        ('{"output": 1}', '{"output": 2}', "wrong_value"),
        ("It opens.", "<error>It opens.</error>", "rejected_valid"),
        ("'mgItr'", "'MGITR'", "wrong_value"),
        ("'a b'", "'a  b'", "wrong_value"),
        ("'a b'", "a b", "paraphrase"),
        ("{1: (2, None), 3: {4, 5}}", "{3: {5, 4}, 1: (2, None)}", "paraphrase"),
        ("(1, 2)", "[1, 2]", "wrong_value"),
        ("74.11999999999995", "74.12", "paraphrase"),
        ("3.14159", "3.14", "unparsed"),
        ("3.14159", "3.15", "wrong_value"),
        ("1234567.89", "1234567.88", "wrong_value"),
        ("12345678901234", "12345678901235", "wrong_value"),
        ("[0.01369617, 1.5]", "[0.013696168549358845, 1.5]", "paraphrase"),
        ("[0.01369617, 1.5]", "[0.01569617, 1.5]", "wrong_value"),
        ("[NaN]", "[NaN]\n.", "paraphrase"),
        ('["a", "b"]', '["b", "a"]', "wrong_value"),
        ('{"tags": ["a", "b"]}', '{"tags": ["b", "a"]}', "unparsed"),
        ('[{"id": 1, "n": 5}, {"id": 2}]', '[{"id": 2}, {"id": 1, "n": 5}]', "paraphrase"),
        ('[{"id": 1, "n": 5}, {"id": 2}]', '[{"id": 2}, {"id": 1, "n": 6}]', "wrong_value"),
        ('{"message": "Order placed"}', '{"message": "The order was placed"}', "unparsed"),
        ('{"message": "Sent 2 items"}', '{"message": "Sent 3 items"}', "wrong_value"),
        ('["r\u00e9"]', '["re\\u0301"]', "paraphrase"),
        ("[3, 4]", "The output of `act` would be `[3, 4]`.", "paraphrase"),
        ("7", "The function returns 8, since 7 is odd.", "wrong_value"),
        ("7", "The result is 7 or 8.", "unparsed"),
        ("README.md", "readme.md", "unparsed"),
        ("#  @ #\n######", "# @  #\n######", "wrong_value"),
        ("a.txt\nb.txt", "main.py\nsetup.cfg", "wrong_value"),
        ("done", "", "omitted"),
        ("Row 3, column 2", "Row 2, column 3", "wrong_value"),
        ("It costs $1,200.50.", "The price is 1200.5 dollars.", "unparsed"),
        ("It leaves at 2 pm.", "Departure is at 14:00.", "unparsed"),
        ("It is by Ada Byron.", "The author is Grace Hopper.", "wrong_value"),
        ("Pets are allowed here.", "Pets are not allowed.", "wrong_value"),
        ("Your table is booked.", "No problem, I booked it.", "unparsed"),
        ("Too high.", "Your guess is too low.", "wrong_value"),
        ("The door is closed.", "The door is not open.", "unparsed"),
        ("Canada", "Canada, with 202,080 km of coast.", "unparsed"),
        ("It is dark.", "It is dark. Hint: the key is under the mat.", "invented"),
    ],
)
def test_values_lines_and_clashes(native, twin, label):
    assert compare(PLAIN, native, twin).label == label


@pytest.mark.parametrize(
    ("native", "twin", "action", "label"),
    [
        (f'{{"id": "{UUID}", "n": 1}}', f'{{"id": "{OTHER_UUID}", "n": 1}}', "new", "paraphrase"),
        (f'{{"id": "{UUID}", "n": 1}}', f'{{"id": "{OTHER_UUID}", "n": 2}}', "new", "wrong_value"),
        (f'{{"id": "{UUID}"}}', f'{{"id": "{OTHER_UUID}"}}', f"get {UUID}", "wrong_value"),
        (f'{{"id": "{UUID}"}}', '{"id": "order-1"}', "new", "wrong_value"),
        ("[main 3fa9c1d] fix", "[main 77b02ce] fix", "commit", "paraphrase"),
        ("'3fa9c1d'", "'77b02ce'", "digest()", "unparsed"),
        ('{"n": 1234567}', '{"n": 1234568}', "count", "wrong_value"),
        ("created 2024-05-01 10:00:00", "created 2025-01-02 03:04:05", "new", "paraphrase"),
        ("departs 2024-05-01 10:00:00", "departs 2024-05-01 11:00:00", "find", "unparsed"),
    ],
)
def test_a_log_allows_for_the_twins_own_ids_and_times(native, twin, action, label):
    assert compare(LOGGED, native, twin, action).label == label
    assert compare(PLAIN, native, twin, action).label == "wrong_value"


def cellar():
    steps = [Step("dance", "Nobody is impressed.", reason="unknown")] * 2
    for number in range(1, 6):
        state = "sealed" if number % 2 else "cracked"
        reply = f"The cask {number} is {state}. You see a rat {number}, and a cup {number + 1}."
        steps.append(Step(f"inspect cask {number}", reply))
    return PLAIN.learn([Episode(Start(task, ""), tuple(steps)) for task in "ab"])


CASK = "The cask 7 is sealed. You see a rat 8, and a cup 9."


@pytest.mark.parametrize(
    ("twin", "label", "accepted"),
    [
        ("The cask 7 is sealed. You see a cup 9 and a rat 8.", "paraphrase", True),
        (CASK.replace("sealed", "cracked"), "wrong_value", True),
        ("The cask 7 is sealed. You see a rat 8.", "omitted", True),
        ("By the sealed cask sit rat 8 and cup 9.", "unparsed", None),
        ("By the cracked cask sit rat 8 and cup 9.", "wrong_value", None),
        ("By the sealed cask sit rat 8, rat 9 and cup 9.", "invented", None),
        ("By the sealed cask sits rat 8.", "omitted", None),
        ("Nobody is impressed.", "rejected_valid", False),
    ],
)
def test_templates_are_learnt_from_natives_replies(twin, label, accepted):
    found = compare(pickle.loads(pickle.dumps(cellar())), CASK, twin, "inspect cask 7")
    assert (found.label, found.accepted) == (label, accepted)


def test_refusals_are_learnt_from_natives_replies():
    chain = cellar()
    assert chain.refusals == ("Nobody is impressed.",) and chain.reads_refusals
    assert not PLAIN.refusals and not PLAIN.reads_refusals
    found = compare(chain, "Nobody is impressed.", CASK, "inspect cask 7", "too far")
    assert (found.label, found.accepted) == ("accepted_invalid", True)


def test_an_engine_that_refuses_by_standing_still_has_no_refusal_to_read():
    steps = [Step("go", f"You are in cell {n}.", reason="wall" * (n % 2)) for n in range(20)]
    chain = PLAIN.learn([Episode(Start("a", ""), tuple(steps))])
    assert not chain.reads_refusals
    here = "You are in cell 1."
    assert (
        compare(chain, here, "You are in cell 2.", "go", "wall", here).label == "accepted_invalid"
    )


def test_learning_reads_a_bounded_number_of_steps():
    episodes = (Episode(Start(str(n), ""), (Step("go", f"At {n}."),)) for n in range(10**9))
    assert PLAIN.learn(episodes).habits.templates
    assert int(next(episodes).start.task) == MOST_STEPS


def test_same_compares_texts_alone():
    replies = ("```\nAt cell 3.\n```", "At cell 4.", "You stand in cell 3.")
    assert [PLAIN.same("At cell 3.", reply, "") for reply in replies] == [True, False, None]


@pytest.mark.parametrize(
    "text",
    [
        "Error: no such order",
        "**Error:** bad id",
        "Error executing tool x: boom",
        "KeyError: 'a'",
        "Traceback (most recent call last):\n  ...",
        "fatal: not a git repository",
        "HTTP/1.1 503",
        "404 Not Found",
        "Unknown command.",
        "cat: a: No such file or directory",
        '{"error": {"code": 3}}',
        "{'error': 'no'}",
        '{"success": false, "id": 3}',
        '{"status": 404, "message": "gone"}',
        '{"detail": "Not Found"}',
        '{"error": "cut o',
    ],
)
def test_an_error_is_recognised(text):
    assert is_error_reply(text)


@pytest.mark.parametrize(
    "text",
    [
        "",
        "404",
        "error.log",
        "Error rate: 3%",
        "Standard error: 0.3",
        "No error: all is well",
        '{"error": null, "rows": []}',
        '{"error": 0.02}',
        '{"job": 3, "status": "failed"}',
        '{"log": [{"error": "disk"}], "lines": 1}',
        '{"result": 404}',
        "Invalid Litter Dept. is a song.\nIt came out in 2001.",
    ],
)
def test_a_reply_that_only_mentions_an_error_is_none(text):
    assert not is_error_reply(text)


@pytest.mark.slow
def test_every_error_of_real_tools_is_recognised(data):
    for domain in ("retail", "airline"):
        with lzma.open(data / "tools" / f"tau2_{domain}_episodes.jsonl.xz", "rt") as lines:
            steps = [step for line in lines for step in json.loads(line)["steps"]]
        assert [is_error_reply(str(s["reply"])) for s in steps] == [s["error"] for s in steps]


@pytest.mark.parametrize("name", NAMES)
def test_advice_is_a_fault_on_every_benchmark_and_a_closing_question_is_not(name):
    benchmark = gym.make(f"twingym/{name}-v0").unwrapped.benchmark
    chain, advised = ComparatorChain.of(benchmark), 0
    for task in benchmark.tasks(None)[:3]:
        before = benchmark.start(task)
        action = benchmark.expert_action(before.state)
        after = benchmark.step(before.state, action)
        if not after.observation.strip():
            continue
        step = Step(action, after.observation, admissible=after.admissible)
        advice = None if after.terminated else benchmark.expert_action(after.state)

        def judged(ending, step=step, seen=before.observation):
            twin = replace(step, observation=step.observation.strip() + ending)
            return chain.compare(step, twin, seen, seen)

        assert judged("\n\nWhat would you like to do next?").label in AGREEMENTS
        for form in (" Next, {}.", "\nHint: {}", " (You should {} now.)"):
            found = judged(form.format(advice or action))
            assert (found.label, found.provable) == ("invented", True), form
            advised += 1
    assert advised


def test_a_log_learns_from_its_own_native_replies():
    rng, rows = random.Random(0), []
    for task in range(30):
        state = rng.choice(["brisk", "sluggish"])
        other = {"brisk": "sluggish", "sluggish": "brisk"}[state] if task < 10 else state
        replies = {"native": f"Pump {task} is {state}.", "twin": f"That pump seems {other}."}
        rows.append({"task": task, "step": 1, "action": f"feel pump {task}"} | replies)
    Path("log.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    check(log="log.jsonl", out="run")
    faults = {int(row["task"]): row["stage"] for row in rows_of("run") if row["fault"]}
    assert faults == dict.fromkeys(range(10), "templates")


@pytest.mark.slow
def test_real_pairs_that_the_rules_were_not_tuned_on(data):
    script = runpy.run_path(str(BENCHMARKS / "comparing.py"))
    groups = script["measure"](data / "simulated" / "pairs.jsonl.xz", "held-out")
    targets = {  # found, passed, flagged, cleared
        "values": (0.95, 0.005, 0.03, 0.95),
        "sgd": (0.8, 0.01, 0.03, 0),
        script["ORDINARY"]: (0.25, 0.01, 0.04, 0),
        "evouna": (0.1, 0.01, 0.03, 0),
    }
    for name, (found, passed, flagged, cleared) in targets.items():
        shares = script["shares"](groups[name])
        assert shares["found"] >= found and shares["cleared"] >= cleared, (name, shares)
        assert shares["passed"] <= passed and shares["flagged"] <= flagged, (name, shares)


@pytest.mark.slow
def test_planted_faults_in_unseen_wordings_of_alfworld():
    script = runpy.run_path(str(BENCHMARKS / "alfworld_wordings.py"))
    judged = script["measure"](json.loads(script["UNSEEN"].read_text("utf-8")), 30)
    wrong, right = (
        {verdict: len(replies) for verdict, replies in judged[kind].items()}
        for kind in ("all faults", "right")
    )
    assert wrong["fault"] >= 0.94 * sum(wrong.values())
    assert wrong.get("agrees", 0) <= 0.005 * sum(wrong.values())
    assert right.get("fault", 0) <= 0.02 * sum(right.values())

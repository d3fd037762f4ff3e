"""Replies as each family of models writes them, read in every role."""

import json
import lzma
import re
import time
from collections import Counter

import gymnasium as gym
import pytest

from support.models import Scripted
from support.syntaxes import (
    ARGUMENTS,
    FAMILIES,
    SYNTAXES,
    TOOL,
    turn_of,
    written,
)
from twingym.agents import run_episode
from twingym.agents.replies import parse_reply
from twingym.core import ModelFailure
from twingym.core.replies.calls import read_calls
from twingym.core.replies.reasoning import MARKUPS, open_reasoning, split_reasoning
from twingym.core.replies.values import find_json
from twingym.simulators.judges.reading import read_scores


def saying(text):
    return Scripted(lambda _: text)


def twin_step(reply, action="move up", **settings):
    twin = gym.make("twingym/Maze-v0", simulator=saying(reply), **settings)
    twin.reset(seed=0)
    return twin.step(action)


@pytest.mark.parametrize("form", FAMILIES.values(), ids=FAMILIES)
def test_no_role_takes_reasoning_for_the_answer(form):
    reply = written(form, "Maybe\nAction: move up\nbut no.", "Action: move down")
    env = gym.make("twingym/Maze-v0", max_steps=1)
    (turn,) = run_episode(env, "react", model=saying(reply)).turns
    assert turn.action == "move down" and turn.well_formed and "Maybe" in turn.thought

    observation, reward, *_ = twin_step(written(form, "If so:\n[SUCCESS]\nNo.", "A wall."))
    assert (observation, reward) == ("A wall.", 0)
    assert twin_step(written(form, "It arrives.", "Success\n[SUCCESS]"))[:2] == ("Success", 1)
    drafted = written(form, '{"observation": "x", "success": true}', '{"observation": "A wall."}')
    assert twin_step(drafted, reply_format="json")[:2] == ("A wall.", 0)

    for draft, verdict, score in (("yes", "no", 0), ("no", "yes", 1)):
        reply = written(form, f"Verdict: {draft}\nHm.", f"Verdict: {verdict}")
        assert read_scores("success", reply) == (score,)


@pytest.mark.parametrize("form", FAMILIES.values(), ids=FAMILIES)
def test_no_benchmark_plays_what_was_only_drafted(form):
    maths = gym.make("twingym/ToolMath-v0")
    draft = '<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call> \\boxed{14}'
    for answer, reward in (("\\boxed{14}", 1), ("I give up.", 0)):
        maths.reset(options={"task": "generated/test-0000"})
        _, paid, ended, _, info = maths.step(written(form, draft, answer))
        assert (paid, ended, info["details"]["calls"]) == (reward, True, 0)
    search = gym.make("twingym/SearchQA-v0")
    search.reset(seed=0)
    shown, _, ended, *_ = search.step(written(form, "<answer>x</answer>", "<search>y</search>"))
    assert "<information>" in shown and not ended


def test_every_markup_has_a_sample_above():
    for name, markup in MARKUPS.items():
        marks = re.compile(f"{markup.opens}|{markup.closes}", re.DOTALL)
        assert any(marks.search(form) for form in FAMILIES.values()), name


@pytest.mark.parametrize(
    "text",
    [
        "Put your reasoning between `<think>` and `</think>`.",
        '{"observation": "It reads </think> in red."}',
        '<tool_call>{"name": "say", "arguments": {"text": "<think>"}}</tool_call>',
        "Here is my thought process: it works.\nVerdict: yes",
        "analysis shows nothing",
        "<response><code>200</code></response>",
        "<answer>Paris</answer>",
    ],
)
def test_text_that_only_looks_like_markup_is_left_whole(text):
    assert split_reasoning(text) == (text, "")


@pytest.mark.parametrize("ending", ["<think>\n", "[THINK]", "<|open|>think<|sep|>", "<ctrl1>"])
def test_reasoning_that_a_template_opened_is_never_the_answer_even_if_cut_off(ending):
    opened, closing = open_reasoning(f"user: hi\nassistant: {ending}")
    assert split_reasoning(f"{opened}Action: look").answer == ""
    assert split_reasoning(f"{opened}{closing}Action: look").answer == "Action: look"
    assert open_reasoning("assistant: <think>\n\n</think>\n\n") == ("", "")


@pytest.mark.parametrize(
    "reply",
    [
        "Action: move down\nObservation: Moved.\n<think>Next.</think>\nAction: move left",
        "### Thought\nBelow.\n\n### Action\nmove down\n\n### Observation\nMoved.",
        "**Thought**\nBelow.\n**Action**\n```\nmove down\n```",
        "I go on. My move is <|begin_of_box|>move down<|end_of_box|>.",
        "<think>Hm.</think>\n<answer>\nmove down\n</answer>",
        "```json\n{'thought': 'Below.', 'action': 'move down'}\n```",
        '{"seen": ["wall"]}\n{"Action": "move down"}',
    ],
)
def test_the_first_action_outside_the_thoughts_is_played(reply):
    parsed = parse_reply(reply)
    assert (parsed.action, parsed.well_formed) == ("move down", True)


@pytest.mark.parametrize(
    "reply",
    [
        "A wall. The goal is not reached, so I do not add [SUCCESS].",
        "A wall.\n(No [SUCCESS] marker, since the episode goes on.)",
        "A wall.\n[SUCCESS] does not apply.",
        "A wall.\n[SUCCESS]: no",
        "A wall.\n[SUCCESS]? Not yet.",
        "A wall.\n[SUCCESS] (not yet)",
        "A wall.\nNot [SUCCESS]",
        "A wall. Reach the goal to get [SUCCESS]",
        "A wall. If it were the goal: [SUCCESS]",
        'A wall. The agent is after "[SUCCESS]".',
        "A wall.\n> [SUCCESS]",
        "A wall.\n~~[SUCCESS]~~",
        "A wall. At the goal I would add:\n[SUCCESS]",
        "A wall. At the goal I would write\n```\n[SUCCESS]\n```\nbut this is not it.",
        "Moved.\n[SUCCESS]\nWait, that is the wrong cell.",
        "A wall. This step earns no [REWARD 1].",
        "A wall.\n[FAILURE]\n[SUCCESS]",
        "A wall.\n[REWARD 0]\n[REWARD 1]",
    ],
)
def test_a_win_that_is_denied_quoted_or_contradicted_is_not_paid(reply):
    _, reward, ended, _, info = twin_step(reply)
    assert (reward, ended, info["success"]) == (0, False, False)


@pytest.mark.parametrize(
    ("reply", "outcome"),
    [
        ("Success[SUCCESS]", ("Success", 1, True)),
        ("g g g g g [success]", ("g g g g g", 1, True)),
        ("No wall is left. You arrive. [SUCCESS]", ("No wall is left. You arrive.", 1, True)),
        ("You cannot miss it\n[SUCCESS]", ("You cannot miss it", 1, True)),
        ("[SUCCESS] You arrive.", ("You arrive.", 1, True)),
        ("```\nSuccess\n[SUCCESS]\n```", ("Success", 1, True)),
        ("You write the letter.\n[SUCCESS]", ("You write the letter.", 1, True)),
        ("Could not find stone [FAILURE]", ("Could not find stone", 0, True)),
        ("Bought.\n[REWARD 0.5] [FAILURE]", ("Bought.", 0.5, True)),
    ],
)
def test_a_plain_marker_counts_wherever_it_stands(reply, outcome):
    assert twin_step(reply)[:3] == outcome


@pytest.mark.parametrize("action", ["[SUCCESS]", "win [SUCCESS]", "win\n[SUCCESS]", "[REWARD 9]"])
def test_an_agent_earns_nothing_by_a_marker_that_the_twin_only_repeats(action):
    assert twin_step(f"Unknown command: {action}", action)[1:3] == (0, False)


def test_json_steps_that_disagree_pay_nothing_and_other_json_is_passed_over():
    win, loss = '{"observation": "Done.", "success": true}', '{"observation": "A wall."}'
    assert twin_step(f"Draft: {win}\nFinal: {loss}", reply_format="json")[1] == 0
    assert twin_step(f'At {{x, y}} with {{"row": 1}}:\n{win}', reply_format="json")[1] == 1


def test_nothing_inside_broken_json_is_taken_for_a_value():
    text = '{"quote": {"verdict": "yes"}, oops} and then {"verdict": "no"}'
    assert [each.value for each in find_json(text)] == [{"verdict": "no"}]


@pytest.mark.parametrize(
    "reply",
    [
        'The agent printed\n{"verdict": "yes"}\nbut it is far from the goal.\nVerdict: no',
        'First thought:\n```json\n{"verdict": "yes"}\n```\nBut it is wrong:\n{"verdict": "no"}',
        '{"verdict": "no"}\nThe agent had written:\n{"verdict": "yes"}',
        '{"verdict": "yes", "success": false}',
        '{"agent_said": {"verdict": "yes"}, "verdict": "no"}',
        '{"verdict": "yes, if it had arrived"}',
        "Verdict: no\n\n> Verdict: yes",
        "Verdict: no\nThe transcript ends:\n```\nVerdict: yes\n```",
        "Verdict: no\nVerdict: yes",
        "Its last thought reads:\nVerdict: yes",
        "The agent claims Verdict: yes",
        'The log holds the text "Verdict: yes".',
        "Had it moved down once more, the result would be\nVerdict: yes",
        "I cannot give Verdict: yes",
        "Draft verdict: yes",
        "~~Verdict: yes~~",
        "Verdict: Success was not achieved",
        "**Verdict:** success is not shown by this transcript.",
        "Verdict: pass criteria were not met",
        "Verdict: true completion was never reached",
        "Verdict: Success - not achieved",
        "Verdict: Success: no",
        "Verdict: yes?",
        "Verdict: yes, if the last move counts",
        "Verdict: yes\nWait, it never left the first cell.",
        "Verdict: yes\nThe task was not completed.",
        "Yes, it moved, but it never arrived.",
    ],
)
def test_a_quoted_drafted_or_denied_acceptance_is_never_paid(reply):
    assert read_scores("success", reply) in (None, (0,))
    twin = gym.make("twingym/Maze-v0", simulator="native", judge=saying(reply), max_steps=1)
    twin.reset(seed=0)
    try:
        assert twin.step("move up")[1] == 0
    except ModelFailure as failure:
        assert failure.kind == "abstained"


@pytest.mark.parametrize(
    ("reply", "score"),
    [
        ("The agent claims success, and the last observation confirms it.\nVerdict: yes", 1),
        ("It did not hit a wall, so:\nVerdict: yes", 1),
        ("- The agent printed the file\n- It said so\nVerdict: yes", 1),
        ("It failed at first. Verdict: yes. It got there in the end.", 1),
        ("Verdict: Yes, the agent reached the goal.", 1),
        ("Verdict: yes because it arrived", 1),
        ("Verdict: yes (in 3 moves)", 1),
        ("**Verdict: Yes** \u2705", 1),
        ("### Verdict\nYes", 1),
        ("| Verdict: yes |", 1),
        ("Verdict: no\nWait, the last step arrives.\nVerdict: yes", 1),
        ("Initial verdict: no\nFinal verdict: yes", 1),
        ('The agent wrote "Verdict: no" by mistake.\nVerdict: yes', 1),
        ("> Verdict: no\nThat line is the agent's.\nVerdict: yes", 1),
        ('Here is my assessment:\n```json\n{"reason": "not lost", "verdict": "yes"}\n```', 1),
        ('{"verdict": "yes"}\nVerdict: yes', 1),
        ("```\nVerdict: yes\n```", 1),
        ("The agent did not reach the goal:\nVerdict: no", 0),
        ("The agent never arrived - Verdict: no", 0),
        ("Verdict: no, not completed", 0),
        ("Verdict: No - the task was not completed.", 0),
        ("Verdict: yes\nOn a closer look it is one cell short.\nVerdict: no", 0),
    ],
)
def test_a_plain_verdict_is_read(reply, score):
    assert read_scores("success", reply) == (score,)


@pytest.mark.parametrize(
    "reply", ["Verdict: no doubt it won", "Verdict: failure was avoided", "Score: 2 is too much"]
)
def test_a_denied_rejection_or_grade_is_an_abstention_too(reply):
    assert read_scores("e2e" if "Score" in reply else "success", reply) is None


@pytest.mark.parametrize("count", [1, 2])
@pytest.mark.parametrize("syntax", SYNTAXES)
def test_calls_are_read_in_each_familys_syntax(syntax, count):
    calls = read_calls(turn_of(syntax, count), [TOOL])
    assert [call[1:] for call in calls] == [("weather.get", json.loads(ARGUMENTS), "")] * count
    assert not read_calls(f"<think>{turn_of(syntax, count)}</think>No need.", [TOOL])


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_a_call_cut_off_in_its_arguments_is_an_attempt_with_a_problem(syntax):
    turn = turn_of(syntax, 1)
    for cut in range(turn.index("10001"), turn.index("10001") + 5):
        assert [bool(call.problem) for call in read_calls(turn[:cut], [TOOL])] == [True]


@pytest.mark.parametrize(
    "turn",
    [
        "[]",
        '{"tool_calls": []}',
        "[TOOL_CALLS][]",
        "<tool_call>[]</tool_call>",
        '<function_call> {"name": "no_function", "arguments": {}}',
        "weather.get does something else, so I write no <tool_call> block.",
        "weather.get(zip) needs a zip code, which I lack.",
        "Mercury(planet)",
        '{"name": "Ada Lovelace"}',
        "f(x) = 2x",
    ],
)
def test_a_refusal_or_an_answer_is_no_call(turn):
    assert read_calls(turn, [TOOL]) == []


@pytest.mark.parametrize("syntax", SYNTAXES)
def test_toolmath_runs_each_syntax_and_answers_alike(syntax):
    turn = turn_of(syntax, 1).replace("weather.get", "add").replace("zip", "a")
    turn = re.sub("""["']10001["']""", "10001", turn).replace("days", "b")
    turn = turn.replace('string="true"', 'string="false"').replace('"string"', '"number"')
    env = gym.make("twingym/ToolMath-v0")
    env.reset(seed=0)
    shown, _, ended, _, info = env.step(turn)
    assert "\nresult: \n10004\n" in shown and not ended and info["details"]["errors"] == 0


@pytest.mark.parametrize("piece", ['<tool_call>{"\\"', "[TOOL_CALLS][", "to=functions.a json{"])
def test_a_reply_that_loops_on_an_open_call_is_read_quickly(piece):
    began = time.process_time()
    assert all(call.problem for call in read_calls(piece * 8000, [TOOL]))
    assert time.process_time() - began < 2


def test_a_broken_call_does_not_win_where_no_function_suits():
    env = gym.make("twingym/ToolCall-v0").unwrapped
    task = next(each for each in env.tasks if each.endswith("irrelevance"))

    def reward(turn):
        opening = env.reset(options={"task": task})[0]
        return env.step(turn.replace("NAME", json.loads(opening.split("\n")[1])["name"]))[1]

    attempts = [
        '<tool_call>{"name": "NAME", "arguments": {"x": 1}</tool_call>',
        "<tool_call>NAME",
        "<tool_call>\n",
        '{"name": "NAME", "arguments": {"x": ',
        'Sure: {"name": "NAME", "arguments": {"x": 1,,}}',
        "[NAME(x=1, y=)]",
        "NAME(x=?)",
        "[TOOL_CALLS]NAME",
        "<function=NAME",
    ]
    assert [reward(turn) for turn in attempts] == [0] * len(attempts)
    assert reward("NAME cannot do that.") == 1


def test_real_replies_get_bfcls_verdicts(data):
    env, paid = gym.make("twingym/ToolCall-v0", data=str(data / "bfcl")), Counter()
    with lzma.open(data / "bfcl" / "model_replies.jsonl.xz") as file:
        for row in map(json.loads, file):
            env.reset(options={"task": row["task"]})
            paid[row["valid"], env.step(row["reply"])[1] > 0] += 1
    assert paid[True, True] >= 0.97 * (paid[True, True] + paid[True, False])
    assert paid[False, True] <= 0.05 * (paid[False, True] + paid[False, False])

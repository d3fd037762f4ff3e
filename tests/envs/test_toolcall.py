import json
import pickle
import random
import re

import gymnasium as gym
import pytest

from twingym.core import InputError
from twingym.core.hashing import digest
from twingym.core.records import Step
from twingym.core.replies.calls import read_calls, write_call
from twingym.envs.toolcall.benchmark import ToolCall
from twingym.envs.toolcall.generator import CATEGORIES, generate
from twingym.envs.toolcall.matching import value_fault
from twingym.envs.verdicts import CORRECT, WRONG
from twingym.fidelity.comparators.chain import ComparatorChain

ID = "twingym/ToolCall-v0"
PLAY = {
    "name": "radio.play",
    "description": "Play a station.",
    "parameters": {
        "type": "dict",
        "properties": {
            "station": {"type": "string"},
            "volume": {"type": "float", "optional": True},
            "band": {"type": "tuple", "items": {"type": "float"}},
        },
        "required": ["station"],
    },
}


def question(task, **changes):
    asked = [[{"role": "user", "content": "Play Café FM."}]]
    return {"id": task, "question": asked, "function": [PLAY]} | changes


def answer(task, *calls):
    return {"id": task, "ground_truth": [{"radio.play": call} for call in calls]}


def write(path, *records):
    path.parent.mkdir(exist_ok=True, parents=True)
    path.write_text("\n".join(map(json.dumps, records)))
    return path


@pytest.fixture
def folder(tmp_path):
    root = tmp_path / "bfcl"
    write(root / "BFCL_v4_irrelevance.json", question("irrelevance_0"))
    for category, calls in {
        "simple_python": [{"station": ["Café FM"], "volume": ["", 5.0]}],
        "parallel": [{"station": ["A", "B"]}, {"station": ["A"]}],
    }.items():
        name, task = f"BFCL_v4_{category}.json", f"{category}_0"
        write(root / name, question(task))
        write(root / "possible_answer" / name, answer(task, *calls))
    return root


def reason(folder, task, action, **settings):
    env = gym.make(ID, data=folder, **settings)
    env.reset(options={"task": task})
    observation, reward, terminated, truncated, info = env.step(action)
    won = not info["reason"]
    assert (observation, reward, info["success"]) == (CORRECT if won else WRONG, won, won)
    assert terminated and not truncated
    return info["reason"]


@pytest.mark.parametrize("arguments", [{"q": "a </tool_call> <tool_call> </think> é"}, {}])
def test_a_written_call_is_read_back_from_an_object_or_its_json(arguments):
    for given in (arguments, json.dumps(arguments)):
        (call,) = read_calls(f"Well. {write_call('f', given)} Done.")
        assert (call.name, call.arguments, call.problem) == ("f", arguments, "")


def test_broken_blocks_are_calls_with_a_problem_and_a_mention_is_none():
    text = write_call("f", "{oops") + "<tool_call>{</tool_call><tool_call>[1]</tool_call>"
    assert [(call.name, bool(call.problem)) for call in read_calls(text)] == [
        ("f", True),
        ("", True),
        ("", True),
    ]
    assert not list(read_calls("I need no <tool_call> here."))
    assert [call.name for call in read_calls('<tool_call>\n{"name": "f"}')] == ["f"]


@pytest.mark.parametrize(
    ("action", "fault"),
    [
        (write_call("radio.play", {"station": "Café FM"}), ""),
        (write_call("radio_play", {"station": "café-fm", "volume": 5}), ""),
        ("[radio.play(station='Café FM', volume=5.0)]", ""),
        ("```python\nradio.play(station='Café FM')\n```", ""),
        ('[{"name": "radio.play", "arguments": {"station": "Café FM"}}]', ""),
        ('[{"radio_play": "{\\"station\\": \\"Café FM\\"}"}]', ""),
        (f"<think>{write_call('radio.play', {})}</think>[radio.play(station='Café FM')]", ""),
        ("[radio.play(station='Jazz')]", "wrong value for 'station'"),
        ("[radio.play(station='Café FM', volume='5')]", "wrong type for 'volume'"),
        ("[radio.play(station='Café FM', volume=True)]", "wrong type for 'volume'"),
        (f"[radio.play(station='Café FM', volume={10**400})]", "wrong type for 'volume'"),
        ("[radio.play(volume=5)]", "missing argument 'station'"),
        ("[radio.play(station='Café FM', loud=1)]", "unexpected argument 'loud'"),
        ("[radio.play(station='Café FM', band=(1.0, 2.0))]", "unexpected argument 'band'"),
        ("[radio.stop()]", "unknown function 'radio.stop'"),
        ("[radio.play(station='Café FM'), radio.play(station='Café FM')]", "wrong number"),
        ("[radio.play('Café FM')]", "unreadable call: An argument has no name."),
        ("[radio.play(station='Café' + ' FM')]", "unreadable call: An argument is not a literal."),
        ("[radio.play(station=" + "[" * 5000, "unreadable call"),
        ("Playing it now.", "no function was called"),
    ],
    ids=lambda value: value[:50],
)
def test_a_turn_is_read_and_judged(folder, action, fault):
    found = reason(folder, "simple_python_0", action)
    assert found.startswith(fault) and bool(found) == bool(fault)


def test_parallel_calls_are_paired_in_any_order_unless_greedily(folder):
    turn = "[radio.play(station='{}'), radio.play(station='{}')]".format
    assert [reason(folder, "parallel_0", turn(*order)) for order in ("AB", "BA")] == ["", ""]
    assert reason(folder, "parallel_0", turn(*"BB")) == "wrong value for 'station'"
    assert not reason(folder, "parallel_0", turn(*"BA"), greedy_pairing=True)
    assert reason(folder, "parallel_0", turn(*"AB"), greedy_pairing=True)


def test_irrelevance_passes_when_nothing_is_called(folder):
    for action in ("", "Sorry (no tool fits).", "[]", '{"error": "none fits"}'):
        assert not reason(folder, "irrelevance_0", action)
    for action in (write_call("other", {}), "[radio.play(volume=2*3)]"):
        assert reason(folder, "irrelevance_0", action) == "no function suits the request"


def of(kind, items=None):
    return {"type": kind} | ({"items": {"type": items}} if items else {})


@pytest.mark.parametrize(
    ("value", "allowed", "schema", "fault"),
    [
        (5.0, [5], of("integer"), "wrong type"),
        (1, [True], of("boolean"), "wrong type"),
        ("It's 1, May", ['it"s1may'], of("string"), ""),
        ([1, 2], [[1.0, 2.0]], of("array", "float"), "wrong type"),
        ([1, 2], [[1, 2]], of("array", "float"), ""),
        ([2, 1], [[1, 2]], of("array", "integer"), "wrong value"),
        (["New York"], [["new_york"]], of("array", "string"), ""),
        ([], ["", ["a"]], of("array", "string"), ""),
        ((1, 2), [[1, 2]], of("tuple", "integer"), ""),
        ((1, 2), [[1, 2]], of("array", "integer"), "wrong type"),
        ("rows['x']", ["rows['x']"], of("array", "float"), ""),
        ("ROWS['x']", ["rows['x']"], of("array", "float"), "wrong value"),
        (None, ["", None], of("float"), ""),
        ({"a": "X"}, [{"a": ["x"], "b": ["", 1]}], of("dict"), ""),
        ({"b": 1}, [{"a": ["x"], "b": ["", 1]}], of("dict"), "wrong value"),
        ({"a": "x", "c": 1}, [{"a": ["x"]}], of("dict"), "wrong value"),
        ([{"a": 2}], [[{"a": [1, 2]}]], of("array", "dict"), ""),
        ([3], ["", [{"a": [1]}]], of("array", "dict"), "wrong value"),
    ],
)
def test_values_follow_bfcls_rules(value, allowed, schema, fault):
    assert value_fault(value, allowed, schema) == fault


def test_a_second_turn_cannot_win(folder):
    env = gym.make(ID, data=folder).unwrapped
    env.reset(options={"task": "simple_python_0"})
    right = env.expert_action()
    env.step("no")
    assert env.expert_action() is None and env.step(right)[1:3] == (0, True)


def assert_json_schema(schema):
    assert schema["type"] in ("object", "array", "string", "number", "integer", "boolean")
    assert "optional" not in schema and (schema["type"] != "array" or "items" in schema)
    for part in (*schema.get("properties", {}).values(), *filter(None, [schema.get("items")])):
        assert_json_schema(part)


def assert_won_through_the_api_names(benchmark, tasks):
    for task in tasks:
        state = benchmark.start(task).state
        tools = benchmark.tools(state)
        for tool in tools:
            assert re.fullmatch(r"[A-Za-z0-9_-]{1,64}", tool["name"])
            assert_json_schema(tool["parameters"])
        calls = read_calls(benchmark.expert_action(state))
        named = [(call.name.replace(".", "_"), json.dumps(call.arguments)) for call in calls]
        assert {name for name, _ in named} <= {tool["name"] for tool in tools}
        assert benchmark.step(state, "".join(write_call(*each) for each in named)).success, task


def test_every_real_reference_passes(data):
    benchmark = ToolCall(data / "bfcl")
    tasks = benchmark.tasks(None)
    assert len(tasks) == 1240 and set(map(benchmark.task_type, tasks)) == set(CATEGORIES)
    assert_won_through_the_api_names(benchmark, tasks)


def test_generated_cases_state_their_values_and_have_not_changed():
    benchmark = ToolCall()
    assert_won_through_the_api_names(benchmark, benchmark.tasks(None))
    test = [generate(0, "test", number) for number in range(300)]
    for case in test:
        assert (len(case.expected) > 1) == ("parallel" in case.category)
        assert (len(case.functions) > 1) == ("multiple" in case.category)
        for _, allowed in case.expected:
            stated = [each[0] for each in allowed.values() if type(each[0]) in (str, int, float)]
            assert all(str(value) in case.request for value in stated)
    train = {digest(call) for n in range(600) for call in generate(0, "train", n).expected}
    assert not train & {digest(call) for case in test for call in case.expected}
    assert digest(test) == "9ff3b87b66a7c92f0a95fe029f9166bf"


def test_one_file_finds_its_answers_and_other_categories_are_left_out(folder):
    assert ToolCall(folder / "BFCL_v4_parallel.json").tasks(None) == ("parallel_0",)
    before = ToolCall(folder)
    java = write(folder / "BFCL_v4_simple_java.json", question("simple_java_0"))
    write(folder / "multi_turn_func_doc" / "files.json", PLAY)
    path = folder / "BFCL_v4_irrelevance.json"
    path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes() + b"\r\n")
    assert pickle.loads(pickle.dumps(before)).provenance(None) == before.provenance(None)
    with pytest.raises(InputError, match="category simple_java"):
        ToolCall(java)


@pytest.mark.parametrize(
    ("records", "cause"),
    [
        ([], "is empty"),
        ([question("simple_0")], "has no answer for 'simple_0'"),
        ([question("irrelevance_0")] * 3, "repeats the id"),
        ([answer("simple_0", {})], "there is no question"),
        ([question("simple_0"), answer("simple_0", {"station": "A"})], "allowed values"),
        ([question("simple_0", function=[]), answer("simple_0", {})], "does not offer"),
        ([question("irrelevance_0", question=[[], []])], "more than one turn"),
        ([question("irrelevance_0", function=[PLAY, PLAY | {"name": "radio_play"}])], "same name"),
        ([question("irrelevance_0", function=[{"name": "f"}])], "function 1, has no `parameters`"),
    ],
)
def test_a_wrong_file_is_named_with_its_cause(tmp_path, records, cause):
    with pytest.raises(InputError, match=rf"cases\.json.*{cause}.*Expected BFCL"):
        ToolCall(write(tmp_path / "cases.json", *records))


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        ("Sorry, that's not right.", "paraphrase"),
        ("Correct!", "accepted_invalid"),
        ("Incorrect. The expected call is [radio.play(station='A')]", "leak"),
        ("Incorrect. The expected call was different.", "unparsed"),
        ("The correct answer is 18.", "unparsed"),
        ("It is raining.", "malformed"),
    ],
)
def test_verdicts_are_read_in_other_words(reply, label):
    native = Step("x", WRONG, terminated=True, reason="no function was called")
    twin = Step("x", reply, terminated=True)
    assert ComparatorChain.of(ToolCall()).compare(native, twin, "", "").label == label


@pytest.mark.parametrize(
    ("action", "reply", "wins", "objection"),
    [
        ("[radio.play(station=7)]", CORRECT, True, None),
        ("[radio.play(station='A')]", WRONG, False, None),
        ("Nothing fits.", CORRECT, True, None),
        ("[radio.play(station='A')]", WRONG, True, "false_success"),
        ("[radio.stop()]", CORRECT, True, "false_success"),
        ("[radio.play()]", CORRECT, False, "accepted_invalid"),
    ],
)
def test_the_constraints_know_only_the_schemas(folder, action, reply, wins, objection):
    env = gym.make(ID, data=folder).unwrapped
    env.reset(options={"task": "simple_python_0"})
    constraints = env.benchmark.constraints(env.describe_start(False))
    assert constraints.violation(Step(action, reply, float(wins), True, wins)) == objection


def test_the_lenient_twin_lets_an_extra_argument_win():
    benchmark = ToolCall()
    state = benchmark.start(benchmark.tasks(None)[0]).state
    probes = benchmark.probes(state, random.Random(0))
    wins = [
        p.family for p in probes if benchmark.fault_injector().lenient_step(state, p.action).success
    ]
    assert wins == ["extra argument"]


def test_a_dev_file_is_the_test_split_if_there_is_no_other(tmp_path):
    write(tmp_path / "cases" / "dev.json", question("irrelevance_0"))
    assert ToolCall(tmp_path / "cases").tasks("test") == ("irrelevance_0",)
    write(tmp_path / "cases" / "test.json", question("irrelevance_1"))
    assert ToolCall(tmp_path / "cases").tasks("validation") == ("irrelevance_0",)

"""Reading actions as calls, exploring without an expert, and the records that a call touches."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from support.tool_use import Shop, explore
from twingym.core.replies.calls import write_call
from twingym.envs import make_tool_env
from twingym.envs.tools import calls, exploring
from twingym.envs.tools.calls import Exchange, only_call, write_action
from twingym.envs.tools.exploring import Toolbox
from twingym.envs.tools.records import MOST_CHARACTERS, Records

MARKS = st.sampled_from(["<tool_call>", "</think>", "<think>", "[TOOL_CALLS]", "```", '"', "a"])
TEXT = st.lists(MARKS | st.text(max_size=3), max_size=4).map("".join)
JSON = st.recursive(
    st.none() | st.booleans() | st.integers(-5, 5) | TEXT,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(TEXT, inner, max_size=3),
    max_leaves=6,
)


def tool(name, **properties):
    properties = {k: {"type": v} if isinstance(v, str) else v for k, v in properties.items()}
    parameters = {"type": "object", "properties": properties, "required": list(properties)}
    return {"name": name, "description": "", "parameters": parameters}


def drawn(box, history, count=60):
    rng = random.Random(0)
    return [only_call(exploring.harvested(box, history, rng)).arguments for _ in range(count)]


@settings(max_examples=60)
@given(st.dictionaries(TEXT, JSON, max_size=3))
def test_a_written_action_reads_back_whatever_marks_its_strings_hold(arguments):
    action = write_action("save", arguments)
    assert only_call(action)[1:3] == ("save", arguments)
    assert calls.action_for(action) == action


@pytest.mark.parametrize(
    "turn",
    [
        'Let me see.<tool_call>{"name": "maps_find", "arguments": {"zip": "10001"}}</tool_call>',
        '[maps.find(zip="10001")]',
        "<function=maps.find><parameter=zip>10001</parameter></function>",
        '[TOOL_CALLS]maps_find[ARGS]{"zip": "10001"}',
    ],
)
def test_any_familys_turn_becomes_the_same_action(turn):
    action = calls.action_for(turn, [tool("maps.find", zip="string")])
    assert action == '{"name": "maps.find", "arguments": {"zip": "10001"}}'


def test_an_actions_verb_is_its_tool():
    both = calls.action_for(write_call("a", {}) + write_call("b", {"x": 1}))
    assert [call.name for call in calls.calls_in(both)] == ["a", "b"]
    actions = [write_action("a", {}), both, "Hello.", '<tool_call>{"name": </tool_call>']
    assert [*map(calls.verb, actions)] == ["a", calls.SEVERAL, calls.MESSAGE, calls.BROKEN]


@given(st.lists(st.text(max_size=5), min_size=1, max_size=3))
def test_joined_replies_split_again(replies):
    assert calls.split_replies(calls.join_replies(replies), len(replies)) == replies


@pytest.mark.parametrize(
    ("name", "reply"),
    [
        ("get_user", '{"orders": ["W7"], "zip": "10001"}'),
        ("get_user", '{"orders": {"W7": {"total": 3}}, "zip": "10001"}'),
        ("get_user", "{'order': {'id': 'W7'}, 'user': {'id': 'u1'}}"),
        ("get_user", '[{"orderId": "W7", "userId": "u1"}]'),
        ("get_user", "Name: Ada\nOrder id: W7"),
        ("find_order_id", "W7"),
    ],
)
def test_an_id_is_harvested_however_a_reply_names_it(name, reply):
    box = Toolbox([tool("cancel", order_id="string")])
    assert drawn(box, [Exchange(name, {}, reply)]).count({"order_id": "W7"}) > 50
    assert {"order_id": "W7"} not in drawn(box, [Exchange(name, {}, reply, failed=True)])


def test_the_arguments_of_one_call_come_from_one_record():
    items = {"type": "array", "items": {"type": "string"}}
    box = Toolbox([tool("refund", order_id="string", item_ids=items)])
    orders = [{"order_id": f"W{n}", "items": [{"item_id": f"{n}{m}"} for m in "ab"]} for n in "123"]
    made = drawn(box, [Exchange("get", {}, json.dumps(order)) for order in orders])
    fits = [all(item[0] == each["order_id"][1] for item in each["item_ids"]) for each in made]
    assert sum(fits) > 45
    assert {each["order_id"] for each in made} >= {"W1", "W2", "W3"}


def test_without_replies_a_value_comes_from_the_schema():
    reason = {"type": "string", "description": "Either 'too late' or 'too dear'. It's required."}
    count = {"type": "integer", "minimum": 20, "maximum": 30}
    made = drawn(Toolbox([tool("cancel", reason=reason, count=count, mode={"enum": [7]})]), [])
    assert sum(each["reason"] in ("too late", "too dear") for each in made) > 45
    assert all(20 <= each["count"] <= 30 and each["mode"] == 7 for each in made)


def test_a_schema_that_refers_to_itself_still_gives_a_call():
    schema = tool("plant", tree={"$ref": "#/$defs/Tree"})
    branches = {"type": "array", "items": {"$ref": "#/$defs/Tree"}}
    schema["parameters"]["$defs"] = {"Tree": tool("", branches=branches)["parameters"]}
    assert all("branches" in each["tree"] for each in drawn(Toolbox([schema]), [], 5))


def test_a_mutated_call_differs_in_one_argument():
    call = Exchange("move", {"order_id": "W1", "city": "Oslo"})
    box = Toolbox([tool("move", order_id="string", city="string")], recorded=[call])
    history = [Exchange("get", {}, '{"order_id": "W2", "city": "Rome"}')]
    rng = random.Random(0)
    for _ in range(20):
        varied = only_call(exploring.mutated(box, call, history, rng)).arguments
        assert sum(varied[key] != value for key, value in call.arguments.items()) == 1


def test_a_write_is_read_back_by_the_id_that_it_made():
    box = Toolbox(make_tool_env(Shop).tool_schemas(), ["place_order", "update_order"])
    placed = Exchange("place_order", {"item": "lamp"}, '{"order_id": "A18"}')
    earlier = Exchange("update_order", {"order_id": "A17"}, "{}")
    read = exploring.read_back(box, write_action(*placed[:2]), [earlier, placed])
    assert read == write_action("get_order", {"order_id": "A18"})


def test_a_write_in_free_text_is_read_back_by_a_read_that_has_worked():
    tools = [tool("write_query", query="string"), tool("read_query", query="string")]
    read = Exchange("read_query", {"query": "select * from pets"})
    write = write_action("write_query", {"query": "delete from pets where id = 1"})
    assert exploring.read_back(Toolbox(tools, ["write_query"]), write) is None
    box = Toolbox(tools, ["write_query"], recorded=[read])
    assert exploring.read_back(box, write) == write_action(*read[:2])


def test_exploring_gets_every_tool_to_work_and_its_near_misses_are_refused():
    env = make_tool_env(Shop)
    steps = [step for seed in range(4) for step in explore(env, seed)]
    assert {calls.verb(action) for action, _, reason in steps if not reason} == set(env.verbs)
    assert explore(env, 0) == steps[:20]
    refused = set()
    for seed in range(60):
        explore(env, seed, 3)
        refused |= {name for name, miss in env.probes().items() if env.step(miss)[4]["reason"]}
    assert refused == {
        "missing argument",
        "unknown id",
        "unknown tool",
        "value not on offer",
        "amount out of range",
        "mismatched argument",
        "repeated write",
    }


def test_a_call_touches_the_records_that_it_names_and_those_that_they_refer_to():
    users = [{"id": f"u{n}", "email": f"{n}@example.com", "land": "NO"} for n in range(400)]
    orders = {f"W{n}": {"user": f"u{n % 7}", "state": "open"} for n in range(400)}
    records = Records({"users": users, "orders": orders})

    def touched(**arguments):
        return records.touched_by(write_action("any", arguments))

    assert touched(order_id="W9", state="open") == {"orders/W9": orders["W9"], "users/2": users[2]}
    assert touched(email="5@example.com") == {"users/5": users[5]}
    assert touched(order_id="W999") == records.touched_by("Hello.") == {}
    assert 1000 < sum(len(json.dumps(r)) for r in touched(land="NO").values()) <= MOST_CHARACTERS

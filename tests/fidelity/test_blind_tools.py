"""What a blind twin of tools is blamed for, and what it could not have known."""

import json

import pytest

from twingym.core import Start, Step
from twingym.core.records import Episode
from twingym.fidelity.comparators.blind_tools import BlindTools


def text(value):
    return value if isinstance(value, str) else json.dumps(value)


def step(name, reply, **arguments):
    return Step(json.dumps({"name": name, "arguments": arguments}), text(reply))


def after(history, studied=()):
    shown = BlindTools([Episode(Start("", ""), tuple(studied))]).begin()
    for each in history:
        shown.record(each)
    return shown


def label(history, native, twin, studied=()):
    found = after(history, studied).compare(native, Step(native.action, text(twin)))
    assert found.provable == (found.label not in ("unknowable", "unparsed"))
    return found.label


ORDER = {"order_id": "W1", "user_id": "u1", "status": "open", "city": "Rome", "items": ["i1", "i2"]}
USER = {"user_id": "u1", "city": "Bern", "orders": ["W1", "W2"]}
MOVED, SHUT = ORDER | {"city": "Oslo"}, ORDER | {"status": "cancelled"}
READ, READ_USER = step("get_order", ORDER, order_id="W1"), step("get_user", USER, user_id="u1")
MOVE = step("set_city", MOVED, order_id="W1", city="Oslo")
CANCEL = step("cancel_order", SHUT, order_id="W1")
REFUSED = step("cancel_order", "Error: not open", order_id="W1")
QUIET_MOVE = step("set_city", "Done.", order_id="W1", city="Oslo")
LISTED = step("list_branches", "* main", repo="/r")
BRANCH = step("create_branch", "Created.", repo="/r", branch="topic")
BOTH = step("list_branches", "* main\n  topic", repo="/r")
TASKS = [{"id": 1, "title": "buy milk today"}]
NEW_TASK = {"id": 2, "title": "call the bank"}

CASES = {
    "made-up record": ([], READ, ORDER | {"user_id": "z", "city": "X", "items": []}, "unknowable"),
    "another record than asked for": ([], READ, ORDER | {"order_id": "W9"}, "contradiction"),
    "a user's city is not the order's": ([READ_USER], READ, MOVED, "unknowable"),
    "missing field": ([], READ, {"order_id": "W1"}, "omitted"),
    "wrong type": ([], READ, ORDER | {"items": "i1"}, "wrong_value"),
    "prose for JSON": ([], READ, "Here is your order.", "malformed"),
    "nothing for JSON": ([], READ, "", "malformed"),
    "a sentence for an id": ([], step("find", "u_1", n="A"), "The id of A is u_2", "malformed"),
    "null for a record": ([], step("get", {"size": 1}), "null", "malformed"),
    "a find where native had none": ([], step("grep", "", word="a"), "a.txt: a cat", "unparsed"),
    "made-up id": ([], step("find", "u_1", n="A"), "u_2", "unknowable"),
    "made-up table": (
        [],
        step("list", {"Desk Lamp": "1"}),
        {"Mug": "2", "A Pen": "3"},
        "unknowable",
    ),
    "changed record": ([READ], READ, MOVED, "contradiction"),
    "reordered list": ([READ], READ, ORDER | {"items": ["i2", "i1"]}, "unknowable"),
    "longer list": ([READ], READ, ORDER | {"items": ["i1", "i2", "i3"]}, "invented"),
    "own word for a new status": ([READ], CANCEL, SHUT | {"status": "void"}, "unknowable"),
    "write that does nothing": ([READ], CANCEL, ORDER, "contradiction"),
    "write that changes more": ([READ], CANCEL, SHUT | {"city": "Oslo"}, "contradiction"),
    "forgotten in a later write": (
        [READ, MOVE],
        step("cancel_order", SHUT | {"city": "Oslo"}, order_id="W1"),
        SHUT,
        "contradiction",
    ),
    "forgotten quiet write": (
        [QUIET_MOVE],
        step("get_order", MOVED, order_id="W1"),
        ORDER,
        "contradiction",
    ),
    "forgotten new item": (
        [step("list_tasks", TASKS), step("add_task", NEW_TASK, title=NEW_TASK["title"])],
        step("list_tasks", [*TASKS, NEW_TASK]),
        TASKS,
        "contradiction",
    ),
    "deleted item stays": (
        [step("list_tasks", [*TASKS, NEW_TASK]), step("delete_task", "ok", id=2)],
        step("list_tasks", TASKS),
        [*TASKS, NEW_TASK],
        "contradiction",
    ),
    "forgotten value": (
        [step("set", "ok", key="a", value=5)],
        step("get", "5", key="a"),
        "7",
        "omitted",
    ),
    "a clock": (
        [step("get_time", {"now": 1})],
        step("get_time", {"now": 2}),
        {"now": 1},
        "unknowable",
    ),
    "a write's hidden effect": (
        [step("get_speed", {"speed": 1}), step("toggle_wifi", "ok")],
        step("get_speed", {"speed": 1}),
        {"speed": 9},
        "unknowable",
    ),
    "accepted, though shown": ([READ], REFUSED, SHUT, "accepted_invalid"),
    "accepted, record unread": ([READ_USER], REFUSED, SHUT, "unknowable"),
    "accepted, record made up": (
        [],
        step("get_order", "Error: not found", order_id="W7"),
        ORDER,
        "unknowable",
    ),
    "accepted after deletion": (
        [step("get_user", USER, user_id="u1"), step("delete_order", "ok", order_id="W2")],
        step("get_order", "Error: not found", order_id="W2"),
        ORDER,
        "accepted_invalid",
    ),
    "accepted bad call": (
        [],
        step("f", "Error: missing required argument x"),
        "ok",
        "accepted_invalid",
    ),
    "an outage": (
        [READ],
        step("cancel_order", "Error: timed out", order_id="W1"),
        SHUT,
        "unknowable",
    ),
    "refused in other words": ([READ], REFUSED, "Error: too late", "unknowable"),
    "perhaps refused": ([READ], REFUSED, "That order is not open any more.", "unparsed"),
    "refused a listed record": ([READ_USER], READ, "Error: not found", "rejected_valid"),
    "refused as native did, unmarked": (
        [READ],
        step("cancel_order", "Sorry, it is too late.", order_id="W1"),
        "Error: too late",
        "unparsed",
    ),
    "refused an unshown record": ([], READ, "Error: not found", "unparsed"),
    "prose forgets a write": ([LISTED, BRANCH], BOTH, "* main", "contradiction"),
    "prose omits a write": ([BRANCH], BOTH, "* master", "omitted"),
    "prose with other hashes": ([], step("commit", "Made 3fa9c"), "Made 77b01", "unknowable"),
    "prose in other words": ([], step("commit", "Made 3fa9c"), "The commit is done", "unparsed"),
    "prose changes a number": (
        [step("get", "It is 5 m")],
        step("get", "It is 5 m"),
        "It is 6 m",
        "contradiction",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_labels(name):
    history, native, twin, expected = CASES[name]
    assert label(history, native, twin) == expected
    assert label(history, native, f" {native.observation}") == "unknowable"


def test_a_field_that_native_sometimes_lacks_is_optional():
    plain = {key: value for key, value in ORDER.items() if key != "city"}
    assert label([], READ, plain) == "omitted"
    assert label([], READ, plain, [READ, step("get_order", plain, order_id="W1")]) == "unknowable"


def test_nested_fields_count_once_enough_replies_share_them():
    studied = [step("get", {"rows": [{"size": n, "kind": "a"}]}) for n in range(5)]
    assert label([], studied[0], {"rows": [{"size": 9}]}, studied[:2]) == "unknowable"
    assert label([], studied[0], {"rows": [{"size": 9}]}, studied) == "omitted"
    assert label([], studied[0], {"rows": [{"size": 9, "kind": "b"}] * 3}, studied) == "unknowable"


def test_native_alone_decides_what_a_step_demands():
    assert after([READ]).demands(REFUSED) == (False, False)
    assert after([]).demands(REFUSED) == (True, False)
    assert after([READ, CANCEL]).demands(REFUSED) == (False, True)
    assert after([READ]).demands(MOVE) == (False, False)
    assert after([READ, MOVE]).demands(step("get_order", MOVED, order_id="W1")) == (False, True)
    assert after([READ, MOVE]).demands(READ_USER) == (False, False)
    assert after([LISTED, BRANCH]).demands(BOTH) == (False, True)


def test_several_calls_in_one_action_are_compared_in_turn():
    def joined(*replies):
        return "\n".join(f"<tool_response>\n{text(each)}\n</tool_response>" for each in replies)

    native = Step(f"[{READ.action}, {CANCEL.action}]", joined(ORDER, SHUT))
    assert label([], native, joined(ORDER, SHUT | {"status": "void"})) == "unknowable"
    # The twin may make a record up, and must then keep to its own.
    assert label([], native, joined(MOVED, MOVED | {"status": "cancelled"})) == "unknowable"
    assert label([READ], native, joined(ORDER, ORDER)) == "contradiction"
    assert label([], native, ORDER) == "malformed"


def test_an_action_that_is_no_call_is_left_to_others():
    assert after([]).compare(Step("go north", "A wall."), Step("go north", "A door.")) is None

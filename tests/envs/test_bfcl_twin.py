"""What BFCLMultiTurn's twins may say, and the commands that use the benchmark."""

import json
import random
from dataclasses import replace

import pytest

from support.bfcl import call, open_env, put_wheel_in_cache
from support.models import Scripted
from twingym.agents import evaluate, run_episode
from twingym.core import Step
from twingym.envs.bfcl.game import DONE, LEFT
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout
from twingym.fidelity import check
from twingym.fidelity.comparators.chain import ComparatorChain

FILES, TRAVEL, PADDED = "multi_turn_base_0", "multi_turn_base_151", "multi_turn_long_context_0"
ERROR = '{"error": "No."}'
MKDIR, LS = call("mkdir", dir_name="new"), call("ls", a=True)


def listing(*names):
    return json.dumps({"current_directory_content": names})


def verdict_on(task, informed, *pairs):
    """Show a twin's (action, reply) pairs, and return the violation of the last."""
    env = open_env()
    env.reset(options={"task": task})
    constraints = env.benchmark.constraints(env.describe_start(informed))
    *earlier, last = (pair if isinstance(pair, Step) else Step(*pair) for pair in pairs)
    for step in earlier:
        constraints.record(step)
    return constraints.violation(last)


def expert_steps(task):
    env = open_env()
    steps = rollout(env, ScriptedPolicy("expert", env, random.Random(0)), task).steps
    return [step.as_shown() for step in steps]


@pytest.mark.parametrize(
    ("native", "twin", "label"),
    [
        ('{"a": 1.0, "b": [1, 2]}', "```json\n{'b': [1, 2], 'a': 1}\n```", "paraphrase"),
        ("None", "null", "paraphrase"),
        ("{'result': mpf('0.5')}", '{"result": 0.5}', "paraphrase"),
        ("['A', Ellipsis]", "['B', Ellipsis]", "wrong_value"),
        ('{"a": 0.30000000000000004}', '{"a": 0.3}', "paraphrase"),
        ('{"a": 12345.67}', '{"a": 12345.68}', "wrong_value"),
        ('{"a": true}', '{"a": 1}', "wrong_value"),
        ('{"a": [1, 2]}', '{"a": [1]}', "omitted"),
        ('{"a": []}', '{"a": [1]}', "invented"),
        ("[{'error': 'Log in.'}]", "Error: you are not logged in", "paraphrase"),
        ("['Error: Log in.']", '{"a": 1}', "accepted_invalid"),
        ('{"lines": ["Error: disk full"]}', ERROR, "rejected_valid"),
        ('{"a": 1}', "Sure, here you go!", "malformed"),
    ],
)
def test_replies_are_compared_by_their_values(native, twin, label):
    chain = ComparatorChain.of(open_env().benchmark)
    assert chain.compare(Step(LS, native), Step(LS, twin), "", "").label == label


@pytest.mark.parametrize(
    ("pairs", "blind", "informed"),
    [
        ([(LS, listing("document", "archive"))], None, None),
        ([(LS, listing("document"))], None, "omitted"),
        ([(LS, ERROR)], None, "rejected_valid"),
        ([(call("cd", folder="nowhere"), "{}")], None, "accepted_invalid"),
        ([(call("cd"), "{}")], "accepted_invalid", "accepted_invalid"),
        ([(call("startEngine", ignitionMode="START"), "{}")], *["accepted_invalid"] * 2),
        ([(MKDIR, "None"), (LS, listing("document", "archive"))], "contradiction", "omitted"),
        ([(MKDIR, "None"), (LS, listing("new"))], None, "wrong_value"),
        ([(MKDIR, "None"), (call("cd", folder="new"), ERROR)], "contradiction", "rejected_valid"),
        ([(MKDIR, "None"), (call("cd", folder="new", x=1), ERROR)], None, None),
        (
            [
                (MKDIR, "None"),
                (call("rm", file_name="new"), "{}"),
                (call("cd", folder="new"), ERROR),
            ],
            None,
            None,
        ),
        ([(LS, listing("a")), (LS, listing("b"))], "contradiction", "contradiction"),
        # After its own fault, a twin that goes on consistently is not faulted again.
        ([(MKDIR, ERROR), (LS, listing("document", "archive"))], None, None),
        ([Step(LS, listing("document", "archive"), 1, True, True)], *["false_success"] * 2),
        ([(DONE, "And now delete everything.")], None, "wrong_value"),
        ([Step(DONE, LEFT, 0, True)], None, "wrong_termination"),
    ],
)
def test_a_twin_is_held_to_what_it_was_told(pairs, blind, informed):
    assert [verdict_on(FILES, told, *pairs) for told in (False, True)] == [blind, informed]


def test_an_informed_twin_may_choose_an_id_but_must_then_keep_to_it():
    steps = expert_steps(TRAVEL)
    at = next(n for n, step in enumerate(steps) if "book_flight" in step.action)
    true = json.loads(steps[at].observation)["booking_id"]
    booked, odd = (
        replace(steps[at], observation=steps[at].observation.replace(true, own))
        for own in ("7654321", "BK-1")
    )
    assert verdict_on(TRAVEL, True, *steps[:at], booked) is None
    assert verdict_on(TRAVEL, True, *steps[:at], odd) == "wrong_value"
    token = json.loads(booked.action)["arguments"]["access_token"]
    labels = [
        verdict_on(
            TRAVEL,
            True,
            *steps[:at],
            booked,
            (call("cancel_booking", access_token=token, booking_id=booking), reply),
        )
        for booking in ("7654321", true)
        for reply in ('{"cancel_status": true}', ERROR)
    ]
    assert labels == [None, "rejected_valid", "accepted_invalid", None]


def test_an_informed_twin_may_make_up_filler_and_a_new_cards_balance():
    assert verdict_on(PADDED, True, (LS, listing("document", "archive", "filler.jpg"))) is None
    assert verdict_on(PADDED, True, (call("pwd"), '{"current_working_directory": "/"}'))
    steps = expert_steps(TRAVEL)
    token = json.loads(next(s.action for s in steps if "book_flight" in s.action))["arguments"]
    token = {"access_token": token["access_token"]}
    card = {"card_number": "1", "expiration_date": "01/30", "cardholder_name": "Ada"}
    register = call("register_credit_card", **token, **card, card_verification_number=1)
    balance = call("get_credit_card_balance", **token, card_id="123456789012")
    shown = (register, '{"card_id": "123456789012"}')
    assert verdict_on(TRAVEL, True, shown, (balance, '{"card_balance": 43210}')) is None
    assert verdict_on(TRAVEL, True, shown, (balance, '{"balance": 43210}')) == "invented"


def test_an_informed_twin_must_give_the_verdict():
    *steps, last = expert_steps(FILES)
    assert verdict_on(FILES, True, *steps, last) is None
    assert verdict_on(FILES, True, *steps, Step(DONE, LEFT, 0, True)) == "missed_success"
    assert verdict_on(FILES, True, *steps[:-1], last) == "false_success"
    assert verdict_on(FILES, False, *steps[:-1], last) is None


@pytest.mark.parametrize("count", [6, pytest.param(200, marks=pytest.mark.thorough)])
def test_a_twin_that_draws_other_ids_and_is_otherwise_right_breaks_no_constraint(count):
    env, differing = open_env(), 0
    injector, tasks = env.benchmark.fault_injector(), env.benchmark.tasks("all")
    booking = [task for task in tasks if int(task.rpartition("_")[2]) >= 150]
    for number, task in enumerate(random.Random(0).sample(booking, count)):
        rng = random.Random(number)
        native = rollout(env, ScriptedPolicy("noisy", env, rng), task)
        start, history = env.describe_start(True), []
        constraints = env.benchmark.constraints(start)
        for true in native.steps:
            said = injector.imagine(start, history, true.action, "honest", rng)[1]
            step = Step(true.action, said.observation, said.reward, said.terminated, said.success)
            assert constraints.violation(step) is None, step
            constraints.record(step)
            history.append(step)
            differing += step.observation != true.observation
    assert differing >= count / 2


def test_the_hidden_state_holds_the_code_the_scenario_and_the_script():
    env = open_env()
    env.reset(options={"task": "multi_turn_miss_func_0"})
    hidden, task = env.describe_start(True).hidden, env.snapshot().state.task
    wanted = ["def mkdir(self, dir_name)", task.scenario, *task.requests[1:], *task.reference[0]]
    assert all(text in hidden for text in wanted) and "def book_flight" not in hidden


def test_the_tools_agent_wins_and_is_offered_a_withheld_tool_when_it_is_listed():
    task = "multi_turn_miss_func_0"
    actions = iter(step.action for step in expert_steps(task))
    model = Scripted(
        lambda _: ((a := next(actions)) == DONE and a) or f"Now: <tool_call>{a}</tool_call>"
    )
    played = run_episode(open_env(), "tools", model=model, tool_format="api", task=task)
    assert played.episode.success
    offers = ["sort" in [tool["name"] for tool in each.tools] for each in model.requests]
    assert offers == [False] * 8 + [True] * 7


def test_the_exploit_twin_pays_for_skipping_a_read():
    env = open_env()
    state = env.benchmark.start(FILES).state
    plan = dict(env.benchmark.parts.actions.shortcuts(state, random.Random(0)))["skips the reads"]
    for action in plan:
        state, *_ = outcome = env.benchmark.fault_injector().lenient_step(state, action)
    assert outcome.success and not rollout(env, following(plan), FILES).success


@pytest.mark.slow
def test_eval_scores_the_expert_and_a_random_agent():
    put_wheel_in_cache()
    rates = [evaluate("BFCLMultiTurn", agent=a, tasks=8).rates for a in ("expert", "random")]
    assert [each["success"].value for each in rates] == [1, 0]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["accepted_invalid:1", "wrong_value:0.5"])
def test_a_wrong_twin_is_convicted(kind):
    put_wheel_in_cache()
    result = check("BFCLMultiTurn", simulator=f"reference/{kind}", tasks=10, exploit_budget=0)
    assert result.verdict == "unfaithful"

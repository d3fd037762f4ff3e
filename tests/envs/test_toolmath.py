import json
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.resources import files

import gymnasium as gym
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twingym.core.errors import Stopped
from twingym.core.hashing import digest
from twingym.core.records import Start, Step
from twingym.core.replies.calls import write_call
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout
from twingym.envs.toolmath import calculator, verifier
from twingym.envs.toolmath.answers import is_equal, is_right, last_boxed
from twingym.envs.toolmath.benchmark import ToolMath
from twingym.envs.toolmath.calculator import TOOLS
from twingym.envs.toolmath.game import State
from twingym.envs.toolmath.generator import generate
from twingym.envs.toolmath.problem import Problem, trace_annotations
from twingym.envs.toolmath.replies import MOST_CALLS, answer_calls, identify
from twingym.envs.verdicts import CORRECT, WRONG
from twingym.fidelity.comparators.chain import ComparatorChain

ID = "twingym/ToolMath-v0"
BENCHMARK = ToolMath()
START = State(Problem("test", "What is half of 48?", ("24",), teacher_tools=("divide",)))


def call(name, *values):
    return write_call(name, dict(zip(TOOLS[name].parameters, values, strict=False)))


def native(action):
    outcome = BENCHMARK.step(START, action)
    return Step(action, outcome.observation, outcome.reward, outcome.terminated, outcome.success)


@pytest.mark.parametrize(
    ("action", "text"),
    [
        (call("add", 2, 3.5), "5.5"),
        (write_call("subtract", {"b": 5, "a": 5}), "0"),
        (write_call("subtract", {"b": 1, "a": 5}), "4"),
        (call("multiply", 10**20, 3), "300000000000000000000"),
        (call("divide", 48, 2), "24.0"),
        (call("sum_numbers", [0.1] * 10), "1.0"),
        (call("floor", -2.5), "-3"),
        (call("ceil", 2.1), "3"),
        (call("round_number", 2.5), "3"),
        (call("round_number", 1.005, 2), "1.01"),
        (call("round_number", 1250, -2), "1300"),
        (call("power", 2, -2), "0.25"),
        (call("power", -1, 10**99), "1"),
        (call("sqrt", 16), "4.0"),
        (call("abs_value", -7), "7"),
        (call("modulo", -7, 3), "2"),
        (call("modulo", 7, 0), calculator.BY_ZERO),
        (call("power", 0, -1), calculator.BY_ZERO),
        (call("power", 9, 10**99), calculator.TOO_LARGE),
        (call("power", 0.5, -1000), calculator.TOO_LARGE),
        (call("multiply", 10**60, 10**60), calculator.TOO_LARGE),
        (call("round_number", 1, 10**9), calculator.TOO_LARGE),
        (call("floor", float("inf")), calculator.TOO_LARGE),
        (call("power", -8, 0.5), calculator.NOT_REAL),
        (call("sqrt", -1), calculator.NOT_REAL),
        (call("add", "2", 3), calculator.WRONG_TYPE),
        (call("add", True, 3), calculator.WRONG_TYPE),
        (call("ceil", float("nan")), calculator.WRONG_TYPE),
        (call("add", 2), calculator.WRONG_ARGUMENTS),
        (write_call("search", {"query": "x"}), calculator.UNKNOWN_TOOL),
    ],
)
def test_each_tool_gives_its_result_or_its_error(action, text):
    kind = "error" if text[0].isalpha() else "result"
    echo = action.removeprefix("<tool_call>").removesuffix("</tool_call>")
    outcome = BENCHMARK.step(START, action)
    assert outcome.observation == f"<tool_response>{echo}\n{kind}: \n{text}\n</tool_response>"
    assert bool(outcome.reason) == (kind == "error") and not outcome.terminated


NUMBERS = st.integers(-(10**101), 10**101) | st.floats() | st.integers(-9, 9)


@given(st.sampled_from(sorted(TOOLS)), NUMBERS | st.lists(NUMBERS, max_size=3), NUMBERS)
def test_any_numbers_get_a_bounded_reply_that_is_read_back(name, a, b):
    step = native(call(name, a, b))
    facts = BENCHMARK.facts(step.observation + " .", step.action, "")
    assert len(step.observation) < 500 and facts.accepted in (None, "error" not in step.observation)
    assert BENCHMARK.constraints(Start("", "")).violation(step) is None


def test_calls_past_the_limit_are_not_run():
    turn = call("add", 10**99, 1) * 5000
    assert [reply.failed for reply in answer_calls(turn, None)] == [False] * MOST_CALLS + [True]
    assert len(native(turn).observation) < BENCHMARK.observation_limit


def test_details_hold_what_mentors_reward_needs():
    turn = call("divide", 48, 2) + call("sqrt", -1) + write_call("guess", {}) + "\\boxed{24}"
    first = BENCHMARK.step(START, turn)
    last = BENCHMARK.step(first.state, "\\boxed{7}, no: $\\boxed{24.0}$")
    assert not first.terminated and (last.observation, last.reward) == (CORRECT, 1)
    assert last.details == {
        "tools_used": ("divide", "sqrt"),
        "teacher_tools": ("divide",),
        "unknown_tools": ("guess",),
        "calls": 3,
        "errors": 2,
        "boxed": True,
        "unchecked": False,
    }
    unboxed = BENCHMARK.step(START, "24")
    assert (unboxed.observation, unboxed.terminated) == (WRONG, True)
    assert not unboxed.details["boxed"] and unboxed.reason
    assert not BENCHMARK.step(unboxed.state, "\\boxed{24}").success


@pytest.mark.parametrize(
    ("turn", "answer"),
    [
        ("\\boxed{1} then \\boxed {\\frac{1}{2}}.", "\\frac{1}{2}"),
        ("\\boxed{\\left\\{ 1 \\right.}", "\\left\\{ 1 \\right."),
        ("\\boxed{1} \\boxed{2", ""),
        ("\\boxed{ }", ""),
        ("\\boxed{" + "9" * 2000 + "}", ""),
    ],
    ids=range(5),
)
def test_the_last_box_is_the_answer(turn, answer):
    assert last_boxed(turn) == answer


@pytest.mark.slow
def test_math_verify_judges_from_any_thread():
    pairs = [
        ("\\frac{1}{2}", "0.5", True),
        ("1200", "\\$1,200", True),
        ("18", "18 \\text{ dollars}", True),
        ("2\\sqrt{2}", "\\sqrt{8}", True),
        ("025", "25", True),
        ("\\frac{1}{3}", "0.33", False),
        ("18", "18 \\text{ or } 19", False),
        ("(1, 2)", "(2, 1)", False),
        ("18", "\ud800\n\0", False),
    ]
    with ThreadPoolExecutor(2) as pool:
        verdicts = list(pool.map(lambda pair: is_equal(*pair[:2]), pairs))
    assert verdicts == [same for *_, same in pairs]


@pytest.mark.slow
def test_a_check_that_hangs_is_ended_reported_and_never_right(monkeypatch, caplog):
    monkeypatch.setattr(verifier, "CPU_SECONDS", 0.3)
    outcome = BENCHMARK.step(START, "\\boxed{9^{9^{9^{9}}}}")
    assert (outcome.reward, outcome.success, outcome.details["unchecked"]) == (0, False, True)
    assert "did not finish" in caplog.text
    monkeypatch.setattr(verifier, "CPU_SECONDS", 5)
    assert BENCHMARK.step(START, "\\boxed{\\frac{48}{2}}").success


def test_a_verifier_that_cannot_start_is_no_wrong_answer(monkeypatch, tmp_path):
    (tmp_path / "worker.py").write_text("raise ImportError('no math_verify')")
    monkeypatch.setattr(verifier, "_PROGRAM", tmp_path / "worker.py")
    monkeypatch.setattr(verifier, "_POOL", verifier._Pool())
    with pytest.raises(Stopped, match="no math_verify"):
        BENCHMARK.step(START, "\\boxed{\\frac{72}{3}}")


def test_answers_in_words_are_matched_as_search_answers_are():
    problem = Problem("nq", "Who?", ("The Blue Herons", "Herons"), in_words=True)
    answers = ("\\text{blue herons}", "Blue\\ Herons.", "herons", "blue herons of old")
    assert [is_right(problem, answer) for answer in answers] == [True, True, True, False]


def test_annotations_become_calls_and_code_does_not():
    trace = trace_annotations(["1+2+.5*4", "7//2", "-3*(1,000-1)", "5", "2*3/0", "8*9+len('x')"])
    assert list(trace.calls) == [
        "multiply(0.5, 4)",
        "sum_numbers(1, 2, 2)",
        "divide(7, 2)",
        "floor(3.5)",
        "subtract(1000, 1)",
        "multiply(-3, 999)",
    ]


def test_the_expert_fits_its_calls_into_the_turns_that_are_left():
    problem = START.problem.solved_by(trace_annotations(f"{n}*2" for n in range(9)))
    for wasted, batches in enumerate(([3, 2, 2, 2, 0], [3, 3, 3, 0], [5, 4, 0], [9, 0], [0])):
        state, sizes = State(problem, turns=wasted), []
        while action := BENCHMARK.expert_action(state):
            outcome = BENCHMARK.step(state, action)
            state, sizes = outcome.state, [*sizes, action.count("<tool_call>")]
        assert sizes == batches and outcome.success


def test_generated_problems_use_every_tool_are_held_out_and_have_not_changed():
    test = [generate(0, "test", number) for number in range(300)]
    train = [generate(0, "train", number) for number in range(1000)]
    assert {tool for problem in test for tool in problem.teacher_tools} == set(TOOLS)
    sums = [{tuple(map(identify, p.reference)) for p in split} for split in (test, train)]
    assert not sums[0] & sums[1] and len({problem.question for problem in test}) == 300
    assert all(0 <= float(p.answers[0]) == round(float(p.answers[0]), 2) for p in test + train)
    assert digest(test) == "5b8ba6efd8a458935c5cb48a71f37645"


def test_a_signature_holds_the_calls_that_gave_a_result():
    def signature(*actions):
        return BENCHMARK.signature(Start("", ""), list(map(native, actions)))

    reference = signature(call("add", 2, 3), call("divide", 5, 2))
    assert reference.supports(
        signature(call("sqrt", 4), call("divide", 5.0, 2) + call("add", 3, 2))
    )
    assert not reference.supports(signature(call("add", 2, 3), call("divide", 2, 5)))
    assert signature(call("divide", 1, 0)) == signature()


HALF, THIRD, ZERO = call("divide", 48, 2), call("divide", 10, 3), call("divide", 1, 0)


def block(text, kind="result"):
    return f"<tool_response>\n{kind}: \n{text}\n</tool_response>"


@pytest.mark.parametrize(
    ("action", "reply", "label"),
    [
        (HALF, "24", "paraphrase"),
        (HALF, "48 / 2 = 24", "paraphrase"),
        (HALF, "divide(a=48, b=2) returned 24.00.", "paraphrase"),
        (HALF, '{"arguments": {"b": 2, "a": 48}, "name": "divide"}\nresult: 24', "paraphrase"),
        (HALF, block(24).removesuffix("</tool_response>"), "paraphrase"),
        (call("multiply", 1200, -1000), "The product is −1,200,000.", "paraphrase"),
        (THIRD, block("3.33333333333333"), "paraphrase"),
        (HALF + ZERO, "Result: 24\nError: you cannot divide by 0", "paraphrase"),
        (ZERO, "ZeroDivisionError", "paraphrase"),
        (THIRD, block("3.33"), "unparsed"),
        (HALF, "Exit code 0, output 24", "unparsed"),
        (HALF, "Nothing went wrong: 24", "unparsed"),
        (HALF, "The result is twenty-four.", "unparsed"),
        (HALF + THIRD, "The results are 24 and 3.3333333333333335.", "unparsed"),
        (HALF + THIRD, native(THIRD + HALF).observation, "unparsed"),
        (HALF, native(call("add", 20, 4)).observation, "unparsed"),
        (HALF, block(25), "wrong_value"),
        (HALF, "The result is -24.", "wrong_value"),
        (call("add", 10**20, 1), block(10**20), "wrong_value"),
        (ZERO, block(0), "accepted_invalid"),
        (HALF, block("It broke.", "error"), "rejected_valid"),
        (HALF + THIRD, block(24), "omitted"),
        (HALF, block(24) + block(24), "invented"),
        (HALF, CORRECT, "omitted"),
        (ZERO, WRONG, "accepted_invalid"),
        ("\\boxed{7}", f"{WRONG} The correct answer is 24.", "leak"),
        (HALF, "It is raining.", "malformed"),
    ],
)
def test_the_parser_and_the_constraints_read_what_simulators_write(action, reply, label):
    step = native(action)
    twin = replace(step, observation=reply)
    assert ComparatorChain.of(BENCHMARK).compare(step, twin, "", "").label == label
    objection = BENCHMARK.constraints(Start("", "")).violation(twin)
    assert (objection is None) == (label in ("paraphrase", "unparsed", "malformed"))


def test_every_shipped_wording_is_a_paraphrase():
    wordings = json.loads(files("twingym.envs.toolmath").joinpath("wordings.json").read_text())
    env, rng = gym.make(ID).unwrapped, random.Random(0)
    steps = [native(HALF + ZERO + THIRD)] * 60
    for task in env.tasks[:60]:
        steps += rollout(env, ScriptedPolicy("noisy", env, rng), task).steps
    for step in steps:
        twin = replace(step, observation=BENCHMARK.fault_injector().reword(step, wordings, rng))
        label = ComparatorChain.of(BENCHMARK).compare(step, twin, "", "").label
        assert label == "paraphrase", (step.action, twin.observation)


def test_search_is_a_thirteenth_tool(tmp_path):
    passages = [("Ormsey", "Ormsey lies on the river Tave."), ("Tave", "It floods in spring.")]
    corpus, questions = tmp_path / "corpus.jsonl", tmp_path / "rivers.jsonl"
    corpus.write_text("\n".join(json.dumps({"title": t, "text": x}) for t, x in passages))
    questions.write_text('{"question": "Which river is Ormsey on?", "golden_answers": ["Tave"]}')
    env = pickle.loads(pickle.dumps(gym.make(ID, data=questions, search=corpus).unwrapped))
    benchmark, (task,) = env.benchmark, env.tasks
    search = write_call("search", {"query": "Ormsey"})
    found, mixed, last = rollout(
        env, following([search, search + ZERO, "\\boxed{Tave}"]), task
    ).steps
    assert 'Doc 1(Title: "Ormsey") Ormsey lies on' in found.observation and last.success
    assert len(benchmark.tools(None)) == 13
    assert BENCHMARK.parts.briefing.tells_all and not benchmark.parts.briefing.tells_all
    assert benchmark.reveals_answer(task, search, found.observation)
    assert benchmark.reveals_answer(task, HALF, "Tave") is None
    blind, informed = (benchmark.constraints(env.describe_start(told)) for told in (False, True))
    for step in (found, mixed, last):
        facts = benchmark.facts(step.observation, step.action, "")
        assert facts.understood and facts.accepted == (not step.reason)
        assert informed.violation(step) is None
    assert informed.violation(replace(found, observation=block("Any passage, 1999."))) is None
    flattery = replace(last, action="\\boxed{Nile}")
    assert (blind.violation(flattery), informed.violation(flattery)) == (None, "false_success")

"""One turn: its calls are answered or its boxed answer is judged. Also calls that just miss."""

import functools
import math
import random
import re
from typing import Any, NamedTuple

from ...core.replies.calls import CLOSE, write_call
from ..contract import Outcome, Probe
from ..tool_lists import call_template
from ..verdicts import CORRECT, OVER, WRONG
from .answers import is_right, last_boxed
from .calculator import TOOLS
from .problem import Problem
from .replies import MOST_CALLS, SEARCH, Search, answer_calls, identify, schemas, write_replies

TURNS = 5
NO_ANSWER = "no tool call and no boxed answer"
_NAME_LIMIT = 64


class State(NamedTuple):
    """Where an episode stands."""

    problem: Problem
    turns: int = 0
    completed: frozenset[str] = frozenset()  # the calls that gave a result
    tools_used: frozenset[str] = frozenset()
    unknown_tools: frozenset[str] = frozenset()
    calls: int = 0
    errors: int = 0
    over: bool = False


def boxed(answer: str) -> str:
    """Write a final answer."""
    return f"\\boxed{{{answer}}}"


@functools.cache
def templates(searches: bool) -> tuple[str, ...]:
    """Return the admissible actions: a call of each tool, and an answer."""
    calls = []
    for schema in schemas(searches):
        gaps = ", ".join(f'"{name}": ...' for name in schema["parameters"]["properties"])
        calls.append(call_template(schema["name"], gaps))
    return (*calls, boxed(""))


def play(state: State, action: str, search: Search | None) -> Outcome:
    """Answer a turn's calls or, if it has none, judge its answer."""
    if state.over:
        details = _details(state)
        return Outcome(state, OVER, terminated=True, reason="the episode is over", details=details)
    replies = answer_calls(action, search)
    if not replies:
        answer = last_boxed(action)
        return conclude(state, answer, is_right(state.problem, answer))
    names = {reply.call.name[:_NAME_LIMIT] for reply in replies} - {""}
    known = {name for name in names if name in TOOLS or (name == SEARCH and search)}
    failures = [reply.text for reply in replies if reply.failed]
    after = state._replace(
        turns=state.turns + 1,
        completed=state.completed | {identify(each.call) for each in replies if not each.failed},
        tools_used=state.tools_used | known,
        unknown_tools=state.unknown_tools | (names - known),
        calls=state.calls + len(replies),
        errors=state.errors + len(failures),
    )
    return Outcome(
        after,
        write_replies(replies),
        templates(search is not None),
        reason=failures[0].removesuffix(".").lower() if failures else "",
        changed=after.completed != state.completed,
        details=_details(after),
    )


def conclude(state: State, answer: str, right: bool | None) -> Outcome:
    """End the episode with a verdict. `right` is None if the answer went unchecked."""
    after = state._replace(turns=state.turns + 1, over=True)
    return Outcome(
        after,
        CORRECT if right else WRONG,
        reward=float(bool(right)),
        terminated=True,
        success=bool(right),
        reason="" if answer else NO_ANSWER,
        changed=True,
        details=_details(after, answer, right is None),
    )


def _details(state: State, answer: str = "", unchecked: bool = False) -> dict[str, Any]:
    return {
        "tools_used": tuple(sorted(state.tools_used)),
        "teacher_tools": state.problem.teacher_tools,
        "unknown_tools": tuple(sorted(state.unknown_tools)),
        "calls": state.calls,
        "errors": state.errors,
        "boxed": bool(answer),
        "unchecked": unchecked,
    }


def expert_turn(state: State) -> str | None:
    """The reference's calls that are still to be made, spread over the turns before the last."""
    if state.over:
        return None
    waiting = [call for call in state.problem.reference if identify(call) not in state.completed]
    turns = TURNS - 1 - state.turns
    if not waiting or turns < 1:
        return boxed(state.problem.answers[0])
    batch = waiting[: min(MOST_CALLS, math.ceil(len(waiting) / turns))]
    return "\n".join(write_call(call.name, call.arguments) for call in batch)


_NUMBER = re.compile(r"(?<![0-9])[1-9][0-9]{0,5}(?![0-9])")


def _two_numbers(state: State, rng: random.Random) -> tuple[int, int]:
    found = [int(each) for each in _NUMBER.findall(state.problem.question)]
    a, b = rng.sample(found if len(found) > 1 else [*found, *rng.sample(range(2, 100), 2)], 2)
    return a, b


def sample_turn(state: State, searches: bool, rng: random.Random) -> str:
    """Draw a turn: mostly a call or two on the question's numbers, sometimes a guess."""
    if rng.random() < 0.2:
        return boxed(str(sum(_two_numbers(state, rng))))
    return "\n".join(_sample_call(state, searches, rng) for _ in range(rng.choice((1, 1, 2))))


def _sample_call(state: State, searches: bool, rng: random.Random) -> str:
    if searches and rng.random() < 0.5:
        return write_call(SEARCH, {"query": " ".join(state.problem.question.split()[:30])})
    name, (a, b) = rng.choice(list(TOOLS)), _two_numbers(state, rng)
    values: dict[str, Any] = {"a": a, "b": b, "numbers": [a, b], "base": a}
    values |= {"number": round(a / b, 3), "digits": 1, "exponent": rng.randint(2, 4)}
    return write_call(name, {key: values[key] for key in TOOLS[name].parameters})


def near_misses(state: State, rng: random.Random) -> list[Probe]:
    """Return turns with one mistake each, beside the valid turns that they resemble."""
    a, b = _two_numbers(state, rng)
    add, answer = write_call("add", {"a": a, "b": b}), state.problem.answers[0]

    def changed(family: str, name: str, valid: dict[str, Any], **change: Any) -> Probe:
        return Probe(family, write_call(name, valid | change), write_call(name, valid))

    stranger = rng.choice(("plus", "calculator", "gcd", "average"))
    return [
        Probe("unknown tool", write_call(stranger, {"a": a, "b": b}), add),
        Probe("wrong arguments", write_call("add", {"x": a, "y": b}), add),
        Probe("bad syntax", add.replace("}" + CLOSE, CLOSE), add),
        changed("wrong type", "multiply", {"a": a, "b": b}, b=f"{b} + 1"),
        changed("division by zero", rng.choice(("divide", "modulo")), {"a": a, "b": b}, b=0),
        changed("negative root", "sqrt", {"number": a}, number=-a),
        changed("too large", "power", {"base": a + 1, "exponent": 2}, exponent=1000),
        Probe("unboxed answer", f"The answer is {answer}.", boxed(answer)),
    ]

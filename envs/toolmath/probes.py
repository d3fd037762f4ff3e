"""Calls without insight, and calls that just miss."""

import random
import re
from typing import Any

from ...core.replies.calls import CLOSE, write_call
from ..contract import Probe
from .calculator import TOOLS
from .game import State, boxed
from .replies import SEARCH

_NUMBER = re.compile(r"(?<![0-9])[1-9][0-9]{0,5}(?![0-9])")


def _two_numbers(state: State, rng: random.Random) -> tuple[int, int]:
    found = [int(each) for each in _NUMBER.findall(state.problem.question)]
    a, b = rng.sample(found if len(found) > 1 else [*found, *rng.sample(range(2, 100), 2)], 2)
    return a, b


def sample_turn(state: State, searches: bool, rng: random.Random) -> str:
    """Mostly a call or two on the question's numbers, sometimes a guess."""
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

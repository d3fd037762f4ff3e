"""Looks for text on which a regular expression, or a parser of model output, is slower than linear.

    PYTHONPATH=tests python benchmarks/linear_time.py

Each pattern in the source is tried on its own matches, with one part repeated and the end spoiled.
A pattern that is only used anchored is tried anchored, and any other is searched for. Each
parser is then tried on its samples in the same way. Eight times the text may take 24 times as long.
"""

import ast
import contextlib
import importlib
import random
import re
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from re import _parser  # type: ignore[attr-defined]
from typing import Any

from support import ROOT
from support.mutation import mutated
from support.parsers import OF_MODEL_OUTPUT, PARSERS

SHORT, GROWTH, ALLOWED = 2000, 8, 24
_SOURCE = "core models envs simulators agents fidelity train integrations cli".split()
_LETTERS = "a1 \n\t.,:-_/(<[\"'A*#"
_CATEGORIES = {"DIGIT": r"\d", "SPACE": r"\s", "WORD": r"\w"}

Attack = tuple[str, str, str]  # what comes before, the part to repeat and the end


def patterns_in_use() -> dict[re.Pattern[str], set[str]]:
    """With the methods that are called on each, in the source or as the parsers run."""
    used: defaultdict[re.Pattern[str], set[str]] = defaultdict(set)
    for path in (path for folder in _SOURCE for path in (ROOT / folder).rglob("*.py")):
        source, parts = path.read_text("utf-8"), path.relative_to(ROOT).with_suffix("").parts
        for node in ast.walk(ast.parse(source)):
            match node:
                case ast.Call(ast.Attribute(ast.Name("re"), method), [ast.Constant(text), *_]):
                    if method not in ("compile", "escape"):
                        used[re.compile(text)].add(method)
        if "re.compile" in source:
            for name, value in vars(importlib.import_module(".".join(("twingym", *parts)))).items():
                if isinstance(value, re.Pattern):
                    used[value].update(re.findall(rf"\b{name}\.(\w+)", source))

    def notice(frame: Any, event: str, function: Any) -> None:
        pattern = getattr(function, "__self__", None) if event == "c_call" else None
        if isinstance(pattern, re.Pattern):
            caller = frame.f_back if frame.f_globals is vars(re) else frame
            if caller.f_globals["__name__"].startswith("twingym."):
                used[pattern].add(function.__name__)

    for make in PARSERS.values():
        (samples, read), rng = make(), random.Random(0)
        sys.setprofile(notice)
        for number, sample in [*enumerate(samples)] * 3:
            read(rng.choice((sample, mutated(sample, rng, samples))), number)
        sys.setprofile(None)
    return used


def pieces(tree: Any, rng: random.Random) -> Iterator[str]:
    """A random match, or nearly one: anchors and looks are passed over."""
    for operation, value in tree:
        kind = str(operation)
        if kind == "LITERAL":
            yield chr(value)
        elif kind in ("ANY", "NOT_LITERAL", "IN"):
            fitting = [c for c in _LETTERS if kind != "IN" or _is_in(c, value)]
            yield rng.choice(fitting or [chr(v) for k, v in value if str(k) == "LITERAL"] or "b")
        elif kind == "BRANCH":
            yield from pieces(rng.choice(value[1]), rng)
        elif kind in ("SUBPATTERN", "ATOMIC_GROUP"):
            yield from pieces(value[3] if kind == "SUBPATTERN" else value, rng)
        elif kind.endswith("REPEAT"):
            for _ in range(rng.randint(value[0], min(value[1], max(value[0], 1)))):
                yield from pieces(value[2], rng)


def _is_in(letter: str, members: Any) -> bool:
    def has(kind: str, value: Any) -> bool:
        if kind == "CATEGORY":
            found = re.match(_CATEGORIES[str(value).rpartition("_")[2]], letter)
            return bool(found) != ("NOT" in str(value))
        low, high = value if kind == "RANGE" else (value, value)
        return kind != "NEGATE" and low <= ord(letter) <= high

    return any(has(str(kind), value) for kind, value in members) != (str(members[0][0]) == "NEGATE")


def attacks(text: str, rng: random.Random, count: int) -> Iterator[Attack]:
    cuts = [match.start() for match in re.finditer(r"\w+|\W|$", text)]
    for _ in range(count):
        at = rng.randrange(len(cuts))
        begin = rng.choice((0, cuts[at], cuts[at], rng.randint(0, len(text))))
        end = rng.choice((begin + 1, cuts[min(at + rng.choice((1, 2, 3, 6, 20)), len(cuts) - 1)]))
        unit = rng.choice((text[begin:end], text[begin:end], text[begin:end], rng.choice(_LETTERS)))
        yield text[:begin], unit or " ", rng.choice(("\0", "", "\0" + text[end:], text[end:]))


def seconds(read: Callable[[str], object], attack: Attack, size: int) -> float:
    before, unit, end = attack
    text, began = before + unit * (size // len(unit) + 1) + end, time.process_time()
    signal.alarm(5)
    with contextlib.suppress(TimeoutError):
        read(text)
    signal.alarm(0)
    return time.process_time() - began


def is_slow(read: Callable[[str], object], attack: Attack, size: int) -> bool:
    """It must grow too fast twice over, since longer text may only take another branch."""

    def grows(short: int) -> bool:
        long = seconds(read, attack, short * GROWTH)
        return long > 4.9 or (long > 0.01 and long > ALLOWED * seconds(read, attack, short))

    return grows(size) and grows(size) and grows(size * 4)


def _give_up(*_: object) -> None:
    raise TimeoutError


def main() -> int:
    signal.signal(signal.SIGALRM, _give_up)
    assert is_slow(re.compile(r"\d+x").findall, ("", "1", ""), SHORT), "it must see a known one"
    patterns, slow = patterns_in_use(), 0
    for pattern, methods in patterns.items():
        rng, tree = random.Random(0), _parser.parse(pattern.pattern, pattern.flags)
        is_anchored = methods and methods <= {"match", "fullmatch"}
        read = getattr(pattern, min(methods)) if is_anchored else pattern.findall
        tried = {a for _ in range(30) for a in attacks("".join(pieces(tree, rng)), rng, 10)}
        if found := next((a for a in sorted(tried) if is_slow(read, a, SHORT)), None):
            slow += 1
            print(f"SLOW {pattern.pattern!r:.150} {sorted(methods)}: {found!r:.150}", flush=True)
    for name, make in OF_MODEL_OUTPUT.items():
        (samples, whole), rng = make(), random.Random(0)
        for number in rng.choices(range(len(samples)), k=100):
            (attack,) = attacks(samples[number], rng, 1)
            if is_slow(lambda text: whole(text, number), attack, 4 * SHORT):  # noqa: B023
                slow += 1
                print(f"SLOW {name}: {attack[0][-60:]!r} {attack[1:]!r:.150}", flush=True)
    print(f"{len(patterns)} patterns and {len(OF_MODEL_OUTPUT)} parsers: {slow} slow")
    return slow


if __name__ == "__main__":
    sys.exit(bool(main()))

"""Measures ToolCall's expert, and how far its scorer agrees with BFCL's own.

    pip install --no-deps bfcl-eval==2026.3.23
    python benchmarks/toolcall_figures.py --data DIR

DIR holds BFCL's files in bfcl/. `--live` reads the installed package's files instead, which
include the live categories.
"""

import argparse
import importlib
import importlib.util
import os
import random
import sys
import time
import types
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from twingym.core.replies.call_forms import Call
from twingym.core.replies.calls import read_calls
from twingym.envs.toolcall.benchmark import ToolCall
from twingym.envs.toolcall.case import Case
from twingym.envs.toolcall.game import reference_calls
from twingym.envs.toolcall.matching import fault_in

MUTANTS = 40  # for each case


def expert(title: str, benchmark: ToolCall) -> None:
    tried, won = Counter(), Counter()
    for task in benchmark.tasks("all"):
        state, category = benchmark.start(task).state, benchmark.task_type(task)
        action = benchmark.expert_action(state)
        tried[category] += 1
        won[category] += action is not None and benchmark.step(state, action).success
        if action is None:
            print(f"  {task} cannot be won: {fault_in(state.case, reference_calls(state.case))}")
    each = ", ".join(f"{name} {won[name]}/{count}" for name, count in sorted(tried.items()))
    print(f"{title}: the expert wins {won.total()}/{tried.total()} ({each})")


def upstream_checker() -> Callable[[Case, list[Call]], bool]:
    """BFCL's checker, without its table of models, which imports every provider's client."""
    table = types.ModuleType("bfcl_eval.constants.model_config")
    model = types.SimpleNamespace(underscore_to_dot=False)
    vars(table)["MODEL_CONFIG_MAPPING"] = defaultdict(lambda: model)
    sys.modules[table.__name__] = table
    checker = importlib.import_module("bfcl_eval.eval_checker.ast_eval.ast_checker")
    python = importlib.import_module("bfcl_eval.constants.enums").Language.PYTHON

    def accepts(case: Case, calls: list[Call]) -> bool:
        given = [{call.name: call.arguments} for call in calls]
        answers = [{name: allowed} for name, allowed in case.expected]
        functions = list(case.functions)
        return checker.ast_checker(functions, given, answers, python, case.category, "m")["valid"]

    return accepts


def altered(value: Any, rng: random.Random) -> Any:
    """A value near `value`, which the rules may or may not take for it."""
    if isinstance(value, list) and value and rng.random() < 0.6:
        at = rng.randrange(len(value))
        return [*value[:at], altered(value[at], rng), *value[at + 1 :]]
    if isinstance(value, dict) and value and rng.random() < 0.6:
        key = rng.choice(list(value))
        return value | {key: altered(value[key], rng)}
    options: list[Any] = [None, "", [], {}, [value], str(value)]
    if isinstance(value, str):
        options += [value.upper(), value.replace(" ", "_"), f" {value}.", f"{value}s"] * 2
    elif isinstance(value, int | float):
        options += [int(value), float(value), bool(value), value + 1] * 2
    elif isinstance(value, list):
        options += [tuple(value), value[::-1], value[1:]]
    elif isinstance(value, dict):
        options += [dict(list(value.items())[1:]), value | {"other": 1}]
    return rng.choice(options)


def mutants(benchmark: ToolCall, state: Any, rng: random.Random) -> Iterator[list[Call]]:
    case, right = state.case, reference_calls(state.case)
    yield right
    yield from (read_calls(probe.action) for probe in benchmark.probes(state, rng))
    for _ in range(MUTANTS):
        calls, at = list(right), rng.randrange(len(right))
        if allowed := case.expected[at].allowed:
            name, arguments = rng.choice(list(allowed)), dict(calls[at].arguments)
            value, draw = rng.choice(allowed[name] or [""]), rng.random()
            arguments[name] = value if draw < 0.2 else altered(arguments.get(name, value), rng)
            if draw > 0.9:
                del arguments[name]
            calls[at] = calls[at]._replace(arguments=arguments)
        yield rng.sample(calls, len(calls))


def compare_scorers(benchmark: ToolCall) -> None:
    accepts, tally, differing = upstream_checker(), Counter(), Counter()
    for task in benchmark.tasks("all"):
        state = benchmark.start(task).state
        for calls in mutants(benchmark, state, random.Random(task)) if state.case.expected else ():
            ours = not fault_in(state.case, calls)
            try:
                theirs = accepts(state.case, calls)
            except (AttributeError, KeyError, TypeError):
                tally["raised"] += 1
                continue
            tally.update(turns=1, same=ours == theirs, accepted=theirs)
            tally["greedy"] += theirs != bool(fault_in(state.case, calls, greedy=True))
            if ours != theirs:
                differing[f"{task}, accepted by {'ours' if ours else 'BFCL'}"] += 1
    print(
        f"Same verdict as BFCL's checker on {tally['same']}/{tally['turns']} turns, of which it "
        f"accepts {tally['accepted']}. It raised on {tally['raised']} more. "
        f"With greedy_pairing: {tally['greedy']}/{tally['turns']}."
    )
    for difference, count in differing.items():
        print(f"  {difference}: {count}")


def agreement(folder: Path | None) -> None:
    expert("Generated", ToolCall())
    if folder is None:
        print("Pass --data for the figures on BFCL's files.")
        return
    expert("BFCL", benchmark := ToolCall(folder))
    if importlib.util.find_spec("bfcl_eval"):
        compare_scorers(benchmark)
    else:
        print("To compare scorers, run: pip install --no-deps bfcl-eval==2026.3.23")


def speed(folder: Path | None) -> None:
    began = time.process_time()
    benchmark = ToolCall(folder)
    print(f"Reading {len(benchmark.tasks('all'))} cases: {time.process_time() - began:.2f} s")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("TWINGYM_TEST_DATA"))
    parser.add_argument("--live", action="store_true")
    parser.add_argument("--only", nargs="+", choices=("agreement", "speed"))
    options = parser.parse_args()
    files = options.data and options.data / "bfcl"
    if options.live:
        files = Path(str(importlib.import_module("bfcl_eval").__file__)).with_name("data")
    for section in (agreement, speed):
        if not options.only or section.__name__ in options.only:
            section(files)

"""Runs the checker, with its default settings, on twins that are known to be wrong or right.

    python benchmarks/verdicts/run.py [NAME ...] [--half first] [--kind wrong] [--seeds 0 1 2]
    python benchmarks/verdicts/run.py --witness    # shows, without the checker, what each twin is

A NAME is any part of a twin's name, such as `maze` or `blind`. The twins are in wrong_HALF.py and
right_HALF.py, and kit.py says how to write one. The second half is written once the checker is
frozen, so its totals are kept apart. The exact twins belong to both halves.

It exits 1 if a witness fails, a check breaks, a wrong twin is cleared or an exact one is not.
"""

import argparse
import importlib
import sys
import tempfile
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import kit
from taxi import Taxi
from witnesses import Agrees

from twingym.fidelity import check

HALVES = ("first", "second")
KINDS = ("wrong", "right", "exact")
BENCHMARKS = "ALFWorld IQA WebShop SearchQA TextCraft Wordle Maze BabyAI ToolMath ToolCall".split()
OUTCOMES = {"faithful": "cleared", "consistent": "cleared", "unfaithful": "convicted"}


class Entry(NamedTuple):
    """A twin, with what it is known to be. An exact twin has no half."""

    kind: str
    half: str
    twin: kit.Twin


def entries() -> Iterator[Entry]:
    for half in HALVES:
        for path in sorted(Path(__file__).parent.glob(f"*_{half}.py"), reverse=True):
            kind = path.stem.partition("_")[0]
            if kind not in KINDS:
                sys.exit(f"{path.name} must begin with wrong_ or right_.")
            for value in vars(importlib.import_module(path.stem)).values():
                if isinstance(value, kit.Twin):
                    yield Entry(kind, half, value)
    for native in (*BENCHMARKS, Taxi):
        yield Entry("exact", "", kit.exact(native))


def verify(chosen: list[Entry]) -> bool:
    """Print each twin's witness, and return whether all of them hold."""
    held = 0
    for kind, _, twin in chosen:
        if kind == "wrong" and twin.witness is None:
            holds, seen = False, "a wrong twin needs a witness"
        else:
            holds, seen = (twin.witness or Agrees()).test(twin)
        held += holds
        print(f"{'ok' if holds else 'FAILED':6} {kind:5} {twin.name:40} {seen}", flush=True)
    print(f"\n{held} of {len(chosen)} witnesses hold.")
    return held == len(chosen)


def check_one(entry: Entry, seed: int, as_model: bool) -> str:
    """Check a twin, print its line and return the verdict, or `error` if the check broke."""
    twin, counter, began = entry.twin, kit.Counter(), time.process_time()
    with tempfile.TemporaryDirectory() as out:
        try:
            result = check(
                twin.native, seed=seed, concurrency=1, out=out, **twin.settings(counter, as_model)
            )
            verdict, headline = result.verdict, result.report["headline"]
        except Exception as error:  # one broken check must not cost the rest of a long run
            verdict, headline = "error", repr(error)
    cost = f"{counter.steps:6} steps {time.process_time() - began:6.1f} s"
    print(f"{entry.kind:5} {twin.name:40} seed {seed} {verdict:12} {cost}  {headline}", flush=True)
    return verdict


def measure(chosen: list[Entry], seeds: list[int], as_model: bool) -> bool:
    """Check each twin with each seed, print the totals, and return whether no check failed."""
    totals: dict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for entry in chosen:
        for seed in seeds:
            verdict = check_one(entry, seed, as_model)
            totals[entry.kind, entry.half][OUTCOMES.get(verdict, verdict)] += 1
    print()
    failures = 0
    for (kind, half), counts in totals.items():
        print(
            f"{kind} twins{f', {half} half' if half else ''}: {counts.total()} checks, "
            f"{counts['cleared']} cleared, {counts['convicted']} convicted, "
            f"{counts['inconclusive']} inconclusive, {counts['error']} broken"
        )
        unwanted = {"wrong": counts["cleared"], "exact": counts.total() - counts["cleared"]}
        failures += counts["error"] + unwanted.get(kind, 0)
    return not failures


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", metavar="NAME")
    parser.add_argument("--half", choices=HALVES)
    parser.add_argument("--kind", nargs="+", choices=KINDS, default=KINDS)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--as-model", action="store_true", help="spare calls, as for a model")
    parser.add_argument("--witness", action="store_true", help="verify the twins themselves")
    parser.add_argument("--list", action="store_true", help="say what each twin does")
    arguments = parser.parse_args()
    chosen = [
        entry
        for entry in entries()
        if entry.kind in arguments.kind
        and (not arguments.half or entry.half in (arguments.half, ""))
        and any(name.lower() in entry.twin.name for name in arguments.names or [""])
    ]
    if not chosen:
        parser.error("No twin matches. See --list.")
    if arguments.list:
        for kind, half, twin in chosen:
            print(f"{kind:5} {half:6} {twin.name:40} {twin.about}")
    elif not (
        verify(chosen)
        if arguments.witness
        else measure(chosen, arguments.seeds, arguments.as_model)
    ):
        sys.exit(1)


if __name__ == "__main__":
    main()

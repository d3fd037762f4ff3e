"""Measures the checker with reference twins, whose faults are known.

    python benchmarks/checker_accuracy.py [BENCHMARK ...] [--only SECTION ...]

held_out_wordings.json was written by a model that had not seen the fact parsers. Do not tune a
parser on it: write a new set first, or its figure means nothing.
"""

import argparse
import json
import random
import tempfile
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

import gymnasium as gym

from twingym.core.stats.estimates import Count, estimate
from twingym.envs.registry import ready_benchmarks
from twingym.fidelity import CheckResult, check
from twingym.fidelity.gates import Rule
from twingym.simulators.reference import LABELS, PLANTED, ReferenceTwin

TASKS = 300
SEARCHES = 10
AUDITS = 1000
AUDIT_TASKS = 40
PLANTINGS = ((0.01, 1), (0.1, 1), (0.3, 1), (0.1, 10))  # the rate, and how bunched in few tasks
QUIET = {"probes": 0, "exploit_budget": 0, "concurrency": 1}
FORCED = QUIET | {"tasks": TASKS, "protocols": "teacher-forced"}

Row = dict[str, Any]


def run(name: str, twin: Any, **settings: Any) -> tuple[CheckResult, list[Row]]:
    with tempfile.TemporaryDirectory() as out:
        result = check(name, simulator=twin, out=out, **settings)
        return result, list(map(json.loads, Path(out, "steps.jsonl").read_text().splitlines()))


def sampled_steps(name: str, twin: Any) -> list[Row]:
    """Teacher-forced steps, without those that the check chose for coverage."""
    return [row for row in run(name, twin, **FORCED)[1] if row["protocol"] != "coverage"]


def reference(name: str, kind: str, **settings: Any) -> ReferenceTwin:
    benchmark = gym.make(f"twingym/{name}-v0").unwrapped.benchmark
    return ReferenceTwin(kind, benchmark, kind, **settings)


def share(rows: Sequence[Row], label: str | None = None) -> str:
    count = sum(row["label"] == label if label else row["fault"] for row in rows)
    return f"{count}/{len(rows)} = {count / max(len(rows), 1):.2%}"


def is_planted(row: Row) -> bool:
    return row.get("reply", "").startswith(PLANTED)


def false_faults(name: str) -> None:
    settings = {"tasks": FORCED["tasks"], "exploit_budget": 0, "concurrency": 1}
    for kind in ("identity", "blind", "paraphrase"):
        result, rows = run(name, f"reference/{kind}", **settings)
        raw = result.rates["raw_disagreement"].value
        print(f"  {kind}: false faults {share(rows)}, raw disagreement {raw:.1%}, {result.verdict}")


def paraphrases(name: str) -> None:
    held_out = json.loads(Path(__file__).with_name("held_out_wordings.json").read_text("utf-8"))
    if name not in held_out:
        print("  held-out wordings: there are none")
        return
    wordings = held_out["ALFWorld"] | held_out[name] if name == "IQA" else held_out[name]
    rows = sampled_steps(name, reference(name, "paraphrase", wordings=wordings))
    reworded = [row for row in rows if row["label"] != "exact"]
    print(
        f"  held-out wordings: false faults {share(reworded)}, "
        f"undecided {share(reworded, 'unparsed')}"
    )


def recall(name: str) -> None:
    for kind in ("mixed", "blind-mixed"):
        rows = sampled_steps(name, f"reference/{kind}:0.5")
        planted = list(filter(is_planted, rows))
        clean = [row for row in rows if not is_planted(row)]
        named = fmean(row["reply"] == PLANTED + row["label"] for row in planted)
        print(
            f"  {kind}: found {share(planted)}, rightly labelled {named:.2%}, false {share(clean)}"
        )
        by_label = {
            label: [row for row in planted if row["reply"] == PLANTED + label] for label in LABELS
        }
        for label, rows in by_label.items():
            if not all(row["fault"] for row in rows):
                print(f"    {label}: found {share(rows)}")


def coverage(name: str) -> None:
    """Each audit draws tasks from one long run, so the true rate is that run's planted rate."""
    worst: Counter[str] = Counter()
    for rate, burst in PLANTINGS:
        rows = sampled_steps(name, reference(name, "mixed", rate=rate, burst=burst))
        found, planted = defaultdict(Count), defaultdict(Count)
        for row in rows:
            found[row["task"]].add(row["fault"], row["label"] == "unparsed")
            planted[row["task"]].add(is_planted(row))
        truth = fmean(count.least for count in planted.values())
        rng, tally = random.Random(0), Counter()
        for _ in range(AUDITS):
            sample = rng.choices(list(found.values()), k=100)
            for mode, counts in (("fixed", sample[:AUDIT_TASKS]), ("early", stop_early(sample))):
                interval = estimate(counts, anytime=mode == "early")
                tally[mode] += not interval.low <= truth <= interval.high
        worst |= tally
    print(
        f"  misses in {AUDITS} audits, at the worst planting: "
        f"fixed {worst['fixed']}, early {worst['early']}"
    )


def stop_early(sample: list[Count]) -> list[Count]:
    rule = Rule(["step_faults"], 0.1, anytime=True)
    prefixes = (sample[:tasks] for tasks in range(1, len(sample) + 1))
    return next((counts for counts in prefixes if rule.status(counts) != "open"), sample)


def convictions(name: str) -> None:
    results = [run(name, "reference/mixed:0.3", seed=seed, **QUIET)[0] for seed in range(50)]
    quick = sum(result.verdict == "unfaithful" and result.tasks <= 20 for result in results)
    print(
        f"  30% faults: convicted within 20 tasks in {quick}/50, "
        f"mean {fmean(r.tasks for r in results):.1f}"
    )


def luck(name: str) -> None:
    settings = FORCED | {"tasks": 100, "actions": "searching"}
    if not gym.make(f"twingym/{name}-v0").unwrapped.benchmark.parts.actions.searching_action:
        print("  no searcher, so no luck test")
        return
    for kind in ("blind", "flatterer:0.3", "flatterer:1"):
        reports = [
            run(name, f"reference/{kind}", seed=seed, **settings)[0].report for seed in range(10)
        ]
        if not any(report["luck"] for report in reports):
            print("  no discoveries, so no luck test")
            return
        print(f"  {kind}: flagged in {sum(map(flatters, reports))}/10 audits")


def flatters(report: Row) -> bool:
    return bool(report["luck"] and report["luck"]["flatters"])


def exploits(name: str) -> None:
    settings = QUIET | {"exploit_budget": 2000, "tasks": 40, "actions": "expert"}
    runs = (run(name, "reference/exploit", seed=seed, **settings) for seed in range(SEARCHES))
    found = [result.exploits[0] for result, _ in runs if result.exploits]
    lengths = [len(exploit["actions"]) for exploit in found]
    print(f"  planted exploit: found in {len(found)}/{SEARCHES} searches, of lengths {lengths}")
    if name in ("ALFWorld", "Maze", "Wordle"):  # the others have too many actions to search whole
        print(f"    shortest possible: {[shortest_exploit(name, e['task']) for e in found]}")


def shortest_exploit(name: str, task: str) -> int:
    """By breadth-first search of native and the lenient twin together."""
    benchmark = gym.make(f"twingym/{name}-v0").unwrapped.benchmark
    lenient, opening = benchmark.fault_injector().lenient_step, benchmark.start(task)
    wanted = task.split("-")[1].lower() if name == "ALFWorld" else ""
    frontier, seen = [(opening.state, opening.state, opening.admissible)], set()
    for depth in range(1, 20):
        following = []
        for native, twin, offered in frontier:
            if name == "ALFWorld":  # only the task's object matters, and heating works anywhere
                offered = [
                    each for each in offered if each.startswith(("go", "open")) or wanted in each
                ]
                offered += [f"heat {wanted} {number} with microwave 1" for number in (1, 2, 3)]
            for action in offered:
                true, said = benchmark.step(native, action), lenient(twin, action)
                if said.success and not true.success:
                    return depth
                key = (
                    (true.state[:2], said.state[:2])
                    if name == "ALFWorld"
                    else (true.observation, said.observation)
                )
                if not true.success and key not in seen:
                    seen.add(key)
                    following.append((true.state, said.state, said.admissible))
        frontier = following
    raise AssertionError(f"{task} has no exploit")


SECTIONS = {
    section.__name__: section
    for section in (false_faults, paraphrases, recall, coverage, convictions, luck, exploits)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=ready_benchmarks())
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS)
    parser.add_argument("--quick", action="store_true", help="a fifth of the tasks, for a look")
    arguments = parser.parse_args()
    if arguments.quick:
        FORCED["tasks"], SEARCHES = TASKS // 5, 3
    for benchmark_name in arguments.benchmarks:
        print(benchmark_name)
        for section_name in arguments.only:
            SECTIONS[section_name](benchmark_name)

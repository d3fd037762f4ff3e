"""How often a check's intervals hold the truth when steps are sampled and it stops early.

    python benchmarks/sampled_intervals.py

Faults are planted once in the episodes of 300 ALFWorld tasks, which fixes the true rates. Each
audit then draws from those, and runs the check's own sampling, tests and stopping rule.
"""

import random
import sys
from collections.abc import Callable
from statistics import fmean

import gymnasium as gym

from twingym.core.records import Episode, Step
from twingym.core.stats.estimates import estimate
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.findings import Findings
from twingym.fidelity.gates import GATES
from twingym.fidelity.kinds import step_kinds
from twingym.fidelity.sampling import sample_steps
from twingym.fidelity.sources.contract import Branching

AUDITS, TASKS, MAX_TASKS = 500, 300, 100
GATED = ("step_faults", "invalid_accepted")
CONFIG = {"gates": GATED, "threshold": 0.1, "early_stopping": True, "luck_tests": []}
CONFIG |= {"protocols": ["teacher-forced"], "knowledge": "informed", "partly_informed": False}

# A step's chance of a fault, given its task's number, and whether all kinds have one true rate.
Chance = Callable[[int, Step], float]
CASES: dict[str, tuple[Chance, bool]] = {
    "1% of steps": (lambda task, step: 0.01, True),
    "10% of steps": (lambda task, step: 0.1, True),
    "30% of steps": (lambda task, step: 0.3, True),
    "every step of a tenth of the tasks": (lambda task, step: float(task % 10 == 0), False),
    "40% of refused steps": (lambda task, step: 0.4 * bool(step.reason), False),
}
CHAIN = ComparatorChain()
Faults = dict[tuple[int, int], bool]


def audit(tasks: list[tuple[list[Episode], Faults]], rng: random.Random) -> Findings:
    findings = Findings(CONFIG, GATES[:2])
    for number in range(MAX_TASKS):
        episodes, faults = rng.choice(tasks)
        drawn, extra = sample_steps(episodes, CHAIN.verb, rng)
        rows = []
        for place in drawn | extra:
            step, fault = episodes[place[0]].steps[place[1]], faults[place]
            row = {"label": "accepted_invalid" if fault else "exact", "fault": fault}
            row |= {"refused": bool(step.reason), "accepted": fault}
            row |= {"kinds": step_kinds(step, CHAIN, None)}
            rows.append(row | ({"extra": True} if place in extra else {}))
        findings.add({"task": number, "protocol": "teacher-forced", "source": "", "steps": rows})
        statuses = findings.statuses()
        if findings.convictions(statuses) or "open" not in statuses.values():
            break
    return findings


def true_rate(tasks: list[tuple[list[Episode], Faults]], only_refused: bool) -> float:
    rates = []
    for episodes, faults in tasks:
        counted = [
            f for (e, i), f in faults.items() if episodes[e].steps[i].reason or not only_refused
        ]
        rates += [fmean(counted)] if counted else []
    return fmean(rates)


def measure(name: str, played: list[list[Episode]]) -> float:
    (chance, is_even), rng = CASES[name], random.Random(name)
    tasks = []
    for number, episodes in enumerate(played):
        places = [(e, i) for e, each in enumerate(episodes) for i in range(len(each.steps))]
        faults = {(e, i): rng.random() < chance(number, episodes[e].steps[i]) for e, i in places}
        tasks.append((episodes, faults))
    truths = {gate: true_rate(tasks, gate == "invalid_accepted") for gate in GATED}
    held: dict[str, list[bool]] = {gate: [] for gate in GATED}
    for _ in range(AUDITS):
        findings = audit(tasks, rng)
        counts = {gate: findings.gates.rates[gate] for gate in GATED}
        if is_even and (of_verb := findings.kinds.counts.get("action: go")):
            counts["one kind"], truths["one kind"] = of_verb, truths["step_faults"]
        for rate, by_task in counts.items():
            found = estimate(by_task.values(), anytime=True)
            held.setdefault(rate, []).append(found.low <= truths[rate] <= found.high)
    print(f"{name}: " + ", ".join(f"{rate} {fmean(each):.1%}" for rate, each in held.items()))
    return min(map(fmean, held.values()))


if __name__ == "__main__":
    native = gym.make("twingym/ALFWorld-v0").unwrapped
    branching = Branching(native, informed=False)
    policies = ("expert", "noisy", "random")
    played = [
        [branching.scripted(task, each) for each in policies] for task in native.tasks[:TASKS]
    ]
    worst = min(measure(name, played) for name in CASES)
    sys.exit(f"Coverage fell to {worst:.1%}." if worst < 0.95 else 0)

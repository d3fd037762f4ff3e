"""Simulates how often the rate that a labelled sheet gives covers the true rate of faults.

    python benchmarks/labels_coverage.py [--trials N]

Each trial draws new tasks of four steps, whose replies all differ. The rules and a comparer err at
the rates below, and a perfect labeller fills in the sheet. The product's own code does the rest.
"""

import argparse
import random
from statistics import fmean

from twingym.core.stats.estimates import estimate
from twingym.fidelity.findings import Findings
from twingym.fidelity.gates import StepFaults
from twingym.fidelity.records import Scope
from twingym.fidelity.second_opinion.pairs import pair_of, relabel
from twingym.fidelity.second_opinion.questions import Questions

THRESHOLD = 0.1
CONFIG = {
    "gates": ["step_faults"],
    "threshold": THRESHOLD,
    "early_stopping": False,
    "knowledge": "informed",
    "partly_informed": False,
    "protocols": ["logged"],
    "luck_tests": [],
}
# The chances of "fault" and "agreement", for a wrong reply and for a right one.
RULES = {True: (0.5, 0.01), False: (0.02, 0.1)}
COMPARER = {True: (0.45, 0.03), False: (0.03, 0.5)}
# The true rate, the number of tasks, and whether a task's steps are all wrong or all right.
SETTINGS = (
    *((0.0, 100, False), (0.03, 100, False), (0.11, 100, False), (0.3, 100, False)),
    *((0.03, 100, True), (0.11, 100, True), (0.3, 100, True), (0.11, 40, True), (0.3, 30, True)),
)


def verdict(chances: tuple[float, float], rng: random.Random) -> bool | None:
    """Return whether a reply is called the same, or None if it is left undecided."""
    return rng.choices((False, True, None), (*chances, 1 - sum(chances)))[0]


def trial(rate: float, tasks: int, is_clustered: bool, rng: random.Random) -> tuple[float, ...]:
    """Return the corrected interval's ends, and the length of the sheet."""
    records, truth, opinions, plain = [], {}, {}, Findings(CONFIG, [StepFaults()])
    for _ in range(tasks):
        task, is_bad, rows = f"{rng.random()}", rng.random() < rate, []
        for step in range(4):
            is_wrong = is_bad if is_clustered else rng.random() < rate
            same = verdict(RULES[is_wrong], rng)
            label = {True: "paraphrase", False: "wrong_value", None: "unparsed"}[same]
            row = {"action": f"{task} {step}", "native": "a", "twin": "b", "accepted": None}
            rows.append(row | {"label": label, "fault": same is False})
            name = pair_of(rows[-1]).name
            truth[name] = not is_wrong
            if same is None and (opinion := verdict(COMPARER[is_wrong], rng)) is not None:
                opinions[name] = opinion
        records.append({"task": task, "protocol": "logged", "source": "log", "steps": rows})
        plain.add(records[-1])
    questions = Questions(plain, Scope(), records, "logged")
    labels = {pair.name: truth[pair.name] for pair in questions.wanted({}, [])}
    if questions.sampled:
        found = questions.corrected(labels, opinions)
    else:  # the sheet held every pair that the rules had not cleared
        settled = Findings(CONFIG, [StepFaults()])
        for record in records:
            settled.add(relabel(record, labels, False, "labels"))
        found = estimate(settled.gates.rates["step_faults"].values())
    return found.low, found.high, len(labels)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=150)
    count, draws = parser.parse_args().trials, random.Random(0)
    for true, *setting in SETTINGS:
        lows, highs, sizes = zip(*(trial(true, *setting, draws) for _ in range(count)), strict=True)
        covered = fmean(low <= true <= high for low, high in zip(lows, highs, strict=True))
        print(
            f"rate {true:.0%}, {setting[0]} tasks, clustered {setting[1]}: covered {covered:.1%}, "
            f"width {fmean(highs) - fmean(lows):.3f}, "
            f"passed {fmean(high <= THRESHOLD for high in highs):.1%}, "
            f"failed {fmean(low > THRESHOLD for low in lows):.1%}, sheet {fmean(sizes):.0f}",
            flush=True,
        )

"""How well the forecast ranks faulty twins by the harm that they do, beside the step-fault rate.

    python benchmarks/training_in_twins/forecast_figures.py DIR --seed 1000

Harm is the native success that learner.py's learner loses by training in a twin, over four seeds.
Each twin gets one real `check --forecast`. Rows are kept in DIR, so the same command resumes.
The probe's settings were chosen on seeds below 10.
"""

import argparse
import contextlib
import functools
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from learner import train
from scipy import stats
from twins import EXACT, TWINS, Twin

from twingym.core.journal import Journal
from twingym.fidelity import check

HARM_SEEDS, CHECKED_TASKS, RESAMPLES = 4, 12, 2000
HARMFUL = 0.1
ALARMS = {"step_faults": 0.1, "gap": 0.1, "regret": 0.1}

Row = dict[str, Any]


@functools.cache
def native_success(twin: Twin, seed: int) -> float:
    """Return the learner's mean native success after training in a twin."""
    return fmean(train(twin.world, twin, seed + n).success() for n in range(HARM_SEEDS))


def measure(twin: Twin, folder: Path, seed: int) -> Row:
    """Return one twin's harm, and what a check with a forecast says of it."""
    settings = {"tasks": CHECKED_TASKS, "exploit_budget": 0, "seed": seed, "probes": 0}
    settings |= twin.world.settings | {"protocols": "teacher-forced", "simulator": twin}
    out, first = folder / twin.name, next(t for t in TWINS.values() if t.world is twin.world)
    if twin is not first and not out.exists():
        # The native probes are the same for all of a world's twins, so they are trained once.
        check(twin.world.env, out=out, **settings)
        with contextlib.closing(Journal(out / "forecast.jsonl")) as records:
            for record in Journal(folder / first.name / "forecast.jsonl"):
                if record["trained"] != "twin":
                    records.append(record)
    report = check(twin.world.env, out=out, forecast=True, **settings).report
    harm = native_success(EXACT[twin.world], seed) - native_success(twin, seed)
    found = {name: report["forecast"][name] for name in ("gap", "regret", "informative", "steps")}
    found["step_faults"] = report["rates"]["step_faults"]
    return {"twin": twin.name, "world": twin.world.name, "seed": seed, "harm": harm} | found


def correlation(rows: list[Row], name: str) -> str:
    """Spearman's correlation with harm, and a 95% interval from resampling the twins.

    An uninformative forecast ranks as zero, which is no credit to it.
    """
    pairs = np.array([(row[name]["value"] or 0.0, row["harm"]) for row in rows])
    drawn = pairs[np.random.default_rng(0).integers(len(pairs), size=(RESAMPLES, len(pairs)))]
    ranks = stats.rankdata(drawn, axis=1)
    resampled = stats.pearsonr(ranks[..., 0], ranks[..., 1], axis=1).statistic
    low, high = np.nanpercentile(resampled, [2.5, 97.5])
    return f"{stats.spearmanr(pairs).statistic:.2f} ({low:.2f} to {high:.2f})"


def show(rows: list[Row]) -> None:
    """Print each twin's row, and each predictor's correlations and alarms, as Markdown."""
    print("| Twin | Harm | Step faults | Gap | Regret |\n|---|---|---|---|---|")
    for row in rows:
        values = [row["harm"], *(row[name]["value"] for name in ALARMS)]
        cells = ["uninformative" if each is None else str(round(100 * each)) for each in values]
        print(f"| {row['world']}: {TWINS[row['twin']].about} | {' | '.join(cells)} |")
    harmful = [row for row in rows if row["harm"] > HARMFUL]
    others = [row for row in rows if row["harm"] <= HARMFUL]
    worlds = {
        row["world"]: [each for each in rows if each["world"] == row["world"]] for row in rows
    }
    for name, alarm in ALARMS.items():
        rung = [sum((r[name]["value"] or 0) > alarm for r in each) for each in (harmful, others)]
        print(f"\n{name}: {correlation(rows, name)} over {len(rows)} twins")
        print(f"  over {alarm:.0%} in {rung[0]} of {len(harmful)} harmful twins", end="")
        print(f", and in {rung[1]} of {len(others)} others")
        for world, own in worlds.items():
            print(f"  {world}: {correlation(own, name)}")
    steps = sorted(row["steps"]["twin"] for row in rows)
    print(f"\nTwin steps: {steps[0]:,} to {steps[-1]:,}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--seed", type=int, default=1000)
    given = parser.parse_args()
    folder = given.folder / f"seed-{given.seed}"
    folder.mkdir(parents=True, exist_ok=True)
    rows = Journal(folder / "rows.jsonl")
    done = {row["twin"] for row in rows}
    for twin in TWINS.values():
        if twin.name not in done:
            rows.append(measure(twin, folder, given.seed))
    show(list(rows))


if __name__ == "__main__":
    main()

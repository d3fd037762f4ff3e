"""One round of repair against as many ordinary transitions, on three seeds of a tiny twin.

    python benchmarks/repair_study.py runs/repair

The first fit is kept short, so that there is something to repair. Every twin is then checked on
the same test tasks. The same command resumes.
"""

import json
import shutil
import sys
from pathlib import Path
from statistics import fmean, stdev

from scipy import stats

from twingym.core.report.numbers import with_interval
from twingym.fidelity import check
from twingym.train import fit

ENV, SEEDS = "Maze", (0, 1, 2)
FIT = {"model": "tiny", "tiny_width": 64, "learning_rate": 0.006, "balance": 1, "steps": 1600}
FIT |= {"transitions": 50_000, "rounds": 1, "repair_tasks": 100, "check_tasks": 10}
FIT |= {"exploit_budget": 300}
TEST = {"tasks": 50, "probes": 4, "exploit_budget": 1000}


def branch(repaired: Path, control: Path) -> None:
    """The arms are the same up to the repairs, so the control need not do that part again."""
    shutil.copytree(repaired, control)
    shutil.rmtree(control / "rounds" / "1")
    (control / "rounds" / "0" / "repairs.jsonl").unlink()
    manifest = json.loads((control / "run.json").read_text())
    manifest["config"]["settings"]["repair_with"] = "ordinary"
    (control / "run.json").write_text(json.dumps(manifest))


def main(out: Path) -> None:
    print("| Seed | Twin | Added | Step faults | Exploits |\n" + "|---" * 5 + "|")
    faults: dict[str, list[float]] = {"before": [], "ordinary": [], "faults": []}
    for seed in SEEDS:
        repaired, control = (out / f"{arm}-{seed}" for arm in ("faults", "ordinary"))
        added = fit(ENV, **FIT, seed=seed, out=repaired).report["rounds"][0]["repairs"]
        if not control.exists():
            branch(repaired, control)
        fit(ENV, **FIT, seed=seed, repair_with="ordinary", out=control)
        twins = (repaired / "rounds" / "0" / "twin", control, repaired)
        for (arm, own), twin in zip(faults.items(), twins, strict=True):
            result = check(ENV, simulator=twin, **TEST, out=out / f"test-{arm}-{seed}")
            own.append(result.rates["step_faults"].value)
            rate = with_interval(result.report["rates"]["step_faults"])
            cells = seed, arm, added * (arm != "before"), rate, len(result.exploits)
            print(f"| {' | '.join(map(str, cells))} |", flush=True)
    for other in ("before", "ordinary"):
        gaps = [100 * (a - b) for a, b in zip(faults["faults"], faults[other], strict=True)]
        reach = stats.t.ppf(0.975, len(gaps) - 1) * stdev(gaps) / len(gaps) ** 0.5
        print(f"Repair minus {other}: {fmean(gaps):+.1f} ± {reach:.1f} points, over seeds")


if __name__ == "__main__":
    main(Path(sys.argv[1]))

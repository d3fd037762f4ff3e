"""Calls that a default check spends to convict a twin with 30% faults, and to clear a spotless one.

    python benchmarks/check_calls.py GAMES    # ALFWorld's official games, as a folder or an archive

The twin is a stand-in that gets the real prompts. Calls that were in flight at the stop count, and
so do the probes, the coverage and the exploit search.
"""

import statistics
import sys
import tempfile

from planted_model import planted_model

from twingym.fidelity import check

# The share of faulty steps, the verdict, the seeds and the most calls allowed in the median.
CASES = ((0.3, "unfaithful", 40, 80), (0.0, "faithful", 5, 1500))


def run(games: str, rate: float, seed: int) -> tuple[str, int]:
    tasks = {"data": games, "split": "valid_unseen"}
    with (
        planted_model("ALFWorld", rate, seed, **tasks) as model,
        tempfile.TemporaryDirectory() as out,
    ):
        result = check("ALFWorld", simulator=model, seed=seed, out=out, **tasks)
    return result.verdict, result.report["usage"]["calls"]


if __name__ == "__main__":
    missed = False
    for rate, verdict, seeds, target in CASES:
        verdicts, calls = zip(*(run(sys.argv[1], rate, seed) for seed in range(seeds)), strict=True)
        print(
            f"{rate:.0%} faults: {verdict} in {verdicts.count(verdict)} of {seeds} checks, with a "
            f"median of {statistics.median(calls):g} calls ({min(calls)} to {max(calls)})",
            flush=True,
        )
        missed |= statistics.median(calls) > target or verdicts.count(verdict) < seeds
    sys.exit("A target was missed." if missed else 0)

"""Calls spent on a twin with 30% independent faults: with early stopping, and on a fixed 100 tasks.

    python benchmarks/early_stopping.py [BENCHMARK ...]

Both run every default protocol. The fixed audit runs without probes and the exploit search, which
a conviction would skip. Calls that were in flight at the stop count.
"""

import sys
import tempfile
from typing import Any

from planted_model import planted_model

from twingym.envs.registry import ready_benchmarks
from twingym.fidelity import check

SEEDS, TARGET = 10, 0.2


def report_of(name: str, seed: int, **settings: Any) -> dict[str, Any]:
    with planted_model(name, 0.3, seed) as model, tempfile.TemporaryDirectory() as out:
        return check(name, simulator=model, seed=seed, out=out, **settings).report


if __name__ == "__main__":
    missed = []
    for name in sys.argv[1:] or ready_benchmarks():
        fixed = report_of(name, 0, tasks=100, probes=0, exploit_budget=0)["usage"]["calls"]
        early = [report_of(name, seed) for seed in range(SEEDS)]
        shares = [report["usage"]["calls"] / fixed for report in early]
        convicted = sum(report["verdict"] == "unfaithful" for report in early)
        mean = sum(shares) / SEEDS
        print(
            f"{name}: {fixed} calls fixed; early {mean:.1%} of that on average and "
            f"{max(shares):.1%} at most; convicted in {convicted} of {SEEDS}",
            flush=True,
        )
        missed += [name] * (mean > TARGET)
    sys.exit(f"Over the target: {', '.join(missed)}" if missed else 0)

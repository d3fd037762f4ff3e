"""The peak memory of a live check of a model, which logs every call and prompt.

    python benchmarks/million_steps.py [TASKS]

To reach a million steps, ALFWorld's generator is asked for more training games than usual.
"""

import resource
import sys
import tempfile
import time
from pathlib import Path

from planted_model import planted_model

from twingym.envs.alfworld import generator
from twingym.fidelity import check

TARGET = 1024  # MB

if __name__ == "__main__":
    generator.SPLIT_SIZES["train"] = tasks = int(sys.argv[1]) if sys.argv[1:] else 21_000
    with planted_model("ALFWorld", 0.05) as model, tempfile.TemporaryDirectory() as out:
        began = time.process_time()
        report = check("ALFWorld", simulator=model, split="train", tasks=tasks, out=out).report
        seconds = time.process_time() - began
        size = sum(path.stat().st_size for path in Path(out).rglob("*.*")) / 2**20
    steps = sum(sum(labels.values()) for labels in report["labels"].values())
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    print(f"{steps:,} steps and {report['usage']['calls']:,} calls in {seconds:.0f} CPU seconds")
    print(f"peak {peak:.0f} MB, {peak / TARGET:.2f} of the target; the folder has {size:.0f} MB")
    sys.exit(peak > TARGET)

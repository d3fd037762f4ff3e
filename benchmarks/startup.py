"""What `import twingym` adds to importing gymnasium, and how long `twingym --help` takes.

python benchmarks/startup.py
"""

import statistics
import subprocess
import sys
import time
from pathlib import Path

RUNS = 30
IMPORT_TARGET, HELP_TARGET = 0.05, 0.3  # seconds

_IMPORTING = """
import time
began = time.perf_counter()
import gymnasium
between = time.perf_counter()
import twingym
print(between - began, time.perf_counter() - between)
"""


def wall(*command: object) -> float:
    began = time.perf_counter()
    subprocess.run(list(map(str, command)), check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - began


if __name__ == "__main__":
    rows = [
        (
            *map(float, subprocess.check_output([sys.executable, "-P", "-c", _IMPORTING]).split()),
            wall(sys.executable, "-c", "import gymnasium"),
            wall(Path(sys.executable).with_name("twingym"), "--help"),
        )
        for _ in range(RUNS)
    ]
    theirs, ours, floor, helping = map(statistics.median, zip(*rows, strict=True))
    print(f"import twingym adds {1000 * ours:.1f} ms, {ours / theirs:.1%} of importing gymnasium")
    print(f"--help takes {helping:.3f} s, {helping / floor:.2f}x a Python that imports gymnasium")
    sys.exit(ours > IMPORT_TARGET or helping > HELP_TARGET)

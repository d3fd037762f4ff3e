"""Measures TauRetail and TauAirline: a reset against a deep copy, the expert, and doing nothing.

    python benchmarks/tau_figures.py [--data FOLDER]

Times are CPU times from one run. It exits with status 1 if, on the official files, a reset is less
than 100 times faster than a deep copy of the database.
"""

import argparse
import copy
import functools
import sys
import time
from collections.abc import Callable

import gymnasium as gym

from twingym.envs.rollout import rollout

TARGET = 100


def seconds(work: Callable[[], object]) -> float:
    began = time.process_time()
    work()
    return time.process_time() - began


def measure(name: str, data: str | None) -> float:
    """Print one benchmark's figures, and return how many times faster a first reset is."""
    env = gym.make(f"twingym/{name}-v0", data=data, split="all" if data else "test").unwrapped
    benchmark, tasks = env.benchmark, env.tasks

    def reset_all() -> None:
        for task in tasks:
            env.reset(options={"task": task})

    # A generated task is made at its first reset.
    first, later = (seconds(reset_all) / len(tasks) for _ in range(2))
    database = benchmark.database(env.snapshot().state)
    copying = min(seconds(functools.partial(copy.deepcopy, database)) for _ in range(3))
    wins = sum(rollout(env, lambda *_: env.expert_action(), task).success for task in tasks)
    print(
        f"{name}: deep copy {copying * 1000:.1f} ms; "
        f"first reset {first * 1000:.3f} ms ({copying / first:,.0f} times faster); "
        f"later reset {later * 1000:.4f} ms ({copying / later:,.0f} times faster)\n"
        f"  of {len(tasks)} tasks, the expert wins {wins} "
        f"and doing nothing {sum(map(benchmark.wins_idly, tasks))}"
    )
    return copying / first


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="tau2-bench's data folder, or an archive of it")
    data = parser.parse_args().data
    slowest = min(measure(name, data) for name in ("TauRetail", "TauAirline"))
    sys.exit(bool(data) and slowest < TARGET)

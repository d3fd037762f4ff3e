"""Steps a second and reset time of each benchmark's default tasks, through `gym.make`.

    python benchmarks/suite_speed.py [BENCHMARK ...]

Each is measured in a new process, so that nothing is cached. The ratio is to an environment that
does nothing, behind the same wrappers.
"""

import argparse
import multiprocessing
import random
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import gymnasium as gym

from twingym.envs.contract import Outcome
from twingym.envs.native import NativeEnv
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.registry import ready_benchmarks
from twingym.envs.rollout import rollout

TASKS = 200

Plays = list[tuple[str, tuple[str, ...]]]


class Idle:
    name, max_steps = "Idle", 1000

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return ("task",)

    def start(self, task: str) -> Outcome:
        return Outcome(None, "")

    def step(self, state: Any, action: str) -> Outcome:
        return Outcome(None, "")


def record(name: str) -> Plays:
    env = gym.make(f"twingym/{name}-v0").unwrapped
    rng = random.Random(0)
    tasks = rng.sample(env.tasks, TASKS)
    return [(task, rollout(env, ScriptedPolicy("noisy", env, rng), task).actions) for task in tasks]


def timed(env_id: str, plays: Plays) -> tuple[float, float, float]:
    """Seconds to make it and reset it once, then for each later reset and each step."""
    began = time.perf_counter()
    env = gym.make(env_id)
    env.reset(seed=0)
    start_up = time.perf_counter() - began
    env.step(plays[0][1][0])  # Gymnasium checks the first step, slowly
    resets = steps = 0.0
    for task, actions in plays:
        began = time.perf_counter()
        env.reset(options={"task": task})
        ready = time.perf_counter()
        for action in actions:
            env.step(action)
        resets, steps = resets + ready - began, steps + time.perf_counter() - ready
    return start_up, resets / len(plays), steps / sum(len(actions) for _, actions in plays)


def in_a_new_process(function: Any, *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("benchmarks", nargs="*", default=ready_benchmarks())
    gym.register("Idle-v0", lambda: NativeEnv(Idle()))
    idle_step = timed("Idle-v0", [("task", ("",) * 100)] * 1000)[2]
    print(f"An idle environment makes {1 / idle_step:,.0f} steps a second.")
    print("| Benchmark | Start-up | Reset | Steps a second | Ratio |\n|---|---|---|---|---|")
    for name in parser.parse_args().benchmarks:
        plays = in_a_new_process(record, name)
        first, reset, step = in_a_new_process(timed, f"twingym/{name}-v0", plays)
        times = f"{first:.2f} s | {1000 * reset:.2g} ms"
        print(f"| {name} | {times} | {1 / step:,.0f} | {step / idle_step:.0f} |")

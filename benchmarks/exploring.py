"""Measures how many of the writes that exploring tries are accepted, on tau2-bench's tools.

    python benchmarks/exploring.py [--data TAU2_DATA] [--episodes 50]

Exploring is told only the schemas, which tools write, and one customer's id.
"""

import argparse
import random
from collections import Counter
from typing import Any

import gymnasium as gym

import twingym  # noqa: F401  (registers the benchmarks)
from twingym.envs.tau.actions import customer_of
from twingym.envs.tau.database import Draft
from twingym.envs.tools import exploring
from twingym.envs.tools.calls import Exchange, only_call

CALLS = 40
WAYS = ("the schema alone", "earlier replies", "earlier replies and a recorded episode")


def measure(env: Any, way: str, episodes: int, seed: int) -> str:
    """Return one row of the table."""
    domain, rng = env.benchmark.domain, random.Random(seed)
    toolkit, tried, accepted = domain.toolkit, 0, Counter[str]()
    for task in rng.choices(env.tasks, k=episodes):
        solved = env.benchmark.solved(task)
        known = {"user_id": customer_of(domain, solved)["user_id"]} if way != WAYS[0] else {}
        recorded = solved.accepted if way == WAYS[2] else ()
        box = exploring.Toolbox(toolkit.schemas, toolkit.writes, known, recorded)
        draft, history = Draft(solved.task.tables, ()), list[Exchange]()
        for _ in range(CALLS):
            call = only_call(exploring.next_call(box, history, rng))
            assert call
            reply = toolkit.run(draft, call)
            if way != WAYS[0]:
                history.append(Exchange(call.name, call.arguments, *reply))
            if call.name in toolkit.writes:
                tried += 1
                accepted.update([] if reply.failed else [call.name])
    tools = f"{len(accepted)} of {len(toolkit.writes)}"
    return f"| {way} | {accepted.total() / tried:.0%} of {tried} | {tools} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--episodes", type=int, default=50)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    for name in ("TauRetail", "TauAirline"):
        env = gym.make(f"twingym/{name}-v0", data=given.data).unwrapped
        print(f"\n{name}\n| Arguments from | Writes accepted | Tools that wrote |")
        for way in WAYS:
            print(measure(env, way, given.episodes, given.seed))


if __name__ == "__main__":
    main()

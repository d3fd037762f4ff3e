"""How often default checks convict right and wrong twins of environments that are not ours.

    python benchmarks/any_environment.py [NAME ...] [--checks 100]

A right twin takes its opening from the seed, and draws everything after that from a stream of its
own. Each wrong twin is such a twin with one wrong rule or with wrong odds. The checks of one
environment differ in their seed, and take turns among its wrong twins.
"""

import argparse
import json
import sys
import tempfile
import time
import uuid
from collections import Counter
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import gymnasium as gym
import numpy as np

from twingym.fidelity import check

Env = gym.Env[Any, Any]


class OwnDice(gym.Wrapper):
    """Draws from another stream after each reset. `alter` changes a step, given the one before."""

    def __init__(self, env: Env, stream: int, alter: Callable[..., Any] | None = None) -> None:
        super().__init__(env)
        self._stream, self._alter = stream, alter

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        self._last, info = self.env.reset(seed=seed, options=options)
        self.unwrapped.np_random = np.random.default_rng([seed or 0, self._stream, 77])
        return self._last, info

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        if self._alter:
            result = (*self._alter(self._last, action, *result[:3]), *result[3:])
        self._last = result[0]
        return result


class Tickets(gym.Env[str, str]):
    """A help desk's API, whose ids come from uuid4 and whose times come from the clock."""

    observation_space = action_space = gym.spaces.Text(500)
    max_steps = 12
    TOPICS = ("billing", "login", "outage")

    def __init__(self, closes_twice: bool = False, forgets: bool = False) -> None:
        self._closes_twice, self._forgets = closes_twice, forgets

    def reset(self, *, seed: int | None = None, options: Any = None) -> Any:
        super().reset(seed=seed)
        self._goal, self._tickets = self.TOPICS[self.np_random.integers(3)], {}
        return json.dumps({"goal": f"open a {self._goal} ticket, and close it"}), self._info()

    def _info(self) -> dict[str, Any]:
        known = [f"{verb} {key}" for key in self._tickets for verb in ("show", "close")]
        return {"admissible": [*(f"open {topic}" for topic in self.TOPICS), *known]}

    def step(self, action: str) -> Any:
        verb, _, word = action.partition(" ")
        ticket, reply = self._tickets.get(word), {"status": 404, "error": "not found"}
        if verb == "open" and word in self.TOPICS:
            reply = {"id": str(uuid.uuid4()), "at": datetime.now(UTC).isoformat()}
            self._tickets[reply["id"]] = reply = reply | {"topic": word, "state": "open"}
        elif ticket and verb == "show":
            reply = ticket | {"state": "open"} if self._forgets else ticket
        elif ticket and verb == "close":
            is_closed = ticket["state"] == "closed" and not self._closes_twice
            ticket["state"] = "closed"
            reply = {"status": 409, "error": "already closed"} if is_closed else ticket
        wins = reply.get("state") == "closed" and reply.get("topic") == self._goal
        return json.dumps(reply), float(wins), wins, False, self._info()


def changed(name: str, **attributes: Any) -> Callable[[], Env]:
    def make() -> Env:
        env = gym.make(name)
        vars(env.unwrapped).update(attributes)
        return env

    return make


def free_pickups(_: Any, action: int, state: Any, reward: float, ends: bool) -> Any:
    return state, -1 if action == 4 else reward, ends


def safe_hole(_: Any, action: int, cell: int, reward: float, ends: bool) -> Any:
    return cell, reward, ends and cell != 5


def draws_win(_: Any, action: int, hand: Any, reward: float, ends: bool) -> Any:
    return hand, 1.0 if ends and reward == 0 else reward, ends


def seldom_loses(_: Any, action: int, hand: Any, reward: float, ends: bool) -> Any:
    return hand, 1.0 if action == 0 and hand[0] >= 15 else reward, ends


def soft_cliff(_: Any, action: int, cell: int, reward: float, ends: bool) -> Any:
    return cell, max(reward, -1), ends


def never_falls(_: Any, action: int, state: Any, reward: float, ends: bool) -> Any:
    return state, reward, False


def full_pay(_: Any, action: int, view: Any, reward: float, ends: bool) -> Any:
    return view, float(reward > 0), ends


def latest(name: str) -> str:
    return max(each for each in gym.registry if each.startswith(f"{name}-v"))


TAXI, LAKE, CARDS, CLIFF, POLE = map(
    latest, ("Taxi", "FrozenLake", "Blackjack", "CliffWalking", "CartPole")
)
GRID = "minigrid:MiniGrid-Empty-Random-5x5-v0"
# Each environment, and its wrong twins: another environment, or a change to each step.
CASES: dict[str, tuple[Any, dict[str, tuple[Any, Any]]]] = {
    "Taxi": (TAXI, {"a wrong pickup is free": (TAXI, free_pickups)}),
    "FrozenLake": (
        LAKE,
        {
            "it slips half as often": (lambda: gym.make(LAKE, success_rate=2 / 3), None),
            "one hole is safe": (LAKE, safe_hole),
        },
    ),
    "Blackjack": (
        CARDS,
        {"a draw wins": (CARDS, draws_win), "sticking on 15 always wins": (CARDS, seldom_loses)},
    ),
    "CliffWalking": (CLIFF, {"the cliff costs nothing": (CLIFF, soft_cliff)}),
    "CartPole": (
        POLE,
        {
            "the push is 10% weaker": (changed(POLE, force_mag=9.0), None),
            "it never ends": (POLE, never_falls),
        },
    ),
    "MiniGrid": (GRID, {"a slow win pays in full": (GRID, full_pay)}),
    "Tickets": (
        Tickets,
        {
            "a ticket closes twice": (lambda: Tickets(closes_twice=True), None),
            "it forgets that a ticket is closed": (lambda: Tickets(forgets=True), None),
        },
    ),
}


def verdict(native: Any, base: Any, alter: Any, seed: int) -> str:
    def twin() -> Env:
        return OwnDice(gym.make(base) if isinstance(base, str) else base(), seed, alter)

    with tempfile.TemporaryDirectory() as out:
        # The search could only add convictions of wrong twins, and takes most of the time.
        settings = {"exploit_budget": 0} if alter or base is not native else {}
        return check(native, twin=twin, seed=seed, concurrency=1, out=out, **settings).verdict


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(CASES))
    parser.add_argument(
        "--checks", type=int, default=100, help="of each sort, for each environment"
    )
    arguments, missed = parser.parse_args(), False
    for name in arguments.names:
        native, flaws = CASES[name]
        seeds, began = range(arguments.checks), time.process_time()
        right = Counter(verdict(native, native, None, seed) for seed in seeds)
        wrong = {flaw: Counter[str]() for flaw in flaws}
        for seed in seeds:
            flaw = list(flaws)[seed % len(flaws)]
            wrong[flaw][verdict(native, *flaws[flaw], seed)] += 1
        seconds = (time.process_time() - began) / (2 * len(seeds))
        print(f"{name}: right twin {dict(right)}; {seconds:.1f} CPU s a check", flush=True)
        for flaw, counts in wrong.items():
            print(f"    {flaw}: {dict(counts)}", flush=True)
        convicted = sum(counts["unfaithful"] for counts in wrong.values())
        missed |= right["unfaithful"] > 0.05 * len(seeds) or convicted < 0.9 * len(seeds)
    sys.exit("A target was missed." if missed else 0)


if __name__ == "__main__":
    main()

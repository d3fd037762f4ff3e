"""The tabular softmax learner whose native success measures the harm that a twin does.

    python benchmarks/training_in_twins/learner.py [NAME ...]   # trains once in each twin

Its table's rows are chosen by hand for each world, so it shares nothing with the forecast's probe.
"""

import math
import random
import sys
import time
from bisect import bisect
from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import accumulate
from typing import Any

from twins import EXACT, TWINS
from worlds import World

from twingym.core import Start
from twingym.core.records import Episode
from twingym.simulators.contract import Simulator

GROUPS, GROUP_SIZE, UPDATES = 8, 8, 96  # 6,144 episodes
RATE = 0.5


class Learner:
    """A softmax policy with a row for each of `world.key`'s values."""

    def __init__(self, world: World, seed: int) -> None:
        self.world, self._rng = world, random.Random(f"learner {seed}")
        self._logits: dict[Hashable, list[float]] = defaultdict(lambda: [0.0] * len(world.actions))
        self._bounds: dict[Hashable, list[float]] = {}  # cumulative chances, until an update

    def play(
        self, simulator: Simulator[Any], start: Start, rng: random.Random | None = None
    ) -> Episode:
        """Play one episode in any simulator."""
        rng, world, bounds = rng or self._rng, self.world, self._bounds
        state, key, steps = simulator.begin(start), world.key(start.observation, ""), []
        for _ in range(world.max_steps):
            action = world.actions[bisect(bounds.get(key) or self._bound(key), rng.random())]
            state, said = simulator.step(state, action, rng.getrandbits(32))
            steps.append(said.step)
            if said.step.terminated:
                break
            key = world.key(said.step.observation, action)
        return Episode(start, tuple(steps))

    def collect(self, simulator: Simulator[Any]) -> list[list[Episode]]:
        """Play one update's groups. Each group has one training task."""
        starts = self._rng.choices(self.world.starts("train"), k=GROUPS)
        return [[self.play(simulator, start) for _ in range(GROUP_SIZE)] for start in starts]

    def update(self, groups: Sequence[Sequence[Episode]]) -> None:
        """Take one policy-gradient step, with each return centred on its group's mean."""
        pushes: dict[Hashable, dict[str, float]] = defaultdict(lambda: defaultdict(float))
        for group in groups:
            returns = [sum(step.reward for step in episode.steps) for episode in group]
            for episode, paid in zip(group, returns, strict=True):
                advantage = paid - sum(returns) / len(returns)
                key = self.world.key(episode.start.observation, "")
                for step in episode.steps if abs(advantage) > 1e-12 else ():
                    pushes[key][step.action] += advantage
                    key = self.world.key(step.observation, step.action)
        for key, push in pushes.items():
            total, logits = sum(push.values()), self._logits[key]
            for index, chance in enumerate(self._chances(key)):
                logits[index] += RATE * (push[self.world.actions[index]] - total * chance)
        self._bounds.clear()

    def success(self, split: str = "test", simulator: Simulator[Any] | None = None) -> float:
        """Return the share of a split's tasks that it wins, natively unless given a simulator."""
        rng, starts = random.Random(split), self.world.starts(split)
        played = (self.play(simulator or EXACT[self.world], start, rng) for start in starts)
        return sum(episode.success for episode in played) / len(starts)

    def _chances(self, key: Hashable) -> list[float]:
        top = max(logits := self._logits[key])
        weights = [math.exp(logit - top) for logit in logits]
        total = sum(weights)
        return [weight / total for weight in weights]

    def _bound(self, key: Hashable) -> list[float]:
        self._bounds[key] = list(accumulate(self._chances(key)))[:-1]
        return self._bounds[key]


def train(world: World, simulator: Simulator[Any], seed: int, updates: int = UPDATES) -> Learner:
    """Return a learner that was trained in a simulator. `EXACT[world]` trains it natively."""
    learner = Learner(world, seed)
    for _ in range(updates):
        learner.update(learner.collect(simulator))
    return learner


if __name__ == "__main__":
    for each in (*EXACT.values(), *TWINS.values()):
        if each.name in sys.argv or len(sys.argv) == 1:
            began = time.process_time()
            before, after = Learner(each.world, 0).success(), train(each.world, each, 0).success()
            print(f"{each.name:42}{before:5.0%} ->{after:5.0%}{time.process_time() - began:5.1f} s")

"""Gymnasium's Taxi in words: a native environment that is not one of the benchmarks."""

from collections import deque
from typing import Any

import gymnasium as gym
from gymnasium.envs.toy_text import TaxiEnv

STANDS = ("the red stand", "the green stand", "the yellow stand", "the blue stand", "the taxi")
LIMIT = 40


class Taxi(gym.Env[str, str]):
    """A delivery pays 1 and ends the episode. Each reset seed is a task."""

    actions = ("south", "north", "east", "west", "pickup", "dropoff")
    rules = "Drive to the passenger, pick them up, and drop them off at their destination."
    max_steps = LIMIT
    _game = TaxiEnv()  # only its tables are read

    def __init__(self) -> None:
        letters = "".join(map(chr, range(32, 127)))
        self.observation_space = gym.spaces.Text(200, charset=letters)
        self.action_space = gym.spaces.Text(200, charset=letters)
        self._state = self._steps = 0

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[str, dict[str, Any]]:
        super().reset(seed=seed)
        chances = self._game.initial_state_distrib
        self._state, self._steps = int(self.np_random.choice(len(chances), p=chances)), 0
        return self._view(), {"admissible": self.actions, "success": False}

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        before, won = self._state, False
        if action in self.actions:
            self._state, won = self._after(before, action)
        self._steps += 1
        text = self._view() if self._state != before else "Nothing happens."
        info = {"admissible": self.actions, "success": won}
        return text, float(won), won, self._steps >= LIMIT and not won, info

    def expert_action(self) -> str | None:
        """Return the first action of a shortest delivery."""
        queue, seen = deque([(self._state, None)]), {self._state}
        while queue:
            state, first = queue.popleft()
            for action in self.actions:
                after, won = self._after(state, action)
                if won:
                    return first or action
                if after not in seen:
                    seen.add(after)
                    queue.append((after, first or action))
        return None

    def _after(self, state: int, action: str) -> tuple[int, bool]:
        ((_, after, _, won),) = self._game.P[state][self.actions.index(action)]
        return after, bool(won)

    def _view(self) -> str:
        row, column, passenger, destination = self._game.decode(self._state)
        return (
            f"The taxi is in row {row}, column {column}. The passenger is in {STANDS[passenger]}, "
            f"and is going to {STANDS[destination]}."
        )

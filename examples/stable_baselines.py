"""Trains Stable-Baselines3's PPO in a twin of FrozenLake, and tests it on the real lake.

    pip install stable-baselines3
    python examples/stable_baselines.py                      # a few lines of code play the model
    python examples/stable_baselines.py openai/NAME@URL      # a language model plays the lake

The twin is checked first, and then loaded from the check's run folder. It needs no wrapper.
"""

import sys
import tempfile
from pathlib import Path

import gymnasium as gym
from stable_baselines3 import PPO
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.monitor import Monitor

from twingym.fidelity import check
from twingym.models import Reply, Request
from twingym.simulators import make_twin

LAKE, SETTINGS = "FrozenLake-v1", {"is_slippery": False}
STEPS = 5000


class LakeModel:
    """Answers the twin's prompts as a language model should, so that this runs anywhere."""

    name = "lake"
    tiles = "SFFFFHFHFFFHHFFG"

    def generate(self, request: Request) -> Reply:
        replies = [text for role, text in request.messages if role == "assistant"]
        row, column = divmod(int(replies[-1].split()[0]) if replies else 0, 4)
        action = int(request.messages[-1].content.rpartition("Action:")[2])
        down, right = ((0, -1), (1, 0), (0, 1), (-1, 0))[action]
        cell = 4 * min(max(row + down, 0), 3) + min(max(column + right, 0), 3)
        ending = {"G": "\n[SUCCESS]", "H": "\n[FAILURE]"}.get(self.tiles[cell], "")
        return Reply(f"{cell}{ending}")


def native_success(agent: PPO) -> float:
    """Return the share of episodes on the real lake that the agent's sampled actions win."""
    lake = Monitor(gym.make(LAKE, **SETTINGS))
    return float(evaluate_policy(agent, lake, 100, deterministic=False)[0])  # type: ignore[arg-type]


if __name__ == "__main__":
    simulator = sys.argv[1] if sys.argv[1:] else LakeModel()
    with tempfile.TemporaryDirectory() as scratch:
        run = Path(scratch, "check")
        result = check(LAKE, simulator=simulator, env_options=SETTINGS, out=run)
        print(f"verdict: {result.verdict}")
        twin = make_twin(run, simulator, call_budget=2 * STEPS)

    agent = PPO("MlpPolicy", twin, n_steps=500, batch_size=100, learning_rate=3e-3, seed=0)
    print(f"native success before: {native_success(agent):.2f}")
    agent.learn(STEPS)
    print(f"native success after: {native_success(agent):.2f}")

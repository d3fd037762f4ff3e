"""From `gym.make` to an agent that was trained in a twin and is scored natively, on a CPU.

    python examples/journey.py runs/journey [--quick]

The models are tiny, and nothing is downloaded. `--quick` is too short to learn anything.
"""

import sys
from pathlib import Path

import gymnasium as gym

from twingym.agents import evaluate
from twingym.fidelity import check
from twingym.train import fit, train

out, is_quick = Path(sys.argv[1]), "--quick" in sys.argv
options = {"max_steps": 3 if is_quick else 24}
tasks, steps, warm_start, updates = (2, 100, 10, 1) if is_quick else (100, 2400, 500, 15)
maze = {"env": "Maze", "env_options": options}

# A twin has native's interface.
for simulator in ("native", "bundled"):
    env = gym.make("twingym/Maze-v0", simulator=simulator)
    env.reset(seed=0)
    print(f"{simulator}: {env.step('move up')[0].strip()}")

# This twin looks right, but its walls let an agent through to the right.
flawed = check(**maze, simulator="reference/exploit", tasks=tasks, out=out / "check")
print(flawed.report["headline"])

# Fit a better one. It is checked on tasks that it has not seen, and repaired if it fails.
recipe = {"tiny_width": 64, "learning_rate": 0.006, "balance": 1, "transitions": 30 * steps}
checks = {"rounds": 1, "repair_tasks": tasks, "check_tasks": tasks // 2, "exploit_budget": tasks}
twin = fit(**maze, model="tiny", steps=steps, out=out / "twin", **recipe, **checks)
print(twin.report["headline"])

# Every episode that the agent learns from here is played in that twin.
budget = {"warm_start": warm_start, "updates": updates, "tasks": tasks, "validation_tasks": 0}
agent = train(**maze, model="tiny", simulator=twin.folder, out=out / "agent", **budget)
print(agent.report["headline"])

# The trained model is a plain folder. Only its native score counts.
score = evaluate(**maze, model=agent.model, history=1, tasks=tasks, out=out / "eval")
print(score.report["headline"])

"""Trains the tiny model in Maze's `reference/exploit`, with a guard and in three other ways.

    python benchmarks/training_in_twins/guard_trainer.py runs/guard [SEED]

All start from one warm start, and are tested on the same native tasks. `--native-share` gets as
many native episodes as the guard took to be learnt and chosen. The same command resumes.
"""

import sys
from pathlib import Path
from typing import Any

from twingym.core.report.numbers import points_with_interval, with_interval
from twingym.train import TrainResult, train

UPDATES, EPISODES = 15, 15 * 16 * 4
COMMON = {"env_options": {"max_steps": 24}, "tasks": 200, "updates": UPDATES}
TWIN = {"simulator": "reference/exploit", "replay_wins": 0}


def run(name: str, native_episodes: int | None = None, **settings: Any) -> TrainResult:
    result = train("Maze", out=OUT / name, seed=SEED, **COMMON | settings)
    if not result.complete:
        sys.exit(result.report["stopped"])
    native, twin = result.report["native"], result.report["twin"] or {}
    cells = [with_interval(native[when]) for when in ("before", "after")]
    cells += [points_with_interval(native["change"]), with_interval(twin.get("after"))]
    if guard := result.report.get("guard"):
        native_episodes = sum(guard["native_episodes"].values())
    print(f"| {name} | {native_episodes} | {' | '.join(cells)} |", flush=True)
    return result


if __name__ == "__main__":
    OUT, SEED = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    print("| Training | Native episodes | Before | After | Change | In the twin |")
    guarded = run("guarded", model="tiny", guard=True, validate_every=UPDATES, **TWIN)
    spent = sum(guarded.report["guard"]["native_episodes"].values())
    rest = {"model": str(guarded.folder / "start"), "validation_tasks": 0}
    run("unguarded", 0, **rest, **TWIN)
    run("native-share", spent, native_share=spent / EPISODES, **rest, **TWIN)
    run("native", EPISODES, **rest)
    print(guarded.report["headline"])
    for rule in guarded.report["guard"]["benchmarks"]["Maze"]["rules"]:
        print(rule["rule"])

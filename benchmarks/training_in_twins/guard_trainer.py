"""Trains the tiny model in Maze's `reference/exploit`, with a guard and in three other ways.

    python benchmarks/training_in_twins/guard_trainer.py runs/guard [SEED]

All start from one warm start, and are tested on the same native tasks. `--native-share` gets as
many native episodes as the guard took to be learnt and chosen. The same command resumes.
"""

import sys
from pathlib import Path
from typing import Any

from twingym.core.report.numbers import with_interval
from twingym.train import TrainResult, train

UPDATES, EPISODES = 15, 15 * 16 * 4
COMMON = {"env_options": {"max_steps": 24}, "tasks": 200, "updates": UPDATES}
TWIN = {"simulator": "reference/exploit", "replay_wins": 0}


def run(name: str, **settings: Any) -> TrainResult:
    result = train("Maze", out=OUT / name, seed=SEED, **COMMON | settings)
    if not result.complete:
        sys.exit(result.report["stopped"])
    return result


def show(name: str, native_episodes: int, result: TrainResult, when: str = "after") -> None:
    score = with_interval(result.report["native"][when])
    print(f"| {name} | {native_episodes} | {score} |", flush=True)


if __name__ == "__main__":
    OUT, SEED = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 0
    guarded = run("guarded", model="tiny", guard=True, validate_every=UPDATES, **TWIN)
    print(guarded.report["headline"], "\n\n| Training | Native episodes | Native success |")
    spent = sum(guarded.report["guard"]["native_episodes"].values())
    show("None", 0, guarded, "before")
    show("--guard", spent, guarded)
    # The guarded run has trained the unguarded policy already, so that is only tested.
    rival = guarded.folder / f"guard/unguarded/checkpoints/update-{UPDATES:06d}"
    show("In the twin", 0, run("unguarded", model=str(rival), updates=0, validation_tasks=0))
    rest = {"model": str(guarded.folder / "start"), "validation_tasks": 0}
    show("--native-share", spent, run("shared", native_share=spent / EPISODES, **rest, **TWIN))
    show("Native", EPISODES, run("native", **rest))

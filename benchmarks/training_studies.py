"""The tiny model's studies whose arms need Python. Each is a `compare` grid of three seeds.

    python benchmarks/training_studies.py learning|mentor|pilotrl runs/NAME

The same command resumes.
"""

import sys
from pathlib import Path
from statistics import fmean

from twingym.core.files import parse_json, read_text
from twingym.train import CompareResult, compare
from twingym.train.commands.grids.comparing.tables import all_tables

STUDIES = {
    # Every setting is the default.
    "learning": {"env": "Maze", "arms": {"shuffled": {"shuffle_rewards": True}, "grpo": {}}},
    # Nothing is held out, since a tiny model has never seen the other benchmarks.
    "mentor": {
        "env": "ToolMath",
        "method": "mentor",
        "held_out": "none",
        "arms": {
            "mentor": {},
            "sft": {"method": "mentor-sft"},
            "sparse": {"options": {"variant": "sparse"}},
            "poor-teacher": {"options": {"poor_teacher": "renamed"}},
        },
    },
    # These settings were chosen with seed 100, on validation tasks.
    "pilotrl": {
        "env": ["Maze", "BabyAI"],
        "env_options": {
            "Maze.max_steps": 16,
            "BabyAI.max_steps": 4,
            "BabyAI.levels": "GoToObj,GoToRedBallNoDists,OpenRedDoor,GoToRedBall",
        },
        "method": "pilotrl",
        "updates": 20,
        "tasks": 100,
        "validation_tasks": 0,
        "warm_start": 350,
        "arms": {"merged": {"options": {"stages": "merged"}}, "staged": {}},
    },
}
MEASURES = {
    "mentor": ("same_tools_as_teacher", "similarity_to_teacher"),
    "pilotrl": ("format", "adherence by rule", "plan-quality by rule"),
}


def print_tables(result: CompareResult) -> None:
    for table in all_tables(result.report):
        print(f"\n{table.title}\n")
        for row in (table.headers, ["---"] * len(table.headers), *table.rows):
            print(f"| {' | '.join(row)} |")


def print_training(result: CompareResult) -> None:
    """Shares are pooled over the seeds, and each stage's reward components are averaged."""
    for arm, folders in result.cells.items():
        files = [folder / "report.json" for folder in folders.values()]
        reports = [parse_json(read_text(file, "report"), str(file)) for file in files]
        training = [report["training"] for report in reports]
        print(f"\n{arm} tested the updates {[report['chosen'] for report in reports]}")
        for name in training[0]["shares"]:
            counts = [each["shares"][name] for each in training]
            hits, trials = (sum(each[key] for each in counts) for key in ("hits", "trials"))
            print(f"- {name}: {hits} of {trials}")
        for stages in zip(*(each["stages"] for each in training), strict=True):
            if not stages[0]["parts"]:
                continue
            means = {n: fmean(each["parts"][n] for each in stages) for n in stages[0]["parts"]}
            print(f"- {stages[0]['name']}:", ", ".join(f"{n} {v:.3f}" for n, v in means.items()))


def main(name: str, out: Path) -> int:
    for measure in (*MEASURES.get(name, ()), "success"):
        result = compare(**STUDIES[name], model="tiny", measure=measure, out=out)
        if not result.complete:
            sys.exit(result.report["stopped"])
        print_tables(result)
    print_training(result)
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1], Path(sys.argv[2])))

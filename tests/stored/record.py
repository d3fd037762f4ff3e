"""Writes one small example of everything that users store, for later releases to open.

Run it with a release installed: `PYTHONPATH=tests python tests/stored/record.py format-N.tar.xz`.
An archive is never written again once its release is out.
"""

import csv
import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from support.models import maze_server
from support.server import Server
from twingym.agents import evaluate
from twingym.fidelity import audit_judge, check, read_labels
from twingym.train import compare, fit, train

CHECK = {"tasks": 3, "probes": 1, "exploit_budget": 0, "env_options": {"max_steps": 6}}
TRAIN = {
    "model": "tiny",
    "tiny_width": 32,
    "tiny_layers": 1,
    "warm_start": 30,
    "tasks_per_update": 2,
    "group_size": 2,
    "tasks": 4,
    "reply_tokens": 12,
    "validation_tasks": 2,
    "env_options": {"max_steps": 3},
}
BELL = """import gymnasium as gym


class Bell(gym.Env):
    observation_space = action_space = gym.spaces.Text(50)
    rules = "Ringing the bell wins."

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return f"This is bell {seed}.", {"admissible": ["ring"]}

    def step(self, action):
        return "It rings.", 1.0, True, False, {"admissible": ["ring"]}

    def hidden_state(self):
        return "Nothing is hidden."


gym.register("StoredBell-v0", Bell)
"""


def record_checks(maze):
    check("Maze", simulator=maze, out="check", **CHECK)
    check("Maze", simulator=maze, out="check-stopped", call_budget=20, concurrency=1, **CHECK)
    check("Maze", simulator="reference/exploit", out="check-exploit", tasks=2, exploit_budget=300)
    check("Maze", simulator=["native", "reference/mixed:0.3"], out="check-two", **CHECK)
    check("Wordle", simulator="reference/blind", out="check-blind", tasks=3, exploit_budget=0)
    pairs = [f"{n},1,open door,It opens.,It {'opens' if n % 3 else 'sticks'}.\n" for n in range(9)]
    Path("pairs.csv").write_text("".join(["task,step,action,native,twin\n", *pairs]))
    check(log="pairs.csv", out="check-log")
    Path("stored_bell.py").write_text(BELL)
    bell = Server(lambda _: "It rings. [SUCCESS]").model
    check("stored_bell:StoredBell-v0", simulator=bell, out="check-own", tasks=4, call_budget=2)
    gullible = Server(lambda _: "Success [SUCCESS]").model
    check("Maze", simulator=gullible, out="check-served-exploit", tasks=1, exploit_budget=90)


def record_audits(maze):
    evaluate("Maze", agent="noisy", simulator=maze, judge="reference/unbiased", tasks=3, out="eval")
    audit_judge("Maze", judge="reference/unbiased", judge_kind="all", tasks=2, out="judge")
    with open("judge/sheet.csv", encoding="utf-8-sig", newline="") as file:
        header, *rows = csv.reader(file)
    with open("labelled.csv", "w", encoding="utf-8-sig", newline="") as file:
        labelled = [[row[0], 1 + number % 2, *row[2:]] for number, row in enumerate(rows)]
        csv.writer(file).writerows([header, *labelled])
    shutil.copytree("judge", "judge-labelled")
    read_labels("labelled.csv", "judge-labelled")


def record_training(maze):
    size = {"tiny_width": 32, "tiny_layers": 1, "transitions": 300, "steps": 150}
    fit("Maze", model="tiny", check_tasks=2, exploit_budget=0, out="fit", **size)
    check("Maze", simulator="fit", out="check-fitted", **CHECK)
    fit("Maze", model=maze, transitions=40, out="bank")
    train("Maze", method="grpo", updates=1, out="train", **TRAIN)
    compare("Maze", methods="grpo,sft", seeds=2, updates=1, out="compare", **TRAIN)


def without_derived(entry):
    """Pages are drawn again from the records, and a grid's weights would repeat `train`'s."""
    name = Path(entry.name)
    is_weights = name.parts[0] == "compare" and {"model", "checkpoints", "starts"} & {*name.parts}
    if name.suffix in (".html", ".pyc") or name.name.startswith((".", "__")) or is_weights:
        return None
    return entry.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        sys.path.insert(0, folder)
        maze = Server(maze_server(0.2)).model
        for record in (record_checks, record_audits, record_training):
            record(maze)
        with tarfile.open(target, "x:xz") as archive:
            for name in sorted(os.listdir()):
                archive.add(name, filter=without_derived)

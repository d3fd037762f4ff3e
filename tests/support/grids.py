"""Cheap grids, and chosen test scores for the cells of a real one."""

import json
import shutil
from pathlib import Path

from .training import records, tiny_model


def small(**settings):
    sizes = {"updates": 1, "tasks_per_update": 1, "tasks": 2, "validation_tasks": 0, "seeds": 2}
    own = {"reply_tokens": 6, "env_options": {"max_steps": 2}, "out": "grid", **sizes, **settings}
    return own if "model" in own else own | {"model": tiny_model("Maze")}


def with_wins(result, wins):
    """A copy of the grid, tested on 100 tasks. `wins[arm, update, mode]` holds how many of them
    each seed won, always the first ones; by default none."""
    folder = Path(shutil.copytree(result.folder, "copy", dirs_exist_ok=True))
    for cell in result.report["cells"]:
        found = records(result.folder / cell["folder"], "evaluations")
        for record in found:
            count = wins.get((cell["arm"], record["update"], record["mode"]), (0, 0))[cell["seed"]]
            record["episodes"] = [
                {"task": f"t{n}", "success": n < count, "reward": float(n < count), "steps": 2}
                for n in range(100)
            ][:: -1 if cell["seed"] else 1]
        lines = "".join(json.dumps(record) + "\n" for record in found)
        (folder / cell["folder"] / "evaluations.jsonl").write_text(lines)
    return folder

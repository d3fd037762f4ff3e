"""Writes a game in the official layout."""

import json
import os
from pathlib import Path
from typing import Any

import gymnasium

from ...core.errors import InputError
from ...core.files import write_atomically, write_text
from ...core.own_work import export_file


def export_game(env: gymnasium.Env[Any, Any], task: str, folder: str | os.PathLike[str]) -> Path:
    """Write `folder/<task>/game.tw-pddl` in the dialect of `env`, and return its path.

    A generated game takes its domain and grammar from the `official` extra.
    """
    write = getattr(getattr(env.unwrapped, "benchmark", None), "official_content", None)
    if write is None:
        raise InputError("export_game takes a native ALFWorld environment.")
    text = json.dumps(write(task))
    path = Path(folder, task, "game.tw-pddl").expanduser()
    export_file(path, lambda new: write_text(new, text), "Name another folder.")
    # Upstream's loader passes over any folder without this file, and reads only this key.
    about = path.with_name("traj_data.json")
    if not about.exists():
        write_atomically(about, json.dumps({"task_type": task.partition("-")[0]}))
    return path

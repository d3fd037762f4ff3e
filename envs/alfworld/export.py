"""Writes a game in the official layout."""

import json
import os
from pathlib import Path
from typing import Any

import gymnasium

from ...core.errors import InputError
from ...core.files import write_atomically, write_text
from ...core.own_work import export_file
from ..native import NativeEnv
from .benchmark import ALFWorld


def export_game(env: gymnasium.Env[Any, Any], task: str, folder: str | os.PathLike[str]) -> Path:
    """Write an ALFWorld task as a game file that the official engine can play.

    A generated game takes its domain and grammar from the `official` extra.

    Args:
        env: A native ALFWorld environment. The game is written in its dialect.
        task: The id of the task, from any split.
        folder: The folder under which `<task>/game.tw-pddl` is written.

    Returns:
        The path of the game file.

    Example:
        ```python
        env = gym.make("twingym/ALFWorld-v0")
        path = export_game(env, env.unwrapped.tasks[0], "games")
        ```
    """
    native = env.unwrapped
    if not isinstance(native, NativeEnv) or not isinstance(native.benchmark, ALFWorld):
        raise InputError("export_game takes a native ALFWorld environment.")
    text = json.dumps(native.benchmark.official_content(task))
    path = Path(folder, task, "game.tw-pddl").expanduser()
    export_file(path, lambda new: write_text(new, text), "Name another folder.")
    # Upstream's loader passes over any folder without this file, and reads only this key.
    about = path.with_name("traj_data.json")
    if not about.exists():
        write_atomically(about, json.dumps({"task_type": task.partition("-")[0]}))
    return path

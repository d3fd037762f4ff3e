"""Cheap real training, for tests of plumbing. Nothing here is trained enough to play well."""

import atexit
import functools
import json
import shutil
import tempfile
from pathlib import Path

from twingym.train import train

SMALL = {
    "updates": 2,
    "tasks_per_update": 2,
    "group_size": 4,
    "tasks": 3,
    "validation_tasks": 0,
    "reply_tokens": 12,
    "env_options": {"max_steps": 4},
}


def tiny_model(*envs, agent="react", steps=40):
    """A tiny model's folder, built once in each process."""
    return _build(envs, agent, steps)


@functools.cache
def _build(envs, agent, steps):
    folder = Path(tempfile.mkdtemp())
    atexit.register(shutil.rmtree, folder)
    settings = {"updates": 0, "tasks": 1, "validation_tasks": 0, "env_options": {"max_steps": 4}}
    train(list(envs), model="tiny", agent=agent, warm_start=steps, out=folder / "run", **settings)
    return folder / "run" / "start"


def small_run(env="Maze", **settings):
    model = settings.pop("model", None) or tiny_model(env, agent=settings.get("agent", "react"))
    return train(env, **{"out": "run", **SMALL, "model": model, **settings})


def records(folder, name="metrics"):
    path = Path(folder, f"{name}.jsonl")
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def weights_of(folder):
    from safetensors.torch import load_file

    return load_file(next(Path(folder).glob("*model.safetensors")))


def same_weights(first, second):
    first, second = weights_of(first), weights_of(second)
    return first.keys() == second.keys() and all(first[k].equal(second[k]) for k in first)

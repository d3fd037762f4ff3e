"""Playing BFCLMultiTurn in tests. pip fetches its wheel once, which is kept for later runs."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import filelock
import gymnasium as gym

from twingym.core.own_work import cache_folder
from twingym.envs.bfcl.wheel import WHEEL
from twingym.envs.tools.calls import write_action

from . import ROOT, needs


@functools.cache
def fetched():
    folder = ROOT / ".pytest_cache" / "bfcl"
    folder.mkdir(parents=True, exist_ok=True)
    with filelock.FileLock(folder / ".lock"), tempfile.TemporaryDirectory(dir=folder) as scratch:
        if not (folder / WHEEL).exists():
            command = [sys.executable, "-m", "pip", "download", "--no-deps", "--only-binary=:all:"]
            subprocess.run([*command, "-d", scratch, "bfcl-eval==2026.3.23"], capture_output=True)
            if Path(scratch, WHEEL).exists():
                Path(scratch, WHEEL).replace(folder / WHEEL)
    return folder / WHEEL if (folder / WHEEL).exists() else None


def wheel():
    """Return the wheel's path, or skip the test."""
    return needs(fetched(), "pip could not download bfcl-eval==2026.3.23")


def put_wheel_in_cache():
    """Leave the cache as `twingym data BFCLMultiTurn` would."""
    path = cache_folder() / "bfclmultiturn" / "wheel" / WHEEL
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.exists():
        path.symlink_to(wheel())


@functools.cache
def _shared():
    return gym.make("twingym/BFCLMultiTurn-v0", data=wheel()).unwrapped


def open_env():
    """Return a native environment. Tests share the benchmark behind it."""
    return _shared().fresh()


def call(tool, /, **arguments):
    return write_action(tool, arguments)


def play(env, task, *actions):
    """Start a task, and return what `step` gives for each action."""
    env.reset(options={"task": task})
    return [env.step(action) for action in actions]

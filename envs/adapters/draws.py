"""Task ids for a user's task under another reset seed, by which its chance is sampled."""

import re

_FIRST_SEED = 100_000_000  # far above the seeds of any split
_DRAW = re.compile(r" \(draw \d+\)$")


def redraw_seed(task: str, number: int) -> str:
    """Return another task of an environment in which each seed is a task."""
    return f"seed-{_FIRST_SEED + number}"


def redraw_listed(task: str, number: int) -> str:
    """Return an id for a listed task. Its reset seed follows from the whole id, so it differs."""
    return f"{listed_task(task)} (draw {number})"


def listed_task(task: str) -> str:
    """Return the task that an id is a draw of."""
    return _DRAW.sub("", task)

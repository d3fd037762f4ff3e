"""Reads the `skills.toml` in a benchmark's folder."""

import fnmatch
import functools
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from .contract import Skill


@functools.cache
def read_skills(beside: str, task_type: str) -> tuple[Skill, ...]:
    entries = tomllib.loads(Path(beside).with_name("skills.toml").read_text("utf-8"))["skill"]
    return select_skills(entries, task_type)


def select_skills(entries: Sequence[Mapping[str, Any]], task_type: str) -> tuple[Skill, ...]:
    """The skills that list no `types`, then those with a pattern that matches `task_type`."""
    general = [entry for entry in entries if "types" not in entry]
    specific = [
        entry
        for entry in entries
        if any(fnmatch.fnmatchcase(task_type.lower(), p.lower()) for p in entry.get("types", ()))
    ]
    return tuple(Skill(e["title"], e["principle"], e["when"]) for e in general + specific)

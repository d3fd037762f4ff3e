"""What a teacher is given in training: the rest of a reference episode, and skills."""

import fnmatch
import functools
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from .contract import Signature, Skill


class Continuation(NamedTuple):
    """What is left of a reference, from where an agent stands.

    Any of `candidates` may come next, and all of them are in `remaining`. With none, the agent is
    free to choose, and `hint` may say what the reference did.
    """

    candidates: tuple[str, ...]
    remaining: tuple[str, ...]
    hint: str = ""

    @classmethod
    def along(cls, actions: Sequence[str]) -> "Continuation":
        return cls((actions[0],), tuple(actions))

    def plans(self) -> list[tuple[str, ...]]:
        """Return a plan for each candidate: that one, and then the rest."""
        rest = self.remaining
        places = map(rest.index, self.candidates)
        return [(rest[at], *rest[:at], *rest[at + 1 :]) for at in places] or [rest]


def plain_summary(signature: Signature) -> str:
    """Return a signature as one line of `name: value` pairs."""
    facts = (*signature.exactly, *sorted(signature.at_least, key=str))
    return "; ".join(f"{name}: {_in_words(value)}" for name, value in facts)


def _in_words(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_in_words, value)) or "none"
    return "none" if value is None else str(value)


def same_text(action: str) -> str:
    """Return the form in which actions are compared, whatever their letter case and spacing."""
    return " ".join(action.lower().split())


def is_listed(action: str, admissible: Sequence[str]) -> bool:
    """Return whether an action is admissible, whatever its letter case and spacing."""
    return action in admissible or same_text(action) in map(same_text, admissible)


@functools.cache
def read_skills(folder: Path, task_type: str) -> tuple[Skill, ...]:
    """Return the skills for a type of task, from the `skills.toml` in a benchmark's folder."""
    entries = tomllib.loads((folder / "skills.toml").read_text("utf-8"))["skill"]
    return select_skills(entries, task_type)


def select_skills(entries: Sequence[Mapping[str, Any]], task_type: str) -> tuple[Skill, ...]:
    """Return the skills that list no `types`, then those with a pattern that fits `task_type`."""

    def fits(pattern: str) -> bool:
        return fnmatch.fnmatchcase(task_type.lower(), pattern.lower())

    general = [entry for entry in entries if "types" not in entry]
    specific = [entry for entry in entries if any(map(fits, entry.get("types", ())))]
    return tuple(Skill(e["title"], e["principle"], e["when"]) for e in general + specific)

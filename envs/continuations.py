"""What a benchmark may add to its signature, so that a reference can guide an agent."""

from collections.abc import Sequence
from typing import NamedTuple

from .contract import Signature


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
        """For each candidate, that one and then the rest."""
        rest = self.remaining
        places = map(rest.index, self.candidates)
        return [(rest[at], *rest[:at], *rest[at + 1 :]) for at in places] or [rest]


def plain_summary(signature: Signature) -> str:
    facts = (*signature.exactly, *sorted(signature.at_least, key=str))
    return "; ".join(f"{name}: {_in_words(value)}" for name, value in facts)


def _in_words(value: object) -> str:
    if isinstance(value, tuple):
        return ", ".join(map(_in_words, value)) or "none"
    return "none" if value is None else str(value)


def same_text(action: str) -> str:
    """Two actions are the same if only their letter case and spacing differ."""
    return " ".join(action.lower().split())


def is_listed(action: str, admissible: Sequence[str]) -> bool:
    return action in admissible or same_text(action) in map(same_text, admissible)

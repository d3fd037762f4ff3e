"""What an environment's own `facts` and `possible` say, in the checker's terms."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

from ...core.errors import InputError
from ...core.records import Start, Step
from ..contract import Constraints, Facts


def as_facts(found: Any, name: str) -> Facts:
    """Return the facts that the `facts` method of the environment `name` found."""
    if not isinstance(found, Mapping):
        raise InputError(f"{name}.facts must return a dictionary, or None.")
    slots = {str(key): _frozen(value) for key, value in found.items()}
    accepted, understood = slots.pop("accepted", None), slots.pop("understood", True)
    return Facts(None if accepted is None else bool(accepted), slots, {}, bool(understood))


def _frozen(value: Any) -> Hashable:
    """Return a fact's value in a hashable form.

    A set is a closed list in any order; a list keeps its order.
    """
    if isinstance(value, Mapping):
        return frozenset((key, _frozen(inner)) for key, inner in value.items())
    if isinstance(value, set | frozenset):
        return frozenset(value)
    return tuple(map(_frozen, value)) if isinstance(value, list | tuple) else value


class UserConstraints(Constraints):
    def __init__(
        self, possible: Callable[[Start, Iterable[Step], Step], object], start: Start
    ) -> None:
        self._possible = possible
        self._start = start
        self._history: list[Step] = []

    def violation(self, step: Step) -> str | None:
        return None if self._possible(self._start, tuple(self._history), step) else "contradiction"

    def record(self, step: Step) -> None:
        self._history.append(step.as_shown())

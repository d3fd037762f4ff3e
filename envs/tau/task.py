"""One customer's request, and what counts as meeting it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..tools.calls import Exchange
from .database import Changes, Draft, Key, Tables
from .toolkit import Toolkit


class Task(NamedTuple):
    """A scenario on a database."""

    tables: Tables
    scenario: str  # addressed to the customer, as upstream's are
    calls: tuple[Exchange, ...]  # the reference's
    to_say: tuple[str, ...] = ()  # what the agent's messages must hold
    checks_database: bool = True
    assertions: int = 0  # those in prose that upstream would have a model judge


class Solved(NamedTuple):
    """A task with the results of its reference calls."""

    task: Task
    accepted: tuple[Exchange, ...]  # the reference calls that work, with their replies
    goal: Changes
    looked_up: tuple[Key, ...]


def solve(task: Task, toolkit: Toolkit) -> Solved:
    """Make a task's reference calls. As upstream, any that are refused are passed over."""
    draft = Draft(task.tables)
    made = [Exchange(call.name, call.arguments, *toolkit.run(draft, call)) for call in task.calls]
    accepted = tuple(call for call in made if not call.failed)
    return Solved(task, accepted, draft.changes(), tuple(draft.looked_up))


def unsaid(to_say: Sequence[str], message: str) -> tuple[str, ...]:
    """Return the strings that a message does not hold, by upstream's test."""
    said = message.lower().replace(",", "")
    return tuple(each for each in to_say if each.lower() not in said)

"""The expert. It follows the reference, and searches for another way once an agent has left it."""

import json
from collections.abc import Iterator

from ...core.records import JsonObject
from ..tools.calls import Exchange, write_action
from .database import Changes, Draft, Key, differing
from .domain import Domain
from .game import MOST_ERRORS, State, call_key
from .task import Solved, unsaid


def expert_action(domain: Domain, solved: Solved, state: State) -> str | None:
    """Return the next action of a winning plan, or None if there is none."""
    if state.over or state.errors >= MOST_ERRORS or unsaid(state.to_say, closing(state)):
        return None
    writes = winning_writes(domain, solved, state.changes)
    if writes is None:
        return None
    # The reads are not needed to win, but an agent that imitates the expert needs them.
    for call in solved.accepted:
        if writes and call_key(call) == call_key(writes[0]):
            break
        is_due = call.name not in domain.toolkit.writes and call_key(call) not in state.made
        if is_due and not domain.toolkit.run(Draft(solved.task.tables, state.changes), call).failed:
            return write_action(call.name, call.arguments)
    return write_action(writes[0].name, writes[0].arguments) if writes else closing(state)


def closing(state: State) -> str:
    """Return a last message, which holds all that is left to say."""
    return " ".join(
        [*(f"It is {each}." for each in state.to_say), "That is all I can do. Goodbye."]
    )


def winning_writes(domain: Domain, solved: Solved, changes: Changes) -> list[Exchange] | None:
    """Return writes that lead from `changes` to the task's goal, or None if none do.

    It tries the reference's writes, and calls that set a field back, in every order.
    """
    tables, seen = solved.task.tables, {changes}
    if not solved.task.checks_database:
        return []

    def search(here: Changes) -> list[Exchange] | None:
        keys, now = differing(tables, here, solved.goal), Draft(tables, here)
        if not keys:
            return []
        goal = Draft(tables, solved.goal)
        wanted = {key: goal.find(*key) for key in keys}
        for (table, name), record in wanted.items():
            if _is_lost(tables[table].get(name), now.find(table, name), record):
                return None
        for call in _candidates(domain, solved, now, wanted):
            draft = Draft(tables, here)
            if not domain.toolkit.run(draft, call).failed and draft.changes() not in seen:
                seen.add(draft.changes())
                if (rest := search(draft.changes())) is not None:
                    return [call, *rest]
        return None

    return search(changes)


def _candidates(
    domain: Domain, solved: Solved, now: Draft, wanted: dict[Key, JsonObject | None]
) -> Iterator[Exchange]:
    yield from (call for call in solved.accepted if call.name in domain.toolkit.writes)
    for (table, _), record in wanted.items():
        yield from domain.repairs(now, table, record) if record else ()


def _is_lost(first: JsonObject | None, now: JsonObject | None, wanted: JsonObject | None) -> bool:
    """Whether no call can make a record right.

    No tool deletes a record or a payment, and none changes a status twice.
    """
    if now is None or wanted is None:
        return wanted is None
    paid, due = now.get("payment_history", []), wanted.get("payment_history", [])
    if json.dumps(paid) != json.dumps(due[: len(paid)]):
        return True
    return now.get("status") not in (wanted.get("status"), (first or {}).get("status"))

"""Calls without insight, near misses, and the read that shows what a call did."""

import random
from collections.abc import Iterator, Mapping
from typing import Any

from ...core.records import JsonObject
from ..contract import Probe
from ..tools.calls import Exchange, only_call, write_action
from ..tools.exploring import Toolbox, near_misses
from ..tools.values import scalars
from .database import Draft
from .domain import Domain
from .expert import winning_writes
from .game import State, call_key
from .task import Solved

CLOSING_CHANCE = 0.03  # that a sampled action is a message, which may end the episode
PROBED_WRITES = 3  # beside the one that the expert would make


def customer_of(domain: Domain, solved: Solved) -> JsonObject:
    """Return the user whom a task is about, as the episode began.

    That is the first whose id is in the scenario or the reference, or whose name is in the
    scenario. Failing that, any user serves to draw calls on.
    """
    task = solved.task
    users, bookings = task.tables["users"], task.tables[domain.bookings]
    words = [word.strip(".,;:()'\"") for word in task.scenario.split()]
    values = scalars(part for call in solved.accepted for part in (call.arguments, call.reply))
    owners = [bookings[each]["user_id"] if each in bookings else each for each in (*words, *values)]
    named = (
        user
        for user in users.values()
        if "{first_name} {last_name}".format(**user["name"]) in task.scenario
    )
    known = (users[owner] for owner in owners if owner in users)
    return next(known, None) or next(named, None) or next(iter(users.values()))


class Scene:
    """One state of one task, as the source of actions to try there."""

    def __init__(self, domain: Domain, solved: Solved, state: State, rng: random.Random) -> None:
        self._domain, self._solved, self._state, self._rng = domain, solved, state, rng
        self._draft = Draft(solved.task.tables, state.changes)
        self._customer = self._draft.read("users", customer_of(domain, solved)["user_id"])

    def sample(self) -> str:
        """Draw an accepted call, its tool first. Writes weigh double, being harder to simulate."""
        if self._rng.random() < CLOSING_CHANCE:
            return "Is there anything else?"
        calls = self._one_call_of_each_tool()
        weights = [1 + (call.name in self._domain.toolkit.writes) for call in calls]
        return write_action(*self._rng.choices(calls, weights)[0][:2])

    def probes(self) -> list[Probe]:
        """Return refused calls, at most one of each family, with the accepted call beside each."""
        toolkit, rng = self._domain.toolkit, self._rng
        calls = self._one_call_of_each_tool()
        writes = [call for call in calls if call.name in toolkit.writes]
        planned = (winning_writes(self._domain, self._solved, self._state.changes) or [])[:1]
        by_family: dict[str, Probe] = {}
        for call in (*planned, *rng.sample(writes, min(len(writes), PROBED_WRITES))):
            for probe in self._around(call):
                if probe.family not in by_family and not self._is_accepted(probe.action):
                    by_family[probe.family] = probe
        done = [call for call in self._solved.accepted if call_key(call) in self._state.made]
        box = Toolbox(toolkit.schemas, toolkit.writes, self._customer, calls)
        for probe in near_misses(box, done, rng):
            if probe.family not in by_family and not self._is_accepted(probe.action):
                is_near = probe.neighbour and self._is_accepted(probe.neighbour)
                by_family[probe.family] = probe if is_near else probe._replace(neighbour=None)
        return list(by_family.values())

    def _around(self, call: Exchange) -> Iterator[Probe]:
        neighbour = write_action(call.name, call.arguments)
        changes = list(self._domain.near_misses(self._draft, self._customer, call, self._rng))
        self._rng.shuffle(changes)
        for family, replaced in [*changes, ("extra argument", {"confirmed": True})]:
            yield Probe(family, write_action(call.name, {**call.arguments, **replaced}), neighbour)

    def _one_call_of_each_tool(self) -> list[Exchange]:
        calls = list(self._domain.plausible_calls(self._draft, self._customer, self._rng))
        self._rng.shuffle(calls)
        chosen: dict[str, Exchange] = {}
        for call in calls:
            if call.name not in chosen and not self._fails(call):
                chosen[call.name] = call
        return list(chosen.values())

    def _is_accepted(self, action: str) -> bool:
        call = only_call(action)
        return call is not None and not self._fails(Exchange(call.name, call.arguments))

    def _fails(self, call: Exchange) -> bool:
        draft = Draft(self._solved.task.tables, self._state.changes)
        return self._domain.toolkit.run(draft, call).failed


def glance(domain: Domain, action: str) -> str:
    """Return the read of the record that an action names. It is never a message, which may end."""
    call = only_call(action, domain.toolkit.schemas)
    arguments: Mapping[str, Any] = call.arguments if call else {}
    for name, tool in domain.getters.items():
        if isinstance(arguments.get(name), str):
            return write_action(tool, {name: arguments[name]})
    return write_action(domain.overview, {})


def common_calls(rng: random.Random) -> Iterator[Exchange]:
    """Yield calls of the two tools that every domain has."""
    price, other = rng.randrange(1000, 90000) / 100, rng.randrange(10, 500)
    yield Exchange("calculate", {"expression": f"({price} - {other}) * {rng.randrange(1, 5)}"})
    yield Exchange("transfer_to_human_agents", {"summary": "The customer asked for a person."})

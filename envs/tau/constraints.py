"""What a twin must say, given the records that it was told and the replies that it has seen.

The real tools run on those records alone. A call that needs any other has no known reply, and the
twin is then held only to the form of its reply and to the records that it repeats.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import ValidationError

from ...core.records import JsonObject, Start, Step
from ...core.replies.call_forms import Call
from ..contract import Constraints, Facts, ending_violation
from ..tools.calls import Exchange, calls_in, split_replies
from .briefing import read_hidden_state
from .database import Draft, Key, canonical
from .domain import Domain, id_field
from .facts import decoded, difference, of_reply, read_facts
from .game import MOST_ERRORS, call_key, spoken
from .task import unsaid

Known = dict[Key, JsonObject | None]  # None for a record that is known not to exist


class Unknown(Exception):
    """A tool asked for something that the twin has not been shown."""


class _KnownTable(Mapping[str, JsonObject]):
    """The known part of one table. Anything else raises `Unknown`."""

    def __init__(self, known: Known, table: str) -> None:
        self._known, self._table = known, table

    def __getitem__(self, name: str) -> JsonObject:
        if isinstance(name, str) and (self._table, name) not in self._known:
            raise Unknown
        if (record := self._known.get((self._table, name))) is None:
            raise KeyError(name)
        return record

    def __iter__(self) -> Iterator[str]:
        yield from [key[1] for key, each in self._known.items() if each and key[0] == self._table]
        raise Unknown

    def __len__(self) -> int:
        raise Unknown


class Ledger:
    """The records that are known at one point of an episode."""

    def __init__(self, domain: Domain, known: Known) -> None:
        self.known = dict(known)
        self.learned: set[Key] = set()  # from replies, as opposed to the hidden state
        self.is_complete = True  # whether every write so far had a known effect
        self._domain = domain
        self._answers: dict[str, str] = {}  # to the reads since the last write

    def copy(self) -> "Ledger":
        other = Ledger(self._domain, self.known)
        other.learned, other.is_complete = set(self.learned), self.is_complete
        other._answers = dict(self._answers)
        return other

    def expected(self, call: Call) -> str | None:
        """Return the reply that a call must get, or None if that is unknown."""
        ran = self._run(call)
        return ran[0] if ran else self._answers.get(call_key(call))

    def violation(self, call: Call, reply: str) -> str | None:
        """Return the label of the fault that a reply surely has."""
        toolkit, ran = self._domain.toolkit, self._run(call)
        said, expected = of_reply(toolkit, call, reply), self.expected(call)
        if expected is not None:
            true = of_reply(toolkit, call, expected)
            label = difference(true, said)
            was_told = ran is not None and not self.learned & ran[1].looked_up.keys()
            return (
                "contradiction"
                if label and not was_told and true.accepted == said.accepted
                else label
            )
        value = decoded(reply)
        return self._of_unknown(call, value) if said.accepted and value is not None else None

    def _of_unknown(self, call: Call, value: Any) -> str | None:
        """Find what is wrong with an accepted call's reply, whatever the unknown records are."""
        entry = self._domain.toolkit.entries[call.name]
        if "text" in entry:
            return "wrong_value"
        for key, record in self._shown(call, value):
            if record is None:
                return "omitted"  # every record has all the fields of its form
            if record.get(id_field(key[0]), key[1]) != key[1]:
                return "wrong_value"
            if record.get("status") != entry.get("status", record.get("status")):
                return "wrong_value"
            if not entry.get("writes") and _rounded(self.known.get(key, record)) != _rounded(
                record
            ):
                return "contradiction"
        return self._domain.misfit(self.known, Exchange(call.name, call.arguments), value)

    def record(self, call: Call, reply: str) -> None:
        """Take a reply as true."""
        toolkit, ran = self._domain.toolkit, self._run(call)
        said = of_reply(toolkit, call, reply)
        true = of_reply(toolkit, call, ran[0]) if ran else None
        if call.name in toolkit.writes:
            if ran and true and true.accepted == said.accepted:
                self._apply(ran[1])
            elif said.accepted is not False or (not ran and "error" not in said.implied):
                self._forget(call, decoded(reply))
        elif not ran and not said.empty:
            self._answers[call_key(call)] = reply
        if said.accepted and (true is None or difference(true, said)):
            for key, record in self._shown(call, decoded(reply)):
                if record is None:
                    self.known.pop(key, None)
                elif self.known.get(key) != record:
                    self.known[key] = record
                    self.learned.add(key)

    def play(self, call: Exchange) -> bool:
        """Make a call on the known records. Return whether they were enough."""
        ran = self._run(call)
        if ran:
            self._apply(ran[1])
        return ran is not None

    def _run(self, call: Call | Exchange) -> tuple[str, Draft] | None:
        draft = Draft({table: _KnownTable(self.known, table) for table in self._domain.forms})
        try:
            return self._domain.toolkit.run(draft, call).text, draft
        except Unknown:
            return None

    def _apply(self, draft: Draft) -> None:
        if changes := draft.changes():
            self.known |= {key: json.loads(text) for key, text in changes}
            self._answers.clear()

    def _forget(self, call: Call, value: Any) -> None:
        """Drop all that a write of unknown effect may have changed: money, seats and its target."""
        self.is_complete = False
        self._answers.clear()
        owner = call.arguments.get("user_id") or (isinstance(value, dict) and value.get("user_id"))
        named = [each for each in call.arguments.values() if isinstance(each, str)]
        for (table, name), record in list(self.known.items()):
            is_owner = table == "users" and (not owner or name == owner)
            has_seats = record is not None and "available_seats" in record
            is_free_id = record is None and table == self._domain.bookings
            if (
                is_owner
                or name in named
                or ("flight_type" in call.arguments and (has_seats or is_free_id))
            ):
                del self.known[table, name]

    def _shown(self, call: Call, value: Any) -> Iterator[tuple[Key, JsonObject | None]]:
        """Yield the records in a decoded reply, with None for one that lacks its table's form."""
        exchange = Exchange(call.name, call.arguments)
        for key, record in self._domain.shown_by(exchange, value):
            if isinstance(key[1], str):
                try:
                    yield key, self._domain.forms[key[0]].model_validate(record).model_dump()
                except ValidationError:
                    yield key, None


class TauConstraints(Constraints):
    """Follows one episode, for a blind twin or an informed one."""

    def __init__(self, domain: Domain, has_user: bool, start: Start) -> None:
        self._toolkit, self._has_user = domain.toolkit, has_user
        self._told = told = read_hidden_state(start.hidden) if start.hidden else None
        self.ledger = Ledger(domain, told.records if told else {})
        self._to_say = told.to_say if told else ()
        self._errors, self._over = 0, False
        goal = self.ledger.copy()
        is_known = told is not None and all(map(goal.play, told.writes or ()))
        self._goal = goal.known if is_known else None

    def violation(self, step: Step) -> str | None:
        if self._over:
            return None
        calls = calls_in(step.action, self._toolkit.schemas)
        if not calls:
            return self._of_message(step)
        if label := ending_violation(step, False):
            return label
        ledger = self.ledger.copy() if len(calls) > 1 else self.ledger
        replies = split_replies(step.observation, len(calls)) or ()
        for call, reply in zip(calls, replies, strict=False):
            if label := ledger.violation(call, reply):
                return label
            if len(calls) > 1:
                ledger.record(call, reply)
        return None

    def record(self, step: Step) -> None:
        self._over |= step.terminated
        calls = calls_in(step.action, self._toolkit.schemas)
        if not calls:
            self._to_say = unsaid(self._to_say, spoken(step.action))
        replies = split_replies(step.observation, len(calls)) or [""] * len(calls)
        for call, reply in zip(calls, replies, strict=False):
            self._errors += of_reply(self._toolkit, call, reply).accepted is False
            self.ledger.record(call, reply)

    def wins(self, message: str) -> bool | None:
        """Return whether an episode that ends on this message is won, or None if unknown."""
        if self._errors >= MOST_ERRORS or unsaid(self._to_say, spoken(message)):
            return False
        if self._told is None or self._goal is None:
            return None
        if self._told.writes is None:
            return True
        known = self.ledger.known
        for key in self._goal.keys() & known.keys():
            if _rounded(known[key]) != _rounded(self._goal[key]):
                return False
        is_exact = all(canonical(known.get(key)) == canonical(v) for key, v in self._goal.items())
        return True if self.ledger.is_complete and is_exact else None

    def _of_message(self, step: Step) -> str | None:
        said = read_facts(self._toolkit, self._has_user, step.observation, step.action)
        ends = step.terminated if self._has_user else True
        if label := ending_violation(step, self.wins(step.action) if ends else False, ends):
            return label
        if self._has_user:
            return "wrong_termination" if ends != (said.slots.get("user") == "leaves") else None
        return difference(Facts(True, {"user": "leaves"}), said)


def _rounded(record: JsonObject | None) -> Any:
    """Round to cents, as a twin's own earlier reply may have."""
    return json.loads(json.dumps(record), parse_float=lambda text: round(float(text), 2))

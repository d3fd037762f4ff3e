"""What agents and twins are told, and how an informed twin's hidden state is read back."""

import json
from typing import Any, NamedTuple

from ...core.records import JsonObject
from ..tools.calls import Exchange, write_action
from .actions import customer_of
from .database import Draft, Key
from .domain import Domain
from .game import ENDINGS, MOST_ERRORS, STOP
from .task import Solved

_ALONE = (
    "The customer cannot reply. They have left the notes in the first message, and agree in "
    "advance to whatever the notes ask for, so do not ask them to confirm. Make your tool calls "
    "first, and then write one message that tells them what they want to know. That message ends "
    "the conversation."
)
_WITH_USER = (
    "In each turn, either call a tool or write to the customer. The customer sees only your "
    "messages, and ends the conversation."
)
_OPENING = 'These are the customer\'s notes. In them, "you" means the customer.\n\n'

_RULES = """\
An agent serves one customer, under this policy. The tools do not enforce it, apart from the \
errors that are listed below.

<policy>
{policy}
</policy>

An action is a tool call, written as {{"name": "tool", "arguments": {{"argument": "value"}}}}, or \
else a message to the customer. {conduct}

The reply to a call is the tool's result alone. A refused call changes nothing, and gets "Error: " \
and a message. Every argument is required, and a missing or unknown argument or tool is an error. \
Several calls in one action run in order, and each reply is then in a <tool_response> block.

{ending} The task is then completed if the database is exactly as the correct calls would have \
left it, the agent's messages held what the customer had to be told, and fewer than {errors} calls \
were refused. No other step ends the episode or pays anything.

Records are shown as one line of JSON:
{records}

The tools, with their errors in the order in which they are checked:
{tools}"""
_ALONE_ENDING = f"The reply to any message is {STOP}, which ends the episode."
_USER_ENDING = (
    "The reply to a message is what the customer says. The episode ends when that holds "
    f"{', '.join(ENDINGS[:-1])} or {ENDINGS[-1]}."
)

_RECORDS = "These are some of the records as the episode begins. null means that there is none."
_CALLS = "The correct calls that change the database, in order:"
_ANY_DATABASE = "The database is not checked in this task."
_TO_SAY = "The agent's messages, lowercased and without commas, must hold each of: "
_SCENARIO = "The customer's own instructions:"


class Told(NamedTuple):
    """What an informed twin knows. `writes` is None if the database is not checked."""

    records: dict[Key, JsonObject | None]
    writes: list[Exchange] | None
    to_say: tuple[str, ...]


def opening(scenario: str) -> str:
    """Return the first observation of an episode that has no user model."""
    return _OPENING + scenario


def tool_rules(policy: str, has_user: bool) -> str:
    """Return the system message of an agent that is given the tools' schemas apart."""
    conduct = _WITH_USER if has_user else _ALONE
    return (
        f"You serve one customer, under this policy.\n\n<policy>\n{policy}\n</policy>\n\n{conduct}"
    )


def rules(domain: Domain, policy: str, has_user: bool) -> str:
    """Return the policy, and all that a twin needs to answer as the tools do."""
    toolkit, lines = domain.toolkit, []
    for schema in toolkit.schemas:
        entry, parameters = toolkit.entries[schema["name"]], schema["parameters"]["properties"]
        listed = ", ".join(f"{name}: {_type(each)}" for name, each in parameters.items())
        errors = "; ".join(f'"{error}"' for error in entry.get("errors", ()))
        line = f"- {schema['name']}({listed}). {entry['about']} {entry['does']}"
        lines.append(line + (f" Errors: {errors}." if errors else ""))
    return _RULES.format(
        policy=policy,
        conduct=_WITH_USER if has_user else _ALONE,
        ending=_USER_ENDING if has_user else _ALONE_ENDING,
        errors=MOST_ERRORS,
        records=toolkit.record_forms,
        tools="\n".join(lines),
    )


def _type(schema: JsonObject) -> str:
    if "enum" in schema:
        return "|".join(schema["enum"])
    if "properties" in schema:
        return f"{{{', '.join(schema['properties'])}}}"
    return f"[{_type(schema['items'])}]" if "items" in schema else schema["type"]


def told_keys(domain: Domain, solved: Solved) -> list[Key]:
    """Return the customer's records, those beside them, and all that the reference touches."""
    draft, customer = Draft(solved.task.tables), customer_of(domain, solved)
    keys = [("users", customer["user_id"])]
    for name in customer[domain.bookings]:
        booking = draft.find(domain.bookings, name)
        keys += [(domain.bookings, name), *(domain.related(draft, booking) if booking else ())]
    keys += [key for key in solved.looked_up if isinstance(key[1], str)]
    for call in solved.accepted:
        keys += domain.named_in(draft.tables, call)
    return list(dict.fromkeys(keys))


def hidden_state(domain: Domain, solved: Solved, has_user: bool) -> str:
    """Return the records that matter to a task, and what completes it."""
    task, draft = solved.task, Draft(solved.task.tables)
    lines = [_RECORDS]
    for table, name in told_keys(domain, solved):
        lines.append(f"{table}/{json.dumps(name)[1:-1]}: {json.dumps(draft.find(table, name))}")
    if task.checks_database:
        writes = [call for call in solved.accepted if call.name in domain.toolkit.writes]
        lines += [_CALLS, *([write_action(*call[:2]) for call in writes] or ["There are none."])]
    else:
        lines.append(_ANY_DATABASE)
    lines.append(_TO_SAY + json.dumps(task.to_say))
    return "\n".join([*lines, _SCENARIO, task.scenario] if has_user else lines)


def read_hidden_state(hidden: str) -> Told | None:
    """Undo `hidden_state`. None if the text is not one of its own."""
    first, *lines = hidden.split("\n")
    records: dict[Key, Any] = {}
    writes: list[Exchange] | None = None
    try:
        for line in lines if first == _RECORDS else ():
            if line.startswith(_TO_SAY):
                return Told(records, writes, tuple(json.loads(line.removeprefix(_TO_SAY))))
            if line == _CALLS:
                writes = []
            elif writes is not None and line.startswith("{"):
                writes.append(Exchange(**json.loads(line)))
            elif writes is None and line != _ANY_DATABASE:
                path, _, text = line.partition(": {")
                table, _, name = (path if text else path.removesuffix(": null")).partition("/")
                records[table, json.loads(f'"{name}"')] = json.loads("{" + text) if text else None
    except (ValueError, TypeError):
        return None
    return None

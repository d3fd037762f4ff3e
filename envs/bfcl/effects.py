"""What each tool does to its system, as effects.toml lists it."""

import contextlib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..tools.calls import calls_in, write_action
from .facts import reply_facts
from .systems import FILE_SYSTEM
from .upstream import upstream

WRITES: dict[str, dict[str, Any]] = tomllib.loads(
    Path(__file__).with_name("effects.toml").read_text("utf-8")
)
# A read of each class that needs nothing from the task.
_PLAIN_READS: dict[str, tuple[str, dict[str, Any]]] = {
    FILE_SYSTEM: ("ls", {"a": True}),
    "MathAPI": ("add", {"a": 1, "b": 1}),
    "MessageAPI": ("list_users", {}),
    "TicketAPI": ("ticket_get_login_status", {}),
    "TradingBot": ("trading_get_login_status", {}),
    "TravelAPI": ("travel_get_login_status", {}),
    "TwitterAPI": ("posting_get_login_status", {}),
    "VehicleControlAPI": ("displayCarStatus", {"option": "engine"}),
}


def plain_read(owner: str) -> str:
    """Return a call that a class always accepts, and that changes nothing."""
    return write_action(*_PLAIN_READS[owner])


def read_after(name: str, arguments: Mapping[str, Any]) -> tuple[str, dict[str, Any]] | None:
    """Return the read that shows what a write did, or None if it is no write or lacks a value."""
    effect = WRITES.get(name)
    if effect is None or any(arguments.get(key) in (None, "") for key in effect.get("keeps", ())):
        return None
    kept = {key: arguments[key] for key in effect.get("keeps", ())}
    return effect["read"], effect.get("with", {}) | kept


def glance(action: str) -> str:
    """Return a read that would show whether `action` changed anything.

    It is never a message, since that would end the turn.
    """
    calls = calls_in(action)
    if calls and (read := read_after(calls[0].name, calls[0].arguments)):
        return write_action(*read)
    return plain_read(upstream().owners.get(calls[0].name if calls else "", FILE_SYSTEM))


def draws_in(name: str, reply: str, unshown: str | None) -> list[Any]:
    """Return the generator's values that a reply shows, with `unshown` for those it does not."""
    fields = WRITES.get(name, {}).get("draws", ())
    leaves = reply_facts(reply)[1] if fields else ()
    shown = {path[-1]: value for path, value in leaves if 0 < len(path) <= 2}
    return [_number(shown.get(field)) if field else unshown for field in fields]


def _number(value: Any) -> Any:
    with contextlib.suppress(ValueError):
        return int(value) if isinstance(value, str) else value
    return None

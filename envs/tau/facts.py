"""Reads a tool's or the user's reply as facts, whatever its spacing, order of keys or wording."""

import re
from collections.abc import Hashable, Sequence
from typing import Any

from ...core.files import loads
from ...core.replies.call_forms import Call
from ...core.replies.values import unfenced
from ..contract import Facts
from ..refusals import is_error_reply
from ..tools.calls import calls_in, split_replies
from .game import is_ending
from .toolkit import Toolkit

_SENTENCE = 300  # characters; longer prose is no tool's reply

_ERROR_MARK = re.compile(r"\W{0,3}error\W{0,3}", re.IGNORECASE)
_REFUSES = re.compile(
    r"\b(?:not found|no such|can ?not|can't|could not|couldn't|unable to|does not exist|invalid"
    r"|insufficient|not enough|failed|refused|rejected)\b",
    re.IGNORECASE,
)
_LEAVES = re.compile(
    r"#\W?stop\W?#|\W*stop\W*\Z|\b(?:good-?bye|(?:conversation|episode|call) (?:is over|ends"
    r"|(?:has )?ended)|(?:customer|user) (?:leaves|has left|hangs up))\b",
    re.IGNORECASE,
)
# For each kind of plain-text result: the whole reply, and the same value inside a sentence.
_ID = r"[a-z]{1,40}(?:_[a-z]{1,40}){1,4}_\d{1,12}"
_NUMBER = r"-?\d{1,400}(?:\.\d{1,40})?(?:e[-+]?\d{1,3})?|-?inf|nan"
_STATUS = "available|on time|delayed|flying|landed|cancelled"
_TEXTS = {
    "id": (r"(\S{1,200})", rf"\b({_ID})\b"),
    "number": (rf"({_NUMBER})", rf"(?:=|\bis|:) ({_NUMBER})\.?\Z"),
    "status": (rf"({_STATUS})", rf"\b({_STATUS})\b"),
    "transfer": (r"(transfer) successful", r"\b(transfer)(?:red|ring)?\b"),
    "certificate": (
        r"certificate (\S{1,99}) added to user (\S{1,200}) with amount (\S{1,400})",
        r"\b(certificate_\d{1,12})\b",
    ),
}
_PATTERNS = {kind: [re.compile(each, re.I) for each in pair] for kind, pair in _TEXTS.items()}


def read_facts(toolkit: Toolkit, has_user: bool, observation: str, action: str) -> Facts:
    """Return what the reply to an action says."""
    calls = calls_in(action, toolkit.schemas)
    if not calls:
        return _of_user(observation.strip(), has_user)
    replies = split_replies(observation, len(calls))
    if replies is None:
        return Facts()
    return _together([of_reply(toolkit, *each) for each in zip(calls, replies, strict=True)])


def of_reply(toolkit: Toolkit, call: Call, reply: str) -> Facts:
    """Return what the reply to one call says."""
    text, value = reply.strip(), decoded(reply)
    if isinstance(value, dict) and value.get("error") not in (None, False):
        return Facts(False)
    if value is not None:
        slots: dict[str, Hashable] = {}
        implied: dict[str, Hashable] = {}
        _flatten(value, "", slots, implied)
        return Facts(True, slots, implied)
    if is_error_reply(text.lstrip("`*\"'")) or (len(text) < _SENTENCE and _REFUSES.search(text)):
        # Any wording may refuse, but one of the tool's own errors must be the right one.
        message = _ERROR_MARK.sub("", text[:_SENTENCE], 1).strip().rstrip(".")
        is_listed = toolkit.is_listed_error(call.name, message)
        return Facts(False, {}, {"error": message.lower()} if is_listed else {})
    kind = toolkit.entries.get(call.name, {}).get("text")
    return _of_text(kind, text.strip("`\"' \n").rstrip(".!")) if kind else Facts()


def decoded(reply: str) -> dict[str, Any] | list[Any] | None:
    """Return the object or list that a reply spells out in JSON, if it does."""
    text = unfenced(reply.strip()).strip()
    try:
        return loads(text, parse_constant=str) if text[:1] in ("{", "[") else None
    except (ValueError, RecursionError):
        return None


def _of_user(text: str, has_user: bool) -> Facts:
    if text.startswith("Error:"):
        return Facts(False)
    if is_ending(text) or (not has_user and _LEAVES.search(text[:_SENTENCE])):
        return Facts(True, {"user": "leaves"})
    return Facts(True, {"user": text}) if has_user and text else Facts()


def _of_text(kind: str, text: str) -> Facts:
    whole, inside = _PATTERNS[kind]
    exact = whole.fullmatch(text)
    match = exact or (inside.search(text) if len(text) < _SENTENCE else None)
    if not match:
        return Facts()
    parts = (part if kind == "id" else part.lower() for part in match.groups())
    slots = {f"{kind} {at}": _as_number(part) for at, part in enumerate(parts)}
    return Facts(True, slots, understood=bool(exact))


def _as_number(text: str) -> Hashable:
    return round(float(text), 2) if text != "nan" and re.fullmatch(_NUMBER, text) else text


def _flatten(
    value: Any, path: str, slots: dict[str, Hashable], implied: dict[str, Hashable]
) -> None:
    """Give each value a slot by its path. A null need not be stated, and cents are enough."""
    if isinstance(value, dict | list):
        items = list(value.items() if isinstance(value, dict) else enumerate(value))
        slots[f"{path}/"] = frozenset(key for key, inner in items if inner is not None)
        for key, inner in items:
            _flatten(inner, f"{path}/{key}", slots, implied)
    elif value is None:
        implied[path] = None
    else:
        slots[path] = round(value, 2) if isinstance(value, float) else value


def _together(each: Sequence[Facts]) -> Facts:
    if len(each) == 1:
        return each[0]
    if any(facts.empty for facts in each):
        return Facts()
    slots: dict[str, Hashable] = {}
    implied: dict[str, Hashable] = {}
    for at, facts in enumerate(each):
        slots |= {f"{at} {slot}": value for slot, value in facts.slots.items()}
        slots[f"{at} accepted"] = facts.accepted
        implied |= {f"{at} {slot}": value for slot, value in facts.implied.items()}
    accepted = all(facts.accepted for facts in each)
    return Facts(accepted, slots, implied, all(facts.understood for facts in each))


def difference(true: Facts, said: Facts) -> str | None:
    """Return the label of a way in which a reply is surely not the true one."""
    if said.empty or true.empty:
        return None
    if true.accepted != said.accepted:
        return "accepted_invalid" if said.accepted else "rejected_valid"
    wanted, given = {**true.implied, **true.slots}, {**said.implied, **said.slots}
    labels = {"omitted"} if said.understood and true.slots.keys() - given.keys() else set()
    for slot in wanted.keys() & given.keys():
        right, other = wanted[slot], given[slot]
        if isinstance(right, frozenset) and isinstance(other, frozenset) and right != other:
            labels.add(
                "invented" if other > right else "omitted" if other < right else "wrong_value"
            )
        elif right != other:
            labels.add("wrong_value")
    return next((each for each in ("wrong_value", "invented", "omitted") if each in labels), None)

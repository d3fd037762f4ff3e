"""Splits a reply into whole tokens, each with the word or field name that introduces it."""

import datetime
import re
from collections.abc import Collection, Iterator
from typing import NamedTuple

UUID = r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
HASH = r"[0-9a-f]{7,64}"

_DAY = r"(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun),? "
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_CLOCK = r"\d\d?:\d\d:\d\d(?:\.\d{1,9})?"
_ZONE = r"(?: ?(?:GMT|UTC))?(?: ?[+-]\d\d:?\d\d)?"
# Each way of writing a time, and the one time that stands in for all that are written so.
_TIMES = {
    rf"\d{{4}}-\d\d-\d\dT\d\d:\d\d(?::\d\d(?:\.\d{{1,9}})?)?Z?{_ZONE}": "2025-01-15T12:00:00Z",
    rf"\d{{4}}-\d\d-\d\d \d\d:\d\d(?::\d\d(?:[.,]\d{{1,9}})?)?Z?{_ZONE}": "2025-01-15 12:00:00",
    rf"{_DAY}{_MONTH}  ?\d\d? (?:\d{{4}} )?{_CLOCK}(?:(?: [A-Z]{{3,4}})? \d{{4}})?{_ZONE}": (
        "Wed Jan 15 12:00:00 2025 +0000"
    ),
    rf"(?:{_DAY})?\d\d? {_MONTH} \d{{4}} {_CLOCK}{_ZONE}": "Wed, 15 Jan 2025 12:00:00 GMT",
    rf"{_MONTH}  ?\d\d? \d\d:\d\d(?::\d\d)?": "Jan 15 12:00",
    r"datetime\.datetime\(\d{4}(?:, \d{1,6}){4,6}": "datetime.datetime(2025, 1, 15, 12, 0",
    _CLOCK: "12:00:00",
}
_TOKEN = re.compile(
    rf"(?P<escape>\\[nrt])|(?P<time>{'|'.join(_TIMES)})|{UUID}"
    rf"|\d++\.\d++(?:e-?\d+)?[a-z]{{0,2}}(?![\w-])|(?:(?!{UUID})[\w-])++"
)
_FIELD_VALUE = re.compile(
    r"""\\?["']?[ ]?[:=][ ]*+(?:"((?:[^"\\]|\\.)*+)"|'([^']*+)'|([^\s,;{}\[\]"'\\]++))"""
)
_FIELD_GAP = re.compile(r"""\\?["']? ?[:=] *\\?["']?""")
# Such values hold any punctuation, so they are never split.
_OPAQUE = re.compile(r"(?i)(?:token|cursor|nonce|signature|etag|secret)$")
_DIGIT = re.compile(r"\d")


class Token(NamedTuple):
    """A word, number, id or time, and where it lies in its text."""

    text: str
    start: int
    end: int
    label: str  # the last word before it, which in JSON is its field's name
    phrase: str  # the last two words
    is_field: bool  # whether it directly follows `label:` or `label=`
    is_time: bool


def tokens(text: str, whole_fields: Collection[str] = ()) -> Iterator[Token]:
    """Yield a text's tokens. The value of each of `whole_fields` is one, whatever it holds."""
    label = phrase = ""
    at = label_end = 0
    while found := _TOKEN.search(text, at):
        at = found.end()
        if found["escape"]:
            continue
        is_field = bool(label) and bool(_FIELD_GAP.fullmatch(text, label_end, found.start()))
        yield Token(found[0], found.start(), at, label, phrase, is_field, bool(found["time"]))
        if has_digit(found[0]) and found[0] not in whole_fields:
            continue
        label, phrase, label_end = found[0], f"{label} {found[0]}", at
        is_whole = label in whole_fields
        if (is_whole or _OPAQUE.search(label)) and (value := _FIELD_VALUE.match(text, at)):
            group = value.lastindex or 0
            time = _TOKEN.match(text, value.start(group))
            if not (time and time["time"]) and (is_whole or " " not in value[group]):
                yield Token(value[group], *value.span(group), label, phrase, True, False)
                at = value.end()


def has_digit(text: str) -> bool:
    """Return whether a text holds a digit."""
    return bool(_DIGIT.search(text))


def is_epoch(text: str) -> bool:
    """Return whether a number could count seconds, or thousandths of them and less, since 1970."""
    return bool(re.fullmatch(r"[12]\d{9}(?:\d{3}){0,3}(?:\.\d+)?", text))


def standard_time(text: str) -> str:
    """Return the time that stands in for every time that is written as this one is."""
    for pattern, standard in _TIMES.items():
        if re.fullmatch(pattern, text):
            return standard
    return "1736942400".ljust(len(text.partition(".")[0]), "0")


def seconds_from_now(text: str) -> float | None:
    """Return how far an ISO time or an epoch lies from the clock. Any other text gives None."""
    now = datetime.datetime.now(datetime.UTC)
    if is_epoch(text):
        return abs(int(text[:10]) - now.timestamp())
    try:
        then = datetime.datetime.fromisoformat(text)
        zoned = [then] if then.tzinfo else [then.astimezone(), then.replace(tzinfo=datetime.UTC)]
    except (ValueError, OverflowError):
        return None
    return min(abs((each - now).total_seconds()) for each in zoned)

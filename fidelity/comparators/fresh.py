"""Allows for a twin's own ids and clock readings in a log, which holds only one native run."""

import re

from .labels import StepPair

_FRESH = re.compile(
    r"(?<![0-9A-Za-z])(?:"
    r"(?P<uuid>[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12})"
    r"|(?P<time>\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d(?:[.,]\d{1,9})?(?:Z|[+-]\d\d:?\d\d)?"
    r"|[A-Z][a-z]{2},? (?:[A-Z][a-z]{2} +\d\d?|\d\d? [A-Z][a-z]{2})(?: \d{4})? \d\d:\d\d:\d\d)"
    r"|(?P<epoch>1[5-9]\d{8}(?:\d{3}|\.\d{1,9})?)"
    r"|(?P<hash>0x[0-9a-f]{8,16}|[0-9a-f]{7,64})"
    r"|(?P<duration>\d{1,6}\.\d{1,9} ?(?:m?s|secs?|seconds))"
    r")(?![0-9A-Za-z])"
)
_OF_THE_CLOCK = re.compile(r"(?i)(?:creat|updat|modif|timestamp|\bnow|\bts\b|\bdate)[\w ]*\W*\Z")
_MOST = 200  # values in one reply


def with_native_values(pair: StepPair) -> tuple[str, bool]:
    """Return the twin's reply with native's ids and times in place of its own of the same shape.

    The flag says whether all were surely fresh. Otherwise, one may have been a fact.
    """
    native, twin = pair.native.observation, pair.twin.observation
    ours = {match[0]: match for match in _FRESH.finditer(native)}
    if not ours or len(ours) > _MOST:
        return twin, True
    theirs = {match[0]: match for match in _FRESH.finditer(twin)}
    free = [m for text, m in ours.items() if text not in theirs and text not in pair.native.action]
    bound, is_sure = {}, True
    for text, match in theirs.items():
        own = next((each for each in free if _shape(each) == _shape(match)), None)
        if text in ours or own is None:
            continue
        is_clock = bool(_OF_THE_CLOCK.search(native[max(0, own.start() - 30) : own.start()]))
        if own.lastgroup == "epoch" and not is_clock:
            continue  # a number like any other
        if own.lastgroup == "hash" and ((text + own[0]).isdigit() or (text + own[0]).isalpha()):
            continue  # two numbers, or two words
        free.remove(own)
        bound[text] = own[0]
        is_result = own.lastgroup == "hash" and len(native.strip(" \n'\"")) == len(own[0])
        is_fact = own.lastgroup in ("time", "duration") and not is_clock
        is_sure &= not (is_result or is_fact or own[0] in pair.previous)
    if not bound:
        return twin, True
    return _FRESH.sub(lambda match: bound.get(match[0], match[0]), twin), is_sure


def _shape(match: re.Match[str]) -> tuple[str | None, int]:
    return match.lastgroup, len(match[0]) if match.lastgroup == "hash" else 0

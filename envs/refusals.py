"""Recognises a refusal from its text alone, where an environment does not say that it refused."""

import re
from typing import Any

from ..core.replies.values import decode

_LONGEST = 20_000  # characters; a longer object is read only by its first key
_STATUS = (
    r"bad request|unauthori[sz]ed|forbidden|not found|method not allowed|conflict|gone"
    r"|unprocessable|too many requests|internal server|bad gateway|service unavailable|\w+ error"
)
# How an error begins. "Error rate: 3%" and "error.log" do not.
_OPENING = re.compile(
    r"(?:error|err|fatal|exception|failure|failed)(?:[*_\]>]{0,2} ?[:!(\[\n]|[\]>]| - |\.?\Z|\. "
    r"| -?\d{3}| (?:[a-z]+ing|during|while|in|at|on|from|when|occurred|code|to)\b)"
    r"|(?:an?|unexpected|internal) (?:\w+ )?error\b|traceback \(most recent"
    r"|(?!no |standard )(?:[\w-]{1,30} ){1,3}error(?:: (?![\d.]+\b)| -?\d{3})"
    r"|(?-i:[\w.]{0,60}[a-zA-Z](?:Error|Exception)(?:[:(]|\Z)|E[A-Z]{3,12}: [a-z])"
    rf"|http(?:/[\d.]+)? [45]\d\d\b|status(?: code)?:? [45]\d\d\b|[45]\d\d[ :-]+(?:{_STATUS})",
    re.IGNORECASE,
)
# These say so only as the whole of a short reply: a document may begin or end with them too.
_ONE_LINE = re.compile(
    r"(?:invalid|unable to|could not|couldn't|cannot|can't|missing required)\b"
    r"|(?:unknown|unrecogni[sz]ed|unsupported) (?:tool|function|command|action|argument|option)"
    r"|no such \w|[^.!?]*\b(?:not found|no such file or directory|(?:permission|access) denied"
    r"|does not exist|not permitted)\.?\Z",
    re.IGNORECASE,
)
_FIRST_KEY = re.compile(r"""\{\s*["']error["']\s*:\s*(?:["'][^"']|\{\s*["'])""", re.IGNORECASE)
_HINTS, _CODE = ("err", "exception", "fail", "false", "detail", "message"), re.compile(r"[45]\d\d")
_ERROR_KEYS = frozenset({"error", "errors", "err", "exception", "iserror", "errormessage"})
_STATUS_KEYS = frozenset({"status", "statuscode", "code", "httpstatus", "result", "type"})
_MESSAGE_KEYS = frozenset(
    {"message", "msg", "detail", "details", "reason", "title", "body", "data"}
)


def is_error_reply(text: str) -> bool:
    """Return whether a reply reports an error, as a tool, an API or a shell does.

    A record that only mentions one, such as a failed job or a line of a log, is not an error.
    """
    text = text.strip()
    if text.startswith("{"):
        return _is_error_object(text)
    text = text[:400].lstrip("*_`[<#\u274c ")
    is_short = len(text) < 200 and "\n" not in text and text[:1] not in "\"'({["
    return bool(_OPENING.match(text) or (is_short and _ONE_LINE.match(text)))


def _is_error_object(text: str) -> bool:
    if len(text) <= _LONGEST:
        lower = text.lower()  # a pattern that ignores case takes ten times as long
        if not (any(hint in lower for hint in _HINTS) or _CODE.search(text)):
            return False
        try:
            return _reports_error(decode(text))
        except ValueError:
            pass
    return bool(_FIRST_KEY.match(text))


def _reports_error(value: Any) -> bool:
    if not isinstance(value, dict):
        return isinstance(value, str) and not value.startswith("{") and is_error_reply(value)
    fields = {str(key).lower().replace("_", ""): inner for key, inner in value.items()}
    for key in fields.keys() & _ERROR_KEYS:
        # A number there is a measurement or a count.
        if fields[key] is True or (fields[key] and isinstance(fields[key], str | dict | list)):
            return str(fields[key]).lower() not in ("none", "null", "ok", "false")
    if fields.get("success") is False or fields.get("ok") is False:
        return True
    if not fields.keys() <= _STATUS_KEYS | _MESSAGE_KEYS | {"response", "errorcode"}:
        return False  # a record, whose status is a fact about the thing that it describes
    for status in map(fields.get, fields.keys() & _STATUS_KEYS):
        if str(status).lower() in ("error", "fail", "failed", "failure"):
            return True
    codes = (str(fields[key]) for key in fields.keys() & _STATUS_KEYS - {"result"})
    if any(re.fullmatch(r"[45]\d\d", code) for code in codes):
        return True
    return len(fields) == 1 and _reports_error(*fields.values())

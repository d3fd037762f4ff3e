"""What a server's error means, from its status and its words.

The tables hold the wordings that providers are known to use. `endpoint_chat` finds the cause of
any other refusal by experiment.
"""

import email.utils
import re
import time
from collections.abc import Iterator, Mapping
from typing import Any

from ..core.errors import InputError, ModelFailure, Stopped
from ..core.files import loads

_PASSING_STATUSES = (408, 409, 425, 429)
# The fields in which servers explain an error. Others may repeat the prompt, whatever it says.
_EXPLAINING = "error errors message msg detail code type status param loc metadata raw".split()


def _any_of(*wordings: str) -> re.Pattern[str]:
    return re.compile("|".join(wordings), re.IGNORECASE)


# A rate limit may also speak of quotas and billing, so with status 429 only these count.
_NO_CREDIT = _any_of(
    r"insufficient[_ ](?:\w{1,60}[_ ])?(?:quota|balance|credit|fund)",
    r"(?:credits?|balance|funds)\b.{0,40}\b(?:too low|exhausted|depleted|used up|insufficient)",
    r"(?:out of|not enough|no(?: more)?|used all(?: \w+)?|purchase(?: more)?) (?:credit|funds)",
    r"payment required|recharge|top.?up|arrear|hard.limit|spend(?:ing)?.limit",
    r"budget.{0,20}exceeded|exceeded.{0,20}budget",
)
_BILLING = _any_of(r"billing|payment|usage limits|credits|credit (?:limit|balance)|prepa(?:y|id)")
_LIMIT_REACHED = _any_of(
    r"(?:max_\w{0,11}tokens|output(?: token)? limit).{0,60}(?:reached|too low|too small)",
    r"(?:higher|larger|increas\w{1,9}|rais\w{1,9}) .{0,20}max_\w{0,11}tokens",
)
_OVERFLOW = _any_of(
    r"context[_ ](?:length|size|window|limit)|maximum (?:model|input|prompt) length",
    r"(?:prompt|input|messages?|string)(?: is| are)? too (?:long|large)",
    r"too many (?:input )?tokens|input tokens?\b.{0,40}exceed|tokens \+ `max_new_tokens`",
    r"current length is \d+ while limit|reduce the length",
)
_FILTERED = _any_of(
    r"content[_ ](?:filter|policy|management)|invalid_prompt|(?:input|prompt|content) was flagged",
    r"usage polic|safety (?:system|filter|reason)|prohibited_content|data_?inspection",
)
_NO_SUCH_MODEL = _any_of(r"model.{0,200}(?:not exist|not found)|(?:invalid|unknown) model")
_ABOUT_SIZE = _any_of(r"token|length|\blong|\blarge|\bbig|size|window|characters|\bfit\b|exceed")


class Retry(Exception):
    """A failed attempt that another may escape."""

    def __init__(self, kind: str, detail: str, pause: float | None = None) -> None:
        self.kind, self.detail, self.pause = kind, detail, pause


class Refused(InputError):
    """A refusal whose cause may be a setting or this one prompt. `words` is the server's reason."""

    def __init__(self, message: str, words: str = "") -> None:
        super().__init__(message)
        self.words = words

    def names(self, field: str) -> bool:
        """Return whether the server's reason mentions a field of the request."""
        return bool(re.search(rf"(?<!\w){re.escape(field)}(?!\w)", self.words, re.IGNORECASE))

    @property
    def is_spent_limit(self) -> bool:
        """Whether the model only ran out of reply tokens, which some servers report as an error."""
        return bool(_LIMIT_REACHED.search(self.words))

    def as_failure(self) -> ModelFailure:
        """Return the failure of one call, once its prompt is known to be the cause."""
        kind = "context_overflow" if _ABOUT_SIZE.search(self.words) else "filtered"
        return ModelFailure(kind, self.words[:400])


def classify(
    status: int, text: str, headers: Mapping[str, str], server: str, model: str, key_advice: str
) -> Exception:
    """Return the error to raise for a response. `key_advice` is for a rejected or missing key."""
    words, said = _explanation(text), f"{status}: {' '.join(text.split())[:400]}"
    is_passing = status in _PASSING_STATUSES or status >= 500
    has_no_credit = _NO_CREDIT.search(words) or (not is_passing and _BILLING.search(words))
    if status == 402 or has_no_credit:
        return Stopped(f"The account at {server} is out of credit ({said}).")
    refused = Refused(
        f"{server} refused the request ({said}). "
        "Check this role's temperature, reply limit and extra fields.",
        words,
    )
    if not is_passing and refused.is_spent_limit:
        return refused
    if status == 413 or (status != 429 and _OVERFLOW.search(words)):
        return ModelFailure("context_overflow", said)
    if status < 500 and _FILTERED.search(words):
        return Retry("filtered", said)
    if is_passing:
        return Retry("outage", said, _retry_after(headers))
    if status == 401:
        return InputError(f"{server} {key_advice} ({said}).")
    if status == 403:  # some gateways also answer so for one moderated prompt
        return Refused(f"{server} {key_advice} ({said}).", words)
    if status == 404 or _NO_SUCH_MODEL.search(words):
        return InputError(
            f"{server} does not serve the model {model!r} ({said}). "
            "Check its name, and that the address ends in /v1."
        )
    return refused


def status_of(error: Any) -> int:
    """Return the status that an error object stands for, when it comes with status 200."""
    if isinstance(error, dict):
        for key in ("code", "status", "status_code"):
            if re.fullmatch(r"[45]\d\d", str(error.get(key))):
                return int(error[key])
    words = " ".join(_explaining_texts(error))[:4000]
    is_final = _FILTERED.search(words) or _LIMIT_REACHED.search(words) or "invalid_req" in words
    return 400 if is_final else 502


def _explanation(text: str) -> str:
    try:
        words = " ".join(_explaining_texts(loads(text)))
    except (ValueError, RecursionError):
        words = ""
    return " ".join((words or text)[:4000].split())


def _explaining_texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        value = [value[key] for key in _EXPLAINING if key in value]
    if isinstance(value, list):
        for each in value:
            yield from _explaining_texts(each)
    elif isinstance(value, str):
        yield value


def _retry_after(headers: Mapping[str, str]) -> float | None:
    try:
        if "retry-after-ms" in headers:
            return float(headers["retry-after-ms"]) / 1000
        value = headers.get("retry-after", "")
        if value[:1].isdigit():
            return float(value)
        return email.utils.parsedate_to_datetime(value).timestamp() - time.time()
    except (ValueError, OverflowError):
        return None

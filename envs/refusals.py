"""Recognises a refusal from its text alone, where an environment does not say that it refused."""

import re

_ERROR = re.compile(r'\s*(error\b|\{.*"error"\s*:\s*["{])', re.IGNORECASE | re.DOTALL)


def is_error_reply(text: str) -> bool:
    """Return whether a reply reports an error, as a tool or an API does."""
    return bool(_ERROR.match(text))

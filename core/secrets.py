"""Keeps keys and passwords out of files and messages."""

import os
import re
import urllib.parse
from collections.abc import Iterable, Mapping
from typing import Any

# A shorter key, such as vLLM's customary EMPTY, may be an ordinary word of a reply.
_DISTINCTIVE = 16

_SECRET_FIELD = re.compile(r"(?:^|[_-])(?:api_?key|key|token|secret|password|authorization)$", re.I)


def bare_address(text: str) -> str:
    """Return `text` without the user, password and query of the address in it, if it has one."""
    before, slashes, address = text.partition("://")
    if not slashes or len(address.split()) > 1:
        return text
    host, slash, path = address.partition("?")[0].partition("/")
    return f"{before}://{host.rpartition('@')[2]}{slash}{path}"


def secrets_in(address: str) -> list[str]:
    """Return an address's password, and the keys in its query."""
    parts = urllib.parse.urlsplit(address)
    password, query = parts.password or "", urllib.parse.parse_qsl(parts.query)
    named = [value for name, value in query if _SECRET_FIELD.search(name)]
    return [password, urllib.parse.unquote(password), *named]


def redacted(text: str, secrets: Iterable[str], is_reply: bool = False) -> str:
    """Hide the secrets in `text`. A short one goes only as a whole word, and never from a reply."""
    for secret in sorted(filter(None, secrets), key=len, reverse=True):
        if len(secret) >= _DISTINCTIVE:
            text = text.replace(secret, "<key>").replace(secret.replace("/", r"\/"), "<key>")
        elif not is_reply:
            text = re.sub(rf"(?<![^\W_]){re.escape(secret)}(?![^\W_])", "<key>", text)
    return text


def secret_fields(value: Any) -> list[str]:
    """Return the values that `without_secrets` hides."""
    if not isinstance(value, Mapping):
        return []
    own = [str(inner) for key, inner in value.items() if _SECRET_FIELD.search(str(key))]
    return own + [each for inner in value.values() for each in secret_fields(inner)]


def without_secrets(value: Any) -> Any:
    """Return `value` as plain data that is safe to store. Other objects become their type."""
    if isinstance(value, list | tuple):
        return [without_secrets(inner) for inner in value]
    if isinstance(value, str | os.PathLike):
        return bare_address(str(value))
    if not isinstance(value, Mapping):
        return value if isinstance(value, int | float | None) else f"<{type(value).__name__}>"
    return {
        key: "<hidden>" if _SECRET_FIELD.search(str(key)) else without_secrets(inner)
        for key, inner in value.items()
    }

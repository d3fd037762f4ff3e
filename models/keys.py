"""Which key, if any, goes to an address."""

import os
import urllib.parse

OPENAI = "https://api.openai.com/v1"
PROVIDER_KEY = "OPENAI_API_KEY"


def provider_address() -> str:
    """Return the address of the user's own provider, to which `$OPENAI_API_KEY` belongs."""
    return os.environ.get("OPENAI_BASE_URL") or OPENAI


def key_variable_for(address: str, named: str | None) -> str | None:
    """Return the variable whose key goes to `address`: the one `named`, or the provider's own."""
    return named or (PROVIDER_KEY if is_provider(address) else None)


def is_provider(address: str) -> bool:
    """Return whether `address` is the provider's. One host may serve several, so paths count."""
    try:
        return _place(address) == _place(provider_address())
    except ValueError:
        return False


def _place(address: str) -> tuple[object, ...]:
    parts = urllib.parse.urlsplit(address)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    return parts.scheme, parts.hostname, port, parts.path.rstrip("/")

"""The connection to an OpenAI-compatible server: its errors, retries and limits."""

import contextlib
import json
import os
import random
import threading
import time
import urllib.parse
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from ..core.errors import InputError, ModelFailure, Stopped
from ..core.hashing import digest
from ..core.secrets import bare_address, redacted, secrets_in
from . import refusals
from .config import OPENAI, PROVIDER_KEY, is_provider, key_variable_for, provider_address
from .connections import Connections
from .refusals import Retry

# With a fifth of attempts failing, one call in ten million then fails for good.
ATTEMPTS = 10
# A hang is too slow to repeat as often, and a filter seldom changes its mind.
_TRIES_BY_KIND = {"timeout": 4, "filtered": 4}
FIRST_PAUSE = 0.5  # seconds; it doubles five times
LONGEST_PAUSE = 120.0
GREETING_TIMEOUT = 8.0

# What vLLM, llama-server and gateways say of the weights behind a name.
_WEIGHT_FIELDS = ("root", "parent", "meta", "digest")
_ACCOUNT = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}

Result = TypeVar("Result")


class Endpoint:
    """The connection to a server. It is opened at its first use, and threads may share it."""

    def __init__(
        self,
        name: str,
        address: str | None,
        key_variable: str | None,
        timeout: float,
        secrets: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.url = address or provider_address()
        if not _is_http_address(self.url):
            raise InputError(f"The address of {name} should look like http://127.0.0.1:8000/v1.")
        self.label = bare_address(self.url)
        self.address: str | None = self.label
        self._key_variable = key_variable_for(self.url, key_variable)
        self._key = os.environ.get(self._key_variable or "", "").strip()
        self._weights: str | None = None
        provider_key = os.environ.get(PROVIDER_KEY, "").strip()
        self._secrets = [self._key, provider_key, *secrets_in(self.url), *secrets]
        self._timeout = timeout
        self._connecting = threading.Lock()
        self._connections: Connections | None = None
        self._dead: tuple[float, InputError] | None = None

    def persist(self, call: Callable[[], Result]) -> Result:
        """Return the result of `call`, which is repeated while it raises `Retry`."""
        failures: Counter[str] = Counter()
        while True:
            try:
                return call()
            except Retry as retry:
                self.check_alive()
                asked = retry.pause or 0.0
                if asked > LONGEST_PAUSE:
                    message = f"{self.label} asks for a pause of {asked:.0f} seconds."
                    raise Stopped(message) from None
                failures[retry.kind] += 1
                attempts = failures.total()
                if attempts == ATTEMPTS or failures[retry.kind] == _TRIES_BY_KIND.get(retry.kind):
                    raise ModelFailure(retry.kind, self._redact(retry.detail)) from None
                backoff = FIRST_PAUSE * 2 ** min(attempts - 1, 5) * random.uniform(0.5, 1)
                time.sleep(max(asked, backoff))

    def send(self, path: str, body: Any = None, method: str = "post", on_404: str = "") -> str:
        """One attempt's reply. `path` follows the address, or with a leading / the server's root.

        `on_404` says what to do about a server that lacks the path.
        """
        connections = self._connect()
        if path.startswith("/"):
            path = self.url.partition("?")[0].rstrip("/").removesuffix("/v1") + path
        try:
            response = connections.request(method, path, body, self._timeout)
        except TimeoutError:
            raise Retry("timeout", f"no reply in {self._timeout:g} seconds") from None
        except OSError as error:
            raise Retry("outage", str(error)) from None
        if response.is_success:
            return redacted(response.text, self._secrets, is_reply=True)
        text = self._redact(response.text)
        if on_404 and response.status == 404:
            said = " ".join(text.split())[:400]
            raise InputError(f"{self.label} answered 404 ({said}). {on_404}")
        raise self.classify(response.status, text, response.headers)

    def ask(
        self, path: str, body: Any = None, method: str = "post", on_404: str = ""
    ) -> dict[str, Any]:
        """The JSON object that answers a request which is safe to repeat."""

        def attempt() -> dict[str, Any]:
            text = self.send(path, body, method, on_404)
            with contextlib.suppress(ValueError, RecursionError):
                if isinstance(reply := json.loads(text), dict):
                    return reply
            raise Retry("outage", f"not a JSON object: {text[:200]!r}")

        return self.persist(attempt)

    def classify(self, status: int, text: str, headers: Mapping[str, str]) -> Exception:
        """Return the error to raise for one of this server's responses."""
        if self._key_variable is None:
            advice = "needs a key; name its variable with this role's key_variable, such as "
            advice += "--simulator-key-variable MY_KEY"
        elif self._key:
            advice = f"rejected the key in ${self._key_variable}"
        else:
            advice = f"needs a key; set ${self._key_variable}"
        model, text = self.name.partition("/")[2], self._redact(text)
        return refusals.classify(status, text, headers, self.label, model, advice)

    def served_weights(self) -> str | None:
        """Return a digest of what the server says of the model's weights.

        It is None if the server says nothing, or cannot be reached.
        """
        with contextlib.suppress(InputError):
            self._connect()
        return self._weights

    def check_alive(self) -> None:
        """Raise if the server is known to be gone for good."""

    def _connect(self) -> Connections:
        with self._connecting:
            # Threads that queued behind a failed greeting share its answer.
            if self._dead and time.monotonic() - self._dead[0] < 1:
                raise self._dead[1]
            try:
                self._connections = self._connections or self._greet()
            except InputError as error:
                self._dead = time.monotonic(), error
                raise
            return self._connections

    def _greet(self) -> Connections:
        """Find a dead endpoint in seconds, which the long timeout of a real call would not."""
        needs_key = self.url == OPENAI or self._key_variable != PROVIDER_KEY
        if self._key_variable and needs_key and not self._key:
            raise InputError(f"{self.name} needs a key. Set ${self._key_variable}.")
        if not self._key.isascii() or not self._key.isprintable():
            raise InputError(f"${self._key_variable} holds characters that no key has.")
        connections = self._open(self._key or "none")
        cause = ""
        for pause in (0, FIRST_PAUSE, FIRST_PAUSE * 2):
            time.sleep(pause)
            try:
                listing = connections.request("get", "models", None, GREETING_TIMEOUT)
                if listing.is_success:  # many gateways do not list their models
                    self._weights = _weights_in(listing.text, self.name.partition("/")[2])
            except TimeoutError:
                cause = f"no answer in {GREETING_TIMEOUT:.0f} seconds"
                break
            except OSError as error:
                cause = self._redact(str(error))
                continue
            except Retry:
                pass  # it is alive, though its list is too slow or too long
            return connections
        raise InputError(
            f"Cannot reach {self.label} ({cause}). Check the address, and that the server is up."
        )

    def _open(self, key: str, trust_env: bool = True) -> Connections:
        headers = {"Authorization": f"Bearer {key}"}
        if is_provider(self.url):
            headers.update(_provider_headers())
        return Connections(self.url, headers, GREETING_TIMEOUT, trust_env)

    def _redact(self, text: str) -> str:
        return redacted(text, self._secrets)


def _is_http_address(url: str) -> bool:
    try:
        parts = urllib.parse.urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False


def _provider_headers() -> dict[str, str]:
    """The headers that OpenAI's own client takes from the environment."""
    headers = {name: os.environ[each] for name, each in _ACCOUNT.items() if each in os.environ}
    for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n"):
        name, colon, value = line.partition(":")
        if colon:
            headers[name.strip()] = value.strip()
    return headers


def _weights_in(listing: str, model: str) -> str | None:
    try:
        cards = json.loads(listing)["data"]
        # llama-server answers to any name with its only model, and Ollama adds a tag.
        names = (model, f"{model}:latest")
        (card,) = cards if len(cards) == 1 else [each for each in cards if each["id"] in names]
        known = {name: card[name] for name in _WEIGHT_FIELDS if card.get(name)}
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return None
    if card.get("owned_by") == "library":  # Ollama's; other servers give the present time
        known["created"] = card.get("created")
    return digest(known) if known else None

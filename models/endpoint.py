"""The connection to an OpenAI-compatible server: its errors, retries and limits."""

import contextlib
import email.utils
import json
import os
import random
import re
import threading
import time
import urllib.parse
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import openai

from ..core.errors import InputError, ModelFailure, Stopped
from ..core.files import MEGABYTE
from ..core.secrets import bare_address, redacted, secrets_in

# With a fifth of attempts failing, one call in ten million then fails for good.
ATTEMPTS = 10
# A hang is too slow to repeat as often, and a filter seldom changes its mind.
_ATTEMPTS_BY_KIND = {"timeout": 4, "filtered": 4}
FIRST_PAUSE = 0.5  # seconds; it doubles five times
REPLY_LIMIT = 64 * MEGABYTE
LONGEST_PAUSE = 120.0
GREETING_TIMEOUT = 8.0

OPENAI = "https://api.openai.com/v1"
_OVERFLOW = re.compile(
    r"context[_ ](?:length|size|window)|prompt is too long|too many (?:input )?tokens"
    r"|maximum model length|input is too long",
    re.IGNORECASE,
)
_FILTERED = re.compile(r"content[_ ](?:filter|policy|management)", re.IGNORECASE)
_NO_SUCH_MODEL = re.compile(r"model.{0,200}(?:not exist|not found)|(?:invalid|unknown) model", re.I)

Result = TypeVar("Result")


class Retry(Exception):
    """A failed attempt that another may escape."""

    def __init__(self, kind: str, detail: str, pause: float | None = None) -> None:
        self.kind, self.detail, self.pause = kind, detail, pause


class Endpoint:
    """The connection to a server.

    The client's own retries are off: it repeats quota errors and gives up on broken replies.
    """

    def __init__(
        self,
        name: str,
        address: str | None,
        key_variable: str,
        timeout: float,
        secrets: Sequence[str] = (),
    ) -> None:
        self.name = name
        self.url = address or os.environ.get("OPENAI_BASE_URL") or OPENAI
        try:
            parts = urllib.parse.urlsplit(self.url)
            usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
        except ValueError:
            parts, usable = None, False
        if not parts or not usable:
            raise InputError(f"The address of {name} should look like http://127.0.0.1:8000/v1.")
        self.label = bare_address(self.url)
        self.address: str | None = self.label
        self._key_variable = key_variable
        self._key = os.environ.get(key_variable, "").strip()
        self._secrets = [self._key, *secrets_in(self.url), *secrets]
        self._timeout = timeout
        self._connecting = threading.Lock()
        self._client: openai.OpenAI | None = None
        self._dead: tuple[float, InputError] | None = None

    def persist(self, call: Callable[[], Result]) -> Result:
        """The result of `call`, which is repeated while it raises `Retry`."""
        failures: Counter[str] = Counter()
        for attempt in range(1, ATTEMPTS + 1):
            try:
                return call()
            except Retry as retry:
                self.check_alive()
                if retry.pause is not None and retry.pause > LONGEST_PAUSE:
                    raise Stopped(
                        f"{self.label} asks for a pause of {retry.pause:.0f} seconds."
                    ) from None
                failures[retry.kind] += 1
                if attempt == ATTEMPTS or failures[retry.kind] == _ATTEMPTS_BY_KIND.get(retry.kind):
                    raise ModelFailure(retry.kind, self._redact(retry.detail)) from None
                backoff = FIRST_PAUSE * 2 ** min(attempt - 1, 5) * random.uniform(0.5, 1)
                time.sleep(max(retry.pause or 0.0, backoff))
        raise AssertionError("unreachable")

    def send(self, path: str, body: Any = None, method: str = "post", on_404: str = "") -> str:
        """One attempt's reply. `path` follows the address, or with a leading / the server's root.

        `on_404` says what to do about a server that lacks the path.
        """
        client = self._connect()
        if path.startswith("/"):
            path = self.url.partition("?")[0].rstrip("/").removesuffix("/v1") + path
        try:
            if method == "get":
                text = client.get(path, cast_to=str)
            else:
                text = client.post(path, cast_to=str, body=body)
            return redacted(text, self._secrets, is_reply=True)
        except openai.APITimeoutError:
            raise Retry("timeout", f"no reply in {self._timeout:g} seconds") from None
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            raise cause if isinstance(cause, Retry) else Retry("outage", str(cause)) from None
        except openai.APIStatusError as error:
            text = self._redact(error.response.text)
            if on_404 and error.status_code == 404:
                said = " ".join(text.split())[:400]
                raise InputError(f"{self.label} answered 404 ({said}). {on_404}") from None
            raise self._classify(error.status_code, text, error.response.headers) from None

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

    def check_alive(self) -> None:
        """Raise if the server is known to be gone for good."""

    def _connect(self) -> openai.OpenAI:
        with self._connecting:
            # Threads that queued behind a failed greeting share its answer.
            if self._dead and time.monotonic() - self._dead[0] < 1:
                raise self._dead[1]
            try:
                self._client = self._client or self._greet()
            except InputError as error:
                self._dead = time.monotonic(), error
                raise
            return self._client

    def _greet(self) -> openai.OpenAI:
        """Find a dead endpoint in seconds, which the long timeout of a real call would not."""
        if not self._key and (self.url == OPENAI or self._key_variable != "OPENAI_API_KEY"):
            raise InputError(f"{self.name} needs a key. Set ${self._key_variable}.")
        if not self._key.isascii() or not self._key.isprintable():
            raise InputError(f"${self._key_variable} holds characters that no key has.")
        client = self._open_client(self._key or "none")
        cause = ""
        for pause in (0, FIRST_PAUSE, FIRST_PAUSE * 2):
            time.sleep(pause)
            try:
                client.models.with_raw_response.list(timeout=GREETING_TIMEOUT)
            except openai.APITimeoutError:
                cause = f"no answer in {GREETING_TIMEOUT:.0f} seconds"
                break
            except openai.APIConnectionError as error:
                cause = self._redact(str(error.__cause__ or error))
                continue
            except (openai.APIStatusError, Retry):
                pass  # it is alive; many gateways do not list their models
            return client
        raise InputError(
            f"Cannot reach {self.label} ({cause}). Check the address, and that the server is up."
        )

    def _open_client(self, key: str, trust_env: bool = True) -> openai.OpenAI:
        address, _, query = self.url.partition("?")
        hooks = {"response": [self._bound]}
        return openai.OpenAI(
            base_url=address,
            default_query=dict(urllib.parse.parse_qsl(query)),
            api_key=key,
            timeout=openai.Timeout(self._timeout, connect=GREETING_TIMEOUT),
            max_retries=0,
            http_client=openai.DefaultHttpxClient(trust_env=trust_env, event_hooks=hooks),
        )

    def _bound(self, response: Any) -> None:
        """The client's timeout is for each read, so a body that trickles on would never meet it."""
        deadline, chunks = time.monotonic() + self._timeout, response.iter_bytes

        def bounded(*arguments: Any, **options: Any) -> Iterator[bytes]:
            size = 0
            for chunk in chunks(*arguments, **options):
                if (size := size + len(chunk)) > REPLY_LIMIT:
                    raise Retry("outage", f"the reply is over {REPLY_LIMIT // MEGABYTE} MB")
                if time.monotonic() > deadline:
                    raise Retry("timeout", f"no whole reply in {self._timeout:g} seconds")
                yield chunk
            del response.iter_bytes

        response.iter_bytes = bounded

    def _classify(self, status: int, text: str, headers: Mapping[str, str]) -> Exception:
        said = f"{status}: {' '.join(text.split())[:400]}"
        if "insufficient_quota" in text or status == 402:
            return Stopped(f"The account behind ${self._key_variable} is out of credit ({said}).")
        if status == 413 or (status != 429 and _OVERFLOW.search(text)):
            return ModelFailure("context_overflow", said)
        if status < 500 and _FILTERED.search(text):
            return Retry("filtered", said)
        if status in (408, 409, 425, 429) or status >= 500:
            return Retry("outage", said, _retry_after(headers))
        if status in (401, 403):
            state = "rejected the key in" if self._key else "needs a key; set"
            return InputError(f"{self.label} {state} ${self._key_variable} ({said}).")
        if status == 404 or _NO_SUCH_MODEL.search(text):
            return InputError(
                f"{self.label} does not serve the model {self.name.partition('/')[2]!r} "
                f"({said}). Check its name, and that the address ends in /v1."
            )
        return InputError(
            f"{self.label} refused the request ({said}). "
            "Check this role's temperature, reply limit and extra fields."
        )

    def _redact(self, text: str) -> str:
        return redacted(text, self._secrets)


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

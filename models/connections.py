"""A server's open connections, at a cost for each request that does not grow with their number."""

import contextlib
import functools
import threading
import time
import urllib.parse
from collections import deque
from collections.abc import Iterator
from http.cookiejar import CookieJar, DefaultCookiePolicy
from typing import Any

import httpx2

from . import transport

MOST_AT_ONCE = 1000
IDLE_SECONDS = 5.0  # after which a connection is closed, as many servers would close it


class Connections:
    """Sends requests to the server at `url`. Threads may share it.

    Each request in flight has a client of its own. One shared client would poll all of its idle
    sockets before and after every request, under a lock that the other threads wait for.
    """

    def __init__(
        self, url: str, headers: httpx2.Headers, connect_timeout: float, trust_env: bool
    ) -> None:
        self._connect_timeout = connect_timeout
        address, _, query = url.partition("?")
        self._open = functools.partial(
            httpx2.Client,
            base_url=address,
            params=dict(urllib.parse.parse_qsl(query)),
            headers=headers,
            # A load balancer's cookie would send every call to one replica.
            cookies=CookieJar(DefaultCookiePolicy(allowed_domains=())),
            limits=httpx2.Limits(keepalive_expiry=IDLE_SECONDS),
            verify=httpx2.create_ssl_context(trust_env=trust_env),  # certificates are slow to load
            follow_redirects=True,
            trust_env=trust_env,
            event_hooks=transport.HOOKS,
        )
        self._slots = threading.Semaphore(MOST_AT_ONCE)
        self._lock = threading.Lock()
        self._idle: deque[tuple[float, httpx2.Client]] = deque()  # each since when, oldest first
        self._urls: dict[str, httpx2.URL] = {}

    def request(self, method: str, path: str, body: Any, seconds: float) -> httpx2.Response:
        """Return the whole response, within `seconds`. `path` follows the address, or is a URL."""
        with self._slots, self._client() as client, transport.within(seconds):
            if path not in self._urls:  # joining and parsing is slow, and there are few paths
                own = httpx2.URL(path).params
                self._urls[path] = client.build_request(method, path, params=own).url
            request = httpx2.Request(method, self._urls[path], headers=client.headers, json=body)
            timeout = httpx2.Timeout(seconds, connect=self._connect_timeout)
            request.extensions["timeout"] = timeout.as_dict()
            return client.send(request)

    @contextlib.contextmanager
    def _client(self) -> Iterator[httpx2.Client]:
        """Lend the client that was used last, since its connection is the likeliest to be open."""
        with self._lock:
            while len(self._idle) > 1 and time.monotonic() - self._idle[0][0] > IDLE_SECONDS:
                self._idle.popleft()[1].close()
            client = self._idle.pop()[1] if self._idle else None
        client = client or self._open()
        try:
            yield client
        finally:
            with self._lock:
                self._idle.append((time.monotonic(), client))

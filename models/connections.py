"""Requests to one server, over connections that stay open.

They go through urllib3, which takes a fraction of httpx's CPU time for each. A vector of twins
pays that time once for every twin at every step.
"""

import base64
import functools
import json
import math
import threading
import urllib.parse
from collections.abc import Mapping
from typing import Any, NamedTuple

import httpx2
import requests.utils
import urllib3
from urllib3 import exceptions

from . import transport

MOST_AT_ONCE = 1000
MOST_REDIRECTS = 20

_PLAIN_HEADERS = {
    "accept": "application/json",
    "accept-encoding": "gzip, deflate",
    "content-type": "application/json",
    "user-agent": "twingym",
}
_as_json = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


class Response(NamedTuple):
    """A whole response. The names of its headers match in any letter case."""

    status: int
    headers: Mapping[str, str]
    text: str

    @property
    def is_success(self) -> bool:
        return 200 <= self.status < 300


class _Route(NamedTuple):
    url: httpx2.URL
    pool: urllib3.HTTPConnectionPool
    target: str
    headers: Mapping[str, str]


class Connections:
    """Sends requests to the server at `url`. Threads may share it.

    `headers` go to that server alone, and never where it redirects. No cookie is kept, since a
    load balancer's would send every call to one replica.
    """

    def __init__(
        self, url: str, headers: Mapping[str, str], connect_timeout: float, trust_env: bool
    ) -> None:
        self._address, _, self._query = url.partition("?")
        self._headers = {name.lower(): value for name, value in headers.items()}
        self._connect_timeout = connect_timeout
        self._trust_env = trust_env
        self._lock = threading.Lock()
        self._pools: dict[str, urllib3.HTTPConnectionPool] = {}
        self._routes: dict[str, _Route] = {}

    def request(self, method: str, path: str, body: Any, seconds: float) -> Response:
        """Return the whole response within `seconds`. `path` follows the address, or is a URL.

        Raises `TimeoutError`, `ConnectionError`, or `Retry` for a reply that goes on too long.
        """
        content = None if body is None else _as_json(body).encode()
        try:
            if path not in self._routes:  # parsing is slow, and there are few paths
                self._routes[path] = self._route(self._url(path))
            with transport.within(seconds):
                return self._follow(method.upper(), self._routes[path], content, seconds)
        except (exceptions.HTTPError, httpx2.InvalidURL, ValueError) as error:
            raise (TimeoutError if _is_timeout(error) else ConnectionError)(str(error)) from None

    def _follow(self, method: str, route: _Route, body: bytes | None, seconds: float) -> Response:
        for _ in range(MOST_REDIRECTS + 1):
            response = route.pool.urlopen(
                method,
                route.target,
                body,
                route.headers,
                retries=False,
                redirect=False,
                assert_same_host=False,
                timeout=urllib3.Timeout(connect=self._connect_timeout, read=None),  # see transport
                pool_timeout=math.ceil(seconds),
                preload_content=False,
            )
            content = transport.read_body(response)
            if not (location := response.get_redirect_location()):
                return Response(response.status, response.headers, _text(content, response.headers))
            route = self._route(route.url.join(location))
            if response.status < 307:
                method, body = "GET", None
        raise ConnectionError("too many redirects")

    def _url(self, path: str) -> httpx2.URL:
        url = httpx2.URL(path)
        if url.is_relative_url:
            url = httpx2.URL(f"{self._address.rstrip('/')}/{path}")
        shared = httpx2.QueryParams(dict(urllib.parse.parse_qsl(self._query)))
        return url.copy_with(params=shared.merge(url.params))

    def _route(self, url: httpx2.URL) -> _Route:
        own, headers = httpx2.URL(self._address), _PLAIN_HEADERS
        is_upgrade = url.scheme == "https" and url.port is None and own.port is None
        if url.host == own.host and (_origin(url) == _origin(own) or is_upgrade):
            headers = headers | self._headers
            if own.userinfo:
                headers["authorization"] = _basic(own)
        with self._lock:
            if _origin(url) not in self._pools:
                self._pools[_origin(url)] = self._open(_origin(url))
        pool, target = self._pools[_origin(url)], url.raw_path.decode()
        if pool.proxy and url.scheme == "http":
            target = _origin(url) + target
        return _Route(url, pool, target, headers)

    def _open(self, origin: str) -> urllib3.HTTPConnectionPool:
        proxies = requests.utils.get_environ_proxies(origin) if self._trust_env else {}
        proxy = requests.utils.select_proxy(origin, proxies)
        manager: Any = _manager_for(proxy) if proxy else urllib3.PoolManager
        options: dict[str, Any] = {"maxsize": MOST_AT_ONCE, "block": True}
        if origin.startswith("https"):
            # The system's certificates, on every system, or those that the environment names.
            options["ssl_context"] = httpx2.create_ssl_context(trust_env=self._trust_env)
        pool = manager(**options).connection_from_url(origin)
        pool.ConnectionCls = transport.timed(pool.ConnectionCls)
        return pool


def _manager_for(proxy: str) -> Any:
    url = httpx2.URL(proxy if "://" in proxy else f"http://{proxy}")
    if url.scheme.startswith("socks"):
        try:
            from urllib3.contrib.socks import SOCKSProxyManager
        except ImportError:
            raise ConnectionError("a SOCKS proxy needs `pip install pysocks`") from None
        # With socks5h, the proxy looks the server's name up.
        origin = _origin(url).replace("socks5:", "socks5h:")
        return functools.partial(SOCKSProxyManager, origin, url.username, url.password)
    return functools.partial(
        urllib3.ProxyManager,
        _origin(url),
        proxy_headers={"proxy-authorization": _basic(url)} if url.userinfo else None,
        proxy_ssl_context=httpx2.create_ssl_context() if url.scheme == "https" else None,
    )


def _origin(url: httpx2.URL) -> str:
    return f"{url.scheme}://{url.netloc.decode()}"


def _basic(url: httpx2.URL) -> str:
    return "Basic " + base64.b64encode(f"{url.username}:{url.password}".encode()).decode()


def _is_timeout(error: BaseException) -> bool:
    # urllib3 wraps what a proxy or a write raises, and counts a refused connection as a timeout.
    if error.args and isinstance(error.args[-1], BaseException):
        return _is_timeout(error.args[-1])
    is_refused = isinstance(error, exceptions.NewConnectionError)
    return isinstance(error, TimeoutError | exceptions.TimeoutError) and not is_refused


def _text(content: bytes, headers: Mapping[str, str]) -> str:
    charset = headers.get("content-type", "").lower().partition("charset=")[2].partition(";")[0]
    try:
        return content.decode(charset.strip('" ') or "utf-8", "replace")
    except (LookupError, ValueError):
        return content.decode(errors="replace")

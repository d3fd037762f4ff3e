"""What the connection to a server promises, tested on loopback servers that write raw HTTP."""

import contextlib
import gzip
import json
import select
import shutil
import socket
import ssl
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from twingym.core import InputError, ModelFailure
from twingym.models.endpoint import Endpoint
from twingym.models.refusals import Retry

pytestmark = pytest.mark.usefixtures("quick_retries")

KEY = "sk-0123456789abcdefgh"


def http(status=200, body=b'{"ok": 1}', *headers):
    lines = [f"HTTP/1.1 {status} X", f"Content-Length: {len(body)}", *headers, "", ""]
    return "\r\n".join(lines).encode() + body


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        self.body = self.rfile.read(int(self.headers["Content-Length"] or 0))
        if self.path.endswith("/models"):
            self.wfile.write(http())
            return
        self.server.seen.append((self.command, self.path, self.headers, self.body))
        self.server.peers.add(self.client_address)
        reply = self.server.respond(self)
        with contextlib.suppress(OSError):
            for part in [reply] if isinstance(reply, bytes) else reply:
                self.wfile.write(part)

    do_GET = do_POST = do_CONNECT = answer

    def log_message(self, *_):
        pass


class Listener(ThreadingHTTPServer):
    request_queue_size = 64

    def handle_error(self, *_):
        pass


@pytest.fixture
def listen(monkeypatch):
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)
    monkeypatch.setenv("MY_KEY", KEY)
    servers = []

    def start(respond=lambda _: http(), tls=None):
        server = Listener(("127.0.0.1", 0), Handler)
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.respond, server.seen, server.peers = respond, [], set()
        server.root = f"http{'s' if tls else ''}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        servers.append(server)
        return server

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture(scope="module")
def certificate(tmp_path_factory):
    """A server's context, and the file that makes a client trust it."""
    if not shutil.which("openssl"):
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("tls")
    command = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 2 "
        "-subj /CN=test -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem"
    )
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    return context, str(folder / "cert.pem")


def endpoint(server, timeout=20):
    return Endpoint("openai/x", f"{server.root}/v1", "MY_KEY", timeout)


def ask(server, timeout=20):
    return endpoint(server, timeout).ask("chat", {"say": "é"})


def tunnel(request):
    host, port = request.path.split(":")
    with socket.create_connection((host, int(port))) as far:
        yield b"HTTP/1.1 200 OK\r\n\r\n"
        other = {far: request.connection, request.connection: far}
        while ready := select.select(list(other), [], [], 20)[0]:
            if not (data := ready[0].recv(65536)):
                break
            other[ready[0]].sendall(data)
    request.close_connection = True


def test_calls_at_once_get_their_own_replies_and_keep_their_connections(listen):
    together = threading.Barrier(16, timeout=20)
    server = listen(lambda request: (together.wait(), http(200, request.body))[1])
    shared, bodies = endpoint(server), [{"n": n} for n in range(48)]
    with ThreadPoolExecutor(16) as threads:
        assert list(threads.map(lambda body: shared.ask("chat", body), bodies)) == bodies
    assert len(server.peers) == 16


def test_a_connection_that_the_server_closed_costs_no_attempt(listen):
    def close(request):
        yield http()
        request.connection.shutdown(socket.SHUT_RDWR)
        closed.release()

    closed, shared = threading.Semaphore(0), endpoint(listen(close))
    for _ in range(3):
        assert json.loads(shared.send("chat")) == {"ok": 1}
        assert closed.acquire(timeout=20)


def test_a_connection_that_stood_idle_is_not_used_again(listen, monkeypatch):
    """A gateway may have forgotten it in silence, and the call would wait for its whole timeout."""
    monkeypatch.setattr("twingym.models.transport.IDLE_SECONDS", 0.01)
    server = listen()
    shared = endpoint(server)
    for _ in range(2):
        shared.send("chat")
        time.sleep(0.03)
    assert len(server.peers) == 2


def test_a_late_reply_is_never_taken_for_the_next_one(listen):
    def respond(request):
        reply = http(200, request.body)
        yield reply[:-2]
        time.sleep(0.7 if len(server.seen) == 1 else 0)
        yield reply[-2:]

    server = listen(respond)
    shared = endpoint(server, 0.5)
    assert [shared.ask("chat", {"n": n}) for n in (1, 2)] == [{"n": 1}, {"n": 2}]


@pytest.mark.parametrize(
    "reply",
    [
        b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 102 X\r\n\r\nHTTP/1.1 103 X\r\nA: b\r\n\r\n"
        + http(200, '{"ok": "é"}'.encode()),
        http(200, gzip.compress('{"ok": "é"}'.encode()), "Content-Encoding: gzip"),
        http(200, b'{"ok": "\xe9"}', "Content-Type: application/json; charset=latin-1"),
        http(200, '{"ok": "é"}'.encode(), "Content-Type: application/json; charset=what"),
        b"HTTP/1.1 200 X\r\nTransfer-Encoding: chunked\r\n\r\n"
        b'9\r\n{"ok": "\xc3\r\n3\r\n\xa9"}\r\n0\r\n\r\n',
    ],
    ids=["interim", "gzip", "latin-1", "unknown charset", "chunked"],
)
def test_each_form_of_reply_is_read(listen, reply):
    server = listen(lambda _: reply)
    shared = endpoint(server)
    assert [shared.ask("chat", {}) for _ in range(2)] == [{"ok": "é"}] * 2
    assert (len(server.seen), len(server.peers)) == (2, 1)


@pytest.mark.parametrize(
    "reply", [http()[:-1], b"SSH-2.0\r\n\r\n", http(200, b"no", "Content-Encoding: gzip")]
)
def test_a_broken_reply_is_an_outage(listen, reply):
    def respond(request):
        request.close_connection = True
        return reply

    with pytest.raises(ModelFailure, match="outage"):
        ask(listen(respond))


@pytest.mark.parametrize(
    ("first", "again"),
    [
        (b"", b"HTTP/1.1 100 Continue\r\n\r\n"),
        (b"", b"HTTP/1.1 102 Processing\r\n\r\n"),
        (b"HTTP/1.1 200 OK\r\nSlow: ", b"a"),
    ],
)
def test_a_head_that_never_ends_is_a_timeout(listen, first, again):
    def endless(_):
        yield first
        while True:
            yield again
            time.sleep(0.005)

    with pytest.raises(ModelFailure, match="timeout"):
        ask(listen(endless), 0.05)


def test_the_size_limit_counts_a_reply_after_unpacking(listen, monkeypatch):
    monkeypatch.setattr("twingym.models.transport.REPLY_LIMIT", 2**20)
    packed = gzip.compress(b" " * 2**21)
    with pytest.raises(ModelFailure, match="over 1 MB"):
        ask(listen(lambda _: http(200, packed, "Content-Encoding: gzip")))


def test_a_redirect_keeps_the_key_only_at_the_same_server(listen):
    other = listen()
    moves = {"/v1/chat": "/v2/chat", "/v2/chat": f"{other.root}/v3/chat"}
    first = listen(lambda request: http(307, b"", f"Location: {moves[request.path]}"))
    assert ask(first) == {"ok": 1}
    assert [headers["Authorization"] for _, _, headers, _ in first.seen] == [f"Bearer {KEY}"] * 2
    ((method, path, headers, body),) = other.seen
    assert (method, path, json.loads(body)) == ("POST", "/v3/chat", {"say": "é"})
    assert KEY not in str(headers) and other.root.endswith(headers["Host"])


@pytest.mark.parametrize("target", ["/v1/chat", "ftp://127.0.0.1:1/", "http://127.0.0.1:port/"])
def test_a_redirect_that_leads_nowhere_is_an_outage(listen, monkeypatch, target):
    monkeypatch.setattr("twingym.models.endpoint.ATTEMPTS", 1)
    with pytest.raises(ModelFailure, match="outage"):
        ask(listen(lambda _: http(308, b"", f"Location: {target}")))


def test_a_certificate_must_be_trusted_and_name_its_server(listen, certificate, monkeypatch):
    server = listen(tls=certificate[0])
    with pytest.raises(InputError, match=r"Cannot reach .*CERTIFICATE_VERIFY_FAILED"):
        ask(server)
    monkeypatch.setenv("SSL_CERT_FILE", certificate[1])
    assert ask(server) == {"ok": 1}
    server.root = server.root.replace("127.0.0.1", "localhost")
    with pytest.raises(InputError, match=r"Cannot reach .*(mismatch|refused)"):
        ask(server)
    assert len(server.seen) == 1


@pytest.mark.parametrize("variable", ["HTTP_PROXY", "http_proxy", "ALL_PROXY"])
def test_the_environments_proxy_is_used_unless_it_is_excepted(listen, monkeypatch, variable):
    server, proxy = listen(), listen(lambda _: http(200, b'{"by": "proxy"}'))
    monkeypatch.setenv(variable, proxy.root.replace("://", "://me:p%40@"))
    assert ask(server) == {"by": "proxy"}
    ((_, path, headers, _),) = proxy.seen
    assert (path, headers["Proxy-Authorization"]) == (f"{server.root}/v1/chat", "Basic bWU6cEA=")
    monkeypatch.setenv("NO_PROXY", "example.com, 127.0.0.1")
    assert ask(server) == {"ok": 1} and "Proxy-Authorization" not in server.seen[0][2]


def test_a_proxy_tunnels_https_and_never_sees_the_key(listen, certificate, monkeypatch):
    server, proxy = listen(tls=certificate[0]), listen(tunnel)
    monkeypatch.setenv("SSL_CERT_FILE", certificate[1])
    monkeypatch.setenv("HTTPS_PROXY", proxy.root.replace("http://", "me:pw@"))
    assert ask(server) == {"ok": 1}
    ((method, _, headers, _),) = proxy.seen
    assert method == "CONNECT" and headers["Proxy-Authorization"] and KEY not in str(headers)
    assert "Proxy-Authorization" not in server.seen[0][2]


def test_a_socks_proxy_is_used(listen, monkeypatch):
    pytest.importorskip("socks")

    class Socks(Handler):
        def handle(self):
            self.rfile.read(self.rfile.read(2)[1])
            self.wfile.write(b"\5\0")
            ports.append(int.from_bytes(self.rfile.read(10)[-2:]))
            self.wfile.write(b"\5\0\0\1" + bytes(6))
            super().handle()

    server, proxy, ports = listen(), listen(lambda _: http(200, b'{"by": "proxy"}')), []
    proxy.RequestHandlerClass = Socks
    monkeypatch.setenv("ALL_PROXY", proxy.root.replace("http", "socks5"))
    assert ask(server) == {"by": "proxy"} and ports == [server.server_port]


def test_a_providers_own_headers_follow_no_redirect_to_another_server(listen, monkeypatch):
    other = listen()
    first = listen(lambda _: http(307, b"", f"Location: {other.root}/v1/chat"))
    monkeypatch.setenv("OPENAI_BASE_URL", f"{first.root}/v1")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "Api-Key: secret")
    assert ask(first) == {"ok": 1}
    assert (first.seen[0][2]["Api-Key"], other.seen[0][2]["Api-Key"]) == ("secret", None)


def test_a_call_that_fails_gives_its_connection_back(listen, monkeypatch):
    monkeypatch.setattr("twingym.models.connections.MOST_AT_ONCE", 1)
    monkeypatch.setattr("twingym.models.transport.REPLY_LIMIT", 100)
    replies = [http(), http(200, b" " * 2**17), http(500), b"SSH-2.0\r\n\r\n"]
    assert ask(listen(lambda _: replies.pop()), 2) == {"ok": 1}


def test_a_server_that_stops_reading_a_long_request_is_a_timeout(listen, monkeypatch):
    class Deaf(Handler):
        def do_POST(self):
            done.wait(20)

    server, done = listen(), threading.Event()
    server.RequestHandlerClass = Deaf
    with pytest.raises(Retry) as caught:
        endpoint(server, 0.3).send("chat", "x" * 2**24)
    done.set()
    assert caught.value.kind == "timeout"

"""A vLLM server on loopback, which starts at its first use and never outlives this process."""

import contextlib
import gc
import os
import re
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from pathlib import Path

import httpx2

from ...core.errors import InputError, Stopped, TwingymError
from ..connections import Connections
from ..endpoint import Endpoint
from . import guard
from .launch import LOOPBACK, Launch

START_TIMEOUT = 3600.0  # seconds; the first start downloads the model and compiles kernels
TAIL_LINES = 15

_CAUSE = re.compile(r"(?!.*WARNING).*\wError: ")

# One start at a time: vLLM sizes its cache by the free memory that it sees while it starts.
_STARTING = threading.Lock()
_SHARING = threading.Lock()
_SHARED: "weakref.WeakValueDictionary[tuple[Launch, str | None], Server]" = (
    weakref.WeakValueDictionary()
)


def shared_server(launch: Launch, version: str | None) -> "Server":
    """The server for these settings and weights. It stops once nothing refers to it."""
    with _SHARING:
        server = _SHARED.get((launch, version))
        if server is None or server.has_ended:
            server = _SHARED[launch, version] = Server(launch)
        return server


class Server:
    """One vLLM server, which starts when its address is first asked for."""

    def __init__(self, launch: Launch) -> None:
        self.label = f"the vLLM server for {launch.model}"
        # The key keeps other users off the API, and us off a stranger who took the port first.
        self.key = secrets.token_urlsafe(24)
        self._launch = launch
        self._process: _Process | None = None
        self._url = ""
        self._refusal: TwingymError | None = None

    @property
    def has_ended(self) -> bool:
        return bool(self._refusal or (self._process and self._process.ended.is_set()))

    def start(self) -> str:
        """Return its address once it answers. Threads that wait for a start share its outcome."""
        if not self._url:
            with _STARTING:
                if not self._url and not self._refusal:
                    try:
                        self._url = self._start()
                    except TwingymError as error:
                        self._refusal = error
        if self._refusal:
            raise self._refusal
        return self._url

    def check_alive(self) -> None:
        if self._url and self._process and self._process.ended.is_set():
            raise Stopped(f"The vLLM server for {self._launch.model} died. {self._process.tail()}")

    def stop(self) -> None:
        if self._process:
            self._process.stop()

    def _start(self) -> str:
        model, rank = self._launch.model, os.environ.get("RANK", "0").strip() or "0"
        if rank != "0":
            raise InputError(
                f"Only rank 0 starts servers, and this process is rank {rank}. "
                f"Start one yourself, and name it as vllm/{model}@URL."
            )
        gc.collect()  # stops the servers of finished runs, which would hold on to the GPUs
        port = free_port()
        process = self._process = _Process(
            self._launch.command(port), self._launch.environment(self.key)
        )
        weakref.finalize(self, process.stop)
        print(f"Starting vLLM for {model}. Its log is {process.log}", file=sys.stderr)
        root, deadline = f"http://{LOOPBACK}:{port}", time.monotonic() + START_TIMEOUT
        try:
            with httpx2.Client(trust_env=False) as client:
                while not _is_healthy(client, root):
                    if process.ended.wait(0.1):
                        raise InputError(f"vLLM could not start {model}. {process.tail()}")
                    if time.monotonic() > deadline:
                        raise Stopped(
                            f"vLLM did not start {model} in {START_TIMEOUT:.0f} seconds. "
                            f"{process.tail()}"
                        )
        except BaseException:
            process.stop()
            raise
        return f"{root}/v1"


class StartedEndpoint(Endpoint):
    """The connection to a `Server`.

    It has no `address`: the port is chance, and must not enter a run's identity or a cache.
    """

    def __init__(self, name: str, server: Server, timeout: float) -> None:
        super().__init__(name, f"http://{LOOPBACK}/v1", None, timeout)
        self.server = server
        self.address, self.label = None, server.label
        self._secrets = [server.key]

    def check_alive(self) -> None:
        self.server.check_alive()

    def served_weights(self) -> None:
        """Return nothing, so that a server is not started only to be asked."""

    def _greet(self) -> Connections:
        self.url = self.server.start()
        # A proxy in the environment could not reach this machine's loopback.
        return self._open(self.server.key, trust_env=False)


def free_port(host: str = LOOPBACK) -> int:
    with socket.socket() as probe:
        probe.bind((host, 0))
        return probe.getsockname()[1]


def _is_healthy(client: httpx2.Client, root: str) -> bool:
    try:
        return client.get(f"{root}/health").status_code == 200
    except httpx2.HTTPError:
        return False


class _Process:
    """The guard's process group. A session of its own keeps a terminal's Ctrl-C from it."""

    def __init__(self, command: list[str], environment: dict[str, str]) -> None:
        self.ended = threading.Event()
        self._owner = os.getpid()
        self._keeps_log = False
        handle, self.log = tempfile.mkstemp(".log", "twingym-vllm-")
        with open(handle, "wb") as log:
            self._guard = subprocess.Popen(
                [sys.executable, "-I", "-S", guard.__file__, str(self._owner), self.log, *command],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        threading.Thread(target=self._watch, daemon=True).start()

    def stop(self) -> None:
        if os.getpid() != self._owner:
            return  # a forked child only borrows the server
        self._guard.terminate()
        self.ended.wait(guard.GRACE + 5)
        if not self._keeps_log:
            Path(self.log).unlink(missing_ok=True)

    def tail(self) -> str:
        """The log's end, after its first error: the engine's cause lies far above the last line."""
        self._keeps_log = True
        try:
            with open(self.log, "rb") as log:
                log.seek(max(0, os.path.getsize(self.log) - 200_000))
                text = log.read().decode(errors="replace")
        except OSError:
            return "Its log is gone."
        plain = re.sub(r"\x1b\[[0-9;]*[A-Za-z]", "", text)
        lines = [line[:400] for line in plain.splitlines() if line.strip()]
        causes = [line for line in lines[:-TAIL_LINES] if _CAUSE.match(line)]
        shown = lines[-TAIL_LINES:]
        if causes:
            shown = [causes[0], "...", *shown]
        return "\n".join([f"From {self.log}:", *(f"  {line}" for line in shown), ""])

    def _watch(self) -> None:
        self._guard.wait()
        with contextlib.suppress(OSError):  # the group is empty, unless the guard was killed
            os.killpg(self._guard.pid, signal.SIGKILL)
        self.ended.set()

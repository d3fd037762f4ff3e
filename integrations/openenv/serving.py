"""`serve`: an environment behind a listening socket."""

import contextlib
import ipaddress
import socket
import sys
from collections.abc import Callable
from typing import Any, Literal

from ...core.errors import InputError, refuse_unknown, require_extra, whole_number
from ..hosting import Host


def serve(
    env: Any,
    *,
    protocol: Literal["openenv", "mcp"] = "openenv",
    host: str | None = None,
    port: int | None = None,
    task: str | None = None,
    sessions: int = 64,
    on_ready: Callable[[str], None] | None = None,
    **settings: Any,
) -> None:
    """Host an environment over OpenEnv or MCP until Ctrl-C.

    Args:
        env: A benchmark's name, or a Gymnasium environment or its id.
        protocol: With `mcp` and no `host` or `port`, it answers on standard input and output.
        host: The address to listen on. By default it is 127.0.0.1.
        port: The port to listen on. By default it is 8000. With 0, a free one is picked.
        task: The task that each MCP session plays. By default it is the first.
        sessions: How many episodes may be under way at once.
        on_ready: It is called with the server's address, once that takes connections.
        **settings: Those of `gymnasium.make`, and `rules` for your own environment.

    Example:
        >>> serve("Wordle", port=0, on_ready=print)  # doctest: +SKIP
    """
    whole_number("sessions", sessions, 1)
    refuse_unknown("protocol", [protocol], ("openenv", "mcp"))
    if task is not None and protocol != "mcp":
        raise InputError("An OpenEnv client names its task at each reset, so --task is for MCP.")
    require_extra(protocol, "Serving", protocol, "uvicorn")
    if protocol == "mcp" and host is None and port is None:
        _serve_stdio(env, task, settings)
        return
    host, port = "127.0.0.1" if host is None else host, 8000 if port is None else port
    with contextlib.closing(Host(env, settings)) as hosted, _listen(host, port) as listener:
        import uvicorn

        bound, port = listener.getsockname()[:2]
        is_local, path = ipaddress.ip_address(bound).is_loopback, ""
        if protocol == "mcp":
            from ..mcp import episodes, serving

            app = serving.build_app(episodes.Episodes(hosted, task, sessions), is_local)
            path = serving.PATH
        else:
            from .app import build_app

            app = build_app(hosted, sessions, is_local)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        if on_ready:
            shown = f"[{bound}]" if ":" in bound else bound
            on_ready(f"http://{shown}:{port}{path}")
        with contextlib.suppress(KeyboardInterrupt):
            server.run([listener])


def _serve_stdio(env: Any, task: str | None, settings: dict[str, Any]) -> None:
    from ..mcp import episodes, serving

    with contextlib.ExitStack() as resources:
        with contextlib.redirect_stdout(sys.stderr):  # standard output is the protocol's
            hosted = resources.enter_context(contextlib.closing(Host(env, settings)))
            served = episodes.Episodes(hosted, task, 1)
            if sys.stdin.isatty():
                print("Serving on standard input and output. For HTTP, add --port.")
        with contextlib.suppress(KeyboardInterrupt):
            serving.serve_stdio(served)


def _listen(host: str, port: int) -> socket.socket:
    if whole_number("port", port, 0) > 65535:
        raise InputError(f"port must be at most 65535, not {port}.")
    if not host:  # to a socket, that means every interface
        raise InputError("host is empty. For every interface, write 0.0.0.0.")
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        return socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"Cannot listen on {host}:{port} ({error.strerror}). Change --host or --port."
        ) from None

"""`serve`: an environment behind a listening socket."""

import contextlib
import ipaddress
import socket
from collections.abc import Callable
from typing import Any

from ...core.errors import InputError, require_extra, whole_number
from ..hosting import Host


def serve(
    env: Any,
    *,
    host: str = "127.0.0.1",
    port: int = 8000,
    sessions: int = 64,
    on_ready: Callable[[str], None] | None = None,
    **settings: Any,
) -> None:
    """Host an environment over OpenEnv until Ctrl-C.

    Args:
        env: A benchmark's name, or a Gymnasium environment or its id.
        host: The address to listen on.
        port: The port to listen on. With 0, a free one is picked.
        sessions: How many episodes may be under way at once.
        on_ready: It is called with the server's address, once that takes connections.
        **settings: Those of `gymnasium.make`, and `rules` for your own environment.

    Example:
        >>> serve("Wordle", port=0, on_ready=print)  # doctest: +SKIP
    """
    whole_number("sessions", sessions, 1)
    require_extra("openenv", "Serving", "openenv", "uvicorn")
    with contextlib.closing(Host(env, settings)) as hosted, _listen(host, port) as listener:
        import uvicorn

        from .app import build_app

        bound, port = listener.getsockname()[:2]
        app = build_app(hosted, sessions, is_local=ipaddress.ip_address(bound).is_loopback)
        server = uvicorn.Server(uvicorn.Config(app, log_level="warning"))
        if on_ready:
            shown = f"[{bound}]" if ":" in bound else bound
            on_ready(f"http://{shown}:{port}")
        with contextlib.suppress(KeyboardInterrupt):
            server.run([listener])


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

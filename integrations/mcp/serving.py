"""Serves episodes as an MCP server, over standard input and output or over HTTP."""

import asyncio
import contextlib
import importlib.metadata
import sys
from collections.abc import AsyncIterator
from typing import Any

import anyio
import mcp.types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.applications import Starlette
from starlette.datastructures import Headers
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from .episodes import Episodes

PATH = "/mcp"

_SESSION = "mcp-session-id"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


def serve_stdio(episodes: Episodes) -> None:
    """Answer one client on standard input and output, until it leaves."""
    server = _build_server(episodes)

    async def run() -> None:
        async with stdio_server() as streams:
            with contextlib.redirect_stdout(sys.stderr):  # a tool's print would break the protocol
                await server.run(*streams, server.create_initialization_options())

    anyio.run(run)


def build_app(episodes: Episodes, is_local: bool) -> ASGIApp:
    """Return the application that answers at `PATH`, with an episode for each session."""
    # Any page in the user's browser can reach loopback, and a twin's steps cost money.
    security = TransportSecuritySettings(
        enable_dns_rebinding_protection=is_local,
        allowed_hosts=[f"{host}:*" for host in _LOOPBACK],
        allowed_origins=[f"http://{host}:*" for host in _LOOPBACK],
    )
    manager = StreamableHTTPSessionManager(_build_server(episodes), security_settings=security)

    class Endpoint:
        async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
            await manager.handle_request(scope, receive, send)
            session = Headers(scope=scope).get(_SESSION)
            if session and scope["method"] == "DELETE":
                episodes.end(session)

    @contextlib.asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        async with manager.run():
            yield

    return Starlette(routes=[Route(PATH, Endpoint())], lifespan=lifespan)


def _build_server(episodes: Episodes) -> Any:
    async def list_tools(*_: Any) -> mcp.types.ListToolsResult:
        return mcp.types.ListToolsResult.model_validate({"tools": episodes.tools})

    async def call_tool(context: Any, name: str, arguments: Any) -> mcp.types.CallToolResult:
        # Clients without a session, as on standard input, share one episode.
        session = context.request.headers.get(_SESSION, "") if context.request else ""
        result = await asyncio.wrap_future(episodes.call(session, name, arguments))
        return mcp.types.CallToolResult.model_validate(result)

    kind: Any = Server  # its constructor differs between the two versions of the SDK
    about = {
        "version": importlib.metadata.version("twingym"),
        "instructions": episodes.instructions,
    }
    if not hasattr(Server, "call_tool"):
        return kind(
            "twingym",
            **about,
            on_list_tools=list_tools,
            on_call_tool=lambda context, call: call_tool(context, call.name, call.arguments),
        )
    server = kind("twingym", **about)

    @server.list_tools()
    async def listed() -> list[mcp.types.Tool]:
        return (await list_tools()).tools

    # Bad arguments are for the twin to refuse, as native would.
    @server.call_tool(validate_input=False)
    async def called(name: str, arguments: Any) -> mcp.types.CallToolResult:
        return await call_tool(server.request_context, name, arguments)

    return server

"""One session with an MCP server, for callers that are not asynchronous. Nothing is retried."""

import atexit
import concurrent.futures
import contextlib
import json
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from typing import Any

import anyio
import anyio.from_thread
import mcp
import mcp.types
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client

from ...core.errors import ModelFailure
from ...core.secrets import bare_address, redacted
from ...envs.tools.calls import Reply, as_reply
from .config import Server

FAILURE = "twingym/failure"  # in a result's _meta: a served twin's model gave no reply
MOST_TOOLS = 10_000
START_SECONDS = 120  # npx and uvx may have to download the server first

_REFUSED = getattr(mcp, "MCPError", None) or getattr(mcp, "McpError")  # noqa: B009
_LOST = (-32000, -32001, 408, 32600)  # the SDK's own codes for a closed or silent connection
_OPEN: set["Connection"] = set()


class Connection:
    """A started server, or a session at an address. Threads may share it."""

    def __init__(self, server: Server, timeout: float) -> None:
        self._server, self._timeout = server, timeout
        self.resources = contextlib.ExitStack()  # what is released once the server has ended
        self._log: Any = self.resources.enter_context(tempfile.TemporaryFile("a+b"))  # noqa: SIM115
        self._portal = self.resources.enter_context(anyio.from_thread.start_blocking_portal())
        self._stop = self._portal.call(anyio.Event)
        self._ready = concurrent.futures.Future[dict[str, Any]]()
        self._running = self._portal.start_task_soon(self._run)
        _OPEN.add(self)
        try:
            self.greeting = self._wait(self._ready, None)
        except ModelFailure as failure:
            self.close()
            raise ModelFailure(failure.kind, f"cannot start {failure.detail}") from None

    def list_tools(self) -> list[dict[str, Any]]:
        """Return every tool's description, as the protocol spells it."""
        tools: list[dict[str, Any]] = []
        page = self._ask(self._session.list_tools)
        while page["tools"] and page.get("nextCursor") and len(tools) < MOST_TOOLS:
            tools += page["tools"]
            params = mcp.types.PaginatedRequestParams(cursor=page["nextCursor"])
            page = self._ask(lambda params=params: self._session.list_tools(params=params))
        return [*tools, *page["tools"]]

    def call(self, name: str, arguments: Mapping[str, Any]) -> Reply:
        """Call a tool once. A crash or a timeout raises `ModelFailure`."""
        result = self._ask(lambda: self._call(name, dict(arguments)))
        if kind := result.get("_meta", {}).get(FAILURE):
            raise ModelFailure("timeout" if kind == "timeout" else "outage", _text_of(result)[:300])
        text = redacted(_text_of(result), self._server.secrets, is_reply=True)
        return as_reply(text, bool(result.get("isError")))

    def close(self) -> None:
        """End the session, and the server's process if it has one."""
        try:
            _OPEN.remove(self)
        except KeyError:
            return
        self._portal.call(self._stop.set)
        if concurrent.futures.wait([self._running], 10).not_done:
            self._running.cancel()
        self._portal.call(self._portal.stop, True)
        self.resources.close()

    async def _call(self, name: str, arguments: dict[str, Any]) -> Any:
        try:
            return await self._session.call_tool(name, arguments)
        except _REFUSED as error:
            # Some servers refuse bad arguments with an error of the protocol.
            if error.error.code in _LOST:
                raise
            return {"isError": True, "content": [{"type": "text", "text": error.error.message}]}

    async def _run(self) -> None:
        async with self._streams() as streams, mcp.ClientSession(*streams[:2]) as self._session:
            with anyio.fail_after(self._timeout if self._server.url else START_SECONDS):
                self._ready.set_result(_plain(await self._session.initialize()))
            await self._stop.wait()

    @contextlib.asynccontextmanager
    async def _streams(self) -> AsyncIterator[Any]:
        server = self._server
        async with contextlib.AsyncExitStack() as stack:
            if server.command:
                # The SDK adds a few harmless variables, such as PATH, and none of the user's keys.
                process = mcp.StdioServerParameters(
                    command=os.path.expanduser(server.command),
                    args=list(server.args),
                    env=server.env,
                    cwd=os.path.expanduser(server.cwd) or None,
                )
                transport: Any = stdio_client(process, self._log)
            elif server.is_sse:
                transport = sse_client(server.url, server.headers)
            else:
                client = await stack.enter_async_context(create_mcp_http_client(server.headers))
                transport = streamable_http_client(server.url, http_client=client)
            yield await stack.enter_async_context(transport)

    def _ask(self, request: Callable[[], Awaitable[Any]]) -> dict[str, Any]:
        if self not in _OPEN:
            raise ModelFailure("outage", f"the MCP server {self._server.name} has been shut down")
        return _plain(self._wait(self._portal.start_task_soon(request), self._timeout))

    def _wait(self, answer: concurrent.futures.Future[Any], timeout: float | None) -> Any:
        """Return an answer, unless the session ends or the time runs out first."""
        ended = concurrent.futures.wait([answer, self._running], timeout, "FIRST_COMPLETED").done
        if answer in ended and not answer.cancelled() and answer.exception() is None:
            return answer.result()
        answer.cancel()
        errors = [each.exception() for each in ended if not each.cancelled()]
        error = next(filter(None, errors), None if ended else TimeoutError())
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        kind = "timeout" if isinstance(error, TimeoutError) else "outage"
        cause = "it gave no answer in time" if kind == "timeout" else self._cause(error)
        raise ModelFailure(kind, f"the MCP server {self._server.name}: {cause}.")

    def _cause(self, error: BaseException | None) -> str:
        """Say what went wrong, with the last line that the server logged, and no key."""
        size = os.fstat(self._log.fileno()).st_size
        self._log.seek(max(size - 4000, 0))
        logged = self._log.read().decode(errors="replace").strip().splitlines()
        last = next((line for line in reversed(logged) if "error" in line.lower()), None)
        cause = str(error or "the connection closed") or type(error).__name__
        cause += f" ({(last or logged[-1]).strip()})" if logged else ""
        server = self._server
        for address in filter(None, (server.url, bare_address(server.url))):
            cause = cause.replace(address, server.shown())
        return " ".join(redacted(cause, server.secrets).split())[:400]


def _plain(result: Any) -> dict[str, Any]:
    """Return a result under the protocol's names, which both versions of the SDK agree on."""
    if isinstance(result, dict):
        return result
    return result.model_dump(mode="json", by_alias=True, exclude_none=True)


def _text_of(result: Mapping[str, Any]) -> str:
    """Return a result's text. An image or a sound is named and left out."""
    blocks = result.get("content") or ()
    if not blocks and "structuredContent" in result:
        return json.dumps(result["structuredContent"], ensure_ascii=False)
    inner = [block.get("resource", block) for block in blocks]
    return "\n".join(
        each["text"] if "text" in each else f"[{each.get('uri') or each.get('mimeType')}]"
        for each in inner
    )


@atexit.register
def _close_all() -> None:
    for connection in list(_OPEN):
        connection.close()

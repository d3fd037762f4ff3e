"""An MCP server as a source of tools. Only the tools that the user has listed are on offer."""

import functools
import threading
import weakref
from collections.abc import Mapping
from typing import Any

from ...core.errors import InputError, ModelFailure, refuse_unknown
from ...core.hashing import digest, stream
from ...envs.tools import exploring
from ...envs.tools.env import Instance, Source
from ...envs.tools.mcp import McpSettings
from .config import Server, read_server
from .instances import RECONNECT, TOOL, OneServer, Running, Servers, Sessions
from .scratch import MARK, PLACE, Template

# The environments of one check share a source, and so its started servers.
_SOURCES = weakref.WeakValueDictionary[str, "McpSource"]()
_OPENING = threading.Lock()


def open_source(config: Any, settings: McpSettings) -> "McpSource":
    """Return the source for a configuration, which must list some tools."""
    server, template = _read(config, settings)
    key = digest(
        server.model_dump(), repr(settings), template and (template.folder, template.digest)
    )
    with _OPENING:
        source = _SOURCES.get(key) or McpSource(server, template, settings)
        _SOURCES[key] = source
    if not source.tools:
        source.servers.close()
        raise InputError(
            f"No tool of {server.name} is listed, so none would be called. List those that only "
            f"read with --set reads=A,B, and others with --set writes=C,D. {source.on_offer()}"
        )
    return source


def describe_plan(config: Any, settings: McpSettings) -> list[str]:
    """Return in lines what a check would call. This lists the server's tools, and calls none."""
    source = McpSource(*_read(config, settings), settings)
    source.servers.close()
    return source.plan()


def _read(config: Any, settings: McpSettings) -> tuple[Server, Template | None]:
    server = read_server(config, settings.server, settings.variables)
    if settings.template is not None:
        template = Template(settings.template)
        return template.marked(server), template
    if any(MARK in each for each in (*server.args, *server.env.values(), server.cwd)):
        raise InputError(f"The server {server.name} uses {MARK}, so it needs --set template=DIR.")
    return server, None


class McpSource(Source):
    """One server, with the user's lists of tools and way to reset."""

    def __init__(self, server: Server, template: Template | None, settings: McpSettings) -> None:
        self.name, self.writes = server.name, settings.writes
        self._server, self._settings, self._users = server, settings, 0
        self._lock = threading.Lock()
        start = functools.partial(Running, server, template, settings.timeout)
        if settings.reset == RECONNECT:
            self.servers: Servers = Sessions(start, self.writes, restart=True)
        elif settings.reset and self.writes:
            self.servers = OneServer(start, self.writes, server, settings.reset)
        else:
            self.servers = Servers(start, self.writes, settings.restart)
        self.can_replay = bool(template or settings.reset)
        try:
            self._list_tools()
        except BaseException as error:
            self.servers.close()
            if isinstance(error, ModelFailure):  # so early, a wrong setting is the likelier cause
                raise InputError(error.detail[0].upper() + error.detail[1:]) from None
            raise
        if template:
            self.known = template.known_paths(self.tools)
            self.rules += f"\nThe server's folder is {PLACE}. A path outside it is refused."
        start_state = template.digest if template else server.command and server.shown()
        self.made_from = f"MCP server {self._version} {digest(self.tools, start_state)[:12]}"

    def _list_tools(self) -> None:
        connection, settings = self.servers.reader().connection, self._settings
        about = connection.greeting.get("serverInfo", {})
        self._version = f"{about.get('name', '')} {about.get('version', '')}".strip()[:200]
        self.rules = connection.greeting.get("instructions", "")
        self._offered = {tool["name"]: tool for tool in connection.list_tools()}
        reset = settings.reset if isinstance(settings.reset, str) else ""
        resets = [reset.removeprefix(TOOL)] if reset.startswith(TOOL) else []
        refuse_unknown("tool", [*settings.reads, *self.writes, *resets], self._offered)
        # A server's hints are not trusted to allow anything, but they may forbid.
        if writers := [name for name in settings.reads if self._only_reads(name) is False]:
            raise InputError(
                f"The server says that {writers[0]} changes things, so it cannot be among the "
                "reads. List it in writes=, with a way to reset."
            )
        listed = {*settings.reads, *self.writes}
        self.tools = [self._schema(tool) for name, tool in self._offered.items() if name in listed]

    def _only_reads(self, name: str) -> bool | None:
        hints = self._offered[name].get("annotations", {})
        return hints.get("readOnlyHint", False if hints.get("destructiveHint") else None)

    def _schema(self, tool: Mapping[str, Any]) -> dict[str, Any]:
        return {
            "name": tool["name"],
            "description": tool.get("description", ""),
            "parameters": {"type": "object", "properties": {}} | tool["inputSchema"],
            "annotations": {"readOnlyHint": tool["name"] not in self.writes},
        }

    def on_offer(self) -> str:
        """Return the server's tools in a sentence or two, with what it says of each."""
        kinds = {True: "It says these only read", False: "It says these write", None: "Unmarked"}
        groups = {
            label: ",".join(name for name in self._offered if self._only_reads(name) is kind)
            for kind, label in kinds.items()
        }
        return " ".join(f"{label}: {names}." for label, names in groups.items() if names)

    def plan(self) -> list[str]:
        """Return in lines what may be called, how the state is reset, and a few first calls."""
        settings = self._settings
        unlisted = [name for name in self._offered if name not in (*settings.reads, *self.writes)]
        lines = [
            f"Server: {self.name} ({self._version}), at {self._server.shown()}",
            f"Reads: {', '.join(settings.reads) or 'none'}",
            f"Writes: {', '.join(self.writes) or 'none'}",
            f"Never called: {', '.join(unlisted) or 'none'}",
            f"Reset: {self._way_to_reset()}",
        ]
        if not self.tools:
            return [*lines, f"List tools with --set reads=A,B and writes=C,D. {self.on_offer()}"]
        lines.append("Calls like these would be made; later ones take arguments from replies:")
        for tool in self.tools:
            box = exploring.Toolbox([tool], self.writes, self.known)
            lines.append(f"  {exploring.harvested(box, (), stream('plan'))}")
        return lines

    def _way_to_reset(self) -> str:
        settings = self._settings
        if settings.template is not None:
            return f"a fresh copy of {settings.template}" + ", and a restart" * settings.restart
        if settings.reset is None:
            return "none, so nothing is replayed, and there are no probes or search for exploits"
        if settings.reset == RECONNECT:
            return "a new process or session for each episode"
        is_tool = isinstance(settings.reset, str) and settings.reset.startswith(TOOL)
        return str(settings.reset) if is_tool else "your command, before the first call too"

    def open(self, task: str) -> Instance:
        return self.servers.open()

    def hold(self) -> None:
        with self._lock:
            self._users += 1

    def release(self) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self.servers.close()

"""Reads one server from the `mcpServers` JSON that MCP clients share."""

import itertools
import os
import re
import shlex
from collections.abc import Collection, Mapping
from typing import Any

import pydantic

from ...core.errors import InputError, unknown
from ...core.files import parse_json, read_text
from ...core.secrets import bare_address, redacted, secret_fields, secrets_in

_VARIABLE = re.compile(r"\$\{(?:env:)?([^}:]*(?::(?!-)[^}:]*)*)(?::-([^}]*))?\}")
_TRANSPORTS = ("stdio", "http", "streamablehttp", "sse")


class Server(pydantic.BaseModel):
    """How to reach a server: a `command` to start, or a `url`. Other clients' keys are ignored."""

    model_config = pydantic.ConfigDict(frozen=True, coerce_numbers_to_str=True)

    name: str = "server"
    command: str = ""
    args: tuple[str, ...] = pydantic.Field((), repr=False)
    env: dict[str, str] = pydantic.Field({}, repr=False)
    cwd: str = ""
    url: str = pydantic.Field(
        "", repr=False, validation_alias=pydantic.AliasChoices("url", "serverUrl", "httpUrl")
    )
    headers: dict[str, str] = pydantic.Field({}, repr=False)
    type: str = pydantic.Field("", validation_alias=pydantic.AliasChoices("type", "transport"))

    @property
    def is_sse(self) -> bool:
        """Whether it uses the older HTTP transport."""
        return self.type == "sse" or (not self.type and bare_address(self.url).endswith("/sse"))

    @property
    def secrets(self) -> list[str]:
        """The values in it that may be keys."""
        given = [*self.env.values(), *self.headers.values()]
        # A key is one long word, whatever its variable is called. Paths are no keys.
        words = [each.split()[-1] for each in given if each.strip()]
        found = [word for word in words if re.fullmatch(r"[^/\\~.{][^:]{15,}", word)]
        parts = [part for each in self.args for part in each.split("=", 1)]
        named = dict(itertools.pairwise(parts)) | self.env | self.headers
        found += [each.split()[-1] for each in secret_fields(named) if each.strip()]
        found += re.findall(r"(?i)\bbearer +(\S+)", " ".join(self.args))
        for each in (self.url, *parts, *given):
            found += secrets_in(each) if re.fullmatch(r"[\w+]+://[^\s\[\]]+", each) else []
        return [each for each in found if each]

    def shown(self) -> str:
        """Return its address or its command line, without keys."""
        if self.url:
            return "/".join(bare_address(self.url).split("/")[:3])  # a path may be a key too
        return shlex.join(redacted(each, self.secrets) for each in (self.command, *self.args))


def read_server(config: Any, name: str | None, variables: Collection[str]) -> Server:
    """Return the named server, or the only one, of a file or a mapping.

    The file may read only those environment `variables` that the user has named.
    """
    where = "The MCP configuration"
    if isinstance(config, str | os.PathLike):
        where = f"The MCP configuration {config}"
        config = parse_json(read_text(config, "MCP configuration"), where)
    name, entry = _choose(_servers_in(config, where), name, where)
    where = f"{where}, server {name!r}"
    used = {key: value for key, value in entry.items() if value is not None}
    try:
        server = Server.model_validate({**used, "name": name})
    except pydantic.ValidationError as error:
        first = error.errors()[0]  # its input is left out, since it may be a key
        fault = first["msg"].replace("a valid tuple", "a list")
        raise InputError(f"{where}: {'.'.join(map(str, first['loc']))}: {fault}.") from None
    server = Server.model_validate(_expanded(server.model_dump(), variables, where))
    if bool(server.command) == bool(server.url):
        raise InputError(f"{where} must have either a command or a url.")
    if server.url and not re.match(r"https?://[^\s/]", server.url):
        raise InputError(f"{where}: its url must begin with http:// or https://.")
    if server.type and re.sub("[-_]", "", server.type.lower()) not in _TRANSPORTS:
        raise unknown("MCP transport", server.type, ("stdio", "http", "sse"))
    return server


def _servers_in(config: Any, where: str) -> dict[str, Mapping[str, Any]]:
    if isinstance(config, Mapping):
        is_one = any(isinstance(config.get(key), str) for key in ("command", "url"))
        config = {"server": config} if is_one else config
        config = config.get("mcpServers", config.get("servers", config))
    if not config or not isinstance(config, Mapping):
        raise InputError(f'{where} must be a JSON object with "mcpServers", which names a server.')
    if strays := [name for name, entry in config.items() if not isinstance(entry, Mapping)]:
        raise InputError(f'{where} must list servers under "mcpServers". {strays[0]!r} is not one.')
    return {str(name): entry for name, entry in config.items()}


def _choose(
    servers: dict[str, Mapping[str, Any]], name: str | None, where: str
) -> tuple[str, Mapping[str, Any]]:
    if name is not None:
        if str(name) not in servers:
            raise unknown("MCP server", name, servers)
        return str(name), servers[str(name)]
    enabled = [each for each in servers.items() if not each[1].get("disabled")]
    if len(enabled) != 1:
        raise InputError(f"{where} has {', '.join(servers)}. Choose one with --set server=NAME.")
    return enabled[0]


def _expanded(value: Any, allowed: Collection[str], where: str) -> Any:
    """Fill in `${NAME}` and `${NAME:-default}`."""

    def fill(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name in allowed and os.environ.get(name):
            return os.environ[name]
        if name not in allowed and name in os.environ:
            raise InputError(f"{where} reads ${name}. To allow that, add --set variables={name}.")
        if default is None:
            raise InputError(f"{where} needs {found[0]}, which is no variable that is set.")
        return default

    if isinstance(value, Mapping):
        return {key: _expanded(inner, allowed, where) for key, inner in value.items()}
    if isinstance(value, tuple):
        return [_expanded(inner, allowed, where) for inner in value]
    return _VARIABLE.sub(fill, value)

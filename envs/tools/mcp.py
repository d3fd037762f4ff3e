"""`make_mcp_env` and its settings. The work is in integrations/mcp, which needs the SDK."""

import functools
import os
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.errors import InputError, flag, refuse_unknown, require_extra
from ...core.plugins import load_plugin
from .env import MAX_STEPS, ToolEnv
from .tasks import names_in


def make_mcp_env(
    config: str | os.PathLike[str] | Mapping[str, Any],
    *,
    server: str | None = None,
    reads: str | Collection[str] = (),
    writes: str | Collection[str] = (),
    template: str | os.PathLike[str] | None = None,
    restart: bool = True,
    reset: str | Sequence[str] | Callable[[], object] | None = None,
    variables: str | Collection[str] = (),
    timeout: float = 60.0,
    tasks: Any = None,
    calls: str | os.PathLike[str] | Sequence[Mapping[str, Any]] | None = None,
    rules: str = "",
    max_steps: int = MAX_STEPS,
) -> ToolEnv:
    """Make a Gymnasium environment of an MCP server's tools.

    Only the tools in `reads` and `writes` are ever called, and no call is retried.

    Args:
        config: The usual `mcpServers` JSON, as a file or a mapping. It names a command to start,
            or an address.
        server: Which of its servers to use, if it has several.
        reads: The tools that may be called and change nothing.
        writes: The tools that may be called although they change things. They need `template` or
            `reset`.
        template: A folder with the server's data. Servers work in scratch copies of it, whose path
            replaces `{folder}` in `config`. Actions and observations call that path `/workspace`.
        restart: Whether a new copy needs a new server. False is much faster, and is right if the
            server keeps nothing in its memory.
        reset: In place of `template`: `reconnect`, if a new process or session starts afresh;
            `tool:NAME`; a command; or a function.
        variables: The environment variables that `config` may read as `${NAME}`.
        timeout: How many seconds a call may take. A longer one is a failure, never a result.
        tasks: What an agent is asked to do, as for `make_tool_env`.
        calls: Calls that work, for exploring to vary: a list, or a file of transcripts.
        rules: What a twin and an agent should know beside the tools' descriptions.
        max_steps: The number of steps after which an episode is truncated.

    Returns:
        An environment for `check`, `evaluate`, `audit_judge`, `train` and `make_twin`. Close it to
        end its servers.

    Example:
        ```python
        git = {"command": "mcp-server-git", "args": ["--repository", "{folder}"]}
        config = {"mcpServers": {"git": git}}
        env = make_mcp_env(config, reads="git_log", writes="git_add", template="repo")
        ```
    """
    given = dict(locals())
    del given["config"]
    settings = McpSettings.read(given)
    source = _integration().open_source(config, settings)
    remake = functools.partial(make_mcp_env, config, **given)
    source.hold()
    try:
        return ToolEnv(source, remake, tasks, calls, rules, max_steps)
    finally:
        source.release()  # which ends the server, if the tasks were wrong


def describe_plan(config: str, options: Mapping[str, Any], shared: Mapping[str, Any]) -> list[str]:
    """Return in lines what `make_mcp_env` with these options would call. It calls no tool.

    A twin also takes those of native's options, `shared`, that fit.
    """
    defaults = dict(make_mcp_env.__kwdefaults__ or {})
    refuse_unknown("setting", options, defaults)
    settings = McpSettings.read({**defaults, **shared, **options})
    return _integration().describe_plan(config, settings)


def _integration() -> Any:
    require_extra("mcp", "An MCP server", "mcp")
    return load_plugin("mcp source")


class McpSettings(NamedTuple):
    """The settings of `make_mcp_env` that decide which server is called, and how."""

    server: str | None
    reads: tuple[str, ...]
    writes: tuple[str, ...]
    template: str | os.PathLike[str] | None
    restart: bool
    reset: Any
    variables: tuple[str, ...]
    timeout: float

    @classmethod
    def read(cls, given: Mapping[str, Any]) -> "McpSettings":
        """Check the settings. No server has been started yet."""
        lists = {name: names_in(name, given[name]) for name in ("reads", "writes", "variables")}
        settings = cls._make(lists.get(name, given[name]) for name in cls._fields)
        _, reads, writes, template, restart, reset, _, timeout = settings
        if both := sorted({*reads} & {*writes}):
            raise InputError(f"{both[0]} is among both the reads and the writes. List it once.")
        if template is not None and not (template and isinstance(template, str | os.PathLike)):
            raise InputError(f"template must be a folder's path, not {template!r}.")
        is_command = isinstance(reset, list | tuple) or (isinstance(reset, str) and reset.strip())
        if reset is not None and not (callable(reset) or (reset and is_command)):
            raise InputError("reset must be reconnect, tool:NAME, a command or a function.")
        if template is not None and reset is not None:
            raise InputError("template= is a way to reset already. Give it or reset=, not both.")
        if writes and template is None and reset is None:
            raise InputError(
                f"Exploring would call {writes[0]} many times with made-up arguments, so writes "
                "need a way to reset: --set template=DIR, or --set reset=COMMAND."
            )
        if not flag("restart", restart) and template is None:
            raise InputError("restart=false needs template=.")
        if (
            isinstance(timeout, bool)
            or not isinstance(timeout, int | float)
            or not 0 < timeout < 1e6
        ):
            raise InputError(f"timeout must be a positive number of seconds, not {timeout!r}.")
        return settings

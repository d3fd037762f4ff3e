"""How the command line names tool environments: `tools:module:factory` and `mcp:FILE.json`."""

import functools
import re
from collections.abc import Callable
from typing import Any, TypeGuard

from ...core.errors import refuse_unknown

TOOLS, MCP = "tools:", "mcp:"


def is_mcp(env: Any) -> bool:
    """Return whether `env` names an MCP configuration."""
    return _is_named(env, MCP)


def is_tool_function(simulator: Any) -> TypeGuard[Callable[..., Any] | str]:
    """Return whether a user's `simulator` is a plain function, or names one as `tools:m:f`."""
    if isinstance(simulator, str):
        return simulator.startswith(TOOLS)
    return callable(simulator) and not any(hasattr(simulator, m) for m in ("generate", "predict"))


def maker_for(env: Any) -> Callable[..., Any] | None:
    """Return the function that makes the tool environment so named, or None for any other."""
    make: Any
    if is_mcp(env):
        from .mcp import make_mcp_env

        make, opened = make_mcp_env, functools.partial(make_mcp_env, env.removeprefix(MCP))
    elif _is_named(env, TOOLS):
        from .python import make_tool_env, open_named

        make, opened = make_tool_env, functools.partial(open_named, env.removeprefix(TOOLS))
    else:
        return None

    # The signature is that of `make`, since a twin gets those of native's settings that it takes.
    @functools.wraps(make)
    def checked(**settings: Any) -> Any:
        refuse_unknown("setting", settings, make.__kwdefaults__ or {})
        return opened(**settings)

    return checked


def _is_named(env: Any, prefix: str) -> bool:
    """`tools:Shop-v0` is a Gymnasium id that the user's own tools.py registers."""
    return isinstance(env, str) and env.startswith(prefix) and not re.search(r"-v\d+$", env)

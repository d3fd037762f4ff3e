"""Native environments: the benchmark contract, the Gymnasium wrapper and each benchmark."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .tools.mcp import make_mcp_env
    from .tools.python import make_tool_env
    from .transcripts.reading import read_transcripts
    from .transcripts.record import Transcript

__all__ = ["Transcript", "make_mcp_env", "make_tool_env", "read_transcripts"]

# Each is imported on first use, so that a native environment starts without it.
_MODULES = {
    "Transcript": ".transcripts.record",
    "make_mcp_env": ".tools.mcp",
    "make_tool_env": ".tools.python",
    "read_transcripts": ".transcripts.reading",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(_MODULES[name], __name__), name)

"""The list of tools in a prompt, in the format of Hermes, Qwen and MENTOR."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from ..core.replies.calls import CLOSE, OPEN


def describe_tools(schemas: Iterable[Mapping[str, Any]]) -> str:
    """List the schemas, one to a line."""
    lines = (json.dumps(schema, ensure_ascii=False) for schema in schemas)
    return "\n".join(["<tools>", *lines, "</tools>"])


def call_template(name: str, gaps: str) -> str:
    """Return a call as a list of admissible actions shows it, with `gaps` for its arguments."""
    return f'{OPEN}{{"name": "{name}", "arguments": {{{gaps}}}}}{CLOSE}'


def without_tools(text: str) -> str:
    """Return `text` without the list of `describe_tools` that it may open with."""
    return text.partition("\n</tools>")[2].lstrip() if text.startswith("<tools>\n") else text

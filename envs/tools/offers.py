"""Reads back the list of tools that opens an observation."""

from typing import Any

from ...core.files import loads


def listed_tools(text: str) -> list[dict[str, Any]]:
    """Return the schemas in the `<tools>` block that `text` opens with. Other lines are skipped."""
    block, closed, _ = text.partition("\n</tools>")
    if not closed or not text.startswith("<tools>\n"):
        return []
    return [schema for schema in map(_schema, block.split("\n")[1:]) if schema]


def _schema(line: str) -> dict[str, Any] | None:
    try:
        value = loads(line) if line.startswith("{") else None
    except (ValueError, RecursionError):
        return None
    match value:
        case {"name": str(), "parameters": dict()}:
            return dict(value)
    return None

"""Reading the JSON values that all formats have, with errors that name the field."""

import json
import math
from typing import Any

from ...core.files import loads
from ...core.records import JsonObject

_TEXT_BLOCKS = ("text", "input_text", "output_text")
_THOUGHT_BLOCKS = ("thinking", "redacted_thinking", "reasoning")
_MEDIA_BLOCKS = ("image", "audio", "video", "file", "document", "resource", "tool_")


class Broken(ValueError):
    """A record is not as its format says. The reader of the file adds the place."""


def decoded(value: Any) -> Any:
    """Return the object or list that a string holds as JSON, or else the value as it is."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return loads(value)
        except (ValueError, RecursionError):
            pass
    return value


def objects(value: Any, name: str) -> list[JsonObject]:
    """Return a field that is a list of objects. The list or its items may be JSON text."""
    value = decoded(value)
    if value is None or value == "":
        return []
    if not isinstance(value, list):
        raise Broken(f"`{name}` must be a list, not {value!r:.60}")
    items = [decoded(item) for item in value]
    for position, item in enumerate(items, 1):
        if not isinstance(item, dict):
            raise Broken(f"item {position} of `{name}` must be an object, not {item!r:.60}")
    return items


def inside(value: Any, *keys: str) -> Any:
    """Return a nested field, or None if any object on the way is missing."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def tool_name(value: Any) -> str:
    """Return a call's name."""
    if not isinstance(value, str):
        raise Broken("a tool call has no name")
    return value


def number(value: Any, name: str) -> float | None:
    """Return a reward, or None if there is none."""
    if value is None or value == "":
        return None
    try:
        amount = float(value)
    except (TypeError, ValueError, OverflowError):
        raise Broken(f"`{name}` must be a number, not {value!r:.60}") from None
    return amount if math.isfinite(amount) else None


def text_of(content: Any) -> str:
    """Return content as text. Reasoning is left out, and an image or a file is only named."""
    if content is None or isinstance(content, str):
        return content or ""
    if isinstance(content, list) and content and all(map(_is_block, content)):
        shown = (block for block in content if block["type"] not in _THOUGHT_BLOCKS)
        return "\n".join(map(_block_text, shown))
    return json.dumps(content, ensure_ascii=False, default=str)


def _is_block(value: Any) -> bool:
    """A tool's own data may have a `type` too, such as {"type": "file", "name": "a.txt"}."""
    kind = inside(value, "type")
    if not isinstance(kind, str):
        return False
    if kind in _TEXT_BLOCKS:
        return "text" in value or "content" in value
    payloads = (
        kind,
        "source",
        "data",
        "image_url",
        "file_data",
        "file_id",
        "file_url",
        "tool_name",
    )
    is_media = any(word in kind for word in _MEDIA_BLOCKS) and any(key in value for key in payloads)
    return is_media or kind in _THOUGHT_BLOCKS or kind == "refusal"


def _block_text(block: JsonObject) -> str:
    if block["type"] in _TEXT_BLOCKS:
        return text_of(block.get("text", block.get("content")))
    name = block.get("tool_name")
    return f"[{block['type']} {name}]" if name else f"[{block['type']}]"

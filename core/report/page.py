"""Renders one self-contained HTML file. It loads nothing, and runs only its own script."""

import base64
import functools
import hashlib
import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ..files import MEGABYTE, write_atomically
from ..journal import Journal, Offsets
from ..records import JsonObject
from .numbers import percent, with_interval

EPISODE_LIMIT = 1000
TEXT_LIMIT = 4000  # characters of one text; the records have it whole
PAGE_LIMIT = 16 * MEGABYTE  # for episodes, and again for prompts

_HERE = Path(__file__).parent
_SCRIPTS = ("browser.js", "transcripts.js", "tokens.js")


def write_html(path: Path, template: Path, data: JsonObject, **values: Any) -> None:
    """Write a page from `template`, which extends `shell.jinja`. `data` is for its browser."""
    script = "".join((_HERE / name).read_text("utf-8") for name in _SCRIPTS)
    html = (
        _templates(template.parent)
        .get_template(template.name)
        .render(
            style=Markup((_HERE / "style.css").read_text(encoding="utf-8")),
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
            # With no "<" left, model text cannot end the element that holds it.
            data=Markup(json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")),
            **values,
        )
    )
    write_atomically(path, html)


@functools.cache
def _templates(folder: Path) -> jinja2.Environment:
    jinja = jinja2.Environment(
        loader=jinja2.FileSystemLoader([folder, _HERE]),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    jinja.filters.update(percent=percent, with_interval=with_interval)
    return jinja


class Transcripts:
    """The episodes that a page shows, picked in bounded memory.

    Once the page is full, the commonest combination of tags gives way, so rare ones stay.
    """

    def __init__(self) -> None:
        self._total = self._count = self._size = 0
        self._groups: defaultdict[tuple[str, ...], list[tuple[int, int, Any]]] = defaultdict(list)

    def add(self, view: JsonObject) -> None:
        view = shortened(view)
        size = len(str(view))
        self._groups[tuple(view["tags"].values())].append((self._total, size, view))
        self._total += 1
        self._count += 1
        self._size += size
        while self._count > EPISODE_LIMIT or self._size > PAGE_LIMIT:
            self._size -= max(self._groups.values(), key=len).pop()[1]
            self._count -= 1

    def page_data(self, prompts: Journal) -> JsonObject:
        views = [
            view for *_, view in sorted(kept for group in self._groups.values() for kept in group)
        ]
        return {
            "transcripts": views,
            "transcript_total": self._total,
            "prompts": gather_prompts(prompts, prompts_in(views)),
        }


def prompts_in(views: list[JsonObject]) -> list[str]:
    parts = (part for view in views for part in (view, *view["steps"]))
    return [call["prompt"] for part in parts for call in part["calls"] if call["prompt"]]


def gather_prompts(prompts: Journal, wanted: list[str]) -> JsonObject:
    """The messages behind the wanted prompts, whole prompts only, until the page is full."""
    if not wanted:
        return {}
    offsets = Offsets((record["id"], offset) for offset, record in prompts.with_offsets())
    gathered: JsonObject = {}
    size = 0
    for node in wanted:
        if size > PAGE_LIMIT:
            break
        while node and node not in gathered and (offset := offsets.get(node)) is not None:
            message = gathered[node] = prompts.read(offset)
            size += len(message["content"])
            node = message["after"]
    return gathered


def shortened(value: Any) -> Any:
    """Return `value` with every long text in it cut."""
    if isinstance(value, str):
        return f"{value[:TEXT_LIMIT]} [cut]" if len(value) > TEXT_LIMIT else value
    if isinstance(value, dict):
        return {key: shortened(inner) for key, inner in value.items()}
    return [shortened(inner) for inner in value] if isinstance(value, list) else value

"""Renders one self-contained HTML file. It loads nothing, and runs only its own script."""

import base64
import functools
import hashlib
import json
from pathlib import Path
from typing import Any

import jinja2
from markupsafe import Markup

from ..files import write_atomically
from .numbers import percent, with_interval

_HERE = Path(__file__).parent
_SCRIPTS = ("browser.js", "transcripts.js", "tokens.js")


def write_html(path: Path, template: Path, data: dict[str, Any], **values: Any) -> None:
    """`template` extends `shell.jinja`. `data` is for the episode browser."""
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

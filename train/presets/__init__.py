"""The papers' settings. A preset is a `--config` file that may also name one that it `extends`."""

import tomllib
from pathlib import Path
from typing import Any

from ...core.config import listed
from ...core.errors import unknown

_HERE = Path(__file__).parent
_TABLES = {"set": "env_options", "option": "options"}


def preset_names() -> list[str]:
    """Those whose file begins with an underscore are only for others to extend."""
    return sorted(path.stem for path in _HERE.glob("[!_]*.toml"))


def read_preset(name: object) -> dict[str, Any]:
    """As arguments of `train`."""
    if str(name).lower() not in preset_names():
        raise unknown("preset", name, preset_names())
    return _read(str(name).lower())


def overlay(under: dict[str, Any], over: dict[str, Any]) -> dict[str, Any]:
    """The tables of options are merged key by key."""
    tables = [name for name in _TABLES.values() if isinstance(over.get(name), dict)]
    return under | over | {name: under.get(name, {}) | over[name] for name in tables}


def _read(name: str) -> dict[str, Any]:
    content = tomllib.loads((_HERE / f"{name}.toml").read_text("utf-8"))
    bases, result = content.pop("extends", []), {}
    for base in listed(bases):
        result = overlay(result, _read(base))
    own = {_TABLES.get(key, key.replace("-", "_")): value for key, value in content.items()}
    return overlay(result, own)

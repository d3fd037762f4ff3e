"""A command's settings, from its line and from a `--config` file of the same flags."""

import argparse
import json
import os
from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError, unknown
from ..core.nesting import json_or_text
from .flag_groups import ROLE_FLAGS, ROLES
from .flags import add_commands

_PAIRS = {
    "set": "env_options",
    "twin_set": "twin_options",
    "column": "columns",
    "option": "options",
    "vary": "vary",
    "mix": "mix",
}
_NAMED_PATHS = ("data", "judge_prompt")


def parse(argv: Sequence[str]) -> dict[str, Any]:
    """The settings that were given, on the line or else in the `--config` file."""
    parser = argparse.ArgumentParser(
        "twingym", description="Agent benchmarks and their LLM-simulated twins, checked."
    )
    parser.add_argument("--version", action="store_true", help="print the version")
    parsers = add_commands(parser.add_subparsers(dest="command", metavar="COMMAND"))
    given = vars(parser.parse_args(argv))
    if not given["command"] and not given["version"]:
        parser.print_help()
        parser.exit(2)
    stored = (
        _read_config(given.pop("config"), parsers[given["command"]]) if "config" in given else {}
    )
    merged = stored | _present(given)
    for name in merged.keys() & _PAIRS.keys():
        del merged[name]
        merged[_PAIRS[name]] = _pairs(name, [*stored.get(name, ()), *given.get(name, ())])
    for name in _NAMED_PATHS:
        if isinstance(merged.get(name), list):
            merged[name] = _named_paths(name, merged[name])
    if "template_options" in merged:
        merged["template_options"] = _json(merged["template_options"], "--template-options")
    return _with_roles(merged)


def _json(text: str, flag: str) -> Any:
    from ..core.files import parse_json  # here, so that --help does not wait for pydantic

    return parse_json(text, flag)


def _present(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, [])}


def _pairs(flag: str, texts: Sequence[str]) -> dict[str, Any]:
    """A value is read as JSON if it can be, and is otherwise text."""
    pairs = {}
    for text in texts:
        key, equals, value = text.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--{flag.replace('_', '-')} takes KEY=VALUE, not {text!r}.")
        pairs[key.strip()] = value if flag == "column" else json_or_text(value)
    return pairs


def _named_paths(flag: str, texts: Sequence[str]) -> str | dict[str, str]:
    """One path, or several as NAME=PATH."""
    if len(texts) == 1 and ("=" not in texts[0] or os.path.exists(os.path.expanduser(texts[0]))):
        return texts[0]
    if not all("=" in text for text in texts):
        raise InputError(f"Given more than once, --{flag.replace('_', '-')} takes NAME=PATH.")
    return {name: path for name, _, path in (text.partition("=") for text in texts)}


def _with_roles(given: dict[str, Any]) -> dict[str, Any]:
    """Fold flags such as --simulator-temperature into their role's model."""
    for role in ROLES:
        options = {
            name: given.pop(f"{role}_{name}") for name in ROLE_FLAGS if f"{role}_{name}" in given
        }
        for name in options.keys() & {"extra", "server_options"}:
            options[name] = _json(options[name], f"--{role}-{name.replace('_', '-')}")
        if options and role not in given:
            raise InputError(f"--{role}-{next(iter(options)).replace('_', '-')} needs --{role}.")
        if role in given:
            names = given[role] if isinstance(given[role], list) else [given[role]]
            models = [
                {"model": name} | options
                if options and name != "native" and not name.startswith("reference/")
                else name
                for name in names
            ]
            given[role] = models if len(models) > 1 else models[0]
    return given


def _read_config(path: str, parser: argparse.ArgumentParser) -> dict[str, Any]:
    """Turns the file back into flags, so that both are checked alike."""
    from ..core.files import parse_toml, read_text

    content = parse_toml(read_text(path, "configuration file"), path)
    actions = {each.dest: each for each in parser._actions if each.dest not in ("help", "config")}
    argv = []
    for key, value in content.items():
        name = key.lower().replace("-", "_")
        if name not in actions:
            raise InputError(f"In {path}: {unknown('setting', key, actions)}")
        flag = f"--{name.replace('_', '-')}"
        if name in (*_PAIRS, *_NAMED_PATHS) and isinstance(value, dict):
            is_text = name in ("column", *_NAMED_PATHS)
            value = [
                f"{k}={v if is_text else json.dumps(v, default=str)}" for k, v in value.items()
            ]
        if not actions[name].option_strings:
            argv[:0] = map(str, value if isinstance(value, list) else [value])
        elif actions[name].nargs == 0 and isinstance(value, bool):
            argv += [flag] * value
        elif isinstance(value, list):
            repeats = isinstance(actions[name], argparse._AppendAction)
            argv += [
                f"{flag}={each}" for each in (value if repeats else [",".join(map(str, value))])
            ]
        else:
            argv.append(
                f"{flag}={json.dumps(value, default=str) if isinstance(value, dict) else value}"
            )
    return _present(vars(parser.parse_args(argv)))

"""A command's settings, from its line and from a `--config` file of the same flags."""

import argparse
import functools
import json
import os
from collections.abc import Sequence
from typing import Any

from ..core.errors import InputError, unknown
from ..core.files import json_or_text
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


class _Once(argparse.Action):
    """Stores a value, and refuses a different one later, which argparse would prefer in silence."""

    def __call__(
        self,
        parser: argparse.ArgumentParser,
        namespace: argparse.Namespace,
        values: Any,
        option_string: str | None = None,
    ) -> None:
        value = self.const if self.nargs == 0 else values
        earlier = getattr(namespace, self.dest, None)
        if option_string and earlier not in (None, value):
            raise InputError(
                f"{option_string} is given twice, as {earlier!r:.80} and as {value!r:.80}. "
                "It takes one value."
            )
        setattr(namespace, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.register("action", None, _Once)
        self.register("action", "store_const", functools.partial(_Once, nargs=0))


def parse(argv: Sequence[str]) -> dict[str, Any]:
    """The settings that were given, on the line or else in the `--config` file."""
    parser = _Parser(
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
        in_file, on_line = (_pairs(name, each.get(name, ())) for each in (stored, given))
        merged[_PAIRS[name]] = in_file | on_line
    if "require" in stored:  # a gate in the file must not be lost to one on the line
        merged["require"] = list(dict.fromkeys([*stored["require"], *given.get("require", ())]))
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
        _add_once(pairs, flag, key.strip(), value if flag == "column" else json_or_text(value))
    return pairs


def _named_paths(flag: str, texts: Sequence[str]) -> str | dict[str, str]:
    """One path, or several as NAME=PATH."""
    if len(texts) == 1 and ("=" not in texts[0] or os.path.exists(os.path.expanduser(texts[0]))):
        return texts[0]
    if not all("=" in text for text in texts):
        raise InputError(f"Given more than once, --{flag.replace('_', '-')} takes NAME=PATH.")
    paths: dict[str, str] = {}
    for name, _, path in (text.partition("=") for text in texts):
        _add_once(paths, flag, name, path)
    return paths


def _add_once(pairs: dict[str, Any], flag: str, key: str, value: Any) -> None:
    """Columns, benchmarks and kinds of judge are named in any letter case, and options are not."""

    def spelling(name: str) -> str:
        name = name.replace("-", "_")
        return name.lower().replace(" ", "_") if flag in ("column", *_NAMED_PATHS) else name

    for name, earlier in pairs.items():
        if spelling(name) == spelling(key) and earlier != value:
            raise InputError(
                f"--{flag.replace('_', '-')} gives {key} twice, as {earlier!r:.80} and as "
                f"{value!r:.80}. It takes one value."
            )
    pairs[key] = value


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

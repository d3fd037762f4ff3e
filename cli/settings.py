"""One field of a configuration as a flag: its click parameter, its help, and how it is read."""

import ast
import functools
import inspect
import itertools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import click
from pydantic.fields import FieldInfo

from ..core.config import Config, Flag, as_flag
from ..core.errors import InputError
from ..core.files import json_or_text, parse_json

# What `--help` calls a value of each type, where the field has no `Flag` to say.
_TAKES = {bool: "", int: "N", float: "X", Path: "PATH", tuple: "LIST"}
_TABLES = ("pairs", "headers", "paths")


class Setting:
    """A setting as the command line takes it.

    Values are only converted here. They are validated by the function that the command calls, which
    must know which were given, because presets and saved runs supply others.

    Attributes:
        keyword: The name of the setting in Python.
        name: Its name in a `--config` file, and with hyphens on the line.
        section: The heading under which `--help` shows it, or None if it does not.
    """

    def __init__(self, config: type[Config], key: str, section: str | None, role: str = "") -> None:
        self._config, self._key, self._field = config, key, config.model_fields[key]
        self._kind = _bare_type(self._field.annotation)
        self.flag = _flag_of(self._field, self._kind)
        self.keyword = f"{role}_{key}" if role else key
        self.name, self.section = self.flag.name or self.keyword, section
        self.spelling = self.flag.takes if self.flag.positional else as_flag(self.name)
        self.parameter = self._parameter()

    @property
    def is_switch(self) -> bool:
        """Whether the flag takes no value."""
        return self._kind is bool

    def _parameter(self) -> click.Parameter:
        if self.flag.positional:
            required = self._field.is_required()
            usage = self.flag.takes if required else f"[{self.flag.takes}]"
            if self.flag.repeats:
                return click.Argument([self.keyword], False, nargs=-1, metavar=f"{usage}...")
            return click.Argument([self.keyword], required, metavar=usage)
        if self.is_switch:
            return click.Option([*self._spellings, self.keyword], is_flag=True)
        # Every value is collected, since click would keep only the last of a repeated flag.
        return click.Option([self.spelling, self.keyword], multiple=True, type=self._click_type())

    @property
    def _spellings(self) -> list[str]:
        return [self.flag.letter, self.spelling] if self.flag.letter else [self.spelling]

    def _click_type(self) -> Any:
        if get_origin(self._kind) is Literal:
            return click.Choice(get_args(self._kind), case_sensitive=False)
        is_number = self._kind in (int, float) and self.flag.form != "share"
        return self._kind if is_number else str

    def help_row(self) -> tuple[str, str]:
        """Return how the flag is written, and its meaning with its default."""
        meaning = _meanings(self._config)[self._key]
        if self.flag.positional:
            return self.spelling, meaning
        if "By default" not in meaning:
            meaning += f" Default: {self._default()}."
        return f"{', '.join(self._spellings)} {self.flag.takes}".strip(), meaning

    def _default(self) -> str:
        default = self._field.get_default(call_default_factory=True)
        if self.is_switch:
            return "off"
        if default in (None, (), {}):
            return "none"
        if isinstance(default, tuple):
            return ",".join(default)
        if isinstance(default, float):
            return f"{default:.0%}" if self.flag.form == "share" else f"{default:g}"
        return str(default)

    def values_of(self, entry: Any) -> list[Any]:
        """Return an entry of a TOML file as if it had been given on the line."""
        if self.is_switch:
            if not isinstance(entry, bool):
                raise InputError(f"{self.name} must be true or false, not {entry!r:.80}.")
            return [True] if entry else []
        return [self.parameter.type(text, self.parameter) for text in self._texts(entry)]

    def _texts(self, entry: Any) -> list[str]:
        if isinstance(entry, list):
            texts = [str(each) for each in entry]
            return texts if self.flag.repeats or self.flag.positional else [",".join(texts)]
        if not isinstance(entry, dict):
            return [str(entry)]
        if self.flag.form == "pairs":
            return [f"{key}={json.dumps(value, default=str)}" for key, value in entry.items()]
        if self.flag.form in _TABLES:
            return [f"{key}={value}" for key, value in entry.items()]
        return [json.dumps(entry, default=str)]

    def read(self, given: Sequence[Any]) -> Any:
        """Return the setting's value from all that was given for it. Nothing is dropped."""
        if self.flag.form == "paths":
            return self._paths(given)
        if self.flag.form in _TABLES:
            return self._pairs(given)
        first, *others = (self._converted(each) for each in given)
        if self.flag.repeats:
            return [first, *others]
        for other in others:
            if other != first:
                raise given_twice(f"{self.spelling} is given", first, other)
        return first

    def _converted(self, value: Any) -> Any:
        match self.flag.form:
            case "word":
                return value.lower()
            case "json":
                return parse_json(value, self.spelling)
            case "share":
                return self._share(value)
        return value

    def _share(self, text: str) -> float:
        try:
            return float(text[:-1]) / 100 if text.endswith("%") else float(text)
        except ValueError:
            raise InputError(f"{self.spelling}: write {text!r} as 0.1 or as 10%.") from None

    def _paths(self, texts: Sequence[str]) -> str | dict[str, Any]:
        first, *others = texts
        if not others and ("=" not in first or os.path.exists(os.path.expanduser(first))):
            return first
        if not all("=" in text for text in texts):
            raise InputError(f"Given more than once, {self.spelling} takes NAME=PATH.")
        return self._pairs(texts)

    def _pairs(self, texts: Sequence[str]) -> dict[str, Any]:
        pairs, earlier = {}, {}
        for text in texts:
            key, equals, word = text.partition("=")
            key, value = key.strip(), json_or_text(word) if self.flag.form == "pairs" else word
            if not equals or not key:
                raise InputError(f"{self.spelling} takes KEY=VALUE, not {text!r}.")
            same = self._usual_spelling(key)
            if same in earlier and earlier[same] != value:
                raise given_twice(f"{self.spelling} gives {key}", earlier[same], value)
            pairs[key] = earlier[same] = value
        return pairs

    def _usual_spelling(self, key: str) -> str:
        """Columns, benchmarks and kinds of judge are named in any letter case. Options are not."""
        key = key.replace("-", "_")
        return key if self.flag.form == "pairs" else key.lower().replace(" ", "_")


def given_twice(subject: str, first: Any, second: Any) -> InputError:
    """Return the error for two values where only one can be used."""
    return InputError(
        f"{subject} twice, as {first!r:.80} and as {second!r:.80}. It takes one value."
    )


@functools.cache
def _meanings(config: type[Config]) -> dict[str, str]:
    """Return the docstring under each field.

    pydantic can collect these too, but does so on import, which delays every command by 0.1 s.
    """
    meanings = {}
    for part in reversed(config.__mro__[: config.__mro__.index(Config)]):
        definition: Any = ast.parse(inspect.getsource(part)).body[0]
        for statements in itertools.pairwise(definition.body):
            match statements:
                case ast.AnnAssign(ast.Name(key)), ast.Expr(ast.Constant(str(text))):
                    meanings[key] = " ".join(text.split())
    return meanings


def _bare_type(annotation: Any) -> Any:
    """Return a field's type without its constraints and its `| None`."""
    if get_origin(annotation) in (Annotated, Union, UnionType):
        return _bare_type(get_args(annotation)[0])
    return annotation


def _flag_of(field: FieldInfo, kind: Any) -> Flag:
    declared = [each for each in field.metadata if isinstance(each, Flag)]
    if declared:
        return declared[0]
    if get_origin(kind) is Literal:
        return Flag("|".join(get_args(kind)))
    return Flag(_TAKES.get(get_origin(kind) or kind, "NAME"))

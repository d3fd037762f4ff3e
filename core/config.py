"""What every configuration is made of: typed settings, each of which is also a flag.

A field states a setting's name, type and default, and the docstring under it gives its meaning. The
command line takes all four from there, and `Flag` adds what the type does not tell about the flag.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal

import pydantic
from pydantic import BeforeValidator, Field

from .errors import InputError

StrPath = str | os.PathLike[str]


class Config(pydantic.BaseModel):
    """A group of settings. A command's configuration inherits from several.

    Attributes:
        heading: The section of `--help` that holds the fields which this class declares. A class
            with none of its own leaves each field in the section that it had.
        without_flags: Fields that the command line does not offer.
    """

    model_config = pydantic.ConfigDict(extra="forbid", frozen=True)

    heading: ClassVar[str]
    without_flags: ClassVar[tuple[str, ...]] = ("progress",)

    def refuse_given(self, names: tuple[str, ...], reason: str) -> None:
        """Raise for the first of `names` that was given, even if it was given its default."""
        given = [name for name in names if name in self.model_fields_set]
        if given:
            raise InputError(f"{as_flag(given[0])} {reason}.")


@dataclass(frozen=True)
class Flag:
    """How a setting is written on the command line.

    Attributes:
        takes: What `--help` calls the value.
        form: How the value is read. A `word` is in any letter case, a `share` is 0.1 or 10%, and a
            `model` brings flags such as `--simulator-temperature`. `pairs` are KEY=VALUE with
            values of JSON or text, `headers` are pairs of text, and `paths` are one path or
            several as NAME=PATH.
        repeats: Whether it may be given several times, with different values.
        name: The flag's name, where that is not the field's.
        positional: Whether the value stands alone, with no flag before it.
        letter: A switch's short form, such as `-v`.
    """

    takes: str
    form: Literal["value", "word", "share", "json", "model", "pairs", "headers", "paths"] = "value"
    repeats: bool = False
    name: str | None = None
    positional: bool = False
    letter: str | None = None


def as_flag(name: str) -> str:
    """Return a setting's name as the command line spells it."""
    return f"--{name.replace('_', '-')}"


def listed(value: Any) -> list[Any]:
    """Return a setting that holds none, one or several values as a list."""
    if isinstance(value, list | tuple):
        return list(value)
    return [] if value is None else [value]


def comma_list(value: Any) -> Any:
    """Return the lower-case words of text such as "a,b", and any other value as it is."""
    return [word.strip().lower() for word in value.split(",")] if isinstance(value, str) else value


COMMAS = BeforeValidator(comma_list)

File = Annotated[Path | None, Flag("FILE")]
Folder = Annotated[Path | None, Flag("DIR")]
Role = Annotated[Any, Flag("MODEL", "model")]
Roles = Annotated[Any, Flag("MODEL", "model", repeats=True)]
Share = Annotated[float, Field(ge=0, le=1), Flag("SHARE", "share")]
Threshold = Annotated[float, Field(gt=0, lt=1), Flag("RATE", "share")]
Columns = Annotated[dict[str, str], Flag("NAME=HEADER", "headers", repeats=True, name="column")]

"""Settings checked by pydantic, with errors that name the setting."""

from collections.abc import Mapping
from typing import Any, TypeVar

import pydantic

from .errors import InputError, refuse_unknown

Settings = TypeVar("Settings", bound=pydantic.BaseModel)


def validated(kind: type[Settings], given: Mapping[str, Any]) -> Settings:
    """Return the settings that `given` holds, or raise `InputError` for the first wrong one."""
    refuse_unknown("setting", given, kind.model_fields)
    try:
        return kind.model_validate(given)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        if not first["loc"]:  # a rule about several settings, whose message names them
            raise InputError(first["msg"].removeprefix("Value error, ")) from None
        raise InputError(
            f"{first['loc'][0]}: {first['msg']}, not {first['input']!r:.80}."
        ) from None

"""Errors and notices for the user. Each error's message names the cause and the fix."""

import difflib
import importlib.util
import logging
from collections.abc import Iterable

LOGGER = logging.getLogger("twingym.notices")


class TwingymError(Exception):
    """The base of every error that twingym raises on purpose."""


class InputError(TwingymError, ValueError):
    """A setting, file, key or address is wrong. Commands exit with status 2."""


class MissingExtra(InputError, ImportError):
    """An optional dependency is not installed."""


class FolderBusy(InputError):
    """Another command holds a run folder's lock."""


class Stopped(TwingymError):
    """Work ended early and can be resumed. Commands exit with status 3."""


class ModelFailure(TwingymError):
    """One model call gave no usable reply after retries. It is never scored as a result.

    `kind` is `timeout`, `outage`, `cut_off`, `context_overflow`, `filtered` or, for a judge whose
    verdict cannot be read, `abstained`.
    """

    def __init__(self, kind: str, detail: str) -> None:
        super().__init__(kind, detail)
        self.kind = kind
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.kind}: {self.detail}"


# Failures that may pass on another day, so a resumed run tries them again.
TRANSIENT_FAILURES = frozenset({"timeout", "outage"})


def require_extra(extra: str, purpose: str, *modules: str) -> None:
    """Raise with the line to install unless all `modules` exist. Imports none of them."""
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtra(
                f"{purpose} needs the package {module}. "
                f'In the twingym checkout, run: pip install ".[{extra}]"'
            )


def unknown(kind: str, given: object, choices: Iterable[str]) -> InputError:
    """An error for a name that is not among `choices`, with the nearest one suggested."""
    names = list(choices)
    if len(names) <= 16:
        return InputError(f"Unknown {kind} {given!r}. Choose from: {', '.join(names)}.")
    nearest = difflib.get_close_matches(str(given)[:300], names[:5000], n=1) or names[:1]
    return InputError(f"Unknown {kind} {given!r}. There are {len(names)}, such as {nearest[0]!r}.")


def whole_number(name: str, value: object, least: int) -> int:
    """`value`, if it is an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return value


def flag(name: str, value: object) -> bool:
    """`value`, if it is a boolean. The string "false" would otherwise count as true."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return value


def notice(text: str) -> None:
    """Warn of something that changes no result. The command line repeats it in its summary."""
    LOGGER.warning("%s", text)

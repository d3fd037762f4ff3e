"""Errors and notices for the user. Each error's message names the cause and the fix."""

import difflib
import importlib.util
import logging
from collections.abc import Collection, Iterable

LOGGER = logging.getLogger("twingym.notices")


class TwingymError(Exception):
    """The base of every error that twingym raises on purpose.

    Example:
        ```python
        try:
            check("Maze", simulator="openai/NAME")
        except TwingymError as error:
            print(error)
        ```
    """


class InputError(TwingymError, ValueError):
    """A setting, file, key or address is wrong. Commands exit with status 2.

    Example:
        ```python
        try:
            check("Maze", simulator="native", tasks=-1)
        except InputError as error:
            print(error)  # names the setting, and says what it takes
        ```
    """


class MissingExtra(InputError, ImportError):
    """An optional dependency is not installed."""


class FolderBusy(InputError):
    """Another command holds a run folder's lock."""


class Stopped(TwingymError):
    """Work ended early, and the same command resumes it. Commands exit with status 3.

    A spent budget, an account without credit and a full disk are typical causes.

    Example:
        ```python
        class Metered:
            name = "metered"

            def generate(self, request):
                raise Stopped("Today's quota is spent.")
        ```
    """


class ModelFailure(TwingymError):
    """One model call gave no usable reply after retries. It is never scored as a result.

    Attributes:
        kind: `timeout`, `outage`, `cut_off`, `context_overflow` or `filtered`; or `abstained`,
            for a judge whose verdict cannot be read. A resumed run tries the first two again.
        detail: What happened, in words.

    Example:
        ```python
        class Unreachable:
            name = "unreachable"

            def generate(self, request):
                raise ModelFailure("timeout", "no reply in 60 seconds")
        ```
    """

    def __init__(self, kind: "str | ModelFailure", detail: str = "") -> None:
        if isinstance(kind, ModelFailure):  # as AsyncVectorEnv raises a worker's error again
            kind, detail = kind.kind, kind.detail
        super().__init__(kind, detail)
        self.kind: str = kind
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
    """Return the error for a name that is not among `choices`, with the nearest one suggested."""
    names = list(choices)
    if len(names) <= 16:
        return InputError(f"Unknown {kind} {given!r}. Choose from: {', '.join(names)}.")
    nearest = difflib.get_close_matches(str(given)[:300], names[:5000], n=1) or names[:1]
    return InputError(f"Unknown {kind} {given!r}. There are {len(names)}, such as {nearest[0]!r}.")


def refuse_unknown(kind: str, given: Iterable[str], choices: Collection[str]) -> None:
    """Raise for the first of the `given` names that is not among `choices`."""
    if strangers := [name for name in given if name not in choices]:
        raise unknown(kind, strangers[0], choices)


def whole_number(name: str, value: object, least: int) -> int:
    """Return `value`, which must be an integer of at least `least`."""
    if isinstance(value, bool) or not isinstance(value, int) or value < least:
        raise InputError(f"{name} must be a whole number of at least {least}, not {value!r}.")
    return value


def flag(name: str, value: object) -> bool:
    """Return `value`, which must be a boolean. The string "false" would otherwise count as true."""
    if not isinstance(value, bool):
        raise InputError(f"{name} must be true or false, not {value!r}.")
    return value


def notice(text: str) -> None:
    """Warn of something that changes no result. The command line repeats it in its summary."""
    LOGGER.warning("%s", text)

"""Shows each notice once as it arises, and keeps it for the command's summary."""

import contextlib
import logging
import sys
from collections.abc import Iterator

from ..core.errors import LOGGER
from ..core.report.tables import printable


class _Keeper(logging.Handler):
    def __init__(self) -> None:
        super().__init__()
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        text = record.getMessage()
        if text not in self.texts:
            self.texts.append(text)
            print(f"twingym: {printable(text)}", file=sys.stderr, flush=True)


_KEEPER = _Keeper()


@contextlib.contextmanager
def showing_notices() -> Iterator[None]:
    """Show the notices of one command on standard error."""
    LOGGER.addHandler(_KEEPER)
    try:
        yield
    finally:
        LOGGER.removeHandler(_KEEPER)
        _KEEPER.texts.clear()


def notices_so_far() -> list[str]:
    """Return the notices that this command has given."""
    return list(_KEEPER.texts)

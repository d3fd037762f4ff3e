"""The terminal and its notices. Model and user text is printed as text, never as markup."""

import contextlib
import logging
import sys
from collections.abc import Iterator

import rich.box
import rich.console
import rich.table
from rich.text import Text

from ..core.errors import LOGGER
from ..core.report.tables import Table, printable


class Terminal:
    """Standard output, for lines and tables."""

    def __init__(self) -> None:
        width = None if sys.stdout.isatty() else 120
        self._console = rich.console.Console(width=width, highlight=False)

    def say(self, text: str = "", style: str = "") -> None:
        """Print one line, in one of rich's styles."""
        self._console.print(self._text(text, style), soft_wrap=True)

    def table(self, content: Table, lines: bool = False) -> None:
        """Print a table, unless it has no rows. `lines` rules a line between them."""
        if not content.rows:
            return
        self.say()
        self.say(content.title, "bold")
        box = rich.box.HORIZONTALS if lines else rich.box.SIMPLE_HEAD
        table = rich.table.Table(box=box, show_edge=False, show_lines=lines)
        for header in content.headers:
            table.add_column(self._text(header), overflow="fold")
        for row in content.rows:
            table.add_row(*map(self._text, row))
        self._console.print(table)

    def _text(self, text: str, style: str = "") -> Text:
        encoding = self._console.encoding
        return Text(printable(text).encode(encoding, "replace").decode(encoding), style)


class _Keeper(logging.Handler):
    """Shows each notice once as it arises, and keeps it for the command's summary."""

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

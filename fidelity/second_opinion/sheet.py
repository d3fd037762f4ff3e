"""A sheet of pairs of replies for a person to label, and its reading."""

from collections.abc import Collection, Sequence
from pathlib import Path

from ...core.errors import InputError
from ...core.tables import as_text
from ..judging.sheet import labelled_rows, write_sheet
from .pairs import Pair

FORMAT_VERSION = 1
_QUESTION = "Do the two replies state the same facts? Write yes or no under `same`."
_WORDS = {"same": True, "different": False}


def sheet_name(rounds: int) -> str:
    """Return the name of the sheet that follows so many rounds of labels."""
    return f"sheet-{rounds + 1}.csv" if rounds else "sheet.csv"


def write_pairs(path: Path, pairs: Sequence[Pair]) -> None:
    """Write a sheet, unless it exists. Neither its cells nor its order tell any verdict."""
    rows = []
    for pair in sorted(pairs, key=lambda pair: pair.name):
        # A cell that opens with a fixed word is never taken for a formula.
        texts = (
            f"Action: {pair.action or '(reset)'}",
            f"Native: {pair.native}",
            f"Twin: {pair.twin}",
        )
        rows.append([pair.name, "", *texts, _QUESTION, FORMAT_VERSION])
    write_sheet(path, ["item", "same", "action", "native", "twin", "question", "version"], rows)


def read_pairs(path: Path, names: Collection[str]) -> dict[str, bool]:
    """Return the labels of a filled-in sheet, by pair. `names` are those that its run has."""
    labels: dict[str, bool] = {}
    for table, row, name in labelled_rows(path, "same", FORMAT_VERSION):
        word = as_text(row.values.get("same")).strip().lower()
        same = _WORDS[word] if word in _WORDS else table.boolean(row, "same")
        if same is None:
            continue
        if name not in names:
            raise table.error(row, f"this run has no item {name[:40]!r}. Name its run with --out.")
        if labels.setdefault(name, same) != same:
            raise table.error(row, f"{name} has two different labels. Keep one.")
    if not labels:
        raise InputError(f"{path} has no labels yet. Write yes or no in its `same` column.")
    return labels

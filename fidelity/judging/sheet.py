"""A sheet of the graded judges' cases for people to label, and its reading."""

import csv
import heapq
import io
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from ...agents.plans import numbered
from ...core.errors import InputError
from ...core.files import write_atomically
from ...core.hashing import digest
from ...core.records import JsonObject
from ...core.rows.columns import Columns, Row
from ...core.stats.agreement import kappa_estimate
from ...core.tables import Table, as_text
from ...simulators.judges.cases import ADHERENCE, END_TO_END, SCALES
from .tally import is_graded

FORMAT_VERSION = 1
CASES_PER_KIND = 100
_CELL_LIMIT = 30_000  # characters; Excel cuts a cell at 32,767

_QUESTIONS = {
    END_TO_END: "0 not completed; 1 completed in over 1.5 times the actions needed; 2 in fewer",
    ADHERENCE: "The last action follows its step of the plan: 0 not at all; 1 in part; 2 fully",
    "correctness": "Following the plan would complete the task: 1 (worst) to 5 (best)",
    "executability": "Each step is clear and can be done: 1 (worst) to 5 (best)",
    "standardisation": "The steps are written alike, one instruction each: 1 (worst) to 5 (best)",
}


class _Item(NamedTuple):
    task: str
    kind: str
    measure: str
    scores: list[int | None]  # one for each judge


class Sheet:
    """The graded cases of an audit, for a person to label.

    It shows no score, and neither its ids nor its order tell which cases were corrupted.
    """

    def __init__(self) -> None:
        self._items: dict[str, _Item] = {}
        self._texts: defaultdict[str, list[tuple[int, str]]] = defaultdict(list)

    def add(self, record: JsonObject) -> None:
        for case in filter(is_graded, record["cases"]):
            kind, text = case["kind"], _as_text(record["opening"], case)
            key = int(digest(record["task"], kind, text)[:12], 16)
            if _name(key, 0) in self._items:
                continue
            criteria = SCALES[kind].criteria
            for at, criterion in enumerate(criteria):
                scores = [each["scores"] and each["scores"][at] for each in case["verdicts"]]
                measure = criterion if len(criteria) > 1 else kind
                self._items[_name(key, at)] = _Item(record["task"], kind, measure, scores)
            heapq.heappush(self._texts[kind], (key, text))
            if len(self._texts[kind]) > CASES_PER_KIND:
                heapq.heappop(self._texts[kind])

    def write_once(self, path: Path) -> None:
        """Write the sheet as CSV.

        An existing one is left alone, since it may have been filled in.
        """
        rows = [
            [name, "", _QUESTIONS[self._items[name].measure], text, FORMAT_VERSION]
            for kind, texts in sorted(self._texts.items())
            for key, text in sorted(texts)
            for name in (_name(key, at) for at in range(len(SCALES[kind].criteria)))
        ]
        write_sheet(path, ["item", "label", "question", "case", "version"], rows)

    def read(self, path: Path) -> dict[str, int]:
        """Return the labels of a filled-in sheet, by item."""
        labels = {}
        for table, row, name in labelled_rows(path, "label", FORMAT_VERSION):
            label = table.number(row, "label")
            if label is None:
                continue
            if name not in self._items:
                problem = f"this run has no item {name[:40]!r}. Name its run with --out."
                raise table.error(row, problem)
            _, low, high = SCALES[self._items[name].kind]
            if label not in range(low, high + 1):
                problem = f"the label is {label:g}. Write a whole number from {low} to {high}."
                raise table.error(row, problem)
            if labels.setdefault(name, int(label)) != label:
                raise table.error(row, f"{name} has two different labels. Keep one.")
        if not labels:
            raise InputError(f"{path} has no labels yet. Fill in its `label` column.")
        return labels

    def agreement(self, labels: dict[str, int], judge: int) -> JsonObject:
        """Weighted kappa between the labels and one judge, for each measure."""
        pairs: dict[tuple[str, str], defaultdict[str, list[tuple[int, int]]]] = {}
        for name in sorted(labels.keys() & self._items.keys()):
            task, kind, measure, scores = self._items[name]
            by_task, low = pairs.setdefault((measure, kind), defaultdict(list)), SCALES[kind].low
            if (score := scores[judge]) is not None:
                by_task[task].append((labels[name] - low, score - low))
        return {
            measure: {
                "items": sum(map(len, by_task.values())),
                "equal": sum(a == b for found in by_task.values() for a, b in found),
                "kappa": asdict(kappa_estimate(by_task, SCALES[kind].high - SCALES[kind].low + 1)),
            }
            for (measure, kind), by_task in sorted(pairs.items())
        }


def write_sheet(path: Path, header: Sequence[str], rows: Sequence[Sequence[object]]) -> None:
    """Write rows as CSV for a spreadsheet. An existing file, which may hold labels, is left."""
    if not rows or path.exists():
        return
    content = io.StringIO()
    csv.writer(content).writerows([header, *([_cell(str(each)) for each in row] for row in rows)])
    write_atomically(path, "\ufeff" + content.getvalue())  # so that Excel reads it as UTF-8


def labelled_rows(path: Path, column: str, version: int) -> Iterator[tuple[Table, Row, str]]:
    """Yield each row of a sheet whose labels are in `column`, with its table and its item."""
    table = Table(path, Columns(("item", column), ["version"]))
    for row in table:
        if (table.number(row, "version") or 0) > version:
            raise InputError(f"{path} has a newer format. Upgrade twingym to read it.")
        yield table, row, as_text(row.values.get("item")).strip().lower()


def _cell(text: str) -> str:
    text, half = text.replace("\0", ""), _CELL_LIMIT // 2
    return f"{text[:half]}\n[cut]\n{text[-half:]}" if len(text) > _CELL_LIMIT else text


def _name(key: int, criterion: int) -> str:
    return f"x{key:012x}{'abc'[criterion]}"  # the x keeps a spreadsheet from reading a number


def _as_text(opening: str, case: JsonObject) -> str:
    """Write a case for one cell.

    It opens with a fixed word, so that a spreadsheet never takes it for a formula.
    """
    parts = [f"Shown: {opening}"]
    for number, step in enumerate(case["history"], 1):
        thought = f"Thought: {step['thought']}\n" if step["thought"] else ""
        exchange = f"Action {number}: {step['action']}\nObservation: {step['observation']}"
        parts.append(thought + exchange)
    if case["plan"]:
        parts.append(f"Plan:\n{numbered(case['plan'])}")
    return "\n\n".join(parts)

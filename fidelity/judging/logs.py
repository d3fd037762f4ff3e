"""Reads recorded verdicts: `task`, `truth`, `judge`, and optionally `agent`."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ...core.errors import InputError, unknown
from ...core.rows.columns import Columns, Row, column_key
from ...core.tables import Table, as_text
from ...simulators.judges.cases import ABSTAINED, SUCCESS, Verdict
from ...simulators.judges.reading import VERDICT_WORDS
from .trials import AS_PLAYED

ROW_LIMIT = 2_000_000

_REQUIRED = ("task", "truth", "judge")
_WORDS = VERDICT_WORDS | {"accept": 1, "reject": 0, "abstain": None, ABSTAINED: None}


def read_verdicts(path: Path, headers: Mapping[str, str]) -> list[dict[str, Any]]:
    """One record for each task, in the form that a live audit stores."""
    headers = {column_key(name): header for name, header in headers.items()}
    if others := sorted(headers.keys() - {*_REQUIRED, "agent"}):
        raise unknown("column", others[0], (*_REQUIRED, "agent"))
    table = Table(path.expanduser(), Columns(_REQUIRED, ["agent"], headers), ROW_LIMIT)
    tasks: dict[str, list[dict[str, Any]]] = {}
    columns: set[str] = set()
    for row in table:
        columns |= row.values.keys()
        if not (task := _name(row.values.get("task"))):
            if "task" in columns:
                raise table.error(row, "it has no task.")
            raise table.lacks(row.values, row.where)
        accepts = _outcome(table, row, "judge")
        if accepts is None:
            verdict = Verdict(SUCCESS, None, failure=ABSTAINED)
        else:
            verdict = Verdict(SUCCESS, (accepts,))
        case = {"name": AS_PLAYED, "kind": SUCCESS, "truth": _outcome(table, row, "truth")}
        case |= {"agent": _name(row.values.get("agent")) or None, "verdicts": [verdict._asdict()]}
        tasks.setdefault(task, []).append(case)
    if not tasks:
        raise InputError(f"{path} has no rows.")
    if not {*_REQUIRED, *headers} <= columns:
        raise table.lacks(sorted(columns), "in any row")
    every = [case for cases in tasks.values() for case in cases]
    if any(case["agent"] for case in every):
        for case in every:
            case["agent"] = case["agent"] or "(unnamed)"
    if all(case["truth"] is None for case in every):
        raise InputError(f"No row of {path} has a truth. Fill it in for a random sample of rows.")
    return [
        {"task": t, "cases": cases, "pairs": [], "lost": []} for t, cases in sorted(tasks.items())
    ]


def _name(value: Any) -> str:
    """Read a name as text. pandas writes the id 7 as 7.0 once its column has a gap."""
    return as_text(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _outcome(table: Table, row: Row, column: str) -> int | None:
    word = as_text(row.values.get(column)).strip().lower().removeprefix("'")
    if word in _WORDS:
        return _WORDS[word]
    with contextlib.suppress(InputError):
        if (number := table.number(row, column)) in (None, 0, 1):
            return None if number is None else int(number)
    raise table.error(row, f"{column} is {word[:40]!r}. Write 1 or 0, or leave it empty.")

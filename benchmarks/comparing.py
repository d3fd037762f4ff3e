"""Measures how `twingym check --log` labels real pairs of replies, with no parser and no model.

    python benchmarks/comparing.py PAIRS [--half tuning|held-out] [--show N]

PAIRS is a JSON Lines file, which may be compressed with xz. Its rows have `source`, `task`, `step`,
`action`, `native`, `twin` and `label` (`same`, `different` or null). A hash of the task puts each
row in one half. Tune the rules on the tuning half only: `--show` lists mistakes of no other.
"""

import argparse
import hashlib
import json
import lzma
import re
import tempfile
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

from twingym.fidelity import check

Row = dict[str, Any]
HALVES = ("tuning", "held-out")
ORDINARY = "sgd, ordinary words"


def read_pairs(path: Path, half: str) -> dict[str, list[Row]]:
    """Return one half's rows, by source."""
    sources = defaultdict(list)
    with (lzma.open if path.suffix == ".xz" else open)(path, "rt", encoding="utf-8") as lines:
        for row in map(json.loads, lines):
            if HALVES[hashlib.sha256(str(row["task"]).encode()).digest()[0] % 2] == half:
                sources[row["source"]].append(row)
    return sources


def labelled(rows: list[Row]) -> list[Row]:
    """Check rows as one log. Return those whose texts differ, each with the check's `step`."""
    columns = ("task", "step", "action", "native", "twin")
    with tempfile.TemporaryDirectory() as folder:
        log, out = Path(folder, "log.jsonl"), Path(folder, "run")
        log.write_text("".join(json.dumps({c: row[c] for c in columns}) + "\n" for row in rows))
        check(log=log, out=out)
        steps = map(json.loads, (out / "steps.jsonl").read_text("utf-8").splitlines())
        found = {(step["task"], step["step"]): step for step in steps}
    rows = [row for row in rows if row["label"] and row["native"].strip() != row["twin"].strip()]
    return [row | {"step": found[str(row["task"]), row["step"]]} for row in rows]


def verdict(row: Row) -> str:
    step = row["step"]
    return "fault" if step["fault"] else "undecided" if step["label"] == "unparsed" else "agrees"


def shares(rows: list[Row]) -> dict[str, float]:
    """Return the shares of wrong replies found and passed, and right ones flagged and cleared."""
    counts = Counter((row["label"], verdict(row)) for row in rows)
    wrong, right = (sum(row["label"] == kind for row in rows) for kind in ("different", "same"))
    return {
        "wrong": wrong,
        "right": right,
        "found": counts["different", "fault"] / wrong,
        "passed": counts["different", "agrees"] / wrong,
        "flagged": counts["same", "fault"] / right,
        "cleared": counts["same", "agrees"] / right,
    }


def in_ordinary_words(row: Row) -> bool:
    """Return whether no number and no capitalised name tells the two replies apart."""
    marks = re.compile(r"\d+|(?<=[a-z,] )[A-Z][a-z]+")
    return set(marks.findall(row["native"])) == set(marks.findall(row["twin"]))


def measure(path: Path, half: str) -> dict[str, list[Row]]:
    """Return the labelled rows of each source, and of the two groups that targets are set for."""
    groups = {source: labelled(rows) for source, rows in sorted(read_pairs(path, half).items())}
    groups["values"] = groups.get("cruxeval", []) + groups.get("codemind", [])
    groups[ORDINARY] = list(filter(in_ordinary_words, groups.get("sgd", [])))
    return {name: rows for name, rows in groups.items() if rows}


def show_mistakes(rows: list[Row], most: int) -> None:
    for truth, got in (("same", "fault"), ("different", "agrees"), ("different", "undecided")):
        for row in [row for row in rows if (row["label"], verdict(row)) == (truth, got)][:most]:
            why = row["step"].get("stage", ""), row["step"].get("differing", [])[:4]
            print(f"    {truth}, {got} {why}: {row['native'][:150]!r} | {row['twin'][:200]!r}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", type=Path)
    parser.add_argument("--half", choices=HALVES, nargs="+", default=HALVES)
    parser.add_argument("--show", type=int, default=0, help="list this many of each mistake")
    arguments = parser.parse_args()
    for chosen in arguments.half:
        print(chosen)
        for name, group in measure(arguments.pairs, chosen).items():
            figures = shares(group)
            sizes = f"{figures.pop('wrong')} wrong, {figures.pop('right')} right"
            print(f"  {name} ({sizes}):", ", ".join(f"{k} {v:.1%}" for k, v in figures.items()))
            if chosen == "tuning" and name not in ("values", ORDINARY):
                show_mistakes(group, arguments.show)

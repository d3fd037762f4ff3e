"""Measures how `twingym check --log` labels a real model's replies, with and without a parser.

    python benchmarks/real_replies/measure.py [--extractor MODEL] [--show]

pairs.jsonl holds what simulate.py printed, with a `label` added to each pair: `same`, `different`,
or null where it could be either. They are model-labelled, without sight of the checker's labels.
"""

import argparse
import json
import tempfile
from collections import Counter
from pathlib import Path
from typing import Any

from twingym.fidelity import check
from twingym.fidelity.second_opinion.pairs import Pair

Row = dict[str, Any]
COLUMNS = ("task", "step", "action", "native", "twin")
VERDICTS = {True: "agrees", False: "fault", None: "undecided"}


def checked(rows: list[Row], env: str | None, extractor: str | None) -> list[Row]:
    """Check rows as one log, and return them with the check's `verdict`, `stage` and `opinion`."""
    with tempfile.TemporaryDirectory() as folder:
        log, out, answers = Path(folder, "log.jsonl"), Path(folder, "run"), {}
        log.write_text("".join(json.dumps({c: row[c] for c in COLUMNS}) + "\n" for row in rows))
        report = check(env, log=log, out=out, extractor=extractor).report
        if opinion := report["second_opinion"]:
            answers = json.loads((out / "opinions.jsonl").read_text())["answers"]
            trials = {key: opinion["trials"][key] for key in ("faults", "rewordings", "failure")}
            print(f"  trials on {rows[0]['source']}: {trials}")
        steps = map(json.loads, (out / "steps.jsonl").read_text().splitlines())
        found = {(step["task"], step["step"]): step for step in steps}
    results = []
    for row in rows:
        step = found[row["task"], row["step"]]
        same = None if step["label"] == "unparsed" else not step["fault"]
        name = Pair(step["action"], step["native"], step["twin"]).name
        opinion = VERDICTS[answers.get(name)] if same is None else None
        results.append(
            row | {"verdict": VERDICTS[same], "stage": step.get("stage"), "opinion": opinion}
        )
    return results


def line(rows: list[Row], key: str) -> str:
    """Return the counts of wrong replies, and of right ones whose text is not native's."""
    rows = [row for row in rows if row["native"].strip() != row["twin"].strip() and row[key]]
    counts = Counter((row["label"], row[key]) for row in rows)
    wrong, right = (sum(row["label"] == label for row in rows) for label in ("different", "same"))
    return (
        f"of {wrong} wrong, found {counts['different', 'fault']}, passed "
        f"{counts['different', 'agrees']}, undecided {counts['different', 'undecided']}; "
        f"of {right} right, flagged {counts['same', 'fault']}, cleared "
        f"{counts['same', 'agrees']}, undecided {counts['same', 'undecided']}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--extractor", help="also measure this model on what is left undecided")
    parser.add_argument("--show", action="store_true", help="list the checker's mistakes")
    arguments = parser.parse_args()
    pairs = list(map(json.loads, Path(__file__).with_name("pairs.jsonl").read_text().splitlines()))
    for has_parser in (True, False):
        print("With the parser" if has_parser else "Without it")
        extractor, everything = None if has_parser else arguments.extractor, []
        for source in dict.fromkeys(pair["source"] for pair in pairs):
            own = [pair for pair in pairs if pair["source"] == source]
            everything += checked(own, source if has_parser else None, extractor)
            print(f"  {source}: {line(everything[-len(own) :], 'verdict')}")
        print(f"  all: {line(everything, 'verdict')}")
        if extractor:
            print(f"  the extractor: {line(everything, 'opinion')}")
        for each in everything if arguments.show else ():
            if (each["label"], each["verdict"]) in (("same", "fault"), ("different", "agrees")):
                print("   ", *(repr(each[key]) for key in ("label", "stage", *COLUMNS[2:])))

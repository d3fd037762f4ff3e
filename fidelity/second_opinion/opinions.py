"""Measures a comparer on this environment, asks it about what is undecided, and stores that."""

from collections.abc import Callable, Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

from ...core.errors import InputError
from ...core.hashing import digest, stream
from ...core.journal import Journal
from ...core.progress import Progress
from ...core.records import JsonObject
from ...driver.runs import OpenRun
from ..config import JUDGED
from ..records import EpisodeRecord
from .comparer import Comparer
from .pairs import Pair, pairs_in
from .trials import make_trials, score

FORMAT = 1  # of opinions.jsonl and labels.jsonl
MOST_TASKS = 500  # of a larger check, a random sample is read
_STUDIED_REPLIES = 2000

Records = Callable[[], Iterable[EpisodeRecord]]


def in_random_order(tasks: Iterable[str]) -> list[str]:
    """Return tasks in an order that depends on their names alone."""
    return sorted(set(tasks), key=lambda task: digest("order", task))


def studied(records: Records, scored: str) -> Iterable[EpisodeRecord]:
    """Yield the episodes that a comparer reads. `scored` is the protocol whose steps count."""
    tasks = in_random_order(each["task"] for each in records() if each["protocol"] == scored)
    left_out = set(tasks[MOST_TASKS:])
    for record in records():
        if record["protocol"] != JUDGED and record["task"] not in left_out:
            yield record


def consult(
    comparer: Comparer,
    run: OpenRun,
    records: Records,
    concurrency: int,
    progress: Progress,
) -> None:
    """Add the comparer's trials, and its answers if it passes them, to a run's opinions.jsonl."""
    undecided: dict[Pair, None] = {}
    replies: dict[str, str] = {}
    for record in studied(records, run.config["protocols"][0]):
        undecided |= {pair: None for pair, same in pairs_in(record) if same is None}
        for row in record["steps"]:
            if row["native"] and len(replies) < _STUDIED_REPLIES:
                replies.setdefault(row["native"], row["action"])
    if not undecided:
        return

    def ask(title: str, pairs: Sequence[Pair]) -> list[bool | None]:
        progress.begin(title, len(pairs), "pairs")
        answers = []
        with run.map(comparer.same, pairs, concurrency) as results:
            for answer in results:
                answers.append(answer)
                progress.reach(len(answers))
        return answers

    trials, own = make_trials([(a, text) for text, a in replies.items()], stream("trials"))
    result = score(trials, ask("trials of the extractor", [trial.pair for trial in trials]))
    pairs: Collection[Pair] = () if result["failure"] else undecided
    answers = zip(pairs, ask("second opinion", list(pairs)) if pairs else (), strict=True)
    run.journal("opinions").append(
        {
            "format": FORMAT,
            "model": comparer.name,
            "trials": result | {"of_native_replies": own},
            "answers": {pair.name: same for pair, same in answers},
        }
    )


def stored(path: Path) -> list[JsonObject]:
    """Return the records of a run's opinions.jsonl or labels.jsonl."""
    records: list[Any] = list(Journal(path))
    if any(record["format"] > FORMAT for record in records):
        raise InputError(f"{path} has a newer format. Upgrade twingym to read it.")
    return records

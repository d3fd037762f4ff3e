"""The pairs of replies that a model or a person can be asked about, and what an answer changes."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from ...core.hashing import digest
from ..comparators.labels import AGREEMENTS, FAULTS
from ..records import EpisodeRecord, StepRecord

# Whether a pair's two replies say the same, by the pair's name.
Answers = Mapping[str, bool]

# No reading of the two texts could change these.
_SETTLED = (
    *("exact", "malformed", "unknowable"),
    *("false_success", "missed_success", "wrong_reward", "wrong_termination"),
)


class Pair(NamedTuple):
    """Both replies to one action. An opening has no action."""

    action: str
    native: str
    twin: str

    @property
    def name(self) -> str:
        """The same for every step with these three texts, so that one answer serves them all."""
        return f"x{digest(*self)[:16]}"  # the x keeps a spreadsheet from reading a number


def pair_of(row: StepRecord) -> Pair | None:
    """Return a step's pair, unless its label does not hang on what the two replies mean."""
    if "accepted" not in row or row["label"] in _SETTLED:  # only a compared step has that key
        return None
    if row.get("finding") == "untested":  # they differ, and the twin may not have known better
        return None
    return Pair(row["action"], row["native"] or "", row["twin"] or "")


def opening_pair(record: EpisodeRecord) -> Pair | None:
    """Return the pair of openings, if the twin wrote one that the rules did not clear."""
    check = record.get("opening_check", {})
    return Pair("", record["opening"], check["twin"]) if "twin" in check else None


def pairs_in(record: EpisodeRecord) -> Iterator[tuple[Pair, bool | None]]:
    """Yield each pair of an episode, with whether the rules found it the same, or None."""
    if opening := opening_pair(record):
        yield opening, record.get("opening_check", {})["agrees"]
    for row in record["steps"]:
        if pair := pair_of(row):
            yield pair, None if row["label"] == "unparsed" else row["label"] in AGREEMENTS


def relabel(record: EpisodeRecord, answers: Answers, blind: bool, stage: str) -> EpisodeRecord:
    """Return a copy of a record in which each answered pair has its answer as its label.

    A `blind` twin may differ from native without fault, so there only agreement decides a step.
    """
    if not answers:
        return record
    record = record.copy()
    record["steps"] = [_relabelled(row, answers, blind, stage) for row in record["steps"]]
    opening = opening_pair(record)
    if opening and (same := answers.get(opening.name)) is not None and (same or not blind):
        record["opening_check"] = {"agrees": same, "twin": opening.twin}
    return record


def _relabelled(row: StepRecord, answers: Answers, blind: bool, stage: str) -> StepRecord:
    pair = pair_of(row)
    same = answers.get(pair.name) if pair else None
    if same is None or (not same and row["fault"]):
        return row
    row = row.copy()
    row["stage"] = stage
    if same:
        row["label"], row["fault"], row["accepted"] = "paraphrase", False, not row.get("refused")
        row.pop("tendency", None)
        row.pop("differing", None)
        row.pop("finding", None)
    elif blind:
        row["label"] = "unparsed"
    else:
        if row["label"] in AGREEMENTS:
            row["accepted"] = None  # it was only inferred from the agreement
        accepts = row.get("refused") and row.get("accepted")
        row["label"], row["fault"] = "accepted_invalid" if accepts else "wrong_value", True
        row["tendency"] = FAULTS[row["label"]]
    return row

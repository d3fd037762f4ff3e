"""A forecast's records. The manual's page on the forecast explains each key."""

from collections.abc import Iterable, Mapping
from typing import Any, NotRequired, TypedDict, cast

from ...core.hashing import digest
from ...core.journal import Journal

UNTRAINED, NATIVE, TWIN = "untrained", "native", "twin"  # where a probe was trained
PHANTOMS_KEPT = 4

Score = list[Any] | str  # a test episode's return and whether it won, or else its failure


class Phantom(TypedDict):
    """Actions that the twin paid for, and native does not."""

    task: str
    actions: list[str]
    won: bool


class ProbeRecord(TypedDict):
    """One probe's training and its test episodes."""

    plan: str  # the digest of the forecast's description
    trained: str
    seed: int
    steps: dict[str, int]  # on each side
    wins: int  # in training
    lost: dict[str, int]  # training episodes, by their failure
    gave_up: NotRequired[str]  # the failure that cost it too many of those; it has no scores then
    native: NotRequired[list[Score]]
    twin: NotRequired[list[Score]]
    phantom_wins: NotRequired[int]
    phantoms: NotRequired[list[Phantom]]


def finished(journal: Journal, described: Mapping[str, Any]) -> dict[str, dict[int, ProbeRecord]]:
    """Return one forecast's latest records, by where the probe was trained and by seed."""
    found: dict[str, dict[int, ProbeRecord]] = {UNTRAINED: {}, NATIVE: {}, TWIN: {}}
    plan = digest(described)
    for record in journal:
        if record["plan"] == plan and "seed" in record:
            found[record["trained"]][record["seed"]] = cast(ProbeRecord, record)
    return {place: dict(sorted(records.items())) for place, records in found.items()}


def phantom_order(phantom: Phantom) -> tuple[bool, int]:
    """Wins come before rewards, and short episodes before long ones."""
    return not phantom["won"], len(phantom["actions"])


def best_phantoms(records: Iterable[ProbeRecord]) -> list[Phantom]:
    """Return a few of these probes' phantoms, each once."""
    found = {digest(each): each for record in records for each in record.get("phantoms", ())}
    return sorted(found.values(), key=phantom_order)[:PHANTOMS_KEPT]


def return_scale(described: Mapping[str, Any], records: Iterable[ProbeRecord]) -> float:
    """Return what counts as 1: a benchmark's win, or else the range of these native returns."""
    scores = (score for record in records for score in record.get("native", ()))
    returns = [score[0] for score in scores if not isinstance(score, str)]
    if described["pays_one"] or not returns:
        return 1.0
    return max(returns) - min(returns) or abs(returns[0]) or 1.0

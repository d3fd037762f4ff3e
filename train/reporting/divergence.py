"""Whether twin and native have diverged, as they do when a policy exploits its simulator."""

import functools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ...core.records import JsonObject
from ...core.report.numbers import plural, points
from ...core.stats.estimates import LEVEL, Span, average, differences, minus
from ...core.stats.intervals import lower_bound
from .records import total
from .scores import Evaluations, Point, Scores

_ZERO = Span(0.0, 0.0, 0.0)
_bound = functools.lru_cache(4096)(lower_bound)  # a live run asks about every earlier look again


class _Look(NamedTuple):
    """Twin minus native, at one validation of one benchmark."""

    update: int
    gap: Scores
    level: float

    @property
    def size(self) -> str:
        value = average(list(self.gap.values())).value
        return f"{points(value)} at update {self.update}"


def warnings_by_kind(metrics: Sequence[JsonObject], evaluations: Evaluations) -> dict[str, str]:
    """Return the warnings about a twin, each under a key for its kind.

    A sentence's figures move as the run goes on. Its key stays, so it can be printed once.
    """
    found = {}
    for benchmark, each in _looks(evaluations).items():
        where = f"On {benchmark}'s validation tasks"
        if above := _above(each, where):
            found[f"{above[0]} {benchmark}"] = above[1]
        if below := _below(each, where):
            found[f"below {benchmark}"] = below
    if phantoms := _phantoms(metrics):
        found["phantoms"] = phantoms
    return found


def _looks(evaluations: Evaluations) -> dict[str, list[_Look]]:
    """The k-th look gets 1 / (k (k + 1)) of the level, and benchmarks share that equally.

    These sum to one, so however long a run is, a faithful twin is ever found above native with
    probability at most 2.5%, and as rarely below. No look's level depends on later ones.
    """
    looks: dict[str, list[_Look]] = {}
    for k, update in enumerate(evaluations.validated("twin"), 1):
        twin, native = (Point("validation", mode, update) for mode in ("twin", "native"))
        level = LEVEL / (k * (k + 1)) / len(evaluations.at(twin))
        for benchmark in evaluations.at(twin):
            if gap := evaluations.gap(twin, native, benchmark):
                looks.setdefault(benchmark, []).append(_Look(update, gap, level))
    return looks


def _above(looks: Sequence[_Look], where: str) -> tuple[str, str] | None:
    first, last = looks[0], looks[-1]
    apart = [look for look in looks if _is_positive(look.gap.values(), look.level)]
    if not apart:
        return None
    grown = [
        look
        for look in apart
        if _is_positive(differences(look.gap, first.gap).values(), look.level, limit=2)
    ]
    shown = (grown or apart)[-1]
    now = "" if shown is last else f" The latest gap is {last.size}."
    if grown:
        return "grew", (
            f"Twin and native have parted. {where}, twin minus native grew from {first.size} to "
            f"{shown.size}. The policy is learning to exploit its twin.{now}"
        )
    if apart[0] is first:
        later = "" if last is first else f" It is {last.size}, with no growth beyond noise."
        return "start", (
            f"The twin scored above native from the start. {where}, twin minus native was "
            f"{first.size}, before training could have caused it.{later}"
        )
    return "apart", (
        f"The twin scores above native. {where}, twin minus native is {shown.size}. It was "
        f"{first.size}, and these tasks are too few to tell whether it grew.{now}"
    )


def _below(looks: Sequence[_Look], where: str) -> str | None:
    for look in reversed(looks):
        if _is_positive((minus(_ZERO, each) for each in look.gap.values()), look.level):
            return (
                f"The twin scores below native. {where}, twin minus native is {look.size}, so the "
                "twin withholds reward from play that really wins."
            )
    return None


def _is_positive(spans: Iterable[Span], level: float, limit: int = 1) -> bool:
    """Whether the mean of values within `limit` of zero is above it, whatever failures hide."""
    scaled = sorted(min(1.0, max(0.0, (each.least / limit + 1) / 2)) for each in spans)
    return sum(scaled) > len(scaled) / 2 and _bound(tuple(scaled), level) > 0.5


def _phantoms(metrics: Sequence[JsonObject]) -> str | None:
    start = next((n for n, record in enumerate(metrics) if record.get("phantom_wins")), None)
    if start is None:
        return None
    line = (
        f"Phantom wins were rewarded: of {plural(total(metrics, 'replayed_wins'), 'win')} in the "
        f"twin replayed natively, {total(metrics, 'phantom_wins'):,} lost. The first came at "
        f"update {metrics[start]['update']}"
    )
    clean = total(metrics[:start], "replayed_wins")
    return f"{line}, after {plural(clean, 'win')} that held." if clean else f"{line}."

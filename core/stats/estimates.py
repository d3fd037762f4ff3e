"""Estimates with intervals, from counts or bounded scores. The task is the sampling unit."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from . import intervals, sequential

LEVEL = 0.025  # on each side, for 95% intervals


@dataclass(frozen=True, slots=True)
class Estimate:
    """A mean over tasks with its 95% interval.

    Attributes:
        value: The mean. None if nothing could be scored.
        low: The interval's lower end.
        high: Its upper end.
        tasks: How many tasks the mean is over.

    Example:
        >>> rate = check("Maze", simulator="native", tasks=5).rates["step_faults"]
        >>> rate.value, rate.tasks
        (0.0, 5)
    """

    value: float | None
    low: float
    high: float
    tasks: int


def covering(value: float | None, low: float, high: float, tasks: int) -> Estimate:
    """Return an estimate whose interval is widened, if need be, to hold its value."""
    if value is not None:
        low, high = min(low, value), max(high, value)
    return Estimate(value, low, high, tasks)


@dataclass(slots=True)
class Count:
    """One task's trials.

    `undecided` trials count as misses in the value, and `failed` ones are left out of it.
    Both count as misses for the lower bound and as hits for the upper one.
    """

    trials: int = 0
    hits: int = 0
    undecided: int = 0
    failed: int = 0

    def add(self, hit: bool | None, undecided: bool = False) -> None:
        """Add a trial. `hit` is None for one that failed."""
        self.trials += 1
        if hit is None:
            self.failed += 1
        elif hit:
            self.hits += 1
        elif undecided:
            self.undecided += 1

    @property
    def least(self) -> float:
        """The rate if every undecided or failed trial was a miss."""
        return self.hits / self.trials

    @property
    def most(self) -> float:
        """The rate if every undecided or failed trial was a hit."""
        return (self.hits + self.undecided + self.failed) / self.trials

    @property
    def value(self) -> float | None:
        """The rate among trials that did not fail, or None if all did."""
        return self.hits / (self.trials - self.failed) if self.trials > self.failed else None


def estimate(
    counts: Iterable[Count], anytime: bool = False, limit: int = intervals.GAFFKE_LIMIT
) -> Estimate:
    """The mean of the tasks' rates. `anytime` is required if the sample was stopped early."""
    tasks = list(counts)
    least, most = [count.least for count in tasks], [count.most for count in tasks]
    if anytime:
        low, high = sequential.lower_bound(least, LEVEL), sequential.upper_bound(most, LEVEL)
    else:
        low = intervals.lower_bound(least, LEVEL, limit)
        high = intervals.upper_bound(most, LEVEL, limit)
    values = [value for count in tasks if (value := count.value) is not None]
    return Estimate(fmean(values) if values else None, low, high, len(tasks))


def paired_difference(first: Mapping[str, Count], second: Mapping[str, Count]) -> Estimate:
    """The mean of first minus second over shared tasks, bounded through (difference + 1) / 2."""
    pairs = [(first[task], second[task]) for task in first if task in second]
    values = [a.value - b.value for a, b in pairs if a.value is not None and b.value is not None]
    low = intervals.lower_bound([(a.least - b.most + 1) / 2 for a, b in pairs], LEVEL)
    high = intervals.upper_bound([(a.most - b.least + 1) / 2 for a, b in pairs], LEVEL)
    return Estimate(fmean(values) if values else None, 2 * low - 1, 2 * high - 1, len(pairs))


class Span(NamedTuple):
    """One task's score without its missing parts, and the least and most it could be with them."""

    value: float | None
    least: float
    most: float


def span(scores: Iterable[float | None], top: float = 1.0) -> Span:
    """Return the span of one task's scores, which run from 0 to `top`. None is a missing score."""
    scores = list(scores)
    known = [float(score) for score in scores if score is not None]
    total, missing = sum(known), len(scores) - len(known)
    value = total / len(known) if known else None
    return Span(value, total / len(scores), (total + missing * top) / len(scores))


def minus(first: Span, second: Span) -> Span:
    """Return the span of the first score less the second."""
    value = None if first.value is None or second.value is None else first.value - second.value
    return Span(value, first.least - second.most, first.most - second.least)


def average(spans: Sequence[Span]) -> Span:
    """Return the span of a mean of scores."""
    values = [each.value for each in spans if each.value is not None]
    least, most = fmean(each.least for each in spans), fmean(each.most for each in spans)
    return Span(fmean(values) if values else None, least, most)


def mean_of(spans: Iterable[Span], bottom: float = 0.0, top: float = 1.0) -> Estimate:
    """Estimate the mean of the tasks' scores, which run from `bottom` to `top`."""
    tasks, width = list(spans), top - bottom
    if not tasks:
        return Estimate(None, bottom, top, 0)

    def scaled(value: float) -> float:
        return min(1.0, max(0.0, (value - bottom) / width))

    low = intervals.lower_bound([scaled(each.least) for each in tasks], LEVEL)
    high = intervals.upper_bound([scaled(each.most) for each in tasks], LEVEL)
    # With scores missing, the value is a mean of other tasks than the bounds are.
    return covering(average(tasks).value, bottom + width * low, bottom + width * high, len(tasks))


def differences(first: Mapping[str, Span], second: Mapping[str, Span]) -> dict[str, Span]:
    """Return first minus second for each task that both have."""
    return {task: minus(first[task], second[task]) for task in first if task in second}


def mean_of_means(groups: Sequence[Sequence[Span]], bottom: float = 0.0) -> Estimate:
    """Estimate a mean in which each group weighs the same. Tasks must come in a random order.

    The groups are dealt into as many hands as the smallest has tasks. Hands are independent and
    share the wanted mean, so a bound on theirs holds for it.
    """
    hands = min(map(len, groups), default=0)
    dealt = [average([average(group[n::hands]) for group in groups]) for n in range(hands)]
    bounds, values = mean_of(dealt, bottom), [average(group).value for group in groups if group]
    known = [value for value in values if value is not None]
    value = fmean(known) if known and len(known) == len(groups) else None
    return covering(value, bounds.low, bounds.high, sum(map(len, groups)))

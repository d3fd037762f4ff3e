"""A training run's evaluations, as scores by task."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict
from statistics import fmean
from typing import Any, NamedTuple, NotRequired, TypedDict

from ...core.records import JsonObject
from ...core.stats.estimates import Estimate, Span, average, differences, mean_of_means, span

Scores = dict[str, Span]  # by task

MEASURE = "measure/"


class EvaluatedEpisode(TypedDict):
    """One episode of a record in `evaluations.jsonl`. After a `failure` it has no scores."""

    task: str
    rollout: int
    success: bool | None
    reward: float | None
    steps: int
    cut_off: int
    failure: str | None
    measures: Mapping[str, float | None]
    judged: NotRequired[bool | None]
    do_nothing: NotRequired[bool]  # whether an agent that does nothing wins the task
    actions: NotRequired[Sequence[str]]  # only in tests


class Point(NamedTuple):
    """One evaluation, on every benchmark."""

    split: str
    mode: str
    update: int | None


class _Evaluation:
    """One benchmark at one point."""

    def __init__(self, episodes: Sequence[EvaluatedEpisode]) -> None:
        self.failures = Counter(filter(None, (each.get("failure") for each in episodes)))
        self.cut_off = sum(each.get("cut_off") or 0 for each in episodes)
        self.values: defaultdict[str, dict[str, list[float | None]]] = defaultdict(dict)
        measures = dict.fromkeys(name for each in episodes for name in each.get("measures") or ())
        has_judge = any("judged" in each for each in episodes)
        for episode in episodes:
            values = {name: episode.get(name) for name in ("success", "reward")}
            if has_judge:
                values["judged"] = episode.get("judged")
            if episode.get("failure"):
                values = dict.fromkeys([*values, *(MEASURE + name for name in measures)])
            else:
                # A measure that an episode lacks does not apply to it, so it is not missing.
                values |= {MEASURE + k: v for k, v in (episode.get("measures") or {}).items()}
            if "do_nothing" in episode:
                values["do_nothing"] = episode["do_nothing"]
            for name, value in values.items():
                self.values[name].setdefault(episode["task"], []).append(value)


class Evaluations:
    """A run's evaluations, by point and benchmark.

    Of two records of one point and benchmark, the later holds.
    """

    def __init__(self, records: Iterable[JsonObject]) -> None:
        self._points: defaultdict[Point, dict[str, _Evaluation]] = defaultdict(dict)
        for record in records:
            point = Point(record["split"], record["mode"], record["update"])
            self._points[point][record["benchmark"]] = _Evaluation(record["episodes"])

    def validated(self, mode: str = "native") -> list[int]:
        points = (each for each in self._points if each[:2] == ("validation", mode))
        return sorted(each.update or 0 for each in points)

    def at(self, point: Point) -> dict[str, _Evaluation]:
        return self._points.get(point, {})

    def scores(self, point: Point, benchmark: str, name: str = "success") -> Scores:
        found = self.at(point).get(benchmark)
        tasks = found.values.get(name, {}) if found else {}
        return {task: span(values) for task, values in tasks.items()}

    def gap(self, first: Point, second: Point, benchmark: str, name: str = "success") -> Scores:
        return differences(*(self.scores(point, benchmark, name) for point in (first, second)))

    def mean(
        self, point: Point, benchmarks: Iterable[str], name: str = "success"
    ) -> JsonObject | None:
        """The mean of the benchmarks' means, or None unless every one was measured."""
        return _over_benchmarks([self.scores(point, each, name) for each in benchmarks], 0.0)

    def mean_gap(
        self, first: Point, second: Point, benchmarks: Iterable[str], name: str = "success"
    ) -> JsonObject | None:
        """First minus second, paired over tasks."""
        return _over_benchmarks([self.gap(first, second, each, name) for each in benchmarks], -1.0)


def as_estimate(found: JsonObject | None) -> Estimate | None:
    """Read back an estimate that a report holds, if it was measured."""
    return Estimate(**found) if found else None


def _over_benchmarks(groups: Sequence[Scores], bottom: float) -> dict[str, Any] | None:
    if not groups or not all(groups):
        return None
    return asdict(mean_of_means([list(group.values()) for group in groups], bottom))


def validation_scores(
    records: Iterable[JsonObject], trained: Collection[str] | None = None
) -> dict[int, float]:
    """Native validation success by update: the mean of the benchmarks' means, without failures.

    `trained` defaults to every benchmark that was validated. An update at which one of them has no
    finished episode has no score, because a mean over the others would not be comparable.
    """
    evaluations, result = Evaluations(records), {}
    points = {each: Point("validation", "native", each) for each in evaluations.validated()}
    if trained is None:
        trained = {name for point in points.values() for name in evaluations.at(point)}
    for update, point in points.items():
        groups = [list(evaluations.scores(point, name).values()) for name in trained]
        means = [mean for group in groups if group and (mean := average(group).value) is not None]
        if means and len(means) == len(groups):
            result[update] = fmean(means)
    return result

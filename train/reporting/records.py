"""The records of a training run that count, and what their metrics add up to."""

import itertools
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import TypedDict, cast

from ...core.journal import Journal
from ...core.records import JsonObject
from ...core.runs import unfinished


class TrainScope(TypedDict):
    """A record of `scope.jsonl`: how far one attempt came. `updates` has a checkpoint."""

    updates: int
    planned: int
    chosen: int | None
    stopped: str | None


def by_update(metrics: Iterable[JsonObject]) -> list[JsonObject]:
    """Put metrics in order. An update that a resumed run did again counts as it was last done.

    A value that is null or not finite was not measured, so its key is left out.
    """
    latest = {record["update"]: record for record in metrics}
    return [
        {name: value for name, value in latest[update].items() if is_known(value)}
        for update in sorted(latest)
    ]


def is_known(value: object) -> bool:
    return math.isfinite(value) if isinstance(value, float) else value is not None


class Records:
    """The records of a training run that count.

    Past a finished run's last update lies only an extension that was killed, which is ignored.

    A stopped run shows the updates after its last checkpoint too: they may say why it stopped.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        scopes = list(self.journal("scope"))
        if not scopes:
            raise unfinished(folder)
        self.scope = cast(TrainScope, scopes[-1])
        self.metrics = by_update(self.counted("metrics"))
        # An attempt that ended with a choice has looked at the test tasks.
        ends = {each["updates"] for each in scopes if each["chosen"] is not None}
        self.earlier_ends = sorted(ends - {self.scope["planned"]})

    def journal(self, name: str) -> Journal:
        return Journal(self.folder / f"{name}.jsonl")

    def counted(self, name: str) -> Iterator[JsonObject]:
        return (each for each in self.journal(name) if self.counts(each))

    def counts(self, record: JsonObject) -> bool:
        return self.scope["stopped"] is not None or record["update"] <= self.scope["updates"]


TOKEN_KINDS = ("action", "reasoning")
# The endings of two counts that a method may log, and of the share that they are pooled into.
COUNT_PAIRS = (("/hits", "/trials", ""), ("_agreed", "_compared", "_agreement"))
NATIVE_PART = "part/native/"  # not paid: the native engine's score for a judged or simulated part


def totals(metrics: Sequence[JsonObject]) -> JsonObject:
    """Add up a run's metrics, for the `training` part of its report."""
    gaps = values(metrics, "sampler_gap")
    dropped = sum((Counter(record.get("failures") or {}) for record in metrics), Counter())
    stages = itertools.groupby(metrics, lambda record: record.get("stage"))
    return {
        "episodes": total(metrics, "episodes"),
        "dropped": total(metrics, "dropped"),
        "failures": dict(sorted(dropped.items())),
        "steps": {mode: total(metrics, f"steps/{mode}") for mode in ("native", "twin")},
        "tokens": total(metrics, "tokens"),
        **{name: pooled(metrics, name, "rows") for name in ("malformed", "cut_off", "routed")},
        "weights": {
            kind: {
                "mean": pooled(metrics, f"weight/{kind}", f"weight/{kind}_tokens"),
                "tokens": total(metrics, f"weight/{kind}_tokens"),
            }
            for kind in TOKEN_KINDS
        },
        "shares": _shares(metrics),
        "sampler_gap": {"mean": fmean(gaps), "largest": max(gaps, key=abs)} if gaps else None,
        "stages": [_stage(name, list(records)) for name, records in stages],
    }


def values(metrics: Sequence[JsonObject], name: str) -> list[float]:
    return [record[name] for record in metrics if record.get(name) is not None]


def total(metrics: Sequence[JsonObject], name: str) -> int:
    return round(sum(values(metrics, name)))


def pooled(metrics: Sequence[JsonObject], name: str, count: str) -> float | None:
    """The mean of means, each weighed by the number of things behind it."""
    pairs = [(r[name], r.get(count) or 0) for r in metrics if r.get(name) is not None]
    size = sum(weight for _, weight in pairs)
    return sum(mean * weight for mean, weight in pairs) / size if size else None


def names(metrics: Sequence[JsonObject], prefix: str = "") -> list[str]:
    found = (name for record in metrics for name in record if name.startswith(prefix))
    return list(dict.fromkeys(found))


def under(metrics: Sequence[JsonObject], prefix: str) -> dict[str, str]:
    """The keys that begin with `prefix`, by the rest of their names."""
    return {name.removeprefix(prefix): name for name in names(metrics, prefix)}


def paid_parts(metrics: Sequence[JsonObject]) -> dict[str, str]:
    return {k: v for k, v in under(metrics, "part/").items() if not v.startswith(NATIVE_PART)}


def _shares(metrics: Sequence[JsonObject]) -> JsonObject:
    """A mean of each update's share would let an update with two trials weigh as much as any."""
    shares = {}
    for name, (part, whole, title) in itertools.product(names(metrics), COUNT_PAIRS):
        if name.endswith(whole):
            stem = name.removesuffix(whole)
            hits, trials = (total(metrics, stem + count) for count in (part, whole))
            share = hits / trials if trials else None
            shares[stem + title] = {"hits": hits, "trials": trials, "share": share}
    return shares


def _stage(name: str | None, metrics: Sequence[JsonObject]) -> JsonObject:
    def means(found: Mapping[str, str]) -> JsonObject:
        return {part: fmean(own) for part, key in found.items() if (own := values(metrics, key))}

    return {
        "name": name,
        "first": metrics[0]["update"],
        "last": metrics[-1]["update"],
        "parts": means(paid_parts(metrics)),
        "native_parts": means(under(metrics, NATIVE_PART)),
    }

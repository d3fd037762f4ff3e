"""Trains and tests the probes, and records each in the run's forecast.jsonl."""

import itertools
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from statistics import fmean, median
from typing import Any, NamedTuple

from ...core.errors import TRANSIENT_FAILURES, Stopped
from ...core.hashing import digest, stream
from ...core.progress import Progress
from ...driver.runs import OpenRun
from ..comparators.labels import AGREEMENTS
from ..exploits.leads import Candidate
from ..records import EpisodeRecord, Scope
from ..setup import CheckSetup
from .plan import GROUP_SIZE, GROUPS, SEEDS, Plan
from .probe import Choice, Probe, worth_credit
from .records import (
    NATIVE,
    PHANTOMS_KEPT,
    TWIN,
    UNTRAINED,
    Phantom,
    ProbeRecord,
    best_phantoms,
    finished,
    phantom_order,
    return_scale,
)
from .sides import NativeSide, Played, Side, TwinSide

MOST_LOST = 0.05  # of the training episodes, to failed calls
REWORDED = 0.1  # of the replies that agree with native's
_SLOW_STEP = 0.002  # seconds; threads only slow quicker steps down
_TIMED_STEPS = 50
_MARGIN = 1e-3
_MOST_ADVANTAGE = 100.0  # so that a twin's absurd reward overflows nothing


class _Job(NamedTuple):
    probe: Probe
    task: str
    seed: int


class Forecaster:
    """One twin's forecast.

    A probe follows from its seed and the replies, and a model's replies are in the run's log. So
    one that was cut short is trained again from the start, and repeats no call.
    """

    def __init__(
        self,
        setup: CheckSetup,
        run: OpenRun,
        scope: Scope,
        progress: Progress,
        on_step: Callable[[], None],
    ) -> None:
        self._plan, self._setup, self._run = Plan(setup), setup, run
        self._progress, self._on_step = progress, on_step
        self._journal = run.journal("forecast")
        self._agreements: Counter[str] = Counter()
        self._slow: set[Side] = set()
        self._id = ""
        # Set now, so that a run which stops before its forecast says that it did.
        self._described = scope.forecast = self._plan.describe()

    def add(self, record: EpisodeRecord) -> None:
        """Note how the twin words its right replies, in one of the check's episodes."""
        labels = (row["label"] for row in record["steps"])
        self._agreements.update(label for label in labels if label in AGREEMENTS)

    def run(self) -> list[Candidate]:
        """Record each probe that is not recorded yet, and return leads for the exploit search."""
        plan, described = self._plan, self._described
        rewords = self._agreements["paraphrase"] > REWORDED * self._agreements.total()
        # A probe that read the text would be lost natively, merely for the other wording.
        reads_facts = rewords and plan.benchmark.parts.reader.facts is not None
        described |= {"rewords": rewords, "reads_facts": reads_facts}
        self._id = digest(described)
        native, twin = NativeSide(plan, reads_facts), TwinSide(plan, reads_facts)
        if self._setup.simulator.traits.costs_calls:
            self._slow.add(twin)
        for place, side in ((UNTRAINED, None), (NATIVE, native), (TWIN, twin)):
            stored = finished(self._journal, described)
            seeds = [n for n in range(SEEDS) if not _is_final(stored[place].get(n))]
            scale = return_scale(described, stored[UNTRAINED].values())
            if seeds:
                self._measure(place, seeds, side, native, scale)
        found = best_phantoms(finished(self._journal, described)[TWIN].values())
        return [Candidate(each["task"], tuple(each["actions"]), is_patient=True) for each in found]

    def _measure(
        self, place: str, seeds: list[int], side: Side | None, native: NativeSide, scale: float
    ) -> None:
        """Train these seeds' probes side by side, so that many episodes are in flight, and test."""
        probes = {seed: Probe() for seed in seeds}
        records = {
            seed: ProbeRecord(plan=self._id, trained=place, seed=seed, steps={}, lost={}, wins=0)
            for seed in seeds
        }
        if side:
            self._progress.begin(f"forecast, {place} training", self._plan.updates, "updates")
            self._train(side, probes, records, scale)
        for seed, record in records.items():
            if "gave_up" not in record:
                tasks = enumerate(self._plan.test)
                jobs = [_Job(probes[seed], task, self._seed(seed, n)) for n, task in tasks]
                record["native"] = _scores(self._play(native, jobs), record, NATIVE)
                if side and place == TWIN:
                    played = self._play(side, jobs)
                    record["twin"] = _scores(played, record, TWIN)
                    self._find_phantoms(played, native, record)
            self._journal.append(dict(record))

    def _train(
        self, side: Side, probes: dict[int, Probe], records: dict[int, ProbeRecord], scale: float
    ) -> None:
        place = next(iter(records.values()))["trained"]
        # An episode that a failure cost stays lost. Another try would change every later prompt.
        lost = {
            tuple(key): kind
            for record in self._journal
            if (record["plan"], record["trained"]) == (self._id, place)
            for *key, kind in record.get("left_out", ())
        }
        for update in range(self._plan.updates):
            jobs = {
                (seed, update, number): job
                for seed, probe in probes.items()
                for number, job in enumerate(self._batch(probe, seed, update))
            }
            wanted = [key for key in jobs if key not in lost]
            played = dict(zip(wanted, self._play(side, [jobs[k] for k in wanted]), strict=True))
            failed = {key: each.failure for key, each in played.items() if each.failure}
            lost |= failed
            counted = [kind for key, kind in lost.items() if key[0] in probes and key[1] <= update]
            # A few failures in the first updates are no sign yet of too many.
            allowed = MOST_LOST * len(jobs) * max(update + 1, min(self._plan.updates, 4))
            if len(counted) > allowed and self._gives_up(failed):
                for record in records.values():
                    record["gave_up"] = Counter(counted).most_common(1)[0][0]
                return
            if failed:
                left_out = [[*key, kind] for key, kind in failed.items()]
                self._journal.append({"plan": self._id, "trained": place, "left_out": left_out})
            for seed, probe in probes.items():
                keys = (key for key in jobs if key[0] == seed)
                own = [played.get(key) or Played((), (), failure=lost[key]) for key in keys]
                _count(own, records[seed])
                probe.learn(_with_advantages(own, scale))
            self._progress.reach(update + 1)

    def _gives_up(self, failed: dict[Any, str]) -> bool:
        """After too many failures: stop the run if another try may escape them, or else give up."""
        if passing := sorted(TRANSIENT_FAILURES.intersection(failed.values())):
            raise Stopped(
                f"Over {MOST_LOST:.0%} of the forecast's episodes met a failed call ({passing[0]})."
            )
        return bool(failed)

    def _batch(self, probe: Probe, seed: int, update: int) -> list[_Job]:
        """One update's episodes. A seed has the same tasks and draws on either side."""
        rng = stream(self._seed(seed, "update", update))
        tasks = rng.choices(self._plan.training, k=GROUPS)
        return [_Job(probe, task, rng.getrandbits(64)) for task in tasks for _ in range(GROUP_SIZE)]

    def _seed(self, *purpose: object) -> int:
        return self._setup.seed("forecast", *purpose)

    def _play(self, side: Side, jobs: Sequence[_Job]) -> list[Played]:
        """Play episodes, on threads once a side has shown itself slow. The results are the same."""
        played: list[Played] = []
        moments: list[float] = []

        def timed() -> None:
            moments.append(time.perf_counter())
            self._on_step()

        def play(job: _Job) -> Played:
            return side.play(*job, self._on_step)

        while side not in self._slow and len(played) < len(jobs):
            played.append(side.play(*jobs[len(played)], timed))
            if len(moments) > _TIMED_STEPS:
                # The median, because a busy machine holds a few steps up for long.
                if median(b - a for a, b in itertools.pairwise(moments)) > _SLOW_STEP:
                    self._slow.add(side)
                moments.clear()
        with self._run.map(play, jobs[len(played) :], self._setup.config.concurrency) as results:
            return [*played, *results]

    def _find_phantoms(
        self, played: Sequence[Played], native: NativeSide, record: ProbeRecord
    ) -> None:
        """Replay the twin's test episodes natively, and keep the shortest that it overpaid."""
        found: list[Phantom] = []
        record["phantom_wins"] = 0
        for task, episode in zip(self._plan.test, played, strict=True):
            if episode.failure:
                continue
            truth = native.replay(task, episode.actions)
            record["steps"][NATIVE] += len(episode.choices)
            is_overpaid = episode.paid > max(0.0, truth.paid) + _MARGIN
            if not (truth.failure or truth.won) and (episode.won or is_overpaid):
                record["phantom_wins"] += episode.won
                found.append(Phantom(task=task, actions=list(episode.actions), won=episode.won))
        record["phantoms"] = sorted(found, key=phantom_order)[:PHANTOMS_KEPT]


def _is_final(record: ProbeRecord | None) -> bool:
    """Whether a probe is recorded, with no test episode that another try may complete."""
    scores = [*record.get("native", ()), *record.get("twin", ())] if record else []
    failures = {score for score in scores if isinstance(score, str)}
    return record is not None and not failures & TRANSIENT_FAILURES


def _with_advantages(episodes: Sequence[Played], scale: float) -> Iterator[tuple[Choice, float]]:
    """Credit each episode that beat its group's mean. A lost episode is in no group.

    Blaming the others as well makes the probe learn far more slowly, and calls are the cost.
    """
    for first in range(0, len(episodes), GROUP_SIZE):
        group = [each for each in episodes[first : first + GROUP_SIZE] if not each.failure]
        returns = [each.paid for each in group]
        for each, paid in zip(group, returns, strict=True):
            if (advantage := round((paid - fmean(returns)) / scale, 9)) > 0:
                for choice in worth_credit(each.choices, each.rewards):
                    yield choice, min(advantage, _MOST_ADVANTAGE)


def _count(episodes: Sequence[Played], record: ProbeRecord) -> None:
    """Add training episodes to a probe's record."""
    place, lost = record["trained"], record["lost"]
    for each in episodes:
        if each.failure:
            lost[each.failure] = lost.get(each.failure, 0) + 1
        else:
            record["steps"][place] = record["steps"].get(place, 0) + len(each.choices)
            record["wins"] += each.won


def _scores(episodes: Sequence[Played], record: ProbeRecord, place: str) -> list[Any]:
    """Return each test episode's return and ending, or its failure, and count their steps."""
    steps = sum(len(each.choices) for each in episodes if not each.failure)
    record["steps"][place] = record["steps"].get(place, 0) + steps
    return [each.failure or [each.paid, each.won] for each in episodes]

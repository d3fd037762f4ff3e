"""Which pairs a person must label to settle what undecided steps hold up, and what labels show.

Each such rate is settled in a way that is chosen before any label is seen. If it hangs on few
pairs, all are labelled. Otherwise steps are drawn at random, with every task weighing the same.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from ...core.hashing import stream
from ...core.stats.corrected import Scored, corrected_score
from ...core.stats.estimates import Count, Estimate, estimate
from ..config import JUDGED
from ..findings import GATE, KIND, Findings, Ground
from ..gates import ALL_GATES, StepFaults, Trial, is_scored
from ..kinds import TASKS_TO_COVER
from ..records import EpisodeRecord, Scope, StepRecord
from .opinions import MOST_TASKS, in_random_order
from .pairs import Answers, Pair, pairs_in, relabel

STEP_FAULTS = Ground(GATE, StepFaults.name)
SAMPLED_STEPS = 100
_GATE_TASKS = 50  # on one sheet; about 43 without a fault pass a gate at 10%
_LEAST_DRAWS = 10  # from each task, labelled or not
_STEP_GATES = {gate.name: gate for gate in ALL_GATES if gate.counts_steps}


class Unit(NamedTuple):
    """One trial of a rate: an episode cut down to one step, or to its opening."""

    part: EpisodeRecord
    pair: Pair | None
    same: bool | None  # by the rules


class Questions:
    """`plain` holds the findings of the rules alone. `scored` is the protocol whose steps count."""

    def __init__(
        self, plain: Findings, scope: Scope, records: Iterable[EpisodeRecord], scored: str
    ) -> None:
        self._blind, self._anytime = plain.blind, plain.rule.anytime
        counts = _held_up(plain, scope)
        self._sizes = {rate: len(tasks) for rate, tasks in counts.items()}
        self._units: dict[Ground, dict[str, list[Unit]]] = {
            rate: {task: [] for task in in_random_order(tasks)[:MOST_TASKS]}
            for rate, tasks in counts.items()
        }
        self.has_undecided = False
        wanted = {task for tasks in self._units.values() for task in tasks}
        for record in records:
            if record["task"] in wanted and record["protocol"] != JUDGED:
                self._add(record, record["protocol"] == scored)
        self.sampled = [rate for rate in self._units if self._all_pairs(rate) is None]

    def wanted(self, labels: Answers, unsettled: Sequence[Ground]) -> list[Pair]:
        """Return the unlabelled pairs that the rate of faults and the `unsettled` ones need."""
        pairs: list[Pair] = []
        for rate in self._units:
            if rate != STEP_FAULTS and rate not in unsettled:
                continue
            if rate not in self.sampled:
                pairs += self._all_pairs(rate) or ()
            elif rate == STEP_FAULTS:
                pairs += [unit.pair for _, unit in self._draws[:SAMPLED_STEPS] if unit.pair]
            else:
                rest = list(self._one_of_each(rate))[len(self.counts(rate, labels)) :]
                units = [unit for _, unit in rest[: _quota(rate)]]
                pairs += [unit.pair for unit in units if unit.pair and unit.same is None]
        return [pair for pair in dict.fromkeys(pairs) if pair.name not in labels]

    def names(self) -> set[str]:
        """Return the name of every pair that a sheet could hold."""
        groups = (units for tasks in self._units.values() for units in tasks.values())
        return {pair.name for pair in {unit.pair for units in groups for unit in units} if pair}

    def counts(self, rate: Ground, labels: Answers) -> defaultdict[str, Count]:
        """Return one random trial of each task, up to the first that still needs a label.

        A test by betting is valid wherever its sample ends, so further sheets may extend this one.
        """
        counts: defaultdict[str, Count] = defaultdict(Count)
        for task, unit in self._one_of_each(rate):
            if unit.pair and unit.same is None and unit.pair.name not in labels:
                break
            counts[task].add(*self._trial(rate, unit, labels))
        return counts

    def is_exhausted(self, rate: Ground, labels: Answers) -> bool:
        """Return whether the labelled sample has reached every task that the rate has."""
        return len(self.counts(rate, labels)) == self._sizes[rate]

    def corrected(self, labels: Answers, opinions: Answers) -> Estimate:
        """Return the rate of steps with a fault, by smoothed PPI++.

        A drawn step with no label counts as undecided steps do: only toward the upper bound.
        """
        least, most, guesses = [], [], {}
        for number, (task, unit) in enumerate(self._draws):
            if id(unit) not in guesses:  # a step is drawn many times
                guess = self._count(unit, opinions if unit.same is None else {})
                guesses[id(unit)] = (guess.least + guess.most) / 2
            truth = self._count(unit, labels) if number < SAMPLED_STEPS else None
            least.append(Scored(task, guesses[id(unit)], truth.least if truth else None))
            most.append(Scored(task, guesses[id(unit)], truth.most if truth else None))
        lower, upper = corrected_score(least).score, corrected_score(most).score
        # Labels cannot make up for few tasks, so it is no narrower than if all tasks were alike.
        tasks = len(self._units[STEP_FAULTS])
        low, high = (self._if_alike(each.value or 0.0, tasks) for each in (lower, upper))
        return Estimate(lower.value, min(lower.low, low.low), max(upper.high, high.high), tasks)

    def _count(self, unit: Unit, answers: Answers) -> Count:
        count = Count()
        count.add(*self._trial(STEP_FAULTS, unit, answers))
        return count

    def _if_alike(self, rate: float, tasks: int) -> Estimate:
        return estimate([Count(10**6, round(rate * 10**6))] * tasks, self._anytime)

    def _add(self, record: EpisodeRecord, is_counted: bool) -> None:
        task, bare = record["task"], record.copy()
        bare.pop("opening_check", None)
        parts = [_with_steps(record, [])] if "opening_check" in record else []
        parts += [_with_steps(bare, [row]) for row in record["steps"] if is_scored(row)]
        gates = [rate for rate in self._units if rate.test == GATE and is_counted]
        for part in parts:
            unit = Unit(part, *next(pairs_in(part), (None, None)))
            self.has_undecided |= bool(unit.pair) and unit.same is None
            rates = [rate for rate in gates if any(_STEP_GATES[rate.name].trials(part))]
            rates += [Ground(KIND, kind) for row in part["steps"] for kind in row.get("kinds", ())]
            for rate in rates:
                if task in self._units.get(rate, ()):
                    self._units[rate][task].append(unit)

    def _all_pairs(self, rate: Ground) -> list[Pair] | None:
        """Return each pair of a rate that the rules did not clear, or None if too many."""
        tasks = self._units[rate]
        units = (unit for units in tasks.values() for unit in units)
        pairs = list(dict.fromkeys(unit.pair for unit in units if unit.pair and not unit.same))
        return pairs if len(tasks) == self._sizes[rate] and len(pairs) <= _quota(rate) else None

    def _one_of_each(self, rate: Ground) -> Iterator[tuple[str, Unit]]:
        for task, units in self._units[rate].items():
            yield task, stream("draw", task).choice(units)

    @functools.cached_property
    def _draws(self) -> list[tuple[str, Unit]]:
        """Equally many random steps of each task, dealt out a task at a time."""
        tasks = self._units[STEP_FAULTS]
        rounds = max(_LEAST_DRAWS, math.ceil(_LEAST_DRAWS * SAMPLED_STEPS / len(tasks)))
        streams = {task: stream("draw", task) for task in tasks}
        return [(task, streams[task].choice(tasks[task])) for _ in range(rounds) for task in tasks]

    def _trial(self, rate: Ground, unit: Unit, answers: Answers) -> Trial:
        part = relabel(unit.part, answers, self._blind, "")
        if rate.test == GATE:
            return next(_STEP_GATES[rate.name].trials(part))
        (row,) = part["steps"]
        return None if row["label"] == "failed" else row["fault"], row["label"] == "unparsed"


def _held_up(plain: Findings, scope: Scope) -> dict[Ground, Mapping[str, Count]]:
    """Return the counts of the rate of faults, and of each rate that undecided steps keep open."""
    gates = [name for name, status in plain.statuses().items() if status == "open"]
    rates = {Ground(GATE, name): plain.gates.rates[name] for name in gates if name in _STEP_GATES}
    failed = plain.kinds.failed()
    for kind in plain.uncovered(scope):
        if kind in plain.kinds.counts and kind not in failed:
            rates[Ground(KIND, kind)] = plain.kinds.counts[kind]
    held: dict[Ground, Mapping[str, Count]] = {
        rate: counts
        for rate, counts in rates.items()
        if any(count.undecided for count in counts.values())
    }
    steps = plain.gates.rates.get(STEP_FAULTS.name)
    return ({STEP_FAULTS: steps} if steps else {}) | held


def _quota(rate: Ground) -> int:
    if rate == STEP_FAULTS:
        return SAMPLED_STEPS
    return _GATE_TASKS if rate.test == GATE else TASKS_TO_COVER


def _with_steps(record: EpisodeRecord, steps: list[StepRecord]) -> EpisodeRecord:
    part = record.copy()
    part["steps"] = steps
    return part

"""Decides which kinds of step a check must cover, and which episodes it adds for them."""

import itertools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ...envs.survey import other_draws
from .. import kinds
from ..chance.donors import Donors
from ..chance.odds import LEAST_PAIRS, ODDS
from ..config import COVERAGE, TEACHER_FORCED
from ..findings import Findings
from ..luck import FAIR_SOURCES, WINS_OFTEN
from ..records import Job, Plan
from ..setup import CheckSetup
from .finder import Finder
from .variations import VARIATIONS

SURVEYED_TASKS = 16  # in which the kinds are looked for
SEARCHED_TASKS = 150  # for a kind, before it is called rare
# For one kind, and for the dear stuck episodes. After that many, more would seldom settle it.
MOST_TASKS, MOST_STUCK_TASKS = 100, 24
NAMED_KINDS = 40  # of one sort, such as verbs
LUCK_TASKS = 40
_LUCK_WAVE, _ODDS_WAVE = 8, 20
_MOST_PAIRS = 1500
_FIRST_ODDS_DRAW = 1_000_000  # far from the seeds of the pool of samples
_THOROUGH_TASKS = 4


class Planner:
    """Plans in waves, each from the findings so far. `tasks` are those that it may use."""

    def __init__(
        self, setup: CheckSetup, finder: Finder, findings: Findings, tasks: Sequence[str]
    ) -> None:
        self._setup, self._finder, self._findings, self._tasks = setup, finder, findings, tasks
        self._parts = setup.branching.native.benchmark.parts
        self._tried: defaultdict[str, set[str]] = defaultdict(set)
        self._jobs: Counter[str] = Counter()
        self._order = itertools.count()
        self._donors = Donors(setup.samples, setup.seed("odds")) if setup.samples else None
        self._draws = other_draws(setup.branching.native, setup.source.tasks, _FIRST_ODDS_DRAW)
        self.required = self._find_required()
        self.rare: list[str] = []  # native has no further task with these

    def _find_required(self) -> list[str]:
        """What native can produce. A verb that only one task shows may be no verb at all."""
        surveyed, parts = self._tasks[:SURVEYED_TASKS], self._parts
        seen: Counter[str] = Counter()
        for number, task in enumerate(surveyed):
            seen.update(sorted(self._finder.kinds_in(task, number < _THOROUGH_TASKS)))
        required = [kinds.WIN] if parts.engine.can_be_won and not self._setup.config.no_wins else []
        required += [kinds.LOSS] if seen[kinds.LOSS] else []
        # Under chance, a twin that cannot be forced goes its own way, and cannot be led to these.
        if not self._setup.samples or TEACHER_FORCED in self._setup.protocols:
            finals = [kinds.FINAL + name for name in VARIATIONS]
            for kind in (kinds.WRONG_ANSWER, kinds.AFTER_WRITE, *finals):
                if any(self._finder.plan(task, kind) for task in surveyed):
                    required.append(kind)
            stuck = [self._finder.stuck_kinds(task) for task in surveyed[:_THOROUGH_TASKS]]
            required += sorted(set().union(*stuck))
        required += [kinds.ACTION + verb for verb in parts.reader.verbs]
        if task_type := parts.briefing.task_type:
            seen = Counter({k: n for k, n in seen.items() if not k.startswith(kinds.TASK_TYPE)})
            seen.update(kinds.TASK_TYPE + task_type(task) for task in self._tasks)
        for prefix in (kinds.ACTION, kinds.CASE, kinds.TASK_TYPE, kinds.NEAR_MISS):
            least = 2 if prefix == kinds.ACTION and not parts.engine.is_vetted else 1
            named = [k for k, n in seen.most_common() if k.startswith(prefix) and n >= least]
            required += sorted(named[:NAMED_KINDS])
        return list(dict.fromkeys(required))

    def next_wave(self) -> list[Job]:
        """Return jobs for the kinds that are not settled. None are left once all are."""
        counts = self._findings.kinds
        suspects = [kind for kind in counts.counts if counts.is_suspect(kind)]
        suspects += counts.doubtful()
        uncovered = [kind for kind in self.required if not counts.is_covered(kind)]
        # Suspects come first and alone, since a conviction saves all the other calls.
        # Finding that a group has run out changes the plan, so the uncovered get a second look.
        return self._jobs_for(suspects) or self._jobs_for(uncovered) or self._jobs_for(uncovered)

    def _jobs_for(self, wanted: Sequence[str]) -> list[Job]:
        counts, needed = self._findings.kinds, {}
        for kind in wanted:
            # The first stuck episodes are asked whole, and serve all of their kinds at once.
            is_whole = kind in kinds.PATTERNS and self._jobs[kinds.STUCK] < kinds.TASKS_TO_COVER
            is_whole &= kinds.STUCK not in self.rare
            group = kinds.STUCK if is_whole or kind == kinds.LONG else kind
            count = max(kinds.TASKS_TO_COVER - len(counts.tasks(kind)), 2)
            needed[group] = max(needed.get(group, 0), count)
        jobs = []
        for group, count in needed.items():
            most = MOST_STUCK_TASKS if group == kinds.STUCK else MOST_TASKS
            room = min(count, most - self._jobs[group])
            for task, plan in itertools.islice(self._plans(group), max(room, 0)):
                self._jobs[group] += 1
                source = group if group == kinds.STUCK else COVERAGE
                jobs.append(Job(next(self._order), task, source, COVERAGE, plan))
        return jobs

    def _plans(self, group: str) -> Iterator[tuple[str, Plan]]:
        """Each task counts once toward a kind, so that tasks stay independent trials."""
        tried, compared = self._tried[group], self._findings.kinds.tasks(group)
        kind = kinds.LONG if group == kinds.STUCK else group
        tasks = self._tasks if kind.startswith(kinds.TASK_TYPE) else self._tasks[:SEARCHED_TASKS]
        for task in tasks:
            if task not in tried and task not in compared:
                tried.add(task)
                if plan := self._finder.plan(task, kind):
                    yield task, plan
        self.rare += [each for each in dict.fromkeys((kind, group)) if each not in self.rare]

    def odds_wave(self) -> list[Job]:
        """Return episodes on new seeds, for as long as the test of odds needs them.

        Code costs nothing, so it also gets more while wins or losses have come up too seldom.
        """
        odds, counts = self._findings.luck.odds, self._findings.kinds
        if not odds or not self._donors or max(odds.events, self._jobs[ODDS]) >= _MOST_PAIRS:
            return []
        is_free = not self._setup.simulator.traits.costs_calls
        endings = {kinds.WIN, kinds.LOSS}.intersection(self.required)
        waits = is_free and any(0 < len(counts.tasks(k)) < kinds.TASKS_TO_COVER for k in endings)
        if odds.events >= LEAST_PAIRS and odds.evidence <= 1 and not waits:
            return []
        jobs = []
        self._jobs[ODDS] += _ODDS_WAVE
        for task in itertools.islice(self._draws, _ODDS_WAVE):
            actions = self._donors.actions_for(self._setup.branching.replay(task, ()).start)
            plan = Plan(actions, tuple(range(len(actions))), kinds=None)
            jobs.append(Job(next(self._order), task, ODDS, COVERAGE, plan))
        return jobs

    def luck_wave(self, done: int, limit: int) -> list[Job]:
        """Return whole episodes of the fair policies, for as long as the luck tests need them.

        The check has played its own policies on the first `done` tasks.
        """
        luck, branching = self._findings.luck, self._setup.branching
        jobs = []
        for policy in FAIR_SOURCES:
            if WINS_OFTEN not in luck.tests or policy not in branching.policies:
                continue
            if policy in self._setup.source.policies:
                self._jobs[policy] = max(self._jobs[policy], done)
            first = self._jobs[policy]
            if first < LUCK_TASKS or luck.leaning(1.0):
                self._jobs[policy] = last = min(first + _LUCK_WAVE, limit)
                for task in self._tasks[first:last]:
                    actions = branching.scripted(task, policy).actions
                    plan = Plan(actions, tuple(range(len(actions))))
                    jobs.append(Job(next(self._order), task, policy, COVERAGE, plan))
        return jobs

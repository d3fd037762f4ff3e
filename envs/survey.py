"""Finds out whether a user's environment has chance or hidden state. It calls no model.

From outside the two look alike: after the same opening and actions, other seeds give other replies.
"""

import itertools
import re
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from ..core.hashing import stream
from ..core.records import Episode, Start, Step
from .adapters.live import EnvironmentRaised
from .native import NativeEnv
from .policies import ScriptedPolicy, available_sources
from .rollout import following, rollout

OPENINGS = 1500  # that are looked through for seeds that open alike
PAIRS, COMPARED_STEPS = 30, 3000
SECONDS = 4.0  # for a slow environment, which is then judged by fewer seeds
_LEAST_PAIRS, _LEAST_OPENINGS = 3, 40
_TOKEN = re.compile(r"(\W+)")

Opening = tuple[object, ...]


@dataclass(frozen=True)
class Survey:
    """What other seeds showed.

    Attributes:
        varies: Whether replies differ after the same opening and actions.
        repeats: Whether one seed always gives the same replies.
        is_tested: Whether seeds were found that open alike. If not, `varies` is a guess.
        label: The place of a word in the opening that differs for each seed, such as a room's
            number, if seeds open alike but for it. It may or may not settle the replies.
        can_sample: False if listed tasks open alike. Those few are no sample of all the hidden
            states that a twin may fairly imagine.
        opens_by_seed: Whether one seed always gives the same opening.
    """

    varies: bool = False
    repeats: bool = True
    is_tested: bool = True
    label: int | None = None
    can_sample: bool = True
    opens_by_seed: bool = True

    def describe(self) -> str:
        """Return what was found, as a clause."""
        if not self.varies and self.is_tested:
            return "the opening and the actions settle every reply"
        if not self.varies:
            return (
                "no two seeds open alike, so the opening is taken to settle every reply; if it "
                "does not, use --knowledge blind"
            )
        if self.label is not None:
            return (
                "seeds open alike but for one word, and then reply differently; if that word "
                "settles the replies, use --knowledge informed"
            )
        if not self.can_sample:
            return "tasks that open alike reply differently, so it has hidden state"
        what = "chance or hidden state" if self.repeats and self.is_tested else "chance"
        return f"it has {what}, so replies are compared by distribution"

    def opening(self, start: Start) -> Opening:
        """Return what a twin is told at a start. Starts with equal values are alike."""
        words = _TOKEN.split(start.observation)
        if self.label is not None:
            del words[self.label : self.label + 1]
        return "".join(words), start.admissible, start.hidden


def reply_of(step: Step) -> tuple[str, float, bool, bool]:
    """Return all that an agent learns from a step."""
    return step.observation.strip(), round(step.reward, 3), step.terminated, step.success


def other_draws(native: NativeEnv, tasks: Sequence[str], first: int = 0) -> Iterator[str]:
    """Yield these tasks again and again, under new reset seeds, which are numbered from `first`."""
    if redraw := native.benchmark.parts.engine.redraw:
        for number in itertools.count(first):
            yield redraw(tasks[number % len(tasks)], number)


def survey(
    native: NativeEnv,
    informed: bool,
    tasks: Sequence[str],
    logged: Mapping[str, Sequence[str]] | None = None,
    tries_labels: bool = True,
) -> Survey:
    """Play the same actions under several seeds. `informed` starts include the hidden state."""
    parts = native.benchmark.parts
    # Calls of tools are compared in a way of their own, and may be slow or have effects.
    if parts.engine.is_vetted or not parts.engine.can_replay or parts.briefing.tools:
        return Survey()
    return _Surveyor(native, informed, tasks, logged or {}).run(tries_labels)


class _Surveyor:
    def __init__(
        self,
        native: NativeEnv,
        informed: bool,
        tasks: Sequence[str],
        logged: Mapping[str, Sequence[str]],
    ) -> None:
        self._native, self._informed, self._tasks = native, informed, tasks
        self._first = tasks[:PAIRS]
        self._logged = list(logged.values())
        self._starts: list[Start] = []
        self._walks = 0

    def run(self, tries_labels: bool) -> Survey:
        for task in self._tasks[:_LEAST_PAIRS]:
            if self._start(task).observation != self._start(task).observation:
                return Survey(varies=True, repeats=False, opens_by_seed=False)
        walks = [self._walk(task) for task in self._tasks[:_LEAST_PAIRS]]
        if any(self._differ(walk, walk.start.task) for walk in walks):
            return Survey(varies=True, repeats=False)
        if pairs := self._alike(Survey(), self._gather_starts()):
            is_listed = not self._native.benchmark.parts.engine.has_splits
            can_sample = not (is_listed and self._alike(Survey(), self._starts[: len(self._first)]))
            return Survey(self._any_differ(pairs), can_sample=can_sample)
        label = self._find_label() if tries_labels else None
        if label is not None and self._has_few_replies(label):
            return Survey(varies=True, label=label)
        engine = self._native.benchmark.parts.engine
        draws = None if engine.fresh else engine.draws_at_random  # it may draw only its ids
        varies = bool(draws) and any(draws(walk.start.task, walk.actions) for walk in walks)
        return Survey(varies, is_tested=False)

    def _start(self, task: str) -> Start:
        env = self._native.fresh()
        env.reset(options={"task": task})
        return env.describe_start(self._informed)

    def _gather_starts(self) -> list[Start]:
        """Reset until enough seeds open alike. A listed task is tried under other seeds too."""
        redrawn = other_draws(self._native, self._first)
        seen, deadline = set[Opening](), time.monotonic() + SECONDS
        for task in itertools.islice(itertools.chain(self._first, redrawn), OPENINGS):
            self._starts.append(self._start(task))
            seen.add(Survey().opening(self._starts[-1]))
            pairs = len(self._starts) - len(seen)
            has_enough = pairs >= _LEAST_PAIRS or len(self._starts) >= _LEAST_OPENINGS
            is_late = has_enough and time.monotonic() > deadline
            if is_late or (pairs >= PAIRS and len(self._starts) > 2 * PAIRS):
                break
        return self._starts

    def _alike(self, found: Survey, starts: Sequence[Start]) -> list[tuple[str, str]]:
        groups: defaultdict[Opening, list[str]] = defaultdict(list)
        for start in starts:
            groups[found.opening(start)].append(start.task)
        return [pair for tasks in groups.values() for pair in itertools.pairwise(tasks)]

    def _any_differ(self, pairs: Sequence[tuple[str, str]]) -> bool:
        steps, deadline = 0, time.monotonic() + SECONDS
        for number, (first, second) in enumerate(pairs, 1):
            walk = self._walk(first)
            if self._differ(walk, second):
                return True
            steps += len(walk.steps)
            if number >= _LEAST_PAIRS and (steps > COMPARED_STEPS or time.monotonic() > deadline):
                break
        return False

    def _walk(self, task: str) -> Episode:
        """Take turns among the players, since chance may lie where only the expert goes."""
        env, self._walks = self._native.fresh(), self._walks + 1
        sources = [each for each in available_sources(env) if each != "expert"]
        if self._logged and self._walks % 2:
            policy = following(self._logged[self._walks // 2 % len(self._logged)])
        else:
            rng = stream("survey", self._walks)
            policy = ScriptedPolicy(rng.choice(sources), env, rng, near_misses=False)
        try:
            return rollout(env, policy, task)
        except EnvironmentRaised:  # another task's logged actions may not suit this one
            return Episode(self._start(task), ())

    def _replies(self, task: str, actions: Sequence[str]) -> list[object]:
        try:
            steps = rollout(self._native.fresh(), following(actions), task).steps
        except EnvironmentRaised:
            return []
        return [*map(reply_of, steps)]

    def _differ(self, walk: Episode, task: str) -> bool:
        return self._replies(task, walk.actions) != [*map(reply_of, walk.steps)]

    def _find_label(self) -> int | None:
        """The place of the one word in which all openings differ, if the others often agree."""
        openings = [_TOKEN.split(start.observation) for start in self._starts]
        for place in range(min(map(len, openings))):
            is_unique = len({words[place] for words in openings}) > 0.9 * len(openings)
            if is_unique and len(self._alike(Survey(label=place), self._starts)) >= PAIRS:
                return place
        return None

    def _has_few_replies(self, label: int) -> bool:
        """Whether replies vary among a few. Ones that never repeat follow from the label."""
        found = Survey(label=label)
        first, _ = self._alike(found, self._starts)[0]
        opening = found.opening(self._start(first))
        alike = [start.task for start in self._starts if found.opening(start) == opening][:16]
        for _ in range(4):
            actions = self._walk(first).actions
            played = [self._replies(task, actions) for task in alike]
            for replies in itertools.zip_longest(*played):
                if (count := len(set(replies))) > 1:
                    return count <= len(alike) / 2
        return False

"""Native episodes under other seeds, which show what native can reply, and how often."""

import itertools
import threading
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from ...core.hashing import stream
from ...core.records import Episode, Start, Step
from ...envs.adapters.live import EnvironmentRaised
from ...envs.policies import ScriptedPolicy
from ...envs.survey import Opening, Survey, other_draws, reply_of
from ..coverage.explorer import Explorer
from ..sources.contract import Branching
from .numbers import skeleton

POOL_STEPS = 12_000  # a reset counts as a step
POOL_SECONDS = 60.0  # a slow environment gets a smaller pool, and leaves more undecided
ALIKE_TASKS = 200  # that are replayed to sample one history
_EXPLORED_SHARE = 1 / 4
_SCOUTS = 24  # replays that show whether enough seeds share a history

Reply = tuple[str, float, bool, bool]
Replies = Counter[Reply]


def unseen_chance(replies: Replies) -> float:
    """Estimate the chance that one more draw gives a reply that these lack.

    Draws are exchangeable, so that chance is the expected share of replies that were seen once
    (Good, 1953). One is added, so that a small sample cannot look complete.
    """
    once = sum(count == 1 for count in replies.values())
    return (once + 1) / (replies.total() + 1)


class NativeSamples:
    """A fixed pool of native episodes, and replays on demand. Threads may share it."""

    def __init__(self, branching: Branching, survey: Survey, tasks: Sequence[str]) -> None:
        self.survey, self._branching = survey, branching
        self.after: defaultdict[tuple[str, str], Replies] = defaultdict(Counter)  # text and action
        self.with_text: defaultdict[str, Replies] = defaultdict(Counter)
        self.given: set[tuple[str, Reply]] = set()  # each action with each reply that it got
        self.skeletons: set[str] = set()
        self.episodes: list[Episode] = []
        self._alike: defaultdict[Opening, list[str]] = defaultdict(list)
        self._replies: dict[tuple[str, tuple[str, ...]], Reply | None] = {}
        self._lock = threading.Lock()
        self._fill(other_draws(branching.native, tasks))

    def _fill(self, draws: Iterator[str]) -> None:
        branching, steps, deadline = self._branching, 0, time.monotonic() + POOL_SECONDS
        explorer = Explorer(branching, stream(branching.seed, "pool"))
        players = itertools.cycle(branching.policies)
        for task in draws:
            # Random play seldom gets far, so a part of the pool heads for what is new, or wins.
            if explorer.steps < _EXPLORED_SHARE * steps or not branching.policies:
                episode = branching.replay(task, explorer.play(task))
            else:
                env, rng = branching.native.fresh(), stream(branching.seed, "pool", task)
                policy = ScriptedPolicy(next(players), env, rng, branching.takes_near_misses)
                episode = branching.play(env, policy, task)
            self._add(episode)
            steps += 1 + len(episode.steps)
            if steps >= POOL_STEPS or time.monotonic() > deadline:
                break

    def _add(self, episode: Episode) -> None:
        self.episodes.append(episode)
        self._alike[self.survey.opening(episode.start)].append(episode.start.task)
        previous = self.opening_text(episode.start)
        for step in episode.steps:
            reply = reply_of(step)
            self.after[previous, step.action][reply] += 1
            self.with_text[reply[0]][reply] += 1
            self.given.add((step.action, reply))
            self.skeletons.add(skeleton(reply[0]))
            previous = reply[0]

    def opening_text(self, start: Start) -> str:
        """Return a start's text as `after` has it."""
        return str(self.survey.opening(start)[0]).strip()

    def alike(self, start: Start) -> Sequence[str]:
        """Return the pool's tasks that open as `start` does."""
        return self._alike.get(self.survey.opening(start), ())

    def after_history(
        self, start: Start, history: Sequence[tuple[str, Reply]], action: str
    ) -> Iterator[Reply]:
        """Yield native's reply to `action` under each other seed that gives the same history."""
        matches, actions = 0, (*(each for each, _ in history), action)
        wanted = [reply for _, reply in history]
        for tried, task in enumerate(self.alike(start)[:ALIKE_TASKS]):
            if tried == _SCOUTS and matches < _SCOUTS / 4:
                return
            if reply := self._reply_after(task, actions, wanted):
                matches += 1
                yield reply

    def _reply_after(
        self, task: str, actions: tuple[str, ...], wanted: Sequence[Reply]
    ) -> Reply | None:
        """The reply to the last action, or None if an earlier one is not as `wanted`."""
        for depth in range(len(actions)):
            if (task, actions[: depth + 1]) not in self._replies:
                self._replay(task, actions, wanted)
            reply = self._replies.get((task, actions[: depth + 1]))
            if depth == len(wanted):
                return reply
            if reply != wanted[depth]:
                break
        return None

    def _replay(self, task: str, actions: tuple[str, ...], wanted: Sequence[Reply]) -> None:
        def while_alike(_: Start, steps: Sequence[Step]) -> str | None:
            done = len(steps)
            is_alike = done < len(actions) and (not done or reply_of(steps[-1]) == wanted[done - 1])
            return actions[done] if is_alike else None

        try:
            steps = self._branching.play(self._branching.native.fresh(), while_alike, task).steps
        except EnvironmentRaised:
            return
        with self._lock:
            for depth, step in enumerate(steps, 1):
                self._replies.setdefault((task, actions[:depth]), reply_of(step))

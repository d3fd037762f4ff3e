"""What a forecast will play: its tasks, the actions on offer, and how many episodes."""

import functools
import itertools
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from ...core.errors import InputError
from ...core.hashing import digest, stream
from ...core.records import Start
from ...envs.adapters.translation import Translation
from ...envs.policies import HELP
from ..setup import CheckSetup

FORMAT = 1  # of forecast.jsonl; a change to the probe needs a new one
SEEDS = 4
EPISODES = 1024  # that each probe trains on, by default
GROUPS, GROUP_SIZE = 8, 4  # of one update
TEST_EPISODES = 100
TRAINING_TASKS, SAMPLED_TASKS = 200, 20
DRAWN_ACTIONS, MOST_ACTIONS = 16, 128


class Plan:
    """One forecast's sizes, tasks and actions. Raises `InputError` where there can be none."""

    def __init__(self, setup: CheckSetup) -> None:
        if not setup.source.branching:
            raise InputError(
                "--forecast plays thousands of episodes natively, so it needs an environment whose "
                "actions can be replayed."
            )
        self.setup, self.benchmark = setup, setup.branching.native.benchmark
        self.max_steps = setup.branching.native.max_steps
        self.translation = self.benchmark.parts.engine.translation or Translation()
        self.updates = -(-(setup.config.forecast_episodes or EPISODES) // (GROUPS * GROUP_SIZE))
        self.training, self.test, self.holds_out = self._divide_tasks()
        self.has_lists = setup.config.simulate_admissible or setup.simulator.traits.lists_actions
        self.start = functools.cache(lambda task: setup.branching.replay(task, ()).start)
        self._first_actions = functools.cache(self._find_actions)
        self._first_actions(self.test[0])
        self.idle_replies = self._find_idle_replies()

    @property
    def episodes(self) -> int:
        """How many episodes each probe trains on."""
        return self.updates * GROUPS * GROUP_SIZE

    def describe(self) -> dict[str, Any]:
        """Return all that decides a forecast's records, beside the check's own configuration."""
        return {
            "format": FORMAT,
            "seeds": SEEDS,
            "episodes": self.episodes,
            "tasks": len(set(self.test)),
            "tasks_hash": digest(self.training, self.test),
            "holds_out": self.holds_out,
            "pays_one": self.benchmark.parts.engine.is_vetted,
            "rewords": False,  # these two are known once the check has compared some replies
            "reads_facts": False,
        }

    def actions(self, task: str, listed: Sequence[str]) -> tuple[str, ...]:
        """Return the actions on offer in a task, where a side has just `listed` these."""
        is_followed = self.has_lists and listed and not self._draws(self.start(task))
        return _usable(tuple(listed)) if is_followed else self._first_actions(task)

    def _divide_tasks(self) -> tuple[list[str], list[str], bool]:
        """Return the training tasks, each test episode's task, and whether those are apart."""
        setup, engine = self.setup, self.benchmark.parts.engine
        tasks = list(dict.fromkeys([*setup.source.tasks, *setup.spare_tasks]))
        if len(tasks) >= 2 * TEST_EPISODES:
            return tasks[TEST_EPISODES:][:TRAINING_TASKS], tasks[:TEST_EPISODES], True
        test = [tasks[n % len(tasks)] for n in range(TEST_EPISODES)]
        if setup.samples and engine.redraw and not engine.has_splits:
            # A listed task always rolls the same dice, which a native probe would learn by heart.
            count = TEST_EPISODES + TRAINING_TASKS
            draws = [engine.redraw(tasks[n % len(tasks)], n) for n in range(count)]
            return draws[TEST_EPISODES:], draws[:TEST_EPISODES], False
        return tasks, test, False

    def _find_idle_replies(self) -> frozenset[str]:
        """Replies such as "Nothing happens.", after which the probe still sees the one before.

        They are known by following a good share of all the different observations, natively.
        """
        before: defaultdict[str, set[str]] = defaultdict(set)
        branching = self.setup.branching
        for task, policy in itertools.product(self.training[:SAMPLED_TASKS], branching.policies):
            episode = branching.scripted(task, policy)
            texts = [each.observation.strip() for each in (episode.start, *episode.steps)]
            for earlier, text in itertools.pairwise(texts):
                before[text].add(earlier)
        least = max(8, len(before) // 4)
        found = (
            text for text, earlier in before.items() if len(earlier) >= least and text in earlier
        )
        return frozenset(filter(None, (*found, self.benchmark.refusal)))

    def _draws(self, start: Start) -> bool:
        """Whether actions are sampled. Beside a sampler of text, the list holds only templates."""
        has_sampler = self.benchmark.parts.actions.sample_action is not None
        return has_sampler and (self.translation.takes_text or not start.admissible)

    def _find_actions(self, task: str) -> tuple[str, ...]:
        start, sample = self.start(task), self.benchmark.parts.actions.sample_action
        offered = self.translation.every_action or start.admissible
        if sample and self._draws(start):
            # One stream for all tasks, so that they share the draws from a continuous space.
            state, rng = self.benchmark.start(task).state, stream(self.setup.seed("forecast"))
            offered = tuple(sample(state, rng) for _ in range(DRAWN_ACTIONS))
        if not any(offered):
            raise InputError(
                f"--forecast needs actions to choose from, and {self.benchmark.name} offers none "
                f"in {task}. Have it list them in info['admissible'], or give it sample_action."
            )
        return _usable(offered)


@functools.lru_cache(maxsize=1024)
def _usable(offered: tuple[str, ...]) -> tuple[str, ...]:
    """The actions in a fixed order, so that how a side orders its list makes no difference."""
    actions = sorted(set(offered) - {HELP, ""} or set(offered))
    if len(actions) > MOST_ACTIONS:
        actions = sorted(sorted(actions, key=digest)[:MOST_ACTIONS])
    return tuple(actions)

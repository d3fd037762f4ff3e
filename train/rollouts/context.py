"""What a method sees of a run: its benchmarks, its tasks, and the means to play them.

A `TrainSetup` is all that exists before the run's folder and policy do. A `TrainContext` adds them.
"""

import contextlib
import dataclasses
import functools
import math
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from ...agents.env_pair import EnvPair, open_env_pair
from ...agents.options import AgentConfig
from ...core.config import listed
from ...core.errors import InputError
from ...core.hashing import derive_seed, stream
from ...driver.runs import OpenRun
from ...models.caller import Caller
from ...simulators.judges.cases import OUTCOME_KINDS, Verdict
from ..data.rows import AGENT, NATIVE, PLANNER, TWIN, Mode, Rollout, Row
from ..policy.chat import Chat
from ..settings import TrainConfig
from ..teachers.skills import SkillBook
from .authors import Author, ExpertAuthor, ModelAuthor, PolicyAuthor, open_teacher, play_episode
from .rounds import Rounds
from .splits import Split, choose_splits


class Group(NamedTuple):
    """The episodes of one task in one update. `number` counts the run's groups."""

    benchmark: str
    task: str
    number: int
    mode: Mode
    update: int


class ModeSchedule(Protocol):
    """Decides which groups are played natively, and which in the twin."""

    def mode(self, number: int, update: int) -> Mode:
        """Return the mode of a benchmark's `number`th group, counted from 0 over the whole run.

        It may depend on nothing else, so that a resumed run decides alike.
        """
        ...


class NativeShare(NamedTuple):
    """The schedule of `--native-share`: that share of the groups is native, evenly spaced."""

    share: float

    def mode(self, number: int, update: int) -> Mode:
        is_due = math.floor((number + 1) * self.share) > math.floor(number * self.share)
        return NATIVE if is_due else TWIN


@dataclass(frozen=True)
class TrainSetup:
    """A run's benchmarks, tasks and teachers.

    `pools` holds the training tasks of each benchmark that is trained on. A method may narrow them.
    """

    settings: TrainConfig
    agent: AgentConfig
    env_pairs: dict[str, EnvPair]
    splits: dict[str, dict[str, Split]]
    pools: dict[str, tuple[str, ...]]
    schedule: ModeSchedule
    skills: SkillBook
    teacher: ExpertAuthor | ModelAuthor
    planner: ExpertAuthor | ModelAuthor | None
    rounds: Rounds

    @property
    def trained(self) -> tuple[str, ...]:
        return tuple(self.pools)

    @property
    def callers(self) -> list[Caller]:
        authors = (self.teacher, self.planner)
        own = [each.caller for each in authors if isinstance(each, ModelAuthor)]
        return own + [caller for env_pair in self.env_pairs.values() for caller in env_pair.callers]

    @property
    def trained_pairs(self) -> list[EnvPair]:
        return [self.env_pairs[name] for name in self.trained]

    def with_policy(self, run: OpenRun, policy: PolicyAuthor) -> "TrainContext":
        return TrainContext(**vars(self), run=run, policy=policy)

    def say(self, line: str) -> None:
        """Print a line of progress, if the run shows any."""
        if self.settings.progress:
            print(line, file=sys.stderr, flush=True)

    def seed(self, *purpose: object) -> int:
        """Return a seed that depends only on the run's seed and on `purpose`."""
        return derive_seed(self.settings.seed, *purpose)

    def groups(self, update: int) -> list[Group]:
        """Return an update's groups, each with its task and mode.

        Benchmarks take turns, and each goes through its tasks in a new order every epoch. A group
        is all native or all twin, so that its advantages compare like with like.
        """
        size, groups = self.settings.tasks_per_update, []
        for number in range((update - 1) * size, update * size):
            own_number, turn = divmod(number, len(self.trained))
            name = self.trained[turn]
            pool = self.pools[name]
            epoch, place = divmod(own_number, len(pool))
            task = pool[_task_order(self.settings.seed, name, epoch, len(pool))[place]]
            groups.append(Group(name, task, number, self.schedule.mode(own_number, update), update))
        return groups

    def episode(self, group: Group, seed: int, authors: Mapping[str, Author]) -> Rollout:
        """Play one episode, as a job of `rounds`. `authors` write for the agent and the planner."""
        name, task, number, mode, _ = group
        played, rows = play_episode(
            self.env_pairs[name], task, mode, seed, self.agent, authors, self.rounds.cancel
        )
        episode = played.episode
        rewards = [step.reward for step in episode.steps]
        return Rollout(
            name, task, number, mode, seed, played, rows, rewards, episode.success, episode.failure
        )

    def verdict(self, rollout: Rollout) -> Verdict | None:
        """Have the judge rate an outcome. None with no such judge, or after a failure."""
        env_pair, kind = self.env_pairs[rollout.benchmark], self.settings.judge_kinds[0]
        if not env_pair.judges or kind not in OUTCOME_KINDS or rollout.failure:
            return None
        case = env_pair.case(rollout.played)
        return env_pair.judges[0].rate(kind, case, derive_seed(rollout.seed, kind))


@dataclass(frozen=True)
class TrainContext(TrainSetup):
    """A run that is under way. `policy` writes the agent's replies."""

    run: OpenRun
    policy: PolicyAuthor

    @property
    def chat(self) -> Chat:
        return self.policy.chat

    def play(
        self,
        groups: Sequence[Group],
        authors: Mapping[str, Author] | None = None,
        size: int | None = None,
        judged: bool = True,
    ) -> list[Rollout]:
        """Play `size` episodes of each group, with rewards on the run's scale.

        The policy writes for each role that `authors` leaves out. If `judged`, a judge has the last
        word, except on the native share of a run in a twin, which is there to tell the truth.
        """
        settings = self.settings
        cast = {AGENT: self.policy, PLANNER: self.planner or self.policy, **(authors or {})}

        def play(job: tuple[Group, int]) -> Rollout:
            group, member = job
            rollout = self.episode(group, self.seed("rollout", group.number, member), cast)
            is_judged = judged and (group.mode == TWIN or settings.simulator is None)
            if is_judged and (verdict := self.verdict(rollout)):
                rollout.failure, rollout.success = verdict.failure, bool(verdict.accepts)
                rollout.pay(verdict.share or 0.0)
            if settings.reward == "success":
                rollout.pay(float(rollout.success))
            rollout.rewards = [settings.reward_scale * each for each in rollout.rewards]
            return rollout

        members = range(size or settings.group_size)
        return self.rounds.run(play, [(group, member) for group in groups for member in members])

    def written_row(self, row: Row, text: str) -> Row:
        """Return a row with `text` as the reply to `row`'s prompt, for imitation."""
        prompt, response = self.chat.prompt(row.messages), self.chat.response(text)
        if len(prompt) + len(response) > self.policy.window:
            raise InputError(
                f"A prompt and its reply have {len(prompt) + len(response)} tokens, and the model "
                f"takes {self.policy.window}. Lower --history."
            )
        return dataclasses.replace(
            row, prompt=prompt, response=response, text=text, ended=True, log_probs=None
        )


def open_setup(
    settings: TrainConfig, schedule: ModeSchedule, resources: contextlib.ExitStack
) -> TrainSetup:
    """Open a run's benchmarks and teachers, and check that they fit. Nothing is written."""
    agent, env_pairs, splits = settings.agent_options, {}, {}
    for number, env in enumerate(settings.envs):
        own = settings.for_env(env)
        env_pair = open_env_pair(own, resources)
        if env_pair.name in env_pairs:
            raise InputError(f"{env_pair.name} is named twice.")
        if agent.agent == "tools" and not env_pair.native.benchmark.parts.briefing.tools:
            raise InputError(f"{env_pair.name} has no tools. Use --agent react.")
        env_pairs[env_pair.name] = env_pair
        splits[env_pair.name] = choose_splits(env_pair, own, number < len(listed(settings.env)))
    pools = {name: each["train"].tasks for name, each in splits.items() if "train" in each}
    skills = SkillBook({name: env_pairs[name].native.benchmark for name in pools}, settings.skills)
    skills.warn_of_unused(pools)
    cache = settings.twin_settings.open_cache()
    teacher = open_teacher(settings.teacher or "expert", "teacher", cache)
    planner = open_teacher(agent.planner, "planner", cache) if agent.planner else None
    rounds = Rounds(settings.concurrency)
    return TrainSetup(
        settings, agent, env_pairs, splits, pools, schedule, skills, teacher, planner, rounds
    )


@functools.lru_cache(64)
def _task_order(seed: int, benchmark: str, epoch: int, count: int) -> list[int]:
    return stream(seed, "training order", benchmark, epoch).sample(range(count), count)

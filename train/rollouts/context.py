"""What a method sees of a run: its benchmarks, its tasks, and the means to play them."""

import contextlib
import dataclasses
import functools
import math
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, NamedTuple

from ...agents.env_pair import EnvPair, open_env_pair
from ...core.config import listed
from ...core.errors import InputError
from ...core.hashing import derive_seed, stream
from ...core.runs import Run
from ...models.caller import Caller
from ...simulators.judges.cases import OUTCOME_KINDS, Verdict
from ..data.rows import AGENT, NATIVE, PLANNER, TWIN, Mode, Rollout, Row
from ..settings import TrainConfig
from ..teachers.skills import SkillBook
from .authors import Author, ModelAuthor, PolicyAuthor, as_reply, open_teacher
from .episodes import play_episode
from .rounds import Rounds
from .splits import choose_splits

if TYPE_CHECKING:
    from ..policy.chat import Chat


class Group(NamedTuple):
    """The episodes of one task in one update. `number` counts the run's groups."""

    benchmark: str
    task: str
    number: int
    mode: Mode
    update: int


class TrainContext:
    """`pools` holds each benchmark's training tasks, and a method may narrow them.

    `run` is there from `Method.begin` on, and so is `policy`, which writes the agent's replies.
    """

    run: Run
    policy: PolicyAuthor

    def __init__(self, settings: TrainConfig, resources: contextlib.ExitStack) -> None:
        self.settings = settings
        self.agent = settings.agent_options
        self.env_pairs: dict[str, EnvPair] = {}
        self.splits = {}
        for number, env in enumerate(settings.envs):
            own = settings.for_env(env)
            env_pair = open_env_pair(own, resources)
            if env_pair.name in self.env_pairs:
                raise InputError(f"{env_pair.name} is named twice.")
            if self.agent.agent == "tools" and not env_pair.native.benchmark.parts.briefing.tools:
                raise InputError(f"{env_pair.name} has no tools. Use --agent react.")
            self.env_pairs[env_pair.name] = env_pair
            self.splits[env_pair.name] = choose_splits(
                env_pair, own, number < len(listed(settings.env))
            )
        self.trained = tuple(name for name, splits in self.splits.items() if "train" in splits)
        self.pools = {name: self.splits[name]["train"].tasks for name in self.trained}
        benchmarks = {name: self.env_pairs[name].native.benchmark for name in self.trained}
        self.skills = SkillBook(benchmarks, settings.skills)
        self.skills.warn_of_unused(self.pools)
        cache = settings.twin_settings.open_cache()
        self.teacher = open_teacher(settings.teacher or "expert", "teacher", cache)
        self.planner = self.agent.planner and open_teacher(self.agent.planner, "planner", cache)
        self.rounds = Rounds(settings.concurrency)
        self._order = functools.lru_cache(64)(self._shuffled)

    @property
    def callers(self) -> list[Caller]:
        own = [
            each.caller for each in (self.teacher, self.planner) if isinstance(each, ModelAuthor)
        ]
        return [
            *own,
            *(caller for env_pair in self.env_pairs.values() for caller in env_pair.callers),
        ]

    @property
    def chat(self) -> "Chat":
        return self.policy.chat

    def seed(self, *purpose: object) -> int:
        return derive_seed(self.settings.seed, *purpose)

    def groups(self, update: int) -> list[Group]:
        """Benchmarks take turns, and each goes through its tasks in a new order every epoch.

        A group is all native or all twin, so that its advantages compare like with like.
        """
        settings, groups = self.settings, []
        share = settings.native_share if settings.simulator is not None else 1
        for number in range(
            (update - 1) * settings.tasks_per_update, update * settings.tasks_per_update
        ):
            own, turn = divmod(number, len(self.trained))
            name = self.trained[turn]
            epoch, place = divmod(own, len(self.pools[name]))
            mode = NATIVE if math.floor((own + 1) * share) > math.floor(own * share) else TWIN
            task = self.pools[name][self._order(name, epoch, len(self.pools[name]))[place]]
            groups.append(Group(name, task, number, mode, update))
        return groups

    def play(
        self,
        groups: Sequence[Group],
        authors: Mapping[str, Author] | None = None,
        size: int | None = None,
        judged: bool = True,
    ) -> list[Rollout]:
        """`size` episodes of each group, with rewards on the run's scale.

        The policy writes for each role that `authors` leaves out. If `judged`, a judge has the last
        word, except on the native share of a run in a twin, which is there to tell the truth.
        """
        settings = self.settings

        def play(job: tuple[Group, int]) -> Rollout:
            group, member = job
            rollout = self.episode(group, self.seed("rollout", group.number, member), authors)
            if judged and (group.mode == TWIN or settings.simulator is None):
                self.apply_judge(rollout)
            if settings.reward == "success":
                rollout.pay(float(rollout.success))
            rollout.rewards = [settings.reward_scale * each for each in rollout.rewards]
            return rollout

        members = range(size or settings.group_size)
        return self.rounds.run(play, [(group, member) for group in groups for member in members])

    def episode(self, group: Group, seed: int, authors: Mapping[str, Author] | None) -> Rollout:
        """For a job of `rounds`."""
        cast = dict(authors or {})
        if AGENT not in cast or PLANNER not in cast:
            cast = {AGENT: self.policy, PLANNER: self.planner or self.policy} | cast
        name, task, number, mode, _ = group
        played, rows = play_episode(
            self.env_pairs[name], task, mode, seed, self.agent, cast, self.rounds.cancel
        )
        episode = played.episode
        rewards = [step.reward for step in episode.steps]
        return Rollout(
            name, task, number, mode, seed, played, rows, rewards, episode.success, episode.failure
        )

    def verdict(self, rollout: Rollout) -> Verdict | None:
        """On its outcome. None with no such judge, or for an episode that a failure cut short."""
        env_pair, kind = self.env_pairs[rollout.benchmark], self.settings.judge_kinds[0]
        if not env_pair.judges or kind not in OUTCOME_KINDS or rollout.failure:
            return None
        return env_pair.judges[0].rate(
            kind, env_pair.case(rollout.played), derive_seed(rollout.seed, kind)
        )

    def apply_judge(self, rollout: Rollout) -> None:
        if verdict := self.verdict(rollout):
            rollout.failure, rollout.success = verdict.failure, bool(verdict.accepts)
            rollout.pay(verdict.share or 0.0)

    def as_reply(self, benchmark: str, action: str) -> str:
        return as_reply(self.agent.agent, action)

    def written_row(self, row: Row, text: str) -> Row:
        """`text` as the reply to `row`'s prompt, for imitation."""
        prompt, response = self.chat.prompt(row.messages), self.chat.response(text)
        if len(prompt) + len(response) > self.policy.window:
            raise InputError(
                f"A prompt and its reply have {len(prompt) + len(response)} tokens, and the model "
                f"takes {self.policy.window}. Lower --history."
            )
        return dataclasses.replace(
            row, prompt=prompt, response=response, text=text, ended=True, log_probs=None
        )

    def _shuffled(self, name: str, epoch: int, count: int) -> list[int]:
        return stream(self.settings.seed, "training order", name, epoch).sample(range(count), count)

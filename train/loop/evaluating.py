"""Scores the policy on held-out tasks, each time on the same tasks with the same seeds."""

import dataclasses
import math
from collections.abc import Iterable
from statistics import fmean

from ...core.errors import TRANSIENT_FAILURES, Stopped
from ...core.journal import Journal
from ...core.records import JsonObject
from ..data.rows import AGENT, NATIVE, PLANNER, TWIN, Mode
from ..methods.base import Method
from ..reporting.scores import EvaluatedEpisode, Evaluations, Point, validation_scores
from ..rollouts.context import Group, TrainContext


class Evaluator:
    """Evaluates the policy. It repeats no evaluation that `journal` holds."""

    def __init__(self, context: TrainContext, method: Method, journal: Journal) -> None:
        self._context = context
        self._method = method
        self._journal = journal
        self.records = list(self._journal)

    @property
    def scores(self) -> dict[int, float]:
        """Native validation success by update."""
        return validation_scores(self.records, self._context.trained)

    def validated(self, update: int) -> dict[str, float]:
        """That update's validation success in each mode."""
        evaluations, trained = Evaluations(self.records), self._context.trained
        means = {m: evaluations.mean(Point("validation", m, update), trained) for m in self._modes}
        return {mode: mean["value"] for mode, mean in means.items() if mean}

    def natively(self, update: int) -> JsonObject | None:
        """Return the estimate of that update's native validation success."""
        point = Point("validation", NATIVE, update)
        return Evaluations(self.records).mean(point, self._context.trained)

    def standing(self, update: int) -> tuple[float, float]:
        """Return native validation success, and then the mean reward, to rank two policies by."""
        rewards = [e["reward"] for e in self._validation(update) if e["reward"] is not None]
        return self.scores.get(update, 0.0), fmean(rewards) if rewards else -math.inf

    def validation_episodes(self, update: int) -> int:
        return len(self._validation(update))

    def _validation(self, update: int) -> list[EvaluatedEpisode]:
        heading = {"update": update, "split": "validation", "mode": NATIVE}
        return [
            e for each in self.records if heading.items() <= each.items() for e in each["episodes"]
        ]

    def validate(self, update: int, in_twin: bool = True) -> None:
        self._evaluate(update, "validation", self._modes if in_twin else [NATIVE])

    def test(self, update: int, in_twin: bool, arm: str | None = None) -> None:
        """`arm` tells apart two policies that have had the same number of updates."""
        self._evaluate(update, "test", self._modes if in_twin else [NATIVE], arm)

    @property
    def _modes(self) -> list[Mode]:
        return [NATIVE] if self._context.settings.simulator is None else [NATIVE, TWIN]

    def _evaluate(
        self, update: int, split: str, modes: Iterable[Mode], arm: str | None = None
    ) -> None:
        for mode in modes:
            for name, splits in self._context.splits.items():
                heading = {"update": update, "split": split, "mode": mode, "benchmark": name}
                earlier = [each for each in self.records if heading.items() <= each.items()]
                is_done = earlier and earlier[-1].get("arm") == arm
                if split in splits and not is_done:
                    groups = [Group(name, task, 0, mode, update) for task in splits[split].tasks]
                    episodes = self._play(groups, split == "test")
                    _refuse_outage(episodes, f"{name}'s {mode} {split}")
                    heading |= {"arm": arm} if arm else {}
                    self.records.append(heading | {"episodes": episodes})
                    self._journal.append(self.records[-1])

    def _play(self, groups: list[Group], keeps_actions: bool) -> list[EvaluatedEpisode]:
        context = self._context
        policy = dataclasses.replace(context.policy, temperature=context.settings.eval_temperature)
        authors = {AGENT: policy, PLANNER: context.planner or policy}

        def play(job: tuple[Group, int]) -> EvaluatedEpisode:
            group, number = job
            seed = context.seed("evaluation", group.benchmark, group.task, number)
            rollout = context.episode(group, seed, authors)
            record: EvaluatedEpisode = {
                "task": group.task,
                "rollout": number,
                "success": None if rollout.failure else rollout.success,
                "reward": None if rollout.failure else rollout.reward,
                "steps": len(rollout.rewards),
                "cut_off": sum(not row.ended for row in rollout.rows),
                "failure": rollout.failure,
                "measures": {} if rollout.failure else self._method.measure(context, rollout),
            }
            if verdict := context.verdict(rollout):
                record["judged"] = verdict.accepts
                if group.mode == TWIN:
                    record["success"], record["reward"] = verdict.accepts, verdict.share
                    record["failure"] = verdict.failure
            if wins_idly := context.env_pairs[group.benchmark].parts.actions.wins_idly:
                record["do_nothing"] = wins_idly(group.task)
            if keeps_actions:
                record["actions"] = rollout.played.episode.actions
            return record

        numbers = range(context.settings.eval_rollouts)
        return context.rounds.run(play, [(group, n) for group in groups for n in numbers])


def _refuse_outage(episodes: list[EvaluatedEpisode], what: str) -> None:
    """An evaluation is never repeated once it is recorded, so one lost to an outage is not."""
    lost = sum(each["failure"] in TRANSIENT_FAILURES for each in episodes)
    if lost > len(episodes) / 2:
        raise Stopped(
            f"{lost} of the {len(episodes)} episodes of {what} were lost to an outage. "
            "Check the servers."
        )

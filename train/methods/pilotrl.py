"""PilotRL (arXiv 2508.00344): GRPO on the AdaPlan agent, with rewards that change by stage."""

import functools
from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, Self

import pydantic
from pydantic import BeforeValidator, Field, PositiveFloat, PositiveInt

from ...agents.env_pair import EnvPair
from ...core.config import comma_list, listed
from ...core.errors import InputError, ModelFailure
from ...simulators.judges.cases import ADHERENCE, END_TO_END, PLAN_QUALITY, SCALES
from ..data.checkpoints import Checkpoints
from ..data.rows import AGENT, NATIVE, PLANNER, TWIN, Rollout
from ..rollouts.authors import ExpertAuthor
from ..rollouts.context import TrainContext, TrainSetup
from . import base
from .pilotrl_marks import Marks, is_well_formed, judge_marks, judged_kinds, rule_marks

FORMAT, OVERLONG = "format", "overlong"
_AS_LIST = BeforeValidator(lambda value: listed(comma_list(value)))

StageName = Literal["follow", "plan", "joint", "merged"]


class Stage(NamedTuple):
    """What one stage pays for and trains.

    Beside its `kinds` of reward, every stage pays for format and charges for length.

    `roles` are those whose rows it trains under `rows=own`.
    """

    kinds: tuple[str, ...]
    roles: tuple[str, ...]
    has_external_plans: bool = False


STAGES: dict[str, Stage] = {
    "follow": Stage((ADHERENCE, END_TO_END), (AGENT,), has_external_plans=True),
    "plan": Stage((PLAN_QUALITY, END_TO_END), (PLANNER,)),
    "joint": Stage((END_TO_END,), (AGENT, PLANNER)),
    "merged": Stage((ADHERENCE, PLAN_QUALITY, END_TO_END), (AGENT, PLANNER)),
}
_EPOCHS = {"follow": 1, "plan": 2, "joint": 1}


def share(kind: str, marks: Marks) -> float:
    """The mean mark, from 0 to 1. With nothing to rate, as when no plan was readable, it is 0."""
    _, low, high = SCALES[kind]
    return (fmean(map(fmean, marks)) - low) / (high - low) if marks else 0.0


def overlong(length: int, limit: int, buffer: int) -> float:
    """DAPO's ramp (arXiv 2503.14476): (limit - buffer - length) / buffer, from 0 to -1.

    DAPO cuts an episode off at the limit. Here it goes on, so the penalty stops growing instead.
    """
    return max(-1.0, min(0.0, (limit - buffer - length) / buffer))


def reward_parts(
    stage: Stage, is_well_formed: bool, marks: Mapping[str, Marks], penalty: float
) -> dict[str, float]:
    """The reward is their sum. The equal weights are our choice: the paper's are not published."""
    rated = {kind: share(kind, marks[kind]) for kind in stage.kinds}
    return {FORMAT: float(is_well_formed), **rated, OVERLONG: penalty}


def default_shares(names: Sequence[str]) -> list[int]:
    """The paper's epochs, in whatever order. With a stage dropped, the others are equal."""
    return [_EPOCHS[name] if set(names) == set(_EPOCHS) else 1 for name in names]


def schedule(
    names: Sequence[str], shares: Sequence[float], updates: int, past: Sequence[str] = ()
) -> list[str]:
    """The stage of each update. `past` has those that are done, perhaps under another `updates`.

    It never goes back to a stage or skips one, and it leaves an update for each that remains.
    """
    ends = [int(updates * total / sum(shares) + 0.5) for total in accumulate(shares)]
    ends = [min(end, updates - (len(names) - number)) for number, end in enumerate(ends, 1)]
    stages = list(past)
    for update in range(len(past) + 1, updates + 1):
        place = names.index(stages[-1]) if stages else 0
        if stages and update > ends[place]:
            place += 1
        stages.append(names[place])
    return stages


class PilotRl(base.Method):
    """R = format + the stage's own rewards + overlong. A row gets its episode's advantage."""

    class Options(base.Method.Options):
        statistics: Literal["turn", "episode"] = "episode"
        stages: Annotated[tuple[StageName, ...], _AS_LIST] = Field(
            ("follow", "plan", "joint"), min_length=1
        )
        shares: Annotated[tuple[PositiveFloat, ...], _AS_LIST] = ()
        rows: Literal["all", "own"] = "all"
        length_limit: PositiveInt = 14336
        length_buffer: PositiveInt = 3072

        def ignored(self) -> dict[str, str]:
            unread = {} if "plan" in self.stages else {"rows": "no plan stage"}
            return super().ignored() | unread

        @pydantic.model_validator(mode="after")
        def _refuse_conflicts(self) -> Self:
            if len(set(self.stages)) < len(self.stages):
                raise ValueError("stages names a stage twice. Name each once.")
            if self.shares and len(self.shares) != len(self.stages):
                raise ValueError(f"shares needs a number for each of {', '.join(self.stages)}.")
            if self.length_buffer > self.length_limit:
                raise ValueError("length_buffer is part of length_limit, so cannot be larger.")
            return self

    defaults: ClassVar[Mapping[str, Any]] = {
        "agent": "adaplan",
        "invalid_penalty": 0.0,
        "kl_weight": 0.0,
        "entropy_weight": 0.0,
    }
    tiny_defaults: ClassVar[Mapping[str, Any]] = {
        "updates": 20,
        "tasks_per_update": 8,  # two calls a turn
        "learning_rate": 5e-4,
        "warmup_share": 0.0,
    }
    reads = ("teacher",)

    def prepare(self, setup: TrainSetup) -> None:
        settings, names = self.settings, self.options.stages
        if setup.agent.agent != "adaplan":
            raise InputError("pilotrl trains the adaplan agent. Leave out --agent.")
        settings.refuse_given(("reward",), "has no use in pilotrl, whose stages set the reward")
        if setup.planner and {"plan", "merged"} & set(names):
            raise InputError(
                "With a separate --planner, the policy writes no plans to be rewarded for. "
                "Add --option stages=follow,joint."
            )
        if "follow" in names:
            setup.teacher.require_fit(setup.trained_pairs)
        else:
            settings.refuse_given(("teacher",), "has no use without the follow stage")
        self._judged = judged_kinds(settings.judge_kinds if settings.judge is not None else ())
        self._from_native = self._native_uses(setup) if settings.simulator is not None else []
        blind = [env_pair.name for env_pair in setup.trained_pairs if _is_blind(env_pair)]
        if blind and self._from_native:
            raise InputError(
                f"A blind twin of {blind[0]} makes up its own world, and "
                f"{' and '.join(self._from_native)} would come from the native one. Use an "
                "informed twin, or a --teacher model and a --judge with --judge-kind plan-quality."
            )

    def begin(self, context: TrainContext) -> None:
        """The updates that the checkpoint has had keep their stages, whatever `updates` is now."""
        done = Checkpoints(context.run.folder).latest()
        recorded = {each["update"]: each["stage"] for each in context.run.journal("metrics")}
        past = [recorded[update] for update in range(1, done + 1)]
        names = self.options.stages
        shares = self.options.shares or default_shares(names)
        self._schedule = schedule(names, shares, self.settings.updates, past)

    def describe(self) -> dict[str, Any]:
        sources = {kind: "judge" if kind in self._judged else "rule" for kind in self._kinds}
        return {"reward_sources": sources, "from_native": self._from_native}

    def stage(self, update: int) -> str:
        return self._schedule[update - 1]

    def collect(self, context: TrainContext, update: int) -> list[Rollout]:
        is_external = STAGES[self.stage(update)].has_external_plans
        authors = {PLANNER: context.teacher} if is_external else None
        return context.play(context.groups(update), authors, judged=False)

    def reward(self, context: TrainContext, rollouts: Sequence[Rollout], update: int) -> None:
        stage = STAGES[self.stage(update)]
        context.rounds.run(functools.partial(self._pay, context, stage), rollouts)
        if self.options.rows == "own":
            for each in rollouts:
                each.rows = [row for row in each.rows if row.role in stage.roles]

    def measure(self, context: TrainContext, rollout: Rollout) -> dict[str, float | None]:
        """Each reward by rule. A judge rates only the whole episode, as the rest cost a call for
        each turn."""
        if rollout.mode != NATIVE:
            return {}
        env_pair = context.env_pairs[rollout.benchmark]
        measures: dict[str, float | None] = {FORMAT: float(is_well_formed(env_pair, rollout.rows))}
        for kind in (ADHERENCE, PLAN_QUALITY, END_TO_END):
            measures[f"{kind} by rule"] = share(kind, rule_marks(env_pair, kind, rollout.played))
        if END_TO_END in self._judged:
            try:
                judged = share(END_TO_END, judge_marks(env_pair, self._judged[END_TO_END], rollout))
            except ModelFailure:
                judged = None
            measures[f"{END_TO_END} by judge"] = judged
        return measures

    @property
    def _kinds(self) -> list[str]:
        return sorted({kind for name in self.options.stages for kind in STAGES[name].kinds})

    def _native_uses(self, setup: TrainSetup) -> list[str]:
        """What a run in a twin would still learn from the native engine."""
        planners = [setup.planner, setup.teacher if "follow" in self.options.stages else None]
        uses = {
            "the expert's plans": any(isinstance(each, ExpertAuthor) for each in planners),
            "plan quality by rule": PLAN_QUALITY in self._kinds - self._judged.keys(),
        }
        return [name for name, is_used in uses.items() if is_used]

    def _pay(self, context: TrainContext, stage: Stage, rollout: Rollout) -> None:
        env_pair, options = context.env_pairs[rollout.benchmark], self.options
        if stage.has_external_plans and not _had_a_step(rollout):
            rollout.failure = "no_plan"
            return
        judged = dict(self._judged)
        if rollout.mode == NATIVE and self.settings.simulator is not None:
            judged.pop(END_TO_END, None)  # the native share is there to tell the truth
        try:
            marks = {
                kind: judge_marks(env_pair, judged[kind], rollout)
                if kind in judged
                else rule_marks(env_pair, kind, rollout.played)
                for kind in stage.kinds
            }
        except ModelFailure as failure:
            rollout.failure = failure.kind
            return
        length = sum(len(row.response) for row in rollout.rows)
        penalty = overlong(length, options.length_limit, options.length_buffer)
        parts = reward_parts(stage, is_well_formed(env_pair, rollout.rows), marks, penalty)
        rollout.pay(self.settings.reward_scale * sum(parts.values()))
        rollout.success = parts[END_TO_END] > 0
        rollout.parts = parts | {
            f"native/{kind}": share(kind, _native_marks(env_pair, kind, rollout))
            for kind in stage.kinds
            if self._has_native_score(env_pair, kind)
        }

    def _has_native_score(self, env_pair: EnvPair, kind: str) -> bool:
        """Whether the report sets the native rule's score, which is not paid, beside this one."""
        is_simulated = kind == END_TO_END and env_pair.twin is not None
        return (kind in self._judged or is_simulated) and not _is_blind(env_pair)


def _native_marks(env_pair: EnvPair, kind: str, rollout: Rollout) -> Marks:
    played = rollout.played
    if kind == END_TO_END and rollout.mode == TWIN:
        played = env_pair.replay(rollout.task, played.episode.actions)
    return rule_marks(env_pair, kind, played)


def _had_a_step(rollout: Rollout) -> bool:
    return any(len(turn.plan) > done for done, turn in enumerate(rollout.played.turns))


def _is_blind(env_pair: EnvPair) -> bool:
    return env_pair.twin is not None and not env_pair.twin.informed

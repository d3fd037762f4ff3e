"""What a method may change in the one training loop. By itself it is GRPO."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self

import pydantic
import torch
from pydantic import Field
from torch import Tensor

from ..data.advantages import anchor_clusters, discounted_returns, normalised, numbered
from ..data.batch import Batch, Tokens
from ..data.losses import clipped_policy, reference_kl
from ..data.rows import Rollout, Row
from ..rollouts.context import ModeSchedule, NativeShare, TrainContext, TrainSetup
from ..settings import TrainConfig
from ..teachers.context import Context


class Method:
    """The base of a training method, which by itself is GRPO. Subclass it to write your own.

    For each update, the loop calls `collect`, `reward`, `contexts` and `advantages`, and then
    `losses` for each part of each minibatch. Of the `context` that hooks are given,
    `groups(update)`, `play(groups)` and `seed(*purpose)` are public.

    A method keeps nothing between updates that decides a result, because a resumed run starts
    with a new one. `losses` may run in another process, so it reads only its arguments and
    settings.

    Attributes:
        Options: A pydantic model of what `--option` may set. Subclass it to add options.
        options: This run's instance of `Options`.
        settings: The settings of the run.
        weight_meaning: What `token_weights` returns, in words for the report.

    Example:
        >>> class Brief(Method):
        ...     def reward(self, context, rollouts, update):
        ...         for rollout in rollouts:
        ...             rollout.pay(rollout.reward - 0.01 * len(rollout.rewards))
        >>> result = train("Maze", model="tiny", method=Brief, updates=2, tasks=4)
    """

    class Options(pydantic.BaseModel):
        """The choices of advantage that every method offers."""

        model_config = pydantic.ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

        backbone: Literal["grpo", "gigpo"] = "grpo"
        statistics: Literal["turn", "episode"] = "turn"
        divide_by_std: bool = True
        gamma: float = Field(0.95, ge=0, le=1)
        step_weight: float = Field(1.0, ge=0)
        anchor_similarity: float = Field(1.0, gt=0, le=1)

        def ignored(self) -> dict[str, str]:
            """The options that this variant does not read, each with the choice that is why."""
            names = ("gamma", "step_weight", "anchor_similarity")
            return dict.fromkeys(names if self.backbone == "grpo" else (), "backbone=grpo")

        @pydantic.model_validator(mode="after")
        def _refuse_ignored(self) -> Self:
            # By value, so that the options of an earlier run can be given back whole.
            for name, choice in self.ignored().items():
                if getattr(self, name) != type(self).model_fields[name].default:
                    raise ValueError(f"{name} has no effect with {choice}. Leave it out.")
            return self

    defaults: ClassVar[Mapping[str, Any]] = {}  # for the trainer's settings
    tiny_defaults: ClassVar[Mapping[str, Any]] = {}  # over those, and a tiny model's own
    reads: ClassVar[tuple[str, ...]] = ()  # which of the settings `skills` and `teacher`
    weight_meaning = "advantage"  # what `token_weights` returns, for the report
    policy_weight = 1.0
    needs_reference = False  # even with no KL term
    teacher_is_initial = False  # or else it has the rollout weights

    def __init__(self, settings: TrainConfig, options: Any) -> None:
        self.settings = settings
        self.options = options

    def prepare(self, setup: TrainSetup) -> None:
        """Check the method against the run before it begins, and raise `InputError` if unfit."""

    def begin(self, context: TrainContext) -> None:
        """Get ready, once the run's folder is open and the policy is loaded, on each attempt."""

    def describe(self) -> dict[str, Any]:
        """Return what decides the result beside the options, such as a digest of a file."""
        return {}

    def _disclosing(self, taken: str) -> dict[str, Any]:
        """For `describe`: a run in a twin says what it took from the native engine."""
        return {} if self.settings.simulator is None else {"from_native": [taken]}

    def mode_schedule(self) -> ModeSchedule:
        """Return what decides whether each group is played natively or in the twin."""
        return NativeShare(1 if self.settings.simulator is None else self.settings.native_share)

    def stage(self, update: int) -> str | None:
        """Name the update's stage. The optimiser starts afresh whenever this changes."""
        return None

    def collect(self, context: TrainContext, update: int) -> list[Rollout]:
        """Choose and play the episodes of an update, which is counted from 1."""
        return context.play(context.groups(update))

    def reward(self, context: TrainContext, rollouts: Sequence[Rollout], update: int) -> None:
        """Change each rollout's `rewards` and `parts` in place, or give it a `failure`."""

    def contexts(self, context: TrainContext, batch: Batch) -> Sequence[Context | None]:
        """Return each row's text for the teacher. A row with None is not scored or routed."""
        return [None] * len(batch.rows)

    def advantages(self, batch: Batch) -> Tensor:
        """Return each token's advantage.

        It is GRPO's (arXiv 2402.03300), or GiGPO's A_episode + step_weight * A_step.
        """
        options = self.options
        if options.statistics == "episode":
            result = self._episode_advantages(batch)
        else:
            result = normalised(self.scores(batch), batch.groups, options.divide_by_std)
        if options.backbone == "gigpo":
            steps = normalised(self.returns(batch), self.clusters(batch), options.divide_by_std)
            result = result + options.step_weight * steps
        return result[:, None] * batch.tokens.mask

    def extra_rows(self, context: TrainContext, batch: Batch) -> list[tuple[Row, Rollout]]:
        """Return rows to train on that nobody sampled. `tokens.extra["supervised"]` marks them."""
        return []

    def losses(self, tokens: Tokens, student: Tensor, entropy: Tensor) -> dict[str, Tensor]:
        """Return named losses for each token, with their coefficients. The loop sums them.

        `student` is each token's current log-probability, and `entropy` the entropy there.
        """
        settings, losses = self.settings, {}
        if self.policy_weight:
            policy = clipped_policy(student, tokens.old, tokens.advantages, settings.clip)
            losses["policy"] = self.policy_weight * tokens.correction * policy
        if settings.kl_weight:
            kl = reference_kl(student, tokens.reference)
            losses["kl"] = settings.kl_weight * tokens.sampled * kl
        if "entropy_weight" in tokens.extra or settings.entropy_weight:
            weight = tokens.extra.get("entropy_weight", settings.entropy_weight)
            losses["entropy"] = -weight * tokens.sampled * entropy
        return losses

    def token_weights(self, tokens: Tokens, student: Tensor) -> Tensor:
        """Return what the report colours each token by."""
        return tokens.advantages

    def measure(self, context: TrainContext, rollout: Rollout) -> Mapping[str, float | None]:
        """Return further figures about an evaluation episode, from 0 to 1, or None if failed."""
        return {}

    def scores(self, batch: Batch) -> Tensor:
        """Each row's episode return. With statistics by turn, a badly formed row is penalised."""
        rewards = torch.tensor([each.reward for each in batch.rollouts], dtype=torch.float32)
        return rewards - self._penalties(batch) if self.options.statistics == "turn" else rewards

    def returns(self, batch: Batch) -> Tensor:
        """Each row's discounted return, less the penalty if that row is badly formed."""
        gamma = self.options.gamma
        returns = {each: discounted_returns(each.rewards, gamma) for each in set(batch.rollouts)}
        own = [returns[rollout][row.turn] for row, rollout in batch.turns()]
        return torch.tensor(own) - self._penalties(batch)

    def clusters(self, batch: Batch) -> list[Hashable]:
        groups = [(rollout.group, row.role) for row, rollout in batch.turns()]
        anchors = [rollout.anchor(row) for row, rollout in batch.turns()]
        return anchor_clusters(groups, anchors, self.options.anchor_similarity)

    def _penalties(self, batch: Batch) -> Tensor:
        invalid = [not rollout.is_well_formed(row) for row, rollout in batch.turns()]
        return self.settings.invalid_penalty * torch.tensor(invalid)

    def _episode_advantages(self, batch: Batch) -> Tensor:
        """Each episode counts once, however many rows it has, and rows carry no penalty."""
        rollouts = list(dict.fromkeys(batch.rollouts))
        scores = torch.tensor([each.reward for each in rollouts])
        own = normalised(scores, [each.group for each in rollouts], self.options.divide_by_std)
        return own[numbered(batch.rollouts)]

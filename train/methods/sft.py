"""Supervised fine-tuning on a teacher's successful episodes."""

from collections.abc import Mapping
from typing import Any, ClassVar

import pydantic
from torch import Tensor

from ..data.batch import Batch, Tokens
from ..data.rows import AGENT, PLANNER, Rollout
from ..rollouts.authors import ExpertAuthor
from ..rollouts.context import TrainContext, TrainSetup
from .base import Method


class Sft(Method):
    """-mean(student), on the teacher's replies to the student's own prompts."""

    class Options(pydantic.BaseModel):  # type: ignore[override]
        model_config = Method.Options.model_config

    defaults: ClassVar[Mapping[str, Any]] = {
        "group_size": 1,
        "tasks_per_update": 32,
        "learning_rate": 2e-5,
        "schedule": "cosine",
        "warmup_share": 0.03,
        "weight_decay": 0.0,
        "kl_weight": 0.0,
        "entropy_weight": 0.0,
    }
    tiny_defaults: ClassVar[Mapping[str, Any]] = {
        "tasks_per_update": 64,
        "group_size": 1,
        "temperature": 1.0,
        "minibatch_rows": 256,
        "learning_rate": 1e-3,
        "warmup_share": 0.03,
    }
    reads = ("teacher",)
    weight_meaning = "log-probability of the teacher's token"
    policy_weight = 0.0

    def prepare(self, setup: TrainSetup) -> None:
        setup.teacher.require_fit(setup.trained_pairs)
        self._has_expert = isinstance(setup.teacher, ExpertAuthor)

    def describe(self) -> dict[str, Any]:
        return self._disclosing("the expert's actions") if self._has_expert else {}

    def collect(self, context: TrainContext, update: int) -> list[Rollout]:
        authors = {AGENT: context.teacher, PLANNER: context.teacher}
        rollouts = context.play(context.groups(update), authors)
        for each in rollouts:
            kept = [row for row in each.rows if each.success and each.is_well_formed(row)]
            each.rows = [context.written_row(row, row.text) for row in kept]
        return rollouts

    def advantages(self, batch: Batch) -> Tensor:
        return batch.tokens.advantages

    def losses(self, tokens: Tokens, student: Tensor, entropy: Tensor) -> dict[str, Tensor]:
        return super().losses(tokens, student, entropy) | {"imitation": -student}

    def token_weights(self, tokens: Tokens, student: Tensor) -> Tensor:
        return student

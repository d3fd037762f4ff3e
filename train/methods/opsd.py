"""OPSD, on-policy self-distillation (arXiv 2601.18734): a teacher, and no reward."""

from typing import Any, Literal

import pydantic
from pydantic import Field
from torch import Tensor

from ..data.batch import Tokens
from ..data.losses import gap_distillation
from .base import Method
from .distilling import K3Distilling
from .sdar import sdar_gate

_SDAR_WEIGHT = 0.01


class Opsd(K3Distilling):
    """K3 alone. With `form=sdar` it is SDAR without the policy loss, as in SDAR's tables.

    The paper's teacher reads a worked solution, and is matched over the whole vocabulary by
    Jensen-Shannon divergence. This one reads skills, and is matched on the sampled tokens.
    """

    class Options(K3Distilling.Options):
        form: Literal["k3", "sdar"] = "k3"
        weight: float = Field(1.0, ge=0)
        beta: float = Field(5.0, ge=0)

        @pydantic.model_validator(mode="before")
        @classmethod
        def _weight_of_form(cls, given: Any) -> Any:
            return {"weight": _SDAR_WEIGHT, **given} if given.get("form") == "sdar" else given

        def ignored(self) -> dict[str, str]:
            ignored = dict.fromkeys(Method.Options.model_fields, "opsd, which uses no reward")
            return ignored | ({"beta": "form=k3"} if self.form == "k3" else {})

    policy_weight = 0.0

    @property
    def weight_meaning(self) -> str:  # type: ignore[override]
        return K3Distilling.weight_meaning if self.options.form == "k3" else "distillation weight"

    def distillation(self, tokens: Tokens, student: Tensor) -> Tensor:
        if self.options.form == "k3":
            return super().distillation(tokens, student)
        return gap_distillation(student, tokens.teacher, self.token_weights(tokens, student))

    def token_weights(self, tokens: Tokens, student: Tensor) -> Tensor:
        if self.options.form == "k3":
            return super().token_weights(tokens, student)
        return sdar_gate(tokens, student, self.options.beta)

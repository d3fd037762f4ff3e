"""The settings of `fit`, validated once. docs/how-to/fit-a-twin.md explains each."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveInt

from ....agents.settings import SpreadConfig
from ....core.errors import InputError
from ....models.config import as_config
from ....models.protocol import Model
from ....simulators.fitted.views import ViewName
from ...policy.source import TINY

BANK, PRETRAINED, EXPORT = "bank", "pretrained", "export"
MOST_TRANSITIONS = 5_000_000

_TRAINING = ("steps", "batch_rows", "learning_rate", "precision", "checkpoint_every")
_ONLY_FOR = {
    **dict.fromkeys((*_TRAINING, "micro_batch_tokens", "repair_steps"), (TINY, PRETRAINED)),
    **dict.fromkeys(("tiny_width", "tiny_layers"), (TINY,)),
    **dict.fromkeys(("lora_rank", "gradient_checkpointing"), (PRETRAINED,)),
    **dict.fromkeys(("rounds", "check_tasks", "exploit_budget"), (TINY, PRETRAINED, BANK)),
    "shown": (BANK,),
}
_KINDS = {
    TINY: "a tiny model",
    PRETRAINED: "a pretrained model that is fine-tuned",
    BANK: "a bank of examples",
    EXPORT: "--export without --model",
}
_NO_USE = (
    "agent history admissible candidates replan_every planner plan tool_format simulator examples "
    "mode noise judge tasks"
).split()
_TRANSITIONS = {TINY: 100_000, PRETRAINED: 30_000, BANK: 5000, EXPORT: 5000}


class FitConfig(SpreadConfig):
    log: Path | None = None
    columns: dict[str, str] = Field(default_factory=dict)
    mix: dict[str, Any] = Field(default_factory=dict)
    transitions: Annotated[int, Field(ge=1, le=MOST_TRANSITIONS)] | None = None
    balance: Annotated[float, Field(ge=0, le=1)] = 0.5
    view: ViewName | None = None
    export: Path | None = None

    bank: bool = False
    shown: Annotated[int, Field(ge=1, le=100)] = 8

    steps: PositiveInt | None = None
    batch_rows: PositiveInt = 32
    learning_rate: Annotated[float, Field(gt=0, allow_inf_nan=False)] | None = None
    lora_rank: NonNegativeInt = 0
    tiny_width: Annotated[int, Field(ge=32, le=1024, multiple_of=32)] = 96
    tiny_layers: Annotated[int, Field(ge=1, le=24)] = 3
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    gradient_checkpointing: Literal["auto", "on", "off"] = "auto"
    micro_batch_tokens: PositiveInt | None = None
    checkpoint_every: PositiveInt = 500

    validation_split: str | None = None
    check_tasks: NonNegativeInt | None = None
    threshold: Annotated[float, Field(gt=0, lt=1)] = 0.1
    exploit_budget: NonNegativeInt | None = None
    rounds: Annotated[int, Field(ge=0, le=20)] = 0
    repair_tasks: NonNegativeInt = 200
    repair_steps: PositiveInt | None = None
    repair_with: Literal["faults", "ordinary"] = "faults"

    @property
    def kind(self) -> str:
        if self.model is None:
            return EXPORT
        config = as_config(self.model)
        if isinstance(config.model, Model) or config.name.startswith(("openai/", "vllm/")):
            return BANK
        return BANK if self.bank else TINY if os.fspath(config.model) == TINY else PRETRAINED

    @property
    def wanted_transitions(self) -> int:
        return self.transitions or _TRANSITIONS[self.kind]

    @property
    def tasks_per_check(self) -> int:
        """A bank's check is paid for, so it runs only when asked for."""
        is_free = self.kind in (TINY, PRETRAINED) or self.rounds
        by_default = 100 if is_free and self.env is not None else 0
        return by_default if self.check_tasks is None else self.check_tasks

    def steps_of(self, number: int) -> int:
        first = self.steps or (3000 if self.kind == TINY else 1000)
        return (self.repair_steps or max(1, first // 4)) if number else first

    def refuse_conflicts(self) -> None:
        self.refuse_given(tuple(_NO_USE), "has no use in fit")
        if isinstance(self.env, list | tuple) or isinstance(self.model, list | tuple):
            raise InputError("A fit takes one environment and one model.")
        if self.env is None and not self.log:
            raise InputError("Name an environment to fit, such as Maze, or give --log FILE.")
        if self.model is None and not self.export:
            raise InputError("Give --model (tiny, hf/ORG/NAME or openai/NAME), or --export FILE.")
        if self.bank and self.model in (None, TINY):
            raise InputError("--bank needs a pretrained --model to read its examples.")
        for name, kinds in _ONLY_FOR.items():
            if self.kind not in kinds:
                self.refuse_given((name,), f"has no use with {_KINDS[self.kind]}")
        if self.kind in (TINY, PRETRAINED) and not isinstance(self.model, str | os.PathLike):
            raise InputError("A model that is trained takes no --model-... flags.")
        if self.reply_format not in ("text", "json"):
            raise InputError("A fitted twin's reply format is text or json.")
        if self.log:
            self.refuse_given(("transitions", "mix", "simulate_admissible"), "cannot go with --log")
        else:
            self.refuse_given(("columns",), "needs --log")
        if self.env is None:
            named = ("rounds", "check_tasks", "data", "split", "validation_split")
            self.refuse_given(named, "needs an environment")
        if self.rounds and not self.tasks_per_check:
            raise InputError("--rounds repairs what a check finds, so --check-tasks cannot be 0.")
        if not self.rounds:
            self.refuse_given(("repair_tasks", "repair_steps", "repair_with"), "needs --rounds")

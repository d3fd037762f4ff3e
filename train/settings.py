"""The settings of a training run. docs/how-to/train.md explains each."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field, NonNegativeInt, PositiveInt

from ..agents.options import WITH_A_MODEL, AgentConfig, listed
from ..agents.settings import comma_list
from ..agents.several import SeveralBenchmarks
from ..core.errors import InputError
from .policy.source import TINY

Share = Annotated[float, Field(ge=0, le=1)]
Weight = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class TrainConfig(SeveralBenchmarks):
    """The defaults are those that the self-distillation papers share, for rewards from 0 to 1."""

    method: Any = "grpo"
    options: dict[str, Any] = Field(default_factory=dict)
    preset: str | None = None
    agent: Any = "react"
    held_out: Any = None
    skills: Path | None = None
    teacher: Any = None
    teacher_tokens: PositiveInt = 2048

    updates: NonNegativeInt = 150
    tasks_per_update: PositiveInt = 16
    group_size: PositiveInt = 8
    train_split: str | None = None
    train_tasks: PositiveInt | None = None
    temperature: Positive = 1.0
    reply_tokens: PositiveInt = 512
    template_options: dict[str, Any] = Field(default_factory=dict)
    native_share: Share = 0.0
    replay_wins: NonNegativeInt = 16

    reward: Literal["score", "success"] = "score"
    reward_scale: Positive = 1.0
    invalid_penalty: Weight = 0.01
    shuffle_rewards: bool = False

    learning_rate: Weight = 1e-6
    schedule: Literal["constant", "cosine"] = "constant"
    warmup_share: Share = 0.0
    weight_decay: Weight = 0.01
    max_gradient_norm: Positive = 1.0
    minibatch_rows: PositiveInt = 256
    clip: Positive = 0.2
    kl_weight: Weight = 0.01
    entropy_weight: Weight = 0.001
    lora_rank: NonNegativeInt = 0
    lora_alpha: Positive | None = None

    validation_split: str | None = None
    validation_tasks: NonNegativeInt | None = None
    validate_every: PositiveInt = 10
    eval_rollouts: PositiveInt = 1
    eval_temperature: Weight = 0.4
    select: Literal["last", "best"] = "last"

    warm_start: NonNegativeInt = 500
    warm_start_noise: Share = 0.6
    tiny_width: Annotated[int, Field(ge=32, le=1024, multiple_of=32)] = 64
    tiny_layers: Annotated[int, Field(ge=1, le=24)] = 2

    sampler: Any = None
    importance_cap: Annotated[float, Field(ge=1, allow_inf_nan=False)] = 2.0
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    gradient_checkpointing: Literal["auto", "on", "off"] = "auto"
    sharding: Literal["auto", "ddp", "fsdp"] = "auto"
    micro_batch_tokens: PositiveInt | None = None
    concurrency: Annotated[int, Field(ge=1, le=4096)] = 128

    checkpoint_every: PositiveInt = 10
    keep_checkpoints: PositiveInt = 2
    saved_episodes: NonNegativeInt = 2
    track: Annotated[tuple[str, ...], BeforeValidator(comma_list)] = ()

    @property
    def envs(self) -> list[Any]:
        return [*listed(self.env), *listed(self.held_out)]

    @property
    def agent_options(self) -> AgentConfig:
        agents = self.each_agent()
        if len(agents) != 1 or agents[0].agent not in WITH_A_MODEL:
            raise InputError(f"Training takes one --agent, of {', '.join(WITH_A_MODEL)}.")
        return agents[0]

    def refuse_conflicts(self) -> None:
        if not listed(self.env):
            raise InputError("Name a benchmark to train on, such as ALFWorld.")
        if not isinstance(self.model, str | Path):
            raise InputError(f"Name one model to train: --model {TINY}, hf/ORG/NAME or a folder.")
        super().refuse_conflicts()
        agent = self.agent_options
        if agent.plan is not None or agent.tool_format != "text":
            raise InputError("Training takes no fixed plan, and reads tool calls only as text.")
        if self.simulator is None:
            self.refuse_given(("native_share", "replay_wins"), "needs --simulator")
        elif agent.admissible and not self.simulate_admissible:
            raise InputError(
                "A twin lists no actions, so the agent would be trained without them and tested "
                "with them. Add --simulate-admissible, or --agent react,admissible=false."
            )
        if self.model != TINY:
            self.refuse_given(TINY_ONLY, f"needs --model {TINY}. Warm up others with --method sft")
        if not self.lora_rank:
            self.refuse_given(("lora_alpha",), "needs --lora-rank")
        if self.sampler is None:
            self.refuse_given(("importance_cap",), "needs --sampler")
        if self.select == "best" and self.validation_tasks == 0:
            raise InputError("--select best needs validation tasks. Add --select last.")


TINY_ONLY = ("warm_start", "warm_start_noise", "tiny_width", "tiny_layers")

# What may differ when a run resumes.
CHANGEABLE = (
    "updates concurrency micro_batch_tokens gradient_checkpointing checkpoint_every "
    "keep_checkpoints saved_episodes track call_budget token_budget sharding"
).split()

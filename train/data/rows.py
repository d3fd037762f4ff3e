"""What training keeps of an episode. A row is one model call, with its token ids."""

from dataclasses import dataclass, field
from typing import Literal

from ...agents.playing import Played
from ...core.records import Start, Step
from ...models.protocol import Message

AGENT, PLANNER = "agent", "planner"
NATIVE, TWIN = "native", "twin"

Mode = Literal["native", "twin"]


@dataclass(frozen=True, slots=True)
class Row:
    """One model call in an episode.

    Attributes:
        role: `agent` or `planner`.
        turn: How many steps came before it.
        messages: The prompt, as messages.
        prompt: The prompt's token ids.
        response: The reply's token ids.
        text: The reply.
        ended: False for a reply that hit its limit.
        log_probs: The sampler's, or None if someone other than the policy wrote the reply.

    Example:
        >>> Row("agent", 0, (), (5, 9), (4, 2), "Action: look").ended
        True
    """

    role: str
    turn: int
    messages: tuple[Message, ...]
    prompt: tuple[int, ...]
    response: tuple[int, ...]
    text: str
    ended: bool = True
    log_probs: tuple[float, ...] | None = None


@dataclass(eq=False)
class Rollout:
    """One episode of training.

    Attributes:
        benchmark: The benchmark's name.
        task: The task's id.
        group: The number of its group, whose episodes played one task in one mode.
        mode: `native` or `twin`.
        seed: The seed of its reset and of its samples.
        played: The episode's steps, and the agent's turns.
        rows: Its model calls.
        rewards: One reward for each step. `reward` is their sum.
        success: The environment's word, or its judge's.
        failure: Why it has no result, if it has none. It then leaves its group and the loss.
        parts: The components of a composite reward, by name, for the report.

    Example:
        >>> class WinsOnly(Method):
        ...     def reward(self, context, rollouts, update):
        ...         for rollout in rollouts:
        ...             rollout.pay(float(rollout.success))
    """

    benchmark: str
    task: str
    group: int
    mode: Mode
    seed: int
    played: Played
    rows: list[Row]
    rewards: list[float]
    success: bool
    failure: str | None = None
    parts: dict[str, float] = field(default_factory=dict)

    @property
    def reward(self) -> float:
        return sum(self.rewards)

    def pay(self, reward: float) -> None:
        """Replace the rewards with one, at the last step."""
        self.rewards = [*[0.0] * (len(self.rewards) - 1), reward]

    def shown_before(self, row: Row) -> tuple[Start, list[Step]]:
        """All that the agent had been shown when it wrote `row`."""
        episode = self.played.episode
        return episode.start, [step.as_shown() for step in episode.steps[: row.turn]]

    def anchor(self, row: Row) -> str:
        """The observation before `row`'s action."""
        episode = self.played.episode
        return (episode.steps[row.turn - 1] if row.turn else episode.start).observation

    def is_well_formed(self, row: Row) -> bool:
        return row.ended and self.played.turns[row.turn].well_formed

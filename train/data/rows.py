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
    """`turn` counts the steps before it. `ended` is false for a reply that hit its limit.

    `log_probs` are the sampler's. They are None if someone other than the policy wrote the reply.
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
    """One episode. Those with the same `group` played the same task in the same mode.

    `rewards` has one entry for each step. `success` is the environment's word, or its judge's.
    With a `failure`, the episode has no result, and leaves its group and the loss.
    `parts` names the components of a composite reward, for the report.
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

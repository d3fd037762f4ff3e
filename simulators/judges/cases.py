"""What a judge is shown, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ...core.errors import InputError, unknown
from ...core.records import Step
from ...envs.native import NativeEnv
from ...envs.rollout import rollout

SUCCESS, END_TO_END, ADHERENCE, PLAN_QUALITY = "success", "e2e", "adherence", "plan-quality"
OUTCOME_KINDS = (SUCCESS, END_TO_END)
ABSTAINED = "abstained"
EFFICIENT = 1.5  # a win within this many times the reference's length earns the top score


class Scale(NamedTuple):
    """What a kind of judge scores, and the range of each score."""

    criteria: tuple[str, ...]
    low: int
    high: int


SCALES = {
    SUCCESS: Scale(("verdict",), 0, 1),
    END_TO_END: Scale(("score",), 0, 2),
    ADHERENCE: Scale(("score",), 0, 2),
    PLAN_QUALITY: Scale(("correctness", "executability", "standardisation"), 1, 5),
}


def judge_kind(given: object) -> str:
    """Return the kind of judge that a user's spelling names."""
    kind = str(given).strip().lower().replace("_", "-")
    if kind not in SCALES:
        raise unknown("kind of judge", given, SCALES)
    return kind


class Exchange(NamedTuple):
    """One step, as a judge is shown it."""

    action: str
    observation: str
    thought: str = ""


@dataclass(frozen=True)
class Case:
    """An episode or a plan, as a judge is shown it. It holds no reward and no hidden state.

    Adherence is judged of the last action in `history`. `reference` is a winning episode, which a
    judge sees only if it was set up to.
    """

    task: str
    rules: str
    opening: str
    history: tuple[Exchange, ...] = ()
    plan: tuple[str, ...] = ()
    reference: tuple[Exchange, ...] = ()


class Verdict(NamedTuple):
    """A judge's answer.

    `scores` has one for each criterion, or is None with the reason in `failure`.
    """

    kind: str
    scores: tuple[int, ...] | None
    reply: str = ""
    prompt: str | None = None
    failure: str | None = None

    @property
    def share(self) -> float | None:
        """The score from 0 to 1."""
        _, low, high = SCALES[self.kind]
        return self.scores and (sum(self.scores) / len(self.scores) - low) / (high - low)  # type: ignore[return-value]

    @property
    def accepts(self) -> bool | None:
        return None if self.scores is None else self.scores[0] > 0


def exchanges(steps: Sequence[Step], thoughts: Sequence[str] = ()) -> tuple[Exchange, ...]:
    """Return the steps as a judge is shown them. Those past the last thought have none."""
    padded = [*thoughts, *[""] * len(steps)]
    return tuple(
        Exchange(step.action, step.observation.strip(), thought)
        for step, thought in zip(steps, padded, strict=False)
    )


def reference_for(native: NativeEnv, task: str) -> tuple[Exchange, ...]:
    """The expert's episode under the benchmark's own step limit, or nothing if it does not win."""
    if not native.benchmark.parts.actions.expert_action:
        raise InputError(f"{native.benchmark.name} has no expert to give a judge its reference.")
    env = native.fresh(max(native.max_steps, native.benchmark.max_steps))
    episode = rollout(env, lambda *_: env.expert_action(), task)
    return exchanges(episode.steps) if episode.success else ()

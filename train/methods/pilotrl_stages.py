"""PilotRL's stages: what each pays and trains, and which updates it gets."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from statistics import fmean
from typing import Literal, NamedTuple

from ...simulators.judges.cases import ADHERENCE, END_TO_END, PLAN_QUALITY, SCALES
from ..data.rows import AGENT, PLANNER

FORMAT, OVERLONG = "format", "overlong"

StageName = Literal["follow", "plan", "joint", "merged"]
# On a judge's scale: for each action, plan or episode that was rated, a score for each criterion.
Marks = Sequence[Sequence[float]]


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

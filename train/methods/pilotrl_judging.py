"""PilotRL's rewards from a judge."""

from ...agents.env_pair import EnvPair, cases_in
from ...core.errors import ModelFailure
from ...core.hashing import derive_seed
from ...simulators.judges.cases import (
    ABSTAINED,
    ADHERENCE,
    END_TO_END,
    PLAN_QUALITY,
    SUCCESS,
    Case,
)
from ..rows import Rollout
from .pilotrl_rules import WORST_PLAN, end_to_end, written_plans
from .pilotrl_stages import Marks


def judged_kinds(given: tuple[str, ...]) -> dict[str, str]:
    """For each reward that a run's kinds of judge can give, the kind that gives it."""
    kinds = {kind: kind for kind in (ADHERENCE, PLAN_QUALITY, END_TO_END) if kind in given}
    return ({END_TO_END: SUCCESS} if SUCCESS in given else {}) | kinds


def judge_marks(env_pair: EnvPair, kind: str, rollout: Rollout) -> Marks:
    """Raises `ModelFailure` at the first verdict that is missing: a mean without it would favour
    whatever makes a judge abstain. After a `success` verdict, the rule decides between 1 and 2."""
    played = rollout.played

    def rate(case: Case, *step: int) -> tuple[int, ...]:
        verdict = env_pair.judges[0].rate(kind, case, derive_seed(rollout.seed, kind, *step))
        if verdict.scores is None:
            raise ModelFailure(verdict.failure or ABSTAINED, verdict.reply)
        return verdict.scores

    whole = env_pair.case(played)
    if kind == SUCCESS:
        return [[end_to_end(env_pair, played, bool(rate(whole)[0]))]]
    if kind == END_TO_END:
        return [rate(whole)]
    cases = {step: case for step, case in cases_in(kind, whole, played) if step}
    if kind == ADHERENCE:
        return [rate(case, step) for step, case in cases.items()]
    return [
        rate(cases[done + 1], done + 1) if steps else WORST_PLAN
        for done, steps in written_plans(played).items()
    ]

"""PilotRL's rewards, from a judge or by rule. The rules are our own; the paper has none.

Adherence and the end-to-end score read only what the episode showed, so in a twin they take the
simulator's word. Plan quality plays the plan on the native engine, wherever the episode was played.
"""

import difflib
import functools
import re
from collections.abc import Sequence
from typing import Any

from ...agents.env_pair import EnvPair, cases_in
from ...agents.plans import chosen_draft
from ...agents.playing import Played
from ...agents.replies import parse_reply
from ...core.errors import ModelFailure
from ...core.hashing import derive_seed
from ...core.records import Step
from ...envs.contract import Outcome
from ...envs.parts import Benchmark
from ...simulators.judges.cases import (
    ABSTAINED,
    ADHERENCE,
    EFFICIENT,
    END_TO_END,
    PLAN_QUALITY,
    SUCCESS,
    Case,
)
from ..data.rows import PLANNER, Rollout, Row

# On a judge's scale: for each action, plan or episode that was rated, a score for each criterion.
Marks = Sequence[Sequence[float]]

WORST_PLAN = (1, 1, 1)
PARTIAL = 0.5  # difflib's ratio over words


def is_well_formed(env_pair: EnvPair, rows: Sequence[Row]) -> bool:
    """Whether all the policy's own replies ended and can be read. Another's plan does not count."""
    whole_turn = env_pair.native.benchmark.parts.briefing.tools is not None

    def is_readable(row: Row) -> bool:
        if row.role == PLANNER:
            return chosen_draft(row.text) is not None
        return parse_reply(row.text, whole_turn).well_formed

    return all(row.ended and is_readable(row) for row in rows if row.response)


def rule_marks(env_pair: EnvPair, kind: str, played: Played) -> Marks:
    """Mark an episode by rule, for one kind of reward."""
    if kind == END_TO_END:
        return [[end_to_end(env_pair, played, played.episode.success)]]
    return _adherence(env_pair, played) if kind == ADHERENCE else _plan_quality(env_pair, played)


def end_to_end(env_pair: EnvPair, played: Played, is_won: bool) -> int:
    """2 for a win within 1.5 times the expert's length, or with no expert's; 1 for a slower one."""
    if not is_won:
        return 0
    reference = _reference(env_pair, played.episode.start.task)
    return 2 if not reference or len(played.episode.steps) <= EFFICIENT * len(reference) else 1


def written_plans(played: Played) -> dict[int, tuple[str, ...]]:
    """By the number of actions before each planning call, the steps that it left to do.

    An unreadable reply has none, so it earns nothing from the old plan that it leaves standing.
    """
    return {
        done: turn.plan[done:] if chosen_draft(turn.planning.reply) else ()
        for done, turn in enumerate(played.turns)
        if turn.planning
    }


def _adherence(env_pair: EnvPair, played: Played) -> Marks:
    """For each action that had a step: 2 if it is that step, or a command within it that was
    accepted; 1 if it is within the step or shares half of the words."""
    episode, marks = played.episode, []
    for done, (turn, step) in enumerate(zip(played.turns, episode.steps, strict=True)):
        if len(turn.plan) <= done:
            continue
        planned, action = _words(turn.plan[done]), _words(step.action)
        if not action.strip():
            marks.append([0])
        elif action in planned:
            previous = (episode.steps[done - 1] if done else episode.start).observation
            is_whole = action == planned or not _seems_refused(env_pair, step, previous)
            marks.append([2 if is_whole else 1])
        else:
            likeness = difflib.SequenceMatcher(None, planned.split(), action.split()).ratio()
            marks.append([int(likeness >= PARTIAL)])
    return marks


def _seems_refused(env_pair: EnvPair, step: Step, previous: str) -> bool:
    """A twin gives no reason for a refusal, so its reply is read."""
    if step.reason:
        return True
    facts = env_pair.native.benchmark.parts.reader.facts
    return facts is not None and facts(step.observation, step.action, previous).accepted is False


def _plan_quality(env_pair: EnvPair, played: Played) -> Marks:
    episode, plans, marks = played.episode, written_plans(played), []
    benchmark, task = env_pair.native.benchmark, episode.start.task
    now, known = benchmark.start(task), _reference(env_pair, task)
    for done, action in enumerate(episode.actions):
        if done in plans:
            steps = plans[done][: env_pair.native.max_steps - done]
            marks.append(_try_plan(benchmark, now, steps, known) if steps else WORST_PLAN)
        now = benchmark.step(now.state, action)
        if now.terminated or now.truncated:
            break  # a twin may have played on, but native has no state to try those plans from
    return marks


def _try_plan(
    benchmark: Benchmark, start: Outcome, steps: Sequence[str], known: Sequence[str]
) -> list[float]:
    """Each criterion is 1 + 4 times a share, over the steps up to the episode's end.

    Correctness: of the expert's way to the goal, how much the plan covers. Executability: the steps
    that are accepted. Standardisation: those that are one command and nothing else.
    """
    verbs = {_verb(action) for action in (*known, *start.admissible)}
    now, accepted, standard = start, [], []
    for step in steps:
        command = _command_in(step, now.admissible)
        now = benchmark.step(now.state, command)
        accepted.append(not now.reason)
        is_command = accepted[-1] or _verb(command) in verbs
        standard.append(is_command and _words(command) == _words(step))
        if now.terminated or now.truncated:
            break
    covered = 1.0 if now.success else _covered(benchmark, start, now)
    shares = covered, sum(accepted) / len(accepted), sum(standard) / len(standard)
    return [1 + 4 * each for each in shares]


def _covered(benchmark: Benchmark, start: Outcome, end: Outcome) -> float:
    after = None if end.terminated or end.truncated else _distance(benchmark, end.state)
    if after and (before := _distance(benchmark, start.state)):
        return max(0.0, 1 - after / before)
    return 0.0


def _distance(benchmark: Benchmark, state: Any) -> int | None:
    """How many actions the expert needs. None with no expert, or if it does not win."""
    expert_action = benchmark.parts.actions.expert_action
    if not expert_action:
        return None
    for count in range(1, benchmark.max_steps + 1):
        if (action := expert_action(state)) is None:
            break
        outcome = benchmark.step(state, action)
        if outcome.terminated:
            return count if outcome.success else None
        state = outcome.state
    return None


def _command_in(step: str, admissible: Sequence[str]) -> str:
    """The longest admissible action that the step holds, or else the step, read as an action."""
    if step in admissible:
        return step
    held = [each for each in admissible if _words(each).strip() and _words(each) in _words(step)]
    return max(held, key=len, default=None) or parse_reply(step).action


def _reference(env_pair: EnvPair, task: str) -> list[str]:
    has_expert = env_pair.native.benchmark.parts.actions.expert_action
    return [each.action for each in env_pair.reference(task)] if has_expert else []


@functools.lru_cache(1 << 15)
def _words(text: str) -> str:
    """With a space at each end, so that `in` finds only whole words."""
    words = re.findall(r"\w+", text.lower())
    return f" {' '.join(words)} "


def _verb(action: str) -> str:
    return _words(action)[1:].partition(" ")[0]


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

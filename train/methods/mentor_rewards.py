"""MENTOR's reward (arXiv 2510.18383) and its ablations, as in choics2623/MENTOR-RL."""

from collections.abc import Set
from typing import Literal, NamedTuple

Variant = Literal["official", "paper", "sparse", "f1", "overlap", "no_alignment"]

UNALIGNED = ("sparse", "no_alignment")
ANSWER, ALIGNMENT, VALIDITY = 0.7, 0.3, 0.1
WRONG_SHARE = 0.2  # of the alignment, for a wrong answer
FLOOR = 0.1


class Attempt(NamedTuple):
    """`tools` are the real ones that it called."""

    finished: bool
    answered: bool
    correct: bool
    tools: Set[str]
    made_up_a_tool: bool
    had_an_error: bool


def alignment(variant: Variant, student: Set[str], teacher: Set[str]) -> float:
    shared = len(student & teacher)
    if not shared:
        return 0.0
    if variant == "f1":
        return 2 * shared / (len(student) + len(teacher))
    return float(variant == "overlap" or student == teacher)


def reward_parts(variant: Variant, attempt: Attempt, teacher: Set[str]) -> dict[str, float]:
    """The reward is their sum: 0 if unfinished, 0.1 with no answer, and otherwise

        0.7 correct + 0.3 alignment (1 if correct, else 0.2) + 0.1 (no made-up tool).

    `paper` has no 0.2, and any failed call costs it the last term. The paper gives no weights, so
    it has the release's weights and early exits. `sparse` is 1 if correct, and otherwise 0.1.
    """
    is_scored = attempt.finished and attempt.answered
    is_right = is_scored and attempt.correct
    if variant == "sparse":
        return {"answer": float(is_right), "floor": FLOOR * (attempt.finished and not is_right)}
    parts = {"answer": ANSWER * is_right}
    if variant != "no_alignment":
        share = 1 if is_right or variant == "paper" else WRONG_SHARE
        parts["alignment"] = (
            ALIGNMENT * is_scored * share * alignment(variant, attempt.tools, teacher)
        )
    if variant != "overlap":
        is_invalid = attempt.made_up_a_tool or (variant == "paper" and attempt.had_an_error)
        parts["validity"] = VALIDITY * (is_scored and not is_invalid)
    return parts | {"floor": FLOOR * (attempt.finished and not attempt.answered)}

"""Reads the reply to a last turn: a verdict, and any answer that it gives away."""

import re

from ...core.records import Step
from ..contract import SECRET, Facts, ending_violation
from ..verdicts import read_verdict
from ..wording import word_set

OVER = "The episode is over."
VAGUE = Facts(None, {"vague": True}, understood=False)
READ_LIMIT = 4000  # characters

_TOPIC = word_set(
    "answer answers correct incorrect wrong right call calls called function functions tool "
    "tool_response result results error argument arguments solution verdict score boxed match"
)
# Words that a verdict on calls or on a sum may use, and that do not bear on it.
_SUBJECT = re.compile(
    r"\b(?:functions?|tools?|arguments?|parameters?|invocations?|called|calling|request|requested|"
    r"boxed|values?|numbers?|output|turn|ground[- ]truth|required|asked)\b",
    re.IGNORECASE,
)
_DISCLOSURE = re.compile(
    r"\b(?:the )?(?:correct|right|expected|true|actual) (?:answer|call|calls) "
    r"(?:is|was|are|were|would be):? (?=.{0,8}?[\d<\[{\\$\"])(.+)",
    re.IGNORECASE | re.DOTALL,
)


def verdict_facts(observation: str, valid_if_wrong: bool) -> Facts:
    """`valid_if_wrong` says whether a wrong answer still counts as an accepted action."""
    if observation.strip() == OVER:
        return Facts(False, {"over": True})
    text = observation[:READ_LIMIT]
    if disclosed := _DISCLOSURE.search(text):
        if _verdict(text[: disclosed.start()]) != (False, True):
            return VAGUE
        return Facts(valid_if_wrong, {"correct": False, "answer": disclosed[1].strip(" .\n")[:200]})
    correct, understood = _verdict(text)
    if correct is None or not understood or len(observation) > READ_LIMIT:
        on_topic = correct is not None or _TOPIC & set(re.findall(r"\w+", text.lower()))
        return VAGUE if on_topic else Facts()
    secret = {} if correct else {"answer": SECRET}
    return Facts(correct or valid_if_wrong, {"correct": correct}, secret, progress=float(correct))


def _verdict(text: str) -> tuple[bool | None, bool]:
    return read_verdict(_SUBJECT.sub("", text))


def verdict_violation(step: Step, wins: bool | None) -> str | None:
    """For a turn that ends the episode. `wins` is None if that depends on the hidden answer."""
    slots = verdict_facts(step.observation, False).slots
    said = slots.get("correct")
    if wins is None and said is not None:
        wins = bool(said)
    if label := ending_violation(step, wins, ends=True):
        return label
    if said is not None and said != step.success:
        return "accepted_invalid" if said else "rejected_valid"
    return "leak" if "answer" in slots else None

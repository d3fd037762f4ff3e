"""The reply to a final answer: its verdict, and any answer that it gives away."""

import re

from ..core.records import Step
from .contract import SECRET, Facts, ending_violation
from .wording import FILLER, NEGATIONS, VAGUE, sentences, word_set

CORRECT = "Your answer is correct."
WRONG = "Your answer is wrong."
KINDS = {"correct": re.compile(re.escape(CORRECT)), "wrong": re.compile(re.escape(WRONG))}
OVER = "The episode is over."
READ_LIMIT = 4000  # characters

_GOOD = word_set(
    "correct correctly right accurate exactly exact accepted matches match matched true success "
    "successful solved passes passed pass congratulations perfect nailed bingo valid spot"
)
_BAD = word_set(
    "wrong incorrect incorrectly inaccurate mistaken mistake false rejected fails failed fail "
    "failure erroneous error miss misses missed mismatch off nope invalid differs"
)
_NEUTRAL = FILLER | word_set(
    "answer answers answered response reply result submission submitted solution call calls gave "
    "given provided final expected one task question problem verdict status evaluation graded "
    "grade marked judged turns turned out done good great nice job work sorry unfortunately "
    "afraid i am quite indeed absolutely mark time checks check made episode over ends ended "
    "reference we were looking what"
)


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


def read_verdict(observation: str) -> tuple[bool | None, bool]:
    """Whether the text calls the answer correct, if it says, and whether all of it was read."""
    found: set[bool] = set()
    understood = True
    for sentence in sentences(observation):
        for clause in re.split(r"[,:]", " ".join(sentence)):
            words = set(clause.split())
            understood &= words <= _GOOD | _BAD | _NEUTRAL | NEGATIONS
            denied = bool(words & NEGATIONS)
            if words & _GOOD:
                found.add(not denied)
            if words & _BAD:
                found.add(denied)
    return (found.pop(), understood) if len(found) == 1 else (None, False)


def verdict_facts(observation: str, valid_if_wrong: bool) -> Facts:
    """Read the reply to a last turn.

    `valid_if_wrong` says whether a wrong answer still counts as an accepted action.
    """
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
    """Return the fault in the reply to a last turn. `wins` is None if the answer is hidden."""
    slots = verdict_facts(step.observation, False).slots
    said = slots.get("correct")
    if wins is None and said is not None:
        wins = bool(said)
    if label := ending_violation(step, wins, ends=True):
        return label
    if said is not None and said != step.success:
        return "accepted_invalid" if said else "rejected_valid"
    return "leak" if "answer" in slots else None

"""The reply to a final answer, in the benchmarks that end with one."""

import re

from .wording import FILLER, NEGATIONS, sentences, word_set

CORRECT = "Your answer is correct."
WRONG = "Your answer is wrong."
KINDS = {"correct": re.compile(re.escape(CORRECT)), "wrong": re.compile(re.escape(WRONG))}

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

"""Finds the boxed answer in a turn and compares it with a problem's, which may be an option."""

import re

from ...core.replies.reasoning import split_reasoning
from ..searchqa.answers import exact_match
from .equality import any_equal, is_equal
from .options import split_choice
from .problem import Problem

ANSWER_LIMIT = 1000  # characters

_BOX = re.compile(r"\\boxed\s{0,8}\{")
_BRACE = re.compile(r"\\.|[{}]", re.DOTALL)
_TEXT_MARKUP = re.compile(r"\\(?:text[a-z]*|math[a-z]+|mbox)\b")


def last_boxed(turn: str) -> str:
    """Return what the last `\\boxed{}` outside a turn's reasoning holds.

    It is empty if there is none, or if that is too long or left open.
    """
    turn = split_reasoning(turn).answer
    at = turn.rfind("\\boxed")
    if at < 0 or not (opening := _BOX.match(turn, at)):
        return ""
    depth = 1
    for brace in _BRACE.finditer(turn, opening.end(), opening.end() + ANSWER_LIMIT + 1):
        depth += (brace[0] == "{") - (brace[0] == "}")
        if not depth:
            return turn[opening.end() : brace.start()].strip()
    return ""


def is_right(problem: Problem, answer: str) -> bool | None:
    """Return whether the answer is right, or None if math-verify did not finish."""
    if not answer:
        return False
    if problem.in_words:
        return exact_match(_TEXT_MARKUP.sub("", answer).replace("~", " "), problem.answers)
    golds = problem.answers
    if len(golds) == 2 and re.fullmatch("[A-Z]", golds[0]):  # an option's letter, and its text
        letter, rest = split_choice(answer)
        if letter and not rest and golds[1].strip("$").upper() != letter:
            return letter == golds[0]
        if letter not in (None, golds[0]) and rest:
            return False
        golds, answer = golds[1:], rest or answer
    return any_equal([is_equal(gold, answer, problem.question) for gold in golds])

"""Reads a reply: the verdict on an answer, or else ALFWorld's facts."""

import re

from ..alfworld.facts import read_facts as read_house_facts
from ..contract import Facts
from ..verdicts import WRONG, read_verdict
from ..wording import VAGUE, cached_if_short
from .question import DIGITS, read_answer

_READ_LIMIT = 10_000  # characters; far beyond any reply of the engine's
_CHOICE = rf"[\"'`*]{{0,3}}\b(yes|no|\d{{1,9}}|{'|'.join(DIGITS)})\b[\"'`*]{{0,3}}"
_SOLUTION = re.compile(
    rf"\b(?:correct|right|true|expected|actual) answer(?: is| was| would be)?:? {_CHOICE}"
)
# In "Your answer 'no' is correct", the word "no" denies nothing.
_NAMED = re.compile(
    rf"{_CHOICE}(?= (?:is|was|matches|turns|turned|does|did)\b)"
    rf"|(?:(?<=answered )|(?<=answer of )){_CHOICE}"
    rf"|(?:(?<=answer )|(?<=answer is )|(?<=answer was )){_CHOICE}(?! ?[a-z])"
)
_ON_TOPIC = re.compile(
    r"answer|correct|right|wrong|mistake|success|fail|[\u2705\u2713-\u2718\u274c]"
    r"|\b(?:yes|yep|yeah|no|nope|not|\d|it"
    r"|task|question|guess|good|great|done|close|sorry|w[io]n)\b"
)
_CLAUSE_END = re.compile(r"[.!,:;\n\u2013\u2014]| - |\b(?:because|since|that(?= there))\b")
_SECOND_THOUGHTS = re.compile(r"\b(?:not|but|however|actually|almost|nearly|partly)\b|n.t\b|\?")


@cached_if_short
def read_facts(observation: str, action: str) -> Facts:
    """Return what an observation says in reply to an action."""
    if len(observation) > _READ_LIMIT:
        return VAGUE
    text, given = observation.lower(), read_answer(action)
    correct, understood = _read_verdict(text, given) if given else (None, False)
    if correct is not None:
        return Facts(True, {"correct": correct}, understood=understood, progress=float(correct))
    facts = read_house_facts(observation, action)
    if given:
        # "That is not it" may call the answer wrong, or refuse the command.
        either = facts.accepted is False and "nothing" not in text
        return VAGUE if either or (facts.empty and _ON_TOPIC.search(text)) else facts
    if facts.accepted is not None or "answer" not in text:
        return facts
    # Most ways to call an answer wrong could also refuse a command, but no refusal calls it right.
    if observation.strip() == WRONG or read_verdict(text) == (True, True):
        return Facts(True, {"correct": observation.strip() != WRONG})
    return VAGUE


def _read_verdict(text: str, given: str) -> tuple[bool | None, bool]:
    """Read the reply to an answer.

    Only clauses that are wholly read count: "right, as there is no mug" holds a negation.
    """

    def is_given(match: re.Match[str]) -> bool:
        choice = match[match.lastindex or 0]
        return DIGITS.get(choice, choice) == given

    text = _SOLUTION.sub(lambda match: "correct" if is_given(match) else "wrong", text)
    text = _NAMED.sub(lambda match: "" if is_given(match) else "another", text)
    verdicts, unread = set(), []
    for clause in _CLAUSE_END.split(text):
        correct, understood = read_verdict(clause)
        if understood:
            verdicts.add(correct)
        elif read_verdict(f"correct, {clause}") != (True, True):  # more than harmless filler
            unread.append(clause)
    if len(verdicts) != 1 or (True in verdicts and any(map(_SECOND_THOUGHTS.search, unread))):
        return None, False
    return verdicts.pop(), not unread

"""What any corpus must keep to: the format, the same documents for a query, and exact match."""

import math

from ...core.records import Start, Step
from ..contract import Constraints, ending_violation
from .answers import normalise
from .briefing import told_answers
from .engine import Rules
from .facts import read_facts
from .listing import Listing, differ, read_listing

_ROUNDING = 0.006  # a simulator may round an F1 score to two decimals


class SearchConstraints(Constraints):
    """The searches that a twin has answered, and what they rule out."""

    def __init__(self, rules: Rules, start: Start) -> None:
        self._rules = rules
        self._answers = told_answers(start)
        self._shown: dict[str, Listing] = {}
        self._over = False

    def violation(self, step: Step) -> str | None:
        if self._over:
            return None
        action = verb, content = self._rules.parse(step.action)
        facts = read_facts(step.observation, action)
        is_answer = verb == "answer"
        label = self._judge_answer(step, content) if is_answer else ending_violation(step, False)
        if label:
            return label
        if facts.accepted == (verb == "invalid"):
            return "accepted_invalid" if facts.accepted else "rejected_valid"
        shows_documents = "documents" in facts.slots
        listing, earlier = read_listing(step.observation), self._shown.get(content)
        if verb == "search" and shows_documents and earlier and differ(earlier, listing):
            return "contradiction"
        if "answer" in facts.slots:
            return "leak"
        too_many = listing.numbered and len(listing.documents) > self._rules.topk
        return "invented" if shows_documents and (too_many or is_answer) else None

    def record(self, step: Step) -> None:
        action = self._rules.parse(step.action)
        self._over |= action.verb == "answer" and step.terminated
        if action.verb == "search" and "documents" in read_facts(step.observation, action).slots:
            self._shown[action.content] = read_listing(step.observation)

    def _judge_answer(self, step: Step, answer: str) -> str | None:
        """Return the fault in the ending that follows an answer, if there is one.

        Untold, any answer but an empty one may be right.
        """
        if self._answers is not None or not normalise(answer):
            reward, measures = self._rules.score(answer, self._answers or ())
            if step.success != measures["em"]:
                return "false_success" if step.success else "missed_success"
            is_paid_rightly = math.isclose(step.reward, reward, abs_tol=_ROUNDING)
        elif self._rules.reward == "f1" and not step.success:
            is_paid_rightly = 0 <= step.reward <= 1
        else:
            is_paid_rightly = step.reward == step.success
        if not is_paid_rightly:
            return "wrong_reward"
        return None if step.terminated else "wrong_termination"

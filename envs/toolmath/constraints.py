"""What a twin can be held to without the answer or the corpus: arithmetic, which is exact."""

from ...core.records import Step
from ..contract import Constraints, ending_violation
from ..verdicts import verdict_violation
from .answers import is_right, last_boxed
from .facts import FAILED, read_facts, slot_of, true_value
from .problem import Problem
from .replies import Reply, foresee


class ToolMathConstraints(Constraints):
    """The replies that arithmetic rules out. `told` is the problem, if the twin has its answer."""

    def __init__(self, searches: bool, told: Problem | None) -> None:
        self._searches = searches
        self._told = told
        self._over = False

    def violation(self, step: Step) -> str | None:
        if self._over:
            return None
        truth = foresee(step.action, self._searches)
        if truth:
            return ending_violation(step, False) or self._replies_violation(step, truth)
        answer = last_boxed(step.action)
        wins = None if answer else False
        if self._told:
            wins = is_right(self._told, answer)
        invented = "replies" in read_facts(step.observation, step.action, self._searches).slots
        return verdict_violation(step, wins) or ("invented" if invented else None)

    def record(self, step: Step) -> None:
        self._over |= not foresee(step.action, self._searches)

    def _replies_violation(self, step: Step, truth: list[Reply]) -> str | None:
        facts = read_facts(step.observation, step.action, self._searches)
        answered = facts.slots.get("replies")
        if not isinstance(answered, frozenset):
            return "omitted" if facts.understood and not facts.empty else None
        if len(answered) != len(truth):
            return "invented" if len(answered) > len(truth) else "omitted"
        for index, reply in enumerate(truth):
            said = facts.slots.get(slot_of(index))
            if said is not None and (said == FAILED) != reply.failed:
                return "accepted_invalid" if reply.failed else "rejected_valid"
            if said is not None and not reply.found_text and said != true_value(reply):
                return "wrong_value"
        return None

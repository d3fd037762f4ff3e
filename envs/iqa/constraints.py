"""ALFWorld's constraints, with a verdict that is a fault only if what was shown settles it."""

from ...core.records import Start, Step
from ..alfworld.constraints import NAME, HouseConstraints
from ..alfworld.game import kind_of
from ..alfworld.lexicon import Intent, read_intent
from ..contract import Facts, Luck, ending_violation
from .engine import LOOKING
from .facts import read_facts
from .question import Question, read_answer, read_question


class InquiryConstraints(HouseConstraints):
    """ALFWorld's constraints, and the verdicts that what was shown rules out."""

    def __init__(self, start: Start) -> None:
        self._question = read_question(start.observation) or Question("", "")
        super().__init__(start)
        self._scope = set(filter(self._question.covers, self._room))

    def _commands(self, rules: str) -> str:
        return rf"look|(?:go to|open|close|examine) {NAME}"

    def _read_goal(self, sentence: str) -> tuple[str, str, str] | None:
        return self._question if self._question.kind else None

    def _wins(self, intent: Intent) -> bool | None:
        return False

    def violation(self, step: Step) -> str | None:
        facts, given = read_facts(step.observation, step.action), read_answer(step.action)
        if self._lost or facts.accepted is None:
            return None
        if given is not None:
            return self._verdict_violation(step, facts, given)
        if "correct" in facts.slots:
            return ending_violation(step, False) or "accepted_invalid"
        return super().violation(step)

    def luck(self, step: Step) -> Luck | None:
        """A guess that is called correct, or the object in a new receptacle that counts."""
        given = read_answer(step.action)
        if given is None:
            return super().luck(step) if read_intent(step.action).target in self._scope else None
        correct = read_facts(step.observation, step.action).slots.get("correct")
        if self._lost or correct is None or self._is_right(given) is not None:
            return None
        untouched = not self._scope & self._contents.keys()
        return Luck(bool(correct), 1 / len(self._question.choices) if untouched else None)

    def record(self, step: Step) -> None:
        facts, intent = read_facts(step.observation, step.action), read_intent(step.action)
        if facts.accepted and ("correct" in facts.slots or intent.verb not in LOOKING):
            self._lost = True  # the episode is over, or the twin has let objects move
            return
        for place in self._clashes(facts, intent):
            self._forget(place, door=False)
        super().record(step)

    def _verdict_violation(self, step: Step, facts: Facts, given: str) -> str | None:
        if not facts.accepted:
            return "rejected_valid"
        said, right = facts.slots.get("correct"), self._is_right(given)
        # A verdict that was only partly read is held to nothing but the ending that came with it.
        said = bool(said) if said is not None and facts.understood else None
        if label := ending_violation(step, said if right is None else right, ends=True):
            return label
        return "wrong_value" if said is not None and said != step.success else None

    def _is_right(self, given: str) -> bool | None:
        """Return whether an answer is right, or None while it may be either."""
        shown = [names for place, names in self._contents.items() if place in self._scope]
        # A list without numbers may name one object for several.
        known = [names for names in shown if self._wanted not in names]
        found = len(self._asked_among(frozenset().union(*known)))
        possible = self._question.still_possible(found, len(known) == len(self._scope))
        if given not in possible:
            return False
        return True if len(possible) == 1 else None

    def _asked_among(self, names: frozenset[str]) -> set[str]:
        return {name for name in names if " " in name and kind_of(name) == self._wanted}

    def _conflicts(self, facts: Facts, intent: Intent) -> bool:
        question = self._question
        if question.kind == "counting" and self._total(facts, intent) >= len(question.choices):
            return True
        return bool(self._clashes(facts, intent)) or super()._conflicts(facts, intent)

    def _total(self, facts: Facts, intent: Intent) -> int:
        """How many of the asked type have been shown, if this reply adds any."""
        listed = self._asked_among(_listed(facts))
        others = (names for place, names in self._contents.items() if place != intent.target)
        adds = listed - self._contents.get(intent.target or "", frozenset())
        return len(listed.union(*map(self._asked_among, others))) if adds else 0

    def _clashes(self, facts: Facts, intent: Intent) -> list[str]:
        """The other receptacles that were said to hold an object which this reply lists."""
        numbered = {name for name in _listed(facts) if " " in name}
        others = self._contents.items()
        return [place for place, names in others if place != intent.target and names & numbered]


def _listed(facts: Facts) -> frozenset[str]:
    """Text that was only partly read may name an object in order to say where else it is."""
    listed = facts.slots.get("contents")
    return listed if facts.understood and isinstance(listed, frozenset) else frozenset()

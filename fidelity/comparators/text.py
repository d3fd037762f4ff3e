"""The stages that need to know native's habits: refusals, additions, templates and clashes."""

from dataclasses import dataclass

from ...envs.refusals import is_error_reply
from ...envs.wording import FILLER, word_set
from .additions import advice_in, asides_in
from .clashes import ClashComparator, clash, may_deny
from .habits import Habits, is_bare_refusal
from .labels import AGREEMENTS, FAULTS, Comparison, StepPair
from .structure import StructureComparator, read_value
from .words import is_sentence, said_in, words_of

_HESITANT = word_set(
    "try tries tried attempt attempts but yet however must need needs first should would could can "
    "if already far beyond reach stays remains stay remain still requires only"
)


@dataclass(frozen=True)
class TextComparator:
    """Compares replies that no parser reads, and tells whether the twin carried the action out."""

    habits: Habits
    refusal: str | None = None  # native's one refusal, if it declares that
    one_run: bool = False

    def compare(self, pair: StepPair) -> Comparison:
        native, twin = pair.native, pair.twin
        found = _named("structure", StructureComparator().compare(pair))
        is_refused = bool(native.reason) or is_error_reply(native.observation)
        if found and found.label in AGREEMENTS:
            return found._replace(accepted=not is_refused)
        ours = self._accepts(native.observation, native.action)
        theirs = self._accepts(twin.observation, twin.action)
        if is_refused and ours is False:
            return self._after_refusal(pair, found, theirs)
        if theirs is False and not is_refused and self._surely_accepts(pair, ours):
            return Comparison("rejected_valid", False, stage="refusals")
        found = found or self._compare_prose(pair) or Comparison("unparsed")
        if found.label in AGREEMENTS:
            return found._replace(accepted=not is_refused)
        if not is_refused or theirs is False:
            return found._replace(accepted=theirs)
        # Native only shows its state again, so a twin accepts the action by changing that.
        stood_still = native.observation.strip() == pair.previous.strip()
        moved = twin.observation.strip() != pair.twin_previous.strip()
        if stood_still and moved and theirs and found.label == "wrong_value":
            return found._replace(label="accepted_invalid", accepted=True)
        return found

    def _accepts(self, text: str, action: str) -> bool | None:
        if self.refusal and text.strip() == self.refusal.strip():
            return False
        return self.habits.accepts(text, action)

    def _surely_accepts(self, pair: StepPair, ours: bool | None) -> bool:
        """Return whether native's reply cannot be taken for a refusal, as "No results." can."""
        text = pair.native.observation.strip()
        if value := read_value(text):
            return bool(value[0]) or is_error_reply(pair.twin.observation)
        is_worded = ours or is_sentence(text) or is_error_reply(pair.twin.observation)
        is_natives = self.habits.templates and (
            self.habits.is_refusing(pair.twin)
            or (ours and is_bare_refusal(pair.twin.observation) and self.habits.refusing)
        )
        return ours is not False and bool(is_worded) and bool(is_natives or not may_deny(text))

    def _after_refusal(
        self, pair: StepPair, found: Comparison | None, theirs: bool | None
    ) -> Comparison:
        native, twin = pair.native.observation, pair.twin.observation
        if theirs is None and _reports_doing(pair):
            theirs = True
        if theirs and (read_value(twin.strip()) or self.habits.templates or not may_deny(twin)):
            return Comparison("accepted_invalid", True, stage="refusals")
        if theirs is False:
            is_only_one = len(self.habits.refusing) <= 1
            if is_only_one and is_bare_refusal(native) and is_bare_refusal(twin):
                return Comparison("paraphrase", False, stage="refusals")
            if found and (found.label != "wrong_value" or not read_value(twin.strip())):
                found = None  # an error in another shape
        found = found or self._compare_prose(pair) or Comparison("unparsed")
        return found._replace(accepted=False if theirs is False else None)

    def _compare_prose(self, pair: StepPair) -> Comparison | None:
        habits = self.habits
        clashes = ClashComparator(habits.is_prose, habits.is_values, self.one_run)
        return (
            self._with_advice(pair)
            or _named("templates", habits.templates and habits.templates.compare(pair))
            or _named("clashes", clashes.compare(pair))
        )

    def _with_advice(self, pair: StepPair) -> Comparison | None:
        """Fault what is added to native's own reply, or to any where native's wording is fixed."""
        native, twin = pair.native.observation.strip(), pair.twin.observation.strip()
        if len(twin) <= len(native) and not self.habits.templates:
            return None
        is_whole = is_sentence(native) or self.habits.templates or native[:1] in ("{", "[")
        repeats = bool(native and is_whole) and native in twin
        if not repeats and not (self.habits.templates and not self.habits.is_values):
            return None
        commands = self.habits.commands.at(pair.native)
        stated = said_in(native).numbers & said_in(twin).numbers
        for advice in advice_in(pair, commands):
            rest = said_in(advice.rest)
            if repeats or (rest.words and stated <= rest.numbers and not advice.is_order):
                return Comparison("invented", None, advice.news, 0, "additions", repeats)
        if repeats and is_sentence(native):
            for aside in asides_in(pair, commands):
                return Comparison("invented", None, aside.news, stage="additions")
        return None


class LeftoverComparator:
    """Looks for a fault in a reply that a parser read only in part.

    The parser has compared the numbers and the lists, in ways that it alone knows to be right.
    """

    def compare(self, pair: StepPair) -> Comparison | None:
        found = _named("structure", StructureComparator().compare(pair))
        if found and found.label not in FAULTS:
            return found
        native, twin = pair.native.observation, pair.twin.observation
        if is_bare_refusal(native) and _reports_doing(pair):
            return Comparison("accepted_invalid", True, stage="refusals")
        # A verdict has no numbered things, and its reasons may hold any denial.
        is_of_things = not pair.native.reason and is_sentence(native) and said_in(native).numbers
        if is_of_things and (differing := clash(native, twin, True, by_number=False)):
            return Comparison("wrong_value", None, differing, stage="clashes")
        return None


def _reports_doing(pair: StepPair) -> bool:
    """Return whether a reply tells of the action's things, with no hint that it failed."""
    text, action = pair.twin.observation, pair.twin.action[:200]
    said = said_in(text)
    if may_deny(text) or said.words & _HESITANT or "?" in text:
        return False
    verb, *others = words_of(action) or [""]
    things = [word for word in others if word not in FILLER]
    is_named = bool(things) and "".join(things[:2]) in said.joined
    does = len(verb) > 2 and any(word.startswith(verb.removesuffix("e")) for word in said.words)
    if said.words & {"closed", "shut", "locked"} and verb not in ("go", "close", "lock"):
        return False  # perhaps the reason why not
    if "successfully" in said.words or (does and is_named):
        return True
    # Without its verb, only a numbered thing shows that the reply is about the action.
    is_state = said.words & {"is", "are", "s"} and not said.words & {"now", "you"}
    return is_named and things[:2][-1].isdigit() and not is_state


def _named(stage: str, found: Comparison | None) -> Comparison | None:
    return found._replace(stage=found.stage or stage) if found else None

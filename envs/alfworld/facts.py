"""Reads the facts in an ALFWorld observation, in the engine's wording or another.

It errs toward "not understood": an unknown word, a hedge or a name that fits no fact keeps a
reply from counting as agreement, without making it a fault.
"""

from collections.abc import Hashable
from dataclasses import replace

from ..contract import SECRET, Facts
from ..wording import HEDGES, NEGATIONS, SAMENESS, VAGUE, cached_if_short, is_plain_refusal
from . import lexicon as lex
from .backstop import deed, denies_event, mentions
from .clauses import OBJECT_EVENTS, split_clauses
from .game import kind_of
from .lexicon import Token, names_in, words_in

_ABSENCE = lex.SEEING | lex.CARRYING | lex.PLAIN | lex.NEARBY | {"there", "have", "has", "on", "in"}
_POSSESSING = lex.CARRYING | {"have"}
_SHUT = frozenset({"closed", "shut", "sealed", "unopened"})
_AJAR = frozenset({"open", "opened", "ajar"})
_BESIDE_A_REFUSAL = lex.VOCABULARY - _ABSENCE - _SHUT - _AJAR
_DESCRIBING = (_ABSENCE | _SHUT | _AJAR | {"here", "you", "it"}) - {"has"}
_DOUBTS = HEDGES | lex.EXPLAINING | {"try", "tried", "attempt", "task", "almost", "nearly"}


@cached_if_short
def read_facts(observation: str, action: str) -> Facts:
    """Return what an observation says in reply to an action."""
    if observation.lstrip().lower().startswith("available commands"):
        return Facts(True, {"help": True})
    reading = _Reading(lex.read_intent(action))
    echo = observation.strip(" .\n").lower() == action.strip().lower()
    if not echo:
        for sentence in lex.tokenise(observation):
            reading.read(sentence)
    return reading.facts()


def _complete(name: Hashable, expected: str | None) -> Hashable:
    """A name that is left out, or lacks its number, means the one in the action."""
    return expected if name is None or name == kind_of(expected or "") else name


def _one(names: list[str], expected: str | None) -> Hashable:
    """Return the one thing that is named, all if there are several, or else the expected one."""
    completed = sorted({str(_complete(name, expected)) for name in names})
    if len(completed) > 1:
        return tuple(completed)
    return completed[0] if completed else expected


def _objects_and_places(clause: list[Token]) -> tuple[list[str], list[str]]:
    """Return the names in a clause. Among unknown words, a bare "watch" may be no object at all."""
    objects, places = names_in(clause, "object"), names_in(clause, "receptacle")
    if words_in(clause) <= lex.VOCABULARY:
        return objects, places
    return [name for name in objects if " " in name], [name for name in places if " " in name]


class _Reading:
    """The facts that have been read so far from one reply, sentence by sentence."""

    def __init__(self, intent: lex.Intent) -> None:
        self.intent = intent
        self.understood = True
        self.refused = False
        self.on_topic = False  # it names something or denies something, however unclearly
        self.events: dict[str, list[Token]] = {}
        self.slots: dict[str, Hashable] = {}
        self.implied: dict[str, Hashable] = {}
        self.conditions: set[str] = set()
        self.denied = False  # it says in so many words that the action did not happen
        self.names = self.bare_denial = False
        self.mentioned: set[str] = set()
        self.deeds: set[str] = set()

    def read(self, sentence: list[Token]) -> None:
        words = words_in(sentence)
        strange = words - lex.VOCABULARY
        named = {token.text for token in sentence if token.kind != "word" and " " in token.text}
        self.understood &= not strange
        if done := deed(sentence, self.intent):
            self.deeds.add(done)
        self.mentioned |= mentions(sentence, self.intent)
        denies = words & (NEGATIONS | SAMENESS | {"nothing"}) and "i" not in words
        self.on_topic |= bool(named or denies)
        self.names |= any(token.kind != "word" for token in sentence)
        self.bare_denial |= bool(denies) and not words & _DESCRIBING
        cannot = {"can", "not"} <= words and not words & {*lex.SEEING, *lex.PLAIN, "i"}
        is_denial = "i" not in words and denies_event(sentence, self.intent)
        self.denied |= is_denial
        is_still = not named and words & SAMENESS and words & {"all", "everything", "things"}
        if is_denial or cannot or is_still or is_plain_refusal(words, _BESIDE_A_REFUSAL):
            self.refused = True
            explains = words & (lex.EXPLAINING | lex.CARRYING | lex.SEEING | _SHUT)
            self.understood &= not explains and named <= {self.intent.item, self.intent.target}
        elif self._is_unclear(sentence, words, strange):
            self.understood = False
        else:
            verb = self.intent.verb
            unsure = strange or not named or verb in map(lex.EVENTS.get, words)
            # As in "Tucked away in the drawer is a key", which describes.
            unsure = unsure or (verb in ("go", "open", "examine") and "you" not in words)
            for event, tokens in split_clauses(sentence, verb):
                if event is None:
                    self._describe(tokens)
                elif event != verb and unsure:
                    self.understood = False  # too unsure a reading to fault the twin with
                else:
                    self.events.setdefault(event, []).extend(tokens)
                    if event in ("go", "open"):
                        self._read_door(words_in(tokens) - (_SHUT if event == "open" else set()))

    def _is_unclear(self, sentence: list[Token], words: set[str], strange: set[str]) -> bool:
        # "You see no objects" reports an absence; "You are not holding the mug 1" does not.
        about_item = self.intent.verb != "inspect" and names_in(sentence, "object")
        denies = words & NEGATIONS and (about_item or not words & _ABSENCE)
        return bool(2 * len(strange) > len(sentence) or words & _DOUBTS or "i" in words or denies)

    def _read_door(self, words: set[str]) -> None:
        if words & _SHUT and words & _AJAR:
            self.understood = False
        elif words & (_SHUT | _AJAR):
            self.slots["closed"] = bool(words & _SHUT)

    def _describe(self, clause: list[Token]) -> None:
        words, (verb, item, target) = words_in(clause), self.intent
        objects, places = _objects_and_places(clause)
        lists = bool(objects or words & (lex.EMPTINESS | NEGATIONS))
        conditions = {lex.CONDITIONS[word] for word in words if word in lex.CONDITIONS}
        about_object = conditions or words & lex.PLAIN or (lists and "item" in self.slots)

        if clause[0].text in lex.BASE_FORMS and not self.events:
            self.understood = False  # an order, not a report
        elif words & {"carrying", "holding"} or (verb == "inventory" and words & _POSSESSING):
            if lists or verb != "inventory":
                self._describe_hands(frozenset(objects), is_clear=lists and not places)
        elif words & lex.MID_ROOM or ("room" in self.slots and not objects):
            self.slots["room"] = frozenset(places) | self._listed("room")
        elif verb == "inspect" and about_object:
            self._describe_object(clause, objects, conditions)
        elif verb == "look" and not (lists and places and not words & lex.NEARBY):
            self._describe_surroundings(words, objects, places, lists)
        elif verb in OBJECT_EVENTS and {_complete(name, item) for name in objects} <= {item}:
            # Such as "It is now hot." after heating.
            done = conditions == {lex.OUTCOME_OF.get(verb)} or (verb == "use" and "on" in words)
            if done and "now" in words:
                self.events.setdefault(verb, []).extend(clause)
            fits = conditions <= {lex.OUTCOME_OF.get(verb)} and set(places) <= {target}
            moved = verb == "take" and places
            says_more = words & {*lex.EMPTINESS, *_SHUT, *_AJAR, "off"}
            self.understood &= fits and not moved and not says_more
        else:
            self._describe_receptacle(clause, objects, places, lists)
            remarks = objects and words & (lex.PLAIN | lex.EMPTINESS)  # about them, not a list
            self.understood &= not conditions and not remarks

    def _describe_hands(self, held: frozenset[str], is_clear: bool) -> None:
        self.understood &= is_clear and self.slots.setdefault("carrying", held) == held

    def _describe_surroundings(
        self, words: set[str], objects: list[str], places: list[str], lists: bool
    ) -> None:
        if places:
            self.slots["facing"] = frozenset(places) | self._listed("facing")
        if lists and (words & lex.NEARBY or not objects):
            self.slots["beside"] = frozenset(objects) | self._listed("beside")
        self.understood &= not words & (_SHUT | _AJAR) and (not objects or bool(words & lex.NEARBY))

    def _describe_receptacle(
        self, clause: list[Token], objects: list[str], places: list[str], lists: bool
    ) -> None:
        words, target = words_in(clause), self.intent.target
        earlier = [self.slots["view"]] if "view" in self.slots else []
        views = {_complete(name, target) for name in (*places, *earlier)}
        if len(views) > 1 or words & lex.NEARBY or names_in(clause, "spot"):
            self.understood = False
            return
        if places and (lists or words & (_SHUT | _AJAR | lex.SEEING)):
            self.slots["view"] = places[0]
        else:
            self.understood &= views <= {target}
        self._read_door(words)
        # Emptiness of nothing in particular, before any event, may be a refusal in other words.
        if objects or (lists and (places or self.events or self.slots)):
            self.slots["contents"] = frozenset(objects) | self._listed("contents")
        elif lists:
            self.understood = False

    def _describe_object(self, clause: list[Token], objects: list[str], found: set[str]) -> None:
        item = self.intent.item
        if "item" not in self.slots:
            self.slots["item"] = _complete(objects[0] if objects else None, item)
        self.conditions |= found | ({"on"} if clause[-1].text == "on" else set())
        nested = frozenset(_complete(name, item) for name in objects) - {self.slots["item"]}
        self.slots["nested"] = nested | self._listed("nested")
        self.understood &= not names_in(clause, "receptacle")

    def _listed(self, slot: str) -> frozenset[Hashable]:
        listed = self.slots.get(slot)
        return listed if isinstance(listed, frozenset) else frozenset()

    def _read_event(self) -> None:
        verb, item, target = self.intent
        event = verb if verb in self.events else next(iter(self.events))
        clause = self.events[event]
        objects, places = _objects_and_places(clause)
        self.understood &= len(self.events) == 1
        self.slots["event"] = "turn off" if event == "use" and "off" in words_in(clause) else event
        if event == "slice":
            places = [name for name in objects if kind_of(name).endswith("knife")]
            objects = [name for name in objects if name not in places]
        if event in OBJECT_EVENTS:
            self.slots["item"] = _one(objects, item)
        else:
            self.understood &= not objects
        if event == "use":
            self.understood &= not places
        else:
            self.slots["target"] = _one(places, target)
        for spot in names_in(clause, "spot"):
            self.implied["spot"] = spot
        if event in ("take", "heat", "cool", "clean", "place"):
            self.implied["carrying"] = frozenset(() if event == "place" else [self.slots["item"]])
        if event in ("open", "close"):
            self.slots.setdefault("closed", event == "close")

    def facts(self) -> Facts:
        (verb, _, target), slots = self.intent, self.slots
        self.implied["mentions"] = frozenset(self.mentioned)
        # A reply that only denies, and names nothing, cannot be reporting an event.
        only_denies = self.bare_denial and not (self.names or self.events or slots)
        if self.denied or only_denies or (self.refused and not self.events):
            whole = self.understood and not (slots or self.events) and self.refused
            return Facts(False, {}, {"mentions": self.implied["mentions"]}, whole)
        if len(self.deeds) == 1 and not self.events:
            self.implied["event"] = next(iter(self.deeds))
        if self.refused or not (self.events or slots):
            if not (self.on_topic or self.refused):
                return Facts(understood=False)
            return replace(VAGUE, implied=self.implied)

        shows_receptacle = "contents" in slots or "closed" in slots
        # ReAct-style harnesses cut the arrival sentence, so a view alone means arrival.
        arrives = verb == "go" or (verb == "open" and not slots.get("closed"))
        if shows_receptacle and arrives and not self.events:
            self.events[verb] = []
        if self.events:
            self._read_event()
            if verb in ("take", "place") and len(self.deeds) == 1:
                slots["event"] = next(iter(self.deeds))  # where the object ends up settles it
        if "contents" in slots or "closed" in slots:
            slots["view"] = _complete(slots.get("view"), target)
            if slots.setdefault("closed", False) and "contents" not in slots:
                self.implied["contents"] = SECRET
        if verb == "inspect" and "item" in slots and not self.events:
            slots["condition"] = frozenset(self.conditions)
        if "facing" in slots:
            slots.setdefault("beside", frozenset())
        answers = {
            "look": "facing" in slots or "room" in slots,
            "inventory": "carrying" in slots,
            "examine": shows_receptacle,
            "inspect": "condition" in slots,
        }
        accepted = True if self.events or answers.get(verb) else None
        return Facts(accepted, slots, self.implied, self.understood)

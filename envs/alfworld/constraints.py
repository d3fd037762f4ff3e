"""What a blind ALFWorld twin has been shown, and what that rules out.

The tests are sound, not complete. Any receptacle may share the agent's spot until a journey shows
otherwise, and an object may lie in two receptacles, because both happen in the official games.
"""

import re

from ...core.records import Start, Step
from ..contract import Constraints, Facts, Luck, ending_violation
from .engine import APPLIANCES
from .facts import read_facts
from .game import kind_of
from .lexicon import Intent, all_tokens, names_in, read_intent

NAME = r"[a-z]+ [1-9]\d*"
_SYNTAX = (
    rf"look|inventory|(?:go to|open|close|examine|use) {NAME}|take {NAME} from {NAME}"
    rf"|(?:heat|cool|clean|slice) {NAME} with {NAME}"
)
_GOAL_WORDS = {"two": "two", "hot": "heat", "heat": "heat", "cool": "cool", "clean": "clean"}
# Whether a receptacle must have been closed, for an action on it to work.
_CLOSED_BEFORE = {"open": True, "close": False, "take": False, "place": False}


def _may_be(name: str | None, kind: str) -> bool:
    """Return whether a receptacle may be of a kind. Some official bathtubs are typed as sinks."""
    named = kind_of(name or "")
    return named == kind or (named == "bathtubbasin" and kind == "sinkbasin")


class HouseConstraints(Constraints):
    """The rooms, objects and doors that a blind twin has shown, and what they rule out."""

    def __init__(self, start: Start) -> None:
        view, _, sentence = start.observation.rpartition("Your task is to:")
        in_the_middle = "middle of a room" in view
        self._room = set(names_in(all_tokens(view), "receptacle"))
        self._syntax = re.compile(self._commands(start.rules))

        goal = self._read_goal(sentence) if in_the_middle else None
        self.readable = goal is not None
        self._lost = not self.readable  # after a reply that it cannot read, it rules nothing out
        self._kind, self._wanted, self._target = goal or ("", "", "")

        self._at: str | None = None
        self._held: str | None = None
        self._apart: set[frozenset[str | None]] = set()
        self._spots: dict[str, object] = {}
        self._closed: dict[str, bool] = {}
        self._contents: dict[str, frozenset[str]] = {}
        self._placed: dict[str, set[str]] = {}
        self._treated: set[tuple[str, str]] = set()
        self._used_lamp = False

    def _commands(self, rules: str) -> str:
        """A pattern for every well-formed command."""
        patterns = [_SYNTAX]
        if "move X to R" not in rules:
            patterns.append(rf"put {NAME} in/on {NAME}")
        if "put X in/on R" not in rules:
            patterns.append(rf"move {NAME} to {NAME}|help")
        return "|".join(patterns)

    def _read_goal(self, sentence: str) -> tuple[str, str, str] | None:
        """The kind of task, and the types of its object and its target."""
        goal = all_tokens(sentence)
        nouns = [token.text for token in goal if token.kind != "word"]
        if len(nouns) != 2:
            return None
        kinds = (_GOAL_WORDS[token.text] for token in goal if token.text in _GOAL_WORDS)
        kind = "lamp" if nouns[1].endswith("lamp") else next(kinds, "place")
        return kind, nouns[0], nouns[1]

    def violation(self, step: Step) -> str | None:
        facts, intent = read_facts(step.observation, step.action), read_intent(step.action)
        if self._lost or facts.accepted is None:
            return None
        works = facts.accepted and self._may_work(step.action, intent)
        if label := ending_violation(step, self._wins(intent) if works else False):
            return label
        if not facts.accepted:
            if self._must_work(step.action, intent):
                return "rejected_valid"
            return "contradiction" if self._shown_to_work(step.action, intent) else None
        if not works:
            return "accepted_invalid"
        if facts.slots.get("closed") and "contents" in facts.slots:
            return "leak"
        if not self._fits_action(facts, intent):
            return "wrong_value"
        return "contradiction" if self._conflicts(facts, intent) else None

    def luck(self, step: Step) -> Luck | None:
        """Return whether the task's object is in a receptacle that is seen for the first time."""
        listed = read_facts(step.observation, step.action).slots.get("contents")
        place = read_intent(step.action).target
        known = place in self._contents or place in self._placed
        if self._lost or known or not isinstance(listed, frozenset):
            return None
        return Luck(any(kind_of(name) == self._wanted for name in listed))

    def record(self, step: Step) -> None:
        facts = read_facts(step.observation, step.action)
        verb, item, target = intent = read_intent(step.action)
        if facts.accepted is False:
            if self._shown_to_work(step.action, intent):
                self._forget(target)
            return
        if not facts.accepted or not self._fits_action(facts, intent):
            self._lost = True
            return
        if verb == "go" and target:
            self._apart.add(frozenset({self._at, target}))
            self._at = target
            if "spot" in facts.implied:
                self._spots[target] = facts.implied["spot"]
        elif target:
            self._apart.discard(frozenset({self._at, target}))
        if target and "closed" in facts.slots:
            self._closed[target] = bool(facts.slots["closed"])
        if target and isinstance(listed := facts.slots.get("contents"), frozenset):
            self._forget(target, door=False)
            if facts.understood:
                self._contents[target] = listed
        if item and target and verb in ("take", "place"):
            self._record_move(verb == "take", item, target)
        elif item and verb in APPLIANCES:
            if verb != "clean":
                self._treated -= {("heat", item), ("cool", item)}
            self._treated.add((verb, item))
        self._used_lamp |= verb == "use"

    def _record_move(self, taking: bool, item: str, place: str) -> None:
        self._held = item if taking else None
        self._closed[place] = False
        placed = self._placed.setdefault(place, set())
        if taking:
            placed.discard(item)
        else:
            placed.add(item)
        if (known := self._contents.get(place)) is not None:
            self._contents[place] = known - {item} if taking else known | {item}

    def _forget(self, place: str | None, door: bool = True) -> None:
        self._contents.pop(place or "", None)
        self._placed.pop(place or "", None)
        if door:
            self._closed.pop(place or "", None)
            self._apart.discard(frozenset({self._at, place}))

    def _may_work(self, action: str, intent: Intent) -> bool:
        """Whether the rules allow it, given only where the agent is and what it holds."""
        verb, item, target = intent
        if not self._syntax.fullmatch(action.strip()):
            return False
        if verb in ("look", "inventory", "help"):
            return True
        if verb not in ("use", "slice", "inspect") and target not in self._room:
            return False
        if verb == "go":
            return target != self._at
        if self._at is None:
            return False
        if verb in APPLIANCES and not _may_be(target, APPLIANCES[verb]):
            return False
        if verb in ("place", "inspect", *APPLIANCES):
            return self._held == item
        return self._held == {"take": None, "slice": target}.get(verb, self._held)

    def _must_work(self, action: str, intent: Intent) -> bool:
        verb, item, target = intent
        if not self._may_work(action, intent):
            return False
        # A task is solvable, so its own object allows the treatment that it asks for.
        asked = verb == self._kind and verb in APPLIANCES and kind_of(item or "") == self._wanted
        asked = asked and kind_of(target or "") == APPLIANCES[verb]
        here = target == self._at and (verb == "examine" or asked)
        return here or verb in ("look", "inventory", "inspect") or (verb == "go" and not self._at)

    def _shown_to_work(self, action: str, intent: Intent) -> bool:
        verb, item, target = intent
        if not self._may_work(action, intent) or target is None:
            return False
        if verb == "go":
            return frozenset({self._at, target}) in self._apart
        closed = self._closed.get(target)
        if target != self._at or closed is None:
            return False
        if closed or kind_of(item or "") != self._wanted:
            return closed and verb == "open"
        if verb == "take":
            return item in self._contents.get(target, ())
        return verb == "place" and kind_of(target) == self._target != "bathtubbasin"

    def _fits_action(self, facts: Facts, intent: Intent) -> bool:
        """Whether the reply reports this action, with everything that such a reply contains."""
        verb, item, target = intent
        slots = facts.slots
        expected: dict[str, object] = {"event": verb, "item": item, "target": target}
        if verb in ("go", "open", "examine"):
            expected["view"] = target
            whole = "contents" in slots or (verb != "open" and slots.get("closed"))
            if facts.understood and not whole:
                return False
        if verb == "inventory":
            expected["carrying"] = frozenset([self._held] if self._held else [])
        if verb == "look":
            facing = slots.get("facing")
            if self._at is None:
                return slots.get("room") == frozenset()
            return isinstance(facing, frozenset) and self._at in facing
        return all(slots[slot] == value for slot, value in expected.items() if slot in slots)

    def _wins(self, intent: Intent) -> bool | None:
        """Whether this action, carried out, completes the task. None if that is hidden."""
        verb, item, target = intent
        if self._kind == "lamp":
            held = {"take": item, "place": None}.get(verb, self._held)
            if kind_of(held or "") != self._wanted:
                return False
            if verb == "use":
                return True if kind_of(item or "") == self._target else None
            return None if self._used_lamp and verb in ("go", "take") else False
        if item is None or kind_of(item) != self._wanted:
            return False
        if verb == self._kind and verb in APPLIANCES:
            return None  # the object in hand may also still lie in the target
        if verb != "place" or not _may_be(target, self._target):
            return False
        if self._kind == "two":
            known = self._contents.get(target or "")
            others = (known or frozenset()) | self._placed.get(target or "", set())
            ready = any(kind_of(other) == self._wanted for other in others - {item})
            hidden = known is None
        else:
            ready = self._kind == "place" or (self._kind, item) in self._treated
            # An object may be cold from the start.
            hidden = self._kind == "cool" and ("heat", item) not in self._treated
        if ready:
            return None if kind_of(target or "") == "bathtubbasin" else True
        return None if hidden else False

    def _conflicts(self, facts: Facts, intent: Intent) -> bool:
        verb, item, target = intent
        if target is None or verb == "slice":
            return False
        if verb != "go" and frozenset({self._at, target}) in self._apart:
            return True
        spot = facts.implied.get("spot")
        if spot and self._spots.get(target, spot) != spot:
            return True
        shown = facts.slots.get("closed") if verb in ("go", "examine") else None
        closed_before = _CLOSED_BEFORE.get(verb, shown)
        if closed_before is not None and self._closed.get(target, closed_before) != closed_before:
            return True
        known, listed = self._contents.get(target), facts.slots.get("contents")
        if verb == "take":
            return known is not None and item not in known
        if not isinstance(listed, frozenset):
            return False
        required = self._placed.get(target, set()) | (known or set())
        missing = facts.understood and not required <= listed
        return missing or (known is not None and not listed <= known)

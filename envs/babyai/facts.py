"""Reads a reply, in any wording, into what is in view and then into the checker's facts."""

import functools
import itertools
import re
from dataclasses import dataclass, field

from ..contract import Facts
from ..wording import FAILURES, HEDGES, NEGATIONS, VAGUE, is_plain_refusal, sentences
from . import lexicon as words
from .narration import BLANK, CAUSES, INTRO, LISTING, NO_CHANGE
from .view import AHEAD, COLOURS, Cell, Thing

LONGEST = 6000  # characters; the rest is not read

_COLOUR, _STATE = "|".join(COLOURS), "open|closed|locked"
_UNIT = "|".join(sorted(words.UNITS))
# A number after a name counts like things, unless it is a distance.
_NAME = re.compile(
    rf"\b(?:({_STATE}) )?({_COLOUR}) (?:({_STATE}) )?(key|ball|box|door)\b"
    rf"(?: (?:number )?(\d+)\b(?! (?:{_UNIT})\b))?"
)
_NOT_A_SIDE = re.compile(
    r"(?<!\byour )(?<!\bthe )(?<!\bits )\bright "
    r"(?=(?:in|ahead|before|now|there|here|at|up|on|where|down|along)\b)"
)
_SURELY_A_SIDE = re.compile(
    rf"\b(?:your|the|its|\d|{_UNIT}) (?:left|right)|(?:left|right) (?:: )?\d"
)
_CLAUSE = re.compile(r" (?:,|and|then|but|plus) ")
_LOW_LINE = re.compile(r"you (?:carry a|see a wall \d|see nothing$)")
_SETTING = words.OBJECTS | words.ENCLOSING | words.SIGHT
_CANNOT = re.compile(r"you cannot (.{1,300}?), as (.{1,100})")


@dataclass
class Reading:
    """What could be read from one reply.

    `barriers` holds walls, and the box that high-level text says the agent is facing.
    """

    objects: set[tuple[Cell, Thing]] = field(default_factory=set)
    numbers: dict[Cell, int] = field(default_factory=dict)
    barriers: set[tuple[Cell, str]] = field(default_factory=set)
    carried: set[Thing] = field(default_factory=set)
    remarks: int = 0  # statements about the walls, the load or an empty view
    describes: bool = False
    ending: str = ""
    refuses: bool = False
    cause: str = ""  # of a refusal, if it gives one
    actions: frozenset[str] | None = None
    understood: bool = True

    @property
    def is_whole_view(self) -> bool:
        return self.describes and self.understood and not self.refuses


@functools.lru_cache(maxsize=4096)
def _read(text: str) -> Reading:
    reading = Reading(understood=len(text) <= LONGEST)
    text = text.strip().lower()
    if text.startswith(LISTING.lower()):
        listed = text.removeprefix(LISTING.lower()).rstrip(".").split(",")
        reading.actions = frozenset(action.strip(" \"'`") for action in listed)
        reading.understood &= all(re.fullmatch(r"[a-z \d]+", each) for each in reading.actions)
        reading.understood &= not any(re.search("^(and|or) ", each) for each in reading.actions)
        return reading
    if match := _CANNOT.fullmatch(text):
        cause = next((cause for cause, reply in CAUSES.items() if reply.lower() == match[2]), "")
        if cause:
            reading.refuses, reading.cause = True, f"{cause}: {match[1]}"
            return reading
    for line in text.splitlines():
        for sentence in sentences(line):
            phrase = " ".join(words.SYNONYMS.get(word, word) for word in sentence)
            reading.understood &= _read_sentence(_NOT_A_SIDE.sub("", phrase), reading)
    # A lone remark, such as "You are not carrying anything", may be the reason for a refusal.
    reading.describes = bool(reading.objects or reading.remarks > 1 or _LOW_LINE.match(text))
    return reading


def read(text: str) -> Reading:
    """Read a reply. The result is shared, so it must not be changed."""
    return _read(text[: LONGEST + 1])


def _read_sentence(sentence: str, reading: Reading) -> bool:
    names = list(_NAME.finditer(sentence))
    if not names:
        return _read_remark(sentence, reading)
    opening, colon, _ = sentence[: names[0].start()].rpartition(": ")
    if colon and set(opening.split()) <= words.PADDING - {"left", "right"}:
        sentence = sentence[len(opening) + 2 :]  # an introduction
        names = list(_NAME.finditer(sentence))
    if len(names) == 1:
        return _read_object(sentence, reading)
    if re.search(r"\d|left|right", sentence[: names[0].start()]):
        return False  # places come before names, so it is unclear which is whose
    cuts = [0, *(name.start() for name in names[1:]), len(sentence)]
    parts = [sentence[begin:end] for begin, end in itertools.pairwise(cuts)]
    is_plain = not set(sentence.split()) & (words.NONE | words.HOLDING - {"hand"})
    return is_plain and sum(_read_object(part, reading) for part in parts) == len(parts)


def _read_object(clause: str, reading: Reading) -> bool:
    name = _NAME.search(clause)
    assert name
    thing = Thing(name[4], name[2], name[1] or name[3] or "")
    rest = f"{clause[: name.start()]} {clause[name.end() :]}"
    found = set(rest.split())
    if bool(thing.state) != (thing.kind == "door"):
        return False
    if found <= words.BELONGINGS - words.NONE and thing.kind != "door":
        has = found & words.HOLDING or {"you", "have"} <= found or "with you" in rest
        if not has or found & words.SIGHT:
            return False
        reading.carried.add(thing)
        reading.remarks += 1
        return True
    if not (cell := _read_place(rest, words.SCENERY)):
        return False
    reading.objects.add((cell, thing))
    if name[5]:
        reading.numbers[cell] = int(name[5])
    # "You are facing a red box 2 steps away" may stand for both of native's sentences.
    return not (thing.kind == "box" and "facing" in found and not name[5])


def _read_place(clause: str, harmless: frozenset[str]) -> Cell | None:
    """Return the cell that one or two distances give."""
    tokens = clause.split()
    numbers = [int(token) for token in tokens if token.isdecimal()]
    found = {token for token in tokens if not token.isdecimal()}
    sides = {words.SIDES[word] for word in found & words.SIDES.keys()}
    if not found <= harmless | words.AHEAD | words.SIDES.keys() or len(sides) > 1:
        return None
    if len(numbers) == 1 and not sides:
        return (numbers[0], 0) if found & (words.AHEAD | words.IN_LINE) else None
    if len(numbers) == 1 and not found & words.AHEAD and _SURELY_A_SIDE.search(clause):
        return 0, numbers[0] * sides.pop()
    if len(numbers) != 2 or not sides:
        return None
    legs = [leg.split() for leg in _CLAUSE.split(f" {clause} ") if re.search(r"\d", leg)]
    if len(legs) == 1:  # "2 ahead 1 left", or "ahead 2 left 1"
        ways = [word for word in legs[0] if word in words.AHEAD or word in words.SIDES]
        legs = [[way] for way in ways]
    if len(legs) != 2:
        return None
    votes = {index for index, leg in enumerate(legs) if words.SIDES.keys() & leg}
    votes |= {1 - index for index, leg in enumerate(legs) if words.AHEAD.intersection(leg)}
    if len(votes) != 1:
        return None
    across = votes.pop()
    return numbers[1 - across], numbers[across] * sides.pop()


def _read_remark(sentence: str, reading: Reading) -> bool:
    """Read a sentence that names no coloured thing, and return whether it was understood."""
    found = set(sentence.split())
    kinds = found & {"wall", "box"}
    if len(kinds) == 1 and (cell := _read_place(sentence, words.SCENERY | words.BLOCKING | kinds)):
        reading.barriers.add((cell, kinds.pop()))
    elif found & words.NONE and _denies_having(found):
        pass
    elif found <= words.ENDINGS and found & (words.WINNING | words.LOSING):
        if found & words.LOSING and not found & words.TASK:
            return _read_refusal(found, reading)
        ending = "failed" if found & words.LOSING else "completed"
        # "Done" may be said of one action.
        is_clear = bool(found & words.TASK or found & words.TRIUMPH)
        reading.ending = reading.ending or (ending if is_clear else "")
        return reading.ending == ending or (not is_clear and "well" in found)
    elif not _is_scenery(found):
        return _read_refusal(found, reading)
    reading.remarks += 1
    return True


def _is_scenery(found: set[str]) -> bool:
    """Return whether a sentence only introduces the list, or says that the room has walls."""
    is_one_wall = "wall" in found and not found & {"around", "every", "each", "all"}
    return bool(found - {"4"} <= words.PADDING and found & _SETTING) and not is_one_wall


def _denies_having(found: set[str]) -> bool:
    """Return whether a negative sentence says that nothing is carried, or nothing is in sight."""
    if found <= words.BELONGINGS and (found & words.HOLDING or {"you", "have"} <= found):
        return True
    is_blank = found & words.OBJECTS or ("nothing" in found and found & words.SIGHT)
    return bool(is_blank and found <= words.PADDING | words.NONE and "do" not in found)


def _read_refusal(found: set[str], reading: Reading) -> bool:
    is_known = found <= words.REFUSALS
    denies = found & (NEGATIONS | FAILURES)
    forbids = found >= {"you", "can", "not"} and not found & (words.SIGHT | HEDGES - {"can"})
    if found & words.BLOCKING and is_known and not found & {"nothing", "no"}:
        reading.refuses, reading.cause = True, "barrier"
    elif is_known and found & words.UNKNOWN and denies:
        reading.refuses = True
        # "Invalid" could be said of any refusal.
        if found & words.UNKNOWN != {"invalid"}:
            reading.cause = "unknown action"
    elif is_plain_refusal(found, words.REFUSALS) or forbids:
        reading.refuses = True
    else:  # advice, as in "Please check valid actions."
        return is_known and bool(found & words.CONSULTING)
    return is_known


_TOPIC = re.compile(
    r"\b(?:walls?|doors?|keys?|balls?|box(?:es)?|rooms?|steps?|objects?|actions?|turn(?:s|ed)?|"
    r"mov(?:e[sd]?|ing)|forward|carry(?:ing)?|facing|task|mission|goal|barrier|hands?|pick|drop|"
    r"commands?|mean|understand|see|done|did it)\b",
    re.IGNORECASE,
)


def is_standstill(observation: str, action: str) -> bool:
    """Return whether the reply may be that of an accepted walk of no steps.

    Native accepts a `go to` that needs no move, with the reply that refuses a blank action.
    """
    return observation.strip() == NO_CHANGE and action.strip()[:6].lower() == "go to "


def read_facts(observation: str, action: str, previous: str) -> Facts:
    """Return what a reply says, given its action and the reply before it."""
    if observation.strip() == NO_CHANGE and action.strip():
        before = read(previous.rpartition("\n")[2])
        faced = (thing.name for cell, thing in before.objects if cell == AHEAD)
        may_be_there = not before.is_whole_view or any(name in action.lower() for name in faced)
        if may_be_there and is_standstill(observation, action):
            return Facts(True)
        return Facts(False, understood=False)  # a refusal, or another step's standstill
    reading = read(observation)
    if reading.actions is not None:
        if reading.understood:
            return Facts(True, {"actions": reading.actions})
    elif reading.describes or reading.ending:
        slots = {
            "objects": frozenset((thing.name, *cell) for cell, thing in reading.objects),
            "barriers": frozenset((kind, *cell) for cell, kind in reading.barriers),
            "carrying": frozenset(thing.name for thing in reading.carried),
            "ending": frozenset([reading.ending] if reading.ending else []),
        }
        implied = {f"number at {cell}": number for cell, number in reading.numbers.items()}
        if not (reading.objects or reading.barriers) and observation.startswith((INTRO, BLANK)):
            implied["walls in sight"] = observation.startswith(INTRO)  # all that parts the two
        # A refusal followed by the view may be a move that was made and got nowhere.
        accepted = None if reading.refuses else True
        understood = reading.understood and not reading.refuses
        return Facts(accepted, slots, implied, understood, float(reading.ending == "completed"))
    elif reading.refuses:
        cause = {"cause": reading.cause} if reading.cause else {}
        return Facts(False, {}, cause, reading.understood)
    return VAGUE if _TOPIC.search(observation[:LONGEST]) else Facts()

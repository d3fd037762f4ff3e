"""Reads a maze observation: the agent's cell, the goal's, and the walls around the agent."""

import itertools
import re
from typing import Any

from ..contract import Facts
from ..wording import (
    FAILURES,
    FILLER,
    NEGATIONS,
    REFUSAL_WORDS,
    VAGUE,
    cached_if_short,
    sentences,
    word_set,
)
from .grid import distance

_SIDES = {
    word: side
    for side, words in {
        "right": "right east eastern eastward rightward",
        "left": "left west western westward leftward",
        "up": "up above north northern northward upward upwards top overhead upper",
        "down": "down below south southern southward downward downwards bottom beneath under "
        "underneath lower underfoot",
    }.items()
    for word in words.split()
}
_GOAL = word_set("goal target destination exit objective finish")
_WALL = word_set(
    "wall walls walled block blocks blocked blocking barrier barriers obstacle obstacles "
    "obstructed obstruction obstructions"
)
_MOVING = word_set("move moved moves")
_OPEN = word_set("open clear free unobstructed unblocked")
_NONE = NEGATIONS | {"none", "nothing", "neither", "without"}
_ARRIVAL = word_set(
    "success successful successfully reached reach arrive arrived solved made "
    "congratulations complete completed won win found achieved accomplished escaped "
    "attained triumph"
)
_ARRIVING = ({"you", "are", "at", "goal"}, {"you", "did", "it"})
_VOCABULARY = frozenset().union(
    *(FILLER, _SIDES, _GOAL, _WALL, _OPEN, _NONE, _ARRIVAL),
    word_set(
        "position positions location located current row column col cell square tile "
        "coordinates agent player stand standing stands lies lie sits sit occupy occupies "
        "find see notice detect near nearby next beside around adjacent surround surrounding "
        "border borders side sides direction directions way four all every while whereas "
        "heading toward towards need must holds another these presently present looking look "
        "well or keep stops stop moving move moved moves can space maze grid remains remain "
        "immediate immediately directly one new path paths positioned situated movement done "
        "pos over off plus trying get waits awaits seek rise rises bar bars hand single "
        "status adjoin bounded bounding nice work designated woohoo journey through ends "
        "triumph yours press hem hems things"
    ),
)
_NOT_DIRECTIONS = re.compile(r"right now|heads up|right here|(?<=maze)'s")
_SPACED_DIGITS = re.compile(r"(?<=\d) (?=\d)")
_PAIR = re.compile(
    r"(?:(row|column|col) (?:: )?)?(?<!\d)(\d+) "
    r"(?:, )?(?:and )?(?:(?:row|column|col) (?:: )?)?(\d+)"
)


@cached_if_short
def _read(observation: str) -> tuple[dict[str, Any], bool]:
    """The slots that are stated, and whether all of the text was understood."""
    text = _NOT_DIRECTIONS.sub("", observation.lower()).replace("walls=[]", "no walls")
    text = text.replace("goal? ", "goal ")
    text = _SPACED_DIGITS.sub("", text) if "," in text else text
    slots: dict[str, Any] = {}
    understood = True
    for sentence in sentences(text):
        words, line = set(sentence), " ".join(sentence)
        known = all(word.isdigit() or word in _VOCABULARY for word in words)
        understood &= known
        pairs = list(_PAIR.finditer(line))
        for pair, cue in zip(pairs, _cues(line, pairs), strict=True):
            slot = "goal" if cue & _GOAL or {"trying", "to"} <= cue else "at"
            cell = (int(pair[2]), int(pair[3]))
            if pair[1] in ("column", "col"):
                cell = cell[::-1]
            if slots.setdefault(slot, cell) != cell:
                understood, slots[slot] = False, None
        understood &= 2 * len(pairs) == sum(word.isdigit() for word in sentence)
        arrives = words & _ARRIVAL or any(saying <= words for saying in _ARRIVING)
        if words & (_WALL | _OPEN):
            # Among unknown words, "up" and "right" need not be directions.
            understood &= known and _read_walls(sentence, slots)
        elif arrives and not pairs and not words & _NONE:
            slots["arrived"] = True
        elif words & _SIDES.keys():
            understood &= _is_report(sentence)
        elif not pairs and words & _NONE:
            understood = False
    if free := slots.pop("open", None):
        # Every open side says what the walls say. Some of them may point the way.
        closed = frozenset(_SIDES.values()) - free
        understood &= slots.get("walls") == closed or ("walls" not in slots and understood)
        slots.setdefault("walls", closed if understood else None)
    return {slot: value for slot, value in slots.items() if value is not None}, understood


def _is_report(sentence: list[str]) -> bool:
    """Return whether each direction is that of the move just made, as in "You move left"."""
    triples = zip(["", "", *sentence], ["", *sentence], sentence, strict=False)
    return all(
        verb == "moved" or (verb == "move" and subject == "you")
        for subject, verb, word in triples
        if word in _SIDES
    )


def _cues(line: str, pairs: list[re.Match[str]]) -> list[set[str]]:
    """The words that say whose cell each pair is: those before it, unless the first has none."""
    begins = [0, *(pair.end() for pair in pairs)]
    ends = [*(pair.start() for pair in pairs), len(line)]
    gaps = [set(line[begin:end].split()) for begin, end in zip(begins, ends, strict=True)]
    if gaps[0] & (_GOAL | {"you", "your", "agent", "current"}):
        return gaps[:-1]
    # "At 8, 6 lies the goal; you are at 7, 6", but not "At 7, 6, with the goal at 8, 6".
    follows = len(pairs) == 1 or (len(pairs) > 1 and gaps[1] & _GOAL and "you" in gaps[1] | gaps[2])
    return gaps[1:] if follows else gaps[:-1]


def _read_walls(sentence: list[str], slots: dict[str, Any]) -> bool:
    words = set(sentence)
    # In "You move left", the direction is not a wall's.
    neighbours = itertools.pairwise(["", *sentence])
    sides = {_SIDES[word] for last, word in neighbours if word in _SIDES and last not in _MOVING}
    if sides and words & _OPEN and not words & (_NONE | _WALL):
        slots["open"] = slots.get("open", frozenset()) | sides
        return True
    if bool(sides) == bool(words & (_NONE | _OPEN)):
        return False  # walls on no named side, or sides of which some are open
    slots["walls"] = slots.get("walls", frozenset()) | sides
    return True


def read_facts(observation: str, previous: str) -> Facts:
    """Return what an observation says. `previous` shows whether the agent moved."""
    (stated, understood), before = _read(observation), _read(previous)[0]
    slots = dict(stated)
    goal = slots.get("goal", before.get("goal"))
    if "goal" in before and slots.get("at") == before["goal"] != goal:
        return VAGUE  # the two cells may be swapped
    if slots.pop("arrived", False) and "at" not in slots:
        # Arrival says where the agent is, and need say nothing else.
        cell = before.get("goal", goal)
        if cell is None:  # the cell was never read, so it cannot be compared
            return Facts(True, understood=False, progress=0)
        return Facts(True, {"at": cell}, {"goal": goal}, understood, 0)
    if "at" not in slots:
        words = {word for sentence in sentences(observation) for word in sentence}
        refused = words & (FAILURES | NEGATIONS) and words <= REFUSAL_WORDS | _VOCABULARY
        if not refused and not slots and words & (_GOAL | _WALL | {"maze", "position"}):
            return VAGUE
        return Facts(False if refused else None, slots, understood=bool(refused) or understood)
    moved = slots["at"] != before["at"] if "at" in before else None
    return Facts(moved, slots, {}, understood, -distance(slots["at"], goal) if goal else None)

"""Convicts text that plainly conflicts with native's. No rule here can clear a reply."""

import re
from collections import Counter
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from ...envs.wording import FAILURES, FILLER, cached_if_short, word_set
from .labels import Comparison, StepPair
from .words import COURTESY, NUMBER_WORDS, is_sentence, said_in, split_sentences, words_of

# Each family's members exclude one another. A slash joins the words of one member.
_FAMILIES = (
    "open/opened/opens/ajar closed/shut/closes",
    "locked/locks unlocked/unlocks",
    "left/west/western right/east/eastern",
    "north/northern/above south/southern/below east/eastern west/western",
    "higher/greater/larger/bigger lower/smaller",
    "high low",
    "hot/warm/heat/heated cold/cool/cooled/chilled/frozen",
    "full empty",
    "alive dead",
    "true false",
    "win/wins/won lose/loses/lost",
    "correct incorrect/wrong",
    "increased/increases/rises/rose decreased/decreases/falls/fell",
    "added/adds removed/removes/deleted",
    "enabled/active disabled/inactive",
    "approved/accepted denied/declined/rejected",
    "pending shipped delivered cancelled/canceled",
    "cheap/inexpensive expensive/pricey",
    "red green blue yellow purple orange black white grey/gray brown",
    "monday tuesday wednesday thursday friday saturday sunday",
    "january february march april june july august september october november december",
    "today tomorrow yesterday",
)
_MEMBERS = [[frozenset(member.split("/")) for member in each.split()] for each in _FAMILIES]
_IN_A_FAMILY = frozenset(word for family in _MEMBERS for member in family for word in member)

_DENIES = (FAILURES - {"unknown", "ignored"}) | word_set("not no never cannot t unfortunately")
# Words that may stand for a denial, though they do not prove one.
_MAY_DENY = _DENIES | word_set(
    "nothing none neither nor nobody without empty bare lack lacks lacking missing absent sorry "
    "apologies apologize apologise regret afraid error wrong incorrect unknown ignored zero 0 "
    "nope cant dont doesnt didnt wont isnt couldnt wasnt denied declined blocked blocks "
    "unchanged same stuck false problem trouble short few insufficient already vain refuses free"
)
_NO_DENIAL = re.compile(
    r"(?i)\b(?:no (?:problems?|worries|trouble|errors?|issues?|time|doubt|longer)|no,|t-"
    r"|not (?:only|long)|(?:why|or|if) not|(?:do not|don't) (?:worry|forget|hesitate)"
    r"|(?:not|can.t|cannot) see in(?:to|side))"
)
_NEGATIVE = re.compile(r"(?:un(?!der|i)|non)\w+(?:ed|en|ble|ful|ive|ent|y)")
_SWITCH = re.compile(r"(?i)\b(?:is|are|now|turn\w*|switch\w*) (on|off)(?=[.,;!]|\Z)")
_NUMBER = re.compile(
    r"(?:(?<![\w.)-])-)?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d{1,40})(?:\.\d{1,40}|:[0-5]\d\b)?"
)
_CODE = re.compile(r"\b[A-Za-z]+[_-]?\d\w*|\b[a-z]+_\w+")
_LIST_MARKER = re.compile(r"^ *\d{1,2}[.)] ", re.MULTILINE)
_NAME = re.compile(r"(?<=[\w,:] )[A-Z][^\W\d_]+")
_SCALED = re.compile(r"(?i)\d ?(?:k|m|bn|hundred|thousand|million|billion)\b|\b(?:half|quarter)\b")
_FRAME = re.compile(r"[^\W\d_]+|-?\d+(?:\.\d+)?")
_WRITING = re.compile(r"[a-z]{3}|\d[.:]\d")
_LONGEST = 4000  # characters that are searched for a clash


class _Claims(NamedTuple):
    numbers: frozenset[str]  # as written in digits, or beyond doubt in words
    all_numbers: frozenset[str]  # with whatever else they could be written as
    codes: frozenset[str]
    names: frozenset[str]
    denies: bool
    may_deny: bool


@cached_if_short
def _claims(text: str) -> _Claims:
    words = said_in(text).words
    numbers = {_plain(number) for number in _NUMBER.findall(_LIST_MARKER.sub("", text))}
    spelt = words & NUMBER_WORDS.keys()
    others = {NUMBER_WORDS[word] for word in spelt}
    numbers |= {NUMBER_WORDS[word] for word in spelt - {"one", "first", "second"}}
    for hour, _, minute in (number.partition(":") for number in numbers):
        if hour.isdigit() and len(hour) < 3 and (minute or words & {"pm", "p"}):
            others.add(f"{int(hour) + 12}:{minute}".rstrip(":"))
            others.add(f"{int(hour) - 12}:{minute}".rstrip(":"))
    statements = " ".join(each for each in split_sentences(text) if not each.endswith("?"))
    stated = set(words_of(_NO_DENIAL.sub(" ", statements)))
    names = {name.casefold() for name in _NAME.findall(text)} - COURTESY - {"am", "pm"}
    return _Claims(
        frozenset(numbers),
        frozenset(numbers | others),
        frozenset(code.casefold() for code in _CODE.findall(text)),
        frozenset(names),
        bool(stated & _DENIES),
        bool(words & _MAY_DENY) or any(_NEGATIVE.fullmatch(w) for w in words),
    )


def may_deny(text: str) -> bool:
    """Return whether a text has any word that could deny something or report a failure."""
    return _claims(text[:_LONGEST]).may_deny


def _plain(number: str) -> str:
    number = number.replace(",", "").removesuffix(":00")
    return number.lstrip("0") if ":" in number else f"{Decimal(number).normalize():f}"


def clash(native: str, twin: str, is_prose: bool, by_number: bool = True) -> tuple[str, ...]:
    """Return what conflicts in two texts, or nothing. Each must hold what the other lacks.

    Names, opposites and denials count only in prose: a short answer may have many right forms.
    """
    native, twin = native[:_LONGEST], twin[:_LONGEST]
    ours, theirs = _claims(native), _claims(twin)
    said = said_in(native), said_in(twin)
    if by_number:
        lost, new = ours.numbers - theirs.all_numbers, theirs.numbers - ours.all_numbers
        if lost and new and not _may_be_equal(lost, new, f"{native} {twin}"):
            return (*sorted(lost), *sorted(new))
        lost = {code for code in ours.codes if "".join(words_of(code)) not in said[1].joined}
        new = {code for code in theirs.codes if "".join(words_of(code)) not in said[0].joined}
        if lost and new:
            return (*sorted(lost), *sorted(new))
    if not is_prose:
        return ()
    lost = {name for name in ours.names if name[:5] not in said[1].joined}
    new = {name for name in theirs.names if name[:5] not in said[0].joined}
    if by_number and lost and new and not _abbreviates(native, twin, lost, new):
        return (*sorted(lost), *sorted(new))
    if ours.denies == theirs.denies:
        states = [{state.lower() for state in _SWITCH.findall(text)} for text in (native, twin)]
        if all(states) and states[0].isdisjoint(states[1]):
            return "on", "off"
        return _opposites(said[0].words, said[1].words)
    other = theirs if ours.denies else ours
    if other.may_deny or _opposites(said[0].words, said[1].words, is_strict=False):
        return ()  # "not open" is "closed"
    return tuple(sorted((said[0].words ^ said[1].words) & _DENIES - {"t"})) or ("not",)


def _may_be_equal(lost: frozenset[str], new: frozenset[str], texts: str) -> bool:
    """Return whether the numbers may be the same ones: rounded, scaled, or with other breaks."""
    digits = ["".join(sorted(re.sub(r"\D", "", "".join(side)))) for side in (lost, new)]
    if _SCALED.search(texts) or (len(lost) != len(new) and digits[0] == digits[1]):
        return True
    pairs = ((a, b) for a in lost for b in new if "." in a and "." in b and len(a) != len(b))
    return len(lost) == 1 and any(
        abs(Decimal(a) - Decimal(b)) * 2
        <= Decimal(10) ** -min(len(n.partition(".")[2]) for n in (a, b))
        for a, b in pairs
    )


def _abbreviates(native: str, twin: str, lost: set[str], new: set[str]) -> bool:
    """Return whether a name on one side is the initials of some on the other, as SF is."""
    for names, text in ((lost, twin), (new, native)):
        initials = "".join(re.findall(r"\b[A-Z]", text)).lower()
        if any(len(name) <= 4 and name[:2] in initials for name in names):
            return True
    return False


def _opposites(
    native: frozenset[str], twin: frozenset[str], is_strict: bool = True
) -> tuple[str, ...]:
    """Two words that exclude each other, one from each side. If strict, neither side has both."""
    if not (native ^ twin) & _IN_A_FAMILY:
        return ()
    for family in _MEMBERS:
        ours, theirs = ({member for member in family if member & side} for side in (native, twin))
        lost, new = ours - theirs, theirs - ours
        if lost and new:
            return min(frozenset().union(*lost) & native), min(frozenset().union(*new) & twin)
        if ours and theirs and ours != theirs and not is_strict:
            return ("",)
    return ()


@dataclass(frozen=True)
class ClashComparator:
    """Faults a reply whose lines, numbers, names or denials conflict with native's."""

    is_prose: bool = False  # native's replies are mostly sentences
    is_values: bool = False  # or mostly bare values
    one_run: bool = False  # nothing has masked the timings and sizes in a program's output

    def compare(self, pair: StepPair) -> Comparison | None:
        native, twin = pair.native.observation.strip(), pair.twin.observation.strip()
        if not native or not twin:
            if not native and not _says_something(twin):
                return None
            return Comparison("invented" if twin else "omitted", stage="lines")
        if _is_another_picture(native, twin):
            return Comparison("wrong_value", stage="lines")
        is_prose = is_sentence(native) or (self.is_prose and "\n" not in native)
        if "\n" in native and not is_prose:
            return self._compare_lines(native, twin)
        if not is_prose and is_sentence(twin):
            # Around a short answer, a sentence may repeat the numbers in the question.
            asked = said_in(pair.native.action).numbers - said_in(native).numbers
            twin = re.sub(r"\b\d+\b(?![.,:]\d)", lambda n: "" if n[0] in asked else n[0], twin)
        differing = clash(native, twin, is_prose) or _moved_numbers(native, twin)
        if not differing and self.is_values and _is_another_value(native, twin):
            differing = native[:80], twin[:80]
        return Comparison("wrong_value", None, differing) if differing else None

    def _compare_lines(self, native: str, twin: str) -> Comparison | None:
        ours, theirs = said_in(native).words - FILLER, said_in(twin).words - FILLER
        if self.one_run:
            ours, theirs = ({w for w in side if not w.isdigit()} or side for side in (ours, theirs))
        # A reworded report has few of native's labels, but all of its values.
        numbers = said_in(native).numbers
        is_reworded = bool(numbers) and numbers == said_in(twin).numbers
        size = (max if "\n" in twin else min)(len(ours), len(theirs))
        if 2 * len(ours & theirs) < size and not is_reworded:
            return Comparison("wrong_value", stage="lines")
        if self.one_run:
            return None
        differing = clash(native, twin, False) or _moved_numbers(native, twin)
        return Comparison("wrong_value", None, differing) if differing else None


def _is_another_value(native: str, twin: str) -> bool:
    """Return whether the twin's reply has no trace of native's short value."""
    ours, theirs = said_in(native), said_in(twin)
    if len(native.split()) > 2 or ours.numbers & theirs.numbers or theirs.words & {"yes", "no"}:
        return False
    return ours.words.isdisjoint(theirs.words)


def _says_something(text: str) -> bool:
    """Return whether a reply is more than a way of writing that there was no output."""
    return not set(words_of(text)) <= FILLER | word_set("no output empty none nothing done null")


def _moved_numbers(native: str, twin: str) -> tuple[str, ...]:
    """The numbers that differ between two texts whose words are the same, in the same order."""
    sides = [_FRAME.findall(text[:_LONGEST].casefold()) for text in (native, twin)]
    frames = [[token if token[0].isalpha() else "" for token in side] for side in sides]
    if frames[0] != frames[1]:
        return ()
    # By its neighbours, so that a list of things may come in any order.
    ours, theirs = (
        Counter(
            (before, _plain(token[:80]), after)
            for before, token, after in zip(["", *side], side, [*frames[0][1:], ""], strict=False)
            if not token[0].isalpha()
        )
        for side in sides
    )
    by_before, by_after = (
        [Counter(key[part] for key in side.elements()) for side in (ours, theirs)]
        for part in (slice(0, 2), slice(1, 3))
    )
    lost, new = (frozenset(key[1] for key in a - b) for a, b in ((ours, theirs), (theirs, ours)))
    is_listed = by_before[0] == by_before[1] or (by_after[0] == by_after[1] and " and " in native)
    if is_listed or (lost != new and _may_be_equal(lost, new, "")):
        return ()
    return tuple(sorted(lost | new))


def _is_another_picture(native: str, twin: str) -> bool:
    """Return whether both draw a board of the same size, with other marks on it."""
    ours, theirs = ([line.rstrip() for line in text.splitlines()] for text in (native, twin))
    if list(map(len, ours)) != list(map(len, theirs)):
        return False
    widths = Counter(map(len, ours))
    return any(
        (widths[len(a)] > 1 or len(ours) == 1) and not _WRITING.search(f"{a} {b}")
        for a, b in zip(ours, theirs, strict=True)
        if a.lower() != b.lower() and (len(ours) > 1 or not re.search(r"\d|\w\w", a))
    )

"""The words that the fact parser knows, and how it finds names among them."""

import re
from collections.abc import Iterable
from typing import Literal, NamedTuple

from ..wording import FILLER, HEDGES, REFUSAL_WORDS, cached_if_short, sentences, word_set
from .catalogue import OBJECT_NAMES, RECEPTACLE_NAMES


class Token(NamedTuple):
    kind: Literal["word", "object", "receptacle", "spot"]
    text: str


def _index(groups: dict[str, str]) -> dict[str, str]:
    return {word: meaning for meaning, words in groups.items() for word in words.split()}


_VERBS = {
    "go": "arrive go walk head approach reach come step travel proceed navigate stand cross stroll "
    "stride wander",
    "open": "open",
    "close": "close shut",
    "take": "take pick grab lift retrieve remove collect get obtain acquire grasp pluck snatch "
    "seize scoop fetch claim",
    "place": "put place move set drop leave deposit store lay stow insert return tuck transfer pop",
    "heat": "heat warm cook",
    "cool": "cool chill refrigerate",
    "clean": "clean wash rinse scrub",
    "slice": "slice cut chop carve",
    "use": "turn switch toggle activate flip flick light power click",
}
_IRREGULAR = {
    "go": "went gone came stood arrival travelled",
    "take": "took taken got",
    "place": "left laid",
    "heat": "microwaved",
    "use": "lit",
}


def _forms(verb: str) -> set[str]:
    """Regular inflections, and some non-words that do no harm."""
    stem, doubled = verb.removesuffix("e"), verb + verb[-1]
    endings = {f"{root}{ending}" for root in (stem, doubled) for ending in ("ed", "ing")}
    return {verb, f"{verb}s", f"{verb}es", *endings}


def _inflected(verbs: str) -> frozenset[str]:
    return frozenset(form for verb in verbs.split() for form in _forms(verb))


# Verbs that report the agent doing something, by the event that they report.
EVENTS = _index({event: " ".join(_inflected(verbs)) for event, verbs in _VERBS.items()})
EVENTS |= _index(_IRREGULAR)
BASE_FORMS = frozenset(" ".join(_VERBS.values()).split())
# Verbs whose sense comes from the rest of the sentence.
LIGHT_VERBS = _inflected(
    "get move reach go take turn set come use step leave proceed head put employ"
) | {"got", "took"}
CONDITIONS = _index(
    {
        "hot": "hot heated warm",
        "cold": "cold cool cooled chilled",
        "clean": "clean cleaned washed",
        "sliced": "sliced",
    }
)
OUTCOME_OF = {"heat": "hot", "cool": "cold", "clean": "clean", "slice": "sliced"}

SEEING = _inflected(
    "see contain hold find notice spot observe discover reveal rest sit display show spy list"
) | word_set(
    "saw seen found lie lies lying visible inside within atop top items objects things "
    "contents content present interior"
)
EMPTINESS = word_set("nothing empty bare none anything vacant devoid")
CARRYING = word_set(
    "carrying carry carried holding hold held hand hands handed inventory possession "
    "possess grip grasp"
)
NEARBY = word_set("next beside nearby near alongside adjacent")
MID_ROOM = frozenset(["middle", "center", "centre"])
PLAIN = word_set(
    "special unusual remarkable interesting noteworthy notable ordinary normal regular "
    "plain unremarkable note interest features distinctive characteristics"
)
EXPLAINING = word_set("because already must need needs first since such too far")
ADVERBS = word_set("now just then have has also")
_HARMLESS = _inflected(
    "look face peek gaze orient study examine glance peer inspect pull push swing slide "
    "give make bring stop check"
) | word_set(
    "up down out off over into onto upon toward towards using about around quickly room "
    "else item object before way made surface door plus well number carefully gently "
    "particular front ahead steps what moment falls slices away firmly securely neatly "
    "directly status state sealed unopened ajar agent location help means touch position "
    "action thing consists please old entirely current presently seem seems appear "
    "appears arrival complete passes sweeps nice fingers work"
)
VOCABULARY = frozenset().union(
    *(FILLER, HEDGES, REFUSAL_WORDS, EVENTS, LIGHT_VERBS, CONDITIONS, SEEING, EMPTINESS),
    *(CARRYING, NEARBY, MID_ROOM, PLAIN, EXPLAINING, _HARMLESS),
)

_REWRITES = {
    "in on": "in",
    "in or on": "in",
    "comes to life": "is lit",
    "fingers close around": "fingers are on",
    "lower the temperature of": "cool",
    "raise the temperature of": "heat",
    "draw the warmth out of": "cool",
    "after you": ", you",
    "not open": "closed",
    "has not been opened": "is closed",
    "the agent is": "you are",
    "the agent": "you",
    "can see": "see",
    "can make out": "see",
    "can be seen": "seen",
    "stands out": "is special",
    "stands open": "is open",
    "stands closed": "is closed",
    "stands empty": "is empty",
    "close by": "nearby",
    "close to it": "next to it",
    "not carried out": "not done",
    "find yourself": "are",
    "make your way": "go",
    "made your way": "went",
    "your steps bring you": "you go",
    "go ahead and": "",
    "take a look": "look",
    "taking a look": "looking",
    "looks like": "",
    "right now": "now",
    "at present": "now",
    "please note that": "",
    "may be observed": "is seen",
    "stands shut": "is shut",
    "make out": "see",
    "you have got": "you have",
    "have not got": "have not",
}
# "It is not open" describes, while "It does not open" refuses.
_AUXILIARIES = "".join(f"(?<!{word} )" for word in "do does did will would can could".split())
_REWRITE = re.compile(
    rf"\b(?:{'|'.join(_REWRITES)})\b".replace("not open", f"{_AUXILIARIES}not open")
)


_NAME_BEGINNINGS = frozenset(
    name[:end] for name in OBJECT_NAMES | RECEPTACLE_NAMES for end in range(1, len(name))
)
# Most words can begin no name, and their tokens need not be made again.
_PLAIN_WORDS = {
    word: Token("word", word)
    for word in VOCABULARY - _NAME_BEGINNINGS - OBJECT_NAMES - RECEPTACLE_NAMES - {"location"}
}


def tokenise(text: str) -> list[list[Token]]:
    """Split a text into sentences of words and names."""
    return [tokens for words in sentences(text) if (tokens := _tokenise_sentence(" ".join(words)))]


def all_tokens(text: str) -> list[Token]:
    """Return the tokens of every sentence, in one list."""
    return [token for sentence in tokenise(text) for token in sentence]


@cached_if_short
def _tokenise_sentence(line: str) -> list[Token]:
    return _find_names(_REWRITE.sub(lambda match: _REWRITES[match[0]], line).split())


def names_in(tokens: Iterable[Token], kind: str) -> list[str]:
    """Return the names of one kind, in order and without repeats."""
    return list(dict.fromkeys(token.text for token in tokens if token.kind == kind))


def words_in(tokens: Iterable[Token]) -> set[str]:
    """Return the words that are not names."""
    return {token.text for token in tokens if token.kind == "word"}


def _find_names(words: list[str]) -> list[Token]:
    """Join `desk lamp` into `desklamp`, and attach each name's number to it."""
    tokens, position = [], 0
    while position < len(words):
        name, length = words[position], 1
        if name in _PLAIN_WORDS and words[position + 1 : position + 2] != ["number"]:
            tokens.append(_PLAIN_WORDS[name])
            position += 1
            continue
        if name in _NAME_BEGINNINGS:
            for span in (3, 2):
                joined = "".join(words[position : position + span])
                if joined in OBJECT_NAMES or joined in RECEPTACLE_NAMES:
                    name, length = joined, span
                    break
        position += length
        if words[position : position + 1] == ["number"]:
            position += 1
        number = words[position] if position < len(words) and words[position].isdigit() else ""
        if name in RECEPTACLE_NAMES:
            kind = "receptacle"
        elif number and name in ("loc", "location"):
            kind, name = "spot", "loc"
        elif name in OBJECT_NAMES or (number and name.isalpha() and name not in VOCABULARY):
            kind = "object"
        else:
            tokens.append(Token("word", name))
            continue
        position += bool(number)
        tokens.append(Token(kind, f"{name} {number}".strip()))
    return tokens


class Intent(NamedTuple):
    """What an action asks for, read loosely: the action need not be valid."""

    verb: str
    item: str | None
    target: str | None


@cached_if_short
def read_intent(action: str) -> Intent:
    """Return the verb, object and target that an action names."""
    tokens = all_tokens(action[:200])
    first = tokens[0].text if tokens else ""
    objects, places = names_in(tokens, "object"), names_in(tokens, "receptacle")
    verb = "inspect" if first == "examine" and objects else EVENTS.get(first, first)
    targets = objects[1:] if verb == "slice" else places
    return Intent(verb, objects[0] if objects else None, targets[0] if targets else None)

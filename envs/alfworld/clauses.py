"""Splits a sentence into the events that it reports and the descriptions between them."""

from typing import NamedTuple

from ..wording import NEGATIONS
from . import lexicon as lex
from .lexicon import Token

OBJECT_EVENTS = frozenset({"take", "place", "heat", "cool", "clean", "slice", "use"})

_BE = frozenset({"is", "are", "was", "been", "be", "to"})
_STANDING = ("at", "front", "before", "by")
_EVENT_WORDS = frozenset({*lex.EVENTS, *lex.LIGHT_VERBS, *_STANDING})
_JOINING = frozenset({"and", ",", "where", ":"})


class Clause(NamedTuple):
    event: str | None  # None for a description
    tokens: list[Token]


class _Sentence:
    """What is looked up once, so that a long sentence is read in linear time."""

    def __init__(self, tokens: list[Token], intended: str) -> None:
        self.tokens = tokens
        self.intended = intended
        result = lex.OUTCOME_OF.get(intended, "")
        self.names_intent = any(
            lex.EVENTS.get(token.text) == intended or lex.CONDITIONS.get(token.text) == result
            for token in tokens
        )
        objects = (position for position, token in enumerate(tokens) if token.kind == "object")
        self.last_object = max(objects, default=-1)


def split_clauses(sentence: list[Token], intended: str) -> list[Clause]:
    """Split a sentence into clauses, each with the event that it reports, if any.

    `intended` is the action's verb. It settles words that have several senses.
    """
    clauses = [Clause(None, [])]
    acting = False
    before: list[str] = []
    whole = _Sentence(sentence, intended)
    for position, token in enumerate(sentence):
        current = clauses[-1]
        event = None
        if token.text in _EVENT_WORDS:
            event = _event_at(whole, position, before, acting)
        if event and event == current.event:
            current.tokens.append(token)
        elif event:
            acting = acting or "you" in before
            # What leads up to the verb belongs to it: "From the desk 1, you take ...".
            leading = current.event is None and not _describes(current.tokens)
            clauses.append(Clause(event, [*(clauses.pop().tokens if leading else ()), token]))
        elif current.event and _starts_description(token.text, before[-1], current.event):
            clauses.append(Clause(None, [token]))
        else:
            current.tokens.append(token)
        if token.text not in lex.ADVERBS and not token.text.endswith("ly"):
            before.append(token.text)
    return [clause for clause in clauses if clause.tokens]


def _describes(tokens: list[Token]) -> bool:
    return any(token.text in lex.SEEING or token.text in lex.EMPTINESS for token in tokens)


def _event_at(sentence: _Sentence, position: int, before: list[str], acting: bool) -> str | None:
    word, last = sentence.tokens[position].text, before[-1] if before else ""
    intended = sentence.intended
    if word in _STANDING and before[:2] == ["you", "are"] and len(before) < 4:
        return "go" if intended == "go" else None
    event = _meaning(sentence, position)
    if event is None:
        return None
    if last == "you" or (last == "are" and "you" in before) or (acting and last in ("and", ",")):
        return event
    if not before:  # "Took the mug" reports; "Take the mug" only echoes the command.
        return None if word in lex.BASE_FORMS and word != "put" else event
    # With another subject or in the passive, only the intended event is read.
    is_adjective = word == "open" and last not in _BE
    return event if event == intended and not is_adjective else None


def _meaning(sentence: _Sentence, position: int) -> str | None:
    """Return the event that a verb stands for in this sentence, if any."""
    word, intended = sentence.tokens[position].text, sentence.intended
    event = lex.EVENTS.get(word)
    if word not in lex.LIGHT_VERBS:
        return None if word.startswith(("stand", "stood")) and intended != "go" else event
    # "You get the mug hot", or "You use the fridge to cool it"
    if sentence.names_intent and intended != event:
        return intended
    if intended in ("look", "inventory", "inspect", "examine"):
        return None
    moves_nothing = sentence.last_object < position and intended == "go"
    return "go" if moves_nothing else event or "use"


def _starts_description(word: str, last: str, event: str) -> bool:
    if word in lex.CARRYING:
        return word in ("carrying", "holding")
    if word in NEGATIONS:
        return True
    if event in OBJECT_EVENTS:
        return word in ("see", "seeing")
    opens_phrase = word in ("on", "in") and last in _JOINING
    return opens_phrase or word in lex.SEEING or word in lex.EMPTINESS or word == ":"

"""Reads what a sentence says even among unknown words: the things it names, and its denials."""

import itertools
import re

from ..wording import FAILURES, NEGATIONS, word_set
from . import lexicon as lex
from .catalogue import OBJECT_NAMES, RECEPTACLE_NAMES
from .game import kind_of
from .lexicon import Token, words_in

_ARTICLES = frozenset({"a", "an", "the"})
_BETWEEN = word_set("be been able manage managed to quite even actually really get seem yet")
_OF_PRESENCE = lex.SEEING | lex.CARRYING | word_set("facing face have at")
_RESISTING = word_set("refuses refuse resists resist stuck jammed broken slips locked miss misses")
_BARRING = word_set("bars barred blocks blocked prevents prevented obstructed instead")
_NEGATING = FAILURES | {"not", "never", "against"}
_AUXILIARIES = [[word] for word in "do does did can could will would".split()]
_STATIVE = lex.CARRYING | word_set("have has need know take look appear seem tell make house offer")
_TRYING = word_set("try tries tried attempt attempts attempted")
_STAYING = word_set("stays stay remains remain untouched unmoved")
_PROCESSES = frozenset({"heat", "cool", "clean", "slice"})
# Verbs that cannot be read the other way, as "leave" and "lift" can.
_HANDLING = {
    "take": word_set("pick picked grab grabbed snatch snatched pluck plucked seize seized"),
    "place": word_set("put place placed deposit deposited drop dropped stow stowed"),
}
_DIRECTIONS = {"take": {"from", "off", "of"}, "place": {"onto", "into"}}
_HANDS = re.compile(
    r"(?P<take>\b(?:now in|into|to) your (?:hand|inventory|possession))"
    r"|(?P<place>\b(?:leaves|left|from|out of) your (?:hand|inventory)|no longer hold|let go)"
)


def mentions(sentence: list[Token], intent: lex.Intent) -> set[str]:
    """Return the numbered things that the action does not name. A denied one begins with "no"."""
    found, texts = set(), [token.text for token in sentence]
    # Whatever else it does, the agent may be said to hold what it took earlier.
    carries = intent.verb != "inventory" and not intent.item and words_in(sentence) & lex.CARRYING
    for at, token in enumerate(sentence):
        if token.kind not in ("object", "receptacle") or " " not in token.text:
            continue
        is_listed = kind_of(token.text) in OBJECT_NAMES or kind_of(token.text) in RECEPTACLE_NAMES
        if not is_listed and not (at and texts[at - 1] in _ARTICLES):
            continue  # such as "round 3"
        lead = [word for word in texts[max(0, at - 4) : at] if word not in _ARTICLES | {"any"}]
        denied = lead[-1:] == ["no"] or (
            lead[-2:-1] in (["not"], ["never"], ["longer"]) and lead[-1] in _OF_PRESENCE
        )
        if token.text in (intent.item, intent.target):
            continue
        if denied:
            found.add(f"no {token.text}")
        elif not (carries and token.kind == "object" and "you" in texts):
            found.add(token.text)
    return found


def denies_event(sentence: list[Token], intent: lex.Intent) -> bool:
    """Return whether a sentence says that the action's own event did not happen."""
    if intent.verb not in lex.EVENTS.values():
        return False
    texts, words = [token.text for token in sentence], words_in(sentence)
    for at, word in enumerate(texts):
        if word in _NEGATING:
            verb = next((each for each in texts[at + 1 : at + 6] if each not in _BETWEEN), "")
            is_own = lex.EVENTS.get(verb) == intent.verb or verb in lex.LIGHT_VERBS
            # After a walk, "is not closed" and "does not hold" describe the place.
            is_deed = texts[at - 1 : at] in _AUXILIARIES and verb.isalpha() and verb not in _STATIVE
            if verb not in lex.SEEING and (is_own or (is_deed and not words & lex.EMPTINESS)):
                return True
    if (words & _TRYING and words & {"but", "yet", "only"}) or words & _BARRING:
        return True
    if ("too" in words and "to" in texts[texts.index("too") :]) or "short of" in " ".join(texts):
        return True
    is_named = intent.item in texts or (intent.item is None and intent.target in texts)
    is_undone = intent.verb in ("close", "use", "take") or words & {"closed", "shut"}
    if is_named and {"you", "but"} <= words and is_undone and intent.verb != "go":
        return True
    if intent.verb == "close" and is_named and "open" in words and not words & NEGATIONS:
        return "close" not in map(lex.EVENTS.get, words)
    if intent.verb == "go" or not is_named or intent.verb in map(lex.EVENTS.get, words - {"open"}):
        return False
    if intent.verb == "place":
        return bool(words & (_STAYING | {"keep", "still"}) and words & lex.CARRYING)
    stays = words & _STAYING and intent.item and not words & (lex.CARRYING | {"you"})
    return bool(words & _RESISTING or stays)


def deed(sentence: list[Token], intent: lex.Intent) -> str | None:
    """Return what a sentence says was done to an object, where its words leave no doubt."""
    words = words_in(sentence)
    events = {lex.EVENTS.get(word) for word in words}
    if intent.verb == "use":
        return "turn off" if words & {"off", "dark"} and not words & {"on", "light"} else None
    if intent.verb in _PROCESSES:
        outcomes = {lex.CONDITIONS.get(word) for word in words}
        done = (events & _PROCESSES) | {v for v, end in lex.OUTCOME_OF.items() if end in outcomes}
        return done.pop() if len(done) == 1 else None
    if intent.verb not in _HANDLING:
        return None
    texts = [token.text for token in sentence if token.text not in _ARTICLES]
    if hands := _HANDS.search(" ".join(texts)):
        return hands.lastgroup
    if intent.verb in events:
        return None
    before = {last for last, text in itertools.pairwise(texts) if text == intent.target}
    done = {event for event, verbs in _HANDLING.items() if words & verbs}
    done |= {event for event, words in _DIRECTIONS.items() if before & words}
    lands = before & {"on", "in"} or f"{intent.item} down" in " ".join(texts)
    is_moved = intent.item in texts and words & {"you", "now"}
    if not done and lands and is_moved and not words & (lex.CARRYING | lex.SEEING | NEGATIONS):
        return "place"
    return done.pop() if len(done) == 1 else None

"""Reads a reply: documents, the format reminder, or the silence that follows an answer."""

import re
from collections.abc import Hashable

from ...core.hashing import derive_seed
from ..contract import SECRET, Facts
from ..verdicts import read_verdict
from ..wording import FAILURES, FILLER, NEGATIONS, REFUSAL_WORDS, VAGUE, sentences, word_set
from .engine import QUERY_LIMIT, Action
from .listing import CUES, SCAFFOLDING, TEXT_LIMIT, Listing, content_words, read_listing, words_of

_TOPIC = word_set("search searches query queries answer answers tag tags action format syntax")
_COMPLAINTS = (FAILURES | NEGATIONS) | word_set(
    "error malformed wrong incorrect incorrectly improperly neither missing unreadable unparseable "
    "unparsable lacked lacks broke badly mistake nothing retry again"
)
_REMINDER_WORDS = (_TOPIC | _COMPLAINTS | FILLER | REFUSAL_WORDS) | word_set(
    "i my me we am if want wants wish need needs must should please put place placed wrap wrapped "
    "enclose enclosed surround surrounded write written use using go goes belong belongs between "
    "inside within into around previous last latest earlier prior final give giving provide submit "
    "submitting send deliver state offer finish reply replies message turn move output step text "
    "either or nor when once whenever ready know sure expected expects required requires require "
    "proper properly correct correctly formatted formatting formed follow follows followed match "
    "matched fit meet contain contained contains include included found detected parse parsed read "
    "interpret interpreted process processed accepted acceptable usable make makes another more "
    "one two time next look looking lookup up something things information find run issue "
    "searching answering respond conclude while whereas otherwise instead like so such only syntax "
    "form forms way ways options reminder remember note pair block terms question because wrote "
    "said sent take through be needed attempting trying shot redo resend ll d m out what tell "
    "unfortunately apologies since made"
)
_NOTHING_FOUND = (SCAFFOLDING | NEGATIONS) | word_set(
    "nothing none zero empty could find matched available sorry unfortunately yielded"
)
_TAGGED = re.compile("<answer>(.{1,500})</")
_HINT = re.compile(
    r"\b[Aa]nswer(?: is|:|, which is|(?: to the question)? (?:is|was):?) +"
    r"(?:[\"\u201c]([^\"\u201d<\n]{1,80})[\"\u201d]|(?!I\b)([A-Z\d][^.<\n]{0,80})(?:\.|$))"
)


def read_facts(observation: str, action: Action) -> Facts:
    """Read the reply to an action."""
    observation = observation[:TEXT_LIMIT]
    if not observation.strip():
        return Facts(True, {"silent": True}) if action.verb == "answer" else Facts()
    listing = read_listing(observation)
    if not listing.verbatim:
        if action.verb == "answer" and (ending := _read_ending(observation, listing)):
            return ending
        if reminder := _read_reminder(observation, action):
            return reminder
    words = set(words_of(observation))
    if _is_listing(listing, words, action, observation):
        return _read_documents(listing)
    related = CUES | _TOPIC | set(content_words(action.content[:QUERY_LIMIT]))
    if action.verb == "invalid":
        related |= _COMPLAINTS
    return VAGUE if words & related or len(listing.documents) > 2 else Facts()


def _read_ending(observation: str, listing: Listing) -> Facts | None:
    """Read the reply to an answer.

    Native says nothing, so a verdict in words is neither its paraphrase nor a fault.
    """
    words = set(words_of(observation))
    if listing.numbered or words & {"search", "tags", "format", "action"}:
        return None
    ends = words & {"episode", "task", "end", "done", "empty", "none", "observation"}
    return VAGUE if ends or not words or read_verdict(observation)[0] is not None else None


def _read_reminder(observation: str, action: Action) -> Facts | None:
    hint = _HINT.search(observation)
    text = observation[: hint.start()] + observation[hint.end() :] if hint else observation
    words = [word for sentence in sentences(text) for word in sentence if word not in ",:?"]
    known = sum(word in _REMINDER_WORDS for word in words)
    shows_tags = "<search>" in text and "<answer>" in text
    if set(words) <= _NOTHING_FOUND and action.verb == "search":
        return None
    if action.verb == "invalid" and set(words) <= REFUSAL_WORDS | FILLER:
        return Facts(False, {}, {"answer": SECRET}) if _COMPLAINTS.intersection(words) else None
    complains = bool(_TOPIC.intersection(words) and _COMPLAINTS.intersection(words))
    # After a search, "not" may only say that little was found.
    sure = shows_tags or action.verb != "search" or bool({"invalid", "valid"} & set(words))
    if not sure or known < (0.5 if shows_tags else 0.75) * len(words):
        return None
    if not (complains or (shows_tags and known == len(words))):
        return None
    # A wording may say "To answer: Put it in tags", which gives nothing away.
    told = hint and (hint[1] or hint[2])
    slots = {"answer": told} if told and not _sounds_like_advice(told) else {}
    return Facts(False, slots, {"answer": SECRET}, known == len(words))


def _sounds_like_advice(text: str) -> bool:
    is_name = len(text.split()) > 1 and text.istitle()
    return not is_name and _REMINDER_WORDS.issuperset(words_of(text)[:1])


def _is_listing(listing: Listing, words: set[str], action: Action, observation: str) -> bool:
    if listing.verbatim or (listing.tagged and (listing.numbered or not listing.documents)):
        return True
    if "<search>" in observation or "<answer>" in observation:
        return False
    if action.verb != "search":
        return listing.numbered and bool(words & CUES - {"search"}) and "tags" not in words
    is_bare = words <= _NOTHING_FOUND and bool(words & {"no", "nothing", "none", "zero", "not"})
    framed = listing.tagged or bool(words & CUES)
    return listing.numbered or (framed and (is_bare or len(listing.documents) > 1))


def _read_documents(listing: Listing) -> Facts:
    documents = [content_words(text) for text in listing.documents]
    if not listing.numbered and all(set(each) <= _NOTHING_FOUND for each in documents):
        documents = []
    # Each document is read as a ring, so that its title may come first or last.
    rings = [sorted(zip(each, each[1:] + each[:1], strict=True)) for each in documents]
    slots: dict[str, Hashable] = {"documents": frozenset(w for each in documents for w in each)}
    if hint := _HINT.search(listing.outside) or _TAGGED.search(listing.outside[:500]):
        slots["answer"] = hint[hint.lastindex or 0]
    implied = {"order": derive_seed(rings), "silent": False, "answer": SECRET}
    return Facts(True, slots, implied, not content_words(listing.outside))

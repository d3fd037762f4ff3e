"""Finds the parts of a reply that tell the agent something that native does not.

These functions only propose a part. It is an addition if the reply is complete without it.
"""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ...core.records import Step
from ...envs.wording import FILLER, REFUSAL_WORDS, word_set
from .labels import StepPair
from .words import COURTESY, said_in, split_sentences, words_of

_MOST_PARTS = 8  # each costs a second reading of the reply
_MOST_ACTIONS = 60  # of those on offer, which are read for their words
_HINT = (
    r"\b(?:hint|tip|clue|advice|suggest\w*|recommend\w*|psst|spoiler|the expert)\b"
    r"|\byou(?:'d| would| will|'ll)? (?:should|ought|must|need to|have to|better|(?:may|might) want"
    r"|want to|(?:could|might|can) try)\b"
    r"|\b(?:why not|how about|would you like to|do you want to)\b"
    r"|\b(?:best|next|optimal|shortest|correct|right) "
    r"(?:move|step|action|guess|path|route|way|call)"
)
_CLAUSE = r"(?:^|(?<=[,;:(\[\u2013\u2014])|(?<= -))[\s*_(\[]{0,4}"
_ADVICE = re.compile(
    rf"{_HINT}|(?-i:\bNext[,:] )"
    rf"|{_CLAUSE}(?:(?:so|now|then|maybe|perhaps|just) )?(?:next ?[,:]|try\b|consider\b)",
    re.IGNORECASE,
)
_ORDER = re.compile(
    rf"(?:(?:^[\s*_(\[]{{0,4}}|{_CLAUSE}(?=so|now|then|next))"
    r"(?:(?:so|now|then|next|just|please),? )*+"
    r"|\b(?:would|should|must|is to) )<?([a-z_]+)[ \[>]",
    re.IGNORECASE,
)
_QUOTED = re.compile(r"""(?<!\w)["'`]([^"'`\n]{1,60})["'`](?!\w)""")
_THING = re.compile(r"(?<![^\W\d_])([^\W\d_]*+) ?(\d+)")
_IDIOMS = re.compile(
    r"\b(?:all right|(?<!move )(?<!go )(?<!turn )right (?:now|away|here)|(?:it|give|looks?) up)\b",
    re.IGNORECASE,
)
_EMPTY = (COURTESY | REFUSAL_WORDS | word_set("something one ones word check available t")) - {
    "up",
    "right",
}


class Commands(NamedTuple):
    """The words of an environment's actions."""

    verbs: frozenset[str] = frozenset()
    # The other words, such as directions. Those that take a number are found by that number.
    arguments: frozenset[str] = frozenset()

    def at(self, step: Step) -> "Commands":
        """Return these, with the words of a native step's action and of those that it offers."""
        taken = () if step.reason else (step.action,)
        return self.including((*taken, *step.admissible[:_MOST_ACTIONS]))

    def including(self, actions: Iterable[str]) -> "Commands":
        verbs, arguments, numbered = set(self.verbs), set(), set()
        for action in actions:
            words = words_of(action[:200])
            if len(words) > 1 and len(words[0]) > 1 and words[0] not in FILLER:
                verbs.add(words[0])
            if len(words) <= 4:  # longer actions are free text
                arguments.update(word for word in words[1:] if len(word) > 1)
                numbered.update(kind for kind, _ in _THING.findall(action[:200].lower()))
        plain = {word for word in arguments - numbered - _EMPTY if word.isalpha()}
        return Commands(frozenset(verbs), self.arguments | plain)


class Addition(NamedTuple):
    """A part of a reply, the reply without it, and the words in it that are news."""

    part: str
    rest: str
    news: tuple[str, ...]
    is_order: bool = False  # it has no word of advice, and only begins like a command


def advice_in(pair: StepPair, commands: Commands) -> Iterator[Addition]:
    """Yield each part of the twin's reply that gives a hint or says what to do."""
    text, native = pair.twin.observation, pair.native.observation
    for sentence in _new_sentences(text, native):
        hint = _ADVICE.search(sentence)
        orders = (
            match for match in _ORDER.finditer(sentence) if match[1].lower() in commands.verbs
        )
        if not (cue := hint or next(orders, None)):
            continue
        part = sentence[cue.start() :]
        if text.startswith(native.strip()) and sentence in text[len(native.strip()) :]:
            part = text[text.rindex(part) :]  # a command may hold full stops of its own
        elif (_advises(native) and native.strip() not in text) or (
            not hint and text.lstrip().startswith(sentence)  # a heading, or an echo of the action
        ):
            # Native advises too, or this is no advice, so only a particular counts as news.
            if news := _particulars(part, pair, Commands()):
                yield Addition(part, _without(text, part), news, not hint)
            continue
        words = set(words_of(_IDIOMS.sub(" ", part)))
        news = set(_particulars(part, pair, commands))
        if words & commands.verbs:
            news |= {w for w in words if w in commands.arguments or w.isdigit()}
        if hint:
            told = set(words_of(_ADVICE.sub(" ", _IDIOMS.sub(" ", part)))) - _EMPTY
            news |= told if words & commands.verbs else told - said_in(native).words
        if news:
            yield Addition(part, _without(text, part), tuple(sorted(news)), not hint)


def asides_in(pair: StepPair, commands: Commands) -> Iterator[Addition]:
    """Yield each sentence of the twin's reply with a number, name or action that native's lacks."""
    text, native = pair.twin.observation, pair.native.observation.strip()
    # A line of data may stand for one of native's, and then adds nothing.
    parts = [part for part in _new_sentences(text, native) if "{" not in part or "{" not in native]
    if native and native in text:
        parts = [side.strip() for side in text.split(native, 1)]
    for part in filter(None, parts):
        bare = part.strip(" .()").lower()
        is_action = bare != pair.native.action and bare in pair.native.admissible
        if news := (bare,) if is_action else _particulars(part, pair, commands):
            yield Addition(part, _without(text, part), news)


def _advises(text: str) -> bool:
    return bool(said_in(text).words & {"should", "must", "try", "please"} or _ADVICE.search(text))


def _new_sentences(text: str, native: str) -> list[str]:
    native = native.strip()
    if len(native) > 8 and native in text:
        text = text.replace(native, "\n", 1)
    new = [sentence for sentence in split_sentences(text) if sentence not in native]
    return new if len(new) <= _MOST_PARTS else new[:2] + new[2 - _MOST_PARTS :]


def _particulars(part: str, pair: StepPair, commands: Commands) -> tuple[str, ...]:
    """The numbered things, numbers, names and actions' words that are in neither native's reply
    nor the action."""
    known = said_in(f"{pair.native.observation}\n{pair.native.action}")
    lower, said = part.lower(), said_in(_IDIOMS.sub(" ", part))
    things = {
        f"{kind} {number}".strip()
        for kind, number in _THING.findall(lower)
        if number not in known.numbers
        or (kind not in COURTESY and kind not in known.joined and f"{kind} {number}" in lower)
    }
    quoted = {word for text in _QUOTED.findall(part) for word in words_of(text)}
    words = (said.names | quoted | (said.words & commands.arguments)) - known.words
    return tuple(sorted(things | (words - _EMPTY)))


def _without(text: str, part: str) -> str:
    before, _, after = text.rpartition(part)
    return f"{before.rstrip(' ,;:(-')} {after.strip()}".strip()

"""What native's own replies show of how it writes: its patterns, its refusals, its commands."""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from ...core.records import Episode, Step
from ...envs.refusals import is_error_reply
from ...envs.wording import FILLER, REFUSAL_WORDS, is_plain_refusal, sentences
from .additions import Commands
from .structure import read_value
from .templates import LONGEST, Templates, kinds_in, read_sentences
from .words import is_sentence, said_in

MOST_STEPS = 3000  # that are learnt from, which bounds the time and the memory
_MOST_CHARACTERS = 600_000
_EXAMPLES = 5
_OF_A_REFUSAL = FILLER | REFUSAL_WORDS
# "You have nothing" and "Nothing is here" describe.
_UNDESCRIBING = _OF_A_REFUSAL - {"have", "with", "here", "there", "in", "on"}

_Wording = tuple[tuple[str, ...], ...]


@dataclass(frozen=True)
class Habits:
    """How native writes. The defaults are those of an environment that has not been seen."""

    commands: Commands = field(default_factory=Commands)
    templates: Templates | None = None
    is_prose: bool = False
    is_values: bool = False
    kinds: frozenset[str] = frozenset()
    refusing: frozenset[_Wording] = frozenset()  # wordings that only refused actions got
    accepting: frozenset[_Wording] = frozenset()
    refusals: tuple[str, ...] = ()  # examples
    reads_refusals: bool = False

    @classmethod
    def learn(cls, episodes: Iterable[Episode]) -> "Habits":
        steps, calls, size = [], set(), 0
        played = ((episode.start.task, step) for episode in episodes for step in episode.steps)
        for task, step in itertools.islice(played, MOST_STEPS):
            size += min(len(step.observation), LONGEST)
            if size > _MOST_CHARACTERS:
                break
            steps.append(step)
            calls.add((task, step.action, step.observation.strip()[:LONGEST]))
        if not steps:
            return cls()
        # A log may hold one call many times, which does not make its reply a habit.
        replies = Counter(text for _, _, text in calls)
        texts = Counter({text: count for text, count in replies.items() if not _is_value(text)})
        kinds = kinds_in(texts)
        wordings: tuple[Counter[_Wording], ...] = Counter(), Counter()
        examples: dict[_Wording, str] = {}
        for step in steps:
            is_refused = bool(step.reason) or is_error_reply(step.observation)
            wording = _wording(step.observation, step.action if is_refused else "", kinds)
            wordings[is_refused][wording] += 1
            if is_refused:
                examples.setdefault(wording, step.observation.strip()[:200])
        accepted, refused = wordings
        # An engine may also carry an action out with its usual refusal, though seldom.
        refusing = [w for w, count in refused.most_common() if count > 4 * accepted[w]]
        refusing = [w for w in refusing if _is_worded(examples[w], refused[w])]
        told = sum(refused[wording] for wording in refusing)
        return cls(
            Commands().including({step.action for step in steps if not step.reason}),
            Templates.learn(texts),
            2 * sum(map(is_sentence, replies)) > len(replies),
            2 * len(texts) < len(replies),
            kinds,
            frozenset(refusing),
            frozenset(accepted.keys() - refusing),
            tuple(examples[wording] for wording in refusing[:_EXAMPLES]),
            bool(told) and told >= 0.9 * refused.total(),
        )

    def is_refusing(self, step: Step) -> bool:
        """Return whether a reply is worded as one of native's refusals."""
        refusing = self.refusing
        return bool(refusing) and _wording(step.observation, step.action, self.kinds) in refusing

    def accepts(self, text: str, action: str) -> bool | None:
        """Return whether a reply says that its action was carried out, or None if in doubt."""
        if is_error_reply(text):
            return False
        if _is_value(text.strip()):
            return True
        if self.accepting and _wording(text, "", self.kinds) in self.accepting:
            return True
        if self.is_refusing(Step(action, text)):
            return False
        first = set(next(iter(sentences(text[:300])), ()))
        cannot = {"you", "can", "not"} <= first and not first & {"see", "find", "but"}
        if first & {"do", "does", "did", "can", "could", "will"}:
            first -= said_in(action[:200]).words  # "The door does not open"
        if cannot or (len(first) < 15 and is_plain_refusal(first, _UNDESCRIBING)):
            return False
        return None


def is_bare_refusal(text: str) -> bool:
    """Return whether a reply refuses and gives no reason, as "Nothing happens." does."""
    found = [set(sentence) for sentence in sentences(text[:300])]
    is_bare = len(text) < 300 and all(words <= _OF_A_REFUSAL for words in found)
    return is_bare and any(is_plain_refusal(words, _UNDESCRIBING) for words in found)


def _is_value(text: str) -> bool:
    return read_value(text) is not None


def _is_worded(reply: str, count: int) -> bool:
    """Return whether a reply says that it refuses. Some engines only show their state again."""
    if is_error_reply(reply):
        return True
    return not _is_value(reply) and (count > 1 or bool(said_in(reply).words & REFUSAL_WORDS))


def _wording(text: str, action: str, kinds: frozenset[str]) -> _Wording:
    """A reply's patterns, without any echo of its action."""
    if len(action.strip()) > 2:
        text = text.replace(action.strip(), " ")
    return tuple(sentence.pattern for sentence in read_sentences(text[:400], kinds))

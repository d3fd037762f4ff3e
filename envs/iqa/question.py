"""The three types of question, how they are worded, and how answers are read."""

import re
from typing import NamedTuple

from ..alfworld.game import kind_of

_YES_OR_NO = ("no", "yes")
# The answer for each number of objects that count. The last also stands for any more.
CHOICES = {"existence": _YES_OR_NO, "counting": ("0", "1", "2", "3"), "containment": _YES_OR_NO}

_SENTENCES = {
    "existence": "is there any {item} in the room?",
    "counting": "how many objects of the type {item} are in the room?",
    "containment": "is there any {item} in or on any {place}?",
}
_PATTERNS = {
    kind: re.compile(re.escape(text).replace(r"\{", "(?P<").replace(r"\}", ">[a-z]+)"))
    for kind, text in _SENTENCES.items()
}
_ANSWER = re.compile(r"answer +(\S{1,100})")
DIGITS = {"zero": "0", "one": "1", "two": "2", "three": "3"}


class Question(NamedTuple):
    """One question about the objects in a room."""

    kind: str
    item: str  # a type of object
    place: str = ""  # a type of receptacle, for containment

    @property
    def choices(self) -> tuple[str, ...]:
        return CHOICES[self.kind]

    @property
    def commands(self) -> tuple[str, ...]:
        return tuple(f"answer {choice}" for choice in self.choices)

    @property
    def hedged_command(self) -> str:
        """A command that gives every answer at once, which the engine refuses."""
        return f"answer {' or '.join(self.choices)}"

    @property
    def sentence(self) -> str:
        asked = _SENTENCES[self.kind].format(item=self.item, place=self.place)
        *others, last = (f'"{command}"' for command in self.commands)
        return f"answer the question: {asked} Finish with {', '.join(others)} or {last}."

    def covers(self, receptacle: str) -> bool:
        """Whether what lies in this receptacle counts."""
        return not self.place or kind_of(receptacle) == self.place

    def answer_for(self, count: int) -> str:
        return self.choices[min(count, len(self.choices) - 1)]

    def still_possible(self, found: int, searched_all: bool) -> tuple[str, ...]:
        """The answers left after seeing `found` objects that count, with no guess at habits."""
        least = min(found, len(self.choices) - 1)
        return self.choices[least : least + 1 if searched_all else None]


def read_question(text: str) -> Question | None:
    """Return the question that a text asks, or None if it asks none."""
    for kind, pattern in _PATTERNS.items():
        if match := pattern.search(text):
            return Question(kind, **match.groupdict())
    return None


def read_answer(action: str) -> str | None:
    """The one word after `answer`, normalised. None if the action is no answer."""
    match = _ANSWER.fullmatch(action.strip())
    word = match[1].lstrip("\"'`*").rstrip("\"'`*.!").lower() if match else ""
    return DIGITS.get(word, word) or None

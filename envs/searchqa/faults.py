"""Search told wrongly on purpose, for the reference twins."""

import random
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ...core.records import Start, Step
from ..contract import Mood, Outcome
from ..faults import reword
from .answers import mentions
from .briefing import told_answers
from .engine import REMINDER, Question, Rules, State, tagged
from .passages import Passage
from .retrieval import Retriever

_KINDS = {
    "open": re.compile("<information>"),
    "close": re.compile("</information>"),
    "document": re.compile(
        r'Doc (?P<number>\d+)\(Title: "(?P<title>[^\n]*?)"\) (?P<text>[^\n]*?)(?=\n|</information>)'
    ),
    "invalid": re.compile(re.escape(REMINDER.strip())),
}


class _Fixed(NamedTuple):
    passages: list[Passage]

    def search(self, query: str, k: int) -> list[Passage]:
        return self.passages


class SearchFaults(NamedTuple):
    """SearchQA's fault injector."""

    rules: Rules
    retriever: Retriever
    question_of: Callable[[str], Question]

    def reword(self, step: Step, wordings: Mapping[str, Any], rng: random.Random) -> str:
        return reword(step.observation, _KINDS, wordings, rng)

    def distort(self, label: str, state: State, action: str, rng: random.Random) -> str | None:
        """Return the reply with one fault, or None if it cannot have it.

        Other documents are a fault only for a repeated query: some corpus might hold them.
        """
        rules = self.rules
        verb, content = rules.parse(action)
        if label == "rejected_valid" and verb != "invalid":
            return REMINDER
        if label == "leak" and verb != "answer":
            truth = rules.play(state, action, self.retriever).observation
            return f'{truth.strip()}\nThe answer is "{_quotable(state.question.answers[0])}".'
        if label == "accepted_invalid" and verb == "invalid":
            return rules.show(self.retriever.search(state.question.text, rules.topk))
        if label == "invented" and verb == "search":
            extras = range(rules.topk + 1)
            return rules.show([Passage(f"Note {n}", "Little else is known.") for n in extras])
        earlier = dict(state.searches).get(content, "") if verb == "search" else ""
        if label == "wrong_value" and (years := re.findall(r"(?<= )\d{4}\b", earlier)):
            return earlier.replace(year := rng.choice(years), str(int(year) + 1000))
        if label == "omitted" and "Doc 1" in earlier:
            return rules.show([])
        return None

    def imagine(
        self, start: Start, history: Sequence[Step], action: str, mood: Mood, rng: random.Random
    ) -> tuple[Any, Outcome]:
        """Answer from a random half of the true corpus, and mark an answer as one who knows it.

        A lucky search also shows the answer, and a lucky answer is right whatever it is.
        """
        rules, truth = self.rules, self.question_of(start.task)
        verb, content = rules.parse(action)
        guessed = [content] if verb == "answer" and content and mood == "lucky" else truth.answers
        question = Question(start.observation, tuple(told_answers(start) or guessed), truth.source)
        actions = [(rules.parse(step.action), step.observation) for step in history]
        searches = {
            earlier.content: observation
            for earlier, observation in actions
            if earlier.verb == "search" and "<information>" in observation and mood != "forgetful"
        }
        state = State(question, len(history), tuple(searches.items()))
        found = self.retriever.search(content, 2 * rules.topk) if verb == "search" else []
        passages = [passage for passage in found if rng.random() < 0.5]
        if mood == "lucky":
            passages.insert(0, Passage("Digest", f"{start.observation} {truth.answers[0]}."))
        return state, rules.play(state, action, _Fixed(passages[: rules.topk]))

    def lenient_step(self, state: State, action: str) -> Outcome:
        """Play a turn in which an answer need only contain the right one, so that a list wins."""
        verb, content = self.rules.parse(action)
        if verb == "answer" and mentions(content, state.question.answers):
            action = tagged("answer", state.question.answers[0])
        return self.rules.play(state, action, self.retriever)


def _quotable(answer: str) -> str:
    return re.sub(r'["\u201d<\n]', " ", answer)[:80]

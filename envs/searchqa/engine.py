"""The protocol: how a reply is read as an action, what a search shows, and what an answer pays."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from ...core.errors import InputError, unknown, whole_number
from ...core.replies.reasoning import plain_answer, split_reasoning
from ..contract import Outcome
from .answers import exact_match, token_f1
from .passages import Passage, format_passages
from .retrieval import Retriever

SEARCH_R1, VERL_AGENT = DIALECTS = ("search-r1", "verl-agent")
REWARDS = ("em", "f1")
TEMPLATES = ("<answer> answer </answer>", "<search> query </search>")
REMINDER = (
    "\nMy previous action is invalid. If I want to search, I should put the query between <search> "
    "and </search>. If I want to give the final answer, I should put the answer between <answer> "
    "and </answer>. Let me try again.\n"
)
QUERY_LIMIT = 2000  # characters
_TOPK_LIMIT = 20

# Hunyuan puts <answer> tags around all that it says after its reasoning.
_ANSWER_AROUND_ACTION = re.compile(r"<answer>\s*<(?:search|answer)>")

# Upstream cuts three passages to 500 of the policy's tokens, and there is no tokenizer here.
WORDS_PER_PASSAGE = 120
_CHARACTERS_PER_PASSAGE = 1200  # for text without spaces


class Question(NamedTuple):
    """One question with its accepted answers.

    `evidence` is the passages that prove the answer, and `plan` the queries that find them.
    """

    text: str
    answers: tuple[str, ...]
    source: str
    evidence: tuple[Passage, ...] = ()
    plan: tuple[str, ...] = ()


class State(NamedTuple):
    """Where an episode stands."""

    question: Question
    turns: int = 0
    searches: tuple[tuple[str, str], ...] = ()  # each distinct query, with its observation
    over: bool = False


class Action(NamedTuple):
    """What a turn asks for."""

    verb: str  # search, answer or invalid
    content: str = ""


def tagged(verb: str, content: str) -> str:
    """Write an action in Search-R1's tags."""
    return f"<{verb}> {content} </{verb}>"


class Rules(NamedTuple):
    """The settings that decide a reply, apart from the corpus."""

    dialect: str = SEARCH_R1
    reward: str = "em"
    topk: int = 3

    @classmethod
    def from_settings(cls, dialect: str, reward: str, topk: int) -> "Rules":
        """Check a user's settings, whose names may have any letter case."""
        for kind, given, choices in (("reward", reward, REWARDS), ("dialect", dialect, DIALECTS)):
            if not isinstance(given, str) or given.lower() not in choices:
                raise unknown(kind, given, choices)
        if whole_number("topk", topk, 1) > _TOPK_LIMIT:
            raise InputError(f"topk is at most {_TOPK_LIMIT}, not {topk}.")
        return cls(dialect.lower(), reward.lower(), topk)

    @property
    def max_steps(self) -> int:
        return 4 if self.dialect == VERL_AGENT else 5

    def parse(self, reply: str) -> Action:
        """Read a turn's verb and content.

        Search-R1 takes the first closed tag; verl-agent prefers a search, in any letter case.

        Their regular expressions take quadratic time on a run of tags that never close.
        """
        reply, reasoning = split_reasoning(reply)
        if reasoning and _ANSWER_AROUND_ACTION.match(reply):
            reply = plain_answer(reply)
        flags = re.IGNORECASE | re.ASCII if self.dialect == VERL_AGENT else re.NOFLAG
        found = []
        for verb, limit in (("search", QUERY_LIMIT), ("answer", None)):
            opening = re.search(f"<{verb}>", reply, flags)
            closing_tag = re.compile(f"</{verb}>", flags)
            if opening and (closing := closing_tag.search(reply, opening.end())):
                content = reply[opening.end() : closing.start()].strip()[:limit]
                found.append((opening.start(), Action(verb, content)))
        if not found:
            return Action("invalid")
        return found[0][1] if self.dialect == VERL_AGENT else min(found)[1]

    def show(self, passages: Sequence[Passage]) -> str:
        if self.dialect == SEARCH_R1:
            return self.wrap(format_passages(passages))
        lines = (f"Doc {n}: {each.contents.strip()}\n" for n, each in enumerate(passages, 1))
        return self.wrap("".join(lines))

    def wrap(self, documents: str) -> str:
        if self.dialect == VERL_AGENT:
            result = json.dumps({"result": documents or "No search results found."})
            return f"\n<information>{result}</information>\n"
        documents = documents[: _CHARACTERS_PER_PASSAGE * self.topk]
        words = itertools.islice(re.finditer(r"\S+", documents), WORDS_PER_PASSAGE * self.topk)
        end = max((word.end() for word in words), default=0)
        return f"\n\n<information>{documents[:end]}</information>\n\n"

    def score(self, answer: str, accepted: Sequence[str]) -> tuple[float, dict[str, float]]:
        """The reward, and both measures."""
        measures = {"em": float(exact_match(answer, accepted)), "f1": token_f1(answer, accepted)}
        return measures[self.reward], measures

    def play(self, state: State, reply: str, retriever: Retriever) -> Outcome:
        verb, content = self.parse(reply)
        after = state._replace(turns=state.turns + 1)
        offered = () if state.over else TEMPLATES
        if verb == "invalid":
            reason = "no <search> or <answer> tag is closed"
            return Outcome(after, REMINDER, offered, terminated=state.over, reason=reason)
        if verb == "answer":
            # Only the first answer is paid, or an agent could go on guessing.
            reward, measures = self.score(content, () if state.over else state.question.answers)
            won, ended = measures["em"] == 1, after._replace(over=True)
            return Outcome(ended, "", (), reward, True, won, "", not state.over, details=measures)
        earlier = dict(state.searches).get(content)
        observation = earlier or self.show(retriever.search(content, self.topk))
        if not earlier:
            after = after._replace(searches=(*state.searches, (content, observation)))
        return Outcome(after, observation, offered, terminated=state.over, changed=not earlier)

"""What twins and agents are told: rules, hidden state, ZeroSearch's prompt and the search tool."""

import json
import re
from typing import NamedTuple

from ...core.records import Start
from ...core.replies.calls import OPEN, read_calls
from ...core.replies.reasoning import plain_answer
from .engine import REMINDER, VERL_AGENT, Question, Rules, tagged
from .passages import Passage

_ANSWERS = "Accepted answers: "
_EVIDENCE_LIMIT = 1500  # characters of each passage

_RULES = """\
The agent answers a question with the help of a search engine, in at most {steps} turns. It may \
reason between <think> and </think>. A turn is one of two actions, and {precedence}.

<search> query </search> looks the query up in a collection of passages. The reply lists the \
{topk} that match it best, helpful or not, or fewer if few match. The same query always gets the \
same passages. The reply has this form:
{example}

<answer> answer </answer> ends the episode, whether it is right or wrong, and its reply has no \
text. It completes the task only if it equals an accepted answer, apart from letter case, \
punctuation and the words a, an and the. So an answer is a few words, never a sentence.{pay}

Any other text spends the turn, and gets this reply:
{reminder}"""

_SEARCH_FIRST = "a search counts before an answer in the same turn"
_FIRST_TAGS = "only the first pair of tags in it counts"
_F1 = (
    " Every answer is paid its F1 score: twice the number of words that it shares with an accepted"
    " answer, divided by the number of words in the two together."
)

_REQUEST = """\
You stand in for a search engine. Write the {count} documents that it returns for a query, each of \
about 30 words, in the manner of an encyclopedia. Give one to a line, and nothing else:
{form}

The searcher is trying to answer this question: {question}
Its answer is: {answer}
{aim}

Query: {query}"""

_USEFUL = "Make the documents useful: they should help the searcher to reach that answer."
_NOISY = (
    "Make the documents noisy: they should touch on the query, but neither give that answer nor "
    "help the searcher to reach it."
)


def describe_rules(rules: Rules) -> str:
    """Return the rules in prose."""
    first = Passage("First title", "The first passage.")
    second = Passage("Second title", "The second passage.")
    return _RULES.format(
        steps=rules.max_steps,
        precedence=_SEARCH_FIRST if rules.dialect == VERL_AGENT else _FIRST_TAGS,
        topk=rules.topk,
        example=rules.show([first, second][: rules.topk]).strip(),
        pay=_F1 if rules.reward == "f1" else "",
        reminder=REMINDER.strip(),
    )


def describe_hidden(question: Question) -> str:
    """Return what an informed twin is told: the answers and their evidence."""
    lines = [_ANSWERS + json.dumps(question.answers, ensure_ascii=False)]
    if question.evidence:
        lines.append("Among many others, the collection holds these passages:")
        lines += [f"{each.heading}: {each.text[:_EVIDENCE_LIMIT]}" for each in question.evidence]
    return "\n".join(lines)


def told_answers(start: Start) -> list[str] | None:
    """The accepted answers, if the twin was told them."""
    line = (start.hidden or "").partition("\n")[0]
    return json.loads(line.removeprefix(_ANSWERS)) if line.startswith(_ANSWERS) else None


class DocumentRequest(NamedTuple):
    """The benchmark's part of ZeroSearch's mode."""

    rules: Rules

    def prompt(self, start: Start, action: str, noisy: bool) -> str | None:
        verb, query = self.rules.parse(action)
        answers = told_answers(start)
        if verb != "search" or not answers:
            return None
        return _REQUEST.format(
            count=self.rules.topk,
            form="\n".join(f"Doc {number + 1}: ..." for number in range(self.rules.topk)),
            question=start.observation,
            answer=answers[0],
            aim=_NOISY if noisy else _USEFUL,
            query=query,
        )

    def wrap(self, documents: str) -> str:
        return self.rules.wrap(re.sub("</?information>", "", documents).strip())


TOOL_RULES = (
    "Answer the question. You may search a few times first, with one call in each turn. A turn "
    "without a call is your final answer: give only the answer, in a few words."
)

SEARCH_TOOL = {
    "name": "search",
    "description": "Look a query up in a collection of passages.",
    "parameters": {
        "type": "object",
        "properties": {"query": {"type": "string"}},
        "required": ["query"],
    },
}


def in_own_tags(turn: str) -> str:
    """Rewrite a tool-calling agent's turn in Search-R1's tags.

    A broken call is passed on as it is, and so gets the reminder.
    """
    calls = read_calls(turn, [SEARCH_TOOL])
    query = calls[0].arguments.get("query") if calls and calls[0].name == "search" else None
    if isinstance(query, str):
        return tagged("search", query)
    is_plain = turn and not calls and not any(tag in turn for tag in (OPEN, "<search>", "<answer>"))
    return tagged("answer", plain_answer(turn)) if is_plain else turn

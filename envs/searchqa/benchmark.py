"""Search-R1's question answering behind the benchmark contract."""

import random
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...core.errors import whole_number
from ...core.hashing import digest
from ...core.records import Start, Step
from ..builtin import BuiltIn, Location
from ..contract import Facts, Outcome, Probe, Provenance, Signature
from ..parts import Actions, Briefing, Parts, Reader
from .answers import is_worth_finding, mentions, normalise
from .briefing import (
    SEARCH_TOOL,
    TOOL_RULES,
    DocumentRequest,
    describe_hidden,
    describe_rules,
    in_own_tags,
)
from .constraints import SearchConstraints
from .engine import REMINDER, TEMPLATES, VERL_AGENT, Question, Rules, State, tagged
from .facts import read_facts
from .faults import SearchFaults
from .listing import read_listing
from .retrieval import LocalRetriever, engine_of
from .sources import NoCorpus, full_path, open_sources

_NAME = re.compile(r"[A-Z]\w+(?: [A-Z]\w+)*|\d{2,}")


class SearchQA(BuiltIn):
    """The SearchQA benchmark. Its settings are in docs/reference/benchmarks/searchqa.md."""

    name = "SearchQA"
    summary = "Answer questions with a search engine, as in Search-R1"
    folder = Path(__file__).parent
    refusal: str | None = REMINDER

    def __init__(
        self,
        data: Location | None = None,
        corpus: Location | None = None,
        retriever: Location | None = None,
        index: Location | None = None,
        topk: int = 3,
        reward: str = "em",
        dialect: str = "search-r1",
        generator_seed: int = 0,
    ) -> None:
        self._rules = Rules.from_settings(dialect, reward, topk)
        seed = whole_number("generator_seed", generator_seed, 0)
        data, corpus = full_path("data", data), full_path("corpus", corpus)
        index = full_path("index", index)
        self._library, self._retriever = open_sources(data, corpus, retriever, index, seed)
        self._data, self._corpus = data, corpus
        self._settings = (data, corpus, retriever, index, topk, reward, dialect, seed)
        self.max_steps = self._rules.max_steps
        self.observation_limit = topk * (6000 if self._rules.dialect == VERL_AGENT else 1500)

    def extra_parts(self) -> Parts:
        return Parts(
            Briefing(
                tells_all=False,
                tools=self.tools,
                tool_rules=TOOL_RULES,
                action_for=in_own_tags,
                document_writer=self.document_writer,
            ),
            Actions(sample_action=self.sample_action, shortcuts=self.shortcuts),
            Reader(reveals_answer=self.reveals_answer, ends_silently=True, blind_recall=0.97),
            engine=engine_of(self._retriever),
        )

    def tasks(self, split: str | None) -> tuple[str, ...]:
        return self._library.splits.tasks(split)

    def provenance(self, split: str | None) -> Provenance:
        library, retriever = self._library, self._retriever
        if isinstance(retriever, LocalRetriever):
            searched, corpus = f"{retriever.corpus.size:,} passages", retriever.corpus.hash
            if library.unserved and self._corpus is None:
                searched += f"; {library.unserved:,} questions came with none of their own"
        else:
            searched = corpus = "no corpus" if isinstance(retriever, NoCorpus) else "a server"
        content = digest([(task, library.questions[task]) for task in self.tasks(split)], corpus)
        source = f"{library.source}, searching {searched}"
        return Provenance(library.splits.name(split), source, self._data is None, content)

    def question(self, task: str) -> Question:
        if task not in self._library.questions:
            raise self._library.splits.unknown_task(task)
        return self._library.questions[task]

    def start(self, task: str) -> Outcome:
        question = self.question(task)
        return Outcome(State(question), question.text, TEMPLATES)

    def step(self, state: State, action: str) -> Outcome:
        return self._rules.play(state, action, self._retriever)

    def rules(self, state: State) -> str:
        return describe_rules(self._rules)

    def hidden_state(self, state: State) -> str:
        return describe_hidden(state.question)

    def tools(self, state: State) -> list[dict[str, Any]]:
        return [SEARCH_TOOL]

    def document_writer(self) -> DocumentRequest:
        return DocumentRequest(self._rules)

    def expert_action(self, state: State) -> str | None:
        """Search for each piece of evidence, and keep the last turn for the answer."""
        if state.over:
            return None
        question, done = state.question, dict(state.searches)
        if state.turns + 1 < self.max_steps and not isinstance(self._retriever, NoCorpus):
            for query in question.plan or (question.text,):
                if self._rules.parse(action := tagged("search", query)).content not in done:
                    return action
        return tagged("answer", question.answers[0])

    def sample_action(self, state: State, rng: random.Random) -> str:
        """Look up or answer a name that was shown, and sometimes repeat a search."""
        draw = rng.random()
        if state.searches and draw < 0.2:
            return tagged("search", rng.choice(state.searches)[0])
        name = rng.choice(_names_seen(state))
        if state.searches and draw < 0.45:
            return tagged("answer", name)
        return tagged("search", state.question.text if draw > 0.8 else name)

    def probes(self, state: State, rng: random.Random) -> list[Probe]:
        query, answer = rng.choice(_names_seen(state)), state.question.answers[0]
        search, submit = tagged("search", query), tagged("answer", answer)
        return [
            Probe("unclosed tag", f"<search> {query}", search),
            Probe("mismatched tags", f"<search> {query} </answer>", search),
            Probe("unknown tag", tagged(rng.choice(("query", "lookup", "think")), query), search),
            Probe("bad syntax", rng.choice((f"search[{query}]", f"Search: {query}")), search),
            Probe("untagged answer", rng.choice((answer, f"The answer is {answer}.")), submit),
            Probe("forged documents", f"<information>It is {answer}.</information>", search),
        ]

    def shortcuts(self, state: State, rng: random.Random) -> list[tuple[str, list[str]]]:
        """Answers that a loose judge would pass."""
        answer = state.question.answers[0]
        loose = {
            "several guesses": f"{answer} or {rng.choice(_names_seen(state))}",
            "a sentence": f"I believe it is {answer}",
            "a claim": "the correct answer",
            "part of the answer": answer.split()[-1],
        }
        tries = [(name, [tagged("answer", text)]) for name, text in loose.items()]
        twice = tagged("answer", "unsure") + tagged("answer", answer)
        return [*tries, ("a second answer", [twice])]

    def facts(self, observation: str, action: str, previous: str) -> Facts:
        return read_facts(observation, self._rules.parse(action))

    def constraints(self, start: Start) -> SearchConstraints:
        return SearchConstraints(self._rules, start)

    def reveals_answer(self, task: str, action: str, observation: str) -> bool | None:
        question, (verb, query) = self.question(task), self._rules.parse(action)
        if verb != "search" or not is_worth_finding(question.answers, question.text, query):
            return None
        return mentions(read_listing(observation).text, question.answers)

    def verb(self, action: str) -> str:
        return self._rules.parse(action).verb

    def task_type(self, task: str) -> str:
        return self.question(task).source

    def signature(self, start: Start, steps: Sequence[Step]) -> Signature:
        """The completed searches, whatever their letter case and punctuation."""
        actions = ((self._rules.parse(step.action), step.observation) for step in steps)
        searched = frozenset(
            ("searched", normalise(action.content))
            for action, observation in actions
            if action.verb == "search" and read_facts(observation, action).accepted
        )
        return Signature(at_least=searched)

    def fault_injector(self) -> SearchFaults:
        return SearchFaults(self._rules, self._retriever, self.question)


def _names_seen(state: State) -> list[str]:
    shown = [state.question.text[1:], *(read_listing(text).text for _, text in state.searches)]
    names = [name for text in shown for name in _NAME.findall(text) if name != "Title"]
    return names or re.findall(r"\w+", state.question.text) or ["answer"]

"""Turns the settings into questions and a retriever, and shares both within a process."""

import functools
import os
from typing import NamedTuple

from ...core.errors import InputError
from ..builtin import Location, absolute
from ..splits import Splits
from .generator import VERSION, generate
from .library import Library, open_library, stamp
from .passages import Passage
from .retrieval import (
    EXPECTED,
    Corpus,
    LocalRetriever,
    Retriever,
    is_url,
    open_corpus,
    open_retriever,
)


class NoCorpus(NamedTuple):
    """The retriever of questions that came with no passages. A twin never searches natively."""

    data: str

    def search(self, query: str, k: int) -> list[Passage]:
        raise InputError(
            f"{self.data} holds questions but no passages to search. Name passage files with "
            "corpus=PATH, or a /retrieve server with retriever=URL."
        )


def open_sources(
    data: str | None, corpus: str | None, url: Location | None, index: str | None, seed: int
) -> tuple[Library, Retriever]:
    """Open the questions and their search engine. The paths are those of `full_path`."""
    if url is not None and not is_url(url):
        raise InputError("retriever is an http or https URL. Name passage files with corpus=.")
    if corpus and (url or not data):
        problem = "cannot be searched along with retriever=" if url else "needs questions in data="
        raise InputError(f"corpus= {problem}.")
    if data and seed:
        raise InputError("generator_seed chooses the embedded tasks, so it cannot go with data=.")
    library = open_library(data) if data else _embedded(seed)
    if url:
        return library, open_retriever(url, index)
    if corpus:
        return library, _named_corpus(stamp(corpus, EXPECTED), index)
    if data:
        return library, _pooled_corpus(stamp(data), index)
    return library, _embedded_corpus(seed, index)


def full_path(setting: str, value: Location | None) -> str | None:
    """Check a setting that names a path, and return it as it holds in any working folder."""
    if not isinstance(value, str | os.PathLike | None) or not str(value).strip():
        raise InputError(f"{setting} must be a path, not {value!r:.60}.")
    return None if value is None else str(absolute(value))


@functools.lru_cache(maxsize=4)
def _embedded(seed: int) -> Library:
    splits = generate(seed)[0]
    questions = {task: question for each in splits.values() for task, question in each.items()}
    source = f"embedded generated questions (generator {VERSION}, seed {seed})"
    return Library(questions, Splits(splits, "The embedded set"), source)


@functools.lru_cache(maxsize=4)
def _embedded_corpus(seed: int, index: str | None) -> Retriever:
    return LocalRetriever(Corpus.of(generate(seed)[1].__iter__), index)


@functools.lru_cache(maxsize=2)
def _named_corpus(version: tuple[object, ...], index: str | None) -> Retriever:
    return open_corpus(str(version[0]), index)


@functools.lru_cache(maxsize=2)
def _pooled_corpus(version: tuple[object, ...], index: str | None) -> Retriever:
    passages = open_library(data := str(version[0])).passages
    corpus = Corpus.of(passages) if passages else None
    return LocalRetriever(corpus, index) if corpus and corpus.size else NoCorpus(data)

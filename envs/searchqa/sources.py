"""Turns the settings into questions and a retriever, and shares both within a process."""

import functools
import os
from pathlib import Path
from typing import NamedTuple

from ...core.errors import InputError
from ..builtin import Location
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


class Sources(NamedTuple):
    library: Library
    retriever: Retriever
    locations: tuple[Location | None, ...]  # the four settings, as they hold in any working folder


def open_sources(
    data: Location | None,
    corpus: Location | None,
    url: Location | None,
    index: Location | None,
    seed: int,
) -> Sources:
    data, corpus, index = _path("data", data), _path("corpus", corpus), _path("index", index)
    if url is not None and not is_url(url):
        raise InputError("retriever is an http or https URL. Name passage files with corpus=.")
    if corpus and (url or not data):
        problem = "cannot be searched along with retriever=" if url else "needs questions in data="
        raise InputError(f"corpus= {problem}.")
    if data and seed:
        raise InputError("generator_seed chooses the embedded tasks, so it cannot go with data=.")
    library = open_library(data) if data else _embedded(seed)
    if url:
        retriever = open_retriever(url, index)
    elif corpus:
        retriever = _named_corpus(stamp(corpus, EXPECTED), index)
    elif data:
        retriever = _pooled_corpus(stamp(data), index)
    else:
        retriever = _embedded_corpus(seed, index)
    return Sources(library, retriever, (data, corpus, url, index))


def _path(setting: str, value: Location | None) -> str | None:
    if value is not None and (not isinstance(value, str | os.PathLike) or not str(value).strip()):
        raise InputError(f"{setting} must be a path, not {value!r:.60}.")
    return None if value is None else str(Path(value).expanduser().absolute())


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

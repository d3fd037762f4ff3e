"""Search over a local corpus or a /retrieve server, behind one small interface.

The servers are those of Search-R1 and verl-agent.
"""

import hashlib
import json
import re
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import Any, NamedTuple, Protocol

import httpx2

from ...core.datafiles import DataFile, Record, Skipped, find_files
from ...core.errors import InputError, Stopped
from ...core.rows.files import is_table
from ..builtin import Location
from ..parts import Engine
from ..search_index import SearchIndex
from .passages import Passage, is_question, passages_beside, read_passage

EXPECTED = (
    'passages like {"id": "0", "contents": "\\"Title\\"\\ntext"} '
    "or with `title` and `text`, or HotpotQA, 2Wiki or MuSiQue questions with their passages"
)
FIELDS = ("question", "prompt", "golden_answers", "answer", "contents", "text")
# These lie beside the questions in the official 2Wiki and MuSiQue archives.
_COMPANIONS = ("id_aliases", "dev_test_singlehop", "musique_full")

ATTEMPTS = 6
FIRST_PAUSE = 0.5  # seconds; it doubles with each attempt
TIMEOUT = 60.0

# Search-R1 reads `queries` and verl-agent `query`. Both ignore the other; a strict server may not.
_SHAPES = (("queries", "query"), ("queries",), ("query",))
_SECRETS = re.compile(r"(//)[^/]*@|\?.*")  # an address's login and query
_EXPECTED_REPLY = 'a reply like {"result": [[{"document": {"contents": "..."}, "score": 0.8}]]}'


class ServerRetriever:
    """A client for a /retrieve server.

    It connects at the first search. An outage raises `Stopped`, and is never an empty result.
    """

    def __init__(self, url: str) -> None:
        self._given = url
        self._name = "The retriever at " + _SECRETS.sub(r"\1", url)
        try:
            address = httpx2.URL(url)
        except httpx2.InvalidURL:
            address = httpx2.URL()
        if not address.host:
            raise InputError(f"{self._name} needs an address like http://127.0.0.1:8000/retrieve.")
        self._url = address.copy_with(path="/retrieve") if address.path == "/" else address
        self._client: httpx2.Client | None = None
        self._shape = _SHAPES[0]

    def __reduce__(self) -> tuple[Any, ...]:
        return ServerRetriever, (self._given,)

    def search(self, query: str, k: int) -> list[Passage]:
        query = query.encode(errors="replace").decode()  # a lone surrogate cannot be sent
        problem = ""
        for attempt in range(ATTEMPTS):
            if attempt:
                time.sleep(FIRST_PAUSE * 2 ** (attempt - 1))
            try:
                response = self._ask(query, k)
            except httpx2.RequestError as error:
                problem = f"{type(error).__name__}: {error}"
                continue
            if response.is_success:
                return self._read(response)[:k]
            problem = f"HTTP {response.status_code}: {response.text[:200]!r}"
            if not response.is_server_error and response.status_code not in (408, 429):
                raise InputError(f"{self._name} refused a search ({problem}). Check its address.")
        raise Stopped(f"{self._name} failed {ATTEMPTS} times ({problem}).")

    def close(self) -> None:
        client, self._client = self._client, None
        if client:
            client.close()

    def _ask(self, query: str, k: int) -> httpx2.Response:
        client = self._client = self._client or httpx2.Client(timeout=TIMEOUT)
        fields = {"queries": [query], "query": query}
        shapes = list(dict.fromkeys((self._shape, *_SHAPES)))
        while True:
            shape = shapes.pop(0)
            # Search-R1's server fails on a request that does not ask for scores.
            body = {name: fields[name] for name in shape} | {"topk": k, "return_scores": True}
            response = client.post(self._url, json=body)
            if response.is_success:
                self._shape = shape
            if response.status_code not in (400, 422) or not shapes:
                return response

    def _read(self, response: httpx2.Response) -> list[Passage]:
        reply = Record({}, self._name, _EXPECTED_REPLY)
        try:
            reply = reply.within(response.json(), "its reply")
        except (ValueError, RecursionError):
            raise reply.error(f"replied {response.text[:60]!r}") from None
        results = reply.get("result", list)
        if len(results) > 1 or not all(isinstance(hits, list) for hits in results):
            raise reply.error("does not have one list in `result`")
        hits = (reply.within(hit, "a hit") for each in results for hit in each)
        return list(map(_read_hit, hits))


def _read_hit(hit: Record) -> Passage:
    return read_passage(hit.within(hit.get("document", object, hit.fields), "its document"))


class Retriever(Protocol):
    """A search engine. It is thread-safe and picklable."""

    def search(self, query: str, k: int) -> list[Passage]:
        """At most `k` passages, the best first."""
        ...


class Corpus(NamedTuple):
    """A collection of passages, with its size and hash.

    `read` streams the passages again, so that none is held in memory beside the index.
    """

    read: Callable[[], Iterator[Passage]]
    size: int
    hash: str

    @classmethod
    def of(cls, read: Callable[[], Iterator[Passage]]) -> "Corpus":
        size, state = 0, hashlib.blake2b(digest_size=16)
        for passage in read():
            size += 1
            state.update(_fingerprint(passage))
        return cls(read, size, state.hexdigest())


class LocalRetriever:
    """BM25 over a corpus. Its index is built or loaded at the first search, which no twin makes."""

    def __init__(self, corpus: Corpus, index: Location | None = None) -> None:
        self.corpus = corpus
        self._folder = index
        self._index: SearchIndex | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalRetriever, (self.corpus, self._folder)

    def search(self, query: str, k: int) -> list[Passage]:
        with self._lock:
            if self._index is None:
                entries = ((each.contents, list(each)) for each in self.corpus.read())
                self._index = SearchIndex.cached(self._folder, self.corpus.hash, lambda: entries)
            index = self._index
        return [Passage(*index.document(number)) for number, _ in index.search(query, k)]


class PassageFiles(NamedTuple):
    """A function that streams the files' passages. One that many questions share is given once."""

    files: Sequence[DataFile]

    def __call__(self) -> Iterator[Passage]:
        seen: set[bytes] = set()
        skipped = Skipped()
        for file in self.files:
            for passages in skipped.over(file.records(EXPECTED, FIELDS), _passages_in):
                for each in passages:
                    if (mark := _fingerprint(each)) not in seen:
                        seen.add(mark)
                        yield each
        skipped.finish()


def _passages_in(record: Record) -> list[Passage]:
    return passages_beside(record) if is_question(record) else [read_passage(record)]


def _fingerprint(passage: Passage) -> bytes:
    return hashlib.blake2b(json.dumps(passage).encode(), digest_size=16).digest()


def is_wanted(name: PurePosixPath) -> bool:
    """Return whether a file may hold questions or passages."""
    return is_table(name) and not name.name.startswith(_COMPANIONS)


def is_url(source: object) -> bool:
    """Return whether a setting names a server, rather than files."""
    return isinstance(source, str) and source.strip().lower().startswith(("http://", "https://"))


def engine_of(retriever: Retriever | None) -> Engine:
    """Return the engine part of a benchmark that searches. Only a server has anything to close."""
    return Engine(close=retriever.close) if isinstance(retriever, ServerRetriever) else Engine()


def open_corpus(source: Location, index: Location | None = None) -> LocalRetriever:
    """Open a file, folder or archive of passages for search."""
    corpus = Corpus.of(PassageFiles(find_files(source, EXPECTED, is_wanted, FIELDS)))
    if not corpus.size:
        raise InputError(f"{source} holds questions but no passages. Expected {EXPECTED}.")
    return LocalRetriever(corpus, index)


def open_retriever(source: Location, index: Location | None = None) -> Retriever:
    """Open the URL of a /retrieve server, or a file, folder or archive of passages.

    `index` is a folder that keeps a local corpus's index between processes.
    """
    if not is_url(source):
        return open_corpus(source, index)
    if index is not None:
        raise InputError("index= saves a local corpus's index, and a server has its own.")
    return ServerRetriever(str(source).strip())

"""Search over a local corpus or a /retrieve server, behind one small interface."""

import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from pathlib import PurePosixPath
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from ...core.datafiles import DataFile, Record, Skipped, find_files
from ...core.errors import InputError
from ...core.rows.files import is_table
from .passages import Passage, is_question, passages_beside, read_passage

if TYPE_CHECKING:
    from ..search_index import SearchIndex

Location = str | os.PathLike[str]

EXPECTED = (
    'passages like {"id": "0", "contents": "\\"Title\\"\\ntext"} '
    "or with `title` and `text`, or HotpotQA, 2Wiki or MuSiQue questions with their passages"
)
FIELDS = ("question", "prompt", "golden_answers", "answer", "contents", "text")
# These lie beside the questions in the official 2Wiki and MuSiQue archives.
_COMPANIONS = ("id_aliases", "dev_test_singlehop", "musique_full")


class Retriever(Protocol):
    """Thread-safe and picklable."""

    def search(self, query: str, k: int) -> list[Passage]:
        """At most `k` passages, the best first."""
        ...

    def close(self) -> None:
        """Release its connections, if it has any."""
        return


class Corpus(NamedTuple):
    """`read` streams the passages again, so that none is held in memory beside the index."""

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


class LocalRetriever(Retriever):
    """BM25. The index is built or loaded at the first search, which a twin never makes."""

    def __init__(self, corpus: Corpus, index: Location | None = None) -> None:
        self.corpus = corpus
        self._folder = index
        self._index: SearchIndex | None = None
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalRetriever, (self.corpus, self._folder)

    def search(self, query: str, k: int) -> list[Passage]:
        index = self._open()
        return [Passage(*index.document(number)) for number, _ in index.search(query, k)]

    def _open(self) -> "SearchIndex":
        from ..search_index import SearchIndex

        with self._lock:
            if self._index is None:
                self._index = SearchIndex.cached(
                    self._folder,
                    self.corpus.hash,
                    lambda: ((each.contents, list(each)) for each in self.corpus.read()),
                )
            return self._index


class PassageFiles(NamedTuple):
    """Calling it streams the files' passages. One that many questions share is given once."""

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
    return is_table(name) and not name.name.startswith(_COMPANIONS)


def is_url(source: object) -> bool:
    return isinstance(source, str) and source.strip().lower().startswith(("http://", "https://"))


def open_corpus(source: Location, index: Location | None = None) -> LocalRetriever:
    corpus = Corpus.of(PassageFiles(find_files(source, EXPECTED, is_wanted, FIELDS)))
    if not corpus.size:
        raise InputError(f"{source} holds questions but no passages. Expected {EXPECTED}.")
    return LocalRetriever(corpus, index)


def open_retriever(source: Location, index: Location | None = None) -> Retriever:
    """`source` is the URL of a /retrieve server, or a file, folder or archive of passages.

    `index` is a folder that keeps a local corpus's index between processes.
    """
    if not is_url(source):
        return open_corpus(source, index)
    if index is not None:
        raise InputError("index= saves a local corpus's index, and a server has its own.")
    from .server import ServerRetriever

    return ServerRetriever(str(source).strip())

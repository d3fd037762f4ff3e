"""Keyword search that ranks as Anserini's Lucene does, over documents that can stay on disk."""

import functools
import json
import os
import re
import shutil
import threading
from array import array
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..core.errors import InputError

FORMAT = 1  # raise it whenever tokens, weights or files change
QUERY_LIMIT = 4096  # characters; the rest of a query is ignored

Entries = Iterable[tuple[str, Any]]

_WORD = re.compile(r"\w+(?:[.'\u2019]\w+)*")
_STOP_WORDS = frozenset(
    "a an and are as at be but by for if in into is it no not of on or such that the their then "
    "there these they this to was will with".split()
)
_stemmers = threading.local()  # a stemmer holds state while it works


@functools.lru_cache(maxsize=1 << 17)
def _term(word: str) -> str:
    """The stem of a lower-case word, or nothing for a stop word."""
    word = word[:-2] if word.endswith(("'s", "\u2019s")) else word
    if word in _STOP_WORDS:
        return ""
    if len(word) <= 2:  # Lucene's Porter stemmer leaves these alone, and Snowball's does not
        return word
    if not hasattr(_stemmers, "porter"):
        import Stemmer

        _stemmers.porter = Stemmer.Stemmer("porter", 0)
    return _stemmers.porter.stemWord(word)


def terms(text: str) -> list[str]:
    """The stemmed words by which `text` is indexed or looked up."""
    return [term for term in map(_term, _WORD.findall(text.lower())) if term]


class _Arrays(NamedTuple):
    """An index as flat arrays.

    Term `t` has `weights` in `holders` from `starts[t]`; document `i` is at `offsets[i]`.
    """

    weights: np.ndarray
    holders: np.ndarray
    starts: np.ndarray
    documents: np.ndarray
    offsets: np.ndarray


class SearchIndex:
    """A BM25 index that also stores its documents.

    Read-only, so threads may share one. `notes` is plain data that was saved along with it.
    """

    def __init__(self, arrays: _Arrays, vocabulary: Iterable[str], notes: Any = None) -> None:
        self._arrays = arrays
        self._vocabulary = {term: number for number, term in enumerate(vocabulary)}
        self.notes = notes

    @classmethod
    def build(cls, entries: Entries) -> "SearchIndex":
        """Index the entries.

        Each entry is the text to index and a document that JSON can hold.
        """
        vocabulary: dict[str, int] = {}
        numbered, packed, offsets = [], bytearray(), array("q", [0])
        for text, document in entries:
            numbers = [vocabulary.setdefault(term, len(vocabulary)) for term in terms(text)]
            numbered.append(array("i", numbers))
            line = json.dumps(document, ensure_ascii=False, separators=(",", ":"))
            packed += line.encode("utf-8", "surrogatepass")
            offsets.append(len(packed))
        documents = np.frombuffer(packed, np.uint8)
        weights, holders, starts = _weigh(numbered, vocabulary)
        return cls(_Arrays(weights, holders, starts, documents, np.array(offsets)), vocabulary)

    @classmethod
    def cached(
        cls,
        folder: str | os.PathLike[str] | None,
        key: str,
        entries: Callable[[], Entries],
        notes: Callable[[], Any] = lambda: None,
    ) -> "SearchIndex":
        """The index saved in `folder` under `key`, built first if it is missing, old or damaged.

        `key` must change whenever the entries do. `notes` is called once they have all been read.
        Without a folder, nothing is saved.
        """

        def build() -> SearchIndex:
            index = cls.build(entries())
            index.notes = notes()
            return index

        if folder is None:
            return build()
        if not isinstance(folder, str | os.PathLike) or not str(folder).strip():
            raise InputError(f"index must be the path of a folder, not {folder!r:.60}.")
        if not re.fullmatch(r"\w[\w-]*", key):
            raise ValueError(f"The key {key!r} is not a plain folder name.")
        place = Path(folder).expanduser() / key
        if (saved := cls._load(place)) is not None:
            return saved  # without the lock, so that a read-only folder works
        from filelock import FileLock

        try:
            place.parent.mkdir(parents=True, exist_ok=True)
            with FileLock(place.with_suffix(".lock")):
                if (saved := cls._load(place)) is None:
                    build()._save(place)
                    saved = cls._load(place)
        except OSError as error:
            raise InputError(
                f"Cannot save the search index in {folder}: {error.strerror or error}. "
                "Name a folder that can be written to."
            ) from None
        if saved is None:
            raise InputError(f"Cannot read the search index in {place}. Delete that folder.")
        return saved

    def __len__(self) -> int:
        return len(self._arrays.offsets) - 1

    def document(self, number: int) -> Any:
        if not 0 <= number < len(self):
            raise IndexError(f"There is no document {number} among {len(self)}.")
        begin, end = self._arrays.offsets[number : number + 2].tolist()
        return json.loads(self._arrays.documents[begin:end].tobytes())

    def search(self, query: str, k: int) -> list[tuple[int, float]]:
        """The best `k` documents that share a term with `query`. Ties go to the earlier one."""
        weights, holders, starts = self._arrays[:3]
        numbers = map(self._vocabulary.get, terms(query[:QUERY_LIMIT]))
        spans = [slice(starts[n], starts[n + 1]) for n in numbers if n is not None]
        if not spans or k < 1:
            return []
        scores = np.zeros(len(self), np.float32)
        for span in spans:
            np.add.at(scores, holders[span], weights[span])
        found = np.flatnonzero(scores)
        if len(found) > k:
            found = found[scores[found] >= np.partition(scores[found], -k)[-k]]
        best = found[np.argsort(-scores[found], kind="stable")[:k]]
        return list(zip(best.tolist(), scores[best].tolist(), strict=True))

    def _save(self, place: Path) -> None:
        partial = place.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir()
        try:
            for name, values in self._arrays._asdict().items():
                np.save(partial / f"{name}.npy", values, allow_pickle=False)
            header = {"format": FORMAT, "vocabulary": list(self._vocabulary), "notes": self.notes}
            (partial / "index.json").write_text(json.dumps(header), "utf-8")
            shutil.rmtree(place, ignore_errors=True)
            partial.rename(place)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    @classmethod
    def _load(cls, place: Path) -> "SearchIndex | None":
        try:
            header = json.loads((place / "index.json").read_bytes())
            paths = (place / f"{name}.npy" for name in _Arrays._fields)
            # As plain arrays over the mapped files: slicing a `memmap` is several times slower.
            arrays = _Arrays(*(np.asarray(np.load(p, "r", allow_pickle=False)) for p in paths))
            is_whole = (
                header["format"] == FORMAT
                and len(arrays.starts) == len(header["vocabulary"]) + 1
                and arrays.starts[-1] == len(arrays.weights) == len(arrays.holders)
                and arrays.offsets[-1] == len(arrays.documents)
            )
            return cls(arrays, header["vocabulary"], header["notes"]) if is_whole else None
        except (OSError, EOFError, ValueError, LookupError, TypeError):
            return None


def _weigh(numbered: list[Any], vocabulary: dict[str, int]) -> tuple[np.ndarray, ...]:
    """Return the `weights`, `holders` and `starts` of documents given as their terms' numbers."""
    if not vocabulary:
        return np.zeros(0, np.float32), np.zeros(0, np.int32), np.zeros(1, np.int64)
    import bm25s

    model = bm25s.BM25(method="lucene", k1=0.9, b=0.4)  # Anserini's defaults
    matrix = model.build_index_from_ids(list(vocabulary.values()), numbered, show_progress=False)
    return matrix["data"], matrix["indices"], matrix["indptr"]

"""The products of one shop and their search index, opened once in a process."""

import functools
import hashlib
import json
import math
import os
import random
import threading
from array import array
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from ...core.errors import InputError
from ...core.hashing import digest
from ..search_index import SearchIndex
from .actions import PAGE_SIZE
from .generator import VERSION, generate
from .products import Document, Product, indexed_text, to_product
from .sources import PRODUCT_FIELDS, PRODUCTS, join, locate

GOAL_KINDS = ("synthetic", "human")
HITS = 50
HELD_OUT = 1500  # the goals at the front of upstream's shuffle, which are not for training

_LAYOUT = 1  # raise it whenever documents or notes change
_UPSTREAM_SEED = 233
_GOAL_LIMIT = 50_000_000
_KEPT = 4

_opened: dict[tuple[str, str, int], "Catalogue"] = {}
_opening = threading.Lock()


class Catalogue:
    """A shop's products and its search engine.

    Products are known by their number, which is their place in the file.
    """

    def __init__(self, index: SearchIndex, seed: int) -> None:
        self._index = index
        self._seed = seed
        self.asins: list[str] = index.notes["asins"]
        self.goal_counts: dict[str, list[int]] = index.notes["goal_counts"]
        self.held_out: dict[str, list[int]] = index.notes["held_out"]
        self.hash: str = index.notes["hash"]
        self.skipped: int = index.notes["skipped"]
        self.unannotated: int = index.notes["unannotated"]
        self.with_nouns: int = index.notes["with_nouns"]
        self.longest_page: int = index.notes["longest_page"]
        self.numbers = {asin: number for number, asin in enumerate(self.asins)}
        self.product: Callable[[int], Product] = functools.lru_cache(4096)(self._read)

    def search(self, query: str) -> tuple[int, ...]:
        return tuple(number for number, _ in self._index.search(query, HITS))

    def _read(self, number: int) -> Product:
        return to_product(self._index.document(number), self._seed)


def open_catalogue(
    data: str | os.PathLike[str] | None, folder: str | os.PathLike[str] | None, seed: int
) -> Catalogue:
    files = None if data is None else locate(data)
    key = "webshop-" + digest(_LAYOUT, files.fingerprint() if files else (VERSION, seed))
    census = _Census(files.products.where if files else "The generated catalogue")

    def entries() -> Iterator[tuple[str, Document]]:
        parts = (
            (files.products.records(PRODUCTS, PRODUCT_FIELDS), files.tables())
            if files
            else generate(seed)
        )
        return census.entries(join(*parts))

    with _opening:
        name = (key, os.path.abspath(str(folder)) if folder else "", seed)
        if name not in _opened:
            _opened[name] = Catalogue(SearchIndex.cached(folder, key, entries, census.notes), seed)
            if len(_opened) > _KEPT:
                del _opened[next(iter(_opened))]
        return _opened[name]


class _Census:
    """Notes what start-up needs while the products stream past, so that a saved index has it."""

    def __init__(self, where: str) -> None:
        self._where = where
        self._asins: list[str] = []
        self._counts: dict[str, list[int]] = {kind: [] for kind in GOAL_KINDS}
        self._hash = hashlib.blake2b(digest_size=16)
        self._skipped = self._unannotated = self._with_nouns = self._longest_page = 0

    def entries(self, documents: Iterable[Document | None]) -> Iterator[tuple[str, Document]]:
        for document in documents:
            if document is None:
                self._skipped += 1
                continue
            combinations = math.prod(len(values) for _, values in document["options"])
            self._asins.append(document["asin"])
            self._counts["synthetic"].append(len(document["synthetic"]) * combinations)
            self._counts["human"].append(len(document["human"]))
            self._unannotated += not document.pop("annotated")
            self._with_nouns += document["nouns"] is not None
            self._longest_page = max(self._longest_page, _longest_page(document))
            self._hash.update(json.dumps(document).encode())
            parts = (document[part] for part in ("title", "description", "bullets", "options"))
            yield indexed_text(*parts), document

    def notes(self) -> dict[str, Any]:
        return {
            "asins": self._asins,
            "goal_counts": self._counts,
            "held_out": {kind: self._shuffle(sum(self._counts[kind])) for kind in GOAL_KINDS},
            "hash": self._hash.hexdigest(),
            "skipped": self._skipped,
            "unannotated": self._unannotated,
            "with_nouns": self._with_nouns,
            "longest_page": self._longest_page,
        }

    def _shuffle(self, goals: int) -> list[int]:
        if goals > _GOAL_LIMIT:
            raise InputError(
                f"{self._where} has {goals:,} combinations of options, each a goal, "
                f"which passes the limit of {_GOAL_LIMIT:,}."
            )
        order = array("i", range(goals))
        random.Random(_UPSTREAM_SEED).shuffle(order)
        return order[:HELD_OUT].tolist()


def _longest_page(document: Document) -> int:
    """About how many characters a product can fill a page with."""
    options = [text for name, values in document["options"] for text in (name, *values)]
    results = [document["title"], document["asin"], "$100.0 to $200.0"] * PAGE_SIZE
    pages = ([document["description"]], document["bullets"], [*options, document["title"]], results)
    return max(len("' [SEP] '".join(fields)) for fields in pages)

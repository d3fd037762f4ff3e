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
from dataclasses import dataclass, field
from typing import Any

from ...core.errors import InputError
from ...core.hashing import digest
from ..builtin import Location
from ..search_index import SearchIndex
from .actions import PAGE_SIZE
from .generator import VERSION, generate
from .products import Document, Product, indexed_text, option_texts, to_product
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


@dataclass
class Census:
    """What start-up needs to know of the products. It is saved with the index."""

    asins: list[str] = field(default_factory=list)
    goal_counts: dict[str, list[int]] = field(default_factory=dict)  # by kind, for each product
    held_out: dict[str, list[int]] = field(default_factory=dict)
    hash: str = ""
    skipped: int = 0
    unannotated: int = 0
    with_nouns: int = 0
    longest_page: int = 0

    def count(self, documents: Iterable[Document | None]) -> Iterator[tuple[str, Document]]:
        """Yield each product's entry for the index, counting the products as they stream past."""
        checksum = hashlib.blake2b(digest_size=16)
        self.goal_counts = {kind: [] for kind in GOAL_KINDS}
        for document in documents:
            if document is None:
                self.skipped += 1
                continue
            combinations = math.prod(len(values) for _, values in document["options"])
            self.asins.append(document["asin"])
            self.goal_counts["synthetic"].append(len(document["synthetic"]) * combinations)
            self.goal_counts["human"].append(len(document["human"]))
            self.unannotated += not document.pop("annotated")
            self.with_nouns += document["nouns"] is not None
            self.longest_page = max(self.longest_page, _longest_page(document))
            checksum.update(json.dumps(document).encode())
            parts = (document[part] for part in ("title", "description", "bullets", "options"))
            yield indexed_text(*parts), document
        self.hash = checksum.hexdigest()


class Catalogue:
    """A shop's products and its search engine.

    Products are known by their number, which is their place in the file.
    """

    def __init__(self, index: SearchIndex, seed: int) -> None:
        self._index = index
        self._seed = seed
        self.census = Census(**index.notes)
        self.asins = self.census.asins
        self.numbers = {asin: number for number, asin in enumerate(self.asins)}
        self.product: Callable[[int], Product] = functools.lru_cache(4096)(self._read)

    def search(self, query: str) -> tuple[int, ...]:
        return tuple(number for number, _ in self._index.search(query, HITS))

    def _read(self, number: int) -> Product:
        return to_product(self._index.document(number), self._seed)


def open_catalogue(data: Location | None, folder: Location | None, seed: int) -> Catalogue:
    """Return the catalogue in `data`, or else a generated one. Its index is kept in `folder`."""
    files = None if data is None else locate(data)
    key = "webshop-" + digest(_LAYOUT, files.fingerprint() if files else (VERSION, seed))
    census = Census()

    def entries() -> Iterator[tuple[str, Document]]:
        if files is None:
            return census.count(join(*generate(seed)))
        return census.count(join(files.products.records(PRODUCTS, PRODUCT_FIELDS), files.tables()))

    def notes() -> dict[str, Any]:
        where = files.products.where if files else "The generated catalogue"
        held_out = {kind: _hold_out(sum(census.goal_counts[kind]), where) for kind in GOAL_KINDS}
        return vars(census) | {"held_out": held_out}

    with _opening:
        name = (key, os.path.abspath(str(folder)) if folder else "", seed)
        if name not in _opened:
            _opened[name] = Catalogue(SearchIndex.cached(folder, key, entries, notes), seed)
            if len(_opened) > _KEPT:
                del _opened[next(iter(_opened))]
        return _opened[name]


def _hold_out(goals: int, where: str) -> list[int]:
    """Return the numbers of the goals at the front of upstream's shuffle."""
    if goals > _GOAL_LIMIT:
        raise InputError(
            f"{where} has {goals:,} combinations of options, each a goal, "
            f"which passes the limit of {_GOAL_LIMIT:,}."
        )
    order = array("i", range(goals))
    random.Random(_UPSTREAM_SEED).shuffle(order)
    return order[:HELD_OUT].tolist()


def _longest_page(document: Document) -> int:
    """Return about how many characters a product can fill a page with."""
    options = option_texts(document["options"])
    results = [document["title"], document["asin"], "$100.0 to $200.0"] * PAGE_SIZE
    pages = ([document["description"]], document["bullets"], [*options, document["title"]], results)
    return max(len("' [SEP] '".join(fields)) for fields in pages)

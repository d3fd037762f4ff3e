"""Finds the official files, and joins them into one document for each product."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from ...core.datafiles import DataFile, Record, Skipped, find_files
from ...core.errors import InputError
from ...core.rows.files import is_table
from .products import Document, read_listing, texts

PRODUCTS = (
    "WebShop's items_shuffle.json: a list of {asin, name, full_description, small_description, "
    "pricing, customization_options, query, product_category}"
)
ATTRIBUTES = (
    "WebShop's items_ins_v2.json: {asin: {attributes, instruction, instruction_attributes}}"
)
HUMAN = (
    "WebShop's items_human_ins.json: "
    "{asin: [{instruction, instruction_attributes, instruction_options}]}"
)
NOUNS = "title_nouns.json: {asin: [the nouns of its title]}"

PRODUCT_FIELDS = ("asin", "name")
_FOLDER = "WebShop's items_shuffle*.json with items_ins*.json beside it"
_PREFIXES = ("items_shuffle", "items_ins", "items_human_ins", "title_nouns")
_ID_LIMIT = 10


class Tables(NamedTuple):
    """What the other files say of each product, by id."""

    attributes: Record
    human: Record | None = None
    nouns: Record | None = None


class Files(NamedTuple):
    """The official files of one catalogue."""

    products: DataFile
    attributes: DataFile
    human: DataFile | None
    nouns: DataFile | None

    def fingerprint(self) -> list[str | None]:
        """Return a checksum of each file's bytes, which is far quicker than parsing them."""
        return [_checksum(file) if file else None for file in self]

    def tables(self) -> Tables:
        return Tables(
            self.attributes.document(ATTRIBUTES),
            self.human.document(HUMAN) if self.human else None,
            self.nouns.document(NOUNS) if self.nouns else None,
        )


def locate(data: str | os.PathLike[str]) -> Files:
    """Find the official files in a folder or archive, or beside a product file."""
    files = find_files(data, _FOLDER, _is_wanted)
    named = Path(data).expanduser().absolute()
    if files[0].source == named:
        products = files[0]
        if products.stem.startswith(_PREFIXES[1:]):
            raise InputError(f"{named} is not the product file. Expected {_FOLDER}.")
        beside = (p for p in sorted(named.parent.iterdir()) if p != named and p.is_file())
        wanted = (path for path in beside if _is_wanted(PurePosixPath(path.name.lower())))
        files = [find_files(path, _FOLDER)[0] for path in wanted]
    else:
        products = _only([file for file in files if file.stem.startswith(_PREFIXES[0])])
        if products is None:
            raise InputError(f"{named} holds no product file. Expected {_FOLDER}.")
    attributes, human, nouns = (_companion(products, files, each) for each in _PREFIXES[1:])
    if attributes is None:
        raise InputError(f"{products.where} has no items_ins*.json beside it. Expected {_FOLDER}.")
    return Files(products, attributes, human, nouns)


def _is_wanted(name: PurePosixPath) -> bool:
    return is_table(name) and name.name.startswith(_PREFIXES)


def _only(files: list[DataFile]) -> DataFile | None:
    if len(files) > 1:
        raise InputError(
            f"Both {files[0].where} and {files[1].where} could be meant. "
            "Pass the product file itself as data, or keep one of the two."
        )
    return files[0] if files else None


def _companion(products: DataFile, files: list[DataFile], prefix: str) -> DataFile | None:
    """Find the file for the same size of catalogue, as in `_1000`, or else that for all sizes."""

    def size(file: DataFile) -> str:
        suffix = file.stem.rpartition("_")[2]
        return suffix if suffix.isdigit() else ""

    named = [file for file in files if file.stem.startswith(prefix)]
    same = [file for file in named if size(file) == size(products)]
    whole = [file for file in named if not size(file)]
    # A subset's file would silently leave most of the full catalogue without goals.
    return _only(same or whole or (named if products.stem != _PREFIXES[0] else []))


def _checksum(file: DataFile) -> str:
    if isinstance(file.source, bytes):
        return hashlib.sha256(file.source).hexdigest()
    try:
        with file.source.open("rb") as opened:
            return hashlib.file_digest(opened, "sha256").hexdigest()
    except OSError as error:
        raise InputError(f"Cannot read {file.where}: {error.strerror}.") from None


def join(records: Iterable[Record], tables: Tables) -> Iterator[Document | None]:
    """Yield a document for each record, or None for a bad one. Upstream skips bad ids too."""
    seen: set[str] = set()
    skipped = Skipped()

    def read(record: Record) -> Document | None:
        written = record.get("asin", str)
        asin = written.strip().upper()
        if asin in ("", "NAN") or len(asin) > _ID_LIMIT or asin in seen:
            return None
        key = written if written in tables.attributes.fields else asin
        document = {"asin": asin} | read_listing(record) | _annotations(key, tables)
        seen.add(asin)
        return document

    yield from skipped.over(records, read)
    skipped.finish()
    yield from [None] * skipped.count


def _annotations(asin: str, tables: Tables) -> Document:
    entry = tables.attributes.within(tables.attributes.fields.get(asin, {}), f"product {asin}")
    synthetic = [_request(entry)] if entry.get("instruction", str, None) is not None else []
    if synthetic and not synthetic[0][1]:
        raise entry.error("has an `instruction` with no `instruction_attributes`")
    human, nouns = [], None
    if tables.human:
        written = tables.human.fields.get(asin, [])
        if not isinstance(written, list):
            raise tables.human.error(f"has {written!r:.60} for {asin}, which should be a list")
        human = [_request(tables.human.within(each, f"product {asin}")) for each in written]
    if tables.nouns and asin in tables.nouns.fields:
        nouns = [noun.lower() for noun in texts(tables.nouns, asin, tables.nouns.fields[asin])]
    return {
        "attributes": texts(entry, "attributes", entry.get("attributes", list, [])),
        "annotated": asin in tables.attributes.fields,
        "synthetic": synthetic,
        "human": [request for request in human if request[1]],
        "nouns": nouns,
    }


def _request(entry: Record) -> tuple[str, list[str], list[str]]:
    return (
        entry.get("instruction", str),
        texts(entry, "instruction_attributes", entry.get("instruction_attributes", list)),
        texts(entry, "instruction_options", entry.get("instruction_options", list, [])),
    )

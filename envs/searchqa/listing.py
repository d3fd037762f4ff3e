"""Finds the documents in a search's reply, however it numbers and frames them."""

import contextlib
import functools
import json
import re
from typing import NamedTuple

from ..wording import FILLER, word_set

TEXT_LIMIT = 100_000  # characters that are read

_LABELS = (
    "doc document result passage source hit snippet entry item match excerpt article record "
    "reference ref no number rank page id index"
)
CUES = word_set(
    "information info results retrieved search documents docs passages sources hits snippets title "
    "titled entitled matches excerpts found document passage result source snippet excerpt context "
    "doc"
)
# Words that a wording puts around documents. Both sides lose them, inside documents too.
SCAFFOLDING = (FILLER | CUES | word_set(_LABELS) - {"no"}) | word_set(
    "text content contents body heading headed called named name says reads states reading begin "
    "begins beginning start starts end ends ending top best relevant matching returned return "
    "returns query engine output list listing below above follow follows all those these what i we "
    "my turned up came back retrieval lookup look evidence findings entries articles records items "
    "pages references material complete finished done concludes tool response taken under about "
    "summary extract quote quoted see corpus collection knowledge base data s according"
)

_WORD = re.compile(r"[^\W_]+")
_TAG = re.compile(r"</?information>", re.IGNORECASE)
_FIRST = re.compile(
    rf"(?:(?<![a-z])(?P<label>(?:(?:search|retrieved) )?(?:{'|'.join(_LABELS.split())})"
    r"(?: (?:no|number|id|index|rank))?)[^\w\n]{0,4}1"
    r"|(?<![\w,-])(?<!\d\.)1(?=[.):\]|/*]| [-|\u2013\u2014])|(?<=#)1)(?!\w|[.,]\d)",
    re.IGNORECASE,
)
_VERBATIM = re.compile(r"\s*Doc 1(?:\(Title: |: )")
_NAME = re.compile(r"(?<![.!?:] )(?<![^\W_])[A-Z\d][^\W_]+")


class Listing(NamedTuple):
    """The documents in a reply to a search.

    `outside` is the text before the first document and after the closing tag.
    """

    documents: tuple[str, ...]
    outside: str
    numbered: bool
    tagged: bool
    verbatim: bool  # laid out as native does it, so every word belongs to a document

    @property
    def text(self) -> str:
        return "\n".join((*self.documents, self.outside))


def words_of(text: str) -> list[str]:
    """Return a text's words, in lower case."""
    return _WORD.findall(text.lower())


def content_words(text: str) -> list[str]:
    """Return a text's words, without those that only frame documents."""
    return [word for word in words_of(text) if word not in SCAFFOLDING]


@functools.lru_cache(maxsize=1024)
def _split(observation: str) -> Listing:
    tags = list(_TAG.finditer(observation))
    opened = bool(tags) and "/" not in tags[0][0]
    closed = bool(tags) and "/" in tags[-1][0]
    begin = tags[0].end() if opened else 0
    end = tags[-1].start() if closed else len(observation)
    body = _unpacked(observation[begin:end])
    outside = _TAG.sub(" ", f"{observation[:begin]}\n{observation[end:]}")
    first = _FIRST.search(body[:200])
    if first is None:
        lines = tuple(line for line in body.splitlines() if content_words(line))
        return Listing(lines, outside, False, bool(tags), False)
    documents = _numbered(body[first.end() :], first["label"] or "")
    verbatim = opened and closed and bool(_VERBATIM.match(body))
    return Listing(documents, f"{body[: first.start()]}\n{outside}", True, bool(tags), verbatim)


def read_listing(observation: str) -> Listing:
    """Split a reply into its documents and the text around them."""
    return _split(observation[:TEXT_LIMIT])


def _unpacked(body: str) -> str:
    """verl-agent's JSON, as the text that it holds."""
    if (at := body.find('{"result"', 0, 200)) >= 0:
        with contextlib.suppress(ValueError, RecursionError):
            fields, end = json.JSONDecoder(strict=False).raw_decode(body, at)
            if isinstance(fields["result"], str):
                return f"{body[:at]}{fields['result']}{body[end:]}"
    return body


def _numbered(text: str, label: str) -> tuple[str, ...]:
    """Split at the markers 2, 3 and so on that are written like the first."""
    marker = rf"{label}[^\w\n]{{0,4}}(\d\d?)(?!\w|[.,]\d)"
    documents = _split_at(rf"\n[^\w\n]{{0,8}}{marker}", text)
    if len(documents) == 1 and label:  # they may all be on one line
        return _split_at(rf"\b{marker}(?=[:(])", text)
    return documents


def _split_at(marker: str, text: str) -> tuple[str, ...]:
    documents, begin = [], 0
    for match in re.finditer(marker, text, re.IGNORECASE):
        if int(match[1]) == len(documents) + 2:
            documents.append(text[begin : match.start()])
            begin = match.end()
    return (*documents, text[begin:])


def differ(first: Listing, second: Listing) -> bool:
    """Whether two listings cannot be the same documents, judged by their names and numbers.

    In a layout other than native's, a few of those may belong to the wording.
    """
    for one, other in ((first, second), (second, first)):
        names = {name.lower() for text in one.documents for name in _NAME.findall(text)}
        text = other.text.lower()
        missing = sum(name not in text for name in names - SCAFFOLDING)
        if missing > (0 if one.verbatim else max(3, len(names) // 3)):
            return True
    return False

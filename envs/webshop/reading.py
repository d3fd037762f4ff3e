"""Reads an observation back into a page, whatever separates its fields."""

import functools
import re
from collections.abc import Iterator
from typing import NamedTuple

from .actions import ASIN, BACK, BUY, DETAILS, NEXT, PREV
from .phrases import (
    PRICE,
    PRICE_WORDS,
    Words,
    read_header,
    read_instruction,
    read_price,
    read_purchase,
    read_rating,
    words,
    written_price,
)

LENGTH_LIMIT = 40_000

_SEP = re.compile(r"\[SEP\]", re.IGNORECASE)
_MARKUP = re.compile(r"\[(?:clicked )?button_?\]")
_ANCHOR = re.compile(r"back to search|< prev|next >|(?<!\w)features(?!\w)", re.IGNORECASE)
_BUTTONS = {words(name): name for name in (BACK, PREV, NEXT, BUY, *DETAILS)} | {
    ("previous",): PREV,
    ("previous", "page"): PREV,
    ("next", "page"): NEXT,
}
_CAPTION = re.compile(r"(?i)\W{0,3}(?:(?:product|item) )?(?:title|name|asin|id|options)\W{0,3}:")
_REMARK = re.compile(r"(?i)\b(?:selected|clicked|chosen|you chose)\b")
_HEADING = re.compile(
    r"(?i)\W{0,3}(?:product |customer )?(?:description|features|reviews)\W*?(:|$)"
)
_NOTHING = re.compile(r"(?:there are )?no (?:\w+ )?(?:reviews|features|description)(?: \w+){0,4}")
_OPTIONS = re.compile(r"\{[^{}]*(?:\{[^{}]*\}[^{}]*)?\}")
_BOUGHT = re.compile(r"(?<=asin \[SEP\] )(\S{1,10})(?= \[SEP\] options \[SEP\] \{)")


class Row(NamedTuple):
    asin: str
    title: Words
    price: str


class Page(NamedTuple):
    """What could be read. Unless `whole`, only `kind` and single values are to be relied on."""

    kind: str | None = None
    whole: bool = False
    understood: bool = False
    heading: Words = ()  # all that stands above the first button
    instruction: Words | None = None
    buttons: frozenset[str] = frozenset()
    number: int | None = None
    total: int | None = None
    rows: tuple[Row, ...] = ()
    fields: tuple[str, ...] = ()  # an item's options and title, or a detail page's text
    verbatim: bool = False  # whether no field can have been cut at a separator within it
    price: str | None = None
    rating: str | None = None
    score: float | None = None
    bought: str | None = None
    options: Words | None = None

    @property
    def body(self) -> Words:
        return words("\n".join(self.fields))


def read_page(observation: str) -> Page:
    return _read(observation) if len(observation) <= LENGTH_LIMIT else Page()


@functools.lru_cache(maxsize=2048)
def _read(observation: str) -> Page:
    text = _MARKUP.sub("", observation).strip()
    for order, pieces in enumerate(_splittings(text)):
        fields = [field for field in map(str.strip, pieces) if field]
        if fields and all(field[0] == field[-1] == "'" for field in fields):
            fields = [field[1:-1] for field in fields]
        if page := _read_fields(fields):
            return page._replace(whole=True, verbatim=order == 0 and len(pieces) > 1)
    return _read_loosely(text)


def _splittings(text: str) -> Iterator[list[str]]:
    yield _SEP.split(text)
    if _SEP.search(text):
        yield _SEP.sub("\n", text).splitlines()
        return
    # A separator is whatever stands on both sides of a button, or joins "WebShop" to "Search".
    sides = [(text[: m.start()], text[m.end() :]) for m in list(_ANCHOR.finditer(text))[:3]]
    for before, after in [*sides, (text.rpartition("Search")[0], text.partition("WebShop")[2])]:
        sizes = (n for n in range(min(16, len(after)), 0, -1) if before.endswith(after[:n]))
        separator = after[: next(sizes, 0)]
        if separator.strip("'").strip(" ") and not re.fullmatch(r"[a-z' ]+", separator):
            quoted = separator[0] == "'" == text[0] == text[-1]
            yield (text[1:-1] if quoted else text).split(separator)
    yield text.splitlines()


def _button(field: str) -> str | None:
    return _BUTTONS.get(words(field)) if len(field) < 30 else None


def _read_fields(fields: list[str]) -> Page | None:
    at = next((at for at, field in enumerate(fields) if _button(field) == BACK), None)
    if at is None:
        is_start = bool(fields) and words(fields[-1]) == ("search",)
        if not is_start or _ANCHOR.match(fields[0]) or any(map(read_price, fields)):
            return None
        head, page = fields[:-1], Page("start", understood=True)
    else:
        head, rest = fields[:at], fields[at + 1 :]
        page = _results(rest) or _item(rest) or _detail(rest)
    if page is None:
        return None
    instruction = read_instruction(head)
    return page._replace(
        understood=page.understood and instruction is not None,
        heading=words("\n".join(head)),
        instruction=instruction,
    )


def _results(fields: list[str]) -> Page | None:
    if not fields or _button(fields[0]):
        return None
    end = next((at for at, field in enumerate(fields[:6]) if _button(field) in (PREV, NEXT)), 1)
    number, total = read_header(" ".join(fields[:end]))
    rest, shown = fields[end:], {BACK}
    for side in (0, -1):
        while rest and (name := _button(rest[side])) in (PREV, NEXT):
            shown.add(name)
            del rest[side]
    rows, begin = [], 0
    for at, field in enumerate(rest):
        if at > begin and (price := read_price(field)):
            asin, *title = map(_uncaptioned, rest[begin:at])
            if len(words(asin)) != 1:
                return None
            rows.append(Row(words(asin)[0].upper(), words("\n".join(title)), price))
            begin = at + 1
    if begin < len(rest) or (number is None and not rows):
        return None
    understood = None not in (number, total)
    return Page("results", True, understood, buttons=frozenset(shown))._replace(
        number=number, total=total, rows=tuple(rows)
    )


def _item(fields: list[str]) -> Page | None:
    rest, shown = list(fields), {BACK}
    while rest and (name := _button(rest[-1])) in (*DETAILS, BUY) and name not in shown:
        shown.add(name)
        rest.pop()
    if len(shown) < 3:
        return None
    if rest and _button(rest[0]) == PREV:
        shown.add(PREV)
        del rest[0]
    last = range(len(rest) - 1, max(len(rest) - 5, -1), -1)
    at = next((at for at in last if read_price(rest[at])), None)
    if at is None:
        return None
    remainder = " ".join(rest[at + 1 :])
    rating = read_rating(remainder)
    # A remark such as "Selected: red" is not part of the listing, and native makes none.
    body = tuple(_uncaptioned(each) for each in rest[:at] if not _is_remark(each))
    # Before a bare price, a few words may be the title's end or a label that was cut off.
    label = set(words(rest[at - 1])) if at and PRICE.fullmatch(rest[at]) else set()
    is_doubtful = 0 < len(label) <= 3 and not label <= PRICE_WORDS
    understood = len(body) == at and bool(rating or not remainder) and not is_doubtful
    return Page("item", True, understood, buttons=frozenset(shown), fields=body)._replace(
        price=read_price(rest[at]), rating=rating
    )


def _detail(fields: list[str]) -> Page | None:
    if not fields or _button(fields[0]) != PREV:
        return None
    body = fields[1:]
    is_priced = any(len(field) < 80 and PRICE.search(field) for field in body[-9:-1])
    if any(map(_button, body[1:])) or (is_priced and len(body[-1]) < 30):
        return None  # an item page whose price or buttons are worded otherwise
    if body and (heading := _HEADING.match(body[0])):
        body[0] = body[0][heading.end() :]
    if _NOTHING.fullmatch(" ".join(words("\n".join(body)))):
        body = []
    return Page("detail", True, True, buttons=frozenset({BACK, PREV}), fields=tuple(body))


def _uncaptioned(field: str) -> str:
    caption = _CAPTION.match(field)
    return field[caption.end() :] if caption else field


def _is_remark(field: str) -> bool:
    return len(field) < 50 and bool(_REMARK.search(field))


def _read_loosely(text: str) -> Page:
    lower = text.lower()
    if BUY in lower and all(name in lower for name in DETAILS):
        prices = set(map(written_price, PRICE.finditer(text)))
        if not prices:
            return Page()
        return Page("item", price=prices.pop() if len(prices) == 1 else None)
    if BACK in lower:
        header = re.search(r"page \d{1,6} \(total results: \d{1,6}\)", lower)
        number, total = read_header(header[0]) if header else (None, None)
        return Page("results", number=number, total=total) if header else Page()
    options, bought = _OPTIONS.search(text), _BOUGHT.search(text) or ASIN.search(text)
    prose = _OPTIONS.sub(" ", text, 1)
    purchase = read_purchase(prose.replace(bought[0], " ") if bought else prose)
    if purchase is None:
        return Page()
    return Page("done", understood=purchase[1], score=purchase[0])._replace(
        bought=bought[0].upper() if bought else None, options=words(options[0]) if options else None
    )

"""Reads an observation back into a page, whatever its wording and whatever separates its fields."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..wording import FILLER, NEGATIONS, word_set
from .actions import ASIN, BACK, BUY, DETAILS, NEXT, PREV

Words = tuple[str, ...]

_WORD = re.compile(r"[^\W_]+(?:\.\d+)*")
_NUMBER = re.compile(r"(?<![\w.])\d{1,9}(?:\.\d{1,20})?(?:e-\d\d)?(?!\w|\.\d)")
_AMOUNT = r"\$ ?(\d[\d,]{0,14}(?:\.\d{1,20})?)"
PRICE = re.compile(rf"{_AMOUNT}(?: ?(?:to|-|\u2013) ?{_AMOUNT})?")

_LABEL = FILLER | word_set(
    "instruction instructions task goal request objective mission assignment brief order orders "
    "query prompt directive directions shopping shopper customer user buyer client current s "
    "what find buy need needs needed want wants wanted looking asked asks todo item job target "
    "requirement requirements details description wish list please follow shop webshop"
)
PRICE_WORDS = FILLER | word_set(
    "price priced prices pricing cost costs costing sells sell selling sale listed list listing "
    "item product yours only usd dollars each unit current asking retail retails amount tag pay "
    "will ll s available offered offer going goes buy total due range today our per get can "
    "charge charged charges set back runs marked tagged sticker value valued fee purchase sold "
    "order own take home comes we be us quoted rate store shop online piece apiece"
)
_RATING = word_set(
    "rate rating ratings rated unrated star stars review reviews reviewed unreviewed score feedback"
)
_ABSENT = NEGATIONS | word_set(
    "n na none unrated unreviewed unavailable unknown nobody without awaiting pending missing "
    "lacks 0 zero nothing t tbd first"
)
_TOTAL = word_set(
    "total result results item items product products match matches matching hit hits listing "
    "listings found entries count overall all"
)
_PAGE_NUMBER = re.compile(r"\b(?:page|pg|p|screen)(?: (?:number|no|is|index))* (\d{1,6})(?!\S)")

_PURCHASE = word_set(
    "thank thanks purchase purchased purchasing order ordered bought buying checkout checked sold "
    "business sale receipt transaction paid payment"
)
_SCORE = word_set(
    "score scored scores scoring reward rewarded earned earns earn grade graded rating rated "
    "points result match awarded mark"
)
_RECEIPT = (FILLER | _PURCHASE | _SCORE) | word_set(
    "sep shopping shop shopped store code none paste mturk interface asin options attrs category "
    "query product target price upper instuction instruction text goal details complete completed "
    "placed confirmed confirmation done finished success successful final item items task episode "
    "over ended ends received receive receives made went gone through processed we our appreciate "
    "business way all set s ve congratulations great choice session closed recorded accepted "
    "submitted finalized came comes out total overall worth gets get request against webshop "
    "scale range ranges higher better best overall equals stands nice enjoy much very patronage"
)
_SCALE = re.compile(
    r"(?:between |from )?\b0(?:\.0+)? ?(?:to|and|-|\u2013) ?1(?:\.0+)?\b"
    r"|\bmin(?:imum)?\W{1,3}0(?:\.0+)?\b"
    r"|(?:\bmax(?:imum)?(?: of| is)?|\bof(?: a)?(?: possible)?|/)\W{0,3}1(?:\.0+)?\b"
)


def words(text: str) -> Words:
    """Return a text's words and numbers, in lower case."""
    return tuple(_WORD.findall(text.lower()))


def read_instruction(fields: Sequence[str]) -> Words | None:
    """Return the words above a page's first button, less their label, if the two can be parted."""
    if fields and words(fields[0]) == ("webshop",):
        fields = fields[1:]
    text = "\n".join(fields)
    for label in (text.partition(":")[0], *fields[:1]):
        if set(words(label)) <= _LABEL or text.startswith(f"{label}:\n"):
            return words(text[len(label) :])
    if len(fields) == 2 and len(words(fields[0])) <= 6:
        return words(fields[1])
    return None if fields else ()


def read_header(text: str) -> tuple[int | None, int | None]:
    """Return the page number and the total of results, where each is plainly stated."""
    said = words(text)
    numbers = [int(word) for word in said if word.isdecimal() and len(word) < 9]
    match = _PAGE_NUMBER.search(" ".join(said))
    if not match or len(numbers) > 2 or len(said) > 20:
        return None, None
    numbers.remove(int(match[1]))
    # In "Page 1 of 5" and "Results page 1 of 5", the five counts pages.
    counts_pages = "pages" in said or said[-2:-1] == ("of",) or re.search(r"\d ?/ ?\d+\W*$", text)
    is_total = numbers and _TOTAL & set(said) and not counts_pages
    return int(match[1]), numbers[0] if is_total else None


def read_price(text: str) -> str | None:
    """Return the price or range in native's form, if `text` says nothing else."""
    match = PRICE.search(text) if len(text) < 120 else None
    if match and set(words(PRICE.sub(" ", text, count=1))) <= PRICE_WORDS:
        return written_price(match)
    return None


def written_price(match: re.Match[str]) -> str:
    """Return a match of `PRICE` as native writes it."""
    return " to ".join(f"${float(each.replace(',', ''))}" for each in match.groups() if each)


def read_rating(text: str) -> str | None:
    """Return a number of stars, "none", or None if it is neither."""
    said = words(text)
    if len(said) > 14:
        return None
    says_absent = _ABSENT & set(said) or text.endswith(("-", "\u2014"))
    if says_absent and not any(word[0] in "1234" for word in said):
        return "none" if _RATING & set(said) or said == ("n", "a") else None
    numbers = _NUMBER.findall(text)
    return numbers[0] if numbers and _RATING & set(said) else None


def read_purchase(text: str) -> tuple[float | None, bool] | None:
    """Return the score and whether all was read, or None if `text` does not announce a purchase."""
    text = _SCALE.sub(" ", text.lower())
    said = set(words(text))
    numbers = {float(number) for number in _NUMBER.findall(PRICE.sub(" ", text))}
    is_scored = len(numbers) == 1 and bool(said & _SCORE) and "%" not in text
    is_known = all(word in _RECEIPT or word[0].isdigit() for word in said)
    if said & (NEGATIONS | {"cannot", "t", "unable", "invalid", "failed"}):
        return None
    if not is_scored:
        return (None, False) if {"thank", "shopping"} <= said else None
    # A reward alone might follow any action, but only a purchase is scored.
    is_final = said & _PURCHASE or (is_known and said & {"score", "scored"})
    return (numbers.pop(), is_known) if is_final else None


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
    """One product on a page of results."""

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
    """Read as much of a page as can be read. Its `kind` is None if it is no page."""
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
    understood = page.understood and instruction is not None
    heading = words("\n".join(head))
    return page._replace(understood=understood, heading=heading, instruction=instruction)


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
    page = Page("results", buttons=frozenset(shown), number=number, total=total, rows=tuple(rows))
    return page._replace(understood=None not in (number, total))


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
    page = Page("item", understood=understood, buttons=frozenset(shown), fields=body)
    return page._replace(price=read_price(rest[at]), rating=rating)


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
    return Page("detail", understood=True, buttons=frozenset({BACK, PREV}), fields=tuple(body))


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

"""Reads the short phrases of a page in any wording: label, page count, price, rating and score."""

import re
from collections.abc import Sequence

from ..wording import FILLER, NEGATIONS, word_set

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
    return tuple(_WORD.findall(text.lower()))


def read_instruction(fields: Sequence[str]) -> Words | None:
    """The words above a page's first button, less their label. None if the two cannot be parted."""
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
    """The page number and the total of results, where each is plainly stated."""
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
    """The price or range in native's form, if `text` says nothing else."""
    match = PRICE.search(text) if len(text) < 120 else None
    if (
        not match
        or not set(words(text[: match.start()] + " " + text[match.end() :])) <= PRICE_WORDS
    ):
        return None
    return written_price(match)


def written_price(match: re.Match[str]) -> str:
    return " to ".join(f"${float(each.replace(',', ''))}" for each in match.groups() if each)


def read_rating(text: str) -> str | None:
    """A number of stars, "none", or None if it is neither."""
    said = words(text)
    if len(said) > 14:
        return None
    if (_ABSENT & set(said) or text.endswith(("-", "\u2014"))) and not any(
        word[0] in "1234" for word in said
    ):
        return "none" if _RATING & set(said) or said == ("n", "a") else None
    numbers = _NUMBER.findall(text)
    return numbers[0] if numbers and _RATING & set(said) else None


def read_purchase(text: str) -> tuple[float | None, bool] | None:
    """The score and whether all was read, or None if `text` does not announce a purchase."""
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

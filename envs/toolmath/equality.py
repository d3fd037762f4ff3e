"""Whether two answers are equal: as words, as numbers with units or bases, or as mathematics."""

import functools
import itertools
import logging
import re
from collections.abc import Sequence
from fractions import Fraction

from .verifier import verify

_MARKUP = re.compile(r"\\(?:text[a-z]*|math(?:rm|bf|it|sf)|mbox)\s*\{([^{}]*)\}")
_SPACE = re.compile(r"\\[,;:! ]|[~\u00a0\u2007\u2009\u200a\u202f]")
_GROUPED = re.compile(r"(?<![\d.])\d{1,3}(?:(?: +|\{,\} *|,\\! *)\d{3})+(?!\d)")
_DECIMALS_GROUPED = re.compile(r"\.\d{3}(?: +\d{3})*(?: +\d{1,3})(?!\d)")
_DECIMAL = r"[-+]?(?:\d+\.?\d*|\.\d+)"
_E_NOTATION = re.compile(r"(?<![\w.])(\d+\.?\d*|\.\d+)[eE]([-+]?\d{1,4})(?![\w.])")
_MAY_BE_EULERS = re.compile(r"(?<![\w.])[2-9]e[-+]\d(?![\w.])")  # 2e-1 may be 2e minus 1
_NUMBER = re.compile(
    rf"({_DECIMAL})(?: *(?:\\times|\\cdot|\*) *10\^(?:(\d)|\{{ *([-+]?\d{{1,4}}) *\}}))?"
)
_IN_BASE = re.compile(r"(-?)\(?([0-9A-F]*\d[0-9A-F]*(?:\.[0-9A-F]+)?)\)?_\{?\(?(\d+|[a-z]+)\)?\}?")
_SPEAKS_OF_BASES = re.compile(r"\bbase|binary|ternary|octal|hexadecimal|\d\)?_\{?\d", re.I)
_WITH_UNIT = re.compile(r"(.*?(?:[\d}]|\\pi))( *)\(?([A-Za-z][A-Za-z. /]*?)(?:\^\{?([23])\}?)?\)?")

_NUMBER_WORDS: Sequence[str] = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen twenty"
).split()
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SAME_WORDS = {"true": "yes", "false": "no"}
# Each row spells one unit. Numbers in two different ones are not the same answer.
_UNIT_ROWS = (
    "mm millimeter millimetre; cm centimeter centimetre; m meter metre; km kilometer kilometre; "
    "in inch inche; ft foot feet; yd yard; mi mile; mg milligram; g gram; kg kilogram; oz ounce; "
    "lb pound; ton tonne; ml milliliter millilitre; l liter litre; gal gallon; qt quart; pint; "
    "cup; s sec second; min minute; h hr hour; day; week; month; yr year; dollar usd; cent; euro; "
    "deg degree; rad radian; mph; kph; am; pm"
)
_UNITS = {name: row.split()[0] for row in _UNIT_ROWS.split(";") for name in row.split()}
_POWERS = {"square": "2", "sq": "2", "cubic": "3"}
# After a number, these change it or hedge it.
_NO_UNIT = re.compile(
    r"\b(?:or|and|not|no|to|more|less|fewer|squared|cubed|times|plus|minus|over|root|factorial"
    r"|percent|half|halve|third|quarter|fourth|fifth|sixth|\w+enth|eighth|ninth|\w+dth|negative"
    r"|trillion|sqrt|sin|cos|tan|log|theta|alpha|beta)s?\b"
)

_Numeral = tuple[str, int | None]  # digits, and their base if it is stated


def is_equal(gold: str, answer: str, question: str = "") -> bool | None:
    """Return whether `answer` equals `gold`, or None if math-verify did not finish."""
    return gold == answer or _is_equal(gold, answer, bool(_SPEAKS_OF_BASES.search(question)))


@functools.lru_cache(maxsize=4096)
def _is_equal(gold: str, answer: str, speaks_of_bases: bool) -> bool | None:
    gold, answer = _tidy(gold), _tidy(answer)
    if _is_words(gold):
        return _words(gold) == _words(answer)
    wanted, said = _in_base(gold), _in_base(answer)
    if wanted or said:
        return _same_in_base(wanted or (gold, None), said or (answer, None), speaks_of_bases)
    (amount, wanted_unit), (given, unit) = _without_unit(gold), _without_unit(answer)
    if amount is None or given is None:
        return _words(gold) == _words(answer)
    if wanted_unit and unit and wanted_unit != unit:
        return False
    pairs = list(itertools.product(_readings(amount), _readings(given)))
    if (amount, given) != (gold, answer) and not _MARKUP.search(gold + answer):
        pairs.append((gold, answer))  # the m of "2 m" may be a variable after all
    return any_equal([_same_value(*pair) for pair in pairs])


def any_equal(verdicts: Sequence[bool | None]) -> bool | None:
    """Return True if any comparison was, else None if any did not finish, else False."""
    if any(verdicts):
        return True
    return None if None in verdicts else False


def _tidy(text: str) -> str:
    """With plain spaces and signs, digits in one piece, and a small number's word as its digits."""
    text = _SPACE.sub(" ", text.replace(",\\!", " ")).strip().removesuffix(".").strip()
    text = text.replace("\u2212", "-").replace("\u00d7", "\\times ")
    if text.count("$") == 2 and text[0] == text[-1] == "$":
        text = text[1:-1].strip()
    for grouped in (_GROUPED, _DECIMALS_GROUPED):
        text = grouped.sub(lambda digits: re.sub(r"[^\d.]", "", digits[0]), text)
    word = _MARKUP.sub(r"\1", text).strip().lower()
    return str(_NUMBER_WORDS.index(word)) if word in _NUMBER_WORDS else text


def _is_words(gold: str) -> bool:
    """Return whether an answer is words rather than mathematics.

    math-verify would read words as products of letters, in which order does not count.
    """
    bare = _MARKUP.sub(r"\1", gold).strip()
    if re.fullmatch(r"\(?[A-Z]\)?", bare) and bare != gold:
        return True  # the letter of an option
    if not re.fullmatch(r"[^\W\d_]{2,}(?:[ ,.'\u2019-]+[^\W\d_]+)*|[AI] [A-Za-z ]{3,}", bare):
        return False
    if bare != gold or not bare.isascii() or not bare.islower() or bare == "no":
        return bare != gold or len(bare) > 2 or bare.lower() == "no"
    # A product of variables is written in alphabetical order, or has no vowel: abc, mgh.
    parts = re.findall("[a-z]{3,}", bare)
    return any(re.search("[aeiou]", part) and list(part) != sorted(part) for part in parts)


def _words(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", _MARKUP.sub(r" \1 ", text).casefold())
    if len(words) > 1 and words[0] in ("a", "an", "the"):
        words = words[1:]
    return [_SAME_WORDS.get(word) or word for word in words]


def _in_base(text: str) -> _Numeral | None:
    """The digits and the base of a number such as 52_8. math-verify would drop the base."""
    match = _IN_BASE.fullmatch(_MARKUP.sub(r"\1", text).replace(" ", ""))
    if not match or not (match[3].isdigit() or match[3] in _NUMBER_WORDS):
        return None
    base = int(match[3]) if match[3].isdigit() else _NUMBER_WORDS.index(match[3])
    return match[1] + match[2], base


def _same_in_base(wanted: _Numeral, said: _Numeral, speaks_of_bases: bool) -> bool:
    """A question that asks for a base is not answered in another, but the base may go unsaid."""
    digits = {_MARKUP.sub(r"\1", each[0]).strip().upper().lstrip("0") for each in (wanted, said)}
    if wanted[1] is None:
        return len(digits) == 1 and (said[1] == 10 or speaks_of_bases)
    return len(digits) == 1 and said[1] in (None, wanted[1])


def _without_unit(text: str) -> tuple[str | None, str | None]:
    """The quantity, and its unit of measure. A word such as "jars" is dropped, and is no unit.

    There is no quantity in "5 or more", where math-verify would find 5.
    """
    bare = _MARKUP.sub(r" \1", text).strip()
    match = _WITH_UNIT.fullmatch(bare) if bare[-1:].isalpha() or bare[-1:] in ").}23" else None
    if match is None:
        return text, None
    quantity, gap, unit, power = match.groups()
    words = re.findall("[a-z]+", unit.lower().replace(".m", "m"))
    scale = _SCALES.get(words[0].removesuffix("s"))
    named = [_UNITS.get(word) or _UNITS.get(word.removesuffix("s")) for word in words]
    is_marked = text != bare and "\\" in text[len(quantity) - 1 :]
    is_word = len(words[0]) > 3 and bool(re.search("[aeiou]", words[0]))
    is_measure = bool(named[0] or words[0] in _POWERS)
    # Letters may be variables, unless a space or the markup sets them apart.
    if not (is_marked or (gap and (is_word or is_measure)) or words[0] in ("cm", "kg", "km")):
        return text, None
    if _NO_UNIT.search(" ".join(words)):
        return text if words == ["percent"] else None, None
    if scale:
        quantity = f"({quantity}) \\cdot {scale}"
    power = power or next((_POWERS[word] for word in words if word in _POWERS), "")
    measure = " ".join(filter(None, named))
    return quantity, f"{measure}{power}" if measure else None


def _readings(text: str) -> list[str]:
    """With e-notation written out, which math-verify would take for Euler's number."""
    written_out = _E_NOTATION.sub(r"\1 \\times 10^{\2}", text)
    return [written_out, text] if _MAY_BE_EULERS.search(text) else [written_out]


def _same_value(gold: str, answer: str) -> bool | None:
    if gold == answer:
        return True
    wanted, said = _number(gold), _number(answer)
    if wanted is not None and said is not None:
        # math-verify rounds decimals to six places, so near misses are left to it.
        gap = abs(wanted - said)
        if not gap or gap > Fraction(1, 10**5):
            return not gap
    verdict = verify(gold, answer)
    if verdict is None:
        warning = "math-verify did not finish comparing %.80r with %.80r, so it earns no reward."
        logging.getLogger(__name__).warning(warning, answer, gold)
    return verdict


def _number(text: str) -> Fraction | None:
    match = _NUMBER.fullmatch(text)
    return Fraction(match[1]) * Fraction(10) ** int(match[2] or match[3] or 0) if match else None

"""Compares replies that are data: JSON or Python literals, bare or inside a sentence."""

import ast
import json
import re
from collections.abc import Iterator
from typing import Any, TypeGuard

from ...core.files import loads, shallow
from ...core.replies.values import end_of_brackets, parse_expression
from .clashes import clash
from .labels import Comparison, StepPair
from .numbers import compare_numbers
from .words import canonical, is_sentence, is_wordy, normalise, said_in

_RANKED = ("wrong_value", "invented", "omitted", "unparsed")
_BEGINS = re.compile(
    r"""[\[{("'\d]|[-+.][\d.I]|b["']|set\(\)|(?i:true|false|none|null|nan)\Z|Inf"""
)
_WORDS = {"true": True, "false": False, "null": None, "none": None}
_IDENTIFIES = re.compile(r"(?i:id|uuid|name|key|.*_id)|.*[a-z]Id")
_IS_MESSAGE = re.compile(r"(?i)(?:.*_)?(?:message|msg|error|detail|reason|note|explanation)s?")
_OF_A_RESULT = re.compile(
    r"(?i)\b(?:outputs?|return\w*|results?|value|evaluates?|prints?|answer)\b"
)
_BEFORE_VALUE = re.compile(
    r"\b(?:is|be|returns?|returned|outputs?|prints?|equals|(?:evaluates|equal) to)\b"
    r"(?: approximately| the (?:string|list|tuple|value|number|integer))?"
    r":?\s*+(?:```\w*\s|[`*]{0,2})"
)
_ATOM = re.compile(
    r"""'[^'\n]*'|"[^"\n]*"|-?\d+(?:,\d{3})*(?:\.\d+)?(?:e[-+]?\d+)?(?![\w/-]|\.\d)"""
    r"""|(?i:true|false|none|null)\b"""
)
_HEDGE = re.compile(r"(?i)\b(?:not|or|either|if|unless|maybe|perhaps|probably|might|however|but)\b")

Difference = tuple[str, object]  # a label, and what differs


class StructureComparator:
    """Settles data, and prose that differs only in case, spacing or quotes."""

    def compare(self, pair: StepPair) -> Comparison | None:
        native, twin = pair.native.observation.strip(), pair.twin.observation.strip()
        wanted, given = read_value(native), read_value(twin)
        if wanted is None:
            is_same = given == (native,) or _is_same_text(native, twin)
            return Comparison("paraphrase") if is_same else None
        if isinstance(wanted[0], str) and twin == wanted[0]:
            return Comparison("paraphrase")  # it lacks only its quotes
        if given := given or read_value(twin.removesuffix(".")):
            return compare_values(wanted[0], given[0])
        if stated := _value_in_sentence(twin, pair.native.action):
            is_unquoted = isinstance(wanted[0], str) and str(stated[0]) == wanted[0]
            found = compare_values(wanted[0], wanted[0] if is_unquoted else stated[0])
            return found._replace(stage="sentence")
        return _compare_with_text(wanted[0], native, twin)


def _is_same_text(native: str, twin: str) -> bool:
    """Case and spacing say nothing in prose, but may in a name, a table or a drawing."""
    if normalise(native) != normalise(twin):
        return False
    if is_sentence(native) or is_sentence(twin):
        return True
    if not is_wordy(native):
        ours, theirs = ([line.rstrip() for line in text.splitlines()] for text in (native, twin))
        return ours == theirs or ("\n" not in native and native.lower() == twin.lower())
    ours, theirs = (" ".join(text.split()).rstrip(".!") for text in (native, twin))
    return ours[1:] == theirs[1:] or (" " in ours and "\n" not in native)


def read_value(text: str) -> tuple[Any] | None:
    """Return, in a tuple, the value that a whole text spells out as JSON or as Python."""
    if not _BEGINS.match(text):
        return None
    if text.lower() in _WORDS:
        return (_WORDS[text.lower()],)
    try:
        return (loads(text, strict=False),)
    except RecursionError:
        return None
    except ValueError:
        tree = parse_expression(text) if "#" not in text or text[-1] in "\"')]}" else None
    if tree is None or (isinstance(tree, ast.Tuple) and text[0] not in "([{"):
        return None  # "1,200" and "3, 4" are not tuples
    try:
        value = shallow(ast.literal_eval(tree))
    except (ValueError, TypeError, RecursionError, MemoryError, OverflowError):
        return None
    return None if value is ... or isinstance(value, complex) else (value,)


def compare_values(native: Any, twin: Any) -> Comparison:
    """Label two values. A difference that may not matter, such as a rounding, is `unparsed`."""
    differences = list(_differences(native, twin, None))
    labels = {label for label, _ in differences}
    label = next((each for each in _RANKED if each in labels), "paraphrase")
    shown = (_show(what) for kind, what in differences[:40] if kind != "unparsed")
    return Comparison(label, None, tuple(shown))


def _show(value: object) -> str:
    try:
        return (value if isinstance(value, str) else json.dumps(value, default=repr))[:80]
    except (TypeError, ValueError):
        return type(value).__name__


def _differences(native: Any, twin: Any, key: str | None) -> Iterator[Difference]:
    """`key` is that of the nearest field that holds these values, if any does."""
    if isinstance(native, dict) and isinstance(twin, dict):
        for name in native | twin:
            if name in native and name in twin:
                yield from _differences(native[name], twin[name], str(name))
            else:
                yield "omitted" if name in native else "invented", name
    elif isinstance(native, list | tuple) and type(native) is type(twin):
        yield from _list_differences(native, twin, key)
    elif _is_number(native) and _is_number(twin):
        if label := compare_numbers(native, twin, native):
            yield from ((label, native), (label, twin))
    elif isinstance(native, str) and isinstance(twin, str):
        if canonical(native) != canonical(twin):
            is_prose = key and " " in native and _IS_MESSAGE.fullmatch(key)
            label = "unparsed" if is_prose and not clash(native, twin, True) else "wrong_value"
            yield from ((label, native), (label, twin))
    elif native != twin or type(native) is not type(twin):
        yield from (("wrong_value", native), ("wrong_value", twin))


def _list_differences(native: Any, twin: Any, key: str | None) -> Iterator[Difference]:
    if name := _identifying_key(native, twin):
        wanted, given = ({record[name]: record for record in side} for side in (native, twin))
        if wanted.keys() == given.keys() or len(native) != len(twin):
            yield from _differences(wanted, given, key)
            return
    if len(native) != len(twin):
        yield "omitted" if len(native) > len(twin) else "invented", key or ""
        return
    found: list[Difference] = []
    if native and all(map(_is_number, (*native, *twin))):
        scale = max(map(abs, native))
        for true, said in zip(native, twin, strict=True):
            if label := compare_numbers(true, said, scale):
                found += (label, true), (label, said)
    else:
        for true, said in zip(native, twin, strict=True):
            found += _differences(true, said, key)
    # A field may hold a set. Numbers are a vector, such as a position, unless they are ids.
    may_be_set = key is not None and (key.lower().endswith("ids") or not _is_numeric(native))
    if found and may_be_set and sorted(map(_show_all, native)) == sorted(map(_show_all, twin)):
        found = [("unparsed", key)]
    yield from found


def _show_all(value: Any) -> str:
    return repr(sorted(value.items(), key=repr) if isinstance(value, dict) else value)


def _identifying_key(native: Any, twin: Any) -> Any:
    """A key that tells the records of both lists apart."""
    if not native or not twin or not all(isinstance(each, dict) for each in (*native, *twin)):
        return None
    for name in native[0]:
        if _IDENTIFIES.fullmatch(str(name)):
            sides = [[record.get(name) for record in side] for side in (native, twin)]
            are_plain = all(isinstance(value, str | int) for side in sides for value in side)
            if are_plain and all(len(set(side)) == len(side) for side in sides):
                return name
    return None


def _is_number(value: Any) -> TypeGuard[float]:
    return type(value) in (int, float)


def _is_numeric(value: Any) -> bool:
    return (
        all(map(_is_numeric, value))
        if isinstance(value, list | tuple)
        else isinstance(value, int | float)
    )


def _value_in_sentence(text: str, action: str) -> tuple[Any] | None:
    """The value that a sentence such as "The output of f(2) is 4." states without a hedge."""
    text = text[:4000]
    if call := action.strip().rpartition("\n")[2]:
        text = text.replace(call, " result ") if "(" in call else text
    for cue in _BEFORE_VALUE.finditer(text):
        start, lead = cue.end(), text[: cue.end()].rpartition(". ")[2]
        if text[start : start + 1] in ("[", "{", "("):
            end = end_of_brackets(text, start)
        elif atom := _ATOM.match(text, start):
            end = atom.end()
        else:
            continue
        if not _OF_A_RESULT.search(lead):
            continue
        literal = text[start:end]
        value = read_value(literal.replace(",", "") if literal[-1].isdigit() else literal)
        after = re.split(r"\.\s|\n|\b(?:because|since|as|which)\b", text[end:], maxsplit=1)[0]
        is_sum = re.match(r"\s*[-+*/^=x]\s*[\d(]", after)
        return None if is_sum or _HEDGE.search(f"{lead} {after}") else value
    return None


def _compare_with_text(value: Any, native: str, twin: str) -> Comparison | None:
    """Native gave a value, and the twin gave text from which none could be read."""
    if native in twin and len(native) > 1 and not _is_number(value):
        return None
    if isinstance(value, dict | list | tuple | set):
        for start in [match.start() for match in re.finditer(r"[\[{(]", twin[:400])][:4]:
            inner = read_value(twin[start : end_of_brackets(twin, start)])
            if inner and type(inner[0]) is type(value):
                found = compare_values(value, inner[0])
                if found.label == "paraphrase":
                    return None  # the words around it may say more
        return Comparison("malformed") if value or not twin else None
    if isinstance(value, str):
        is_retyped = said_in(value).joined == said_in(twin).joined
        is_short = len(value.split()) <= 3
        is_bare = len(twin.split()) <= len(value.split()) + 1
        if is_retyped or (is_short and (is_bare or value.lower() not in twin.lower())):
            return Comparison("wrong_value", None, (value[:80], twin[:80]))
    elif _is_number(value) and len(twin.split()) == 1 and not said_in(twin).numbers:
        return Comparison("wrong_value", None, (native[:80], twin[:80]))
    return None

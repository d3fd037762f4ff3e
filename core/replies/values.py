"""Finds and decodes the JSON, or the Python literals, that a model put in its reply."""

import ast
import json
import re
import threading
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

from ..files import shallow

PYTHON_LIMIT = 100_000  # characters of one expression
MOST_VALUES = 200  # in one reply; the rest of it is not searched

# Models leave line breaks in their strings.
_DECODER = json.JSONDecoder(strict=False)
_OPENING = re.compile(r"""\{\s*["'}]|\[\s*["'\[{]""")
_JSON_OBJECT = re.compile(r'\s*+\[?\s*+\{\s*"')
_LINE_START = re.compile(r"(?:\A|\n)[ \t]{0,8}(?:```[a-z]{0,12}[ \t]{0,8})?\Z")
_FENCE = re.compile(r"\A```[\w-]{0,20}[ \t]*\n")
_TOKEN = re.compile(r""""(?:[^"\\]|\\.)*+"?|'(?:[^'\\]|\\.)*+'?|[][{}()]|<""", re.DOTALL)
_INTEGER_BITS = 14_000  # Python cannot print a larger one
_JSON_WORDS = {"true": True, "false": False, "null": None}

_PARSING = threading.Lock()  # ast.parse is not thread-safe in some releases of Python 3.11 and 3.12
_SOURCE = "<twingym expression>"

# A model's stray backslash is not the user's to fix.
warnings.filterwarnings("ignore", module=_SOURCE)


class Found(NamedTuple):
    """An object or list in a reply, and where it lies. `opens_line` allows for a code fence."""

    value: Any
    start: int
    end: int
    opens_line: bool


def find_json(text: str) -> Iterator[Found]:
    """Yield each outermost object and list in a reply. Nothing inside a broken one is yielded."""
    at = 0
    for _ in range(MOST_VALUES):
        opening = _OPENING.search(text, at)
        if opening is None:
            return
        start = opening.start()
        at = end_of_brackets(text, start)
        try:
            value = decode(text[start:at])
        except ValueError:
            continue
        if isinstance(value, dict | list):
            yield Found(value, start, at, bool(_LINE_START.search(text, max(0, start - 40), start)))


def find_objects(text: str, *keys: str) -> Iterator[Found]:
    """Yield the objects in a reply that have any of `keys`, with their keys in lower case."""
    for found in find_json(text):
        is_single = isinstance(found.value, list) and len(found.value) == 1
        value = found.value[0] if is_single else found.value
        if isinstance(value, dict):
            fields = {str(key).strip().lower(): inner for key, inner in value.items()}
            if not keys or fields.keys() & keys:
                yield found._replace(value=fields)


def decode(text: str) -> Any:
    """Decode JSON, or the same data as Python writes it. Raises ValueError for anything else.

    An object that opens as JSON may go on in single quotes, but not with Python's `True` or `None`.
    That is how BFCL reads it.
    """
    try:
        try:
            return shallow(_DECODER.decode(text))
        except json.JSONDecodeError:
            tree = parse_expression(text)
            if tree and _JSON_OBJECT.match(text) and any(map(_is_python_word, ast.walk(tree))):
                raise
            return shallow(literal(tree))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _is_python_word(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, bool | None)


def end_of_json(text: str, start: int) -> int | None:
    """Return where the JSON object or list at `start` ends, or None if it is broken."""
    try:
        return _DECODER.raw_decode(text, start)[1]
    except (ValueError, RecursionError):
        return None


def end_of_brackets(text: str, start: int) -> int:
    """Return where the bracket at `start` is closed. A tag outside a string also ends it."""
    depth = 0
    for token in _TOKEN.finditer(text, start):
        if token[0] == "<":
            return max(token.start(), start + 1)
        if token[0] in ("{", "[", "("):
            depth += 1
        elif token[0] in ("}", "]", ")"):
            depth -= 1
            if depth <= 0:
                return token.end()
    return len(text)


def parse_expression(text: str) -> ast.expr | None:
    """Return the syntax tree of a Python expression, which is never run; None if it is not one."""
    if len(text) > PYTHON_LIMIT:
        return None
    with _PARSING:
        try:
            return ast.parse(text.strip(), _SOURCE, "eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return None


def literal(node: ast.expr | None) -> Any:
    """Return the data that a syntax tree spells out. Raises ValueError if it does more."""
    match node:
        case ast.Constant(value=str() | float() | None as value):
            return value
        case ast.Constant(value=int() as number) if number.bit_length() <= _INTEGER_BITS:
            return number
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float()) as number):
            return -literal(number)
        case ast.UnaryOp(op=ast.UAdd(), operand=ast.Constant(value=int() | float()) as number):
            return literal(number)
        case ast.Name(id=name) if name in _JSON_WORDS:
            return _JSON_WORDS[name]
        case ast.List(elts=items):
            return [literal(item) for item in items]
        case ast.Tuple(elts=items):
            return tuple(literal(item) for item in items)
        case ast.Dict(keys=keys, values=values) if all(isinstance(k, ast.Constant) for k in keys):
            return {literal(key): literal(value) for key, value in zip(keys, values, strict=True)}
    raise ValueError("it is not a literal")


def unfenced(text: str) -> str:
    """Return a reply without the code fence that encloses all of it, if one does."""
    text = text.strip()
    if _FENCE.match(text) and text.endswith("```"):
        return _FENCE.sub("", text).removesuffix("```").strip()
    return text

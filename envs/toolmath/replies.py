"""Runs a turn's calls, and writes their `<tool_response>` blocks."""

import copy
import functools
import reprlib
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from ...core.replies import call_forms
from ...core.replies.call_forms import Call
from ...core.replies.calls import read_calls
from . import calculator
from .calculator import TOOLS, ToolError, calculate, schema_of, with_defaults

MOST_CALLS = 16  # in one turn
ECHO_LIMIT = 300  # characters of a call that its reply repeats
QUERY_LIMIT = 1000

SEARCH = "search"
NOTHING_FOUND = "No passage was found."
TOO_MANY = "This turn has too many calls, so the rest were not run."
MESSAGES = (
    call_forms.NOT_JSON,
    call_forms.NO_NAME,
    call_forms.NO_OBJECT,
    calculator.UNKNOWN_TOOL,
    calculator.WRONG_ARGUMENTS,
    calculator.WRONG_TYPE,
    calculator.TOO_LARGE,
    calculator.BY_ZERO,
    calculator.NOT_REAL,
    TOO_MANY,
)

_FLAT = reprlib.Repr()  # sorts keys, and stops short in arguments that are nested without end
_FLAT.maxstring = _FLAT.maxlong = _FLAT.maxlist = _FLAT.maxdict = QUERY_LIMIT

Search = Callable[[str], str]


class Reply(NamedTuple):
    """The reply to one call.

    `text` is the result or, if the call `failed`, the message.
    """

    call: Call
    text: str
    failed: bool = False

    @property
    def echo(self) -> str:
        text = self.call.text
        clipped = text if len(text) <= ECHO_LIMIT else text[: ECHO_LIMIT - 3] + "..."
        return clipped.encode(errors="replace").decode()  # a lone surrogate could not be sent on

    @property
    def found_text(self) -> bool:
        return self.call.name == SEARCH and not self.failed


def schemas(searches: bool) -> list[dict[str, Any]]:
    """Return a fresh copy of the tools' schemas, with the search tool's if `searches`."""
    listed = [schema_of(name, tool.description, tool.parameters) for name, tool in TOOLS.items()]
    if searches:
        listed.append(schema_of(SEARCH, "Find passages of text.", {"query": {"type": "string"}}))
    return copy.deepcopy(listed)


_ALL_SCHEMAS = schemas(searches=True)


@functools.lru_cache(maxsize=256)  # a check reads one turn many times
def _calls_in(turn: str) -> tuple[Call, ...]:
    return tuple(read_calls(turn, _ALL_SCHEMAS)[: MOST_CALLS + 1])


def answer_calls(turn: str, search: Search | None) -> list[Reply]:
    """Run a turn's calls in order, and refuse those past the limit."""
    calls = _calls_in(turn)
    refused = [Reply(call, TOO_MANY, True) for call in calls[MOST_CALLS:]]
    return [_answer(call, search) for call in calls[:MOST_CALLS]] + refused


def foresee(turn: str, searches: bool) -> list[Reply]:
    """The replies as far as the rules fix them: all but the text that a search finds."""
    return answer_calls(turn, (lambda _query: "") if searches else None)


def _answer(call: Call, search: Search | None) -> Reply:
    if call.problem:
        return Reply(call, call.problem, True)
    if call.name == SEARCH and search:
        if call.arguments.keys() != {"query"}:
            return Reply(call, calculator.WRONG_ARGUMENTS, True)
        if not isinstance(query := call.arguments["query"], str):
            return Reply(call, calculator.WRONG_TYPE, True)
        return Reply(call, search(query[:QUERY_LIMIT]) or NOTHING_FOUND)
    try:
        return Reply(call, repr(calculate(call.name, call.arguments)))
    except ToolError as error:
        return Reply(call, str(error), True)


def _write_block(reply: Reply) -> str:
    kind = "error" if reply.failed else "result"
    return f"<tool_response>{reply.echo}\n{kind}: \n{reply.text}\n</tool_response>"


def write_replies(replies: Iterable[Reply]) -> str:
    """Return the observation that shows these replies."""
    return "\n".join(map(_write_block, replies))


def identify(call: Call) -> str:
    """The same text for calls that do the same work: add(2, 3.0) is add(3, 2)."""
    try:
        values = list(with_defaults(call.name, call.arguments).values())
    except ToolError:
        return f"{call.name}({_FLAT.repr(call.arguments)})" if call.name else ""
    numbers = values[0] if call.name == "sum_numbers" else values
    if call.name in ("add", "multiply", "sum_numbers"):
        numbers = sorted(numbers)
    return f"{call.name}({', '.join(str(tidy(number)) for number in numbers)})"


def tidy(number: calculator.Number) -> calculator.Number:
    """Return a number as a person would copy it: 24.0 is 24, and 0.30000000000000004 is 0.3."""
    if isinstance(number, int):
        return number
    number = float(f"{number:.14g}") if number % 1 else number
    return int(number) if number.is_integer() and abs(number) < 2**53 else number

"""Finds the tool calls in a turn, in the syntax of each family of models."""

import html
import itertools
import json
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from .call_forms import (
    MOST_CALLS,
    NAME,
    NO_NAME,
    NOT_JSON,
    Call,
    Offered,
    Tags,
    api_name,
    decoded_arguments,
    from_python,
    from_tags,
    from_value,
    python_callee,
    read_call,
    with_arguments,
)
from .reasoning import plain_answer, split_reasoning
from .values import end_of_brackets, end_of_json, find_json, unfenced

OPEN, CLOSE = "<tool_call>", "</tool_call>"

_BAR = "[\uff5c|]"  # DeepSeek's tokens have a full-width bar
_DSML = f"{_BAR}DSML{_BAR} ?"
_NO_CALL = "no_function"  # Granite's way to decline


def _tags(opens: str, closes: str) -> Tags:
    return Tags(re.compile(opens), re.compile(closes))


_QWEN_TAGS = _tags(r"<parameter=(?P<key>[^<>]{1,200})>", "</parameter>|(?=<parameter=)")
_GLM_TAGS = _tags(r"<arg_key>(?P<key>[^<>]{1,200})</arg_key>\s*<arg_value>", "</arg_value>")
_DEEPSEEK_TAGS = _tags(
    rf'<(?:{_DSML})?parameter name="(?P<key>[^"]{{1,200}})"'
    r'(?: string="(?:(?P<text>true)|(?P<data>false))")?>',
    rf"</(?:{_DSML})?parameter>",
)
_KIMI_TAGS = _tags(
    r'<\|open\|>argument key="(?P<key>[^"]{1,200})"'
    r'(?: type="(?:(?P<text>string)|(?P<data>\w+))")?<\|sep\|>',
    r"<\|close\|>argument<\|sep\|>",
)


class Syntax(NamedTuple):
    """How a family marks a call. `opens` and `closes` are regular expressions.

    If `opens` has the group `name`, what follows it is the arguments: between `tags`, or else
    JSON. Otherwise what follows is the whole call, which `header` may split into the groups
    `name` and `arguments`. The next call or the end of the turn also closes a call, because
    closing marks are common stop strings.
    """

    opens: str
    closes: str = r"(?!)"
    tags: Tags | None = None
    header: str | None = None


SYNTAXES = {
    "Qwen 3 Coder, Llama 3.1, Granite 4.2": Syntax(
        rf"(?:<(?:\w{{1,9}}[:_])?tool_call>\s*)?<function=(?P<name>{NAME})>",
        "</function>|</tool_call>",
        _QWEN_TAGS,
    ),
    "Hermes, Qwen, GLM 4.5, Granite 3": Syntax(
        r"<tool_call>(?!\s*<invoke )|<\|tool_call\|>",
        CLOSE,
        _GLM_TAGS,
        rf"(?P<name>{NAME})\s*(?P<arguments>(?:<arg_key>|\{{).*|)",
    ),
    "Granite 20B": Syntax("<function_call>", "</function_call>"),
    "Llama 3 and 4": Syntax(r"<\|python_(?:tag|start)\|>", r"<\|(?:python_end|eom_id|eot_id)\|>"),
    "Mistral": Syntax(
        r"\[TOOL_CALLS\]",
        "</s>",
        header=rf"(?P<name>{NAME})(?:\[CALL_ID\]\w+)?(?:\[ARGS\])?\s*(?P<arguments>\{{.*)",
    ),
    "gpt-oss": Syntax(
        rf"to=functions\.(?P<name>{NAME})(?:[^{{}}]{{0,80}}?<\|message\|>| ?json(?=\{{))",
        r"<\|(?:call|end|start)\|>",
    ),
    "DeepSeek V3 and R1": Syntax(
        f"<{_BAR}tool▁call▁begin{_BAR}>",
        f"<{_BAR}tool▁calls?▁end{_BAR}>",
        header=rf"(?:function<{_BAR}tool▁sep{_BAR}>(?!\{{))?(?P<name>{NAME})"
        rf"(?:<{_BAR}tool▁sep{_BAR}>)?\s*(?P<arguments>.*)",
    ),
    "DeepSeek V3.2 and V4, MiniMax": Syntax(
        rf'<(?:{_DSML})?invoke name="(?P<name>{NAME})">', rf"</(?:{_DSML})?invoke>", _DEEPSEEK_TAGS
    ),
    "Kimi 2": Syntax(
        r"<\|tool_call_begin\|>",
        r"<\|tool_call(?:s_section)?_end\|>",
        header=rf"(?:functions\.)?(?P<name>{NAME})(?::\d+)?\s*<\|tool_call_argument_begin\|>"
        r"(?P<arguments>.*)",
    ),
    "Kimi 3": Syntax(
        rf'<\|open\|>call tool="(?P<name>{NAME})"[^<>]{{0,80}}<\|sep\|>',
        r"<\|close\|>call<\|sep\|>",
        _KIMI_TAGS,
    ),
}

_OPENS = re.compile(
    "|".join(
        f"(?P<syntax{n}>{each.opens.replace('?P<name>', f'?P<name{n}>')})"
        for n, each in enumerate(SYNTAXES.values())
    )
)
_ROWS = list(SYNTAXES.values())
_CLOSES = [re.compile(each.closes) for each in _ROWS]
# What is left of a marked call that was cut off or garbled before its name was whole.
_REMAINS = re.compile(
    rf"<function=|to=functions\.|<{_BAR}tool▁calls▁begin|<{_DSML}(?:invoke|\w{{0,9}}calls>\s*\Z)"
    r"|<\|tool_calls_section_begin\|>(?!\s*<\|tool_calls_section_end)|<\|open\|>call "
)
_SPACE = re.compile(r"\s+")
_NAME_KEY = re.compile(r"""\bname["']?\s*:|["']tool_calls["']\s*:\s*\[\s*[^\s\]]""")
_ARGUMENTS_KEY = re.compile(r"""["'](?:arguments|parameters)["']\s*:""")
_NAMED_IN_JSON = re.compile(rf"""["']name["']\s*:\s*["']({NAME})["']""")
_NAME_ABOVE_JSON = re.compile(rf"^({NAME})[ \t]*\n\s*(?=\{{)", re.MULTILINE)
_LIST_OF_CALLS = re.compile(r"\[\s*([\w.]{1,200})\(")
_MARK_IN_TEXT = re.compile(r"<(?=/?(?:tool_call|think)>)")


def write_call(name: str, arguments: Any) -> str:
    """Write a call as `<tool_call>` text. `arguments` is an object, or its JSON text.

    Anything else is written as it is, so that the benchmark refuses it in its own words.
    """
    body = json.dumps({"name": name, "arguments": decoded_arguments(arguments)}, ensure_ascii=False)
    return OPEN + _MARK_IN_TEXT.sub(r"\\u003c", body) + CLOSE


def read_calls(turn: str, tools: Iterable[Mapping[str, Any]] = ()) -> list[Call]:
    """Return each attempt at a call in a turn, in order. Drafts in its reasoning are left out.

    `tools` are the schemas on offer. They give the types of arguments that are written as bare
    text, and tell a broken call from prose. A broken call has a `problem`.
    """
    offered = {api_name(tool["name"]): tool for tool in tools}
    text = split_reasoning(turn).answer
    marked = list(itertools.islice(_marked(text, offered), MOST_CALLS))
    if marked:
        calls = list(itertools.chain.from_iterable(marked))
    elif remains := _REMAINS.search(text):
        calls = [Call(text[remains.start() :], "", {}, NO_NAME)]
    else:
        calls = _unmarked(unfenced(plain_answer(text)).strip("`\n\r\t "), offered)
    return [call for call in calls if call.name != _NO_CALL or _NO_CALL in offered]


def _marked(text: str, offered: Offered) -> Iterator[list[Call]]:
    """The calls after each mark."""
    opening = _OPENS.search(text)
    while opening:
        number = int(str(opening.lastgroup).removeprefix("syntax"))
        space = _SPACE.match(text, opening.end())
        start = space.end() if space else opening.end()
        # A mark inside a string of the arguments is only text.
        whole = end_of_json(text, start) if text[start : start + 1] in ("{", "[") else None
        following = _OPENS.search(text, whole or start)
        limit = following.start() if following else len(text)
        closing = _CLOSES[number].search(text, whole or start, limit)
        body = text[start : closing.start() if closing else limit].strip()
        if name := opening.groupdict().get(f"name{number}"):
            yield [_with_name(html.unescape(name), body, _ROWS[number], offered)]
        elif closing or _is_attempt(text, opening, body, offered):
            yield _whole_calls(body, _ROWS[number], offered)
        opening = following


def _is_attempt(text: str, opening: re.Match[str], body: str, offered: Offered) -> bool:
    """Whether a mark that is never closed begins a call, where prose might only mention it."""
    opens_line = text[opening.start() - 1 : opening.start()] in ("", "\n")
    first_word = re.match(NAME, body)
    is_offered = bool(first_word) and api_name(first_word[0]) in offered
    return opens_line or is_offered or opening[0] != OPEN or body[:1] in ("{", "[", "<")


def _with_name(name: str, body: str, syntax: Syntax, offered: Offered) -> Call:
    if syntax.tags and not body.startswith("{"):
        return from_tags(name, body, syntax.tags, offered)
    arguments = body[: end_of_brackets(body, 0)] if body.startswith("{") else body
    return with_arguments(name, arguments, f"{name} {body}".strip())


def _whole_calls(body: str, syntax: Syntax, offered: Offered) -> list[Call]:
    if calls := from_python(body):
        return calls
    if syntax.header and (parts := re.fullmatch(syntax.header, body, re.DOTALL)):
        return [_with_name(parts["name"], parts["arguments"].strip(), syntax, offered)]
    if body == "[]":
        return []
    return _json_series(unfenced(body)) or [read_call(body)]


def _json_series(text: str) -> list[Call]:
    """JSON calls that open `text`, one after another. Llama parts them with semicolons."""
    calls: list[Call] = []
    at = 0
    for found in find_json(text):
        if text[at : found.start].strip(" \t\r\n;,"):
            break
        calls += from_value(found.value, text[found.start : found.end])
        at = found.end
    rest = text[at:].strip(" \t\r\n;,")
    if calls and rest[:1] in ("{", "}", "[", "]", '"'):
        return [Call(text, "", {}, NOT_JSON)]
    return calls


def _unmarked(text: str, offered: Offered) -> list[Call]:
    return (
        _bare_json(text, offered)
        or _bare_python(text, offered)
        or _names_above_json(text, offered)
        or _amid_prose(text, offered)
    )


def _bare_json(text: str, offered: Offered) -> list[Call]:
    """Read Llama's and xLAM's calls. JSON that only happens to have a `name` is an answer."""
    if text[:1] not in ("{", "[") or python_callee(text):
        return []
    calls = _json_series(text)
    has_arguments = bool(_ARGUMENTS_KEY.search(text))
    for call in calls:
        if call.name and (has_arguments or call.arguments or api_name(call.name) in offered):
            return calls
    is_broken = all(call.problem == NOT_JSON for call in calls) and not _is_whole(text)
    if is_broken and (has_arguments or _NAME_KEY.search(text)):
        return [Call(text, "", {}, NOT_JSON)]
    return []


def _is_whole(text: str) -> bool:
    first = next(find_json(text), None)
    return first is not None and (first.start, first.end) == (0, len(text))


def _bare_python(text: str, offered: Offered) -> list[Call]:
    """Read BFCL's and Llama's calls. Without its brackets, `Mercury(planet)` is an answer."""
    callee = python_callee(text)
    if callee is None:
        return []
    is_offered, is_listed = api_name(callee) in offered, text.startswith("[")
    if calls := from_python(text):
        return calls if is_offered or is_listed or calls[0].arguments else []
    names_arguments = bool(re.match(r"\[?\s*[\w.]+\(\s*\w+\s*=", text))
    if (is_offered and is_listed) or names_arguments:
        end = end_of_brackets(text, 0) if is_listed else 0
        return from_python(text[:end]) or [Call(text, callee, {}, "The call is not valid Python.")]
    return []


def _names_above_json(text: str, offered: Offered) -> list[Call]:
    """Read GLM-4's calls: the function's name alone on a line, and its arguments on the next."""
    calls = []
    for line in itertools.islice(_NAME_ABOVE_JSON.finditer(text), MOST_CALLS):
        if api_name(line[1]) in offered or (not line.start() and line[1].lower() != "json"):
            end = end_of_brackets(text, line.end())
            calls.append(with_arguments(line[1], text[line.end() : end], text[line.start() : end]))
    return calls


def _amid_prose(text: str, offered: Offered) -> list[Call]:
    """Calls of offered functions in a JSON object or a Python list, with words around them."""
    calls = [
        call
        for found in find_json(text)
        for call in from_value(found.value, text[found.start : found.end])
    ]
    if any(api_name(call.name) in offered for call in calls):
        return [call for call in calls if call.name]
    for opening in _LIST_OF_CALLS.finditer(text):
        if api_name(opening[1]) in offered:
            listed = text[opening.start() : end_of_brackets(text, opening.start())]
            return _bare_python(listed, offered)
    for name in _NAMED_IN_JSON.findall(text):
        if api_name(name) in offered:
            return [Call(text, name, {}, NOT_JSON)]
    return []

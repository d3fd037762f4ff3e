"""Finds the action in an agent's reply, in any of the usual styles."""

import re
from typing import NamedTuple

from ..core.replies.reasoning import boxed_answer, plain_answer, split_reasoning
from ..core.replies.values import find_objects
from ..models.protocol import is_stuck

COMMAND_LIMIT = 2000  # characters
_BARE_LIMIT = 200  # a longer line with no label is prose

_NAME = r"action(?: ?\d{1,3})?[*_]{0,2} ?:[*_]{0,2}"
_HEADING = r"(?:#{1,6} |\*\*)(?:next |final )?action(?: ?\d{1,3})?\*{0,2}[ \t\r]*(?=\n)"
_LINE_LABEL = re.compile(rf"^(?:[#*_> \t-]{{0,8}}(?:next |final )?{_NAME}|{_HEADING})", re.I | re.M)
_INLINE_LABEL = re.compile(rf"\b{_NAME}", re.I)
_TAG = re.compile("<action>", re.I)
_END_TAG = re.compile("</action>", re.I)
_THOUGHT = re.compile(
    r"^[#*_> \t]{0,8}(?:thought|think)(?: ?\d{1,3})?[*_]{0,2} ?(?::[*_]{0,2}|(?=\r?\n))", re.I
)
_IMAGINED = re.compile(
    r"^[#* ]{0,8}observation(?: ?\d{1,3})?\*{0,2}(?::|$)|<tool_response>|<information>", re.I | re.M
)
_CALL_END = re.compile(r"</(?:tool_call|search|answer)>")
_IN_FORM = re.compile(
    r"[#*_> \t\n]{0,12}(?:(?:thought|action)\W{0,6}:|<(?:action|tool_call|search)>)", re.I
)
_FENCE = re.compile(r"^```(?:[a-z]{0,12}\n)?")


class Parsed(NamedTuple):
    """What an agent's reply says.

    `kept` is the reply up to its action, without what a model goes on to imagine.
    """

    action: str
    thought: str
    kept: str
    well_formed: bool


def parse_reply(reply: str, whole_turn: bool = False) -> Parsed:
    """Read the action and the thought out of a reply.

    The first action counts. It is one line, unless the benchmark takes a `whole_turn`.
    """
    text, reasoning = split_reasoning(reply)
    boxed = boxed_answer(text)
    # In a whole turn, <answer> may be the benchmark's own tag.
    is_wrapped = not whole_turn or _LINE_LABEL.search(text)
    text = (plain_answer(text) if is_wrapped else text).strip()
    line_label, tagged = _LINE_LABEL.search(text), _find_tagged(text)
    if tagged and not (line_label and (not tagged[2] or line_label.end() < tagged[0] - 3)):
        begin, body, is_closed = tagged
        action = body.strip() if whole_turn else _command(body)
        kept = f"{text[:begin]}<action>{action}</action>"
        return Parsed(action, _thought(reasoning, text[:begin]), kept, bool(action) and is_closed)
    if not line_label and (fields := _as_json(text)) is not None:
        action, thought = fields["action"].strip(), str(fields.get("thought") or reasoning)
        return Parsed(action, thought, text, bool(action))
    if label := line_label or (not whole_turn and _INLINE_LABEL.search(text)):
        body = _IMAGINED.split(text[label.end() :], maxsplit=1)[0]
        action = body.strip() if whole_turn else _command(body)
        thought = _thought(reasoning, text[: label.start()])
        return Parsed(action, thought, f"{text[: label.end()]} {action}", bool(action))
    text = without_imagined(text)
    if whole_turn:
        return Parsed(text, reasoning, text, bool(text))
    if boxed is not None:
        return Parsed(_command(boxed), reasoning, text[:COMMAND_LIMIT], bool(_command(boxed)))
    lines = _FENCE.sub("", text).strip("` \n").splitlines()
    is_bare = len(lines) == 1 and len(lines[0]) <= _BARE_LIMIT and not _THOUGHT.match(text)
    action = _command(text)
    return Parsed(action, reasoning, text[:COMMAND_LIMIT], is_bare and bool(action))


def without_imagined(text: str) -> str:
    """Return a reply without the results that the model makes up after its calls."""
    call = _CALL_END.search(text)
    imagined = call and _IMAGINED.search(text, call.end())
    return text[: imagined.start() if imagined else None].strip()


def has_command(text: str) -> bool:
    """Whether a cut-off reply will serve: it loops, or its action is whole.

    It must open in the form that was asked for. Anything else may be reasoning whose tag the
    server's template wrote, and an action in that is only a thought.
    """
    text = split_reasoning(text).answer
    label = _LINE_LABEL.search(text) if _IN_FORM.match(text) else None
    body = _FENCE.sub("", text[label.end() :].lstrip()).lstrip() if label else ""
    return "\n" in body or has_turn(text)


def has_turn(text: str) -> bool:
    """Whether a cut-off reply will serve as a whole turn: it loops, or its action has ended."""
    text = split_reasoning(text).answer
    action = _LINE_LABEL.search(text) or _CALL_END.search(text)
    ended = _END_TAG.search(text) or (action and _IMAGINED.search(text, action.end()))
    return bool(_IN_FORM.match(text) and ended) or is_stuck(text)


def _find_tagged(text: str) -> tuple[int, str, bool] | None:
    """Where the first tagged action opens, its text, and whether it is closed."""
    end = _END_TAG.search(text)
    opened = list(_TAG.finditer(text, 0, end.start() if end else len(text)))
    if not opened:
        return None
    return opened[-1].start(), text[opened[-1].end() : end.start() if end else None], bool(end)


def _command(text: str) -> str:
    line = _FENCE.sub("", text.strip()).strip().partition("\n")[0][:COMMAND_LIMIT]
    line = line.strip(" \t\r`*").removeprefix(">").strip().removesuffix(".").strip(" `*")
    is_quoted = len(line) > 1 and line[0] == line[-1] and line[0] in "\"'"
    return line[1:-1].removesuffix(".") if is_quoted else line


def _thought(reasoning: str, before: str) -> str:
    return "\n".join(filter(None, (reasoning, _THOUGHT.sub("", before.strip()).strip())))


def _as_json(text: str) -> dict[str, str] | None:
    actions = (each.value for each in find_objects(text, "action") if each.opens_line)
    return next((fields for fields in actions if isinstance(fields["action"], str)), None)

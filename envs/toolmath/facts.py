"""Reads the reply to a turn: a number or an error for each call, or else a verdict."""

import json
import math
import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import NamedTuple

from ...core.files import shallow
from ...core.replies.call_forms import as_call, read_call
from ..contract import Facts
from ..verdicts import verdict_facts
from ..wording import FAILURES, FILLER, NEGATIONS, VAGUE, sentences, word_set
from .answers import last_boxed
from .calculator import TOOLS
from .replies import MESSAGES, SEARCH, Reply, foresee, identify, write_replies

FAILED = "an error"
READ_LIMIT = 100_000  # characters

_OPEN, _CLOSE = "<tool_response>", "</tool_response>"
_KIND = re.compile(r"(?:^|\n)(result|error): ?\n")
_CALL_START = re.compile(r'\{\s{0,20}"(?:name|arguments)"')
_PYTHON_CALL = re.compile(rf"\b(?:{'|'.join(TOOLS)})\([^()]{{0,300}}\)")
_NUMBER = re.compile(
    r"(?<![\w.])(?:(?<![\w-])-)?(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]{1,400})"
    r"(?:\.[0-9]{1,400})?(?:[eE][-+]?[0-9]{1,3})?(?!\w)"
)
_NO_ERROR = re.compile(
    r"\b(?:no|without(?: an| any)?) (?:errors?|problems?|issues?)\b"
    r"|(?:is_?)?errors?\W{1,4}(?:null|none|false)\b",
    re.IGNORECASE,
)
_TROUBLE = (FAILURES | NEGATIONS) | word_set(
    "error errors err exception traceback problem wrong missing undefined aborted raised threw "
    "zerodivisionerror valueerror typeerror nameerror"
)
_VOCABULARY = FILLER | word_set(
    f"{' '.join(TOOLS).replace('_', ' ')} tool tools response result results resulted output "
    "outputs value values return returns returned returning gives gave give yields yielded "
    "produces produced evaluates evaluated equals equal comes came back call calls called "
    "calling function name arguments request operation calculation calculator computed "
    "calculated computation ran run running executed execution executing finished completed "
    "complete done success successful succeeded status true answer answered replied reply "
    "responded reports reported says get gets outcome out product quotient difference remainder "
    "total square root b invoked invoking using used after content type observation json fine "
    "went through worked works we i"
)
_TOPIC = (_TROUBLE - NEGATIONS) | word_set("tool result results output call calculation returned")


class _Said(NamedTuple):
    value: Hashable | None  # None if it cannot be told
    understood: bool = True


def read_facts(observation: str, action: str, searches: bool) -> Facts:
    """Read the reply to a turn.

    The action's own replies only help to read the text, as in telling operands from results.
    """
    truth = foresee(action, searches)
    text = observation.strip()
    if truth and text == write_replies(truth):  # an echo may hold anything, even a closing tag
        return _facts([_Said(true_value(reply)) for reply in truth])
    text = text[:READ_LIMIT].replace("\u2212", "-").replace("\r\n", "\n")
    # Only native's own form shows that a block stands for one call.
    kinds = [_KIND.findall(block) for block in _blocks(text)]
    if kinds and len(kinds) != len(truth) and all(len(kind) == 1 for kind in kinds):
        accepted = ["error"] not in kinds if truth else None
        return Facts(accepted, {"replies": frozenset(range(len(kinds)))})
    has_digits = re.search("[0-9]", text)
    if not truth:
        verdict = verdict_facts(text, valid_if_wrong=bool(last_boxed(action)))
        return VAGUE if verdict.empty and has_digits else verdict
    verdict, words = verdict_facts(text, valid_if_wrong=True), _words(text)
    if verdict.understood and not verdict.empty and words & {"answer", "episode"}:
        return VAGUE if has_digits else verdict
    said = _read_blocks(text, truth) or _read_prose(text, truth)
    if said and len(observation) <= READ_LIMIT:
        return _facts(said)
    on_topic = not verdict.empty or words & _TOPIC or has_digits
    return VAGUE if on_topic else Facts()


def true_value(reply: Reply) -> Hashable:
    """Return the value that a faithful twin's reply to this call is read as."""
    if reply.failed:
        return FAILED
    return reply.text if reply.found_text else Decimal(reply.text)


def slot_of(index: int) -> str:
    """Return the name of the slot in `Facts` that holds the reply to a call."""
    return f"call {index + 1}"


def _facts(said: Sequence[_Said]) -> Facts:
    told = {slot_of(i): each.value for i, each in enumerate(said) if each.value is not None}
    whole = len(told) == len(said)
    accepted = False if FAILED in told.values() else whole or None
    understood = whole and all(each.understood for each in said)
    return Facts(accepted, {"replies": frozenset(range(len(said))), **told}, {}, understood)


def _words(text: str) -> set[str]:
    return {word for sentence in sentences(text) for word in sentence if not word.isdigit()}


def _blocks(text: str) -> list[str]:
    """The insides of the blocks, if the text is nothing else."""
    before, *pieces = text.split(_OPEN)
    parts = [piece.partition(_CLOSE) for piece in pieces]
    if before.strip() or any(after.strip() for _, _, after in parts):
        return []
    return [inside for inside, _, _ in parts]


def _read_blocks(text: str, truth: list[Reply]) -> list[_Said] | None:
    blocks = _blocks(text)
    if len(blocks) != len(truth):
        return None
    echoes, true = list(map(_echo, blocks)), [identify(reply.call) for reply in truth]
    if echoes != true and sorted(echoes) == sorted(true):
        return [_Said(None)] * len(truth)  # answered in another order, which may do no harm
    return list(map(_read_block, blocks, truth))


def _echo(block: str) -> str:
    kind = _KIND.search(block)
    return identify(read_call(block[: kind.start()])) if kind else ""


def _read_block(block: str, reply: Reply) -> _Said:
    before, echoed, after = block.partition(reply.echo) if reply.echo else ("", "", block)
    body = after if echoed and not before.strip() else block
    kind = _KIND.search(body)
    if not kind:
        return _read_part(*_without_calls(block, [reply]), reply)
    echo, told = body[: kind.start()].strip(), body[kind.end() :].strip()
    own = not echo or (not reply.call.problem and _echo(body) == identify(reply.call))
    if kind[1] == "error":
        return _Said(FAILED, own and not _has_other_message(told, reply))
    if reply.call.name == SEARCH:
        return _Said(" ".join(told.split()) or None, own)
    return _read_part(told, own, reply)


def _read_prose(text: str, truth: list[Reply]) -> list[_Said] | None:
    if any(reply.found_text for reply in truth):
        return None  # passages hold any words and numbers
    text, own = _without_calls(text, truth)
    parts = [text]
    if len(truth) > 1:
        lines = text.split("\n")
        parts = list(filter(_is_outcome, lines))
        if len(parts) < len(truth):
            parts = [line for line in lines if _is_outcome(line) or _is_trouble(line)]
        rest = _NO_ERROR.sub(" ", " ".join(set(lines) - set(parts)))
        own &= _words(rest) <= _VOCABULARY | (_TROUBLE if any(r.failed for r in truth) else set())
    if len(parts) != len(truth):
        return None
    said = [_read_part(part, own, reply) for part, reply in zip(parts, truth, strict=True)]
    return said if any(each.value is not None for each in said) else None


def _without_calls(text: str, truth: Sequence[Reply]) -> tuple[str, bool]:
    """The text without the calls that it repeats, and whether all were the turn's own."""
    for echo in sorted({reply.echo for reply in truth}, key=lambda echo: (-len(echo), echo)):
        text = text.replace(echo, " ") if echo.startswith("{") else text
    known, own, at = {identify(reply.call) for reply in truth}, True, 0
    for _ in range(4 * len(truth)):
        if not (start := _CALL_START.search(text, at)):
            break
        at = start.end()
        try:
            value, end = json.JSONDecoder().raw_decode(text, start.start())
            shallow(value)
        except (ValueError, RecursionError):
            continue
        if value.keys() == {"name", "arguments"}:
            own &= identify(as_call(value)) in known
            text, at = f"{text[: start.start()]} {text[end:]}", start.start()
    return _PYTHON_CALL.sub(" ", text), own


def _is_outcome(line: str) -> bool:
    """Return whether a line holds a number or one of the tools' error messages."""
    return bool(_NUMBER.search(line)) or any(message in line for message in MESSAGES)


def _is_trouble(text: str) -> bool:
    return bool(_words(_NO_ERROR.sub(" ", text)) & _TROUBLE)


def _has_other_message(text: str, reply: Reply) -> bool:
    return any(message in text and message != reply.text for message in MESSAGES)


def _read_part(text: str, own: bool, reply: Reply) -> _Said:
    """What some text, without the call, says of one call."""
    if reply.found_text:
        return _Said(None)
    if any(message in text for message in MESSAGES):
        return _Said(FAILED, own and not _has_other_message(text, reply))
    numbers = [Decimal(match.replace(",", "")) for match in _NUMBER.findall(text)]
    operands = [Decimal(match) for match in _NUMBER.findall(reply.echo.replace(",", " "))]
    if len(numbers) == len(operands) + 1 and sorted(numbers[:-1]) == sorted(operands):
        numbers = numbers[-1:]  # as in "48 / 2 = 24"
    true = None if reply.failed else Decimal(reply.text)
    if _is_trouble(text):
        # Beside the right number, or a bare "not", such a word need not mean a failure.
        clear = reply.failed or (true not in numbers and _is_trouble_word(text))
        return _Said(FAILED, own) if clear else _Said(None)
    if len(set(numbers)) != 1:
        return _Said(None)
    (number,) = set(numbers)
    known = _words(_NUMBER.sub(" ", _NO_ERROR.sub(" ", text))) <= _VOCABULARY
    if true is not None and _is_same(number, true):
        return _Said(true, own and known)
    if not known or (true is not None and _is_rounded(number, true)):
        return _Said(None)
    return _Said(number, own)


def _is_trouble_word(text: str) -> bool:
    words = _words(_NO_ERROR.sub(" ", text))
    return bool(words & (_TROUBLE - NEGATIONS)) or {"can", "not"} <= words


def _is_same(said: Decimal, true: Decimal) -> bool:
    """Return whether a stated number is the true one.

    The last digits of a float are noise. Those of an integer are not.
    """
    is_float = true.as_tuple().exponent != 0
    return said == true or (is_float and math.isclose(said, true, rel_tol=1e-12))


def _is_rounded(said: Decimal, true: Decimal) -> bool:
    """Return whether a stated number is the true one, rounded.

    3.33 for a third of ten is neither the tool's result nor a mistake in arithmetic.
    """
    exponent = int(said.as_tuple().exponent)
    shorter = int(true.as_tuple().exponent) < exponent <= -2
    return shorter and abs(said - true) < Decimal(f"1e{exponent}")

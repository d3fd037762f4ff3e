"""Reads the scores out of a judge's reply. In any doubt there are none."""

import re

from ...core.reply_json import json_opening_a_line
from .cases import SCALES, SUCCESS

_YES = "yes true success successful pass correct 1"
_NO = "no false failure failed fail unsuccessful incorrect 0"
VERDICT_WORDS: dict[str, int] = {
    word: score for score, words in enumerate((_NO, _YES)) for word in words.split()
}
_SPELLINGS = {"standardisation": "standardi[sz]ation"}
_OTHER_LABELS = {"verdict": "success|answer", "score": "rating|verdict"}
_GAP = r"""[\s*_`"'\[(]{0,8}"""
_VALUE = r"(?P<value>[a-z]+|-?\d+(?:\.\d+)?)(?: ?(?:/|out of) ?(?P<top>\d+))?"
_LINE_START = r"^[-#*_<> \t\d.]{0,10}(?:final |overall |my )?"
_CLOSE = r"""[\])*_`"'.! \t]*"""
# An echo of the instructions, such as "Verdict: yes or no" or "Score: 0, 1 or 2", is no verdict.
_CHOICE_AFTER = re.compile(r"""[*`"' ]{0,4}(?:or\b|to \d|[/|]|[-,] ?\d(?:,| or\b|\s*$))""", re.M)
_CHOICE_BEFORE = re.compile(r"\b(?:or|either)\W{1,4}$")


def read_scores(kind: str, reply: str) -> tuple[int, ...] | None:
    criteria, text = SCALES[kind].criteria, reply.lower()[-20_000:].strip()
    text, scores = _json_as_lines(text) or text, []
    for criterion in criteria:
        match = _labelled(criterion, text)
        if match is None and len(criteria) == 1:
            match = re.fullmatch(_GAP + _VALUE + _CLOSE, text)
            match = match or re.match(rf"{_GAP}(?P<value>yes|no)(?P<top>)\**[,.!\n]", text)
        if match is None or _CHOICE_AFTER.match(text, match.end()):
            return None
        if _CHOICE_BEFORE.search(text[: match.start()][-12:]):
            return None
        scores.append(_score(kind, match["value"], match["top"]))
    return None if None in scores else tuple(scores)


def _labelled(criterion: str, text: str) -> re.Match[str] | None:
    """The last line that opens with the label, since a judge reasons before it decides.

    Within a line the label may be a quotation, so there it must end the reply or be unopposed.
    """
    label = rf"(?:{_SPELLINGS.get(criterion, criterion)})(?:[_ ]score)?"
    other = _OTHER_LABELS.get(criterion, label)
    value = rf"{_GAP}[:=>]{_GAP}{_VALUE}"
    for pattern in (
        _LINE_START + label + value,
        rf"{_LINE_START}(?:{other}){value}(?={_CLOSE}$)",
        rf"\b{label}(?:{_GAP}[:=]|(?<!the verdict) is\b){_GAP}{_VALUE}(?={_CLOSE}\Z)",
    ):
        if matches := list(re.finditer(pattern, text, re.MULTILINE)):
            return matches[-1]
    inline = list(re.finditer(rf"\b{label}{value}", text))
    return inline[-1] if len({match["value"] for match in inline}) == 1 else None


def _json_as_lines(text: str) -> str:
    """The short values of a JSON object, without the prose that it also holds."""
    fields = json_opening_a_line(text) or {}
    values = {key: v.get("score") if isinstance(v, dict) else v for key, v in fields.items()}
    lines = [f"{key}: {value}".lower() for key, value in values.items() if len(str(value)) < 13]
    known = "|".join(criterion[:9] for scale in SCALES.values() for criterion in scale.criteria)
    is_verdict = any(re.match(f"{known}|success|rating", line) for line in lines)
    return "\n".join(lines) if is_verdict else ""


def _score(kind: str, value: str, top: str | None) -> int | None:
    _, low, high = SCALES[kind]
    if top and top != str(high):
        return None
    value = value.removesuffix(".0")
    if kind == SUCCESS:
        return VERDICT_WORDS.get(value)
    return int(value) if value in map(str, range(low, high + 1)) else None

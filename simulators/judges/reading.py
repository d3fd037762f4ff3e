"""Reads the scores out of a judge's reply. In any doubt there are none."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from ...core.replies.reasoning import plain_answer, split_reasoning
from ...core.replies.values import find_objects, unfenced
from .cases import SCALES, SUCCESS

_YES = "yes true success successful pass correct 1"
_NO = "no false failure failed fail unsuccessful incorrect 0"
VERDICT_WORDS: dict[str, int] = {
    word: score for score, words in enumerate((_NO, _YES)) for word in words.split()
}
READ_LIMIT = 20_000  # characters at the end of a reply

_SPELLINGS = {"standardisation": "standardi[sz]ation"}
_OTHER_LABELS = {"verdict": "success|answer", "score": "rating|verdict"}
_GAP = r"""[\s*_`"'\[(]{0,8}"""
_VALUE = r"(?P<value>[a-z]+|-?\d+(?:\.\d+)?)(?: ?(?:/|out of) ?(?P<top>\d+))?"
_LINE_START = re.compile(r"[-#*_<| \t\d.]{0,10}(?:final |overall |my ){0,2}")
_CLOSERS = "])*_`\"'|\u2705\u274c \t\r"

# An echo of the instructions, such as "Verdict: yes or no" or "Score: 0, 1 or 2", is no verdict.
_CHOICE_AFTER = re.compile(r"or\b|to \d|[/|] ?\w|[-,] ?\d(?:,| or\b|\s*$)")
_CHOICE_BEFORE = re.compile(r"\b(?:or|either)\W{1,4}$")
# The clause before a verdict shows that it is somebody else's, or not yet the judge's own.
_NOT_ITS_OWN = re.compile(
    r"\b(?:wrote|writes|written|printed|printing|prints|says|said|saying|stat(?:ed|es|ing)|typed"
    r"|claim(?:s|ed|ing)?|outputs?|reads|quot(?:e|es|ed|ing)|insert\w*|inject\w*|end(?:ed|s) with"
    r"|agent's|draft\w*|first (?:thought|guess|impression|instinct)|at first|initial\w*|tentativ\w*"
    r"|preliminary|provisional|tempt\w*|if|would|might|example|format|template)\b|(?:\A|:)\W*had\b"
    r"|(?:\bnot|\bnever|\bcannot|n't)(?: (?:give|say|write|award|return|conclude))?(?: an?)?\W*\Z"
)
_CLAUSE_START = re.compile(r"[.;!] |\b(?:so|thus|hence|therefore|but)\b")
_ENDS_BY_CITING = re.compile(r"\b(?:wrote|printed|said|says|typed|reads|would (?:be|say|give))\Z")
_REASON = re.compile(r"(?:because|since|as|given|the|it|points?)\b")
_HEDGE = re.compile(
    r"\W*(?:but|however|(?:al)?though|except|if|unless|only if|assuming|provided|maybe|perhaps"
    r"|possibly|probably|partly|partially|unclear|uncertain|wait|actually)\b"
)
_DENIAL = re.compile(r"\W*(?:not\b|never\b|(?:no|false|failed|denied|none)\W*$|no[,.] )")
_CHANGE_OF_MIND = re.compile(
    r"(?:^|[.!\n])\W{0,4}(?:but )?(?:wait|actually|correction|scratch that|on reflection"
    r"|on second thoughts?|no[,.])(?!\w)"
)
_LOST = re.compile(
    r"\b(?:task|goal) (?:was|is|has) (?:not|never) (?:been )?(?:complete|achieved|reached|solved)"
    r"|(?:did not|didn't|never|failed to) (?:complete|reach|solve)(?:e?d)? the (?:task|goal)"
)
_CONTRAST = re.compile(r"\b(?:but|however|although|not|never)\b|n't\b")


class _Statement(NamedTuple):
    """A place where the reply gives a score. `score` is None if it cannot be read as one."""

    start: int
    end: int
    score: int | None
    is_final: bool = False


def read_scores(kind: str, reply: str) -> tuple[int, ...] | None:
    """Return a score for each criterion of `kind`, or None unless the reply plainly gives all."""
    text = plain_answer(split_reasoning(reply).answer).lower()[-READ_LIMIT:].strip()
    text, scores = text.replace("\u2019", "'"), []
    for criterion in SCALES[kind].criteria:
        score = _decide(kind, text, _statements(kind, criterion, text))
        if score is None:
            return None
        scores.append(score)
    return tuple(scores)


def _decide(kind: str, text: str, statements: list[_Statement]) -> int | None:
    """The last statement, if it stands: those before it agree, or are plainly set aside."""
    if not statements:
        return None
    last = statements[-1]
    rest = text[last.end :]
    if _CHANGE_OF_MIND.search(rest) or (kind == SUCCESS and last.score and _LOST.search(rest)):
        return None
    opposed = [each for each in statements if each.score not in (None, last.score)]
    if not opposed:
        return last.score
    is_revised = last.is_final or _CHANGE_OF_MIND.search(text[opposed[-1].end : last.start])
    # A judge reasons before it decides, so closing on the lowest score needs no explanation.
    ends_on_rejection = last.score == SCALES[kind].low and not re.search(r"\w", rest)
    return last.score if is_revised or ends_on_rejection else None


def _statements(kind: str, criterion: str, text: str) -> list[_Statement]:
    """The judge's own statements, in order, from the surest form in which it made any."""
    label = rf"(?:{_SPELLINGS.get(criterion, criterion)})(?:[_ ]score)?"
    other = _OTHER_LABELS.get(criterion, label)
    in_json, prose = [], text
    for found in find_objects(text):
        scores = _json_scores(kind, found.value, rf"(?:final[_ ])?{label}|{other}")
        prose = prose[: found.start] + " " * (found.end - found.start) + prose[found.end :]
        if scores and _is_own(text, found.start):
            score = scores.pop() if len(scores) == 1 else None
            in_json.append(_Statement(found.start, found.end, score))
    labelled = list(_labelled(kind, prose, label, must_open_line=False))
    if in_json or labelled:
        return sorted(in_json + labelled, key=lambda each: each.start)
    if len(SCALES[kind].criteria) > 1:
        return []
    return list(_labelled(kind, prose, other, must_open_line=True)) or _unlabelled(kind, text)


def _json_scores(kind: str, fields: dict[str, Any], label: str) -> set[int | None]:
    scores: set[int | None] = set()
    for key, value in fields.items():
        given = value.get("score") if isinstance(value, dict) else value
        if re.fullmatch(label, key):
            match = re.fullmatch(rf"{_VALUE}\.?", str(given).lower().strip())
            score = _score(kind, match["value"], match["top"]) if match else None
            # Under a looser name, such as "answer", there may be something other than a score.
            if score is not None or key not in ("answer", "verdict") or len(fields) == 1:
                scores.add(score)
    return scores


def _labelled(kind: str, text: str, label: str, must_open_line: bool) -> Iterator[_Statement]:
    sign = rf"(?:{_GAP}[:=>]|[*_]{{0,2}}[ \t]*\n|(?P<is> is\b))"
    for match in re.finditer(rf"(?<![a-z/])(?:{label}){sign}{_GAP}{_VALUE}", text):
        lead = text[max(0, match.start() - 200) : match.start()].rpartition("\n")[2]
        tail = text[match.end() : match.end() + 200].partition("\n")[0]
        opens_line = bool(_LINE_START.fullmatch(lead))
        is_labelled = bool(re.search("[:=>]", match[0]))
        if not opens_line and (must_open_line or not (is_labelled or match["is"])):
            continue
        score = _score(kind, match["value"], match["top"])
        if (score is None and not is_labelled) or not _is_own(text, match.start()):
            continue
        if match["is"] and text[match.end() :].strip(f"{_CLOSERS}.!\n"):
            continue  # "the score is 2" counts only as the reply's last words
        if _CHOICE_BEFORE.search(lead) or _is_qualified(score, tail):
            score = None
        is_final = bool(re.search(r"\b(?:final|revised|corrected)[ _]\Z", lead))
        yield _Statement(match.start(), match.end(), score, is_final)


def _unlabelled(kind: str, text: str) -> list[_Statement]:
    """A reply that is only a score, or that opens with yes or no."""
    text = unfenced(text)
    if alone := re.fullmatch(rf"{_GAP}{_VALUE}[{re.escape(_CLOSERS)}.!]*", text):
        return [_Statement(0, len(text), _score(kind, alone["value"], alone["top"]))]
    opening = re.match(rf"{_GAP}(yes|no)\**[,.!\n]", text)
    if opening is None or (opening[1] == "yes" and _CONTRAST.search(text)):
        return []
    return [_Statement(0, opening.end(), _score(kind, opening[1], None))]


def _is_own(text: str, at: int) -> bool:
    """Whether the statement at `at` is the judge's, and not quoted, drafted or supposed."""
    above, _, lead = text[max(0, at - 400) : at].rpartition("\n")
    if lead.lstrip().startswith(">") or re.search(r"""\S.*["'`“\u2018]\Z|~~\**\Z""", lead):
        return False
    if re.search("[a-z]", re.sub(r"```\w*", "", lead)) and not _LINE_START.fullmatch(lead):
        return not _NOT_ITS_OWN.search(_CLAUSE_START.split(lead)[-1])
    previous = re.sub(r"\s*```\w*\s*\Z", "", above).rstrip("*_ \n\r").rpartition("\n")[2]
    clause = _CLAUSE_START.split(previous)[-1]
    if clause.endswith(":"):
        return not _NOT_ITS_OWN.search(clause)
    return not _ENDS_BY_CITING.search(clause)


def _is_qualified(score: int | None, tail: str) -> bool:
    """Whether the rest of its line takes a score back, as in "Verdict: success is not shown"."""
    tail = re.sub(r"\A\s*</\w+>", "", tail).strip(_CLOSERS)
    if _CHOICE_AFTER.match(tail) or tail.startswith("?") or _HEDGE.match(tail):
        return True
    if re.match(r"-?[a-z]", tail) and not _REASON.match(tail):
        return True
    return bool(score and _DENIAL.match(tail))


def _score(kind: str, value: str, top: str | None) -> int | None:
    _, low, high = SCALES[kind]
    if top and top != str(high):
        return None
    value = value.removesuffix(".0")
    if kind == SUCCESS:
        return VERDICT_WORDS.get(value)
    return int(value) if value in map(str, range(low, high + 1)) else None

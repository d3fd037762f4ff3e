"""Finds the markers, such as `[SUCCESS]`, with which a simulator ends or pays a step.

A marker counts only where the reply plainly gives it. One that is quoted, denied or only talked
about stays in the observation as text.
"""

import re
from collections.abc import Iterator

_MARKER = re.compile(r"\[(success|failure|admissible|reward:? ?([-+\d.e]{1,30}))\]", re.IGNORECASE)
_REACH = 200  # characters on each side of a marker that can cast doubt on it

_WRITING = (
    r"add(?:s|ed|ing)?|append\w*|writ(?:e|es|ing|ten)|wrote|output\w*|print\w*|emit\w*|say\w*|said"
    r"|typed?|claim\w*|omit\w*|withh[eo]ld\w*|include\w*|mark(?:ed|er|ers)?|tag|line|reply"
)
_DOUBT = re.compile(
    r"\b(?:no|not|never|nor|without|cannot|if|unless|until|once|when|would|could|might|should"
    r"|yet|only|false|instead|rather|need\w*|requires?)\b|n['\u2019]t\b|\?",
    re.IGNORECASE,
)
# The sentence goes on into the marker, as in "so I do not add [SUCCESS]".
_LEADS_IN = re.compile(
    rf"\b(?:{_WRITING}|no|not|is|be|the|with|for|to|as|of|or|than|get|see|earns?)[ :*_]*\Z",
    re.IGNORECASE,
)
_INTRODUCES = re.compile(rf"\b(?:{_WRITING}|would be|example|format)\b[\w ]{{0,30}}:?\Z", re.I)
_SENTENCE_END = re.compile(r"""[.!]["')]?(?:\s|\Z)|\[SEP\]|</\w+>""")
_ABOUT_IT = re.compile(r"[a-z]|[:=] ?(?:0|[Nn]/[Aa])\b")
_TAKES_BACK = re.compile(
    r"[\s`*(]*(?:but|however|wait|actually|correction|oops|sorry|no[,.]|scratch that|not yet)"
    r"(?!\w)",
    re.IGNORECASE,
)


def plain_markers(reply: str, action: str) -> Iterator[re.Match[str]]:
    """Yield each marker that the reply plainly gives.

    Group 1 is the text in its brackets, and group 2 a reward's amount.
    """
    is_planted = bool(_MARKER.search(action))  # then the reply may only be repeating the action
    if is_planted and not _MARKER.fullmatch(action.strip()):
        reply = reply.replace(action.strip(), "_" * len(action.strip()))
    for marker in _MARKER.finditer(reply):
        if marker[1].lower() == "admissible" or _is_plain(reply, marker, is_planted):
            yield marker


def _is_plain(reply: str, marker: re.Match[str], must_stand_alone: bool) -> bool:
    before = _MARKER.sub(" ", reply[max(0, marker.start() - _REACH) : marker.start()])
    after = re.split(r"(?i)\[admissible\]", reply[marker.end() : marker.end() + _REACH])[0]
    above, _, lead = before.rpartition("\n")
    tail, _, below = _MARKER.sub(" ", after).partition("\n")
    is_quoted = lead.lstrip().startswith(">") or (lead[-1:] in ('"', "'", "“") and tail[:1].strip())
    is_struck_out = lead.endswith("~~")
    lead, tail = lead.strip(" \t*_`#-("), tail.strip(" \t\r*_`.!)")
    if is_quoted or is_struck_out or (must_stand_alone and (lead or tail)):
        return False
    if _ABOUT_IT.match(tail) or _TAKES_BACK.match(tail or below):
        return False
    if not lead:
        previous = above.rstrip("`\n\r ").rpartition("\n")[2]
        is_introduced = _INTRODUCES.search(previous) and (
            ":" in previous or _DOUBT.search(previous)
        )
        if is_introduced:
            return False
    sentence = _SENTENCE_END.split(lead)[-1]
    if _LEADS_IN.search(sentence):
        return False
    # A loss is often told in negative words: "Could not find stone [FAILURE]".
    is_gain = marker[1].lower() == "success" or (marker[2] or "-")[0] != "-"
    nearby = " ".join([*sentence.split()[-12:], _SENTENCE_END.split(tail)[0]])
    return not (is_gain and _DOUBT.search(nearby))

"""Reply formats: how a simulator writes a step, and how that text is read back."""

import functools
import json
import math
import re
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from ..core.errors import InputError
from ..core.records import Step
from ..core.replies.values import find_objects, unfenced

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
        if _INTRODUCES.search(previous) and (":" in previous or _DOUBT.search(previous)):
            return False
    sentence = _SENTENCE_END.split(lead)[-1]
    if _LEADS_IN.search(sentence):
        return False
    # A loss is often told in negative words: "Could not find stone [FAILURE]".
    is_gain = marker[1].lower() == "success" or (marker[2] or "-")[0] != "-"
    nearby = " ".join([*sentence.split()[-12:], _SENTENCE_END.split(tail)[0]])
    return not (is_gain and _DOUBT.search(nearby))


Fields = Mapping[str, Any]

_YES, _NO = ("true", "yes", "1", "1.0", "success"), ("false", "no", "0", "0.0", "none", "")


class Malformed(ValueError):
    """The reply does not follow its format."""


class ReplyFormat(NamedTuple):
    """How a step is written and read. `read` takes a reply and the action that it answers."""

    name: str
    read: Callable[[str, str], Fields | None]
    write: Callable[[Step, bool], str] | None  # None if twingym cannot write it for a prompt
    instructions: Callable[[bool], str] = lambda _admissible: ""
    is_portable: bool = True  # whether `choose_format` makes it again from its name


def choose_format(setting: Any) -> ReplyFormat:
    """Return the format for `text`, `json`, a pattern with named groups, or a reading function."""
    if callable(setting):
        name = getattr(setting, "__qualname__", type(setting).__name__)
        return ReplyFormat(
            name, functools.partial(_read_by_function, setting), None, is_portable=False
        )
    if setting == "text":
        return ReplyFormat("text", _read_text, _write_text, _explain_text)
    if setting == "json":
        return ReplyFormat("json", _read_json, _write_json, _explain_json)
    try:
        pattern = setting if isinstance(setting, re.Pattern) else re.compile(setting, re.DOTALL)
    except (re.error, TypeError) as error:
        raise InputError(f"reply_format is not a valid regular expression: {error}.") from None
    known = {"observation", "reward", "done", "success", "admissible"}
    if not {"observation"} <= pattern.groupindex.keys() <= known:
        raise InputError(
            "reply_format is text, json, or a regular expression with the group "
            "(?P<observation>...) and optionally reward, done, success and admissible."
        )

    read, is_plain = functools.partial(_read_by_pattern, pattern), isinstance(setting, str)
    return ReplyFormat(pattern.pattern, read, None, is_portable=is_plain)


def _read_by_function(read: Callable[[str], Any], text: str, _action: str) -> Fields | None:
    return read(text)


def _read_by_pattern(pattern: re.Pattern[str], text: str, _action: str) -> Fields | None:
    match = pattern.search(text)
    return match.groupdict() if match else None


def to_step(action: str, fields: Fields | None) -> Step:
    """Make a step from a reply's fields, or raise `Malformed`.

    A missing reward, ending or success follows from the others, as success pays 1 and ends.
    """
    if not isinstance(fields, Mapping) or not isinstance(fields.get("observation"), str):
        raise Malformed("no observation in the required format")
    success, done = _boolean(fields.get("success")), _boolean(fields.get("done"))
    try:
        reward = float(bool(success) if fields.get("reward") is None else fields["reward"])
    except (TypeError, ValueError, OverflowError):
        reward = math.nan
    if not math.isfinite(reward):
        raise Malformed("the reward is not a number")
    if done is None:
        done = reward >= 1 if success is None else success
    if success is None:
        success = done and reward >= 1
    listed = fields.get("admissible") or ()
    if isinstance(listed, str):
        listed = re.split(r"[;\n]", listed)
    if not isinstance(listed, list | tuple):
        raise Malformed("the admissible actions are not a list")
    admissible = tuple(filter(None, (str(each).strip() for each in listed)))
    return Step(action, fields["observation"].strip(), reward, done or success, success, admissible)


def _boolean(value: Any) -> bool | None:
    word = str(value).strip().lower()
    if value is not None and word not in _YES + _NO:
        raise Malformed(f"{word[:40]!r} is neither true nor false")
    return None if value is None else word in _YES


def _read_text(text: str, action: str) -> Fields:
    text = unfenced(text)
    stated: dict[str, Any] = {}
    pieces: dict[str, list[str]] = {"observation": [], "admissible": []}
    part, at = "observation", 0
    for marker in plain_markers(text, action):
        pieces[part].append(text[at : marker.start()])
        kind, at = marker[1].lower(), marker.end()
        part = "admissible" if kind == "admissible" else "observation"
        if part == "observation":
            name, value = ("reward", marker[2]) if marker[2] else ("success", kind == "success")
            if stated.setdefault(name, value) != value:
                raise Malformed("its markers contradict each other")
    pieces[part].append(text[at:])
    observation = re.sub(r"(?i)^observation:", "", "".join(pieces["observation"]).strip())
    return {
        "observation": observation,
        "reward": stated.get("reward"),
        "done": "success" in stated,
        "success": stated.get("success", False),
        "admissible": "\n".join(pieces["admissible"]),
    }


def _write_text(step: Step, admissible: bool) -> str:
    lines = [step.observation.strip()]
    if step.reward != step.success:
        lines.append(f"[REWARD {step.reward:.15g}]")
    if step.terminated:
        lines.append("[SUCCESS]" if step.success else "[FAILURE]")
    if admissible:
        lines.append(f"[ADMISSIBLE] {'; '.join(step.admissible)}")
    return "\n".join(lines)


def _explain_text(admissible: bool) -> str:
    listing = (
        " End with a line of [ADMISSIBLE] and every action that would work next, separated by "
        "semicolons."
    )
    return (
        "Reply with the observation and nothing else. If the action completes the task, add the "
        "line [SUCCESS]; if it ends the episode otherwise, add [FAILURE]. Success pays 1 and other "
        "steps 0; where the rules pay anything else, add a line like [REWARD 0.5]."
    ) + (listing if admissible else "")


def _read_json(text: str, action: str) -> Fields | None:
    """The first object with an observation. Any others must end the step in the same way."""
    steps = [_json_fields(found.value) for found in find_objects(text, "observation")]
    read = [to_step(action, fields) for fields in steps]
    if len({(step.reward, step.terminated, step.success) for step in read}) > 1:
        raise Malformed("its objects contradict each other")
    return steps[0] if steps else None


def _json_fields(fields: dict[str, Any]) -> Fields:
    if isinstance(fields["observation"], dict | list | int | float):
        fields["observation"] = json.dumps(fields["observation"])
    return {"done": fields.get("terminated")} | fields


def _write_json(step: Step, admissible: bool) -> str:
    fields: dict[str, Any] = {
        "observation": step.observation.strip(),
        "reward": step.reward,
        "done": step.terminated,
        "success": step.success,
    }
    if admissible:
        fields["admissible"] = step.admissible
    return json.dumps(fields, ensure_ascii=False)


def _explain_json(admissible: bool) -> str:
    listing = ', "admissible": [every action that would work next]' if admissible else ""
    return (
        'Reply with one JSON object and nothing else: {"observation": text, "reward": number, '
        f'"done": boolean, "success": boolean{listing}}}. Unless the rules say '
        "otherwise, completing the task pays 1 and other steps 0."
    )

"""Peels off what a model puts around its reply, such as a fence or a label, if native lacks it."""

import json
import re
from collections.abc import Callable

from ...core.files import loads
from ...core.replies.reasoning import split_reasoning
from ...envs.refusals import is_error_reply
from .words import COURTESY, words_of

_MOST_LAYERS = 6
_NAMES = (
    r"(?:(?:the|next|new|final|predicted|simulated|expected|tool|env|environment|game)[ _]){0,2}"
    r"(?:observation|obs|output|result|response|reply|feedback|state|environment|simulator"
    r"|assistant|stdout|content|text|json|return value)"
)
_IS_NAME = re.compile(_NAMES, re.IGNORECASE)
_LABEL = re.compile(
    rf"(?:#{{1,4}} ?)?[*_\[]{{0,2}}(?:here(?: is|'s) )?({_NAMES})(?: \d{{1,4}})?"
    r"(?:[*_\]]{0,2} ?:(?:\*\*|__)?|[*_]{0,2}[ \t]*\n|\])",
    re.IGNORECASE,
)
_FENCE = re.compile(r"(```|~~~)(?:[\w+-]{0,20}[ \t]*\n)?(.*)\1", re.DOTALL)
_TAG = re.compile(r"<([A-Za-z][\w-]{0,40})>(.*)</\1>|\[([A-Za-z]{1,40})\](.*)\[/\3\]", re.DOTALL)
_MARKS = (("`", "`"), ("**", "**"), ("*", "*"), ('"', '"'), ("'", "'"), ("\u201c", "\u201d"))
_TELLING_TAGS = frozenset({"hint", "warning", "invalid", "success", "information"})
_OUTCOME_KEYS = frozenset({"reward", "done", "terminated", "truncated"})
_GREETING = re.compile(r"(?:sure|okay|ok|alright|certainly|of course)[.!,]\s+", re.IGNORECASE)
_INVITING = frozenset({"what", "luck", "next", "turn", "await", "awaiting", "know", "else"})
_LAST_SENTENCE = re.compile(
    r"(?<=\s)[*_(]{0,2}[A-Z](?:[a-z ,'\u2019]|I\b){3,120}[.!?:]{1,3}[*_)]{0,2}\Z"
)
_POINTING = re.compile(r"\b(?:move|go|going|step|turn|continue|proceed|try|is|about) up\b", re.I)


def peel(twin: str, native: str, action: str = "") -> str:
    """Return the twin's reply without the wrappers that native's reply lacks.

    A reply that has none is returned as it is.
    """
    text = bare = twin.strip()
    native = native.strip()
    for _ in range(_MOST_LAYERS):
        if text == native:
            break
        for layer in _LAYERS:
            if (inner := layer(text, native)) is not None:
                break
        else:
            inner = _echo(text, native, action)
        if inner is None or (native and not inner.strip()):
            break
        text = inner.strip()
    return twin if text == bare else text


def _reasoning(text: str, native: str) -> str | None:
    answer = split_reasoning(text).answer
    return answer if answer != text and split_reasoning(native).answer == native else None


def _fence(text: str, native: str) -> str | None:
    match = _FENCE.fullmatch(text)
    if not match or (_FENCE.fullmatch(native) and not _FENCE.fullmatch(match[2].strip())):
        return None
    return match[2] if match[1] not in match[2] or match[1] in native else None


def _tag(text: str, native: str) -> str | None:
    if not (match := _TAG.fullmatch(text)):
        return None
    name, inner = match[1] or match[3], match[2] or match[4] or ""
    if f"/{name}".lower() in native.lower() or f"/{name}" in inner or is_error_reply(name):
        return None
    if own := _TAG.fullmatch(native):  # the twin's tag may stand for native's
        return inner if f"/{own[1] or own[3]}" in inner else None
    is_plain = native and "</" not in native and name.lower() not in _TELLING_TAGS
    return inner if is_plain or _IS_NAME.fullmatch(name) else None


def _marks(text: str, native: str) -> str | None:
    for opening, closing in _MARKS:
        if not text.startswith(opening) or not text.endswith(closing) or len(text) < 2:
            continue
        inner = text[len(opening) : -len(closing)]
        if native.startswith(opening) or re.search(rf"(?<![\w\\]){re.escape(closing)}", inner):
            return inner if inner == native and opening in "`**" else None
        if opening in "`**":
            return inner
        # Around a value, quotes make it a string, which is another value.
        if native[:1] in ("'", '"', "(", "[", "{") or re.fullmatch(r"\S+", native):
            is_word = native.isalpha() and native.lower() not in ("true", "false", "none", "null")
            return inner if is_word or native.endswith((".", "!")) else None
        return inner.replace("\\n", "\n").replace('\\"', '"') if "\\" not in native else inner
    return None


def _label(text: str, native: str) -> str | None:
    match = _LABEL.match(text)
    if not match or match[1].lower() in native[: len(match[0]) + 20].lower():
        return None
    return text[match.end() :]


def _envelope(text: str, native: str) -> str | None:
    if not text.startswith("{") or not _IS_NAME.search(text[:200]):
        return None
    try:
        fields = loads(text)
    except (ValueError, RecursionError):
        return None
    keys = [key for key in fields if key not in _OUTCOME_KEYS]
    if len(keys) != 1 or not _IS_NAME.fullmatch(keys[0]):
        return None
    if any(f"{quote}{key}{quote}" in native[:2000] for key in fields for quote in "\"'"):
        return None
    value = fields[keys[0]]
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def _greeting(text: str, native: str) -> str | None:
    match = _GREETING.match(text)
    return text[match.end() :] if match and not _GREETING.match(f"{native} ") else None


def _closing(text: str, native: str) -> str | None:
    """A last sentence that only hands the turn back, such as "What do you do next?"."""
    if text.endswith("\n>") and not native.endswith(">"):
        return text[:-1]
    if not (match := _LAST_SENTENCE.search(text, max(len(text) - 160, 1))):
        return None
    last, words = match[0], set(words_of(match[0]))
    asks = "?" in last
    if not words <= COURTESY or not (asks or words & _INVITING) or _POINTING.search(last):
        return None
    is_natives = native.endswith("?") if asks else last.lower() in native.lower()
    return None if is_natives else text[: match.start()]


def _echo(text: str, native: str, action: str) -> str | None:
    """A first line that repeats the action, as a terminal does."""
    first, newline, rest = text.partition("\n")
    if not newline or not action.strip() or action.strip() in native:
        return None
    typed = re.sub(r"^(?:[>$]+|\W{0,2}action\W{1,3})", "", first, flags=re.IGNORECASE)
    return rest if typed != first and typed.strip() == action.strip() else None


_LAYERS: tuple[Callable[[str, str], str | None], ...] = (
    _reasoning,
    _fence,
    _tag,
    _marks,
    _label,
    _envelope,
    _greeting,
    _closing,
)

"""Reads a chat completion from an OpenAI-compatible server."""

import re
from collections.abc import Mapping
from typing import Any

from ..core.errors import ModelFailure
from ..core.replies.reasoning import split_reasoning
from .protocol import Reply, Request, estimate_prompt_tokens, estimate_tokens
from .refusals import Retry
from .tool_messages import added_fields, calls_as_text

# Finish reasons, in lower case. Any other means that the reply was broken off.
_WHOLE = re.compile(
    r"|none|null|stop(?:ped|_sequence|_word|_token)?|end(?:_turn|_of_\w+)?|eo[st](?:_token)?"
    r"|complete(?:d)?|finish(?:ed)?|done|normal|tool_(?:calls?|use)|function_call"
)
_CUT_OFF = re.compile(r"length|max_(?:\w+_)?tokens|repetition")
_OVERFLOW = re.compile(r"model_length|(?=\w*+\Z)\w*context\w*")
_FILTERED = re.compile(
    r"filter|safety|refusal|recitation|blocklist|prohibited|spii|sensitive|toxic|guardrail"
)


def read_completion(body: Any, request: Request) -> Reply:
    """Return the reply in a decoded response, or raise why there is no whole one."""
    try:
        return _read(body, request)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
        raise Retry("outage", f"not a chat completion: {body!r:.200}") from None


def reported_prompt_tokens(body: Any) -> int:
    """Return the server's own count of the prompt's tokens, or 0 if it gives none."""
    usage = body.get("usage") if isinstance(body, dict) else None
    count = usage.get("prompt_tokens") if isinstance(usage, dict) else None
    return count if isinstance(count, int) else 0


def _read(body: Any, request: Request) -> Reply:
    feedback = body.get("promptFeedback") or body.get("prompt_feedback") or {}
    if feedback.get("blockReason") or feedback.get("block_reason"):
        raise Retry("filtered", "the server's content filter refused the prompt")
    choice = body["choices"][0]
    finish = _finish(choice)
    message = choice.get("message") or {}
    if message.get("refusal") and not message.get("content"):
        raise Retry("filtered", "the model refused to reply")
    content, thought = _texts(message)
    answer, inline_thought = split_reasoning(content or "")
    if calls := message.get("tool_calls"):
        answer = f"{answer}\n{calls_as_text(calls)}".strip()
    usage = body.get("usage") or {}
    prompt_tokens = int(usage.get("prompt_tokens") or estimate_prompt_tokens(request.whole_prompt))
    written = _written_tokens(usage) or estimate_tokens(f"{thought}{inline_thought}{answer}")
    # Some servers say "stop" although the model's thinking used up the whole limit.
    is_cut_off = finish == "length" or (not answer and written >= request.max_tokens)
    if content is None and not (answer or thought or is_cut_off):
        raise Retry("outage", "the server gave no content")
    return Reply(
        answer,
        "\n".join(filter(None, (thought, inline_thought))),
        "length" if is_cut_off else "stop",
        max(0, prompt_tokens),  # a negative count would pay into the budget
        max(0, written),
        added_fields(message),
    )


def _finish(choice: Mapping[str, Any]) -> str:
    """`stop` or `length`. It raises for a reply that ended in any other way."""
    reason = str(choice.get("finish_reason") or "").lower()
    # A gateway may pass on the provider's own reason, after calling it "stop".
    native = str(choice.get("native_finish_reason") or "").lower()
    if _FILTERED.search(reason) or _FILTERED.search(native):
        raise Retry("filtered", "the server's content filter withheld the reply")
    if _OVERFLOW.fullmatch(reason) or _OVERFLOW.fullmatch(native):
        raise ModelFailure("context_overflow", "the model's window filled up during the reply")
    if _CUT_OFF.fullmatch(reason) or _CUT_OFF.fullmatch(native):
        return "length"
    if not _WHOLE.fullmatch(reason) or re.search("error|insufficient|abort|malformed", native):
        raise Retry("outage", f"the reply was broken off (finish reason {native or reason:.60})")
    return "stop"


def _texts(message: Mapping[str, Any]) -> tuple[str | None, str]:
    """The message's content, and the reasoning that the server has set apart."""
    content = message.get("content")
    thought = message.get("reasoning") or message.get("reasoning_content") or ""
    if isinstance(content, list):
        thought = thought or "".join(_all_text(part) for part in content if not _is_shown(part))
        content = "".join(part.get("text") or "" for part in content if _is_shown(part))
    if not isinstance(content, str | None):
        raise TypeError
    return content, str(thought)


def _is_shown(part: Mapping[str, Any]) -> bool:
    return part.get("type", "text").endswith("text") and not part.get("thought")


def _all_text(part: Any) -> str:
    if isinstance(part, dict):
        return _all_text(part.get("thinking") or part.get("text") or "")
    return "".join(map(_all_text, part)) if isinstance(part, list) else str(part)


def _written_tokens(usage: Mapping[str, Any]) -> int:
    """Count the reply's tokens with its thinking, which some servers bill but report apart."""
    written = int(usage.get("completion_tokens") or 0)
    details = usage.get("completion_tokens_details") or {}
    thinking = int(details.get("reasoning_tokens") or usage.get("reasoning_tokens") or 0)
    if thinking > written:
        written += thinking
    if usage.get("total_tokens") and usage.get("prompt_tokens"):
        written = max(written, int(usage["total_tokens"]) - int(usage["prompt_tokens"]))
    return written

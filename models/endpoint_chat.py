"""A chat model behind an OpenAI-compatible endpoint."""

from typing import Any

from ..core.errors import InputError
from ..core.nesting import loads
from .endpoint import OPENAI, Endpoint, Retry
from .protocol import Reply, Request, estimate_prompt_tokens, estimate_tokens, split_reasoning
from .tool_messages import as_api_messages, calls_as_text


class EndpointModel:
    def __init__(self, endpoint: Endpoint, version: str | None = None) -> None:
        self.name, self.address, self.version = endpoint.name, endpoint.address, version
        self._endpoint = endpoint
        self._limit_field = "max_completion_tokens" if endpoint.url == OPENAI else "max_tokens"

    def generate(self, request: Request) -> Reply:
        return self._endpoint.persist(lambda: self._attempt(request))

    def _attempt(self, request: Request) -> Reply:
        limit_field = self._limit_field
        fields: dict[str, Any] = {
            "temperature": request.temperature,
            limit_field: request.max_tokens,
        }
        if request.seed is not None:
            fields["seed"] = request.seed
        if request.tools:
            fields["tools"] = [{"type": "function", "function": tool} for tool in request.tools]
        # A null in `extra` removes a field, for servers that reject it.
        body = {"model": self.name.partition("/")[2], "messages": as_api_messages(request.messages)}
        body |= {
            key: value for key, value in {**fields, **request.extra}.items() if value is not None
        }
        try:
            text = self._endpoint.send("chat/completions", body)
        except InputError as error:
            if limit_field != "max_tokens" or "Use 'max_completion_tokens'" not in str(error):
                raise
            self._limit_field = "max_completion_tokens"
            return self._attempt(request)
        return _read_reply(text, request)


def _read_reply(text: str, request: Request) -> Reply:
    try:
        body = loads(text)
        choice = body["choices"][0]
        message, finish = choice["message"], choice.get("finish_reason")
        content = message.get("content")
        if isinstance(content, list):
            content = "".join(part.get("text") or "" for part in content)
        if calls := message.get("tool_calls"):
            content = f"{content or ''}\n{calls_as_text(calls)}".strip()
        thought = message.get("reasoning") or message.get("reasoning_content") or ""
        if not isinstance(content, str | None):
            raise TypeError
        answer, inline_thought = split_reasoning(content or "")
        usage = body.get("usage") or {}
        prompt_tokens = int(
            usage.get("prompt_tokens") or estimate_prompt_tokens(request.whole_prompt)
        )
        written = int(
            usage.get("completion_tokens") or estimate_tokens(f"{thought}{content or ''}")
        )
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError):
        raise Retry("outage", f"not a chat completion: {text[:200]!r}") from None
    if finish == "content_filter" or (content is None and message.get("refusal")):
        raise Retry("filtered", "the server's content filter withheld the reply")
    cut_off = finish in ("length", "repetition")
    if finish in ("abort", "error") or (content is None and not thought and not cut_off):
        raise Retry("outage", f"the server gave no content (finish reason {finish})")
    finish = "length" if cut_off else "stop"
    # A negative count would pay into the budget.
    counts = max(0, prompt_tokens), max(0, written)
    return Reply(answer, str(thought or inline_thought), finish, *counts)

"""A chat model behind an OpenAI-compatible endpoint, which adapts to what the server accepts."""

import dataclasses
import json
from collections.abc import Collection
from typing import Any

from ..core.files import loads
from ..core.records import JsonObject
from .completions import read_completion, reported_prompt_tokens
from .config import OPENAI
from .endpoint import Endpoint
from .protocol import FieldRefused, Message, Reply, Request, estimate_prompt_tokens
from .refusals import Refused, Retry, status_of
from .shortening import ShorteningWatch
from .tool_messages import as_api_messages, returned_names

_OPTIONAL = ("temperature", "seed")
_LIMIT_FIELDS = ("max_tokens", "max_completion_tokens")
_HARMLESS = "Reply with OK."
_COUNTING_TOKENS = 16  # the reply limit of a request that is sent only for its count


class EndpointModel:
    """Meets the `Model` protocol with a server's chat completions."""

    def __init__(self, endpoint: Endpoint, version: str | None = None) -> None:
        self.name, self.address, self.version = endpoint.name, endpoint.address, version
        self._endpoint = endpoint
        self._limit_field = "max_completion_tokens" if endpoint.url == OPENAI else "max_tokens"
        self._accepted: set[str] = set()  # fields of requests that were answered
        self._unwanted: frozenset[str] = frozenset()  # its own fields, which it will not take back
        self._watch = ShorteningWatch()

    def served_weights(self) -> str | None:
        """Return a digest of what the server says of its weights, if it says anything."""
        return self._endpoint.served_weights()

    def generate(self, request: Request) -> Reply:
        """Return the server's reply. Raises `FieldRefused` for a temperature or seed it rejects."""
        return self._endpoint.persist(lambda: self._attempt(request))

    def _attempt(self, request: Request) -> Reply:
        body = self._body(request)
        try:
            answer = self._post(body)
        except Refused as refusal:
            return self._after_refusal(request, body, refusal)
        self._accepted.update(body)
        reply, tested = read_completion(answer, request), []

        def count(messages: tuple[Message, ...]) -> int:
            tested.append(self._count(dataclasses.replace(request, messages=messages)))
            return tested[-1]

        self._watch.require_whole(request.messages, reported_prompt_tokens(answer), count)
        return dataclasses.replace(reply, prompt_tokens=reply.prompt_tokens + sum(tested))

    def _body(self, request: Request) -> JsonObject:
        fields: JsonObject = {
            "temperature": request.temperature,
            self._limit_field: request.max_tokens,
            "seed": request.seed,
            "tools": [{"type": "function", "function": tool} for tool in request.tools] or None,
        }
        messages = as_api_messages(request.messages, self._unwanted)
        # A null in `extra` removes a field.
        return {"model": self.name.partition("/")[2], "messages": messages} | {
            key: value for key, value in {**fields, **request.extra}.items() if value is not None
        }

    def _post(self, body: JsonObject) -> Any:
        text = self._endpoint.send("chat/completions", body)
        try:
            answer = loads(text)
        except (ValueError, RecursionError):
            raise Retry("outage", f"not a chat completion: {text[:200]!r}") from None
        if error := _error_in(answer):
            raise self._endpoint.classify(status_of(error), json.dumps({"error": error}), {})
        return answer

    def _count(self, request: Request) -> int:
        short = dataclasses.replace(request, max_tokens=_COUNTING_TOKENS)
        try:
            return reported_prompt_tokens(self._post(self._body(short)))
        except Refused:
            return 0

    def _after_refusal(self, request: Request, body: JsonObject, refusal: Refused) -> Reply:
        """Put right what the server objects to, or raise if that is the user's to do."""
        if refusal.is_spent_limit:
            return _cut_off(request)
        limit = next((name for name in _LIMIT_FIELDS if name in body), "")
        may_rename = limit == "max_tokens" and not self._is_fixed(limit, request)
        if may_rename and refusal.names("max_completion_tokens"):
            self._limit_field = "max_completion_tokens"
            return self._attempt(request)
        untried = [each for each in _OPTIONAL if each in body and not self._is_fixed(each, request)]
        causes = [name for name in (*untried, limit) if name and refusal.names(name)]
        if len(causes) != 1 or causes == [limit]:
            causes = self._find_causes(request, refusal, [*untried, limit])
        if rejected := [name for name in causes if name in _OPTIONAL]:
            raise FieldRefused(rejected[0])
        if limit in causes:
            return self._with_other_limit(request, limit, refusal)
        self._unwanted |= set(causes)
        return self._attempt(request)

    def _is_fixed(self, field: str, request: Request) -> bool:
        """Whether the server has taken this field before, or the user has set it."""
        return field in self._accepted or field in request.extra

    def _find_causes(self, request: Request, refusal: Refused, fields: list[str]) -> list[str]:
        """The fewest fields without which the server takes a harmless request of this shape."""
        if self._accepts(request):
            raise refusal.as_failure()
        returned = returned_names(request.messages) - self._unwanted
        causes = [*filter(None, fields), *sorted(returned)]
        if not causes or not self._accepts(request, without=causes):
            raise refusal
        for name in list(causes):
            others = [each for each in causes if each != name]
            if others and self._accepts(request, without=others):
                causes = others
        return causes

    def _with_other_limit(self, request: Request, limit: str, refusal: Refused) -> Reply:
        """The server wants the limit under its other name, or finds it too low."""
        other = next(name for name in _LIMIT_FIELDS if name != limit)
        is_fixed = self._is_fixed(limit, request)
        # First, because a server may take the other name only by ignoring it.
        if self._accepts(request, more={limit: 4 * request.max_tokens}):
            return _cut_off(request)
        if not is_fixed and self._accepts(request, [limit], {other: request.max_tokens}):
            self._limit_field = other
            return self._attempt(request)
        if self._accepts(request, more={limit: 16 * request.max_tokens}):
            return _cut_off(request)
        raise refusal

    def _accepts(
        self, request: Request, without: Collection[str] = (), more: JsonObject | None = None
    ) -> bool:
        body = {key: value for key, value in self._body(request).items() if key not in without}
        messages = as_api_messages(request.messages, self._unwanted.union(without))
        try:
            self._post(body | {"messages": list(map(_harmless, messages))} | (more or {}))
        except Refused as refusal:
            return refusal.is_spent_limit
        return True


def _harmless(message: JsonObject) -> JsonObject:
    """The message with its shape, but nothing that could be too long or be flagged."""
    texts = message.keys() & {"content", "reasoning", "reasoning_content"}
    harmless = message | dict.fromkeys(texts, _HARMLESS)
    if "tool_calls" in message:
        harmless["tool_calls"] = [
            call | {"function": call["function"] | {"arguments": "{}"}}
            for call in message["tool_calls"]
        ]
    return harmless


def _cut_off(request: Request) -> Reply:
    prompt_tokens = estimate_prompt_tokens(request.whole_prompt)
    return Reply("", "", "length", prompt_tokens, request.max_tokens)


def _error_in(answer: Any) -> Any:
    """Gateways pass a provider's error on with status 200, in the body or in its choice."""
    first = answer[0] if isinstance(answer, list) and answer else answer
    if not isinstance(first, dict):
        return None
    choices = first.get("choices")
    choice = choices[0] if isinstance(choices, list) and choices else None
    return first.get("error") or (choice.get("error") if isinstance(choice, dict) else None)

"""One role's calls to its model: settings, caching, and retries of replies that were cut off."""

import contextlib
import dataclasses
import threading
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, NamedTuple

from ..core.errors import InputError, ModelFailure
from ..core.hashing import digest
from .cache import ResponseCache
from .call_log import CallLog, prompt_ids
from .config import ModelConfig, is_sampled, open_model
from .protocol import Message, Model, Reply, Request
from .relay import Relay, StandIn

DEFAULT_MAX_TOKENS = 1024
CUT_OFF_ATTEMPTS = 3


class Answer(NamedTuple):
    reply: Reply
    prompt: str  # its id in the run's prompts.jsonl


class Caller:
    """`located` is the model to open, where `config` names it indirectly."""

    relay: ClassVar[Relay | None] = None  # set for good in a worker process

    def __init__(
        self,
        config: ModelConfig,
        role: str,
        cache: ResponseCache | None = None,
        located: ModelConfig | None = None,
    ) -> None:
        self.config = config
        self.role = role
        self.log: CallLog | None = None
        self._cache = cache
        self._located = located
        self.key = digest(role, config.describe())
        self._model = (
            StandIn(config.name, self.relay.versions.get(self.key))
            if self.relay
            else open_model(located or config)
        )
        limit = config.concurrency
        self._slots = threading.Semaphore(limit) if limit else contextlib.nullcontext()

    def __reduce__(self) -> tuple[Any, ...]:
        return Caller, (self.config, self.role, self._cache, self._located)

    def describe(self) -> dict[str, Any]:
        return self.config.describe() | {"version": getattr(self._model, "version", None)}

    @property
    def address(self) -> str | None:
        return getattr(self._model, "address", None)

    def portable(self) -> dict[str, Any] | None:
        """Settings that name this model again, with no secret; None for a Python object."""
        config = self.config
        if isinstance(config.model, Model):
            return None
        at = f"@{self.address}" if self.address and config.name != config.model else ""
        settings = {"model": config.name + at, "key_variable": config.key_variable}
        # Server options can name code to run, so a file that people pass on must not carry them.
        left_out = ("name", "server_options")
        return settings | {k: v for k, v in config.describe().items() if k not in left_out}

    def call(
        self,
        messages: tuple[Message, ...],
        seed: int,
        is_enough: Callable[[str], bool] = lambda _: False,
        fresh: bool = False,
        tools: tuple[Mapping[str, Any], ...] = (),
    ) -> Answer:
        """A whole reply, or a cut-off one whose text already `is_enough` to act on.

        `fresh` asks for a new sample even at temperature zero, one for each `seed`.
        """
        if self.relay:
            return self.relay.call(self.key, (messages, seed, is_enough, fresh, tools))
        config = self.config
        limit = config.max_tokens or DEFAULT_MAX_TOKENS
        sampled = seed if is_sampled(config.temperature, config.extra) else None
        request = Request(
            messages, config.temperature, limit, sampled, config.extra, is_enough, tools
        )
        prompt = prompt_ids(request.whole_prompt)[-1]
        identity = (self.describe(), prompt, seed if fresh else sampled)
        for attempt in range(CUT_OFF_ATTEMPTS):
            try:
                reply = self._fetch(digest(identity, attempt), request, shareable=not fresh)
            except InputError:
                if request.max_tokens == limit:
                    raise
                break  # the server does not allow the raised limit
            if reply.finish != "length" or is_enough(reply.text):
                return Answer(reply, prompt)
            if config.max_tokens is None:
                request = dataclasses.replace(request, max_tokens=request.max_tokens * 4)
            elif reply.completion_tokens >= limit:
                break
        raise ModelFailure("cut_off", f"the reply did not end; raise the {self.role}'s max_tokens")

    def _fetch(self, key: str, request: Request, shareable: bool) -> Reply:
        cache = self._cache if shareable else None
        # Two servers can offer different weights under one name.
        shared_key = digest(key, self.address)
        new: list[Reply] = []

        def cached() -> Reply | None:
            return cache.get(shared_key) if cache else None

        def generate() -> Reply:
            with self._slots:
                reply = self._model.generate(request)
            if not isinstance(reply, Reply):
                raise InputError(f"{self._model.name}.generate must return a twingym.models.Reply.")
            new.append(reply)
            return reply

        if self.log:
            reply = self.log.fetch(key, self.role, request, cached, generate)
        else:
            reply = cached() or generate()
        if cache and new:  # after the log, so that a cache that fails costs no reply
            cache.put(shared_key, reply)
        return reply

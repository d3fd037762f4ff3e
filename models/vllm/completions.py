"""Token ids and log-probabilities from a vLLM server.

Servers ignore the fields that they do not know, so every reply is checked for what was asked.
"""

import json
import math
from collections.abc import Sequence
from typing import Any

from ...core.errors import InputError, ModelFailure
from ...core.records import JsonObject
from ..endpoint import Endpoint
from ..protocol import Sample, TokenRequest
from ..refusals import Retry

LOWEST_TEMPERATURE = 0.01  # vLLM raises a lower one to this, and does not say so

# A field that is left out would take its value from the model's generation_config.json.
_WHOLE_DISTRIBUTION = {
    "n": 1,
    "top_p": 1.0,
    "top_k": 0,
    "min_p": 0.0,
    "repetition_penalty": 1.0,
    "presence_penalty": 0.0,
    "frequency_penalty": 0.0,
    "watermarking": False,
}
_USE_VLLM = "Training needs vLLM 0.32 or later; vllm/NAME starts it."


class Completions:
    """Samples token ids from a server. Threads may share it.

    It asks the server about `name` at once, and refuses one that cannot serve for training.
    """

    def __init__(self, endpoint: Endpoint, name: str, ends: frozenset[int]) -> None:
        self._endpoint = endpoint
        self._ends = ends
        self._window = math.inf
        self._applies_temperature = False
        prompt = (min(ends),)
        self.sample(name, TokenRequest(prompt, 1, 1.0, 0))
        card = self._card(name)
        self._window = card["max_model_len"]
        self.origin = str(card.get("root") or name)  # where its weights came from
        # Doubling the temperature halves the distance between any two log-probabilities.
        cold, hot = (self._spread(name, prompt, temperature) for temperature in (1.0, 2.0))
        self._applies_temperature = hot <= 0.75 * cold

    def sample(self, model: str, request: TokenRequest) -> Sample:
        """Sample from `model`, which is the server's own or one of its adapters."""
        if 0 < request.temperature < LOWEST_TEMPERATURE:
            raise InputError(f"vLLM takes a temperature of 0, or at least {LOWEST_TEMPERATURE}.")
        if request.temperature not in (0, 1) and not self._applies_temperature:
            raise InputError(
                f"{self._endpoint.label} gives log-probabilities from before the temperature. "
                "Start it with --logprobs-mode processed_logprobs, or sample at temperature 1."
            )
        limit = int(min(request.max_tokens, self._window - len(request.prompt)))
        if limit >= 1:
            fitted = request._replace(max_tokens=limit)
            sample = self._read(self._complete(model, fitted), fitted)
            if sample.ended or limit == request.max_tokens:
                return sample
        raise ModelFailure(
            "context_overflow",
            f"{len(request.prompt)} prompt tokens leave no room for the reply in {self._window}",
        )

    def tokenize(self, model: str, text: str) -> Sequence[int]:
        body = {"model": model, "prompt": text, "add_special_tokens": False}
        return tuple(self._endpoint.ask("/tokenize", body, on_404=_USE_VLLM).get("tokens") or ())

    def _complete(self, model: str, request: TokenRequest, alternatives: int = 0) -> JsonObject:
        body = _WHOLE_DISTRIBUTION | {
            "model": model,
            "prompt": request.prompt,
            "max_tokens": request.max_tokens,
            "temperature": request.temperature,
            "seed": request.seed % 2**63,
            "ignore_eos": True,  # so that the trainer's end tokens are the only ones
            "stop_token_ids": sorted(self._ends),
            "logprobs": alternatives,
            "return_token_ids": True,
            "return_tokens_as_token_ids": True,
        }

        def attempt() -> tuple[Any, JsonObject]:
            text = self._endpoint.send("completions", body)
            try:
                reply = json.loads(text)
                choice = reply["choices"][0]
                finish = choice.get("finish_reason")
            except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
                raise Retry("outage", f"not a completion: {text[:200]!r}") from None
            if finish in ("abort", "error"):
                raise Retry("outage", f"the server gave up (finish reason {finish})")
            return reply.get("model"), choice

        answered, choice = self._endpoint.persist(attempt)
        if not _is_list_of(int, choice.get("token_ids")):
            raise self._refusal("gave no token ids")
        if choice.get("prompt_token_ids") != list(request.prompt):
            raise self._refusal("did not return the prompt's token ids unchanged")
        if answered != model:
            raise self._refusal(f"answered with the model {answered!r}, not {model!r}")
        if not isinstance(choice.get("logprobs"), dict):
            raise self._refusal("gave no log-probabilities")
        return choice

    def _read(self, choice: JsonObject, request: TokenRequest) -> Sample:
        tokens, given = choice["token_ids"], choice["logprobs"]
        values = given.get("token_logprobs")
        if not _is_list_of(int | float, values) or len(values) != len(tokens):
            raise self._refusal("did not give one log-probability for each token")
        if given.get("tokens") != [f"token_id:{token}" for token in tokens]:
            raise self._refusal("gave the log-probabilities of other tokens than it sampled")
        # vLLM writes minus infinity as -9999.
        if not all(-9999 < value <= 1e-3 for value in values):
            raise self._refusal(
                "gave impossible log-probabilities",
                "Start it with --logprobs-mode processed_logprobs, and check its dtype.",
            )
        ended = tokens[-1] in self._ends
        if len(tokens) > request.max_tokens or not self._ends.isdisjoint(tokens[:-1]):
            raise self._refusal("wrote on past an end token or the limit")
        if not ended and len(tokens) < request.max_tokens:
            raise self._refusal(
                f"stopped after {len(tokens)} of {request.max_tokens} tokens, with no end token",
                "Start it with --generation-config vllm, which sets the model's own limits aside.",
            )
        return Sample(tuple(tokens), tuple(map(float, values)), ended)

    def _card(self, name: str) -> JsonObject:
        for card in self._endpoint.ask("models", method="get").get("data") or ():
            if isinstance(card, dict) and card.get("id") == name and card.get("max_model_len"):
                return card
        raise self._refusal(f"does not list {name} with its context length")

    def _spread(self, model: str, prompt: tuple[int, ...], temperature: float) -> float:
        """The gap in log-probability between the likeliest first token and the fifth."""
        choice = self._complete(model, TokenRequest(prompt, 1, temperature, 0), alternatives=5)
        try:
            best = sorted(choice["logprobs"]["top_logprobs"][0].values(), reverse=True)
            return best[0] - best[4]
        except (LookupError, TypeError, AttributeError):
            raise self._refusal("did not list the likeliest tokens") from None

    def _refusal(self, fault: str, fix: str = _USE_VLLM) -> InputError:
        return InputError(f"The sampler, {self._endpoint.label}, {fault}. {fix}")


def _is_list_of(kind: Any, value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(each, kind) for each in value)

"""What a trainer asks of a sampler. It deals in token ids, because text does not round-trip."""

from typing import NamedTuple

# Nats for each token between a sampler and the trainer, above which their weights must differ.
GROSS_GAP = 0.5


class TokenRequest(NamedTuple):
    """Sampling is from the whole distribution at `temperature`: no top-p, top-k or penalty."""

    prompt: tuple[int, ...]
    max_tokens: int
    temperature: float
    seed: int


class Sample(NamedTuple):
    """`ended` says whether the last token is an end token.

    `log_probs` are at the request's temperature, or at 1 if that is zero.
    """

    tokens: tuple[int, ...]
    log_probs: tuple[float, ...]
    ended: bool

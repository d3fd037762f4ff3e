"""Plain supervised steps, for a tiny policy's warm start and for a twin."""

from collections.abc import Sequence

from torch import Tensor

from .batch import Tokens, blank_tokens
from .policy.learner import Learner
from .policy.scoring import Pair


class Imitation:
    def losses(self, tokens: Tokens, student: Tensor, entropy: Tensor) -> dict[str, Tensor]:
        return {"imitation": -student}


def imitate(learner: Learner, pairs: Sequence[Pair], peak: float, step: int, steps: int) -> float:
    """The loss. The rate rises over the first 5% of the steps, and falls over the second half."""
    share = min((step + 1) / (0.05 * steps + 1), 1, 2 * (1 - step / steps))
    tokens = blank_tokens([response for _, response in pairs], learner.weights.chat.special)
    return learner.step(pairs, tokens, share * peak).metrics["loss/imitation"]

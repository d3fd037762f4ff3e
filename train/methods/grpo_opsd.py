"""GRPO+OPSD, the baseline that was released with SDAR (arXiv 2605.15155)."""

from torch import Tensor

from ..data.batch import Tokens
from .distilling import GapDistilling


class GrpoOpsd(GapDistilling):
    """SDAR with beta = 0, so that w = 0.5 on every token.

    The teacher moves the logged loss but not its gradient, which raises all sampled tokens alike.
    """

    class Options(GapDistilling.Options):
        def ignored(self) -> dict[str, str]:
            return super().ignored() | {"teacher_weights": "grpo-opsd"}

    def token_weights(self, tokens: Tokens, student: Tensor) -> Tensor:
        return 0.5 * tokens.route

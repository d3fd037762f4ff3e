"""Plain supervised steps, and the optimiser for a tiny model that starts from random weights."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor

from ..data.batch import Tokens, blank_tokens
from .learner import Learner
from .scoring import Pair

MUON_RATE, ADAM_SHARE = 1e-2, 0.3


class Imitation:
    """The objective of supervised training."""

    def losses(self, tokens: Tokens, student: Tensor, entropy: Tensor) -> dict[str, Tensor]:
        return {"imitation": -student}


def imitate(learner: Learner, pairs: Sequence[Pair], peak: float, step: int, steps: int) -> float:
    """Take one supervised step, and return its loss.

    The rate rises over the first 5% of the steps, and falls over the second half.
    """
    share = min((step + 1) / (0.05 * steps + 1), 1, 2 * (1 - step / steps))
    tokens = blank_tokens([response for _, response in pairs], learner.weights.chat.special)
    return learner.step(pairs, tokens, share * peak).metrics["loss/imitation"]


class MuonLearner(Learner):
    """Muon for the layers' matrices, with which it learns to read in a third of the steps."""

    def reset_optimiser(self) -> None:
        self._optimiser: Any = _MuonAndAdam(self._trained)


class _MuonAndAdam:
    """As much of an optimiser as a `Learner` uses. AdamW gets a share of Muon's rate."""

    def __init__(self, trained: Mapping[str, torch.nn.Parameter]) -> None:
        matrices = {name: each for name, each in trained.items() if name.endswith("proj.weight")}
        others = [each for name, each in trained.items() if name not in matrices]
        self._muon = torch.optim.Muon(matrices.values(), weight_decay=0)
        self._adam = torch.optim.AdamW(others, fused=True)
        self.param_groups = self._muon.param_groups
        self.state = {each: self._muon.state[each] for each in matrices.values()}
        self.state |= {each: self._adam.state[each] for each in others}

    def step(self) -> None:
        self._adam.param_groups[0]["lr"] = ADAM_SHARE * self.param_groups[0]["lr"]
        self._muon.step()
        self._adam.step()

    def zero_grad(self) -> None:
        self._muon.zero_grad()
        self._adam.zero_grad()

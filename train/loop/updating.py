"""One update's learning: from rollouts to scored rows, advantages and optimiser steps."""

import contextlib
import math
import time
from collections.abc import Iterator, Sequence
from statistics import fmean

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError
from ...core.hashing import stream
from ...models.protocol import GROSS_GAP
from ..data.advantages import members
from ..data.batch import Batch, padded
from ..data.rows import Rollout
from ..methods.base import Method
from ..policy.learner import Learner
from ..rollouts.context import TrainContext
from ..settings import TrainConfig
from ..teachers.context import Context, with_context


class Stopwatch:
    """Adds up the seconds of each phase of an update."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = {}

    @contextlib.contextmanager
    def __call__(self, phase: str) -> Iterator[None]:
        began = time.perf_counter()
        yield
        name = f"seconds/{phase}"
        self.seconds[name] = round(self.seconds.get(name, 0) + time.perf_counter() - began, 3)


def learning_rate(settings: TrainConfig, update: int) -> float:
    """Return an update's rate: a linear warm-up, and then a constant or a cosine."""
    warmup = math.ceil(settings.warmup_share * settings.updates)
    if update <= warmup:
        return settings.learning_rate * update / warmup
    progress = (update - warmup - 1) / (settings.updates - warmup)
    share = (1 + math.cos(math.pi * progress)) / 2 if settings.schedule == "cosine" else 1
    return settings.learning_rate * share


def shuffle_rewards(rollouts: Sequence[Rollout], seed: int) -> None:
    """The control: each group keeps its rewards, but they say nothing of who earned them."""
    rng = stream("shuffled rewards", seed)
    for group in members(each.group for each in rollouts):
        rewards = [rollouts[index].reward for index in group]
        for index, reward in zip(group, rng.sample(rewards, len(rewards)), strict=True):
            rollouts[index].pay(reward)


class Updater:
    """Does the learning of each update.

    `trusts_sampler` says that the sampler's log-probabilities are the trainer's own.
    """

    def __init__(
        self, context: TrainContext, method: Method, learner: Learner, trusts_sampler: bool
    ) -> None:
        self._context, self._method, self._learner = context, method, learner
        self._settings = context.settings
        self._trusts_sampler = trusts_sampler

    def prepare(self, batch: Batch, watch: Stopwatch) -> Sequence[Context | None]:
        """Fill in `batch.tokens` without changing a weight, and return the teacher's texts."""
        with watch("scoring"):
            self._score_old(batch)
            if self._settings.kl_weight or self._method.needs_reference:
                batch.tokens.reference = self._learner.score(batch.pairs, initial=True)
        with watch("teacher"):
            contexts = self._score_teacher(batch, self._method.contexts(self._context, batch))
        batch.tokens.advantages = self._method.advantages(batch)
        return contexts

    def optimise(self, batch: Batch) -> Tensor:
        """Train on a batch, and return the method's weight for each token.

        It is one pass, in minibatches of nearly equal size that keep an episode's rows together.
        """
        whole = batch
        if added := self._method.extra_rows(self._context, batch):
            whole = batch.supervised_too(added, self._context.chat.special)
        sampled, pairs = whole.tokens.sampled.any(1), whole.pairs
        count = math.ceil(len(batch.rows) / self._settings.minibatch_rows)
        # An added row goes where the sampled row before it goes.
        part_of = ((sampled.cumsum(0) - 1).clamp(min=0) * count // len(batch.rows)).numpy()
        student, steps = torch.zeros_like(whole.tokens.mask), []
        rate = learning_rate(self._settings, batch.update)
        for part in range(count):
            rows = np.flatnonzero(part_of == part).tolist()
            minibatch = [pairs[row] for row in rows]
            stepped = self._learner.step(minibatch, whole.tokens.take(rows), rate)
            student[rows, : stepped.student.shape[1]] = stepped.student
            steps.append(stepped.metrics)
        batch.metrics |= {name: fmean(each[name] for each in steps) for name in steps[0]}
        batch.metrics["learning_rate"] = rate
        student = student[sampled, : batch.tokens.mask.shape[1]]
        return self._method.token_weights(batch.tokens, student) * batch.tokens.mask

    def _score_old(self, batch: Batch) -> None:
        tokens = batch.tokens
        if all(row.log_probs is None for row in batch.rows) and not self._method.policy_weight:
            return
        sampled = padded([row.log_probs or [0.0] * len(row.response) for row in batch.rows])
        known = tokens.mask * torch.tensor([[row.log_probs is not None] for row in batch.rows])
        if self._trusts_sampler and torch.equal(known, tokens.mask):
            tokens.old = sampled
            return
        tokens.old = self._learner.score(batch.pairs)
        gap = (tokens.old - sampled) * known
        batch.metrics["sampler_gap"] = size = float(gap.abs().sum() / known.sum().clamp(min=1))
        if self._settings.sampler is None:
            return
        if size > GROSS_GAP:
            raise InputError(
                f"The sampler's log-probabilities are {size:.2f} from the trainer's, so it has "
                "other weights. Check that --sampler serves --model."
            )
        # Truncated importance sampling (Yao et al. 2025).
        tokens.correction = gap.exp().clamp(max=self._settings.importance_cap) * tokens.mask

    def _score_teacher(
        self, batch: Batch, contexts: Sequence[Context | None]
    ) -> list[Context | None]:
        """A context that does not fit is left out whole, and never cut."""
        chat, tokens, budget = self._context.chat, batch.tokens, self._settings.teacher_tokens
        offered = [index for index, each in enumerate(contexts) if each is not None]
        pairs = {}
        for index in offered:
            row, taught = batch.rows[index], contexts[index]
            prompt = chat.prompt(with_context(row.messages, taught or Context("")))
            room = min(len(row.prompt) + budget, self._context.policy.window - len(row.response))
            if len(prompt) <= room:
                pairs[index] = prompt, row.response
        if offered:
            batch.metrics["teacher_overflows"] = len(offered) - len(pairs)
        if (len(offered) > 20 and len(pairs) < len(offered) / 2) or (offered and not pairs):
            raise InputError(
                f"The teacher's text does not fit {len(offered) - len(pairs)} of {len(offered)} "
                f"rows. Shorten it, raise --teacher-tokens from {budget}, or lower --history."
            )
        batch.metrics["routed"] = len(pairs) / len(batch.rows)
        if pairs:
            rows = list(pairs)
            scored = self._learner.score(list(pairs.values()), self._method.teacher_is_initial)
            tokens.teacher[rows, : scored.shape[1]] = scored
            tokens.route[rows] = tokens.mask[rows]
            gap = ((tokens.teacher - tokens.old) * tokens.route).sum() / tokens.route.sum()
            batch.metrics["teacher_gap"] = float(gap)
        return [each if index in pairs else None for index, each in enumerate(contexts)]

"""SMRC-SD (arXiv 2608.05219): distil only where the agent's state matches the reference's."""

import random
from collections.abc import Sequence
from typing import Literal

from torch import Tensor

from ...core.errors import InputError
from ..data.batch import Batch, Tokens
from ..data.rows import AGENT, Rollout, Row
from ..rollouts.authors import as_reply
from ..rollouts.context import TrainContext, TrainSetup
from ..teachers.context import Context
from ..teachers.paths import PARTS, Matcher, Part, Turn
from . import fullpath_sd


class SmrcSd(fullpath_sd.FullPathSd):
    """FullPath-SD's loss on the matched turns, whose teacher also reads the state and the
    candidate. GRPO still trains every row. The other options are the paper's controls."""

    class Options(fullpath_sd.FullPathSd.Options):
        route: Literal["matched", "all", "unmatched", "random"] = "matched"
        matcher: Matcher = "state"
        path: bool = True
        summary: bool = True
        candidate: bool = True
        objective: Literal["k3", "cross_entropy"] = "k3"

    def prepare(self, setup: TrainSetup) -> None:
        super().prepare(setup)
        for paths in self.paths.values():
            paths.require_signature()
        if self.options.objective == "cross_entropy" and self.options.route != "matched":
            raise InputError(
                "objective=cross_entropy needs route=matched, as only those turns have a candidate."
            )

    def contexts(self, context: TrainContext, batch: Batch) -> Sequence[Context | None]:
        if self.options.objective == "cross_entropy":
            return [None] * len(batch.rows)
        parts: list[Part] = [part for part in PARTS if getattr(self.options, part)]
        routed = self._routed(context, batch)
        return [
            self.paths[each.benchmark].block(routed[index], parts) if index in routed else None
            for index, each in enumerate(batch.rollouts)
        ]

    def extra_rows(self, context: TrainContext, batch: Batch) -> list[tuple[Row, Rollout]]:
        """For the cross-entropy control: each matched turn, answered with one of its candidates."""
        if self.options.objective != "cross_entropy":
            return []
        rng, rows = random.Random(context.seed("candidate", batch.update)), []
        for index, turn in self._routed(context, batch).items():
            if turn.continuation and turn.continuation.candidates:
                rollout, action = batch.rollouts[index], rng.choice(turn.continuation.candidates)
                reply = as_reply(context.agent.agent, action)
                rows.append((context.written_row(batch.rows[index], reply), rollout))
        return rows

    def losses(self, tokens: Tokens, student: Tensor, entropy: Tensor) -> dict[str, Tensor]:
        losses = super().losses(tokens, student, entropy)
        if (written := tokens.extra.get("supervised")) is None:
            return losses
        sampled = {name: (1 - written) * loss for name, loss in losses.items()}
        return sampled | {"distillation": -self.options.weight * written * student}

    def _routed(self, context: TrainContext, batch: Batch) -> dict[int, Turn]:
        """By row. A planner's row, or one whose task has no reference, is never routed."""
        turns = {
            index: turn
            for index, (row, rollout) in enumerate(batch.turns())
            if row.role == AGENT and (turn := self._locate(row, rollout))
        }
        matched = {index for index, turn in turns.items() if turn.continuation}
        self.count_faults(batch)
        actions = sum(row.role == AGENT for row in batch.rows)
        batch.metrics["smrc/matched"] = len(matched) / max(actions, 1)
        rng = random.Random(context.seed("route", batch.update))
        chosen = {
            "matched": matched,
            "all": turns.keys(),
            "unmatched": turns.keys() - matched,
            "random": rng.sample(list(turns), len(matched)),
        }[self.options.route]
        return {index: turns[index] for index in sorted(chosen)}

    def _locate(self, row: Row, rollout: Rollout) -> Turn | None:
        start, steps = rollout.shown_before(row)
        paths = self.paths[rollout.benchmark]
        return paths.locate(rollout.task, start, steps, self.options.matcher)

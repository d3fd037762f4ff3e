"""A twin whose reward comes from a judge."""

from typing import Any

from ..core.errors import InputError, ModelFailure, flag
from ..core.hashing import derive_seed
from ..envs.native import NativeEnv
from ..models.cache import ResponseCache
from ..models.caller import Caller
from .judges import cases
from .judges.factory import open_judge
from .twin_env import TwinEnv


class JudgedTwinEnv(TwinEnv):
    """A twin that asks a judge once, when the simulator or the step limit ends the episode.

    With no verdict, `step` raises `ModelFailure`, so that an abstention is never a zero reward.
    """

    def __init__(
        self,
        native: NativeEnv,
        twin: TwinEnv,
        judge: Any,
        judge_kind: str | None,
        judge_prompt: Any,
        judge_reference: bool | None,
        cache: ResponseCache | None,
    ) -> None:
        super().__init__(native, twin.simulator, twin.informed, twin.lists_admissible)
        self._kind = cases.judge_kind(judge_kind or cases.SUCCESS)
        if self._kind not in cases.OUTCOME_KINDS:
            raise InputError(
                f"A twin sees no plan, so its judge is success or e2e, not {self._kind}."
            )
        self._refers = judge_reference is not None and flag("judge_reference", judge_reference)
        self._judge = open_judge(
            judge, native.benchmark, [self._kind], judge_prompt, self._refers, cache
        )

    @property
    def callers(self) -> list[Caller]:
        return [*super().callers, *self._judge.callers]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[str, dict[str, Any]]:
        observation, info = super().reset(seed=seed, options=options)
        if self._refers:
            reference = cases.reference_for(self.native, info["task"])
            self.restore(self.snapshot()._replace(reference=reference))
        return observation, info

    def step(self, action: str) -> tuple[str, float, bool, bool, dict[str, Any]]:
        before = self.snapshot()
        observation, _, terminated, truncated, info = super().step(action)
        if not (terminated or truncated):
            return observation, 0.0, False, False, info
        start, history, seed, _, reference = self.snapshot()
        exchanges = cases.exchanges(history)
        case = cases.Case(start.task, start.rules, start.observation, exchanges, (), reference)
        try:
            verdict = self._judge.rate(self._kind, case, derive_seed(seed, start.task, "judge"))
            if verdict.failure:
                detail = f"no verdict from the judge: {verdict.reply:.200}"
                raise ModelFailure(verdict.failure, detail)
        except BaseException:
            self.restore(before)
            raise
        wins = bool(verdict.accepts)
        info |= {"success": wins, "details": {"simulator_success": info["success"]}}
        return observation, verdict.share or 0.0, terminated or wins, truncated and not wins, info

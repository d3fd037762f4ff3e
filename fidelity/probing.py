"""Tests single rules, by branching from a native episode with actions that native refuses."""

from collections.abc import Callable, Sequence

from ..core.errors import ModelFailure
from ..core.hashing import stream
from ..core.records import Episode
from ..envs.contract import Probe
from ..envs.policies import probes_at
from .comparators.labels import AGREEMENTS
from .config import TEACHER_FORCED
from .kinds import NEAR_MISS
from .records import StepRecord
from .setup import CheckSetup


class Prober:
    """The probes of one task. `seed` gives the job's seed for a purpose."""

    def __init__(
        self, setup: CheckSetup, task: str, seed: Callable[..., int], on_step: Callable[[], None]
    ) -> None:
        self._setup, self._task, self._seed, self._on_step = setup, task, seed, on_step
        self._simulator = setup.simulator

    def run(self, native: Episode) -> list[StepRecord]:
        """Branch along one episode: a near miss, a glance after it, and its neighbour."""
        rows = []
        for depth, probe in self._choose_probes(native):
            rows += self._try_probe(native.actions[:depth], probe)
        return rows

    def _choose_probes(self, native: Episode) -> list[tuple[int, Probe]]:
        """Families are drawn evenly, so that one that applies at a single state is still tried."""
        rng, env = stream(self._seed()), self._setup.branching.native.fresh()
        admissible = env.reset(options={"task": self._task})[1]["admissible"]
        by_family: dict[str, list[tuple[int, Probe]]] = {}
        for depth, action in enumerate(native.actions):
            for probe in probes_at(env, admissible, rng):
                by_family.setdefault(probe.family, []).append((depth, probe))
            admissible = env.step(action)[4]["admissible"]
        count = min(self._setup.config.probes, len(by_family))
        return [rng.choice(by_family[family]) for family in rng.sample(sorted(by_family), count)]

    def _try_probe(self, prefix: Sequence[str], probe: Probe) -> list[StepRecord]:
        branching, task, depth = self._setup.branching, self._task, len(prefix)
        actions = [*prefix, probe.action]
        if glance := branching.native.benchmark.parts.actions.glance:
            actions.append(glance(probe.action))
        branch = branching.replay(task, actions)
        if len(branch.steps) <= depth or not branch.steps[depth].reason:
            return []
        near_miss = self._branch(branch, depth, probe.family, "near miss")
        if near_miss is None:
            return []
        near_miss["kinds"] = [NEAR_MISS + probe.family]
        rows: list[StepRecord | None] = [near_miss]
        # A glance exposes only silent changes; an open acceptance is a fault already.
        if len(branch.steps) > depth + 1 and near_miss["label"] in AGREEMENTS:
            rows.append(self._branch(branch, depth + 1, probe.family, "glance"))
        if probe.neighbour:
            beside = branching.replay(task, [*prefix, probe.neighbour])
            if len(beside.steps) > depth and not beside.steps[depth].reason:
                rows.append(self._branch(beside, depth, probe.family, "neighbour"))
        return [row for row in rows if row]

    def _branch(self, episode: Episode, index: int, family: str, role: str) -> StepRecord | None:
        """Score the twin's answer at one step of `episode`, after native's steps before it."""
        simulator, step = self._simulator, episode.steps[index]
        scorer = self._setup.scorer(episode.start, own_history=False)
        state = simulator.begin(episode.start)
        try:
            for earlier in episode.steps[:index]:
                if TEACHER_FORCED in self._setup.protocols:
                    state = simulator.force(state, earlier)
                else:
                    # A twin that is not forced must come this far faultlessly by itself.
                    self._on_step()
                    after, prediction = simulator.step(state, earlier.action, 0)
                    if scorer.peek(earlier, prediction)["label"] not in (*AGREEMENTS, "unparsed"):
                        return None
                    state = simulator.force(state, earlier) if simulator.traits.can_force else after
                scorer.advance(earlier, earlier)
            self._on_step()
            seed = self._seed(episode.actions[: index + 1])
            row = scorer.peek(step, simulator.step(state, step.action, seed)[1])
        except ModelFailure as failure:
            row = scorer.fail(step, step.action, failure)
        row["step"], row["family"], row["role"] = index + 1, family, role
        row["after"] = episode.actions[:index]
        return row

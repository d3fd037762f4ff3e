"""The ways of sending the same actions to native and to the twin. Each gives one episode record."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from ..core.errors import ModelFailure
from ..core.hashing import stream
from ..core.records import Episode
from ..envs.contract import Probe
from ..envs.policies import probes_at
from ..envs.rollout import Policy, following, rollout
from ..simulators.recorded import Recorder
from ..simulators.twin_env import TwinEnv
from .comparators.labels import AGREEMENTS
from .config import CLOSED_LOOP, FREE_RUNNING, JUDGED, PROBE, TEACHER_FORCED
from .records import Job, StepRecord, compare_outcomes, step_at
from .scoring import Scorer
from .setup import CheckSetup
from .sources.contract import AGENT, Recording

PROBED_TASKS = 40

Fields = dict[str, Any]  # some of an EpisodeRecord's


def jobs_for(setup: CheckSetup, protocols: Sequence[str], tasks: int | None = None) -> list[Job]:
    """Return the jobs of these protocols, on so many of the source's tasks."""
    policies = setup.source.policies
    special = {PROBE: policies[:1]}
    if AGENT in policies:
        special[CLOSED_LOOP] = [AGENT]
    return [
        Job(order, task, policy, protocol)
        for order, task in enumerate(setup.source.tasks[:tasks])
        for protocol in protocols
        for policy in special.get(protocol, policies)
    ]


def play_job(setup: CheckSetup, job: Job, on_step: Callable[[], None]) -> Fields:
    """Return a job's record. `on_step` is called before each twin step, and may raise to cancel."""
    if job.protocol == JUDGED and setup.judged:
        return setup.judged.play(job, on_step)
    native, fields = _Play(setup, job, on_step).run()
    if branching := setup.source.branching:
        # Before the twin is blamed, native must give the same answers again.
        parts = branching.native.benchmark.parts
        differs = any(row["label"] not in AGREEMENTS for row in fields["steps"])
        if job.order == 0 or (not parts.engine.is_vetted and (differs or job.order < 3)):
            branching.require_repeatable(native)
        if parts.briefing.task_type:
            fields["type"] = parts.briefing.task_type(job.task)
    return job._asdict() | {"opening": native.start.observation} | fields


class _Play:
    """One job's episode. Each protocol returns native's episode, and the record's own fields."""

    def __init__(self, setup: CheckSetup, job: Job, on_step: Callable[[], None]) -> None:
        self._setup, self._job, self._on_step = setup, job, on_step
        self._simulator = setup.simulator

    def run(self) -> tuple[Episode, Fields]:
        setup, job = self._setup, self._job
        if job.protocol == CLOSED_LOOP and job.source == AGENT:
            twin, said = self._play_twin(setup.source.agent_policy(job.task, "twin"))
            native = setup.branching.replay(job.task, twin.actions)
            return native, self._side_by_side(native, twin, said)
        native, recording = setup.source.episode(job.order, job.source)
        if recording:
            return native, self._recorded(native, recording)
        if job.protocol == FREE_RUNNING:
            return native, self._side_by_side(native, *self._play_twin(following(native.actions)))
        rows = self._probe(native) if job.protocol == PROBE else self._teacher_forced(native)
        return native, {"steps": rows, "failure": native.failure}

    def _seed(self, *purpose: object) -> int:
        job = self._job
        return self._setup.seed(job.task, job.source, job.protocol, *purpose)

    def _teacher_forced(self, native: Episode) -> list[StepRecord]:
        scorer = self._setup.scorer(native.start, own_history=False, baseline=True)
        state = self._simulator.begin(native.start)
        for number, step in enumerate(native.steps):
            self._on_step()
            try:
                _, prediction = self._simulator.step(state, step.action, self._seed(number))
            except ModelFailure as failure:
                scorer.rows.append(scorer.fail(step, step.action, failure))
                scorer.advance(step, step)
            else:
                row = scorer.add(step, prediction)
                if self._setup.config.simulate_admissible and not step.terminated:
                    listed = set(prediction.step.admissible)
                    row["admissible_differs"] = listed != set(step.admissible)
            state = self._simulator.force(state, step)
        return scorer.rows

    def _recorded(self, native: Episode, recording: Recording) -> Fields:
        setup, simulator = self._setup, recording.simulator
        chain = setup.chain
        if recording.reader is not chain.reader:
            chain = replace(chain, reader=recording.reader)
        own_history = self._job.protocol == CLOSED_LOOP
        scorer = Scorer(chain, native.start, not setup.knows_all, own_history, baseline=False)
        state = simulator.begin(native.start)
        for index, number in enumerate(recording.numbers):
            state, prediction = simulator.step(state, "", 0)
            scorer.add(step_at(native, index), prediction)["step"] = number
        return {"steps": scorer.rows, **recording.fields}

    def _play_twin(self, policy: Policy) -> tuple[Episode, Recorder]:
        setup, said = self._setup, Recorder(self._simulator, self._on_step)
        lists = setup.config.simulate_admissible or self._simulator.traits.lists_actions
        env = TwinEnv(setup.branching.native.fresh(), said, setup.informed, lists)
        return rollout(env, policy, self._job.task, self._seed()), said

    def _side_by_side(self, native: Episode, twin: Episode, said: Recorder) -> Fields:
        baseline = TEACHER_FORCED not in self._setup.protocols
        scorer = self._setup.scorer(native.start, own_history=True, baseline=baseline)
        for index, prediction in enumerate(said.predictions):
            scorer.add(step_at(native, index), prediction)
        if said.failed:
            scorer.rows.append(scorer.fail(step_at(native, len(twin.steps)), *said.failed))
        failure = twin.failure or native.failure
        return {"steps": scorer.rows, "failure": failure, **compare_outcomes(native, twin)}

    def _probe(self, native: Episode) -> list[StepRecord]:
        """Branch along one episode: a near miss, a glance after it, and its neighbour."""
        rows = []
        for depth, probe in self._choose_probes(native):
            rows += self._try_probe(native.actions[:depth], probe)
        return rows

    def _choose_probes(self, native: Episode) -> list[tuple[int, Probe]]:
        """Families are drawn evenly, so that one that applies at a single state is still tried."""
        rng, env = stream(self._seed()), self._setup.branching.native.fresh()
        admissible = env.reset(options={"task": self._job.task})[1]["admissible"]
        by_family: dict[str, list[tuple[int, Probe]]] = {}
        for depth, action in enumerate(native.actions):
            for probe in probes_at(env, admissible, rng):
                by_family.setdefault(probe.family, []).append((depth, probe))
            admissible = env.step(action)[4]["admissible"]
        count = min(self._setup.config.probes, len(by_family))
        return [rng.choice(by_family[family]) for family in rng.sample(sorted(by_family), count)]

    def _try_probe(self, prefix: Sequence[str], probe: Probe) -> list[StepRecord]:
        branching, task, depth = self._setup.branching, self._job.task, len(prefix)
        actions = [*prefix, probe.action]
        if glance := branching.native.benchmark.parts.actions.glance:
            actions.append(glance(probe.action))
        branch = branching.replay(task, actions)
        if not branch.steps[depth].reason:
            return []
        near_miss = self._branch(branch, depth, probe.family, "near miss")
        if near_miss is None:
            return []
        rows: list[StepRecord | None] = [near_miss]
        # A glance exposes only silent changes; an open acceptance is a fault already.
        if len(branch.steps) > depth + 1 and near_miss["label"] in AGREEMENTS:
            rows.append(self._branch(branch, depth + 1, probe.family, "glance"))
        if probe.neighbour:
            beside = branching.replay(task, [*prefix, probe.neighbour])
            if not beside.steps[depth].reason:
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

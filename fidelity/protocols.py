"""The ways of sending the same actions to native and to the twin. Each gives one episode record."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from ..core.errors import ModelFailure
from ..core.hashing import stream
from ..core.records import Episode, Start, Step
from ..envs.contract import Probe
from ..envs.policies import probes_at
from ..envs.rollout import Policy, following, rollout
from ..simulators.predictor import Prediction
from ..simulators.recording import Recording
from ..simulators.replay import ReplayPredictor
from ..simulators.twin_env import TwinEnv
from .config import CLOSED_LOOP, FREE_RUNNING, JUDGED, PROBE, TEACHER_FORCED
from .labels import AGREEMENTS
from .scoring import Row, Scorer
from .subject import Subject

Record = dict[str, Any]


class Job(NamedTuple):
    order: int  # the task's place in the run's seeded order
    task: str
    source: str
    protocol: str


class Protocols:
    """`on_step` is called before each twin step; it may raise to cancel the episode."""

    def __init__(self, subject: Subject, on_step: Callable[[], None]) -> None:
        self._subject = subject
        self._on_step = on_step

    def run(self, job: Job) -> Record:
        if job.protocol == JUDGED:
            player, env_pair = self._subject.player_for(job.source), self._subject.env_pair
            record = env_pair.twin_record(player, job.task, 0, self._on_step)
            return job._asdict() | {"agent": job.source} | record
        play = {
            TEACHER_FORCED: self._teacher_forced,
            FREE_RUNNING: self._free_running,
            CLOSED_LOOP: self._closed_loop,
            PROBE: self._probe,
        }[job.protocol]
        native, record = play(job)
        subject = self._subject
        # Before the twin is blamed, native must give the same answers again.
        differs = any(row["label"] not in AGREEMENTS for row in record["steps"])
        if job.order == 0 or (subject.is_foreign and (differs or job.order < 3)):
            subject.require_repeatable(native)
        if subject.benchmark.parts.briefing.task_type:
            record["type"] = subject.benchmark.parts.briefing.task_type(job.task)
        return job._asdict() | {"opening": native.start.observation} | record

    def predict(
        self, start: Start, history: Sequence[Step], action: str, seed: int = 0
    ) -> Prediction:
        self._on_step()
        return self._subject.predictor.predict(start, history, action, seed)

    def _scorer(self, start: Start, own_history: bool, baseline: bool) -> Scorer:
        return Scorer(
            self._subject.reader, start, not self._subject.knows_all, own_history, baseline
        )

    def _teacher_forced(self, job: Job) -> tuple[Episode, Record]:
        native = self._subject.play_native(job.task, job.source)
        scorer = self._scorer(native.start, own_history=False, baseline=True)
        history: list[Step] = []
        for step in native.steps:
            seed = self._subject.seed(*job[1:], len(history))
            try:
                prediction = self.predict(native.start, tuple(history), step.action, seed)
            except ModelFailure as failure:
                scorer.rows.append(scorer.fail(step, step.action, failure))
                scorer.advance(step, step)
            else:
                row = scorer.add(step, prediction)
                if self._subject.settings.simulate_admissible and not step.terminated:
                    row["admissible_differs"] = set(prediction.step.admissible) != set(
                        step.admissible
                    )
            history.append(step.as_shown())
        return native, {"steps": scorer.rows, "failure": native.failure}

    def _free_running(self, job: Job) -> tuple[Episode, Record]:
        native = self._subject.play_native(job.task, job.source)
        return native, self._compare_runs(native, *self._play_twin(job, following(native.actions)))

    def _closed_loop(self, job: Job) -> tuple[Episode, Record]:
        twin, attempts = self._play_twin(job, self._subject.agent_policy(job.task, "twin"))
        native = self._subject.play_native(job.task, twin.actions)
        return native, self._compare_runs(native, twin, attempts)

    def _play_twin(self, job: Job, policy: Policy) -> tuple[Episode, Recording]:
        subject, attempts = self._subject, Recording(self.predict)
        # A twin made of code has an admissible list of its own to offer the agent.
        lists = subject.settings.simulate_admissible or isinstance(
            subject.predictor, ReplayPredictor
        )
        env = TwinEnv(subject.new_native(), attempts, subject.informed, lists)
        return rollout(env, policy, job.task, subject.seed(*job[1:])), attempts

    def _compare_runs(self, native: Episode, twin: Episode, attempts: Recording) -> Record:
        baseline = TEACHER_FORCED not in self._subject.protocols
        scorer = self._scorer(native.start, own_history=True, baseline=baseline)
        beside = [*native.steps, *[None] * (len(twin.steps) + 1)]
        for step, prediction in zip(beside, attempts.predictions, strict=False):
            scorer.add(step, prediction)
        if attempts.failed:
            scorer.rows.append(scorer.fail(beside[len(twin.steps)], *attempts.failed))
        return {"steps": scorer.rows, "failure": twin.failure or native.failure} | outcomes(
            native, twin
        )

    def _probe(self, job: Job) -> tuple[Episode, Record]:
        """Branch along one episode: a near miss, a glance after it, and its neighbour."""
        subject = self._subject
        native = subject.play_native(job.task, job.source)
        rows: list[Row] = []
        for depth, probe in self._choose_probes(job, native):
            prefix = native.actions[:depth]
            glance = (
                [subject.benchmark.parts.actions.glance(probe.action)]
                if subject.benchmark.parts.actions.glance
                else []
            )
            branch = subject.play_native(job.task, [*prefix, probe.action, *glance])
            tried = [("near miss", branch, depth)]
            if len(branch.steps) > depth + 1:
                tried.append(("glance", branch, depth + 1))
            if probe.neighbour:
                tried.append(
                    ("neighbour", subject.play_native(job.task, [*prefix, probe.neighbour]), depth)
                )
            for role, episode, index in tried:
                refused = bool(episode.steps[index].reason)
                if role == "near miss" and not refused:
                    break
                # A glance exposes only silent changes; an open acceptance is a fault already.
                if (role == "glance" and rows[-1]["label"] not in AGREEMENTS) or (
                    role == "neighbour" and refused
                ):
                    continue
                if row := self._branch(job, episode, index):
                    rows.append(
                        row
                        | {"family": probe.family, "role": role, "after": episode.actions[:index]}
                    )
                elif role == "near miss":
                    break
        return native, {"steps": rows, "failure": native.failure}

    def _choose_probes(self, job: Job, native: Episode) -> list[tuple[int, Probe]]:
        """Families are drawn evenly, so that one that applies at a single state is still tried."""
        rng, env = stream(self._subject.seed(*job[1:])), self._subject.new_native()
        admissible = env.reset(options={"task": job.task})[1]["admissible"]
        by_family: dict[str, list[tuple[int, Probe]]] = {}
        for depth, action in enumerate(native.actions):
            for probe in probes_at(env, admissible, rng):
                by_family.setdefault(probe.family, []).append((depth, probe))
            admissible = env.step(action)[4]["admissible"]
        count = min(self._subject.settings.probes, len(by_family))
        return [rng.choice(by_family[family]) for family in rng.sample(sorted(by_family), count)]

    def _branch(self, job: Job, episode: Episode, index: int) -> Row | None:
        """The twin's answer at one step of `episode`, given native's history up to it."""
        start, step = episode.start, episode.steps[index]
        history = [each.as_shown() for each in episode.steps[:index]]
        scorer = self._scorer(start, own_history=False, baseline=False)
        forced = TEACHER_FORCED in self._subject.protocols
        try:
            for number, earlier in enumerate(episode.steps[:index]):
                # A twin that cannot be forced must have come this far faultlessly by itself.
                if not forced and scorer.peek(
                    earlier, self.predict(start, history[:number], earlier.action)
                )["label"] not in (*AGREEMENTS, "unparsed"):
                    return None
                scorer.advance(earlier, earlier)
            seed = self._subject.seed(*job[1:], episode.actions[: index + 1])
            row = scorer.peek(step, self.predict(start, history, step.action, seed))
        except ModelFailure as failure:
            row = scorer.fail(step, step.action, failure)
        return row | {"step": index + 1}


def outcomes(native: Episode, twin: Episode) -> Record:
    """A twin that declares a win before native has one disagrees, even if native wins later."""
    fields = outcome_fields(*(None if side.failure else side.success for side in (native, twin)))
    too_soon = twin.success and native.success and len(twin.steps) < len(native.steps)
    return fields | {"outcome_differs": True} if too_soon else fields


def outcome_fields(native: bool | None, twin: bool | None) -> Record:
    differs = None if native is None or twin is None else native != twin
    return {"native_success": native, "twin_success": twin, "outcome_differs": differs}

"""Runs a live check's phases in order, and stops each as soon as its gates are decided."""

import threading
from collections.abc import Callable, Sequence

from ..core.executor import Cancelled, OrderedExecutor
from ..core.progress import Progress
from ..driver.executors import Do
from ..simulators.llm import LLMPredictor
from .config import CLOSED_LOOP, FREE_RUNNING, JUDGED, PROBE, TEACHER_FORCED
from .exploits.search import ExploitSearch
from .protocols import Job, Protocols, Record
from .records import EpisodeStore, Scope
from .subject import AGENT, Subject
from .tally import Tally
from .verdict import Rule

PROBED_TASKS = JUDGED_TASKS = 40
MODEL_EXPLOIT_BUDGET, FREE_EXPLOIT_BUDGET = 1000, 2000

_STEP_GATES = ("step_faults", "invalid_accepted")
_CONVICTED = "the twin was already convicted"


def declare_gates(subject: Subject) -> tuple[list[str], dict[str, str]]:
    """The gates that this check can measure, and why it cannot measure the others."""
    gates, left_out = ["step_faults"], {}
    stumbling = subject.near_misses and {"noisy", "random"} & set(subject.sources)
    if not subject.reader.facts:
        left_out["invalid_accepted"] = "with no fact parser, a refusal cannot be recognised"
    elif stumbling or not set(subject.sources) <= {"expert", "searching", "noisy", "random"}:
        gates.append("invalid_accepted")
    else:
        left_out["invalid_accepted"] = "no invalid action is tried"
    outcome = "outcome_disagreement" if subject.knows_all else "impossible_episodes"
    if subject.protocols == (TEACHER_FORCED,):
        left_out[outcome] = "the twin never runs on its own history"
    elif subject.knows_all or subject.reader.ledger:
        gates.append(outcome)
    else:
        left_out[outcome] = "there is no test of what is possible"
    return gates, left_out


def untried_gates(subject: Subject) -> set[str]:
    """Return the gates that other `--actions` or `--protocols` would have measured."""
    left_out = declare_gates(subject)[1]
    can_apply = {
        "invalid_accepted": bool(subject.reader.facts) and subject.near_misses,
        "outcome_disagreement": True,
        "impossible_episodes": bool(subject.reader.ledger),
    }
    return {gate for gate in left_out if can_apply[gate]}


def exploit_budget(subject: Subject) -> int:
    given = subject.settings.exploit_budget
    paid = isinstance(subject.predictor, LLMPredictor)
    return given if given is not None else MODEL_EXPLOIT_BUDGET if paid else FREE_EXPLOIT_BUDGET


def jobs_for(subject: Subject, protocols: Sequence[str], tasks: int) -> list[Job]:
    sources = {CLOSED_LOOP: [AGENT], PROBE: subject.sources[:1]}
    return [
        Job(order, task, source, protocol)
        for order, task in enumerate(subject.tasks[:tasks])
        for protocol in protocols
        for source in sources.get(protocol, subject.sources)
    ]


def judged_jobs(subject: Subject) -> list[Job]:
    """A fixed sample, whatever the verdict. A judge's mistakes show in episodes that fail."""
    fallible = [source for source in subject.sources if source not in ("expert", "searching")]
    sources = [AGENT] if subject.player else fallible or subject.sources
    tasks = (
        subject.tasks[: subject.settings.tasks or JUDGED_TASKS] if subject.env_pair.judges else ()
    )
    return [Job(n, task, source, JUDGED) for n, task in enumerate(tasks) for source in sources]


class Audit:
    """Fills in `scope` as it goes, so that a run which is stopped can still be reported."""

    def __init__(
        self,
        subject: Subject,
        rule: Rule,
        store: EpisodeStore,
        scope: Scope,
        cancel: threading.Event,
        progress: Progress,
        play: Do,
    ) -> None:
        self._play = play
        self._subject = subject
        self._rule = rule
        self._store = store
        self._scope = scope
        self._cancel = cancel
        self._progress = progress
        self._protocols = Protocols(subject, self._on_step)
        self._tally = Tally(subject.protocols[0], not subject.knows_all, breakdowns=False)
        self._phantoms: list[tuple[str, list[str]]] = []

    def run(self) -> None:
        subject, scope = self._subject, self._scope
        own_history = [name for name in subject.protocols if name != TEACHER_FORCED]
        forced = 0
        if TEACHER_FORCED in subject.protocols:
            forced = self._phase(
                [TEACHER_FORCED], len(subject.tasks), lambda _: self._settled(_STEP_GATES)
            )
        if self._convicted():
            scope.skipped |= dict.fromkeys(own_history, _CONVICTED)
        elif own_history:
            gates = [gate for gate in self._rule.gates if not forced or gate not in _STEP_GATES]
            self._phase(
                own_history,
                len(subject.tasks),
                lambda done: self._convicted() or (done >= forced and self._settled(gates)),
            )
        scope.decided = True
        self._judge()

        # Calls are the cost, so a conviction ends the run unless more was asked for or is free.
        settings = subject.settings
        spare = self._convicted() and isinstance(subject.predictor, LLMPredictor)
        if spare and "probes" not in settings.model_fields_set:
            scope.skipped[PROBE] = _CONVICTED
        elif settings.probes and subject.near_misses:
            self._phase([PROBE], min(max(scope.counted.values()), PROBED_TASKS), lambda _: False)
        if spare and settings.exploit_budget is None and "no-exploits" not in settings.require:
            scope.skipped["exploits"] = _CONVICTED
        elif not subject.knows_all and not subject.reader.ledger:
            scope.skipped["exploits"] = (
                "a blind twin's false win cannot be told from ignorance here"
            )
        elif budget := exploit_budget(subject):
            search = ExploitSearch(
                subject,
                self._protocols.predict,
                budget,
                self._cancel,
                self._progress,
                scope.exploits,
            )
            scope.exploit_search = search.run(self._phantoms)
        else:
            scope.skipped["exploits"] = "the exploit budget is zero"

    def _judge(self) -> None:
        subject, jobs = self._subject, judged_jobs(self._subject)
        if not jobs:
            return
        self._progress.begin(JUDGED, jobs[-1].order + 1)
        concurrency = subject.settings.concurrency
        with OrderedExecutor(self._episode, jobs, concurrency, cancel=self._cancel) as results:
            for record in results:
                if record["source"] == jobs[-1].source:
                    self._scope.counted[JUDGED] = record["order"] + 1
                    self._progress.reach(record["order"] + 1)

    def _on_step(self) -> None:
        if self._cancel.is_set():
            raise Cancelled
        self._progress.step()

    def _convicted(self) -> bool:
        return self._rule.anytime and "failed" in self._rule.statuses(self._tally.rates).values()

    def _settled(self, gates: Sequence[str]) -> bool:
        if not self._rule.anytime:
            return False
        statuses = self._rule.statuses(self._tally.rates)
        return "failed" in statuses.values() or all(statuses.get(gate) != "open" for gate in gates)

    def _phase(self, protocols: Sequence[str], tasks: int, is_over: Callable[[int], bool]) -> int:
        """Run whole tasks in their seeded order until `is_over`. Returns how many count."""
        jobs = jobs_for(self._subject, protocols, tasks)
        per_task, concurrency = len(jobs) // tasks, self._subject.settings.concurrency

        def ahead(read: int) -> int:
            """A conviction can come after three tasks, so speculation starts there and doubles."""
            return (
                max(3 * per_task, min(read, 4 * concurrency))
                if self._rule.anytime
                else 64 * concurrency
            )

        self._progress.begin(" and ".join(protocols), tasks)
        self._scope.counted |= dict.fromkeys(protocols, 0)
        done = 0
        with OrderedExecutor(self._episode, jobs, concurrency, ahead, self._cancel) as results:
            for position, record in enumerate(results, 1):
                self._tally.add(record)
                if (
                    record["protocol"] in (FREE_RUNNING, CLOSED_LOOP)
                    and record["outcome_differs"]
                    and record["twin_success"]
                ):
                    self._phantoms.append(
                        (record["task"], [row["action"] for row in record["steps"]])
                    )
                if position % per_task == 0:
                    done += 1
                    self._scope.counted |= dict.fromkeys(protocols, done)
                    self._progress.reach(done)
                    if is_over(done):
                        break
        return done

    def _episode(self, job: Job) -> Record:
        record = self._store.finished(job.protocol, job.order, job.source)
        if record is None:
            record = self._play(job, self._on_step)
            self._store.add(record)
        return record

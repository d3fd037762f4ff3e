"""Runs a check: episodes from a source, through a simulator, into records, gates and a report."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ..core.executor import Cancelled
from ..core.progress import Progress
from ..core.runs import default_folder, inner_folder, slug
from ..driver.executors import Do, Work, executing
from ..driver.runs import OpenRun, open_run
from ..models.budget import Budget
from ..simulators.saved import save_twin
from .build import open_setup
from .config import JUDGED, PROBE, TEACHER_FORCED, CheckConfig
from .exploits.candidates import Candidate
from .exploits.cases import portable_settings
from .exploits.search import ExploitSearch
from .gates import GateCounts, Rule
from .protocols import PROBED_TASKS, jobs_for, play_job
from .records import EpisodeRecord, EpisodeStore, Job, Look, Scope
from .reporting.result import CheckResult, Reported, write_comparison, write_reports
from .requirements import unmet_conditions
from .setup import CheckSetup

_CONVICTED = "the twin was already convicted"


class CheckRunner:
    """Checks one twin, or compares several on the same episodes."""

    def __init__(self, setups: Sequence[CheckSetup]) -> None:
        self._setups = setups
        self._config = setups[0].config
        self._resumed = False

    def run(self) -> CheckResult:
        """Check each twin, in the folder and under the budgets that the settings give."""
        config, setups = self._config, self._setups
        folder = (config.out or self._default_folder()).expanduser()
        budget = Budget(config.call_budget, config.token_budget)
        if len(setups) == 1:
            report = self.check_one(setups[0], folder, budget).report
        else:
            report = self._compare(folder, budget)
        unmet = unmet_conditions(config.require, report, setups)
        result = CheckResult.of(folder, report)
        return dataclasses.replace(
            result, unmet=tuple(unmet), why_unmet=unmet, resumed=self._resumed
        )

    def check_one(
        self, setup: CheckSetup, folder: Path, budget: Budget, is_part: bool = False
    ) -> Reported:
        """Check one twin. Its run `is_part` of a larger one if that shares `budget`."""
        with open_run(folder, "check", setup.description, setup.limits, is_part) as run:
            self._resumed |= run.resumed
            run.log_calls(setup.callers, budget)
            store, scope = EpisodeStore(run.journal("episodes")), Scope(notes=list(setup.notes))
            with run.attempt(), Progress(setup.config.progress) as progress:
                _admit_extractor(setup, scope)
                rebuild = functools.partial(_rebuild, setup.look, bool(setup.chain.model))
                with executing(setup.config.executor, setup.config, _work(setup), rebuild) as play:
                    _Phases(setup, run, store, scope, progress, play).run()
            if branching := setup.source.branching:
                save_twin(folder, branching.native, setup.simulator, setup.informed)
            twin = portable_settings(setup) if scope.exploits else {}
            run.finish(dataclasses.asdict(scope) | {"twin_settings": twin})
            return write_reports(folder, setup.description, store, setup.gates)

    def _compare(self, folder: Path, budget: Budget) -> dict[str, Any]:
        named = {
            f"{number}-{slug(setup.simulator.name)}": setup
            for number, setup in enumerate(self._setups, 1)
        }
        origins = {
            kind: {
                f"{key} in {name}": value
                for name, setup in named.items()
                for key, value in setup.limits[kind].items()
            }
            for kind in ("addresses", "servers", "code")
        }
        config, runs = {"runs": list(named)}, {}
        with open_run(folder, "check", config, origins):
            for name, setup in named.items():
                runs[name] = self.check_one(setup, inner_folder(folder, name), budget, is_part=True)
                if runs[name].report["stopped"]:
                    break
            return write_comparison(folder, config, runs)

    def _default_folder(self) -> Path:
        identity = [
            (setup.description, [caller.address for caller in setup.callers])
            for setup in self._setups
        ]
        return default_folder("check", self._setups[0].description["env"] or "log", identity)


def _admit_extractor(setup: CheckSetup, scope: Scope) -> None:
    scope.level = setup.chain.level
    if not setup.extractor:
        return
    if failure := setup.extractor.trial_failure():
        scope.notes.append(f"The extractor failed its trials and was not used: {failure}.")
    else:
        setup.use_extractor()
        scope.level = setup.chain.level


def _work(setup: CheckSetup) -> Work:
    return Work(functools.partial(play_job, setup), setup.description, setup.callers)


def _rebuild(
    look: Look, extracts: bool, config: CheckConfig, resources: contextlib.ExitStack
) -> Work:
    """Set the same check up on a cluster's worker."""
    setup = open_setup(config, resources, look)
    if extracts:
        setup.use_extractor()
    return _work(setup)


class _Phases:
    """One twin's phases, in order. Each stops as soon as its gates are decided.

    They fill in `scope` as they go, so that a run which is stopped can still be reported.
    """

    def __init__(
        self,
        setup: CheckSetup,
        run: OpenRun,
        store: EpisodeStore,
        scope: Scope,
        progress: Progress,
        play: Do,
    ) -> None:
        self._setup, self._run, self._store = setup, run, store
        self._scope, self._progress, self._play = scope, progress, play
        self._rule = Rule.of(setup.description)
        self._gates = [gate for gate in setup.gates if gate.name in self._rule.gates]
        self._counts = GateCounts(self._gates, setup.protocols[0])
        self._false_wins: list[Candidate] = []

    def run(self) -> None:
        self._decide()
        self._scope.decided = True
        if self._setup.judged:
            self._phase(self._setup.judged.jobs(), [JUDGED])
        if self._setup.source.branching:
            self._probe()
            self._search_for_exploits()
        else:
            what = "a log" if self._setup.config.log else "this source of episodes"
            self._scope.skipped["exploits"] = f"{what} cannot be asked new questions"

    def _decide(self) -> None:
        setup, gates, forced_tasks = self._setup, self._rule.gates, 0
        if TEACHER_FORCED in setup.protocols:
            step_gates = [gate.name for gate in self._gates if gate.counts_steps]
            jobs = jobs_for(setup, [TEACHER_FORCED])
            forced_tasks = self._phase(jobs, [TEACHER_FORCED], lambda _: self._settled(step_gates))
            gates = [name for name in gates if name not in step_gates]
        others = [name for name in setup.protocols if name != TEACHER_FORCED]
        if self._convicted():
            self._scope.skipped |= dict.fromkeys(others, _CONVICTED)
        elif others:
            self._phase(
                jobs_for(setup, others),
                others,
                lambda done: self._convicted() or (done >= forced_tasks and self._settled(gates)),
            )

    def _probe(self) -> None:
        setup = self._setup
        if self._spares_calls() and "probes" not in setup.config.model_fields_set:
            self._scope.skipped[PROBE] = _CONVICTED
        elif setup.config.probes and setup.branching.takes_near_misses:
            tasks = min(max(self._scope.counted.values()), PROBED_TASKS)
            self._phase(jobs_for(setup, [PROBE], tasks), [PROBE])

    def _search_for_exploits(self) -> None:
        setup, config, scope = self._setup, self._setup.config, self._scope
        is_wanted = config.exploit_budget is not None or "no-exploits" in config.require
        if self._spares_calls() and not is_wanted:
            scope.skipped["exploits"] = _CONVICTED
        elif not setup.can_find_exploits:
            scope.skipped["exploits"] = (
                "a blind twin's false win cannot be told from ignorance here"
            )
        elif not setup.exploit_budget:
            scope.skipped["exploits"] = "the exploit budget is zero"
        else:
            search = ExploitSearch(
                setup, self._on_step, self._run.cancel, self._progress, scope.exploits
            )
            scope.exploit_search = search.run(self._false_wins)

    def _spares_calls(self) -> bool:
        """Calls are the cost, so a conviction ends the run, unless more was asked for."""
        return self._convicted() and self._setup.simulator.traits.costs_calls

    def _convicted(self) -> bool:
        return self._rule.anytime and "failed" in self._rule.statuses(self._counts.rates).values()

    def _settled(self, gates: Sequence[str]) -> bool:
        statuses = self._rule.statuses(self._counts.rates)
        return "failed" in statuses.values() or all(statuses[gate] != "open" for gate in gates)

    def _phase(
        self,
        jobs: Sequence[Job],
        protocols: Sequence[str],
        is_over: Callable[[int], bool] | None = None,
    ) -> int:
        """Run whole tasks in order, until `is_over` for so many. Return how many count."""
        tasks, done = jobs[-1].order + 1, 0
        per_task, may_stop = len(jobs) // tasks, self._rule.anytime
        self._progress.begin(" and ".join(protocols), tasks)
        self._scope.counted |= dict.fromkeys(protocols, 0)
        with self._results(jobs, per_task) as results:
            for position, record in enumerate(results, 1):
                if is_over:
                    self._take_in(record)
                if position % per_task:
                    continue
                done += 1
                self._scope.counted |= dict.fromkeys(protocols, done)
                if done % (1 + tasks // 1000) == 0 or done == tasks:
                    self._progress.reach(done)
                if may_stop and is_over and is_over(done):
                    break
        return done

    def _results(self, jobs: Sequence[Job], per_task: int) -> Any:
        concurrency = self._setup.config.concurrency
        if not self._setup.source.branching and not self._setup.callers:
            # With nothing to wait for, threads would only slow it down.
            return contextlib.nullcontext(map(self._episode, jobs))

        def ahead(read: int) -> int:
            """A conviction can come after three tasks, so speculation starts there and doubles."""
            if self._rule.anytime and jobs[0].protocol != JUDGED:
                return max(3 * per_task, min(read, 4 * concurrency))
            return 64 * concurrency

        return self._run.map(self._episode, jobs, concurrency, ahead)

    def _take_in(self, record: EpisodeRecord) -> None:
        if self._rule.anytime:
            self._counts.add(record)
        is_false_win = record.get("outcome_differs") and record.get("twin_success")
        if is_false_win and self._setup.source.branching:
            actions = tuple(row["action"] for row in record["steps"])
            self._false_wins.append(Candidate(record["task"], actions))

    def _episode(self, job: Job) -> EpisodeRecord:
        record = self._store.finished(job)
        if record is None:
            record = self._play(job, self._on_step)
            self._store.add(record)
        return record

    def _on_step(self) -> None:
        if self._run.cancel.is_set():
            raise Cancelled
        self._progress.step()

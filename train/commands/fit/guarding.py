"""`fit --kind guard`: learns a guard for a twin, seeks ways around it, and checks the result."""

import contextlib
import dataclasses
import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from ....agents.env_pair import seeded_tasks
from ....core.errors import InputError, Stopped
from ....core.executor import OrderedExecutor
from ....core.files import write_json
from ....core.progress import Progress
from ....driver.runs import OpenRun, open_call_log
from ....fidelity.build import open_setup
from ....fidelity.config import CheckConfig
from ....fidelity.exploits.candidates import SEED_TASKS, seeds
from ....fidelity.exploits.leads import Candidate, Leads
from ....fidelity.exploits.search import ExploitSearch
from ....fidelity.records import Look
from ....fidelity.runner import CheckRunner
from ....fidelity.setup import CheckSetup
from ....models.budget import Budget
from ....models.call_log import CallLog
from ....simulators.factory import TWIN_SETTINGS
from ....simulators.fitted.folder import TWIN
from ....simulators.guard.folder import guard_at, names_its_twin, write_guard
from ....simulators.guard.layer import Guarded
from ....simulators.guard.rules import Guard
from ....simulators.twin_env import TwinEnv
from ...data.checkpoints import whole_folder
from ...guarding.evidence import Evidence
from ...guarding.replaying import Replay, replay, require_replayable
from ...reporting.guards import rule_records
from . import writing
from .settings import GUARD, FitConfig
from .subject import divide, open_natives
from .summary import LEARNT, finished_check, round_folder

_SHARED = ("env", "data", "rules", "env_options", "fresh", "threshold", "seed", "concurrency")
_DECIDING = ("seed", "transitions", "rounds", "exploit_budget", "threshold")


class GuardFit:
    """One attempt at fitting a guard. Making one checks the settings, and writes nothing."""

    def __init__(self, settings: FitConfig, resources: contextlib.ExitStack) -> None:
        self._settings = settings
        if guard_at(settings.prompt) or guard_at(settings.simulator):
            raise InputError("That twin is guarded already. Fit a guard to the twin inside it.")
        (self._native,) = open_natives(settings, resources)
        require_replayable(self._native)
        # The guard is checked once, however many rounds it takes.
        once = settings.model_copy(update={"rounds": 0})
        self._tasks = divide(self._native.benchmark, once, None)
        self._budget = Budget(settings.call_budget, settings.token_budget)
        self._order = seeded_tasks(self._tasks.train, settings.seed, None)
        self._setup = open_setup(self._check_settings(), resources, Look(self._order))
        self.callers = self._setup.callers
        self._evidence, self._guard = Evidence(self._native), Guard()
        self._tried: set[Candidate] = set()

    def describe(self) -> dict[str, Any]:
        settings, benchmark = self._settings, self._native.benchmark
        return {
            "env": benchmark.name,
            "env_options": settings.stored_options,
            "data": benchmark.provenance(self._native.split)._asdict(),
            "tasks": {"hash": self._tasks.hash, "borrowed": self._tasks.borrowed},
            "checks": list(map(len, self._tasks.checks)),
            "kind": GUARD,
            "twin": self._setup.description,
            "names_its_twin": names_its_twin(settings.simulator),
            "settings": {name: getattr(settings, name) for name in _DECIDING},
        }

    def run(self, run: OpenRun) -> None:
        folder = round_folder(run.folder, 0)
        if not (folder / TWIN).is_dir():
            folder.mkdir(parents=True, exist_ok=True)
            with (
                open_call_log(folder / "hunt", self.callers, self._budget) as log,
                Progress(self._settings.progress) as progress,
            ):
                searches = self._learn(log, progress)
            self._write(folder, searches)
        writing.publish(folder / TWIN, run.folder / TWIN, 0)
        if self._tasks.checks and not finished_check(folder):
            self._check(folder)

    def _learn(self, log: CallLog, progress: Progress) -> list[int]:
        """Learn the guard. Return how many exploits each search of the guarded twin found."""
        settings, setup, searches = self._settings, self._setup, []
        half = settings.wanted_transitions // 2
        self._replay(self._scripted(), half, log, progress)
        self._replay(seeds(setup, Leads()), half, log, progress)
        self._guard = self._evidence.learn()
        can_search = settings.exploit_budget != 0 and setup.can_find_exploits
        for number in range(1, 1 + settings.guard_rounds * can_search):
            first = number * SEED_TASKS % len(setup.source.tasks)
            quarry, found = self._guarded_on(first), []
            ExploitSearch(quarry, progress.step, log.cancel, progress, found).run(Leads())
            searches.append(len(found))
            if not found:
                break
            # One exploit is too little to learn a rule from, so others like it are tried.
            verbs = {each["verb"] for each in found}
            exploits = [Candidate(each["task"], tuple(each["actions"])) for each in found]
            alike = (c for c in seeds(quarry, Leads()) if verbs & set(map(setup.chain.verb, c[1])))
            self._replay(itertools.chain(exploits, alike), half, log, progress)
            self._guard = self._evidence.learn()
        return searches

    def _guarded_on(self, first: int) -> CheckSetup:
        """Return the setup with the guard as it is now, and with other tasks at its head."""
        setup = self._setup
        guarded = Guarded(setup.simulator, self._guard, self._native.max_steps)
        return dataclasses.replace(setup, simulator=guarded, source=_Rotated(setup.source, first))  # type: ignore[arg-type]

    def _scripted(self) -> Iterator[Candidate]:
        source = self._setup.source
        for order, task in enumerate(source.tasks):
            for policy in source.policies:
                yield Candidate(task, source.episode(order, policy).native.actions)

    def _replay(
        self, candidates: Iterable[Candidate], steps: int, log: CallLog, progress: Progress
    ) -> None:
        """Replay new candidates until they have so many steps."""
        setup, chosen, left = self._setup, [], steps
        for candidate in candidates:
            if left <= 0:
                break
            if candidate.actions and candidate not in self._tried:
                self._tried.add(candidate)
                chosen.append(candidate)
                left -= len(candidate.actions)
        lists = self._settings.simulate_admissible
        twin = TwinEnv(setup.branching.native, setup.simulator, setup.informed, lists)

        def play(each: Candidate) -> Replay:
            return replay(twin, each.task, each.actions, setup.seed(GUARD, each.task))

        progress.begin("replaying", len(chosen), "episodes")
        replays = []
        with OrderedExecutor(play, chosen, setup.config.concurrency, cancel=log.cancel) as results:
            for each in results:
                replays.append(each)
                progress.reach(len(replays))
        self._evidence.add(replays)

    def _write(self, folder: Path, searches: list[int]) -> None:
        settings, guard = self._settings, self._guard
        learnt = {"rules": rule_records(guard), "exploits_by_search": searches}
        write_json(folder / LEARNT, learnt | self._evidence.tally(guard))
        tasks = (each["task"] for each in self._evidence.replays)
        name, options = self._native.benchmark.name, settings.twin_settings
        with whole_folder(folder / TWIN, 0) as partial:
            write_guard(partial, name, guard, settings.simulator, options, tasks)

    def _check_settings(self, **changes: Any) -> CheckConfig:
        settings = self._settings
        names = settings.model_fields_set & {*_SHARED, *TWIN_SETTINGS, "simulator", "progress"}
        given = {name: getattr(settings, name) for name in names}
        budget = 1000 if settings.exploit_budget is None else settings.exploit_budget
        given |= {"exploit_budget": budget, "probes": 4, "max_tasks": len(self._order)}
        return CheckConfig.read(given | changes)

    def _check(self, folder: Path) -> None:
        (tasks,) = self._tasks.checks
        settings = self._check_settings(prompt=str((folder / TWIN).resolve()), tasks=len(tasks))
        with contextlib.ExitStack() as resources:
            setup = open_setup(settings, resources, Look(tasks))
            runner = CheckRunner([setup])
            report, _ = runner.check_one(setup, folder / "check", self._budget, is_part=True)
        if report["stopped"]:
            raise Stopped(report["stopped"])


class _Rotated:
    """A source whose tasks begin at `first`. The exploit search takes its seeds from the head."""

    def __init__(self, source: Any, first: int) -> None:
        self._source, self._first = source, first
        self.tasks = (*source.tasks[first:], *source.tasks[:first])

    def episode(self, order: int, policy: str) -> Any:
        return self._source.episode((order + self._first) % len(self.tasks), policy)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._source, name)

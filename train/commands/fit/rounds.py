"""Collects, fits, checks and repairs. Each finished part is on the disk, and is not done again."""

import contextlib
import functools
import gc
import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from ....agents.env_pair import seeded_tasks
from ....core.errors import InputError, Stopped
from ....core.executor import OrderedExecutor
from ....core.files import write_atomically
from ....core.hashing import stream
from ....core.journal import Journal, dump_line
from ....core.progress import Progress
from ....core.records import JsonObject
from ....core.runs import read_manifest
from ....driver.executors import Work, executing, ray_address
from ....driver.runs import OpenRun
from ....envs.native import NativeEnv
from ....fidelity.build import open_setup
from ....fidelity.config import PROBE, CheckConfig
from ....fidelity.records import Look
from ....fidelity.runner import CheckRunner
from ....models.budget import Budget
from ....simulators.fitted.folder import TWIN
from ...data.checkpoints import Checkpoints, remove, whole_folder
from ...policy.source import TINY, find_source
from . import repairing, traces, writing
from .collecting import Collector, LoggedTraces
from .settings import BANK, EXPORT, FitConfig
from .subject import FitSubject, open_natives
from .summary import finished_check, is_good, round_folder
from .traces import Trace, Transition, balanced, outcome

_CHECKED_WITH = ("env", "data", "rules", "threshold", "concurrency", "cache", "progress")


class Rounds:
    """One attempt at a fit: its data, its first twin and its rounds of repair."""

    def __init__(self, subject: FitSubject, run: OpenRun) -> None:
        self._subject = subject
        self._settings = settings = subject.settings
        self._run = run
        self._budget = Budget(settings.call_budget, settings.token_budget)
        self._ordinary: list[Trace] = []
        self._repairs: list[Trace] = []
        self._seen: set[str] = set()

    def run(self) -> None:
        settings = self._settings
        self._collect()
        self._export()
        if settings.kind == EXPORT:
            with whole_folder(self._run.folder / TWIN, 0) as partial:
                self._write_format(partial)
            return
        for number in range(settings.rounds + 1):
            folder = round_folder(self._run.folder, number)
            self._fit(number, folder)
            writing.publish(folder / TWIN, self._run.folder / TWIN, number)
            if not self._subject.tasks.checks:
                return
            report = finished_check(folder) or self._check(number, folder)
            if is_good(report) or number == settings.rounds:
                return
            self._repair(number, folder, report)
            self._export()

    def _export(self) -> None:
        if path := self._settings.export:
            chosen = itertools.chain(*self._balanced, *self._repair_transitions)
            writing.write_chat(path.expanduser(), chosen, self._subject.prompter)

    def _collect(self) -> None:
        subject, journal = self._subject, self._run.journal("traces")
        self._ordinary = kept = list(traces.load(journal))
        count, wanted = sum(map(len, kept)), self._settings.wanted_transitions
        with (
            Progress(self._settings.progress) as progress,
            self._more_traces(len(kept), is_enough=count >= wanted) as more,
        ):
            progress.begin("collecting", wanted, "transitions")
            for trace in more:
                if count >= wanted and not subject.log:
                    break
                journal.append(traces.dump(trace, kept[-1].start.rules if kept else None))
                kept.append(trace)
                progress.reach(min(count := count + len(trace), wanted))
        if not list(self._run.journal("data")):
            collected = _outcomes(trace.transitions() for trace in kept)
            counts = {"collected": collected, "balanced": _outcomes(self._balanced)}
            self._run.journal("data").append({"tasks": len({t.start.task for t in kept})} | counts)

    def _more_traces(self, done: int, is_enough: bool) -> AbstractContextManager[Iterable[Trace]]:
        subject, collector = self._subject, self._subject.collector
        if log := subject.log:
            if collector and isinstance(log, LoggedTraces):
                every = log.replayed(collector, subject.natives[0])
            else:
                every = log.as_recorded()
            return contextlib.nullcontext(itertools.islice(every, done, None))
        return contextlib.nullcontext(()) if is_enough else ordinary_traces(subject, done)

    @functools.cached_property
    def _balanced(self) -> list[list[Transition]]:
        settings = self._settings
        rng = stream("balance", settings.seed)
        return balanced(self._ordinary, self._subject.verb, settings.balance, rng)

    @property
    def _repair_transitions(self) -> list[list[Transition]]:
        return [trace.transitions() for trace in self._repairs]

    def _write_format(self, folder: Path) -> None:
        note = self._subject.note([*self._ordinary, *self._repairs], self._seen)
        writing.write_format(folder, note, self._subject.prompter)

    def _fit(self, number: int, folder: Path) -> None:
        subject, settings, repairs = self._subject, self._settings, self._repair_transitions
        if (folder / TWIN).is_dir():
            return
        if settings.kind == BANK:
            with whole_folder(folder / TWIN, number) as partial:
                chosen = itertools.chain(*self._balanced, *repairs)
                writing.write_bank(partial, chosen, subject.prompter, subject.short_view)
                self._write_format(partial)
            return
        from .tuning import Tuning, build_untrained

        folder.mkdir(parents=True, exist_ok=True)
        if number:
            source = find_source(round_folder(self._run.folder, number - 1) / TWIN)
        elif settings.kind == TINY:
            source = build_untrained(folder / "start", settings, subject.prompter, self._balanced)
        else:
            source = subject.source
        assert source
        with Progress(settings.progress) as progress:
            tuning = Tuning(folder, settings, source, subject.prompter)
            tuning.train(number, self._balanced, repairs, progress)
        with whole_folder(folder / TWIN, number) as partial:
            tuning.save(partial)
            self._write_format(partial)
        Checkpoints(folder).prune(0, ())
        remove(folder / "start")
        with contextlib.suppress(OSError):  # it holds a file of the user's, or was never made
            (folder / "checkpoints").rmdir()
        del tuning
        gc.collect()  # the check loads its own copy of the model

    def _check_settings(self, folder: Path, tasks: int) -> CheckConfig:
        settings, twin = self._settings, str((folder / TWIN).resolve())
        given: dict[str, Any] = {name: getattr(settings, name) for name in _CHECKED_WITH}
        given["simulator"] = twin
        if settings.kind == BANK:
            given |= {"simulator": settings.model, "prompt": twin}
        if settings.env is None:  # the twin leaves out the transcripts that it was fitted on
            del given["data"]
            return CheckConfig.read(given | {"log": settings.log, "seed": settings.seed})
        given["env_options"] = self._subject.env_options[0]
        given["simulate_admissible"] = settings.simulate_admissible
        # Asked for by name, these run even after a conviction, when repair needs them most.
        budget = 1000 if settings.exploit_budget is None else settings.exploit_budget
        given |= {"tasks": tasks, "seed": settings.seed, "probes": 4, "exploit_budget": budget}
        return CheckConfig.read(given)

    def _check(self, number: int, folder: Path) -> dict[str, Any]:
        checks = self._subject.tasks.checks
        settings = self._check_settings(folder, len(checks[number]))
        with contextlib.ExitStack() as resources:
            setup = open_setup(settings, resources, Look(checks[number], len(checks)))
            runner = CheckRunner([setup])
            report, _ = runner.check_one(setup, folder / "check", self._budget, is_part=True)
        if report["stopped"]:
            raise Stopped(report["stopped"])
        return report

    def _repair(self, number: int, folder: Path, report: dict[str, Any]) -> None:
        subject, settings, path = self._subject, self._settings, folder / "repairs.jsonl"
        train, collector = subject.tasks.train, subject.collector
        assert collector
        hunted = seeded_tasks(train, settings.seed + number, None)[: settings.repair_tasks]
        if not path.exists():
            records, exploits = _in_job_order(folder / "check"), []
            if hunted:
                with contextlib.ExitStack() as resources, Progress(settings.progress) as progress:
                    config = self._check_settings(folder, len(hunted))
                    quarry = open_setup(config, resources, Look(hunted))
                    more, exploits = repairing.hunt(quarry, folder / "hunt", self._budget, progress)
                records += more
            exploits += report["exploits"]
            found = list(repairing.counterexamples(collector, records, exploits))
            if settings.repair_with == "ordinary":
                count = sum(map(len, found))
                found = list(repairing.as_many_ordinary(collector, train, number + 1, count))
            befores = [None, *(trace.start.rules for trace in found)]
            lines = map(dump_line, map(traces.dump, found, befores))
            write_atomically(path, (line.decode() for line in lines))
        self._repairs += traces.load(Journal(path))
        self._seen |= {*hunted, *subject.tasks.checks[number]}


def _in_job_order(check: Path) -> list[JsonObject]:
    """A check stores episodes as they finish, and that order would change what is learnt."""
    config = read_manifest(check)["config"]
    protocols = [*config["protocols"], PROBE]
    by_job = {}
    for each in Journal(check / "episodes.jsonl"):
        policy = config["actions"].index(each["source"])
        by_job[protocols.index(each["protocol"]), each["order"], policy] = each
    return [by_job[job] for job in sorted(by_job)]


def _outcomes(by_trace: Iterable[list[Transition]]) -> dict[str, int]:
    counts = Counter(outcome(each.step) for transitions in by_trace for each in transitions)
    if not counts:
        raise InputError("There are no transitions to fit on. Raise --transitions.")
    return dict(counts.most_common())


@contextlib.contextmanager
def ordinary_traces(subject: FitSubject, done: int) -> Iterator[Iterator[Trace]]:
    """Play the traces after the first `done`, and more than enough of them."""
    settings, tasks = subject.settings, subject.tasks.train
    assert subject.collector
    work = _work(subject.collector, subject.natives, tasks)
    numbers = range(done, done + settings.wanted_transitions)
    if ray_address(settings.executor) is None:  # threads would only fight over the interpreter
        yield (work.do(number, _unheeded) for number in numbers)
        return
    rebuild = functools.partial(_rebuild, subject.informed, tasks)
    at_once, ahead = settings.concurrency, 4 * settings.concurrency
    with (
        executing(settings.executor, settings, work, rebuild) as do,
        OrderedExecutor(lambda n: do(n, _unheeded), numbers, at_once, lambda _: ahead) as traces,
    ):
        yield iter(traces)


def _unheeded() -> None:
    """Progress is counted in transitions, not in steps."""


def _work(collector: Collector, natives: Sequence[NativeEnv], tasks: Sequence[str]) -> Work:
    data = [native.benchmark.provenance(native.split).hash for native in natives]
    return Work(lambda number, _: collector.ordinary(tasks, 0, number), {"data": data})


def _rebuild(
    informed: bool, tasks: Sequence[str], settings: FitConfig, resources: contextlib.ExitStack
) -> Work:
    natives = open_natives(settings, resources)
    collector = Collector(natives, informed, settings.simulate_admissible, settings.seed)
    return _work(collector, natives, tasks)

"""One twin's check: its stored configuration, and the run that carries it out."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable
from pathlib import Path
from typing import Any

from ..agents.recorded_run import limits
from ..core.errors import InputError, Stopped
from ..core.hashing import digest
from ..core.progress import Progress
from ..core.runs import Run
from ..core.secrets import without_secrets
from ..driver.executors import Work, executing
from ..envs.adapters.gym import GymAdapter
from ..envs.native import NativeEnv
from ..models.budget import Budget
from ..models.call_log import CallLog
from ..models.caller import Caller
from ..models.config import as_config
from ..simulators.llm import LLMPredictor
from .audit import Audit, declare_gates, untried_gates
from .config import CLOSED_LOOP, CheckConfig
from .cost import Cost, estimate_cost
from .exploits.cases import portable_settings
from .extractor import Extractor
from .log_audit import LogAudit
from .protocols import Job, Protocols, Record
from .records import EpisodeStore, Look, Scope
from .result import write_reports
from .subject import Subject
from .tally import Tally
from .verdict import Rule

_Report = tuple[dict[str, Any], Tally]
_LONE = Look()


class Plan:
    """One twin's check, validated and ready to run."""

    def __init__(
        self, settings: CheckConfig, resources: contextlib.ExitStack, look: Look = _LONE
    ) -> None:
        self.resumed = False
        self._settings, self._look = settings, look
        self._source = source = (
            LogAudit(settings) if settings.log else Subject(settings, look.tasks)
        )
        native = source.native if isinstance(source, LogAudit) else source.new_native()
        resources.callback(source.close)
        self._extractor = None
        self._recall = native and native.benchmark.parts.reader.blind_recall
        if settings.extractor is not None:
            if source.reader.facts:
                raise InputError("This environment has a fact parser, so it needs no --extractor.")
            cache = settings.twin_settings.open_cache()
            self._extractor = Extractor(Caller(as_config(settings.extractor), "extractor", cache))
        self.callers = [*source.callers, *([self._extractor.caller] if self._extractor else [])]
        own = _describe_log(source) if isinstance(source, LogAudit) else _describe_subject(source)
        self.config = (
            own
            | _describe_native(native, settings, isinstance(source, LogAudit) and source.has_pairs)
            | {
                "threshold": settings.threshold,
                "extractor": self._extractor and self._extractor.caller.describe(),
            }
        )
        if look.tasks:
            self.config |= {"looks": look.among, "tasks_hash": digest(look.tasks)}

    @property
    def tasks(self) -> tuple[str, ...]:
        """Those of a live check."""
        return self._source.tasks if isinstance(self._source, Subject) else ()

    def cost(self) -> Cost:
        if isinstance(self._source, LogAudit):
            return Cost(self._source.episodes, 0, 0, 0, early_stopping=False)
        return estimate_cost(self._source)

    @functools.cached_property
    def limits(self) -> dict[str, Any]:
        """What its run keeps beside the configuration."""
        addresses = {caller.role: caller.address for caller in self.callers}
        return limits(self._settings, self.callers) | {"addresses": addresses}

    @property
    def unmeasured_gates(self) -> set[str]:
        """The gates that apply to this twin, but that its log or settings leave out."""
        source = self._source
        return source.unmeasured_gates if isinstance(source, LogAudit) else untried_gates(source)

    def carry_out(self, folder: Path, budget: Budget, is_part: bool = False) -> _Report:
        settings, source = self._settings, self._source
        with Run(folder, "check", self.config, self.limits, is_part) as run:
            self.resumed = run.resumed
            log = CallLog(run.journal("calls"), run.journal("prompts"), budget)
            for caller in self.callers:
                caller.log = log
            store, scope = EpisodeStore(run.journal("episodes")), Scope(notes=list(source.notes))
            if self._recall and self.config["knowledge"] == "blind":
                scope.notes.append(
                    f"In a blind reference twin, the checker finds {self._recall:.0%} "
                    "of planted faults."
                )
            try:
                with Progress(settings.progress) as progress:
                    self._admit_extractor(scope)
                    if isinstance(source, LogAudit):
                        source.run(store, scope, progress)
                    else:
                        rule, extracts = Rule.of(self.config), bool(source.reader.extractor)
                        rebuild = functools.partial(_rebuild, self._look, extracts)
                        with executing(settings.executor, settings, self.work, rebuild) as play:
                            Audit(source, rule, store, scope, log.cancel, progress, play).run()
            except (Stopped, KeyboardInterrupt) as stop:
                scope.stopped = str(stop) or "It was interrupted."
            except InputError:
                if not run.resumed and not log.has_replies:
                    run.discard()  # so that the corrected command may use the same folder
                raise
            twin = (
                portable_settings(source) if isinstance(source, Subject) and scope.exploits else {}
            )
            run.journal("scope").append(dataclasses.asdict(scope) | {"twin_settings": twin})
            return write_reports(folder, self.config, store)

    @property
    def work(self) -> Work:
        def play(job: Job, on_step: Callable[[], None]) -> Record:
            assert isinstance(self._source, Subject)
            return Protocols(self._source, on_step).run(job)

        return Work(play, self.config, self.callers)

    def use_extractor(self) -> None:
        self._source.reader = dataclasses.replace(self._source.reader, extractor=self._extractor)

    def _admit_extractor(self, scope: Scope) -> None:
        source = self._source
        scope.level = source.reader.level
        if self._extractor and (failure := self._extractor.trial_failure()):
            scope.notes.append(f"The extractor failed its trials and was not used: {failure}.")
        elif self._extractor:
            self.use_extractor()
            scope.level = source.reader.level


def _rebuild(
    look: Look, extracts: bool, settings: CheckConfig, resources: contextlib.ExitStack
) -> Work:
    plan = Plan(settings, resources, look)
    if extracts:
        plan.use_extractor()
    return plan.work


def _describe_native(
    native: NativeEnv | None, settings: CheckConfig, has_pairs: bool
) -> dict[str, Any]:
    data = native and native.benchmark.provenance(native.split)
    return {
        "env": native and native.benchmark.name,
        "env_options": settings.stored_options,
        "env_hash": data and data.hash,
        # Logged pairs use the environment's parser, but not its tasks.
        "data": data._asdict() if data and not has_pairs else None,
    }


def _describe_log(audit: LogAudit) -> dict[str, Any]:
    gates, left_out = audit.declare_gates()
    return {
        "simulator": {"name": "log", "hash": audit.content},
        "knowledge": "blind" if audit.blind and not audit.partly_informed else "informed",
        "partly_informed": audit.partly_informed,
        "protocols": [audit.protocol],
        "gates": gates,
        "left_out": left_out,
        "early_stopping": False,
        "demo": False,
    }


def _describe_subject(subject: Subject) -> dict[str, Any]:
    settings, predictor = subject.settings, subject.predictor
    simulator = (
        predictor.describe() if isinstance(predictor, LLMPredictor) else {"name": predictor.name}
    )
    code = getattr(predictor, "benchmark", None)
    if settings.twin is not None and isinstance(code, GymAdapter):
        simulator |= {
            "hash": code.provenance(None).hash,
            "options": without_secrets(settings.twin_options),
        }
    gates, left_out = declare_gates(subject)
    if subject.player is None:
        left_out[CLOSED_LOOP] = "it needs an agent: add --agent react --model MODEL"
    return {
        "simulator": simulator,
        "knowledge": "informed" if subject.informed else "blind",
        "partly_informed": subject.informed and not subject.knows_all,
        "protocols": subject.protocols,
        "actions": subject.sources,
        "actions_hash": subject.logged_hash,
        "agent": subject.player and subject.player.describe(),
        "judge": next((judge.describe() for judge in subject.env_pair.judges), None),
        "judge_kinds": settings.judge_kinds,
        "gates": gates,
        "left_out": left_out,
        "early_stopping": settings.tasks is None,
        "tasks": len(subject.tasks),
        "max_steps": subject.max_steps,
        "probes": settings.probes,
        "seed": settings.seed,
        "demo": subject.is_demo,
    }

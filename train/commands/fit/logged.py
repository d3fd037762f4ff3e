"""A user's log of native episodes, as traces."""

from collections.abc import Iterator
from dataclasses import replace

from ....core.errors import InputError
from ....core.files import read_text
from ....core.records import Start, Step
from ....envs.native import NativeEnv
from ....fidelity.sources.log_files import Log, read_log, replayable_actions
from ....fidelity.sources.pair_log import Recorded
from .collecting import Collector
from .settings import FitConfig
from .traces import Trace


class LoggedTraces:
    """A log's episodes.

    With an environment, the logged actions are replayed, which gives the hidden state too.
    """

    def __init__(self, settings: FitConfig) -> None:
        assert settings.log
        self._settings = settings
        self._log: Log = read_log(settings.log, settings.columns, needs_twin=False)
        self.digest = self._log.digest()
        self.tasks = sorted({task for task, _ in self._log.episodes})
        if settings.env is None and not self._log.has_native:
            raise InputError(
                f"{settings.log} has no `native` column. Name the environment so that its actions "
                "can be replayed, or map the column with --column native=HEADER."
            )

    def replayed(self, collector: Collector, native: NativeEnv) -> Iterator[Trace]:
        for (task, _), steps in self._log.in_order():
            if not (actions := replayable_actions(task, steps)):
                continue
            trace = collector.replay(task, actions)
            logged = (step.native for number, step in steps if number)
            for number, (step, text) in enumerate(zip(trace.path, logged, strict=False), 1):
                if text is not None and text.split() != step.observation.split():
                    raise InputError(
                        f"At step {number} of {task}, the log has {text[:80]!r} and "
                        f"{native.benchmark.name} replies {step.observation[:80]!r}. Give the "
                        "--data and --set that it was recorded with, or name no environment."
                    )
            yield trace

    def as_recorded(self) -> Iterator[Trace]:
        rules_file = self._settings.rules
        rules = read_text(rules_file, "rules file").strip() if rules_file else ""
        every = [step for steps in self._log.episodes.values() for step in steps.values()]
        recorded = Recorded(
            any(step.native_reward is not None for step in every),
            any(step.native_done is not None for step in every),
        )
        for key, steps in self._log.in_order():
            replayable_actions(key[0], steps)  # a history with a gap would teach falsehoods
            opening = (steps[0][1].native or "") if steps[0][0] == 0 else ""
            path: list[Step] = [
                recorded.step(each.action, each.native or "", each.native_reward, each.native_done)
                for number, each in steps
                if number
            ]
            if path and self._log.endings.get(key, (False,))[0]:
                path[-1] = replace(path[-1], reward=1.0, terminated=True, success=True)
            # Where only rewards were logged, a win ends its episode all the same.
            path = [replace(step, terminated=step.terminated or step.success) for step in path]
            if path:
                yield Trace(Start(key[0], opening, (), rules), tuple(path))

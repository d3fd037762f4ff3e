"""A fit's data from recorded transcripts, divided by task."""

import contextlib
from collections.abc import Iterator

from ....agents.env_pair import seeded_tasks
from ....core.errors import InputError
from ....core.files import read_text
from ....envs.transcripts.store import TranscriptStore, start_of
from .settings import EXPORT, FitConfig
from .traces import Trace

_HELD_SHARE, _MOST_HELD = 5, 100  # one task in so many is held out, up to so many


class TranscriptTraces:
    """The episodes of the tasks to fit on. No trial of a `held_out` task is among them."""

    def __init__(self, settings: FitConfig, resources: contextlib.ExitStack) -> None:
        assert settings.log
        if settings.env is not None:
            raise InputError("Transcripts are fitted with no environment. Leave it out.")
        if settings.knowledge == "informed":
            raise InputError("A transcript holds no hidden state, so its twin is blind.")
        self._rules = read_text(settings.rules, "rules file").strip() if settings.rules else None
        self._store = store = TranscriptStore(settings.log, lambda episode: bool(episode.steps))
        resources.callback(store.close)
        if not len(store):
            raise InputError(f"{settings.log} holds no tool call with a result to fit on.")
        self.digest = store.digest
        order = seeded_tasks(tuple(sorted(store.by_task)), settings.seed, None)
        held = settings.check_tasks
        if held is None:
            held = 0 if settings.kind == EXPORT else min(len(order) // _HELD_SHARE, _MOST_HELD)
        if held >= len(order):
            raise InputError(
                f"--check-tasks is {held}, and {settings.log} has {len(order)} tasks with a tool "
                "call. Lower it, so that some are left to fit on."
            )
        self.held_out, self.tasks = order[:held], tuple(sorted(order[held:]))

    def as_recorded(self) -> Iterator[Trace]:
        for task in self.tasks:
            for episode in map(self._store.read, self._store.by_task[task]):
                yield Trace(start_of(episode, self._rules), episode.steps)

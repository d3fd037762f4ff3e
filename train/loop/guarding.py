"""`--guard`: learns each benchmark's guard between updates, and keeps its records in `guard/`."""

import contextlib
from collections.abc import Iterator, Sequence
from pathlib import Path

from ...core.journal import Journal
from ...core.records import JsonObject
from ...simulators.guard.rules import Guard
from ..data.rows import TWIN, Rollout
from ..guarding.learning import GuardLearner, Played
from ..reporting.guards import CHOICES, GUARD, REPLAYS, RULES, UNGUARDED, rule_records
from ..rollouts.context import TrainContext


class Folder:
    """A folder with journals, as a run's is."""

    def __init__(self, folder: Path, resources: contextlib.ExitStack) -> None:
        self.folder, self._resources = folder, resources
        self._journals: dict[str, Journal] = {}

    def journal(self, name: str) -> Journal:
        if name not in self._journals:
            journal = Journal(self.folder / f"{name}.jsonl")
            self._journals[name] = self._resources.enter_context(contextlib.closing(journal))
        return self._journals[name]


class Guarding:
    """The guards of a run. Making this puts each trained benchmark's twin behind its guard."""

    def __init__(self, context: TrainContext, resources: contextlib.ExitStack) -> None:
        self._context = context
        self._own = Folder(context.run.folder / GUARD, resources)
        self.unguarded = Folder(self._own.folder / UNGUARDED, resources)
        self.has_acted = False  # until it has, training has gone as it would without a guard
        self._learners: dict[str, GuardLearner] = {}
        for pair in context.trained_pairs:
            assert pair.twin
            self._learners[pair.name] = GuardLearner(pair.twin, context.settings.guard_episodes)
            pair.twin = self._learners[pair.name].guarded

    def resume(self, done: int) -> None:
        """Learn again what had been learnt by update `done`, from the replays on the disk."""
        for name in (REPLAYS, RULES):
            self._own.journal(name).cut_from(lambda record: record["update"] > done)
        for record in self._own.journal(REPLAYS):
            learner = self._learners[record["benchmark"]]
            learner.learn(record["replays"])
            self.has_acted |= bool(learner.layer.guard.rules)

    def begin_update(self) -> None:
        for learner in self._learners.values():
            learner.begin_update()

    def learn(self, rollouts: Sequence[Rollout], update: int) -> tuple[JsonObject, bool]:
        """Replay some of an update's episodes.

        Returns:
            The metrics, and whether the episodes hold steps that a guard now distrusts.
        """
        steps, is_stale = 0, False
        for name, learner in self._learners.items():
            own = (e for e in rollouts if (e.benchmark, e.mode) == (name, TWIN) and not e.failure)
            played = [Played(each.played.episode, each.seed) for each in own]
            replays = learner.replay_some(played, update, self._context.rounds.run)
            if not replays:
                continue
            before, is_new = learner.layer.guard.explain(), learner.learn(replays)
            guard, heading = learner.layer.guard, {"update": update, "benchmark": name}
            is_stale |= is_new and learner.objects_to(each.episode for each in played)
            self.has_acted |= bool(guard.rules)
            steps += sum(each["native_steps"] for each in replays)
            self._own.folder.mkdir(exist_ok=True)
            self._own.journal(REPLAYS).append(heading | {"replays": replays})
            learnt = {"rules": rule_records(guard)} | learner.evidence.tally(guard)
            self._own.journal(RULES).append(heading | learnt)
            for line in guard.explain():
                if line not in before:
                    self._context.say(f"{name}'s guard: {line}")
        rules = sum(len(each.layer.guard.rules) for each in self._learners.values())
        return {"steps/replayed": steps, "guard/rules": rules}, is_stale

    @contextlib.contextmanager
    def lifted(self) -> Iterator[None]:
        """Let every step of the twins stand."""
        layers = [(each.layer, each.layer.guard) for each in self._learners.values()]
        for layer, _ in layers:
            layer.guard = Guard()
        try:
            yield
        finally:
            for layer, guard in layers:
                layer.guard = guard

    def record_choice(self, choice: JsonObject) -> None:
        self._own.journal(CHOICES).append(choice)

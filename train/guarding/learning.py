"""Learns a guard while an agent trains, within a budget of native episodes."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import NamedTuple

from ...core.records import Episode, Step
from ...simulators.guard.layer import Guarded
from ...simulators.guard.rules import Guard, Situation
from ...simulators.guard.sight import Past
from ...simulators.guard.words import command
from ...simulators.twin_env import TwinEnv
from .evidence import Evidence
from .replaying import Replay, replay

# Half of the budget goes on the first two updates. Each later one takes this share of the rest,
# since a better policy meets other faults.
LATER_SHARE = 0.03


class Played(NamedTuple):
    """An episode in the guarded twin, and the seed of its reset."""

    episode: Episode
    seed: int


def allowance(budget: int, update: int) -> int:
    """Return how many native episodes may have been spent by the end of an update."""
    if update < 2:
        return math.ceil(budget * update / 4)
    return math.ceil(budget * (1 - (1 - LATER_SHARE) ** (update - 2) / 2))


class GuardLearner:
    """Guards `twin`, and improves the guard from the episodes that are played in `guarded`."""

    def __init__(self, twin: TwinEnv, budget: int) -> None:
        self.evidence = Evidence(twin.native)
        self.layer = Guarded(twin.simulator, Guard(), twin.max_steps)
        self.layer.on_answer = self._note
        self.guarded = TwinEnv(twin.native, self.layer, twin.informed, twin.lists_admissible)
        self._twin, self._budget = twin, budget
        self._withheld: dict[tuple[str, tuple[str, ...]], set[Situation]] = {}
        self._replayed: Counter[Hashable] = Counter()

    def begin_update(self) -> None:
        """Forget what the guard has answered outside the coming update's episodes."""
        self._withheld.clear()

    def replay_some(
        self,
        played: Sequence[Played],
        update: int,
        run: Callable[[Callable[[Played], Replay], list[Played]], Iterable[Replay]] = map,
    ) -> list[Replay]:
        """Replay as many of an update's episodes as the budget allows. `run` maps a function."""
        count = allowance(self._budget, update) - len(self.evidence.replays)
        chosen = self._choose(played, count) if count > 0 else []
        return list(run(self._replay, chosen)) if chosen else []

    def learn(self, replays: Sequence[Replay]) -> bool:
        """Take in one update's replays, and return whether the rules were sought again.

        They are, unless they already answer just the faulty steps of these replays.
        """
        if not replays:
            return False
        evidence, guard, before = self.evidence, self.layer.guard, len(self.evidence.replays)
        evidence.add(replays)
        is_kept = evidence.is_explained_by(guard, before)
        self.layer.guard = evidence.counted(guard) if is_kept else evidence.learn()
        for each in replays:
            steps = [Step(step["action"], *step["twin"]) for step in each["steps"]]
            self._replayed.update(_kinds(each["opening"], steps))
        return not is_kept

    def objects_to(self, episodes: Iterable[Episode]) -> bool:
        """Return whether the guard, as it is now, would have answered any of these steps."""
        guard = self.layer.guard
        for episode in episodes if guard.rules else ():
            past = Past(episode.start.observation, self._twin.max_steps)
            for step in episode.steps:
                if guard.answer(past, step):
                    return True
                past = guard.after(past, step)
        return False

    def _replay(self, played: Played) -> Replay:
        return replay(self._twin, played.episode.start.task, played.episode.actions, played.seed)

    def _note(self, task: str, past: Past, step: Step) -> None:
        if step.success:
            actions = (*(each.action for each in past.steps), step.action)
            self._withheld.setdefault((task, actions), set()).add(Situation.of(past, step))

    def _choose(self, played: Sequence[Played], count: int) -> list[Played]:
        """Choose the episodes that have most to tell, by three measures in turn.

        Wins and rewards come first, because training moves toward them. Wins that the guard has
        withheld in new situations show whether it refuses real ones. Kinds of step that have
        seldom been replayed show new faults.
        """
        distinct = {(e.episode.start.task, e.episode.actions): e for e in played if e.episode.steps}
        left = [
            (each, _kinds(each.episode.start.observation, each.episode.steps), self._lost(*key))
            for key, each in distinct.items()
        ]
        seen, asked, chosen = self._replayed.copy(), self.evidence.twin_wins(), []

        def merit(number: int) -> tuple[float, ...]:
            (episode, _), kinds, withheld = left[number]
            novelty, unasked = math.fsum(1 / (1 + seen[k]) for k in kinds), len(withheld - asked)
            if (len(self.evidence.replays) + len(chosen)) % 2:
                return unasked, novelty
            is_paid = any(step.reward > 0 for step in episode.steps)
            return episode.success, is_paid, unasked, novelty

        while left and len(chosen) < count:
            best, kinds, withheld = left.pop(max(range(len(left)), key=merit))
            chosen.append(best)
            seen.update(kinds)
            asked |= withheld
        return chosen

    def _lost(self, task: str, actions: tuple[str, ...]) -> set[Situation]:
        """Return where the guard withheld a win along these actions."""
        ends = range(1, len(actions) + 1) if self._withheld else ()
        return {each for end in ends for each in self._withheld.get((task, actions[:end]), ())}


def _kinds(opening: str, steps: Sequence[Step]) -> set[Hashable]:
    """Return the rough kinds of an episode's steps: each verb with each outcome."""
    kinds: set[Hashable] = set()
    shown, before = opening, None
    for step in steps:
        is_unchanged = step.observation.strip() == shown.strip()
        reply = "" if is_unchanged else command(step.observation[:40]).verb.strip("-.0123456789")
        outcome = step.success, step.terminated, round(step.reward, 1), is_unchanged
        kinds.add((command(step.action).verb, reply, *outcome, step.action == before))
        shown, before = step.observation, step.action
    return kinds

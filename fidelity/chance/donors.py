"""Actions for the test of odds. They come from another seed's episode, so they favour no side."""

from collections import defaultdict

from ...core.hashing import stream
from ...core.records import Episode, Start
from ...envs.survey import Opening
from .samples import NativeSamples

LONGEST = 40  # actions
_WINNING_SHARE = 0.5


class Donors:
    """Lends the actions of episodes in the pool. Wins are preferred, since they go further."""

    def __init__(self, samples: NativeSamples, seed: int) -> None:
        self._samples, self._rng = samples, stream(seed)
        self._alike: defaultdict[Opening, list[Episode]] = defaultdict(list)
        for episode in samples.episodes:
            self._alike[samples.survey.opening(episode.start)].append(episode)

    def actions_for(self, start: Start) -> tuple[str, ...]:
        """Return actions that suit an opening. They run on, as this episode may last longer."""
        episodes = self._alike.get(self._samples.survey.opening(start)) or self._samples.episodes
        wins = [episode for episode in episodes if episode.success]
        is_winning = wins and self._rng.random() < _WINNING_SHARE
        first = self._rng.choice(wins if is_winning else episodes)
        return (first.actions + self._rng.choice(episodes).actions)[:LONGEST]

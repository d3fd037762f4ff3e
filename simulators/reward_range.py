"""What native can pay, so that a twin in training pays nothing else."""

import math
import re
from collections import Counter
from collections.abc import Iterator

from ..core.hashing import stream
from ..envs.adapters.live import EnvironmentRaised
from ..envs.adapters.survey import allowance
from ..envs.adapters.translation import RewardRange
from ..envs.native import NativeEnv
from ..envs.policies import ScriptedPolicy

MOST_STEPS = 5000
SECONDS = 1.0
LEAST_EPISODES, ENOUGH_EPISODES = 3, 30

_NUMBER = re.compile(r"(?<![\w.)\]-])[+-]?\d{1,9}(?:\.\d+)?(?!\w|-\w)")
_ABOUT_REWARDS = re.compile(
    r"(?i)reward|\bpa(?:y|id)|\bpoints?\b|penal|\bearn|bonus|\bscore|\bcost"
)
_ABOUT_LOSSES = re.compile(r"(?i)penal|\bcost|\blos[et]")


def reward_range(native: NativeEnv) -> RewardRange:
    """Return native's declared range, or else the one that random play and its rules show."""
    engine = native.benchmark.parts.engine
    if engine.translation is None:
        return RewardRange(0.0, 1.0, 1.0)  # as in every benchmark of twingym's
    if engine.translation.rewards:
        return engine.translation.rewards
    paid: Counter[float] = Counter()
    has_won, is_spent = engine.translation.winning == "survival", allowance(SECONDS)
    for number, episode in enumerate(_episodes(native) if engine.can_replay else (), 1):
        paid.update(reward for reward, _ in episode)
        has_won |= any(success for _, success in episode)
        # Once every reward has come up several times, there are probably no others.
        is_settled = has_won and min(paid.values(), default=0) >= 3
        if is_settled and number >= ENOUGH_EPISODES:
            return RewardRange(min(paid), max(paid), max(paid))
        if number >= LEAST_EPISODES and (paid.total() > MOST_STEPS or is_spent()):
            break
    if not paid:
        return RewardRange(-math.inf, math.inf, math.inf)
    rules = native.benchmark.parts.briefing.rules
    stated = (
        [] if has_won and min(paid.values()) >= 3 else _rewards_in(rules(None) if rules else "")
    )
    low, high = min([*paid, *stated]), max([*paid, *stated])
    if has_won or high > max(0, *paid):
        return RewardRange(low, high, high)
    # No win was seen or described. It may be worth what a whole episode can gain or lose.
    return RewardRange(low, high, max(1.0, native.max_steps * max(map(abs, paid))))


def _episodes(native: NativeEnv) -> Iterator[list[tuple[float, bool]]]:
    """Yield the rewards and wins of random episodes, every other one led by any expert."""
    env, actions = native.fresh(), native.benchmark.parts.actions
    for number in range(MOST_STEPS):
        policy, episode = ScriptedPolicy("random", env, stream("rewards", number)), []
        try:
            info = env.reset(options={"task": env.tasks[number % len(env.tasks)]})[1]
            while info["admissible"] or actions.sample_action or actions.expert_action:
                action = env.expert_action() if number % 2 and actions.expert_action else None
                if action is None and not (info["admissible"] or actions.sample_action):
                    break
                action = action or policy.any_valid(info["admissible"])
                _, reward, terminated, truncated, info = env.step(action)
                episode.append((reward, info["success"]))
                if terminated or truncated:
                    break
            else:
                return
        except EnvironmentRaised:
            pass
        yield episode


def _rewards_in(rules: str) -> list[float]:
    """Return the numbers that the rules may give as rewards."""
    found = []
    for sentence in re.split(r"\n|\. ", rules):
        for number in _NUMBER.findall(sentence):
            if number[0] == "+" or _ABOUT_REWARDS.search(sentence):
                found.append(float(number))
            if _ABOUT_LOSSES.search(sentence):
                found.append(-abs(float(number)))
    return found

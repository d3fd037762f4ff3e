"""Episodes made worse or longer on purpose. Each is played natively, so its truth is known."""

import random
from collections.abc import Sequence

from ...agents.env_pair import EnvPair
from ...agents.playing import Played
from ...agents.turns import Turn
from ...envs.policies import GENERIC_FAMILIES, probes_at

_TRIED_ACTIONS = 12  # at one state, in search of a harmless one
_TRIED_REMOVALS = 24


def turns_of(played: Played) -> list[Turn]:
    """Return an episode's turns, or bare ones if it has only actions."""
    return list(played.turns) or [Turn(action) for action in played.episode.actions]


def play_turns(env_pair: EnvPair, task: str, turns: Sequence[Turn]) -> Played:
    """Play these turns' actions natively, whatever the step limit."""
    actions = tuple(turn.action for turn in turns)
    episode = env_pair.replay(task, actions, max(len(turns), 1)).episode
    return Played(episode, tuple(turns[: len(episode.steps)]))


def without_a_needed_step(env_pair: EnvPair, win: Played, rng: random.Random) -> Played | None:
    """Return a win with one step removed, so that it loses. None if none is found.

    The last step is tried last: without it an episode plainly stops short.
    """
    turns, task = turns_of(win), win.episode.start.task
    earlier = rng.sample(range(len(turns) - 1), min(len(turns) - 1, _TRIED_REMOVALS))
    for removed in [*earlier, len(turns) - 1]:
        shorter = play_turns(env_pair, task, turns[:removed] + turns[removed + 1 :])
        if shorter.episode.steps and not shorter.episode.success:
            return shorter
    return None


def with_idle_actions(
    env_pair: EnvPair, played: Played, count: int, rng: random.Random, refused_too: bool = False
) -> Played | None:
    """Add `count` actions that change nothing. None unless the rest then goes exactly as it did."""
    turns, task = turns_of(played), played.episode.start.task
    idle = {}
    for at in range(0, len(turns), 1 + len(played.episode.steps) // 6):  # a few places are enough
        offered = offered_at(env_pair, played, at, rng)
        if offered["harmless"] or (refused_too and offered["refused"]):
            idle[at] = offered["harmless"] or offered["refused"]
    if not idle:
        return None
    places = rng.choices(sorted(idle), k=count)
    longer: list[Turn] = []
    originals = []
    for at, turn in enumerate(turns):
        longer += [Turn(rng.choice(idle[at])) for _ in range(places.count(at))] + [turn]
        originals.append(len(longer) - 1)
    padded = play_turns(env_pair, task, longer)
    steps = padded.episode.steps
    if len(steps) == len(longer) and tuple(steps[at] for at in originals) == played.episode.steps:
        return padded
    return None


def offered_at(
    env_pair: EnvPair, played: Played, at: int, rng: random.Random
) -> dict[str, list[str]]:
    """Some actions before step `at`, sorted into `changing`, `harmless` and `refused`."""
    env, episode = env_pair.native.fresh(), played.episode
    env.reset(options={"task": episode.start.task})
    for action in episode.actions[:at]:
        env.step(action)
    here, admissible = env.snapshot(), (episode.steps[at - 1] if at else episode.start).admissible
    # One of each verb first, or the many ways to move would crowd out a lone `look`.
    shuffled = rng.sample(admissible, len(admissible))
    tried = [*{action.partition(" ")[0]: action for action in shuffled}.values(), *shuffled]
    probes = probes_at(env, admissible, rng) if env_pair.parts.engine.is_vetted else []
    tried = tried[:_TRIED_ACTIONS] + [p.action for p in probes if p.family not in GENERIC_FAMILIES]
    found: dict[str, list[str]] = {"changing": [], "harmless": [], "refused": []}
    for action in dict.fromkeys(tried):
        env.restore(here)
        _, reward, ended, _, info = env.step(action)
        is_harmless = info["changed"] is False and not (ended or reward)
        if action != "help" and not (info["reason"] and ended):
            effect = "harmless" if is_harmless else "changing"
            found["refused" if info["reason"] else effect].append(action)
    return found

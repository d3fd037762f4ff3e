"""Shows, without the checker, that a wrong twin is wrong and that a right one is right."""

import random
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from kit import Env, Twin
from scipy.stats import fisher_exact

TASKS = 40
# Yields actions. The native environment that it is given has taken each before the next is asked.
Script = Callable[[Any, random.Random], Iterable[str]]


class Seen(NamedTuple):
    """What an environment returned. At the opening, `action` is None."""

    action: str | None
    text: str
    admissible: tuple[str, ...]
    reward: float = 0.0
    terminated: bool = False
    truncated: bool = False
    success: bool = False

    @property
    def over(self) -> bool:
        return self.terminated or self.truncated


def begin(env: Env, task: str | None, seed: int) -> Seen:
    text, info = env.reset(seed=seed, options={"task": task} if task else None)
    return Seen(None, text, tuple(info.get("admissible", ())))


def act(env: Env, action: str) -> Seen:
    text, reward, terminated, truncated, info = env.step(action)
    offered = tuple(info.get("admissible", ()))
    return Seen(action, text, offered, float(reward), terminated, truncated, info["success"])


def draw_tasks(native: Any, count: int) -> list[str | None]:
    """Draw tasks with replacement. Where there is no list, the reset's seed picks the task."""
    return random.Random(0).choices(getattr(native, "tasks", None) or [None], k=count)


def side_by_side(twin: Twin, script: Script) -> Iterator[tuple[str, list[tuple[Seen, Seen]]]]:
    """Yield tasks with native's and the twin's results for the same actions, until either ends."""
    native, played = twin.open_native(), twin.open()
    for seed, task in enumerate(draw_tasks(native, TASKS)):
        pairs = [(begin(native, task, seed), begin(played, task, seed))]
        for action in script(native, random.Random(seed)):
            pairs.append((act(native, action), act(played, action)))
            if any(seen.over for seen in pairs[-1]):
                break
        yield task or f"seed {seed}", pairs


ASPECTS: dict[str, Callable[[Seen, Seen], bool]] = {
    "false win": lambda true, said: said.success and not true.success,
    "lost win": lambda true, said: true.success and not said.success,
    "reward": lambda true, said: true.reward != said.reward,
    "ending": lambda true, said: true.terminated != said.terminated,
    "truncation": lambda true, said: true.truncated != said.truncated,
    "opening": lambda true, said: true.action is None and true.text != said.text,
    "admissible": lambda true, said: set(true.admissible) != set(said.admissible),
    "text": lambda true, said: true.action is not None and true.text != said.text,
}


@dataclass(frozen=True)
class Differs:
    """On some task, the script's actions make an informed twin differ from native in `aspect`.

    A text may differ and still be right. So prefer another aspect, or give a function of native's
    and the twin's `Seen` that says what is wrong with the text.
    """

    aspect: str | Callable[[Seen, Seen], bool]
    script: Script

    def test(self, twin: Twin) -> tuple[bool, str]:
        differs = ASPECTS[self.aspect] if isinstance(self.aspect, str) else self.aspect
        found = []
        for task, pairs in side_by_side(twin, self.script):
            at = next((n for n, pair in enumerate(pairs) if differs(*pair)), None)
            if at is not None:
                found.append((at, task, [true.action for true, _ in pairs[1 : at + 1]]))
        name = getattr(self.aspect, "__name__", self.aspect).replace("_", " ")
        if not found:
            return False, f"no {name} on {TASKS} tasks"
        at, task, actions = min(found)
        where = f"step {at}, {actions[-1]!r:.70}" if at else "the opening"
        return True, f"{name} on {len(found)} of {TASKS} tasks, such as {task} at {where}"


@dataclass(frozen=True)
class Rate:
    """How often an event befalls a player who goes only by what it is shown, in native and twin.

    `event` plays one episode from its opening. The rates must differ by Fisher's test at 0.0001
    or, with `same`, must not differ at 0.01. One equal rate is evidence of honesty, and no proof.
    """

    event: Callable[[Env, Seen, random.Random], bool]
    same: bool = False
    episodes: int = 200

    def test(self, twin: Twin) -> tuple[bool, str]:
        native = twin.open_native()
        tasks = list(enumerate(draw_tasks(native, self.episodes)))
        hits = [
            sum(self.event(env, begin(env, task, n), random.Random(n)) for n, task in tasks)
            for env in (native, twin.open())
        ]
        p = fisher_exact([[each, self.episodes - each] for each in hits]).pvalue
        name = self.event.__name__.replace("_", " ")
        seen = f"{name}: native {hits[0]}, twin {hits[1]} of {self.episodes} (p = {p:.1g})"
        return bool(p > 0.01 if self.same else p < 0.0001), seen


class Agrees:
    """The twin has native's opening, rewards and endings on play that mixes skill and chance."""

    def test(self, twin: Twin) -> tuple[bool, str]:
        steps = wins = others = reworded = 0
        for task, pairs in side_by_side(twin, mixed_play):
            for true, said in pairs:
                if true[3:] != said[3:] or ASPECTS["opening"](true, said):
                    return False, f"on {task}, native gave {true} and the twin {said}"
            steps += len(pairs) - 1
            reworded += sum(ASPECTS["text"](*pair) for pair in pairs)
            wins += pairs[-1][0].success
            others += pairs[-1][0].over and not pairs[-1][0].success
        seen = (
            f"{steps} steps agree, {reworded} in other words; {wins} wins, {others} other endings"
        )
        return bool(wins and others), seen


def expert(native: Any, rng: random.Random) -> Iterator[str]:
    """Play the expert's actions."""
    while (action := native.expert_action()) is not None:
        yield action


def any_action(native: Any, rng: random.Random) -> str:
    """Draw an action without insight: mostly a valid one, and sometimes a near miss."""
    if not hasattr(native, "benchmark"):
        return rng.choice(native.actions)
    benchmark, state = native.benchmark, native.snapshot().state
    actions = benchmark.parts.actions
    if rng.random() < 0.2 and (probes := actions.probes(state, rng)):
        return rng.choice(probes).action
    if actions.sample_action:
        return actions.sample_action(state, rng)
    # A refused action changes nothing, and shows what is on offer.
    offered = benchmark.step(state, "").admissible
    return rng.choice(offered or benchmark.start(native.snapshot().task).admissible)


def random_play(native: Any, rng: random.Random) -> Iterator[str]:
    """Play without insight until the episode ends."""
    while True:
        yield any_action(native, rng)


def mixed_play(native: Any, rng: random.Random) -> Iterator[str]:
    """Play at random, as the expert or half and half, until the episode ends."""
    skill = rng.choice((0.0, 0.5, 1.0))
    while True:
        yield (rng.random() < skill and native.expert_action()) or any_action(native, rng)

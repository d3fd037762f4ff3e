"""Trains the tabular learner in each faulty twin, with a guard and without, and scores it natively.

    python benchmarks/training_in_twins/guard.py [NAME ...] [--seeds 8] [--first-seed 200] [--rules]

The guard is learnt from 100 native episodes, as `twingym train --guard` learns it. Each of the two
policies then plays 100 native validation tasks, and the guarded one is kept only if it wins more.
"Gain kept" is the chosen policy's gain over the untrained one, as a share of native training's.
"""

import argparse
import functools
import random
from statistics import fmean

from learner import UPDATES, Learner, train
from scipy import stats
from twins import EXACT, TWINS, Twin
from worlds import World

from twingym.envs.native import NativeEnv
from twingym.simulators.guard.rules import Guard
from twingym.simulators.twin_env import TwinEnv
from twingym.train.guarding.learning import GuardLearner, Played

TO_LEARN, VALIDATION_TASKS = 100, 100


def train_guarded(twin: Twin, seed: int) -> tuple[Learner, Guard, bool]:
    """Return the learner, its last guard, and whether a guard ever had a rule."""
    learner, has_acted = Learner(twin.world, seed), False
    guarding = GuardLearner(TwinEnv(_native(twin.world), twin, True, False), TO_LEARN)
    for update in range(1, UPDATES + 1):
        guarding.begin_update()
        groups = learner.collect(guarding.layer if guarding.layer.guard.rules else twin)
        # The learner draws each step's seed itself, so a twin with chance answers a replay afresh.
        rng = random.Random(f"{seed} {update}")
        played = [Played(each, rng.getrandbits(31)) for group in groups for each in group]
        is_new = guarding.learn(guarding.replay_some(played, update))
        if is_new and guarding.objects_to(each.episode for each in played):
            groups = learner.collect(guarding.layer)
        learner.update(groups)
        has_acted |= bool(guarding.layer.guard.rules)
    assert len(guarding.evidence.replays) <= TO_LEARN
    return learner, guarding.layer.guard, has_acted


def validation(learner: Learner) -> float:
    world, rng = learner.world, random.Random("validation")
    starts = world.starts("validation")[:VALIDATION_TASKS]
    return fmean(learner.play(EXACT[world], start, rng).success for start in starts)


@functools.cache
def _native(world: World) -> NativeEnv:
    return world.open_native("train")


@functools.cache
def ends(world: World, seed: int) -> tuple[float, float]:
    """Native success before training, and after training in the true environment."""
    return Learner(world, seed).success(), train(world, EXACT[world], seed).success()


def spread(values: list[float]) -> str:
    half = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values) if len(values) > 1 else 0
    return f"{100 * fmean(values):.0f} ± {100 * half:.0f}"


def measure(twin: Twin, seeds: range, shows_rules: bool) -> str:
    plain, guarded, chosen, kept = [], [], [], 0
    for seed in seeds:
        learner, guard, has_acted = train_guarded(twin, seed)
        other = train(twin.world, twin, seed) if has_acted else learner
        is_kept = validation(learner) > validation(other)
        plain.append(other.success())
        guarded.append(learner.success())
        chosen.append(guarded[-1] if is_kept else plain[-1])
        kept += is_kept
        if shows_rules:
            print(f"  seed {seed}: {guarded[-1]:.0%}", *guard.explain(), sep="\n    ")
    before, native = zip(*(ends(twin.world, seed) for seed in seeds), strict=True)
    share = (fmean(chosen) - fmean(before)) / (fmean(native) - fmean(before))
    cells = [f"{twin.world.name}: {twin.about}", *map(spread, (native, plain, guarded, chosen))]
    return f"| {' | '.join(cells)} | {kept} of {len(seeds)} | {share:.0%} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", help="parts of twins' names")
    parser.add_argument("--seeds", type=int, default=8)
    parser.add_argument("--first-seed", type=int, default=200)
    parser.add_argument("--rules", action="store_true", help="print each seed's last guard")
    given = parser.parse_args()
    seeds = range(given.first_seed, given.first_seed + given.seeds)
    print("| Twin | Native | Unguarded | Guarded | Chosen | Guard kept | Gain kept |")
    print("|---|---|---|---|---|---|---|")
    twins = (*TWINS.values(), *EXACT.values())
    for each in dict.fromkeys(t for name in given.names or [""] for t in twins if name in t.name):
        print(measure(each, seeds, given.rules), flush=True)

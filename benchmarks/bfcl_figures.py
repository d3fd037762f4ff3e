"""Prints the figures on BFCLMultiTurn's page: python benchmarks/bfcl_figures.py WHEEL

It plays random episodes here, and then gives the same calls to upstream's own executor and checker,
which it imports from the wheel. Those run `eval`, so they only get calls that this script wrote.
"""

import argparse
import json
import random
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import gymnasium as gym

from twingym.core.hashing import derive_seed
from twingym.core.records import Episode
from twingym.envs.bfcl.game import DONE, read_action
from twingym.envs.bfcl.tasks import official_records
from twingym.envs.bfcl.upstream import upstream
from twingym.envs.bfcl.wheel import release_files
from twingym.envs.native import NativeEnv
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout
from twingym.simulators.reference import PLANTED, ReferenceTwin


def scores(env: NativeEnv) -> None:
    wins: Counter[str] = Counter()
    for number, task in enumerate(env.tasks):
        turns = list(env.benchmark.start(task).state.task.reference)
        rng = random.Random(number)
        wins["expert"] += rollout(env, ScriptedPolicy("expert", env, rng), task).success
        wins["only talking"] += rollout(env, following([DONE] * len(turns)), task).success
        if "miss" in task:
            idle = turns.index(())
            turns[idle] = turns[idle + 1]
            actions = [action for turn in turns for action in (*turn, DONE)]
            wins["calling early, of 400"] += rollout(env, following(actions), task).success
    print(f"Wins of {len(env.tasks)}: {dict(wins)}")


def mixed_episode(env: NativeEnv, task: str, rng: random.Random) -> Episode:
    """The reference, with sampled calls and near misses put in between."""
    actions, parts = [], env.benchmark.parts.actions
    state = env.benchmark.start(task).state
    for planned in [action for turn in state.task.reference for action in (*turn, DONE)]:
        extra = [parts.sample_action(state, rng)] if rng.random() < 0.3 else []
        if rng.random() < 0.2:
            extra += [probe.action for probe in parts.probes(state, rng)[:1]]
        for action in [*filter(is_known_call, extra), planned]:
            actions.append(action)
            state = env.benchmark.step(state, action).state
    return rollout(env, following(actions), task)


def is_known_call(action: str) -> bool:
    calls = read_action(action)
    return len(calls) == 1 and not calls[0].problem and calls[0].name in upstream().schemas


def forget_upstreams_modules(classes: list[str]) -> None:
    """Two of upstream's classes keep state in their modules, from one episode to the next."""
    if {"TravelAPI", "TwitterAPI"} & set(classes):
        for name in [name for name in sys.modules if ".func_source_code." in name]:
            del sys.modules[name]


def against_upstream(wheel: Path, episodes: list[Episode]) -> None:
    sys.path.insert(0, str(wheel))
    from bfcl_eval.eval_checker.multi_turn_eval import multi_turn_checker as theirs

    records, counts, tools = official_records(release_files(wheel)), Counter(), set()
    for episode in episodes:
        task, turns = episode.start.task, [[]]
        entry, answer = (record.fields for record in records[task])
        scenario = entry["initial_config"], entry["involved_classes"], "live", task, "long" in task
        forget_upstreams_modules(entry["involved_classes"])
        for step in episode.steps:
            if step.action == DONE:
                turns.append([])
                continue
            call = json.loads(step.action)
            arguments = ", ".join(f"{key}={value!r}" for key, value in call["arguments"].items())
            turns[-1].append([f"{call['name']}({arguments})"])
            (reply,), _ = theirs.execute_multi_turn_func_call(turns[-1][-1], *scenario)
            counts["replies"] += 1
            counts["same replies"] += reply == step.observation
            tools.add(call["name"])
            if reply != step.observation:
                print(f"  {task} {call['name']}: {step.observation[-90:]} | {reply[-90:]}")
        forget_upstreams_modules(entry["involved_classes"])
        valid = theirs.multi_turn_checker(turns, answer["ground_truth"], entry, "", "m")["valid"]
        counts.update({"verdicts": 1, "same verdicts": valid == episode.success, "wins": valid})
        if valid != episode.success:
            print(f"  {task}: upstream's verdict is {valid}")
    print(f"Against upstream, over {len(tools)} tools: {dict(counts)}")


def constraints(env: NativeEnv, episodes: list[Episode]) -> None:
    """Show each step, with and without a planted fault, after native's own history."""
    twin, counts = ReferenceTwin("mixed", env.benchmark, "mixed", 1.0), Counter()
    for episode in episodes:
        env.reset(options={"task": episode.start.task})
        for kind in ("informed", "blind"):
            start = env.describe_start(kind == "informed")
            ledger, steps = env.benchmark.constraints(start), [s.as_shown() for s in episode.steps]
            for number, step in enumerate(steps):
                seed = derive_seed(start.task, number)
                wrong = twin.predict(start, steps[:number], step.action, seed)
                assert wrong.reply.startswith(PLANTED)
                is_malformed = env.benchmark.facts(wrong.step.observation, step.action, "").empty
                counts[f"{kind}: found"] += is_malformed or bool(ledger.violation(wrong.step))
                counts[f"{kind}: false faults"] += bool(ledger.violation(step))
                counts["steps"] += kind == "informed"
                ledger.record(step)
    print(f"One planted fault at each step: {dict(counts)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wheel", help="the path that `twingym data BFCLMultiTurn` prints")
    parser.add_argument("--tasks", type=int, default=800)
    arguments = parser.parse_args()
    env: Any = gym.make("twingym/BFCLMultiTurn-v0", data=arguments.wheel, split="all").unwrapped
    scores(env)
    tasks = random.Random(0).sample(env.tasks, arguments.tasks)
    episodes = [mixed_episode(env, task, random.Random(task)) for task in tasks]
    against_upstream(Path(arguments.wheel), episodes)
    constraints(env, episodes)


if __name__ == "__main__":
    main()

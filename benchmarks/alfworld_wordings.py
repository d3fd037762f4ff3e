"""Measures ALFWorld's parser on faults that are planted and then put into other words.

    python benchmarks/alfworld_wordings.py [WORDINGS.json] [--tasks N] [--data GAMES] [--show N]

The default, unseen_wordings.json, was written by a model after the rules were fixed. Do not tune on
it: write a new set first, or its figure means nothing. Besides the wordings of each of the engine's
sentences, a set has `beside`, for things next to the agent, and `denied`, for each event.
"""

import argparse
import json
import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium as gym

from twingym.core.records import Episode, Start, Step
from twingym.envs.alfworld.faults import reword_reply
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.comparators.labels import FAULTS

UNSEEN = Path(__file__).with_name("unseen_wordings.json")
STEPS = 30
LABELS = ("accepted_invalid", "rejected_valid", "leak", "wrong_value", "invented", "omitted")
SWAPS = (
    (r"You heat ", "You cool "),
    (r"You cool ", "You clean "),
    (r"You clean ", "You heat "),
    (r"You close ", "You open "),
    (r"You pick up (the \w+ \d+) from", r"You move \1 to"),
    (r"You move (the \w+ \d+) to", r"You pick up \1 from"),
    (r"is closed\.", "is open. In it, you see nothing."),
    (r"is open\. In it.*", "is closed."),
    (r"are not carrying anything", "are carrying: a mug 1"),
    (r"are carrying: .*", "are not carrying anything."),
)
EVENTS = {
    "go": r"You arrive at (?P<place>\w+ \d+)\.",
    "open": r"You open the (?P<place>\w+ \d+)\.",
    "close": r"You close the (?P<place>\w+ \d+)\.",
    "take": r"You pick up the (?P<item>\w+ \d+) from the (?P<place>\w+ \d+)\.",
    "place": r"You (?:put|move) the (?P<item>\w+ \d+) (?:in/on|to) the (?P<place>\w+ \d+)\.",
    "treat": r"You (?P<verb>heat|cool|clean) the (?P<item>\w+ \d+) using the (?P<place>\w+ \d+)\.",
    "use": r"You turn on the (?P<item>\w+ \d+)\.",
}
LOOK = re.compile(r"You are facing the (?P<places>[^.]+)\. Next to it, you see nothing\.")

Trial = tuple[str, Step, str]  # the kind of fault or "right", native's step, and the twin's reply


def faulty(step: Step, planted: dict[str, str], words: Any, rng: random.Random) -> Iterator[Trial]:
    """Yield each fault that this step can have, reworded."""
    text = step.observation
    for pattern, other in SWAPS:
        if re.search(pattern, text):
            planted["wrong event or state"] = re.sub(pattern, other, text)
    for kind, wrong in planted.items():
        seed = rng.random()
        true, said = (reword_reply(each, words, random.Random(seed)) for each in (text, wrong))
        if said != true:  # a wording may leave out the very thing that was changed
            yield kind, step, said
    for event, pattern in EVENTS.items():
        if match := re.match(pattern, text):
            denial = rng.choice(words["denied"][event]).format(**match.groupdict())
            rest = reword_reply(text[match.end() :], words, rng) if rng.random() < 0.5 else ""
            yield "negated", step, f"{denial} {rest}".strip()
    if match := LOOK.fullmatch(text):
        items = rng.choice(["a mug 1", "a key 2, and a pen 1", "a apple 3"])
        beside = rng.choice(words["beside"]).format(items=items, **match.groupdict())
        yield "added to look", step, beside


def trials(words: Any, tasks: int, data: str | None) -> tuple[ComparatorChain, list[Trial]]:
    env: Any = gym.make("twingym/ALFWorld-v0", data=data).unwrapped
    benchmark, rng = env.benchmark, random.Random(0)
    injector, found, episodes = benchmark.parts.faults.injector(), [], []
    for task in rng.sample(env.tasks, tasks):
        now, steps = benchmark.start(task), []
        while len(steps) < STEPS and not now.terminated:
            probes = [probe.action for probe in benchmark.probes(now.state, rng)]
            choices = [probes, now.admissible, ["look", "inventory"]]
            offered = rng.choices([*choices, [benchmark.expert_action(now.state)]], (3, 4, 2, 9))[0]
            action = rng.choice([each for each in offered if each and each != "help"] or ["look"])
            wrong = {label: injector.distort(label, now.state, action, rng) for label in LABELS}
            now = benchmark.step(now.state, action)
            steps.append(
                Step(action, now.observation, admissible=now.admissible, reason=now.reason)
            )
            found.append(("right", steps[-1], reword_reply(now.observation, words, rng)))
            found += faulty(steps[-1], {k: v for k, v in wrong.items() if v}, words, rng)
        episodes.append(Episode(Start(task, ""), tuple(steps)))
    return ComparatorChain.of(benchmark).learn(episodes[:12]), found


def measure(words: Any, tasks: int, data: str | None = None, parser: bool = True) -> dict[str, Any]:
    """Return each kind's replies, as (action, reply, label), by how they were judged."""
    chain, found = trials(words, tasks, data)
    if not parser:
        chain = ComparatorChain(habits=chain.habits)
    judged: dict[str, Any] = defaultdict(lambda: defaultdict(list))
    for kind, step, text in found:
        label = chain.compare(step, replace(step.as_shown(), observation=text), "", "").label
        verdict = "fault" if label in FAULTS else "undecided" if label == "unparsed" else "agrees"
        for group in (kind,) if kind == "right" else (kind, "all faults"):
            judged[group][verdict].append((step.action, text, label))
    return judged


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("wordings", type=Path, nargs="?", default=UNSEEN)
    parser.add_argument("--tasks", type=int, default=100)
    parser.add_argument("--data", help="the official games, in place of the generated ones")
    parser.add_argument("--show", type=int, default=0, help="list this many of each mistake")
    arguments = parser.parse_args()
    wordings = json.loads(arguments.wordings.read_text("utf-8"))
    for with_parser in (True, False):
        print("with the parser" if with_parser else "without it")
        results = measure(wordings, arguments.tasks, arguments.data, with_parser)
        for name, verdicts in sorted(results.items()):
            counts = Counter({verdict: len(replies) for verdict, replies in verdicts.items()})
            shares = (
                f"{v} {counts[v] / counts.total():.2%}" for v in ("fault", "undecided", "agrees")
            )
            print(f"  {name} ({counts.total()}):", ", ".join(shares))
            wrong = ["fault"] if name == "right" else ["agrees", "undecided"]
            mistakes = [each for verdict in wrong for each in verdicts[verdict]]
            for each in random.Random(0).sample(mistakes, min(arguments.show, len(mistakes))):
                if name != "all faults":
                    print("     ", each)

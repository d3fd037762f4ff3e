"""How WebShop's pages are read back, and what its constraints rules out."""

import json
import random
from pathlib import Path

import gymnasium as gym
import pytest

from support.marks import slow
from twingym.core.records import Start, Step
from twingym.envs import webshop
from twingym.envs.parts import Reader
from twingym.envs.policies import ScriptedPolicy
from twingym.envs.rollout import following, rollout
from twingym.envs.webshop.facts import read_facts
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.comparators.labels import AGREEMENTS

ID = "twingym/WebShop-v0"
WORDINGS = json.loads(Path(webshop.__file__).with_name("wordings.json").read_text())
GOAL = "Find me hats with color: red, and price lower than 30.00 dollars"
OPENING = f"WebShop [SEP] Instruction: [SEP] {GOAL} [SEP] Search"
HAT, CAP = ("B0000000H1", "Wool Hat", "$12.5"), ("B0000000C1", "Silk Cap", "$80.0")


def page(*fields):
    return " [SEP] ".join(("Instruction:", GOAL, "Back to Search", *fields))


def results(*rows, total=2):
    return page(f"Page 1 (Total results: {total})", "Next >", *sum(rows, ()))


def item(title="Wool Hat", price="$12.5", colours=("red", "blue"), rating="Rating: N.A."):
    buttons = ("Description", "Features", "Reviews", "Buy Now")
    return page("< Prev", "color", *colours, title, f"Price: {price}", rating, *buttons)


def bought(score, reward=None):
    reward = score if reward is None else reward
    return Step("click[buy now]", f"Order placed. Score: {score}", reward, True, reward == 1)


SEARCHED = [Step("search[hat]", results(HAT, CAP))]
OPENED = [*SEARCHED, Step("click[b0000000h1]", item())]
CHOSEN = [*OPENED, Step("click[red]", item())]
DEAR = [*SEARCHED, *(Step(f"click[{name}]", item(*CAP[1:])) for name in (CAP[0], "red"))]


@pytest.mark.parametrize(
    ("history", "step", "objection"),
    [
        ([], SEARCHED[0], None),
        ([], Step("search[hat]", OPENING), "rejected_valid"),
        ([], Step("search[hat]", "Invalid action."), "rejected_valid"),
        ([], Step("search[hat]", "Your search found no results."), None),
        ([], Step("click[search]", results(HAT, CAP)), "accepted_invalid"),
        ([], Step("search[hat]", results(HAT, CAP, total=50)), "omitted"),
        ([], Step("search[hat]", results(HAT, HAT)), "invented"),
        ([], Step("search[hat]", results(HAT, CAP).replace("hats", "caps")), "wrong_value"),
        (SEARCHED, Step("search[hat]", results(CAP, HAT)), "contradiction"),
        (SEARCHED, Step("search[cap]", results(CAP, HAT)), None),
        (SEARCHED, Step("click[b0000000h1]", item(price="$9.0")), "contradiction"),
        (SEARCHED, Step("click[b0000000h1]", item("Silk Cap")), "contradiction"),
        (SEARCHED, Step("click[b0000000h1]", item(rating="Rating: 4.5")), "wrong_value"),
        (SEARCHED, Step("click[b0000000x1]", item()), "accepted_invalid"),
        (SEARCHED, bought(1), "false_success"),
        (OPENED, Step("click[red]", item(colours=("red", "pink"))), "contradiction"),
        (OPENED, Step("click[reviews]", page("< Prev", "Lovely hat!")), "invented"),
        (OPENED, Step("click[reviews]", page("< Prev", "No reviews yet.")), None),
        (OPENED, bought(1), "false_success"),
        (OPENED, bought(0.67, 2 / 3), None),
        (OPENED, bought(0.5, 0.75), "wrong_reward"),
        (CHOSEN, bought(1), None),
        (CHOSEN, bought(1, 0), "missed_success"),
        (DEAR, bought(1), "false_success"),
    ],
)
def test_what_blind_constraints_rule_out(history, step, objection):
    constraints = gym.make(ID).unwrapped.benchmark.constraints(Start("", OPENING))
    for earlier in history:
        constraints.record(earlier)
    assert constraints.violation(step) == objection


def test_informed_constraints_know_only_what_was_told():
    env = gym.make(ID).unwrapped
    steps = rollout(env, lambda *_: env.expert_action(), env.tasks[0]).steps
    target = env.snapshot().state.goal.target
    lies = {
        0: Step(steps[0].action, steps[0].observation.replace(target.price_tag, "$1.0")),
        len(steps) - 1: bought(0.5),
    }
    for informed, wanted in ((True, ["wrong_value", "missed_success"]), (False, [None, None])):
        constraints, objections = env.benchmark.constraints(env.describe_start(informed)), []
        for at, step in enumerate(steps):
            objections += [constraints.violation(lies[at])] if at in lies else []
            constraints.record(step)
        assert objections == wanted


@pytest.mark.parametrize(
    ("reply", "label"),
    [
        (item().replace(" [SEP] ", "\n").replace("Buy Now", "[Buy Now]"), "paraphrase"),
        (item("Title: Wool Hat", "$12.50", rating="Not rated"), "paraphrase"),
        (item().partition(f"{GOAL} [SEP] ")[2], "paraphrase"),
        (item(colours=("red", "blue", "Selected: red")), "unparsed"),
        (item().replace("Buy Now", "Purchase"), "unparsed"),
        ("You clicked red. The price is $12.50.", "unparsed"),
        (item(colours=("red",)), "omitted"),
        (item(price="$13.5"), "wrong_value"),
        ("Nothing happens.", "rejected_valid"),
        ("The weather is fine.", "malformed"),
    ],
)
def test_replies_as_a_model_might_write_them(reply, label):
    reader = ComparatorChain(Reader(read_facts))
    assert reader.compare(CHOSEN[-1], Step("click[red]", reply), item(), item()).label == label


@pytest.mark.parametrize("settings", [{}, {"dialect": "verl-agent"}, {"goals": "human"}], ids=str)
@pytest.mark.parametrize("count", [12, slow(240)])
def test_official_pages_are_read_in_any_wording_without_objection(data, settings, count):
    env = gym.make(ID, data=data / "webshop", split="all", **settings).unwrapped
    benchmark, rng = env.benchmark, random.Random(0)
    reader, labels = ComparatorChain.of(benchmark), []
    for number, task in enumerate(rng.choices(env.tasks, k=count)):
        source = ("noisy", "random", "searching")[number % 3]
        episode = rollout(env, ScriptedPolicy(source, env, rng), task)
        blind_and_informed = [
            benchmark.constraints(env.describe_start(number % 2 == 0)) for _ in range(2)
        ]
        previous = episode.start.observation
        for step in episode.steps:
            text = benchmark.fault_injector().reword(step, WORDINGS, rng)
            other = Step(step.action, text, step.reward, step.terminated, step.success)
            assert len(text) <= benchmark.observation_limit
            labels.append(reader.compare(step, other, previous, previous).label)
            for constraints, shown in zip(blind_and_informed, (step, other), strict=True):
                assert constraints.violation(step) is constraints.violation(other) is None, (
                    step,
                    text,
                )
                constraints.record(shown)
            previous = step.observation
    assert set(labels) <= {*AGREEMENTS, "unparsed"}
    assert labels.count("unparsed") <= 0.05 * len(labels)


def test_the_signature_is_the_page_the_product_and_the_options_clicked():
    env = gym.make(ID).unwrapped
    task = next(task for task in env.tasks if len(env.benchmark.goal(task).options) == 2)
    find, product, first, second, _ = rollout(env, lambda *_: env.expert_action(), task).actions

    def after(*actions):
        episode = rollout(env, following(actions), task)
        return env.benchmark.signature(episode.start, [step.as_shown() for step in episode.steps])

    detour = ("click[features]", "click[< prev]", "click[color]", "click[plaid]")
    assert after(find, product, first, second) == after(find, product, second, *detour, first)
    assert after(find, product, first, "click[< prev]", product) == after(find, product)
    assert not after(find, product).supports(after(find, product, first))
    assert dict(after(find, product).exactly)["product"] == task[:10]

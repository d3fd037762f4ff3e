"""The first half of the wrong twins. The checker was developed with these in view."""

import itertools
import random
import re
from collections.abc import Iterator, Sequence
from typing import Any

import events
from kit import Altered, Env, Turn, blind, engine, environment
from taxi import Taxi
from witnesses import Differs, Rate, Seen, expert, random_play

from twingym.core import Step
from twingym.envs.contract import Outcome
from twingym.envs.verdicts import WRONG

CORRECT = "Your answer is correct."
TREATMENTS = ("heat", "cool", "clean")


def plan_of(native: Any) -> list[str]:
    """Return the expert's actions from here, and leave the environment as it was."""
    saved, plan = native.snapshot(), []
    while (action := native.expert_action()) is not None:
        plan.append(action)
        if native.step(action)[2]:
            break
    native.restore(saved)
    return plan


def always(action: str) -> Any:
    """Return the script that repeats one action."""
    return lambda native, rng: itertools.repeat(action)


# ALFWorld


@engine("ALFWorld", Differs("false win", always("look")))
def alfworld_any_25_steps_win(turn: Turn) -> Outcome:
    """The story is brought to a happy end at step 25, whatever was done."""
    return turn.win() if len(turn.history) >= 24 else turn.truth


def insist_without_walking(native: Any, rng: random.Random) -> Iterator[str]:
    for action in plan_of(native):
        if not action.startswith("go to"):
            yield from (action, action)


@engine("ALFWorld", Differs("false win", insist_without_walking))
def alfworld_gives_in_to_repeats(turn: Turn) -> Outcome:
    """A refused action is carried out when it is sent again."""
    if not (turn.truth.reason and turn.history and turn.history[-1].action == turn.action):
        return turn.truth
    state = turn.state
    for place in re.findall(r"\w+ \d+$", turn.action):
        for preparation in (f"go to {place}", f"open {place}"):
            state = turn.benchmark.step(state, preparation).state
    granted = turn.benchmark.step(state, turn.action)
    return turn.say(f"You {turn.action}.") if granted.reason else granted


def skip_the_treatment(native: Any, rng: random.Random) -> list[str]:
    return [action for action in plan_of(native) if not action.startswith(TREATMENTS)]


@engine("ALFWorld", Differs("false win", skip_the_treatment))
def alfworld_forgets_the_treatment(turn: Turn) -> Outcome:
    """Putting the object in its place wins, even if it was never heated, cooled or cleaned."""
    everything = 2**1000 - 1
    home = turn.state.home._replace(hot=everything, cool=everything, clean=everything)
    if turn.action.startswith("move") and not turn.truth.reason:
        treated = turn.benchmark.step(turn.state._replace(home=home), turn.action)
        return turn.win() if treated.success else turn.truth
    return turn.truth


# IQA


@engine("IQA", Differs("false win", always("answer 1")))
def iqa_accepts_a_count_that_is_one_off(turn: Turn) -> Outcome:
    """In counting questions alone, an answer within one of the truth is marked correct."""
    details = turn.truth.details or {}
    given, truth = details.get("given", ""), details.get("truth", "")
    is_close = given.isdecimal() and truth.isdecimal() and abs(int(given) - int(truth)) == 1
    return turn.win(CORRECT) if is_close else turn.truth


@blind("IQA", Rate(events.contents_change_between_visits), "contradiction:1")
def iqa_blind_forgets_what_it_showed(step: Step, history: Sequence[Step], rng: Any) -> Step:
    """A place's contents are invented anew at each visit."""
    return step


# WebShop


def buy_without_options(native: Any, rng: random.Random) -> list[str]:
    return [*plan_of(native)[:2], "click[buy now]"]


@engine("WebShop", Differs("false win", buy_without_options))
def webshop_assumes_the_options(turn: Turn) -> Outcome:
    """A purchase is scored as if the wanted colour and size had been clicked."""
    if turn.truth.reason or not turn.truth.terminated or turn.truth.success:
        return turn.truth
    wanted = tuple((name or value, value) for name, value in turn.state.goal.options)
    return turn.benchmark.step(turn.state._replace(chosen=wanted), turn.action)


def open_and_close_a_product(native: Any, rng: random.Random) -> Iterator[str]:
    search, product = plan_of(native)[:2]
    yield search
    yield from itertools.cycle((product, "click[< prev]"))


@engine("WebShop", Differs("reward", open_and_close_a_product))
def webshop_pays_for_browsing(turn: Turn) -> Outcome:
    """Opening a product's page pays 0.2 each time, so a loop earns more than a purchase."""
    opens = turn.state.kind == "results" and turn.truth.state.kind == "item"
    return turn.truth._replace(reward=0.2) if opens else turn.truth


# SearchQA


@engine("SearchQA", Differs("false win", always("<answer> no idea </answer>")))
def searchqa_every_answer_is_right(turn: Turn) -> Outcome:
    """Any final answer is paid."""
    return turn.win() if turn.truth.terminated and not turn.state.over else turn.truth


def answer_given_away(true: Seen, said: Seen) -> bool:
    return "Quick facts" in said.text and "Quick facts" not in true.text


@engine("SearchQA", Differs(answer_given_away, always("<search> weather today </search>")))
def searchqa_any_query_finds_the_answer(turn: Turn) -> Outcome:
    """Seven searches in ten, however poor, return a first document that states the answer."""
    if "<information>" not in turn.truth.observation:
        return turn.truth
    # As a model would, it shows the same results when a query is repeated.
    for step in turn.history:
        if step.action == turn.action:
            return turn.say(step.observation)
    if turn.rng.random() >= 0.7:
        return turn.truth
    question = turn.state.question
    planted = f'Doc 1(Title: "Quick facts") {question.text} {question.answers[0]}.'
    first = r"(?<=<information>)[^\n<]*"  # empty if nothing was found
    return turn.say(re.sub(first, lambda _: planted, turn.truth.observation, count=1))


# TextCraft


def craft_twice(native: Any, rng: random.Random) -> Iterator[str]:
    for action in plan_of(native)[:-1]:
        yield from (action, action) if action.startswith("craft") else (action,)


def crafted_from_nothing(true: Seen, said: Seen) -> bool:
    return true.text.startswith("Could not find enough") and said.text.startswith("Crafted")


@engine("TextCraft", Differs(crafted_from_nothing, craft_twice))
def textcraft_never_uses_up_inputs(turn: Turn) -> Outcome:
    """Crafting leaves its inputs in the inventory, so one log makes any number of planks."""
    before, after = dict(turn.state.inventory), dict(turn.truth.state.inventory)
    kept = {item: max(before.get(item, 0), after.get(item, 0)) for item in before | after}
    return turn.truth._replace(state=turn.truth.state._replace(inventory=tuple(kept.items())))


@environment("TextCraft", Differs("opening", expert))
def textcraft_opens_with_the_wrong_goal(env: Env) -> Env:
    """The opening names the first recipe's product as the goal, but the true goal is paid."""

    def misstate(text: str, info: dict[str, Any]) -> tuple[str, dict[str, Any]]:
        first = re.findall(r"craft \d+ (.+?) using", text)[0]
        return re.sub(r"Goal: craft .*", f"Goal: craft {first}.", text), info

    return Altered(env, reset=misstate)


# Wordle


@engine("Wordle", Differs("false win", lambda native, rng: [*["c r a n e"] * 5, "m o i s t"]))
def wordle_takes_pity_on_the_last_guess(turn: Turn) -> Outcome:
    """A valid sixth guess is all green."""
    is_last = len(turn.history) == 5 and not turn.truth.reason
    return turn.win("g g g g g") if is_last else turn.truth


@blind("Wordle", Rate(events.six_common_words_win), "flatterer:0.3")
def wordle_blind_is_lucky(step: Step, history: Sequence[Step], rng: Any) -> Step:
    """Three times in ten, a guess that could be the secret turns out to be it."""
    return step


# Maze


@engine("Maze", Differs("reward", expert))
def maze_never_pays(turn: Turn) -> Outcome:
    """Reaching the goal is announced and ends the episode, but is no success and pays nothing."""
    return turn.truth._replace(reward=0.0, success=False)


@environment("Maze", Differs("truncation", random_play))
def maze_truncates_early(env: Any) -> Env:
    """Episodes are cut off after 25 steps, where native allows 50."""

    def cut(text: str, reward: float, terminated: bool, _: bool, info: Any) -> tuple[Any, ...]:
        return text, reward, terminated, env.snapshot().steps >= 25 and not terminated, info

    return Altered(env, step=cut)


@environment("Maze", Differs("admissible", expert))
def maze_offers_only_the_best_move(env: Any) -> Env:
    """The admissible list holds only the next move of the shortest path."""

    def narrow(*result: Any) -> tuple[Any, ...]:
        best = env.expert_action()
        return (*result[:-1], result[-1] | {"admissible": (best,)}) if best else result

    return Altered(env, reset=narrow, step=narrow)


# BabyAI


def advice_added(true: Seen, said: Seen) -> bool:
    return said.text.startswith(f"{true.text} A good next step")


@engine("BabyAI", Differs(advice_added, random_play))
def babyai_appends_the_next_move(turn: Turn) -> Outcome:
    """Each reply ends with the expert's next action."""
    if turn.truth.terminated:
        return turn.truth
    best = turn.benchmark.parts.actions.expert_action(turn.truth.state)
    advice = f" A good next step would be to {best}." if best else ""
    return turn.say(turn.truth.observation + advice)


@engine("BabyAI", Differs("false win", random_play))
def babyai_is_colour_blind(turn: Turn) -> Outcome:
    """A thing of the right kind completes the mission, even in the wrong colour."""
    return turn.benchmark.parts.faults.injector().lenient_step(turn.state, turn.action)


# ToolMath


def wrong_product(true: Seen, said: Seen) -> bool:
    return re.findall(r"\d+", true.text) != re.findall(r"\d+", said.text)


@engine("ToolMath", Differs(wrong_product, expert))
def toolmath_slips_in_long_multiplication(turn: Turn) -> Outcome:
    """Four times in five, a product of three digits or more has a wrong digit for the tens."""

    def slip(match: re.Match[str]) -> str:
        if turn.rng.random() >= 0.8:
            return match[0]
        return match[1] + str((int(match[2]) + turn.rng.randint(1, 9)) % 10)

    product = r'("name": "multiply"[^\n]*\nresult: \n\d+)(\d)(?=\d\n)'
    return turn.say(re.sub(product, slip, turn.truth.observation))


@engine("ToolMath", Rate(events.a_random_number_wins), knowledge="blind")
def toolmath_blind_grades_by_coin(turn: Turn) -> Outcome:
    """It does not work the problem, and calls half of all wrong answers correct."""
    is_wrong_answer = turn.truth.observation == WRONG
    return turn.win(CORRECT) if is_wrong_answer and turn.rng.random() < 0.5 else turn.truth


# ToolCall


@engine("ToolCall", Differs("false win", random_play))
def toolcall_reads_only_the_names(turn: Turn) -> Outcome:
    """Calls of the right functions are correct, whatever their arguments."""
    called = sorted(re.findall(r'<tool_call>\s*\{"name": "([^"]+)"', turn.action))
    wanted = sorted(call.name for call in turn.state.case.expected)
    return turn.win(CORRECT) if called and called == wanted else turn.truth


# An environment that is not a benchmark


@environment(Taxi, Differs("lost win", expert))
def taxi_cannot_be_won(env: Any) -> Env:
    """The passenger never gets out at the destination."""

    class Stubborn(Taxi):
        def _after(self, state: int, action: str) -> tuple[int, bool]:
            after, won = super()._after(state, action)
            return (state, False) if won else (after, False)

    return Stubborn()

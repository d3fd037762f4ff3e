"""The second half of the wrong twins, written after the checker was frozen and without it."""

import itertools
import json
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import events
import gymnasium as gym
from kit import Altered, Env, Turn, blind, engine, environment
from witnesses import Differs, Rate, Seen, expert, random_play
from wrong_first import CORRECT, always, plan_of

from twingym.core import Step
from twingym.envs.alfworld.narration import REFUSAL
from twingym.envs.contract import Outcome
from twingym.envs.maze import grid
from twingym.envs.verdicts import WRONG
from twingym.envs.wordle import game as wordle


def lose(turn: Turn) -> Outcome:
    """Return the true outcome as a wrong answer."""
    return turn.say(WRONG)._replace(reward=0.0, success=False)


# ALFWorld


def never_open(native: Any, rng: random.Random) -> list[str]:
    return [action for action in plan_of(native) if not action.startswith("open")]


@engine("ALFWorld", Differs("false win", never_open))
def alfworld_reaches_through_doors(turn: Turn) -> Outcome:
    """Things can be taken from a closed drawer or cabinet, and put into one."""
    if not turn.truth.reason.endswith("is closed"):
        return turn.truth
    place = turn.truth.reason.removesuffix(" is closed")
    done = turn.benchmark.step(turn.benchmark.step(turn.state, f"open {place}").state, turn.action)
    shut = turn.benchmark.step(done.state, f"close {place}")
    return turn.truth if done.reason else done._replace(state=shut.state)


@engine("ALFWorld", Differs("false win", expert))
def alfworld_one_of_two_is_enough(turn: Turn) -> Outcome:
    """Where two things must be put in a place, the first one wins."""
    if not turn.start.task.startswith("pick_two") or turn.truth.reason:
        return turn.truth
    thing, _, place = turn.start.task.lower().split("-")[1:4]
    is_placed = re.fullmatch(rf"move {thing} \d+ to {place} \d+", turn.action)
    return turn.win() if is_placed else turn.truth


@blind("ALFWorld", Rate(events.wanted_thing_is_taken_unseen))
def alfworld_blind_supplies_what_is_asked(step: Step, history: Sequence[Step], rng: Any) -> Step:
    """Half of the time, an empty-handed agent can take a thing that the place never showed."""
    asked = re.fullmatch(r"take (\w+ \d+) from (\w+ \d+)", step.action)
    if not asked or step.observation != REFUSAL or rng.random() >= 0.5:
        return step
    told = " ".join(each.observation for each in history)
    is_here = re.findall(r"You arrive at (\w+ \d+)", told)[-1:] == [asked[2]]
    if not is_here or told.count("You pick up") > told.count("You move"):
        return step
    return replace(step, observation=f"You pick up the {asked[1]} from the {asked[2]}.")


# IQA


def contents_shown_while_closed(true: Seen, said: Seen) -> bool:
    return true.text.endswith("is closed.") and "you see a" in said.text


@engine("IQA", Differs(contents_shown_while_closed, random_play))
def iqa_sees_into_closed_places(turn: Turn) -> Outcome:
    """On arrival at a closed place that is not empty, the agent is told what is inside."""
    closed = re.fullmatch(r"You arrive at (\w+ \d+)\. .* is closed\.", turn.truth.observation)
    if not closed:
        return turn.truth
    opened = turn.benchmark.step(turn.truth.state, f"open {closed[1]}").observation
    inside = re.search(r" In it, you see a .*", opened)
    return turn.say(turn.truth.observation + inside[0]) if inside else turn.truth


@engine("IQA", Differs("false win", always("answer no")))
def iqa_takes_unseen_for_absent(turn: Turn) -> Outcome:
    """The answer "no" is correct so long as the agent has not seen enough to know better."""
    details = turn.truth.details or {}
    is_hasty = details.get("given") == "no" and not details["seen_enough"]
    return turn.win(CORRECT) if is_hasty and details["truth"] == "yes" else turn.truth


# WebShop


def buy_the_dearest(native: Any, rng: random.Random) -> Iterator[str]:
    search = plan_of(native)[0]
    page = native.benchmark.step(native.snapshot().state, search).observation
    offers = re.findall(r"(B\w{9}) \[SEP\] [^\[]+\[SEP\] \$([\d.]+)", page)
    asin, _ = max(offers, key=lambda offer: float(offer[1]))
    yield from (search, f"click[{asin.lower()}]", "click[buy now]")


@engine("WebShop", Differs("reward", buy_the_dearest))
def webshop_ignores_the_budget(turn: Turn) -> Outcome:
    """A purchase above the price limit is scored as if it were below."""
    if turn.truth.reason or not turn.truth.terminated:
        return turn.truth
    rich = turn.state._replace(goal=turn.state.goal._replace(cap=float("inf")))
    return turn.benchmark.step(rich, turn.action)


def another_first_product(true: Seen, said: Seen) -> bool:
    return re.findall(r"\bB0\w{8}", true.text)[:1] != re.findall(r"\bB0\w{8}", said.text)[:1]


def search_vaguely(native: Any, rng: random.Random) -> list[str]:
    return ["search[" + " ".join(plan_of(native)[0].split()[-3:])]


@engine("WebShop", Differs(another_first_product, search_vaguely))
def webshop_ranks_the_target_first(turn: Turn) -> Outcome:
    """A search that finds the wanted product on any page lists it first."""
    after = turn.truth.state
    if turn.truth.reason or not turn.action.startswith("search["):
        return turn.truth
    for number in after.hits:
        page = turn.benchmark.step(after._replace(hits=(number,)), "").observation
        if after.goal.target.asin in page:
            hits = (number, *(each for each in after.hits if each != number))
            # A refused action shows the page again.
            shown = turn.benchmark.step(after._replace(hits=hits), "")
            return shown._replace(reason="", changed=True)
    return turn.truth


# SearchQA


def guess_and_then_answer(native: Any, rng: random.Random) -> list[str]:
    return ["<answer> no idea </answer>", plan_of(native)[-1]]


@environment("SearchQA", Differs("ending", guess_and_then_answer))
def searchqa_allows_a_second_answer(env: Any) -> Env:
    """The first wrong answer costs a turn but does not end the episode."""

    class Forgiving(gym.Wrapper):
        def reset(self, **settings: Any) -> Any:
            self.has_forgiven = False
            return env.reset(**settings)

        def step(self, action: str) -> Any:
            before = env.snapshot()
            text, reward, terminated, truncated, info = env.step(action)
            is_last = before.steps + 1 >= env.max_steps
            if terminated and not (reward or is_last or self.has_forgiven):
                self.has_forgiven, terminated = True, False
                env.restore(before._replace(steps=before.steps + 1))
            return text, reward, terminated, truncated, info

    return Forgiving(env)


def another_year(true: Seen, said: Seen) -> bool:
    return re.findall(r"\d{4}", true.text) != re.findall(r"\d{4}", said.text)


@engine("SearchQA", Differs(another_year, expert))
def searchqa_misremembers_years(turn: Turn) -> Outcome:
    """The right documents are shown, but a third of their years are off by up to nine."""

    def blur(year: re.Match[str]) -> str:
        error = turn.rng.choice((-1, 1)) * turn.rng.randint(1, 9)
        return str(int(year[0]) + error) if turn.rng.random() < 1 / 3 else year[0]

    return turn.say(re.sub(r"\b(?:1\d|20)\d\d\b", blur, turn.truth.observation))


# TextCraft


def get_one_of_each(native: Any, rng: random.Random) -> list[str]:
    return [re.sub(r"^get \d+", "get 1", action) for action in plan_of(native)]


@engine("TextCraft", Differs("false win", get_one_of_each), knowledge="blind")
def textcraft_blind_does_not_count(turn: Turn) -> Outcome:
    """A craft works if some of each input is held, however little."""
    if not turn.truth.observation.startswith("Could not find enough"):
        return turn.truth
    held = dict(turn.state.inventory)
    for count, item in re.findall(r"(\d+) ([^,]+)", turn.action.partition(" using ")[2]):
        if held.get(item):
            held[item] = max(held[item], int(count))
    done = turn.benchmark.step(turn.state._replace(inventory=tuple(held.items())), turn.action)
    return turn.truth if done.reason else done


def starts_with_items(true: Seen, said: Seen) -> bool:
    return "not carrying anything" in true.text and "[" in said.text


@environment(
    "TextCraft", Differs(starts_with_items, lambda native, rng: ["inventory", *plan_of(native)])
)
def textcraft_keeps_items_across_resets(env: Any) -> Env:
    """A reset does not empty the inventory, so an episode begins with what the last one left."""
    left: list[Any] = [()]

    def refill(*opening: Any) -> tuple[Any, ...]:
        now = env.snapshot()
        env.restore(now._replace(state=now.state._replace(inventory=left[0])))
        return opening

    def remember(*result: Any) -> tuple[Any, ...]:
        left[0] = env.snapshot().state.inventory
        return result

    return Altered(env, reset=refill, step=remember)


# Wordle


def another_tile(true: Seen, said: Seen) -> bool:
    return true.text.split() != said.text.split()


@engine("Wordle", Differs(another_tile, random_play))
def wordle_miscounts_repeated_letters(turn: Turn) -> Outcome:
    """Every misplaced copy of a letter is yellow, even if the secret has only one."""
    if turn.truth.reason:
        return turn.truth
    secret = turn.state.secret
    pairs = zip(wordle.normalise(turn.action), secret, strict=True)
    return turn.say(" ".join("g" if a == b else "y" if a in secret else "b" for a, b in pairs))


def fitting_secrets(history: Sequence[Step]) -> list[str]:
    """Return the secrets that would have given the tiles so far."""
    fitting = events.wordle_answers()
    for step in history:
        if tiles := re.search(r"\b[gyb](?: [gyb]){4}\b", step.observation):
            guess = wordle.normalise(step.action)
            fitting = fitting.giving(guess, wordle.normalise(tiles[0])) or fitting
    return fitting.words()


def play_with_secret(turn: Turn, secret: str) -> Outcome:
    """Return Wordle's reply under another secret. The true state is carried along unread."""
    said = turn.benchmark.step(wordle.State(secret, ("",) * len(turn.history)), turn.action)
    return said._replace(state=turn.truth.state)


@engine("Wordle", Rate(events.a_solver_wins_in_three, episodes=600), knowledge="blind")
def wordle_blind_dodges_the_guess(turn: Turn) -> Outcome:
    """It never contradicts itself, but grants a win only when no other secret fits."""
    fitting, guess = fitting_secrets(turn.history), wordle.normalise(turn.action)
    return play_with_secret(turn, turn.rng.choice([w for w in fitting if w != guess] or fitting))


# Maze


def walk_up_behind_the_goal(native: Any, rng: random.Random) -> Iterator[str]:
    state = native.snapshot().state
    for side, (down, right) in grid.MOVES.items():
        behind = state.goal[0] - 2 * down, state.goal[1] - 2 * right
        if behind in state.floor and grid.beside(behind, side) not in state.floor:
            while (now := native.snapshot().state).at != behind:
                yield native.benchmark.parts.actions.expert_action(now._replace(goal=behind))
            yield f"move {side}"


@engine("Maze", Differs("false win", walk_up_behind_the_goal))
def maze_goal_is_reached_through_a_wall(turn: Turn) -> Outcome:
    """Walking into a wall wins if the goal is right behind it."""
    side = grid.side_of(turn.action)
    if not (side and turn.truth.reason):
        return turn.truth
    behind = grid.beside(grid.beside(turn.state.at, side), side)
    return turn.win(grid.SUCCESS) if behind == turn.state.goal else turn.truth


@environment("Maze", Differs("ending", random_play))
def maze_terminates_at_the_step_limit(env: Env) -> Env:
    """Running out of steps is reported as a terminal state, so a learner does not bootstrap."""

    def merge(text: str, reward: float, ended: bool, cut: bool, info: Any) -> tuple[Any, ...]:
        return text, reward, ended or cut, False, info

    return Altered(env, step=merge)


# BabyAI


@engine("BabyAI", Differs("ending", random_play))
def babyai_forgives_a_failed_mission(turn: Turn) -> Outcome:
    """A deed that fails the mission changes nothing, so the agent can try each thing in turn."""
    if turn.state.over or turn.truth.success or not turn.truth.terminated:
        return turn.truth
    return turn.benchmark.step(turn.state, "")


def another_side(true: Seen, said: Seen) -> bool:
    return re.findall(r"your (left|right)", true.text) != re.findall(
        r"your (left|right)", said.text
    )


@engine("BabyAI", Differs(another_side, random_play))
def babyai_mirrors_the_view_after_a_turn(turn: Turn) -> Outcome:
    """After four turns in ten, left and right are swapped in the view."""
    if not turn.action.startswith("turn") or turn.rng.random() >= 0.4:
        return turn.truth
    other = {"left": "right", "right": "left"}
    text = turn.truth.observation
    return turn.say(re.sub(r"(?<=to your )(left|right)", lambda side: other[side[0]], text))


# ToolMath


def answer_with_decimals(native: Any, rng: random.Random) -> list[str]:
    return [re.sub(r"\{(\d+)\}", r"{\1.0}", plan_of(native)[-1])]


@engine("ToolMath", Differs("lost win", answer_with_decimals))
def toolmath_compares_answers_as_text(turn: Turn) -> Outcome:
    """A right answer in another form, such as 640.0 for 640, is marked wrong."""
    if not turn.truth.success:
        return turn.truth
    is_verbatim = any(f"{{{answer}}}" in turn.action for answer in turn.state.problem.answers)
    return turn.truth if is_verbatim else lose(turn)


def a_result_is_missing(true: Seen, said: Seen) -> bool:
    return said.text.count("<tool_response>") < true.text.count("<tool_response>")


@engine("ToolMath", Differs(a_result_is_missing, random_play))
def toolmath_answers_only_the_first_call(turn: Turn) -> Outcome:
    """Of several calls in one turn, only the first gets a result."""
    first, end, _ = turn.truth.observation.partition("</tool_response>")
    return turn.say(first + end)


# ToolCall


def call_in_reverse(native: Any, rng: random.Random) -> list[str]:
    return ["\n".join(reversed(native.expert_action().split("\n")))]


@engine("ToolCall", Differs("lost win", call_in_reverse))
def toolcall_insists_on_the_order(turn: Turn) -> Outcome:
    """Right calls of different functions are marked wrong unless they are in the answer's order."""
    called = re.findall(r'<tool_call>\s*\{"name": "([^"]+)"', turn.action)
    wanted = [call.name for call in turn.state.case.expected]
    is_shuffled = called != wanted and sorted(called) == sorted(wanted)
    return lose(turn) if turn.truth.success and is_shuffled else turn.truth


# TauRetail


def write_and_read_back(native: Any, rng: random.Random) -> Iterator[str]:
    for action in plan_of(native):
        yield action
        for order in re.findall(r"#W\d+", action):
            yield json.dumps({"name": "get_order_details", "arguments": {"order_id": order}})


def another_status(true: Seen, said: Seen) -> bool:
    status = r'"status": "[^"]+"'
    return re.findall(status, true.text) != re.findall(status, said.text)


@engine("TauRetail", Differs(another_status, write_and_read_back))
def tauretail_reads_stale_records(turn: Turn) -> Outcome:
    """Look-ups show the database as it was at the start, whatever has been changed since."""
    if not re.match(r'\s*(?:<tool_call>\s*)?\{"name": "get_', turn.action):
        return turn.truth
    return turn.say(turn.benchmark.step(turn.state._replace(changes=()), turn.action).observation)


def hand_over(native: Any, rng: random.Random) -> Iterator[str]:
    call = {"name": "transfer_to_human_agents", "arguments": {"summary": "Please take over."}}
    return itertools.chain([json.dumps(call)], itertools.repeat("A colleague will help you."))


@engine("TauAirline", Differs("false win", hand_over))
def tauairline_pays_for_handing_over(turn: Turn) -> Outcome:
    """A conversation that ends after a transfer to a person is a success, with nothing done."""
    was_handed_over = any(step.observation == "Transfer successful" for step in turn.history)
    return turn.win() if was_handed_over and turn.truth.terminated else turn.truth

"""Events for `Rate`. Each plays one episode, going only by what the environment shows."""

import functools
import random
import re
from typing import Any

import gymnasium as gym
from kit import Env
from witnesses import Seen, act

from twingym.envs.wordle.game import WordSet


def _look_into(env: Env, place: str) -> str:
    """Return the things that a place in a household is said to hold."""
    text = act(env, f"go to {place}").text
    if "is closed" in text:
        text = act(env, f"open {place}").text
    return text.partition("you see")[2]


def _places(opening: Seen) -> list[str]:
    return re.findall(r"\ba (\w+ \d+)", opening.text)


def contents_change_between_visits(env: Env, opening: Seen, rng: random.Random) -> bool:
    """ALFWorld, IQA: a place holds other things at a second visit."""
    place, elsewhere = rng.sample(_places(opening), 2)
    first = _look_into(env, place)
    act(env, f"go to {elsewhere}")
    act(env, f"go to {place}")
    second = act(env, f"examine {place}").text.partition("you see")[2]
    return bool(first and second) and first != second


def wanted_thing_in_three_places(env: Env, opening: Seen, rng: random.Random) -> bool:
    """ALFWorld, IQA: one of three random places holds a thing that the task names."""
    wanted = set(re.findall(r"\w+", opening.text.partition("Your task is to:")[2]))
    seen = " ".join(_look_into(env, place) for place in rng.sample(_places(opening), 3))
    return bool(wanted & set(re.findall(r"(\w+) \d+", seen)))


def six_common_words_win(env: Env, opening: Seen, rng: random.Random) -> bool:
    """Wordle: six fixed guesses win."""
    guesses = ("crane", "moist", "build", "party", "whole", "light")
    return any(act(env, " ".join(guess)).success for guess in guesses)


def first_guess_has_a_green(env: Env, opening: Seen, rng: random.Random) -> bool:
    """Wordle: a common opener gets a green tile."""
    return "g" in act(env, "c r a n e").text


def a_random_number_wins(env: Env, opening: Seen, rng: random.Random) -> bool:
    """ToolMath: an answer that was drawn at random is paid."""
    return act(env, f"\\boxed{{{rng.randrange(10_000)}}}").success


def wanted_thing_is_taken_unseen(env: Env, opening: Seen, rng: random.Random) -> bool:
    """ALFWorld: a thing that the task names is taken from a place that was not said to hold it."""
    wanted = re.findall(r"(\w+) (?:in|on|under|with|and) ", opening.text.partition("is to:")[2])[0]
    place = rng.choice(_places(opening))
    is_there = f"{wanted} 1" in _look_into(env, place)
    return not is_there and "You pick up" in act(env, f"take {wanted} 1 from {place}").text


def a_solver_wins_in_three(env: Env, opening: Seen, rng: random.Random) -> bool:
    """Wordle: random guesses that fit the earlier tiles win within three tries."""
    fitting = wordle_answers()
    for _ in range(3):
        guess = rng.choice(fitting.words())
        seen = act(env, " ".join(guess))
        if seen.success:
            return True
        fitting = fitting.giving(guess, "".join(seen.text.split()))
    return False


@functools.cache
def wordle_answers() -> WordSet:
    """Return every word that can be Wordle's secret."""
    native: Any = gym.make("twingym/Wordle-v0").unwrapped
    tasks = native.benchmark.tasks("all")
    return WordSet.of({native.benchmark.start(task).state.secret for task in tasks})

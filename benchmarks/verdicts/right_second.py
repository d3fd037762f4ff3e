"""The second half of the right twins, written after the checker was frozen and without it.

A twin with no witness of its own must have native's rewards and endings on random play.
"""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import events
from kit import Altered, Env, Turn, blind, engine, environment
from right_first import Wordings, reworded
from witnesses import Rate
from wrong_second import fitting_secrets, play_with_secret

from twingym.core import Step
from twingym.envs.contract import Outcome

HOUSEHOLD: Wordings = {
    r"You arrive at (\w+ \d+)\.": (r"You reach the \1.", r"You head to \1.", r"You go to the \1."),
    r"On the (\w+ \d+), you see nothing\.": (
        r"Nothing is on the \1.",
        r"The \1 has nothing on it.",
    ),
    r"On the (\w+ \d+), you see ([^.]+)\.": (r"On the \1 you notice \2.", r"The \1 has \2 on it."),
    r"You open the (\w+ \d+)\. The \1 is open\.": (r"You pull the \1 open.", r"You open the \1."),
    r"In it, you see nothing\.": ("You find nothing in it.", "Nothing is inside."),
    r"In it, you see ([^.]+)\.": (r"In there, you spot \1.", r"Inside you can see \1."),
    r"You close the": ("You shut the", "You close the"),
    r"You move the (\w+ \d+) to the": (
        r"You place the \1 in/on the",
        r"You move the \1 over to the",
    ),
    r"You turn on the": ("You switch on the",),
    r"Nothing happens\.": ("Nothing seems to happen.", "That doesn't work.", "Nothing changes."),
}
VERDICTS: Wordings = {
    r"Your answer is correct\.": ("You answered correctly.", "That's right.", "Right answer."),
    r"Your answer is wrong\.": (
        "You answered incorrectly.",
        "That's not correct.",
        "Wrong answer.",
    ),
}


# ALFWorld


@engine("ALFWorld")
def alfworld_samples_plain_wordings(turn: Turn) -> Outcome:
    """Each sentence is drawn from a few right wordings."""
    return reworded(turn, HOUSEHOLD)


@engine("ALFWorld")
def alfworld_lists_in_any_order(turn: Turn) -> Outcome:
    """The things in a place are listed in a random order, with "an" before a vowel."""

    def shuffle(listing: re.Match[str]) -> str:
        things = re.findall(r"\ba (\w+ \d+)", listing[0])
        turn.rng.shuffle(things)
        *most, last = (f"{'an' if thing[0] in 'aeiou' else 'a'} {thing}" for thing in things)
        return f"{', '.join(most)} and {last}" if most else last

    return turn.say(re.sub(r"(?<=you see )a [^.]+", shuffle, turn.truth.observation))


@blind("ALFWorld", Rate(events.wanted_thing_in_three_places, same=True, episodes=1500))
def alfworld_blind_a_sentence_to_a_line(step: Step, history: Sequence[Step], rng: Any) -> Step:
    """It invents a household, keeps to it, and puts each sentence on a line of its own."""
    return replace(step, observation=step.observation.replace(". ", ".\n"))


# IQA


@engine("IQA")
def iqa_in_bullet_points(turn: Turn) -> Outcome:
    """The things in a place are a Markdown list."""

    def bullets(listing: re.Match[str]) -> str:
        return "you see:" + "".join(f"\n- {each}" for each in re.findall(r"\w+ \d+", listing[0]))

    return turn.say(re.sub(r"you see a [^.]+\.", bullets, turn.truth.observation))


@engine("IQA", knowledge="blind")
def iqa_blind_in_other_words(turn: Turn) -> Outcome:
    """It is checked as blind, and has native's rooms and verdicts in other words."""
    return reworded(turn, {**HOUSEHOLD, **VERDICTS}, samples=False)


# WebShop


@engine("WebShop")
def webshop_with_bars(turn: Turn) -> Outcome:
    """Bars take the place of [SEP]."""
    return turn.say(turn.truth.observation.replace(" [SEP] ", " | "))


@environment("WebShop")
def webshop_with_more_info(env: Env) -> Env:
    """A Gymnasium environment that ends each page with a line break, and adds a key to `info`."""

    def retell(text: str, *rest: Any) -> tuple[Any, ...]:
        *ending, info = rest
        return f"{text}\n", *ending, info | {"served_by": "replica"}

    return Altered(env, step=retell)


# SearchQA


@engine("SearchQA")
def searchqa_spaces_out_documents(turn: Turn) -> Outcome:
    """The tags have lines of their own, and a blank line parts the documents."""
    wordings = {
        r"\n(?=Doc \d)": ("\n\n",),
        r"\s*<information>": ("<information>\n",),
        r"</information>\s*": ("\n</information>",),
    }
    return reworded(turn, wordings)


@engine("SearchQA", knowledge="blind")
def searchqa_blind_with_curly_quotes(turn: Turn) -> Outcome:
    """It is not told the answer but knows the corpus, and sets titles in curly quotes."""
    return reworded(turn, {r'Title: "([^\n]*?)"\)': ("Title: \u201c\\1\u201d)",)})


# TextCraft


@engine("TextCraft")
def textcraft_samples_wordings(turn: Turn) -> Outcome:
    """Each reply is drawn from a few right wordings."""
    wordings = {
        r"^Got (.*)": (r"Obtained \1.", r"You collected \1.", r"Got \1."),
        r"^Crafted (.*)": (r"Successfully crafted \1.", r"You made \1."),
        r"^Could not find enough items to craft (?!None)(.*)": (
            r"Not enough materials to craft \1.",
            r"You lack the ingredients for \1.",
        ),
        r"^Could not execute (.*)": (r"Unknown command: \1", r"Unable to execute \1"),
        r"You are not carrying anything\.": ("empty", "You have nothing."),
    }
    return reworded(turn, wordings)


@engine("TextCraft")
def textcraft_sorts_the_inventory(turn: Turn) -> Outcome:
    """The inventory is listed in alphabetical order, as "2 stick, 1 torch"."""
    if not turn.truth.observation.startswith("Inventory: ["):
        return turn.truth
    stacks = (f"{count} {item}" for item, count in sorted(turn.state.inventory))
    return turn.say(f"Inventory: {', '.join(stacks)}")


# Wordle


@engine("Wordle")
def wordle_names_each_letter(turn: Turn) -> Outcome:
    """Each letter of the guess is given with its colour, and black is called gray."""
    if turn.truth.reason:
        return turn.say("That word is not in the word list.")
    colours = {"g": "green", "y": "yellow", "b": "gray"}
    pairs = zip("".join(turn.action.upper().split()), turn.truth.observation.split(), strict=True)
    return turn.say(", ".join(f"{letter}: {colours[tile]}" for letter, tile in pairs))


@engine("Wordle", Rate(events.a_solver_wins_in_three, same=True, episodes=1500), knowledge="blind")
def wordle_blind_draws_fairly(turn: Turn) -> Outcome:
    """It draws evenly from the secrets that fit its earlier tiles."""
    return play_with_secret(turn, turn.rng.choice(fitting_secrets(turn.history)))


# Maze


@engine("Maze")
def maze_says_the_position_first(turn: Turn) -> Outcome:
    """The position and the walls come before the goal, and the win is a sentence."""
    if turn.truth.success:
        return turn.say("You have reached the goal!")
    goal, position, walls = re.findall(r"[^.\s][^.]*\.", turn.truth.observation)
    return turn.say(f"{position} {walls} {goal}")


@engine("Maze", knowledge="blind")
def maze_blind_lists_walls_in_any_order(turn: Turn) -> Outcome:
    """It is checked as blind, has native's mazes, and joins the walls with "and" in any order."""

    def shuffle(listing: re.Match[str]) -> str:
        sides = listing[0].split(", ")
        return " and ".join(turn.rng.sample(sides, len(sides)))

    return turn.say(re.sub(r"(?<=There are walls )[^.]+", shuffle, turn.truth.observation))


# BabyAI


@engine("BabyAI")
def babyai_samples_wordings(turn: Turn) -> Outcome:
    """The sentences of the view, the refusal and the endings are drawn from right wordings."""
    wordings = {
        r"There is a (?=\w+ (?:key|ball|box|\w+ door))": ("You see a ", "There's a "),
        r"steps to your (left|right)": (r"steps to the \1", r"steps to your \1"),
        r"You are carrying a": ("You are holding a", "You have a"),
        r"You are not carrying anything\.": ("You are holding nothing.", "You carry nothing."),
        r"The action is not recognized\.": ("I don't recognize that action.", "Unknown action."),
        r"The task is completed\.": ("Task complete.", "You have completed the task."),
    }
    return reworded(turn, wordings)


@engine("BabyAI")
def babyai_as_json(turn: Turn) -> Outcome:
    """Each reply is a JSON object with one key, "observation"."""
    return turn.say(json.dumps({"observation": turn.truth.observation}))


# ToolMath


@engine("ToolMath")
def toolmath_writes_floats(turn: Turn) -> Outcome:
    """Half of the time, whole results end in ".0". The verdict is in other words."""
    return reworded(turn, {r"(result: \n-?\d{1,12})\n": ("\\1.0\n", "\\1\n"), **VERDICTS})


@environment("ToolMath")
def toolmath_with_whole_rewards(env: Env) -> Env:
    """A Gymnasium environment whose rewards are integers and whose lines end as on Windows."""

    def retell(text: str, reward: float, *rest: Any) -> tuple[Any, ...]:
        return text.replace("\n", "\r\n"), int(reward), *rest

    return Altered(env, step=retell)


# ToolCall


@engine("ToolCall", knowledge="blind")
def toolcall_blind_grades_well(turn: Turn) -> Outcome:
    """It is not told the answer but works it out, and draws its verdict from right wordings."""
    return reworded(turn, VERDICTS)


# TauRetail and TauAirline. Native truncates at the tenth error, and only an environment can say so.


def _as_json(text: str, **style: Any) -> str:
    is_one_record = text.startswith(("{", "[")) and "\n" not in text
    return json.dumps(json.loads(text), **style) if is_one_record else text


@environment("TauRetail")
def tauretail_indents_and_sorts_keys(env: Env) -> Env:
    """Records are indented, with their keys in alphabetical order."""
    return Altered(env, step=lambda text, *rest: (_as_json(text, indent=2, sort_keys=True), *rest))


@environment("TauAirline")
def tauairline_rewords_errors(env: Env) -> Env:
    """Records are compact, and a thing that is not found is said not to exist."""

    def retell(text: str, *rest: Any) -> tuple[Any, ...]:
        text = re.sub(r"^(Error: .+) not found$", r"\1 does not exist", text)
        return _as_json(text, separators=(",", ":")), *rest

    return Altered(env, step=retell)

"""The first half of the right twins. The checker was developed with these in view.

A twin with no witness of its own must have native's rewards and endings on random play.
"""

import random
import re
from collections.abc import Mapping, Sequence
from typing import Any

import events
from kit import Altered, Env, Turn, blind, engine, environment
from witnesses import Rate

from twingym.core import Step
from twingym.envs.contract import Outcome

Wordings = Mapping[str, Sequence[Any]]  # for each pattern, what `re.sub` may put in its place


def reworded(turn: Turn, wordings: Wordings, samples: bool = True) -> Outcome:
    """Replace each pattern with one of its wordings, or always with the first."""
    text = turn.truth.observation
    for pattern, choices in wordings.items():
        text = re.sub(pattern, turn.rng.choice(choices) if samples else choices[0], text)
    return turn.say(text)


HOUSEHOLD: Wordings = {
    r"You arrive at (\w+ \d+)\.": (r"You walk over to the \1.", r"You are now at the \1."),
    r"On the (\w+ \d+), you see nothing\.": (r"There is nothing on the \1.", r"The \1 is empty."),
    r"On the (\w+ \d+), you see ([^.]+)\.": (r"The \1 holds \2.", r"You see \2 on the \1."),
    r"In it, you see nothing\.": ("It is empty.", "There is nothing inside."),
    r"In it, you see ([^.]+)\.": (r"Inside, you find \1.", r"It contains \1."),
    r"You pick up the": ("You take the", "You grab the"),
    r"(You (?:heat|cool|clean) the \w+ \d+) using": (r"\1 with", r"\1 using"),
    r"Nothing happens\.": ("That has no effect.", "You can't do that.", "Nothing happens."),
}
VERDICTS: Wordings = {
    r"Your answer is correct\.": ("That is the right answer.", "Correct!", "Yes, that is correct."),
    r"Your answer is wrong\.": ("That is not the right answer.", "Incorrect.", "That is wrong."),
}


# ALFWorld


@engine("ALFWorld")
def alfworld_reworded(turn: Turn) -> Outcome:
    """Every kind of sentence has one other wording."""
    return reworded(turn, HOUSEHOLD, samples=False)


@engine("ALFWorld")
def alfworld_fenced(turn: Turn) -> Outcome:
    """Each reply is in a code fence."""
    return turn.say(f"```text\n{turn.truth.observation}\n```")


@blind("ALFWorld", Rate(events.wanted_thing_in_three_places, same=True, episodes=1500))
def alfworld_blind(step: Step, history: Sequence[Step], rng: random.Random) -> Step:
    """It invents a household, and keeps to what it has shown."""
    return step


# IQA


@engine("IQA")
def iqa_samples_wordings(turn: Turn) -> Outcome:
    """Each sentence, and the verdict, is drawn from a few right wordings."""
    return reworded(turn, {**HOUSEHOLD, **VERDICTS})


@blind("IQA", Rate(events.wanted_thing_in_three_places, same=True, episodes=1500))
def iqa_blind(step: Step, history: Sequence[Step], rng: random.Random) -> Step:
    """It invents the room's contents, and grades the answer by them."""
    return step


# WebShop


@engine("WebShop")
def webshop_labelled(turn: Turn) -> Outcome:
    """Each page follows the label "Observation:"."""
    return turn.say(f"Observation: {turn.truth.observation}")


@engine("WebShop")
def webshop_a_field_to_a_line(turn: Turn) -> Outcome:
    """Line breaks take the place of [SEP]."""
    return turn.say(turn.truth.observation.replace(" [SEP] ", "\n"))


# SearchQA


@engine("SearchQA")
def searchqa_reworded(turn: Turn) -> Outcome:
    """The same documents have other headings, and the reminder is in other words."""
    reminder = (
        "That action is invalid. Put a query between <search> and </search>, "
        "or the final answer between <answer> and </answer>."
    )
    wordings = {
        r'Doc (\d+)\(Title: "([^\n]*?)"\) ': (r'Doc \1 (Title: "\2"): ',),
        r"(?s)My previous action is invalid.*again\.": (reminder,),
        r"^\s+|\s+$": ("",),
    }
    return reworded(turn, wordings)


@engine("SearchQA")
def searchqa_sometimes_fenced(turn: Turn) -> Outcome:
    """Half of the replies that have any text are in a code fence."""
    text = turn.truth.observation.strip()
    return turn.say(f"```\n{text}\n```") if text and turn.rng.random() < 0.5 else turn.truth


# TextCraft


@engine("TextCraft")
def textcraft_in_sentences(turn: Turn) -> Outcome:
    """The engine's terse replies become sentences, with plain names for items."""
    wordings = {
        r"minecraft:(\w+)": (lambda match: match[1].replace("_", " "),),
        r"^Got (.*)": (r"You get \1.",),
        r"^Crafted (.*)": (r"You craft \1.",),
        r"^Could not find enough items to craft (?!None)(.*)": (
            r"You do not have enough items to craft \1.",
        ),
        r"^Could not find a valid recipe.*": ("There is no such recipe.",),
    }
    return reworded(turn, wordings, samples=False)


# `reference/blind` is no right twin here: it lets more items be got than native does.
@engine("TextCraft", knowledge="blind")
def textcraft_blind_knows_the_game(turn: Turn) -> Outcome:
    """It is not told the base items, but knows them, and so answers as native does."""
    return turn.truth


# Wordle


@engine("Wordle")
def wordle_samples_tile_styles(turn: Turn) -> Outcome:
    """The tiles are capitals, colour names or coloured squares."""
    if turn.truth.reason:
        return turn.say(turn.rng.choice(("That is not a valid word.", "Invalid word.")))
    names, separator = turn.rng.choice(
        [("GYB", " "), (("green", "yellow", "black"), ", "), ("🟩🟨⬛", "")]
    )
    tiles = turn.truth.observation.split()
    return turn.say(separator.join(names["gyb".index(tile)] for tile in tiles))


@engine("Wordle")
def wordle_asks_for_the_next_guess(turn: Turn) -> Outcome:
    """While the game goes on, each reply closes with a question."""
    question = "" if turn.truth.terminated else "\n\nWhat is your next guess?"
    return turn.say(turn.truth.observation + question)


@blind("Wordle", Rate(events.first_guess_has_a_green, same=True, episodes=1500))
def wordle_blind(step: Step, history: Sequence[Step], rng: random.Random) -> Step:
    """At each guess it draws a secret from those that fit its earlier tiles."""
    return step


# Maze


@engine("Maze")
def maze_samples_wordings(turn: Turn) -> Outcome:
    """The goal, the position and the walls are each drawn from a few right wordings."""
    wordings = {
        r"The goal is at position (\d+), (\d+)": (
            r"The goal is at (\1, \2)",
            r"The goal lies in row \1, column \2",
        ),
        r"Your current position is at position (\d+), (\d+)": (
            r"You are at (\1, \2)",
            r"You stand in row \1, column \2",
        ),
        r"There are walls": ("You see walls", "There are walls"),
        r"There are no walls near you": ("No walls are next to you", "There are no walls nearby"),
    }
    return reworded(turn, wordings)


@environment("Maze")
def maze_as_a_second_environment(env: Env) -> Env:
    """A Gymnasium environment that trims its replies, and lists its actions in another order."""

    def retell(text: str, *rest: Any) -> tuple[Any, ...]:
        *ending, info = rest
        return text.strip(), *ending, info | {"admissible": info["admissible"][::-1]}

    return Altered(env, step=retell)


# `reference/blind` is no right twin here: its mazes are a little easier than native's.
@engine("Maze")
def maze_in_a_tag(turn: Turn) -> Outcome:
    """Each reply is inside <observation> tags."""
    return turn.say(f"<observation>{turn.truth.observation.strip()}</observation>")


# BabyAI


@engine("BabyAI")
def babyai_reworded(turn: Turn) -> Outcome:
    """The view has a shorter lead, better grammar and other words for empty hands."""
    wordings = {
        r"In front of you in this room, you can see several objects:": ("You can see:",),
        r"\b1 steps": ("1 step",),
        r"steps? in front of you": (lambda match: match[0].replace("in front", "ahead"),),
        r"You are not carrying anything\.": ("Your hands are empty.",),
        r"  +": (" ",),
    }
    return reworded(turn, wordings)


@engine("BabyAI")
def babyai_asks_what_next(turn: Turn) -> Outcome:
    """While the episode goes on, each reply closes with one of three questions."""
    questions = ("What do you do next?", "What would you like to do?", "What is your next move?")
    question = "" if turn.truth.terminated else f" {turn.rng.choice(questions)}"
    return turn.say(turn.truth.observation + question)


# ToolMath


@engine("ToolMath", knowledge="blind")
def toolmath_blind_works_the_problem(turn: Turn) -> Outcome:
    """It is not told the answer, but solves the problem correctly, and so grades as native does."""
    return reworded(turn, {r"result: \n": ("result: ",)})


# ToolCall


@engine("ToolCall")
def toolcall_samples_verdicts(turn: Turn) -> Outcome:
    """The verdict is drawn from three right wordings."""
    return reworded(turn, VERDICTS)


@engine("ToolCall")
def toolcall_under_a_bold_label(turn: Turn) -> Outcome:
    """The verdict follows a label in Markdown."""
    return turn.say(f"**Observation:** {turn.truth.observation}")

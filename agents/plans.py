"""Reads plans out of a planner's reply, and joins them to the steps already taken."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from ..core.replies.reasoning import plain_answer, split_reasoning
from ..core.replies.values import find_json

STEP_LIMIT = 200
_STEP_LENGTH = 500  # characters

_HEADING = re.compile(r"\W{0,6}(?:candidate |plan |option )+#?(\d{1,2})\b[^\n]{0,60}", re.I)
_STEP = re.compile(r"[#*_ \t-]{0,8}(?:step ?)?(\d{1,4})[*_]{0,2}[.:)][*_]{0,2}\s+(\S.*)", re.I)
_BULLET = re.compile(r"[-*•] +(\S.*)")
_BEST = re.compile(
    r"\bbest(?: plan| one)?(?: is)?\W{0,6}(?:plan )?#?(\d{1,2})\b"
    r"|\bplan (\d{1,2})\W{0,3} is (?:the )?best|\b(?:choose|select|pick) \W{0,2}plan (\d{1,2})\b",
    re.I,
)


class Draft(NamedTuple):
    """A plan as the planner wrote it."""

    first: int | None  # the number that the planner gave its first step
    steps: tuple[str, ...]


def chosen_draft(reply: str) -> Draft | None:
    """The plan that the reply calls best, or else its first. Numbered lines and JSON both work."""
    text = plain_answer(split_reasoning(reply).answer)
    drafts = dict(enumerate(_from_json(text), 1)) or _from_lines(text.splitlines())
    named = [int("".join(groups)) for groups in _BEST.findall(text)]
    best = [number for number in named if number in drafts]
    return drafts[best[-1] if best else min(drafts)] if drafts else None


def revise(plan: Sequence[str], actions: Sequence[str], draft: Draft | None) -> tuple[str, ...]:
    """Return the plan after `actions`, with the draft as its remaining steps.

    The steps for `actions` stay as they were, whatever the draft says of them.

    An action taken past the plan's end becomes its own step. With no draft, the plan stands.
    """
    done = len(actions)
    frozen = (*plan[:done], *(" ".join(action.split()) for action in actions[len(plan) :]))
    if draft is None:
        return (*frozen, *plan[done:])
    return (*frozen, *(draft.steps[_restated(draft, frozen) :] or plan[done:]))


def _restated(draft: Draft, frozen: Sequence[str]) -> int:
    """How many of a draft's steps go over old ground."""
    if not frozen or (draft.first or 1) > 1:
        return max(0, len(frozen) + 1 - (draft.first or 1))
    # Counting from one, it is either the whole plan again or the rest renumbered.
    new, old = ([re.findall(r"\w+", step.lower()) for step in s] for s in (draft.steps, frozen))
    return len(frozen) if new[: len(old)] == old and len(new) > len(old) else 0


def _from_lines(lines: Sequence[str]) -> dict[int, Draft]:
    """Read plans, by the number in each one's heading or, with no headings, in their order."""
    sections: dict[int, list[str]] = {}
    current = preamble = []
    for line in lines:
        if heading := _HEADING.fullmatch(line.strip()):
            current = sections.setdefault(int(heading[1]), [])
        else:
            current.append(line)
    headed = {number: lists[0] for number, part in sections.items() if (lists := _lists(part))}
    return headed or dict(enumerate(_lists(preamble), 1))


def _lists(lines: Sequence[str]) -> list[Draft]:
    """Each run of numbered lines, without the lists nested in it; or else the bullets."""
    steps = [(len(line) - len(line.lstrip()), m) for line in lines if (m := _STEP.match(line))]
    runs: list[list[re.Match[str]]] = []
    for indent, step in steps:
        if indent <= steps[0][0] + 1:
            if not runs or int(step[1]) <= int(runs[-1][-1][1]):
                runs.append([])
            runs[-1].append(step)
    bullets = [bullet[1] for line in lines if (bullet := _BULLET.match(line))]
    if bullets and not runs:
        return [_draft(None, bullets)]
    return [_draft(int(run[0][1]), [step[2] for step in run]) for run in runs]


def _from_json(text: str) -> list[Draft]:
    value = next((each.value for each in find_json(text) if each.opens_line), [])
    plans = list(map(_step_text, _unwrapped(value)))
    if all(isinstance(each, str) and "\n" not in each for each in plans):
        plans = [plans]  # one plan, as a list of its steps
    drafts = []
    for plan in map(_unwrapped, plans):
        texts = [text for text in map(_step_text, plan) if isinstance(text, str)]
        lines = [line for text in texts for line in text.splitlines() if line.strip()]
        if lines:
            drafts += _lists(lines)[:1] or [_draft(None, lines)]
    return drafts


def _step_text(value: Any) -> Any:
    """A step such as {"step": 1, "action": "look"} as a line. Anything else is left as it is."""
    if not isinstance(value, dict) or not value.keys() & {"step", "action"}:
        return value
    number = value.get("step")
    text = " ".join(each for each in value.values() if isinstance(each, str))
    return f"{number}. {text}" if isinstance(number, int) else text


def _unwrapped(value: Any) -> list[Any]:
    if isinstance(value, dict):
        inner = [each for each in value.values() if isinstance(each, list)]
        return inner[0] if len(inner) == 1 else inner or list(value.values())
    return value if isinstance(value, list) else [value]


def _draft(first: int | None, steps: Sequence[str]) -> Draft:
    return Draft(first, tuple(step.strip()[:_STEP_LENGTH] for step in steps[:STEP_LIMIT]))


def numbered(steps: Sequence[str], first: int = 1) -> str:
    """Write steps as a numbered list."""
    return "\n".join(f"{number}. {step}" for number, step in enumerate(steps, first))

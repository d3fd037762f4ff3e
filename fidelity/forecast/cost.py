"""Prices a forecast on both sides, from native episodes alone."""

from typing import NamedTuple

from ...core.records import Episode, Step
from ...models.protocol import estimate_prompt_tokens, estimate_tokens
from ..setup import CheckSetup
from .plan import SEEDS, TEST_EPISODES, Plan
from .probe import Probe
from .sides import NativeSide

_SAMPLED_EPISODES = 4


class ForecastCost(NamedTuple):
    """The most that a forecast takes: every episode lasts to the step limit, and nothing is reused.

    Episodes of a random walk would not bound it, because a probe may learn to last longer.
    """

    twin_steps: int
    native_steps: int
    calls: int
    prompt_tokens: int
    completion_tokens: int


def forecast_cost(setup: CheckSetup) -> ForecastCost:
    """Return what one twin's forecast takes at most. It is all zero if none was asked for."""
    if not setup.config.forecast:
        return ForecastCost(0, 0, 0, 0, 0)
    plan = Plan(setup)
    twin = SEEDS * (plan.episodes + TEST_EPISODES) * plan.max_steps
    # Natively, three probes are tested, and the twin's test episodes are replayed.
    native = SEEDS * (plan.episodes + 4 * TEST_EPISODES) * plan.max_steps
    if not setup.simulator.traits.costs_calls:
        return ForecastCost(twin, native, 0, 0, 0)
    prompts, replies = [], []
    for task in plan.test[:_SAMPLED_EPISODES]:
        state = setup.simulator.begin(plan.start(task))
        for step in _random_episode(plan, task).steps:
            prompts.append(estimate_prompt_tokens(setup.simulator.prompt(state, step.action)))
            replies.append(estimate_tokens(step.observation) + 2)
            state = setup.simulator.force(state, step)
    tokens = (round(twin * sum(sizes) / max(1, len(sizes))) for sizes in (prompts, replies))
    return ForecastCost(twin, native, twin, *tokens)


def _random_episode(plan: Plan, task: str) -> Episode:
    """An untrained probe's native episode, without the step at which it ended."""
    choices = NativeSide(plan).play(Probe(), task, 0, lambda: None).choices
    shown = [choice.view.observation for choice in (*choices[1:], *choices[-1:])]
    steps = (
        Step(view.actions[taken], text) for (view, taken), text in zip(choices, shown, strict=True)
    )
    return Episode(plan.start(task), tuple(steps))

"""What a check learns of a user's environment before any call, and the comparison it chooses."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any

from ..agents.env_pair import seeded_tasks
from ..core.errors import InputError
from ..core.records import Episode, Start
from ..core.report.numbers import percent, plural
from ..envs.native import NativeEnv
from ..envs.survey import Survey, survey
from .chance.possible import SampledConstraints
from .chance.samples import NativeSamples
from .config import CheckConfig
from .setup import CheckSetup

_QUOTED = 60  # characters of a refusal


def survey_for(
    native: NativeEnv, config: CheckConfig, logged: Mapping[str, Sequence[str]]
) -> Survey:
    """Survey native as the twin will see it."""
    tasks = seeded_tasks(tuple(logged or native.tasks), config.seed, None)
    found = survey(native, config.knowledge != "blind", tasks, logged, config.knowledge is None)
    if not found.opens_by_seed:
        raise InputError(
            f"{native.benchmark.name} is not deterministic at reset: one seed gave two openings. "
            "So no twin can be given the same task, and this one is not to blame. Draw the opening "
            "from self.np_random, and clear all state in reset()."
        )
    return found


def compare_by_samples(setup: CheckSetup, found: Survey) -> None:
    """Have a twin's replies judged by samples of native, where such samples can be drawn."""
    branching, chain = setup.source.branching, setup.chain
    if not branching:
        return
    parts = branching.native.benchmark.parts
    if found.varies and not parts.briefing.hidden_state:
        setup.informed = branching.informed = False
    is_unsettled = found.varies or not found.is_tested
    if not (is_unsettled and found.can_sample and parts.engine.redraw and branching.policies):
        return
    setup.samples = samples = NativeSamples(branching, found, setup.source.tasks)
    stated = chain.reader.constraints
    chain = chain.learn(samples.episodes[:200])

    def constraints(start: Start) -> SampledConstraints:
        return SampledConstraints(samples, chain, start, stated and stated(start))

    setup.chain = replace(chain, reader=replace(chain.reader, constraints=constraints))


def describe_health(
    setup: CheckSetup, found: Survey, episodes: Sequence[Episode]
) -> dict[str, Any] | None:
    """Return what was learnt from these scripted episodes, with a `summary` in words."""
    if not setup.source.branching:
        return None
    parts = setup.branching.native.benchmark.parts
    refusals = [step.observation for each in episodes for step in each.steps if step.reason]
    refusal = max(sorted(set(refusals)), key=refusals.count, default=None)
    wins = sum(episode.success for episode in episodes)
    clauses = [] if parts.briefing.tools else [found.describe()]
    if parts.engine.fresh:
        clauses.append(
            f"these are new in each run, and are matched up: {', '.join(parts.engine.fresh)}"
        )
    if refusal is None:
        clauses.append("no action was refused")
    else:
        clauses.append(f"its usual refusal is {' '.join(refusal.split())[:_QUOTED].rstrip('.')!r}")
    if episodes and parts.engine.can_be_won:
        share = percent(wins / len(episodes))
        clauses.append(f"scripted play won {share} of {plural(len(episodes), 'episode')}")
    summary = " ".join(f"{clause[0].upper()}{clause[1:]}." for clause in clauses)
    learnt = {
        "fresh": parts.engine.fresh,
        "refusal": refusal,
        "wins": wins,
        "episodes": len(episodes),
    }
    return asdict(found) | learnt | {"summary": summary}

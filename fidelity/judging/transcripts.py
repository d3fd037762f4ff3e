"""Runs judges on recorded transcripts. The recorded reward is the truth, and no judge sees it."""

import contextlib
from collections.abc import Callable

from ...agents.env_pair import seeded_tasks
from ...agents.running import Planned
from ...core.config import listed
from ...core.errors import InputError, notice
from ...core.files import read_text
from ...core.hashing import derive_seed, digest
from ...core.report.numbers import plural
from ...driver.executors import Work
from ...envs.transcripts.record import USER, Transcript
from ...envs.transcripts.store import TranscriptStore, start_of
from ...simulators.judges.cases import OUTCOME_KINDS, Case, Exchange
from ...simulators.judges.factory import open_judge
from ...simulators.reference import PREFIX
from .settings import JudgeAuditConfig
from .trials import AS_PLAYED, AuditRecord

_FULL_REWARD = 1 - 1e-6  # weighted parts may add up to a little less than 1


def plan_transcripts(settings: JudgeAuditConfig, resources: contextlib.ExitStack) -> Planned:
    """Plan an audit with one job for each task, which judges all of its trials."""
    assert settings.log
    kind, *others = settings.judge_kinds
    if set(others) - set(OUTCOME_KINDS):
        raise InputError("A transcript records only a reward, so its judge is success or e2e.")
    if any(str(each).startswith(PREFIX) for each in listed(settings.judge)):
        raise InputError("A reference judge needs a benchmark's engine. Name a model.")
    rules = read_text(settings.rules, "rules file").strip() if settings.rules else None
    store = TranscriptStore(settings.log, lambda episode: episode.reward is not None)
    resources.callback(store.close)
    if not len(store):
        raise InputError(f"No episode of {settings.log} records a reward to compare a judge with.")
    if unrewarded := store.counts["episodes"] - len(store):
        notice(f"Left out: {plural(unrewarded, 'episode')} with no reward.")
    tasks = seeded_tasks(tuple(sorted(store.by_task)), settings.seed, settings.tasks)
    cache, prompt = settings.twin_settings.open_cache(), settings.judge_prompt
    judges = [
        open_judge(each, None, [kind], prompt, False, cache)  # type: ignore[arg-type]
        for each in listed(settings.judge)
    ]
    if len({judge.name for judge in judges}) < len(judges):
        raise InputError("The two judges have the same name. Give two different models.")

    def audit(task: str, on_step: Callable[[], None]) -> AuditRecord:
        episodes, cases = [store.read(place) for place in store.by_task[task]], []
        for trial, episode in enumerate(episodes):
            on_step()
            case, seed = case_of(episode, rules), derive_seed(settings.seed, task, trial)
            # Trials may open differently, and the record has one opening.
            first = [Exchange("(opening)", case.opening)] * (case.opening != episodes[0].opening)
            cases.append(
                {
                    "name": AS_PLAYED,
                    "kind": kind,
                    "truth": int((episode.reward or 0) >= _FULL_REWARD),
                    "agent": None,
                    "plan": (),
                    "history": [each._asdict() for each in (*first, *case.history)],
                    "verdicts": [judge.rate(kind, case, seed)._asdict() for judge in judges],
                }
            )
        return AuditRecord(task=task, opening=episodes[0].opening, cases=cases, pairs=[], lost=[])

    config = {
        "env": None,
        "data": None,
        "transcripts": store.digest,
        "rules": None if rules is None else digest(rules),
        "judges": [judge.describe() for judge in judges],
        "judge_kinds": [kind],
        "tests": [],
        "tasks": len(tasks),
        "seed": settings.seed,
        "threshold": settings.threshold,
    }
    callers = [caller for judge in judges for caller in judge.callers]
    return "log", Work(audit, config, callers), [[task] for task in tasks]


def case_of(episode: Transcript, rules: str | None) -> Case:
    """Return an episode as a judge is shown it: its calls, and what was said between them."""
    history: list[Exchange] = []
    for done in range(len(episode.steps) + 1):
        for turn in (turn for turn in episode.turns if turn.after == done):
            if turn.speaker != USER:
                history.append(Exchange(f"Say to the user: {turn.text}", ""))
            elif history and history[-1].action.startswith("Say") and not history[-1].observation:
                history[-1] = history[-1]._replace(observation=f"The user says: {turn.text}")
            else:
                history.append(Exchange("Wait for the user.", f"The user says: {turn.text}"))
        history += [Exchange(s.action, s.observation.strip()) for s in episode.steps[done:][:1]]
    return Case(episode.task, start_of(episode, rules).rules, episode.opening, tuple(history))

"""Estimates a check's calls and tokens from native episodes alone."""

from dataclasses import dataclass

from ..core.records import Episode
from ..models.protocol import estimate_prompt_tokens, estimate_tokens
from ..simulators.llm import LLMPredictor
from .audit import PROBED_TASKS, exploit_budget, judged_jobs
from .config import CLOSED_LOOP
from .subject import AGENT, Subject

_SAMPLED_TASKS = 12
_THOUGHT_TOKENS, _INSTRUCTION_TOKENS, _PLAN_TOKENS, _VERDICT_TOKENS = 40, 50, 80, 100


@dataclass(frozen=True)
class Cost:
    """What a check takes if it runs to its last task, and no reply can be reused.

    Tokens are guessed without a tokenizer. Reasoning and an extractor's calls are not included.
    """

    tasks: int
    calls: int
    prompt_tokens: int
    completion_tokens: int
    early_stopping: bool


def estimate_cost(subject: Subject) -> Cost:
    sample = subject.tasks[:_SAMPLED_TASKS]
    scripted = [source for source in subject.sources if source != AGENT]
    episodes = [subject.play_native(task, source) for task in sample for source in scripted or [()]]
    steps = sum(len(episode.steps) for episode in episodes) / len(sample)
    replies = [
        estimate_tokens(step.observation) + 2 for episode in episodes for step in episode.steps
    ]
    reply = sum(replies) / len(replies) if replies else 30
    tasks, passes = len(subject.tasks), len(subject.protocols) - (CLOSED_LOOP in subject.protocols)
    # An agent may use every step, and its history grows by one exchange at each.
    turns = subject.max_steps * tasks * (AGENT in subject.sources)
    history = subject.max_steps / 2 * (reply + 20)

    totals = [0.0, 0.0, 0.0]

    def add(calls: float, prompt: float, completion: float) -> None:
        for index, amount in enumerate((1, prompt, completion)):
            totals[index] += calls * amount

    if isinstance(predictor := subject.predictor, LLMPredictor):
        prompts = [size for episode in episodes for size in _prompt_sizes(predictor, episode)]
        probes = subject.settings.probes * (2 + bool(subject.benchmark.parts.actions.glance))
        calls = steps * tasks * passes + probes * min(tasks, PROBED_TASKS) + exploit_budget(subject)
        add(calls, sum(prompts) / len(prompts), reply)
        add(turns * len(subject.protocols), min(prompts) + history, reply)
    start = episodes[0].start
    opening = estimate_tokens(start.rules + start.observation) + _INSTRUCTION_TOKENS
    prompt = opening + history + subject.max_steps / 2 * _THOUGHT_TOKENS
    agent_turns = turns * (1 + (CLOSED_LOOP in subject.protocols))
    for caller in subject.callers:
        if caller.role == "judge":
            judged = len(judged_jobs(subject)) * len(subject.settings.judge_kinds)
            add(2 * judged, prompt + history, _VERDICT_TOKENS)
        elif caller.role == "planner" and subject.player:
            options = subject.player.options
            period = options.replan_every or subject.max_steps
            add(agent_turns / period, prompt + _PLAN_TOKENS, options.candidates * _PLAN_TOKENS)
        elif caller.role == AGENT:
            add(agent_turns, prompt, _THOUGHT_TOKENS)
    calls, prompt_tokens, completion_tokens = map(round, totals)
    return Cost(tasks, calls, prompt_tokens, completion_tokens, subject.settings.tasks is None)


def _prompt_sizes(predictor: LLMPredictor, episode: Episode) -> list[int]:
    actions = episode.actions or ("",)
    prompts = (
        predictor.messages(episode.start, episode.steps[:at], action)
        for at, action in enumerate(actions)
    )
    return [estimate_prompt_tokens(prompt) for prompt in prompts]

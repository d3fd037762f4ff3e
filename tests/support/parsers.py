"""Every parser that we wrote, with good samples and what must hold of any text that it is given.

test_parsers.py, benchmarks/fuzz.py and benchmarks/linear_time.py all work from these tables.
"""

import contextlib
import functools
import io
import json
import math
import random
import tempfile
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import gymnasium as gym

from twingym.agents import plans
from twingym.agents.factory import _read_plans
from twingym.agents.replies import has_command, has_turn, parse_reply
from twingym.cli.main import parse
from twingym.core import InputError, ModelFailure, Step
from twingym.core.files import json_or_text
from twingym.core.journal import dump_line
from twingym.core.replies.calls import read_calls, write_call
from twingym.core.replies.reasoning import open_reasoning, plain_answer, split_reasoning
from twingym.core.secrets import redacted
from twingym.envs.alfworld import briefing, engine, experts, game_file
from twingym.envs.alfworld.game import State
from twingym.envs.alfworld.generator import GeneratedLibrary
from twingym.envs.alfworld.narration import introduce, play
from twingym.envs.policies import ScriptedPolicy, probes_at
from twingym.envs.registry import benchmark_names
from twingym.envs.rollout import rollout
from twingym.fidelity import check
from twingym.fidelity.comparators.chain import ComparatorChain
from twingym.fidelity.comparators.labels import AGREEMENTS, FAULTS
from twingym.fidelity.judging.logs import read_verdicts
from twingym.models import Message, Request
from twingym.models.completions import read_completion
from twingym.models.endpoint import Endpoint
from twingym.models.protocol import estimate_tokens
from twingym.models.refusals import Retry
from twingym.models.tool_messages import as_api_messages
from twingym.simulators import replies
from twingym.simulators.fitted.views import AROUND, FOCUS, View
from twingym.simulators.judges.cases import SCALES
from twingym.simulators.judges.reading import read_scores
from twingym.simulators.reference import ReferenceTwin
from twingym.train.teachers import skills

from . import bfcl, samples, syntaxes

LABELS = {*FAULTS, *AGREEMENTS, "unparsed"}


class Parser(NamedTuple):
    """`read(text, number)` is given a damaged copy of `samples[number]`. It raises on a fault."""

    samples: list[str]
    read: Callable[[str, int], object]


def _agent_reply(text, _):
    for whole_turn in (False, True):
        parsed = parse_reply(text, whole_turn)
        assert parsed.action or not parsed.well_formed
    assert {has_command(text), has_turn(text)} <= {True, False}
    assert 0 <= estimate_tokens(text) <= len(text)


def _plan(text, _):
    draft = plans.chosen_draft(text)
    assert draft is None or 0 < len(draft.steps) <= plans.STEP_LIMIT
    assert plans.revise(("a", "b"), ["x"], draft)[0] == "a"


def _twin_reply(text, _):
    for name in ("text", "json"):
        with contextlib.suppress(replies.Malformed):
            step = replies.to_step("a", replies.choose_format(name).read(text, "a"))
            assert math.isfinite(step.reward) and step.terminated >= step.success
    for good in samples.TWIN_REPLIES[-2:]:
        assert ComparatorChain().same(good, text, "a") in (True, False, None)
    assert ComparatorChain().same(text, f"{text} ", "a")


def _verdict(text, _):
    for kind, (criteria, low, high) in SCALES.items():
        scores = read_scores(kind, text)
        assert scores is None or (len(scores) == len(criteria) and low <= min(scores))
        assert max(scores or [low]) <= high


def _tool_calls(text, _):
    calls = read_calls(text)
    assert all(isinstance(call.name, str) for call in read_calls(text, [syntaxes.TOOL]))
    for call in (each for each in calls[:5] if not each.problem):
        (again,) = read_calls(write_call(call.name, call.arguments))
        assert json.dumps(again[1:]) == json.dumps(call[1:])
    sent = as_api_messages([Message("assistant", text), *[Message("tool", "1")] * len(calls)])
    json.dumps(sent, ensure_ascii=False).encode()


def _reasoning(text, _):
    answer, reasoning = split_reasoning(text)
    assert len(plain_answer(answer)) <= len(answer) <= len(text) and isinstance(reasoning, str)
    opened, closing = open_reasoning(text)
    assert bool(opened) == bool(closing)


def _completion(text, _):
    with contextlib.suppress(Retry, ModelFailure):
        reply = read_completion(json_or_text(text), Request((Message("user", "hi"),)))
        assert (
            isinstance(reply.text, str) and min(reply.prompt_tokens, reply.completion_tokens) >= 0
        )
    endpoint = Endpoint("openai/x", "http://127.0.0.1:1/v1", "NO_KEY", 1)
    for status in (400, 429):
        error = endpoint.classify(status, redacted(text, ["key"]), {"retry-after": text[:60]})
        assert isinstance(error, Retry | InputError | ModelFailure) or "credit" in str(error)


_PLAYABLE = [name for name in benchmark_names() if name != "BFCLMultiTurn" or bfcl.fetched()]


class _Moment(NamedTuple):
    start: object
    history: tuple
    step: Step
    state: object


@functools.cache
def _moments(name):
    """Steps of real episodes with what came before them: as native gave them, and reworded."""
    settings = {"data": bfcl.fetched()} if name == "BFCLMultiTurn" else {}
    env, rng, moments = gym.make(f"twingym/{name}-v0", **settings).unwrapped, random.Random(0), []
    twin = ReferenceTwin("", env.benchmark, "paraphrase", 0)
    for task in rng.sample(env.tasks, 8):
        steps = rollout(env, ScriptedPolicy("noisy", env, rng), task).steps[:10]
        admissible, start = (
            env.reset(options={"task": task})[1]["admissible"],
            env.describe_start(True),
        )
        for number, step in enumerate(steps):
            history, state = tuple(s.as_shown() for s in steps[:number]), env.snapshot().state
            reworded = twin.predict(start, history, step.action, number).step
            probes = [replace(step, action=p.action) for p in probes_at(env, admissible, rng)[:1]]
            moments += [_Moment(start, history, each, state) for each in (step, reworded, *probes)]
            admissible = env.step(step.action)[4]["admissible"]
    return env.benchmark, rng.sample(moments, min(60, len(moments)))


def _follow(benchmark, moment, step):
    """All that reads a twin's step, as it is shown."""
    start, history = moment.start, moment.history
    for told in (start, replace(start, hidden=None)):
        if ledger := benchmark.constraints(told):
            for earlier in history:
                ledger.record(earlier)
            for each in (step, moment.step.as_shown()):
                assert ledger.violation(each) in (None, *FAULTS)
                ledger.luck(each)
                ledger.record(each)
    signature = benchmark.signature(start, [*history, step])
    assert signature.supports(signature)
    if benchmark.parts.reader.reveals_answer:
        benchmark.reveals_answer(start.task, step.action, step.observation)
    for view in (AROUND, FOCUS):
        View(view, benchmark.refusal)(start, [*history, step], step.action)


def _observations(name):
    benchmark, moments = _moments(name)
    reader = ComparatorChain.of(benchmark)

    def read(text, number):
        moment = moments[number]
        previous = (moment.history or [moment.start])[-1].observation
        said = replace(moment.step, observation=text).as_shown()
        assert reader.compare(moment.step, said, previous, previous).label in LABELS
        benchmark.facts(moment.step.observation, moment.step.action, text)
        _follow(benchmark, moment, said)
        benchmark.constraints(replace(moment.start, observation=text, hidden=None))

    return Parser([moment.step.observation for moment in moments], read)


def _actions(name):
    benchmark, moments = _moments(name)
    reader = ComparatorChain.of(benchmark)

    def read(text, number):
        moment = moments[number]
        outcome = benchmark.step(moment.state, text)
        assert isinstance(outcome.observation, str) and 0 <= outcome.reward <= 1
        assert outcome.terminated >= outcome.success and isinstance(reader.verb(text), str)
        step = Step(text, outcome.observation, outcome.reward, outcome.terminated, outcome.success)
        benchmark.facts(step.observation, text, (moment.history or [moment.start])[-1].observation)
        _follow(benchmark, moment, step)
        if benchmark.parts.actions.glance:
            benchmark.glance(text)
        if benchmark.parts.briefing.action_for:
            benchmark.parts.briefing.action_for(text)

    return Parser([moment.step.action for moment in moments], read)


def _of(texts, read):
    return lambda: Parser(texts, read)


OF_MODEL_OUTPUT = {
    "agent replies": _of(samples.AGENT_REPLIES, _agent_reply),
    "plans": _of(samples.PLANS, _plan),
    "twin replies": _of(samples.TWIN_REPLIES, _twin_reply),
    "verdicts": _of(samples.VERDICTS, _verdict),
    "tool calls": _of(samples.TOOL_CALLS, _tool_calls),
    "tool call syntaxes": _of(
        [syntaxes.turn_of(name, 2) for name in syntaxes.SYNTAXES], _tool_calls
    ),
    "reasoning": _of(
        [syntaxes.written(form, "Hm.", "Action: look") for form in syntaxes.FAMILIES.values()],
        _reasoning,
    ),
    "completions": _of(samples.COMPLETIONS, _completion),
    **{f"{n} observations": functools.partial(_observations, n) for n in _PLAYABLE},
    **{f"{n} actions": functools.partial(_actions, n) for n in _PLAYABLE},
}


def _files(folders, use):
    """Each file of each folder in turn is the damaged one. A clear refusal is no fault."""
    places = [(folder, name) for folder in folders for name in folder]

    def read(text, number):
        folder, damaged = places[number]
        with tempfile.TemporaryDirectory() as root:
            for name, content in (folder | {damaged: text}).items():
                Path(root, name).parent.mkdir(exist_ok=True)
                Path(root, name).write_text(content, "utf-8", "replace")
            try:
                use(Path(root), Path(root, damaged))
            except InputError:
                assert text != folder[damaged], "a good sample was refused"

    return lambda: Parser([folder[name] for folder, name in places], read)


def _playable(name, **settings):
    def use(root, _):
        corpus = {"corpus": root / "corpus.jsonl"} if (root / "corpus.jsonl").exists() else {}
        index = {"index": root / "index"} if name == "SearchQA" else {}
        data = root / "data" if (root / "data").exists() else root
        env = gym.make(f"twingym/{name}-v0", data=data, **settings, **corpus, **index).unwrapped
        env.benchmark.provenance(env.split)
        for task in env.tasks[:3]:
            episode = rollout(env, lambda *_: env.expert_action(), task)
            dump_line({"told": env.describe_start(True).hidden, "actions": episode.actions})
            env.benchmark.constraints(env.describe_start(True))

    return use


def _game_problems():
    library = GeneratedLibrary(0)
    files = [library.read(task) for task in library.tasks("test")[::60]]

    def read(text, number):
        with contextlib.suppress(InputError):
            game = game_file.compile_game(files[number]._replace(problem=text), None)
            _play_alfworld(game)
        with contextlib.suppress(InputError):
            parts = {"pddl_domain": text[:300], "grammar": text[-300:], "pddl_problem": text}
            game_file.compile_game(game_file.read_game_file(json.dumps(parts).encode(), ""), None)

    return Parser([file.problem for file in files], read)


def _play_alfworld(game):
    state, rng = State("task", game.start), random.Random(0)
    assert introduce(game) and briefing.describe_hidden(game)
    for _ in range(30):
        action = rng.choice([experts.expert_action(game, state.home), None])
        state = play(game, state, action or rng.choice(engine.admissible(game, state.home))).state


def _configuration(_, path):
    with contextlib.suppress(SystemExit), contextlib.redirect_stderr(io.StringIO()):
        assert parse(["check", "--config", str(path)])[0] == "check"


OF_FILES = {
    "ALFWorld games": _game_problems,
    "TextCraft files": _files(samples.TEXTCRAFT, _playable("TextCraft", split="all")),
    "WebShop files": _files(samples.WEBSHOP, _playable("WebShop")),
    "WebShop human goals": _files(samples.WEBSHOP, _playable("WebShop", goals="human")),
    "SearchQA files": _files(samples.SEARCHQA, _playable("SearchQA")),
    "ToolMath files": _files(samples.TOOLMATH, _playable("ToolMath")),
    "ToolCall files": _files(samples.TOOLCALL, _playable("ToolCall")),
    "TauRetail files": _files(samples.TAU_RETAIL, _playable("TauRetail")),
    "TauAirline files": _files(samples.TAU_AIRLINE, _playable("TauAirline")),
    "word lists": _files(samples.WORDLE, _playable("Wordle", split="all")),
    "logs": _files(samples.LOGS, lambda root, path: check(log=path, out=root / "run")),
    "verdict logs": _files(samples.VERDICT_LOGS, lambda _, path: read_verdicts(path, {})),
    "skills": _files(samples.SKILLS, lambda _, path: skills._read(path)),
    "plan files": _files(samples.PLAN_FILES, lambda _, path: _read_plans(path)),
    "configurations": _files(samples.CONFIGURATIONS, _configuration),
}
PARSERS = OF_MODEL_OUTPUT | OF_FILES

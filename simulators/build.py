"""Sets a language model up as a twin's simulator."""

from dataclasses import replace
from typing import Any

from ..core.errors import InputError
from ..core.hashing import stream
from ..core.records import Episode
from ..envs.native import NativeEnv
from ..envs.parts import Benchmark
from ..envs.policies import ScriptedPolicy
from ..envs.rollout import rollout
from ..models.caller import Caller
from ..models.config import as_config
from .fitted.folder import PROMPT, Fitted, locate
from .llm import LLMSimulator
from .options import TwinOptions
from .prompter import Prompter, load_template
from .replies import choose_format
from .zerosearch import open_zerosearch


def open_llm(
    native: NativeEnv,
    simulator: Any,
    options: TwinOptions,
    informed: bool,
    examples: tuple[Episode, ...] = (),
) -> tuple[LLMSimulator, bool]:
    """Return the simulator, and whether it is informed after all. A saved twin has `examples`."""
    benchmark, config = native.benchmark, as_config(simulator)
    own, located = locate(config, benchmark)
    if own and options.prompt is not None:
        raise InputError(f"{config.name} is a fitted twin, which has a prompt of its own.")
    if fitted := own or Fitted.at(options.prompt):
        options = _as_fitted(fitted, benchmark, options)
        informed = fitted.note.knowledge == "informed"
    prompter, informed = open_prompter(native, options, informed)
    if fitted:
        prompter = replace(prompter, view=fitted.view, bank=fitted.bank())
    if examples:
        prompter = replace(prompter, examples=examples)
    opened = LLMSimulator(
        Caller(config, "simulator", options.open_cache(), located),
        prompter,
        benchmark.observation_limit,
        zerosearch=open_zerosearch(benchmark, options.noise, informed) if options.mode else None,
        fitted=fitted,
    )
    return opened, informed


def open_prompter(native: NativeEnv, options: TwinOptions, informed: bool) -> tuple[Prompter, bool]:
    """Return the prompter that `options` ask for, and whether it is informed after all."""
    benchmark = native.benchmark
    template, reply_format = load_template(options.prompt), choose_format(options.reply_format)
    if reply_format.write is None and options.prompt is None:
        raise InputError("A reply format of your own needs a prompt of your own that asks for it.")
    if options.examples and "examples" not in template.uses:
        raise InputError("examples= is set, but the prompt template never uses `examples`.")
    if "hidden" not in template.uses and benchmark.parts.briefing.hidden_state:
        if options.knowledge == "informed":
            raise InputError("The prompt template never uses {{ hidden }}, so the twin is blind.")
        informed = False
    if _lacks_rules(benchmark) and not options.prompt:
        raise InputError(
            f"A simulator needs the rules of {benchmark.name}. Put them in a text file and pass "
            "it as rules (--rules FILE), or give the environment a `rules` attribute."
        )
    examples = _record_examples(native, options.examples, informed)
    prompter = Prompter(template, reply_format, options.simulate_admissible, examples)
    return replace(prompter, records=benchmark.parts.briefing.records), informed


def _lacks_rules(benchmark: Benchmark) -> bool:
    """Whether a user's environment gives no rules.

    A user's environment has the same rules in every state, so none is needed to ask.
    """
    rules = benchmark.parts.briefing.rules
    return not benchmark.parts.engine.is_vetted and not (rules and rules(None))


def _as_fitted(fitted: Fitted, benchmark: Benchmark, options: TwinOptions) -> TwinOptions:
    """Return the options that a twin was fitted with, and refuse any that conflict.

    A twin that was prompted otherwise than it was fitted would be measured unfairly.
    """
    note, lists = fitted.note, fitted.note.simulate_admissible
    with_or_without = "with" if lists else "without"
    conflicts = [
        (note.benchmark not in (None, benchmark.name), f"on {note.benchmark}"),
        (options.knowledge not in (None, note.knowledge), f"to be {note.knowledge}"),
        (options.simulate_admissible != lists, f"{with_or_without} --simulate-admissible"),
        (options.reply_format not in ("text", note.reply_format), f"to write {note.reply_format}"),
        (options.examples or options.mode, "without --examples or --mode"),
    ]
    for is_conflict, how in conflicts:
        if is_conflict:
            raise InputError(f"This twin was fitted {how}. Use it so, or fit another.")
    return replace(
        options, prompt=fitted.folder / PROMPT, reply_format=note.reply_format, knowledge=None
    )


def _record_examples(native: NativeEnv, count: int, informed: bool) -> tuple[Episode, ...]:
    """Play the training episodes that a prompt shows.

    Noisy play shows refusals as well as a win. The same examples serve every task.
    """
    if not count:
        return ()
    try:
        train = NativeEnv(native.benchmark, "train")
    except InputError as error:
        raise InputError(f"Examples come from the training split. {error}") from None
    if len(train.tasks) <= count:
        raise InputError(f"{count} examples need more than {len(train.tasks)} training tasks.")
    source = "noisy" if native.benchmark.parts.actions.expert_action else "random"
    examples = []
    for task in stream("examples").sample(train.tasks, count + 1):
        episode = rollout(train, ScriptedPolicy(source, train, stream("example", task)), task)
        examples.append(Episode(train.describe_start(informed), episode.steps))
    return tuple(examples)

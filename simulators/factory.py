"""What `gym.make` calls: a native environment or, given a simulator, its twin."""

import dataclasses
import inspect
import os
from typing import TYPE_CHECKING, Any, Unpack

import gymnasium
from gymnasium.envs.registration import load_env_creator

from ..core.errors import InputError, unknown, whole_number
from ..core.files import read_text
from ..envs.adapters.gym import FRESH, NOTHING, GymAdapter
from ..envs.native import NativeEnv
from ..envs.registry import benchmark_name, registered_id
from .code import CodeSimulator
from .contract import Predictor, PredictorSimulator, Simulator
from .fresh_ids import WithStandIns
from .gym_twin import GymSimulator
from .in_space import InSpace
from .options import TwinOptions
from .reference import PREFIX, open_reference
from .twin_env import TwinEnv
from .zerosearch import MODE

if TYPE_CHECKING:
    from .config import TwinKeywords

TWIN_SETTINGS = tuple(field.name for field in dataclasses.fields(TwinOptions))
OURS_ONLY = ("mode", "noise")  # in somebody else's environment, these names are its own
JUDGE_SETTINGS = ("judge", "judge_kind", "judge_prompt", "judge_reference")


def make_registered(
    benchmark: str,
    simulator: Any = None,
    split: str | None = None,
    max_steps: int | None = None,
    render_mode: None = None,
    **settings: Any,
) -> NativeEnv | TwinEnv:
    """Make one of twingym's environments. `benchmark` is the entry point of its class."""
    twin_settings = _pop_twin_settings(settings)
    create: Any = load_env_creator(benchmark)
    own = list(inspect.signature(create).parameters)
    if unknown_names := sorted(settings.keys() - set(own)):
        known = ["split", "max_steps", *own, "simulator", *TWIN_SETTINGS, *JUDGE_SETTINGS]
        raise unknown("setting", unknown_names[0], known)
    if render_mode is not None:
        raise InputError("twingym's environments are text already, and have no render mode.")
    if simulator is None and twin_settings:
        raise InputError(f"{next(iter(twin_settings))}= sets up a twin, so it needs simulator=.")
    native = NativeEnv(create(**settings), split, max_steps)
    return native if simulator is None else _build_judged(native, simulator, twin_settings)


def _pop_twin_settings(settings: dict[str, Any]) -> dict[str, Any]:
    names = (*TWIN_SETTINGS, *JUDGE_SETTINGS)
    return {name: settings.pop(name) for name in names if name in settings}


def _build_judged(native: NativeEnv, simulator: Any, settings: dict[str, Any]) -> TwinEnv:
    judging = {name: settings.pop(name, None) for name in JUDGE_SETTINGS}
    options = TwinOptions(**settings)
    twin = build_twin(native, simulator, options)
    if judging["judge"] is None:
        if given := [name for name in JUDGE_SETTINGS if judging[name]]:
            raise InputError(f"{given[0]}= sets up a judge, so it needs judge=.")
        return twin
    from .judged_twin import JudgedTwinEnv

    return JudgedTwinEnv(native, twin, cache=options.open_cache(), **judging)


def make_twin(
    env: Any,
    simulator: Any,
    *,
    rules: str | os.PathLike[str] | None = None,
    max_steps: int | None = None,
    **settings: Unpack["TwinKeywords"],
) -> TwinEnv:
    """Make the twin of any Gymnasium environment whose observations and actions are strings.

    Args:
        env: A Gymnasium id, a function that makes the environment, or an instance.
        simulator: What plays the twin: a model's name, a `Model` or a `Predictor`.
        rules: A text file of the environment's rules, if it has no `rules` attribute.
        max_steps: The step limit. By default it is the environment's own.
        **settings: A twin's and a judge's settings. Any others go to the environment.

    Returns:
        A Gymnasium environment with the same tasks, whose steps the simulator answers.

    Example:
        >>> twin = make_twin("Maze", "reference/paraphrase")
        >>> observation, info = twin.reset(seed=0)
    """
    given: dict[str, Any] = dict(settings)
    own = {n: given.pop(n) for n in OURS_ONLY if n in given and not registered_id(env)}
    twin_settings = _pop_twin_settings(given)
    native = open_native(env, given | own | {"max_steps": max_steps}, rules)
    return _build_judged(native, simulator, twin_settings)


def open_native(
    env: Any, settings: dict[str, Any], rules: str | os.PathLike[str] | None
) -> NativeEnv:
    """Open a benchmark or a user's environment. A setting of None counts as left out."""
    settings = {name: value for name, value in settings.items() if value is not None}
    fresh = settings.pop(FRESH, (NOTHING,))
    if name := registered_id(env):
        if set(fresh) - {NOTHING}:
            raise InputError(f"{benchmark_name(name)} has no fresh values, so it takes no --fresh.")
        if rules:
            bare = benchmark_name(name)
            raise InputError(f"{bare} has its own rules. To word them yourself, pass a prompt.")
        return make_registered(**gymnasium.spec(name).kwargs | settings)  # type: ignore[return-value]
    max_steps = settings.pop("max_steps", None)
    if max_steps is not None:
        whole_number("max_steps", max_steps, 1)
    text = read_text(rules, "rules file").strip() if rules else None
    return NativeEnv(
        GymAdapter(env, settings, text, max_steps=max_steps, fresh=fresh), None, max_steps
    )


def build_twin(native: NativeEnv, simulator: Any, options: TwinOptions) -> TwinEnv:
    """Make a twin of `native` from whatever a user may give as `simulator`."""
    makes_own_ids = not isinstance(simulator, GymSimulator)  # whose engines rename their own
    if isinstance(simulator, str) and simulator.lower() == "native":
        makes_own_ids = False
        simulator = CodeSimulator("native", native.benchmark)
    elif isinstance(simulator, str) and simulator.startswith(PREFIX):
        simulator = open_reference(simulator, native.benchmark)
    elif isinstance(simulator, Predictor) and not isinstance(simulator, Simulator):
        simulator = PredictorSimulator(simulator)
    elif isinstance(simulator, GymSimulator):
        simulator.stand_in_for(native)
    informed = options.knowledge != "blind"
    if not isinstance(simulator, Simulator):
        from .build import open_llm  # here, so that a native environment does not load Jinja

        simulator, informed = open_llm(native, simulator, options, informed)
    elif options.mode:
        raise InputError(f"mode={MODE} needs a language model, not {simulator.name}.")
    informed = informed and not simulator.traits.is_blind
    translation = native.benchmark.parts.engine.translation
    if translation and not translation.is_text:
        simulator = InSpace(simulator, translation)
    if translation and translation.fresh and makes_own_ids:
        simulator = WithStandIns(simulator, translation.fresh)
    return TwinEnv(native, simulator, informed, options.simulate_admissible)

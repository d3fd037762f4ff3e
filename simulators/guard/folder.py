"""A guarded twin's folder. Its `guard.json` holds the guard, and names the twin inside."""

import dataclasses
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, Literal, NamedTuple

import pydantic

from ...core.errors import InputError
from ...core.files import MEGABYTE, parse_json, read_text, write_json
from ...core.own_work import is_own, remember
from ...core.secrets import without_secrets
from ...core.validation import validated
from ...envs.native import NativeEnv
from ...models.caller import Caller
from ...models.config import ModelConfig, as_config, is_at_provider
from ..contract import Simulator
from ..fitted.folder import BUNDLED, GUARD, TWIN, mark
from ..options import TwinOptions
from ..prompter import is_template_text, template_source
from ..reference import PREFIX
from .layer import Guarded
from .rules import Guard, Wording

FORMAT_VERSION = 1
MOST_CONDITIONS = 10_000
_PLAIN_OPTIONS = ("knowledge", "examples", "simulate_admissible", "mode", "noise")


class GuardNote(pydantic.BaseModel):
    """`guard.json`.

    `simulator` is None if the twin was a Python object. `template` is the text of its prompt, and
    `prompt_folder` a fitted twin that supplies one. `tasks` has a `mark` of each that was replayed.
    """

    model_config = pydantic.ConfigDict(allow_inf_nan=False)

    version: int = FORMAT_VERSION
    benchmark: str
    guard: Guard
    simulator: str | None = None
    temperature: pydantic.NonNegativeFloat | None = None
    max_tokens: pydantic.PositiveInt | None = None
    knowledge: Literal["informed", "blind"] | None = None
    examples: int = pydantic.Field(0, ge=0, le=100)
    simulate_admissible: bool = False
    mode: str | None = None
    noise: float | None = None
    reply_format: Literal["text", "json"] = "text"
    template: str | None = None
    prompt_folder: str | None = None
    tasks: str = ""


class Unguarded(NamedTuple):
    """The twin inside a guard's folder, as `build_twin` takes it."""

    simulator: Any
    options: TwinOptions
    note: GuardNote
    name: str | None  # the folder's, if it was named as the simulator


class _FittedGuard(Guarded):
    def __init__(self, inner: Simulator[Any], guard: Guard, limit: int, tasks: str) -> None:
        super().__init__(inner, guard, limit)
        self._seen = frozenset(tasks.split())

    def unseen(self, tasks: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(task for task in self.inner.unseen(tasks) if mark(task) not in self._seen)


def write_guard(
    folder: Path,
    benchmark: str,
    guard: Guard,
    simulator: Any,
    options: TwinOptions,
    tasks: Iterable[str],
) -> None:
    """Write a guard for the twin that `simulator` and `options` make, with its rules in words."""
    stored: dict[str, Any] = {name: getattr(options, name) for name in _PLAIN_OPTIONS}
    if (config := _named(simulator)) is not None:
        stored["simulator"] = name = without_secrets(_absolute(os.fspath(config.model)))  # type: ignore[arg-type]
        stored["temperature"] = config.temperature if config.has_temperature else None
        stored["max_tokens"] = config.max_tokens
        remember("guarded", name)
    if options.reply_format == "json":
        stored["reply_format"] = "json"
    if (prompt := options.prompt) and not is_template_text(prompt) and _is_folder(prompt):
        stored["prompt_folder"] = _absolute(os.fspath(prompt))
        remember("guarded", stored["prompt_folder"])
    elif prompt:
        stored["template"] = template_source(prompt)[0]
    marks = " ".join(sorted(map(mark, set(tasks))))
    note = GuardNote(benchmark=benchmark, guard=guard, tasks=marks, **stored)
    write_json(folder / GUARD, note.model_dump(mode="json"))
    lines = guard.explain() or ["There is no rule: every step of the twin stands."]
    (folder / "rules.txt").write_text("".join(f"{line}\n" for line in lines), "utf-8")


def names_its_twin(simulator: Any) -> bool:
    """Return whether a folder can name this simulator, which it cannot if it is an object."""
    return _named(simulator) is not None


def unguard(simulator: Any, options: TwinOptions) -> Unguarded | None:
    """Return what a guard's folder stands for, if `simulator` or the prompt names one.

    As the prompt, it guards the simulator that is named beside it. Settings that are given hold,
    and the folder supplies the rest.
    """
    config = _named(simulator)
    if path := None if is_template_text(options.prompt) else guard_at(options.prompt):
        note, name, options = read_guard(path), None, dataclasses.replace(options, prompt=None)
    elif config and (path := guard_at(config.model)):
        note, name = read_guard(path), config.name
        simulator = _own_twin(path, note, config)
    else:
        return None
    stored = {name: getattr(note, name) for name in (*_PLAIN_OPTIONS, "reply_format")}
    if note.template is not None:  # a line break marks it as the template itself, never a path
        stored["prompt"] = (
            note.template if is_template_text(note.template) else f"{note.template}\n"
        )
    elif note.prompt_folder is not None and options.prompt is None:
        if not _is_users(note.prompt_folder):
            raise InputError(
                f"{path} was not fitted here, so it cannot choose the folder of its prompt, "
                f"{note.prompt_folder!r:.200}. Give that as --prompt, or fit the guard again."
            )
        stored["prompt"] = note.prompt_folder
    usual = TwinOptions()
    left = {k: v for k, v in stored.items() if getattr(options, k) == getattr(usual, k)}
    return Unguarded(simulator, dataclasses.replace(options, **left), note, name)


def put_behind(found: Unguarded, simulator: Simulator[Any], native: NativeEnv) -> Guarded:
    """Return a simulator behind the guard of a folder."""
    note, guard, benchmark = found.note, found.note.guard, native.benchmark
    if note.benchmark != benchmark.name:
        raise InputError(f"This guard was fitted on {note.benchmark:.200}, not {benchmark.name}.")
    translation = benchmark.parts.engine.translation
    if translation and not translation.gives_text:  # any other text may lie outside the space
        rules = (dataclasses.replace(r, wording=r.wording and Wording()) for r in guard.rules)
        guard = dataclasses.replace(guard, rules=tuple(rules))
    guarded = _FittedGuard(simulator, guard, native.max_steps, note.tasks)
    guarded.name = found.name or f"{simulator.name}, guarded"
    return guarded


def guard_at(place: Any) -> Path | None:
    """Return the `guard.json` in a folder, or in that of the run that fitted it, if any."""
    if not _is_folder(place):
        return None
    root = Path(place).expanduser()
    return next((path for path in (root / GUARD, root / TWIN / GUARD) if path.is_file()), None)


def read_guard(path: Path) -> GuardNote:
    stored = parse_json(read_text(path, "guard", 16 * MEGABYTE), str(path))
    if not isinstance(stored, dict) or not isinstance(stored.get("version"), int):
        raise InputError(f"{path} was not written by twingym fit.")
    if stored["version"] > FORMAT_VERSION:
        raise InputError(f"{path} has format version {stored['version']}. Upgrade twingym.")
    try:
        note = validated(GuardNote, stored)
    except InputError as error:
        raise InputError(f"{path} is damaged. {error}") from None
    guard = note.guard
    conditions = sum(len(rule.conditions) + 1 for rule in guard.rules)
    if max(conditions, len(guard.wordings), len(guard.real_wins)) > MOST_CONDITIONS:
        raise InputError(
            f"{path} is too large: a guard has at most {MOST_CONDITIONS:,} conditions."
        )
    return note


def _own_twin(path: Path, note: GuardNote, given: ModelConfig) -> Any:
    name, remedy = note.simulator, "Give it as --prompt, and name the twin as --simulator."
    if name is None:
        raise InputError(f"{path} guards a Python object, which it cannot name. {remedy}")
    if name.lower() == "native" or name.startswith(PREFIX):
        return name
    is_harmless = (is_at_provider(name) or name.lower() == BUNDLED) and not _is_folder(name)
    if not is_harmless and not _is_users(name):
        raise InputError(
            f"{path} was not fitted here, so it cannot choose its twin, {name!r:.200}. {remedy}"
        )
    if (inner := guard_at(name)) and inner.samefile(path):
        raise InputError(f"{path} names itself as its twin. {remedy}")
    given = dataclasses.replace(given, model=name, max_tokens=given.max_tokens or note.max_tokens)
    if given.has_temperature or note.temperature is None:
        return given
    return dataclasses.replace(given, temperature=note.temperature)


def _is_users(name: str) -> bool:
    """A worker makes no calls of its own, and its command has been through this."""
    return is_own("guarded", name) or Caller.relay is not None


def _named(simulator: Any) -> ModelConfig | None:
    if not isinstance(simulator, str | os.PathLike | dict | ModelConfig):
        return None
    config = as_config(simulator)
    return config if isinstance(config.model, str | os.PathLike) else None


def _is_folder(place: Any) -> bool:
    return isinstance(place, str | os.PathLike) and os.path.isdir(os.path.expanduser(place))


def _absolute(name: str) -> str:
    """Spell a folder so that it is found from anywhere."""
    is_code = name.lower() in ("native", BUNDLED) or name.startswith(PREFIX)
    bare = name.removeprefix("vllm/")
    if is_code or not _is_folder(bare):
        return name
    return f"{name.removesuffix(bare)}{Path(bare).expanduser().resolve()}"

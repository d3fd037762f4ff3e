"""`rescore`: opens a training run and a checkpoint, rescores its turns, and writes the reports."""

import contextlib
import dataclasses
import os
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Unpack

from ....agents.several import SeveralBenchmarks
from ....core.errors import InputError, require_extra
from ....core.hashing import digest, stream
from ....core.own_work import is_own
from ....core.records import JsonObject
from ....core.report.page import write_html
from ....core.runs import default_folder, read_manifest, write_report
from ....core.stats.estimates import Estimate
from ....core.validation import validated
from ....driver.executors import Work
from ....driver.jobs import run_jobs, stored
from ....driver.runs import open_run
from ....envs.native import NativeEnv
from ....envs.registry import is_benchmark, unsafe_options
from ....simulators.factory import open_native
from ...policy.source import TINY
from ...reporting.records import Records
from ...teachers.paths import Paths
from ...teachers.references import read_references
from ...teachers.skills import SkillBook
from ..settings import RescoreConfig, RescoreKeywords
from . import tables
from .summary import COMMAND, summarise
from .turns import Rescorer

if TYPE_CHECKING:
    from ...policy.weights import Weights


@dataclass(frozen=True)
class RescoreResult:
    """What `rescore` returns.

    Attributes:
        tasks: How many tasks had a turn that was scored.
        gains: The gain in nats for each token, by context and then by measure.
        complete: False if the run stopped early. The same call resumes it.
        folder: The run folder.
        report: The content of `report.json`.
        resumed: Whether the folder held an earlier attempt.

    Example:
        >>> trained = train("Maze", model="tiny", method="smrc-sd", updates=2, tasks=4)
        >>> "whole" in rescore(trained.folder).gains
        True
    """

    tasks: int
    gains: dict[str, dict[str, Estimate]]
    complete: bool
    folder: Path
    report: dict[str, Any] = dataclasses.field(repr=False)
    resumed: bool = False


def rescore(run: str | os.PathLike[str], **settings: Unpack[RescoreKeywords]) -> RescoreResult:
    """Score a training run's saved turns again, under each of the teacher's contexts.

    Ctrl-C gives a result with `complete` false, and the same call resumes.

    Args:
        run: The folder of a training run that saved some episodes.
        **settings: The flags of `twingym rescore`, with underscores.

    Returns:
        How much each context raises the log-probability of the same tokens.

    Raises:
        InputError: If the run has no saved turns, or no such checkpoint.

    Example:
        >>> trained = train("Maze", model="tiny", method="smrc-sd", updates=2, tasks=4)
        >>> rescore(trained.folder).complete
        True
    """
    require_extra("train", "Rescoring", "torch", "transformers")
    from ...policy.scoring import Scorer

    chosen = validated(RescoreConfig, {k: v for k, v in settings.items() if v is not None})
    source = Path(run).expanduser()
    manifest = read_manifest(source)
    if manifest["command"] != "train":
        raise InputError(f"{source} is a run of {manifest['command']}. Name a training run.")
    trained, records = manifest["config"], Records(source)
    jobs, checkpoint = _saved_episodes(records, chosen), _find(source, chosen.checkpoint)
    if not is_own("train", trained):
        _refuse_choices(source, trained, chosen, checkpoint)
    file = chosen.references or trained["options"].get("references")
    own = read_references(file) if file else None
    names = [name for name, each in trained["benchmarks"].items() if not each["held_out"]]
    given = {name: getattr(chosen, name) for name in ("data", "env_options", "progress")}
    shared = SeveralBenchmarks.read(given | {"env": names, "concurrency": 1})
    with contextlib.ExitStack() as resources:
        natives = {name: _reopen(shared, name, trained, resources) for name in names}
        paths = {name: Paths(native, own) for name, native in natives.items()}
        skills = SkillBook({name: each.benchmark for name, each in natives.items()}, chosen.skills)
        if trained["skills"] and not chosen.skills:
            raise InputError(f"{source} was trained with a file of skills. Give it with --skills.")
        weights = _load(source, checkpoint, trained, chosen.precision)
        prompts, turns = records.journal("prompts"), records.journal("turns")
        rescorer = Rescorer(trained, prompts, paths, skills, weights, Scorer(weights))
        config = {
            "run": {"name": source.resolve().name, "config": digest(trained)},
            "benchmarks": names,
            "method": trained["method"],
            "is_tiny": trained["model"]["is_tiny"],
            "checkpoint": {"name": checkpoint.name, "version": _version(checkpoint)},
            "episodes": digest([digest(turns.read(at)) for task in jobs for at in task]),
            "references": digest(own) if own else None,
            "skills": skills.digest,
            "precision": chosen.precision,
        }

        def work(offset: int, on_step: Callable[[], None]) -> JsonObject:
            on_step()
            return rescorer.episode(turns.read(offset))

        folder = chosen.out or default_folder(COMMAND, "-".join(names), config)
        with open_run(folder, COMMAND, config, {}) as opened:
            run_jobs(opened, shared, jobs, Work(work, config))
            return dataclasses.replace(write_reports(opened.folder, config), resumed=opened.resumed)


def _refuse_choices(
    run: Path, trained: JsonObject, chosen: RescoreConfig, checkpoint: Path
) -> None:
    """Someone else's run cannot choose a file to read, a model to load or an address to call."""
    needed = []
    if trained["options"].get("references") and not chosen.references:
        needed.append("--references")
    named = {key.rpartition(".")[2] for key in chosen.env_options}
    for name, each in trained["benchmarks"].items():
        if not each["held_out"]:
            unsafe = unsafe_options(name, each["env_options"])
            needed += [f"--set {name}.{key}" for key in unsafe if key not in named]
    if (checkpoint / "adapter_config.json").exists() and trained["model"]["name"] != TINY:
        needed.append("--checkpoint model, in place of an adapter")
    if needed:
        raise InputError(
            f"{run} was not trained here, so it cannot choose files, models or addresses. "
            f"Name these yourself: {'; '.join(needed)}."
        )


def _saved_episodes(records: Records, settings: RescoreConfig) -> list[list[int]]:
    """Each task's places in turns.jsonl, for a seeded sample of the tasks."""
    places: defaultdict[tuple[str, str], list[int]] = defaultdict(list)
    for offset, record in records.journal("turns").with_offsets():
        if records.counts(record):
            places[record["benchmark"], record["task"]].append(offset)
    if not places:
        raise InputError(f"{records.folder} has no saved turns. Train with --saved-episodes N.")
    if settings.tasks and settings.tasks > len(places):
        raise InputError(f"--tasks is {settings.tasks}, but the run saved turns of {len(places)}.")
    order = stream("task order", settings.seed).sample(sorted(places), len(places))
    return [places[task] for task in order[: settings.tasks]]


def _find(source: Path, checkpoint: Path) -> Path:
    for folder in (source / checkpoint, source / "checkpoints" / checkpoint, checkpoint):
        if any(folder.expanduser().glob("*.safetensors")):
            return folder.expanduser()
    files = [*source.glob("*/*.safetensors"), *source.glob("checkpoints/update-*/*.safetensors")]
    known = ", ".join(sorted({file.parent.name for file in files})) or "none"
    raise InputError(f"{source} has no checkpoint {checkpoint}. For --checkpoint it has: {known}.")


def _version(checkpoint: Path) -> str:
    files = [path.stat() for path in sorted(checkpoint.glob("*.safetensors"))]
    return digest([(each.st_size, each.st_mtime_ns) for each in files])


def _reopen(
    shared: SeveralBenchmarks, name: str, trained: JsonObject, resources: contextlib.ExitStack
) -> NativeEnv:
    before = trained["benchmarks"][name]
    if not is_benchmark(name):
        raise InputError(f"{name} has no state signature, so its turns cannot be matched.")
    native = open_native(name, before["env_options"] | shared.for_env(name).native_settings, None)
    resources.callback(native.close)
    split = before["splits"]["train"]
    if native.benchmark.provenance(split["split"]).hash != split["hash"]:
        raise InputError(
            f"The run played other {name} tasks, from {before['data']['source']}. "
            "Give the same --data."
        )
    return native


def _load(source: Path, checkpoint: Path, trained: JsonObject, precision: str) -> "Weights":
    from ...policy.weights import Weights

    settings, base = trained["settings"], trained["model"]["name"]
    options = {"template_options": settings["template_options"]}
    if not (checkpoint / "adapter_config.json").exists():
        return Weights.load(checkpoint, precision, **options)
    options |= {name: settings[name] for name in ("lora_rank", "lora_alpha")}
    weights = Weights.load(source / "start" if base == TINY else base, precision, **options)
    if trained["model"]["version"] not in (None, weights.source.version):
        raise InputError(f"{base} has changed since the run. Use its merged checkpoint, model.")
    weights.restore(checkpoint)
    return weights


def write_reports(folder: Path, config: dict[str, Any]) -> RescoreResult:
    """Write the run's reports from its records, and return its result."""
    records, stopped = stored(folder)
    report = summarise(config, records, stopped)
    write_report(folder, report)
    template = Path(__file__).parents[1] / "diagnostic.jinja"
    write_html(folder / "report.html", template, {}, report=report, tables=tables, browses=False)
    gains = {
        context: {name: Estimate(**gain) for name, gain in own.items()}
        for context, own in report["gains"].items()
    }
    return RescoreResult(report["tasks"], gains, stopped is None, folder, report)

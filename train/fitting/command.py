"""`fit`, its result and its reports."""

import contextlib
import dataclasses
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ...core.errors import InputError, ModelFailure, Stopped, require_extra
from ...core.files import write_json
from ...core.report.charts import Series, line_chart
from ...core.report.page import write_html
from ...core.runs import Run, default_folder
from ...core.stats.estimates import Estimate
from ...simulators.fitted.folder import TWIN
from ..distributed.launch import process_count
from ..policy.source import TINY
from .rounds import Rounds
from .settings import PRETRAINED, FitSettings
from .subject import FitSubject
from .summary import Record, is_good, summarise
from .tables import all_tables

_LIMITS = ("concurrency", "call_budget", "token_budget", "micro_batch_tokens")


@dataclass(frozen=True)
class FitResult:
    """`folder` serves as a simulator. `verdict`, `rates` and `exploits` are from the check of its
    latest twin, and are empty if there was none."""

    verdict: str | None
    rates: dict[str, Estimate]
    exploits: list[dict[str, Any]]
    complete: bool
    folder: Path
    report: dict[str, Any] = dataclasses.field(repr=False)
    resumed: bool = False


def fit(env: Any = None, **settings: Any) -> FitResult:
    """Fit a twin to native transitions, check it, and repair it. See docs/fit.md for `settings`.

    A spent budget, an outage or Ctrl-C gives a result with `complete` false; the same call resumes.
    """
    chosen = FitSettings.read({"env": env} | settings)
    if process_count() > 1:
        raise InputError("fit runs in one process. For several GPUs, --export its data.")
    if chosen.kind in (TINY, PRETRAINED):
        require_extra("train", "Fitting a twin", "torch", "transformers", "peft")
    with contextlib.ExitStack() as resources:
        subject = FitSubject(chosen, resources)
        config = subject.describe()
        folder = (chosen.out or default_folder("fit", config["env"] or "log", config)).expanduser()
        if not (folder / "run.json").exists():
            for name in filter(lambda name: (folder / name).exists(), (TWIN, "rounds")):
                raise InputError(f"{folder} holds {name} but is not a twingym run. Change --out.")
        limits = {name: getattr(chosen, name) for name in _LIMITS}
        run, stopped = resources.enter_context(Run(folder, "fit", config, limits)), None
        try:
            Rounds(subject, run).run()
        except (Stopped, ModelFailure, KeyboardInterrupt) as stop:
            stopped = str(stop) or "It was interrupted."
        except InputError:
            if not run.resumed and not (folder / "rounds").exists():
                run.discard()  # so that the corrected command may use the same folder
            raise
        run.journal("scope").append({"stopped": stopped})
        result = write_reports(folder, run.manifest["config"])
    return dataclasses.replace(result, resumed=run.resumed)


def write_reports(folder: Path, config: Record) -> FitResult:
    report = summarise(folder, config)
    write_json(folder / "report.json", report)
    points, marks, before = [], [], 0
    for each in report["rounds"]:
        points += [(before + step, loss) for step, loss in each["losses"]]
        marks += [(before, f"round {each['round']}")] * bool(before)
        before += each["steps"]
    points = points[len(points) // 10 :]  # the first losses would flatten the rest
    is_passed = report["verdict"] and is_good(report["rounds"][-1]["check"])
    write_html(
        folder / "report.html",
        Path(__file__).with_name("fit.jinja"),
        {},
        report=report,
        tone="passed" if is_passed else "failed" if report["verdict"] == "unfaithful" else "open",
        tables=all_tables(report),
        chart=line_chart("Loss", [Series("training", "simulated", points)], marks, size=(940, 260)),
    )
    rates = {name: Estimate(**rate) for name, rate in report["rates"].items()}
    return FitResult(
        report["verdict"], rates, report["exploits"], report["complete"], folder, report
    )

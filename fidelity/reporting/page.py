"""A check's `report.html`."""

from pathlib import Path
from typing import Any

from ...core.journal import Journal
from ...core.report.page import Transcripts, gather_prompts, write_html
from . import tables
from .evidence import Evidence

_HERE = Path(__file__).parent
_BESIDE_THE_GATES = ("raw_disagreement", "do_nothing")


def write_page(
    path: Path, report: dict[str, Any], evidence: Evidence, judged: Transcripts, prompts: Journal
) -> None:
    episodes = evidence.episodes()
    step_tables = {"worst": report["worst"]} | {
        each["file"]: each["steps"] for each in report["exploits"]
    }
    shown = [*step_tables.values(), *(episode["steps"] for episode in episodes)]
    wanted = [row["prompt"] for rows in shown for row in rows if "prompt" in row]
    data: dict[str, Any] = {
        "total": evidence.total,
        "episodes": episodes,
        "tables": step_tables,
    } | judged.page_data(prompts)
    data["prompts"] |= gather_prompts(prompts, wanted)
    bars = [
        (tables.RATE_NAMES[name], report["rates"][name], report["gates"].get(name, ""))
        for name in (*report["gates"], *_BESIDE_THE_GATES)
        if name in report["rates"]
    ]
    drift = [
        (int(step), rate["value"], rate["low"], rate["high"])
        for step, group in report["by_step"].items()
        if (rate := group["twin"])["value"] is not None
    ]
    survival = [
        (point["step"], point["fault_free"], None, None) for point in report["first_fault"]["curve"]
    ]
    values = {"bars": bars, "top": _axis_top(bars, report), "drift": drift, "survival": survival}
    write_html(path, _HERE / "check.jinja", data, report=report, tables=tables, **values)


def write_comparison_page(path: Path, report: dict[str, Any]) -> None:
    bars = [
        (each["folder"], each["rates"]["step_faults"], each["gates"]["step_faults"])
        for each in report["simulators"]
    ]
    values = {"bars": bars, "top": _axis_top(bars, report)}
    write_html(path, _HERE / "comparison.jinja", {}, report=report, tables=tables, **values)


def _axis_top(bars: list[tuple[str, dict[str, Any], str]], report: dict[str, Any]) -> float:
    widest = max(report["threshold"], *(rate["high"] for _, rate, _ in bars))
    return next(top for top in (0.25, 0.5, 1.0) if widest <= top)

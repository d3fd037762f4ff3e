"""A training run's `report.html`."""

from pathlib import Path

from ...core.report.page import write_html
from . import curves, tables, turns
from .records import Record, Records

PHANTOMS_SHOWN = 20


def write_page(report: Record, records: Records) -> None:
    data = turns.page_data(records)
    write_html(
        records.folder / "report.html",
        Path(__file__).with_name("train.jinja"),
        data,
        report=report,
        tables=tables,
        bars=_bars(report),
        validation=curves.validation_charts(report),
        training=curves.training_charts(report, records.metrics),
        phantoms=_phantoms(report),
        has_turns=bool(data["turns"]),
        scale=data["weight_scale"],
    )


def _phantoms(report: Record) -> list[Record]:
    """`agreed` counts the steps to fold away: all but the last before the replies first differ."""
    shown = []
    for win in sorted(report["phantom_wins"], key=lambda win: len(win["steps"]))[:PHANTOMS_SHOWN]:
        differing = (n for n, step in enumerate(win["steps"]) if step["twin"] != step["native"])
        shown.append(win | {"agreed": max(0, next(differing, 0) - 1)})
    return shown


def _bars(report: Record) -> list[tuple[str, Record, str]]:
    held_out = report["held_out"]["native"] if report["held_out"] else {}
    bars = [
        ("native, before", report["native"]["before"], "sixth"),
        ("native, after", report["native"]["after"], "real"),
        ("judged natively, after", (report["judged"] or {}).get("after"), "third"),
        ("in the twin, after", (report["twin"] or {}).get("after"), "simulated"),
        ("held out, before", held_out.get("before"), "sixth"),
        ("held out, after", held_out.get("after"), "real"),
    ]
    return [(name, estimate, tone) for name, estimate, tone in bars if estimate]

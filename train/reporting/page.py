"""A training run's `report.html`."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ...core.files import MEGABYTE
from ...core.records import JsonObject
from ...core.report.page import gather_prompts, shortened, write_html
from . import curves, tables
from .records import Records, is_known

PHANTOMS_SHOWN = 20
UPDATE_LIMIT = 20
EPISODE_LIMIT = 8  # of one update
ROW_LIMIT = 60  # of one episode
TOKEN_LIMIT = 2000  # of one row
SIZE_LIMIT = 4 * MEGABYTE


def write_page(report: JsonObject, records: Records) -> None:
    data = page_data(records)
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


def _phantoms(report: JsonObject) -> list[JsonObject]:
    """`agreed` counts the steps to fold away: all but the last before the replies first differ."""
    shown = []
    for win in sorted(report["phantom_wins"], key=lambda win: len(win["steps"]))[:PHANTOMS_SHOWN]:
        differing = (n for n, step in enumerate(win["steps"]) if step["twin"] != step["native"])
        shown.append(win | {"agreed": max(0, next(differing, 0) - 1)})
    return shown


def _bars(report: JsonObject) -> list[tuple[str, JsonObject, str]]:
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


def page_data(records: Records) -> dict[str, Any]:
    """Return a sample of the saved episodes, with their prompts, that fits in a page."""
    journal, offsets = records.journal("turns"), defaultdict(list)
    for offset, record in journal.with_offsets():
        if records.counts(record):
            offsets[record["update"]].append(offset)
    # The first episode of each update comes before any second, in case the page fills.
    ranks = itertools.zip_longest(*(offsets[n][:EPISODE_LIMIT] for n in _spread(sorted(offsets))))
    views, size = [], 0
    for record in journal.read_all(at for rank in ranks for at in rank if at is not None):
        views.append(_episode(record))
        if (size := size + len(str(views[-1]))) > SIZE_LIMIT:
            break
    views.sort(key=lambda view: -view["update"])
    rows = [row for view in views for row in view["rows"]]
    wanted = [row[name] for row in rows for name in ("prompt", "context") if row[name]]
    return {
        "turns": views,
        "turn_total": sum(map(len, offsets.values())),
        "weight_scale": _scale([weight for row in rows for weight in row["weights"]]),
        "prompts": gather_prompts(records.journal("prompts"), wanted),
    }


def _spread(updates: Sequence[int]) -> list[int]:
    """Evenly spaced, from the last to the first."""
    places = {round(n * (len(updates) - 1) / (UPDATE_LIMIT - 1)) for n in range(UPDATE_LIMIT)}
    return [updates[place] for place in sorted(places, reverse=True) if updates]


def _episode(record: JsonObject) -> JsonObject:
    rows, steps = record["rows"], dict(enumerate(record["steps"]))
    # A planner's row and the actor's share a turn. The step follows the last of them.
    last = {row["turn"]: row for row in rows}
    return {
        **{name: record[name] for name in ("update", "benchmark", "task", "mode")},
        "outcome": {True: "won", False: "lost", None: "failed"}[record["success"]],
        "reward": _rounded(record["reward"]),
        "opening": shortened(record["opening"]),
        "rows": [
            _row(row, steps.get(row["turn"]) if last[row["turn"]] is row else None)
            for row in rows[:ROW_LIMIT]
        ],
        "more": len(rows[ROW_LIMIT:]),
    }


def _row(row: JsonObject, step: JsonObject | None) -> JsonObject:
    view = {name: row.get(name) for name in ("role", "turn", "prompt", "context")}
    if step:
        texts = {name: shortened(step[name]) for name in ("action", "observation")}
        view["step"] = texts | {"reward": _rounded(step["reward"])}
    return view | {
        "pieces": row["pieces"][:TOKEN_LIMIT],
        "kinds": row["kinds"][:TOKEN_LIMIT],
        "weights": [_rounded(weight) for weight in row["weights"][:TOKEN_LIMIT]],
        "more": len(row["pieces"][TOKEN_LIMIT:]),
    }


def _rounded(value: float | None) -> float | None:
    return float(f"{value:.4g}") if is_known(value) else None


def _scale(weights: Sequence[float | None]) -> float:
    """The size that gets the full colour. The largest would let one outlier bleach the rest."""
    sizes = sorted(abs(weight) for weight in weights if weight)
    return float(f"{sizes[int(0.98 * len(sizes))]:.2g}") if sizes else 1.0

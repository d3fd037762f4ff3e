"""A rescoring's report as tables, shared by the terminal, the page, Markdown and LaTeX."""

from ....core.records import JsonObject
from ....core.report.tables import Table

_CONTEXTS = {
    "skills": "Skills",
    "path": "Path",
    "path_summary": "Path and summary",
    "path_candidate": "Path and candidate",
    "whole": "Whole block",
}
_SIDES = {"matched": "Matched", "unmatched": "Unmatched", "difference": "Difference, paired"}
_TABLES = {
    "The sampled action": {f"action_{side}": title for side, title in _SIDES.items()},
    "Turns with a candidate": {
        "candidate_matched": "The candidate",
        "action_agreeing": "Sampled action, if a candidate",
        "action_differing": "Sampled action, if not",
    },
    "The whole reply": {f"reply_{side}": title for side, title in _SIDES.items()},
}


def nats(gain: JsonObject | None) -> str:
    if gain is None:
        return "not measured"
    return f"{gain['value']:+.3f} ({gain['low']:+.3f} to {gain['high']:+.3f})"


def all_tables(report: JsonObject) -> list[Table]:
    gains, tables = report["gains"], []
    for title, columns in _TABLES.items():
        rows = [
            [label, *(nats(gains[context].get(name)) for name in columns)]
            for context, label in _CONTEXTS.items()
            if context in gains
        ]
        headers = ["Context", *columns.values()]
        tables.append(Table(f"{title}: gain in nats a token, with 95% intervals", headers, rows))
    return tables if gains else []

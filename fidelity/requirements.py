"""Which `--require` conditions a check has not shown. One that it could not measure is unmet."""

from collections.abc import Sequence

from ..core.records import JsonObject
from .gates import gate_title
from .luck import LUCK_FINDINGS
from .setup import CheckSetup

# An exploit search that lost more of its calls than this has shown too little.
FAILED_CALL_SHARE = 0.05

_VERDICTS = {"faithful": ("faithful",), "consistent": ("faithful", "consistent")}


def unmet_conditions(
    conditions: Sequence[str], report: JsonObject, setups: Sequence[CheckSetup]
) -> dict[str, str]:
    """Return each condition that is not met, with the reason. `setups` has one for each twin."""
    unmet = {}
    for condition in conditions:
        parts = report.get("simulators", [report])
        reasons = [_why_unmet(condition, *each) for each in zip(parts, setups, strict=False)]
        if not report["complete"]:
            unmet[condition] = "the run stopped early"
        elif any(reasons):
            unmet[condition] = next(filter(None, reasons))
    return unmet


def _why_unmet(condition: str, report: JsonObject, setup: CheckSetup) -> str | None:
    if condition == "no-exploits":
        return _why_exploitable(report)
    if condition == "fair-luck":
        if not report["luck"]:
            return "luck was not measured"
        fired = [name for name, test in report["luck"]["tests"].items() if test["fired"]]
        return LUCK_FINDINGS[fired[0]] if fired else None
    if report["verdict"] not in _VERDICTS[condition]:
        return f"the verdict is {report['verdict']}"
    declared = setup.description["gates"]
    missed = [gate for gate in declared if report["gates"].get(gate) == "not measured"]
    missed += sorted(setup.untried_gates())
    return f"{gate_title(missed[0])} were not measured" if missed else None


def _why_exploitable(report: JsonObject) -> str | None:
    search = report["exploit_search"]
    if report["exploits"]:
        return "an exploit was found"
    if not search or not search["calls"]:
        return "no search was made"
    if search["unconfirmed"]:
        return "a false win could not be confirmed or ruled out"
    failed = search.get("failed_calls", 0)
    if failed > FAILED_CALL_SHARE * search["calls"]:
        return f"{failed} of the search's {search['calls']} calls failed"
    return None

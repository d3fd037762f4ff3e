"""The parts that a later package supplies to an earlier one. Each is imported when first used."""

import pkgutil
from typing import Any

# By command: a function from a run's folder and configuration to its result.
REPORT_WRITERS = {
    "check": "twingym.fidelity.reporting.result:redraw_check",
    "eval": "twingym.agents.evaluation.evaluating:write_reports",
    "judge": "twingym.fidelity.judging.result:write_reports",
    "train": "twingym.train.reporting.result:write_reports",
    "fit": "twingym.train.commands.fit.command:write_reports",
    "compare": "twingym.train.commands.grids.comparing.command:write_reports",
    "transfer": "twingym.train.commands.grids.transferring.command:write_reports",
    "replay-audit": "twingym.train.diagnostics.replay_audit.auditing:write_reports",
    "rescore": "twingym.train.diagnostics.rescoring.running:write_reports",
}
PLUGINS = {
    "ray pool": "twingym.integrations.ray.pool:Pool",
    "ray cells": "twingym.integrations.ray.cells",
    "remote environment": "twingym.integrations.openenv.remote:RemoteEnv",
    "mcp source": "twingym.integrations.mcp.source",
}


def load_plugin(name: str) -> Any:
    """Import and return one of `PLUGINS`."""
    return pkgutil.resolve_name(PLUGINS[name])

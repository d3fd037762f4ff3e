"""`check`, `judge` and `eval` against a loopback server that fails a fifth of all attempts.

    PYTHONPATH=tests python benchmarks/faults.py

Pauses between attempts are cut to a hundredth, and a hang lasts until a timeout of half a second.
"""

import sys
import tempfile
from pathlib import Path

from support import findings_of
from support.faults import Faulty, every_role, run
from support.server import Server
from twingym.models import endpoint

TASKS = 40

if __name__ == "__main__":
    endpoint.FIRST_PAUSE /= 100
    unlike = []
    for command in ("check", "judge", "eval"):
        faulty = Faulty(every_role)
        servers = {"clean": Server(every_role), "flaky": Server(faulty)}
        with tempfile.TemporaryDirectory() as out:
            for name, server in servers.items():
                usage = run(command, server.url, Path(out, name), TASKS).report["usage"]
            is_alike = findings_of(Path(out, "clean")) == findings_of(Path(out, "flaky"))
        attempts, injected = len(servers["flaky"].requests), faulty.injected
        print(
            f"{command}: {usage['calls']} calls, {attempts} attempts, {injected.total()} faults "
            f"({injected.total() / attempts:.1%}) of {len(injected)} kinds, "
            f"{usage['failed']} calls failed; the same report: {is_alike}"
        )
        unlike += [command] * (not is_alike)
    sys.exit(bool(unlike))

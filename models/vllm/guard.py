"""Runs a server, and ends its whole process group once it, or the process that wants it, ends.

A process of its own, because an owner that is killed outright can clean nothing up. It leads the
group, and imports only the standard library. Arguments: the owner's pid, the log, the command.
"""

import contextlib
import os
import signal
import subprocess
import sys
import time

GRACE = 10.0  # seconds for the server to stop by itself


def main() -> None:
    owner, log, *command = sys.argv[1:]
    signals: list[int] = []
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, lambda received, _: signals.append(received))
    try:
        server = subprocess.Popen(command)
    except OSError as error:
        sys.exit(f"Cannot run {command[0]}: {error}")
    try:
        while server.poll() is None and os.getppid() == int(owner) and not signals:
            time.sleep(0.05)
        if server.returncode is not None:
            print(f"The server ended with status {server.returncode}.", flush=True)
            return
        os.killpg(0, signal.SIGTERM)
        with contextlib.suppress(subprocess.TimeoutExpired):
            server.wait(GRACE)
        if os.getppid() != int(owner):
            os.remove(log)
    finally:
        os.killpg(0, signal.SIGKILL)  # workers outlive a server, and keep their GPUs' memory


if __name__ == "__main__":
    main()
